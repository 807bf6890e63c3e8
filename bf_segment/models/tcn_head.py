"""Bounded-Future MS-TCN++ as a head, and its loss."""

from collections.abc import Mapping, Sequence
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from bf_segment.errors import InputError, require_count
from bf_segment.models.parts import Head, build_part
from bf_segment.online.live_network import LiveNetworkStep
from bf_segment.online.steps import LabelDelayStep, PieceStep, Smoothing, SoftmaxReadout, Step
from bf_segment.tcn.graphs import Graphs
from bf_segment.tcn.loss import segmentation_loss
from bf_segment.tcn.network import Network
from bf_segment.tcn.packing import Packing
from bf_segment.tcn.plan import WMax, make_plan
from bf_segment.timeline.model import UNLABELLED

Tracks = Mapping[str, Sequence[str]]
# Kept outside the heads, which must stay fit to copy. Graphs reuse their buffers, hence the lock.
_graphs: WeakKeyDictionary[nn.Module, dict[object, Graphs]] = WeakKeyDictionary()
_ONE_AT_A_TIME = Lock()


@MODELS.register_module()
class SegmentationLoss(nn.Module):
    """Cross-entropy plus `smoothing` (the paper's λ) times the truncated change, over stages and tracks.

    `class_weight` has a weight for each class of each track in turn; `resolve_config` writes that list
    from 'balanced' or from weights by class name. A step in a segment of `n` steps weighs `n ** -length_balance`:
    at 0 all steps count alike, as in accuracy, and at 1 all segments, as in F1@k.
    """

    class_weight: Tensor | None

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
        """(stages, N, classes) logits and (N, tracks) targets."""
        counts = self.class_counts
        weights = [None] * len(counts) if self.class_weight is None else self.class_weight.split(counts)
        losses = [
            segmentation_loss(own, targets[:, track], packing, self.smoothing, weights[track], self.length_balance)
            for track, own in enumerate(logits.split(counts, 2))
        ]
        return sum(losses[1:], losses[0])


@MODELS.register_module()
class BFMSTCNHead(Head):
    """MS-TCN++ whose layers read at most `w_max` steps ahead: 0 is causal, None acausal, a list one a layer.

    With `label_delay` the output at step `t + label_delay` names step `t`. Every track has its own
    softmax, and each refinement sees them all.
    """

    fits_decoder = True

    def __init__(
        self,
        num_generator_layers: int = 10,
        num_refinement_layers: int = 10,
        num_refinements: int = 3,
        channels: int = 128,
        dropout: float = 0.5,
        w_max: WMax = None,
        label_delay: int = 0,
        *,
        in_channels: int,
        tracks: Tracks,
        loss: Mapping[str, Any] | None = None,
        backend: str = "torch",
    ) -> None:
        super().__init__()
        plan = make_plan(num_generator_layers, num_refinement_layers, num_refinements, w_max)
        self.in_channels, self.class_counts = in_channels, [len(classes) for classes in tracks.values()]
        self.network = Network(plan, in_channels, self.class_counts, channels, dropout, backend)
        self.network_steps, self.label_steps = (plan.future_window, require_count("label_delay", label_delay, 0, 2**20))
        self.criterion = build_part(
            {"type": "SegmentationLoss", **(loss or {})}, SegmentationLoss, class_counts=self.class_counts
        )

    def _pack(self, steps: Sequence[Tensor]) -> tuple[Tensor, Packing]:
        parts = [part for own in steps for part in (own, own[-1:].expand(self.label_steps, -1)) if len(part)]
        packing = Packing([len(own) + self.label_steps for own in steps], steps[0].device)
        return torch.cat(parts) if len(parts) > 1 else parts[0], packing

    def pack_batch(self, steps: Sequence[Tensor], targets: Sequence[Tensor]) -> tuple[Tensor, Tensor, Packing]:
        """The arguments of `packed_loss`."""
        wait = targets[0].new_full((self.label_steps, targets[0].shape[1]), UNLABELLED)
        rows, packing = self._pack(steps)
        return rows, torch.cat([part for own in targets for part in (wait, own)]), packing

    def packed_loss(self, rows: Tensor, targets: Tensor, packing: Packing) -> Tensor:
        return self.criterion(self.network(rows, packing), targets, packing)

    def loss(self, steps: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        return self.packed_loss(*self.pack_batch(steps, targets))

    @torch.no_grad()
    def _last_stage(self, rows: Tensor, packing: Packing) -> np.ndarray:
        def run(rows: Tensor, packing: Packing) -> Tensor:
            return self.network(rows, packing, training=False)[-1].float()

        if not (rows.is_cuda and self.network.active_backend() == "triton"):
            return run(rows, packing).cpu().numpy()
        # A graph bakes in where the weights lie and which precision runs.
        key = next(self.parameters()).data_ptr(), torch.is_autocast_enabled(), torch.backends.cudnn.allow_tf32
        with _ONE_AT_A_TIME, torch.cuda.device_of(rows):
            graphs = _graphs.setdefault(self, {}).setdefault(key, Graphs())
            return graphs.run(run, packing, rows)[: len(rows)].cpu().numpy()

    def scores(self, steps: Sequence[Tensor]) -> list[np.ndarray]:
        rows, packing = self._pack(steps)
        logits = self._last_stage(rows, packing)
        return [logits[start + self.label_steps : end] for start, end in packing.spans]

    def score_step(self, live: bool) -> Step:
        def whole(piece: np.ndarray) -> np.ndarray:
            device = next(self.parameters()).device
            return self._last_stage(torch.from_numpy(piece).to(device), Packing([len(piece)], device))

        reach = self.network.plan.past_window, self.network_steps
        step = (
            LiveNetworkStep(self.network)
            if live
            else PieceStep(whole, *reach, self.in_channels, sum(self.class_counts))
        )
        return LabelDelayStep(step, self.label_steps, self.in_channels) if self.label_steps else step

    def readout(self, smoothing: Smoothing | None) -> Step:
        return SoftmaxReadout(self.class_counts, smoothing)

    def class_axes(self) -> dict[str, int]:
        stages = [f"network.stages.{index}" for index in range(len(self.network.stages))]
        exits = {f"{stage}.exit.{name}": 0 for stage in stages for name in ("weight", "bias")}
        return exits | {f"{stage}.entry.weight": 1 for stage in stages[1:]}
