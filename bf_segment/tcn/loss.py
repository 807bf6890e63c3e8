"""MS-TCN's loss on packed recordings, with fixed shapes so that a CUDA graph can replay it."""

import torch
from torch import Tensor

from bf_segment.tcn.packing import Packing


def _segment_lengths(targets: Tensor, continues: Tensor) -> Tensor:
    """For each of (delays, N) targets, how many rows its run of one label has."""
    begins = (targets[:, 1:] != targets[:, :-1]) | ~continues
    segment = torch.cat([torch.zeros_like(targets[:, :1]), begins.cumsum(1)], 1)
    return torch.zeros_like(segment).scatter_add_(1, segment, torch.ones_like(segment)).gather(1, segment)


def _continues(packing: Packing) -> Tensor:
    """For each row but the first, whether the one before it is of the same recording."""
    return packing.bounds[0, 1:] < torch.arange(1, packing.rows, device=packing.device)


def step_weights(
    targets: Tensor, packing: Packing, class_weight: Tensor | None, length_balance: float
) -> Tensor | None:
    """What each of (N, delays) targets weighs, as (delays, N). None if all that are labelled weigh the same."""
    if class_weight is None and not length_balance:
        return None
    targets = targets.T.contiguous()
    weights = (targets >= 0).float() if class_weight is None else class_weight[targets.clamp(min=0)] * (targets >= 0)
    if length_balance:
        weights = weights * _segment_lengths(targets, _continues(packing)).float() ** -length_balance
    return weights


def segmentation_loss(
    logits: Tensor, targets: Tensor, packing: Packing, smoothing: float, weights: Tensor | None = None
) -> Tensor:
    """Cross-entropy plus `smoothing` times the truncated squared change of log-probability.

    `logits` is (stages, N, delays, classes) and `targets` (N, delays), negative where unlabelled. Stages are
    summed, and delays averaged. `weights` are those of `step_weights`.
    """
    # Classes before frames: a softmax over a short last axis is several times slower.
    log_p, targets = logits.float().permute(0, 2, 3, 1).contiguous().log_softmax(2), targets.T.contiguous()
    stages, delays, classes, rows = log_p.shape
    labelled = targets >= 0
    weights = labelled.float() if weights is None else weights
    picked = log_p.gather(2, targets.clamp(min=0)[:, None].expand(stages, delays, 1, rows))
    cross_entropy = -(picked * weights[:, None]).sum() / weights.sum().clamp(min=1e-12)
    pairs = labelled[:, 1:] & labelled[:, :-1] & _continues(packing)
    change = (log_p[..., 1:] - log_p[..., :-1].detach()).square().clamp(max=16)
    return cross_entropy + smoothing * (change * pairs[:, None]).sum() / (pairs.sum().clamp(min=1) * classes)
