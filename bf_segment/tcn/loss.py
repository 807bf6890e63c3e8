"""MS-TCN's loss on packed recordings, with fixed shapes so that a CUDA graph can replay it."""

import torch
from torch import Tensor

from bf_segment.tcn.packing import Packing


def _segment_lengths(targets: Tensor, continues: Tensor) -> Tensor:
    """For each row, how many rows its run of one label has."""
    begins = (targets[1:] != targets[:-1]) | ~continues
    segment = torch.cat([targets.new_zeros(1), begins.cumsum(0)])
    return torch.zeros_like(segment).index_add_(0, segment, torch.ones_like(segment))[segment]


def segmentation_loss(
    logits: Tensor,
    targets: Tensor,
    packing: Packing,
    smoothing: float,
    class_weight: Tensor | None = None,
    length_balance: float = 0.0,
) -> Tensor:
    """Cross-entropy plus `smoothing` times the truncated squared change of log-probability.

    `logits` is (stages, N, classes) and `targets` (N,), negative where unlabelled. Stages are summed.
    """
    # Classes before frames: a softmax over a short last axis is several times slower.
    log_p = logits.float().transpose(1, 2).contiguous().log_softmax(1)
    stages, classes, rows = log_p.shape
    continues = packing.bounds[0, 1:] < torch.arange(1, rows, device=targets.device)
    labelled, index = targets >= 0, targets.clamp(min=0)
    weight = labelled.float() if class_weight is None else class_weight[index] * labelled
    if length_balance:
        weight = weight * _segment_lengths(targets, continues).float() ** -length_balance
    picked = log_p.gather(1, index.expand(stages, 1, rows))
    cross_entropy = -(picked * weight).sum() / weight.sum().clamp(min=1e-12)

    pairs = labelled[1:] & labelled[:-1] & continues
    change = (log_p[..., 1:] - log_p[..., :-1].detach()).square().clamp(max=16)
    return cross_entropy + smoothing * (change * pairs).sum() / (pairs.sum().clamp(min=1) * classes)
