"""MS-TCN's loss on packed recordings, with fixed shapes so that a CUDA graph can replay it."""

import torch
from torch import Tensor

from bf_segment.tcn.packing import Packing


def segmentation_loss(
    logits: Tensor, targets: Tensor, packing: Packing, smoothing: float, class_weight: Tensor | None = None
) -> Tensor:
    """Cross-entropy plus `smoothing` times the truncated squared change of log-probability.

    `logits` is (stages, N, classes) and `targets` (N,), negative where unlabelled. Stages are summed.
    """
    # Classes before frames: a softmax over a short last axis is several times slower.
    log_p = logits.float().transpose(1, 2).contiguous().log_softmax(1)
    stages, classes, rows = log_p.shape
    labelled, index = targets >= 0, targets.clamp(min=0)
    weight = labelled.float() if class_weight is None else class_weight[index] * labelled
    picked = log_p.gather(1, index.expand(stages, 1, rows))
    cross_entropy = -(picked * weight).sum() / weight.sum().clamp(min=1e-12)

    continues = packing.bounds[0, 1:] < torch.arange(1, rows, device=targets.device)
    pairs = labelled[1:] & labelled[:-1] & continues
    change = (log_p[..., 1:] - log_p[..., :-1].detach()).square().clamp(max=16)
    return cross_entropy + smoothing * (change * pairs).sum() / (pairs.sum().clamp(min=1) * classes)
