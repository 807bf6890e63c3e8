"""The loss that all heads share."""

from collections.abc import Sequence

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from bf_segment.errors import InputError
from bf_segment.tcn.backends import DEFAULT_BACKEND, takes_triton
from bf_segment.tcn.loss import segmentation_loss, step_weights
from bf_segment.tcn.packing import Packing


@MODELS.register_module()
class SegmentationLoss(nn.Module):
    """Cross-entropy plus `smoothing` (the paper's λ) times the truncated change, over stages and tracks.

    `class_weight` has a weight for each class of each track in turn; `resolve_config` writes that list
    from 'balanced' or from weights by class name. A step in a segment of `n` steps weighs `n ** -length_balance`:
    at 0 all steps count alike, as in accuracy, and at 1 all segments, as in F1@k.
    """

    class_weight: Tensor | None
    backend = DEFAULT_BACKEND  # a segmentor sets it to its head's

    def __init__(
        self,
        class_counts: Sequence[int],
        smoothing: float = 1.0,
        class_weight: Sequence[float] | None = None,
        length_balance: float = 0.0,
    ) -> None:
        super().__init__()
        self.class_counts, self.smoothing, self.length_balance = list(class_counts), smoothing, length_balance
        if not 0 <= length_balance <= 1:
            raise InputError(f"length_balance must be from 0 to 1, not {length_balance!r}")
        if class_weight is not None and (len(class_weight) != sum(class_counts) or min(class_weight) < 0):
            raise InputError(f"class_weight needs {sum(class_counts)} numbers from 0 up, not {class_weight!r}")
        weight = None if class_weight is None else torch.tensor(class_weight, dtype=torch.float32)
        self.register_buffer("class_weight", weight, persistent=False)

    def forward(self, logits: Tensor, targets: Tensor, packing: Packing) -> Tensor:
        """(stages, N, delays x classes) logits and (N, delays x tracks) targets, to the mean over the delays."""
        counts, tracks = self.class_counts, len(self.class_counts)
        weights = [None] * tracks if self.class_weight is None else self.class_weight.split(counts)
        by_track = logits.unflatten(2, (-1, sum(counts))).split(counts, 3)
        losses = [
            self._of_track(scores, targets[:, track::tracks], packing, weight)
            for track, (scores, weight) in enumerate(zip(by_track, weights, strict=True))
        ]
        return sum(losses[1:], losses[0])

    def _of_track(self, logits: Tensor, targets: Tensor, packing: Packing, class_weight: Tensor | None) -> Tensor:
        weights = step_weights(targets, packing, class_weight, self.length_balance)
        if takes_triton(self.backend, logits):
            from bf_segment.tcn import triton_loss as fused

            if logits.shape[3] <= fused.MOST_CLASSES:
                return fused.segmentation_loss(logits, targets, packing, self.smoothing, weights)
        return segmentation_loss(logits, targets, packing, self.smoothing, weights)
