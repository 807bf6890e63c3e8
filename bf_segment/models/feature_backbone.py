"""Stored features or sensor readings as a backbone."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from bf_segment.errors import InputError, require_count
from bf_segment.online.steps import Scaling

_SAMPLE_VALUES = 2**24  # of the training steps, to take statistics from


@MODELS.register_module()
class FeatureBackbone(nn.Module):
    """Every `stride`-th frame, or its difference from the step before, scaled by training statistics.

    `normalize` is 'standard' (mean and deviation), 'robust' (asinh of the distance from the median, in
    units of twice its typical size, which tames spikes) or None. Nothing here looks ahead.
    """

    center: Tensor
    scale: Tensor
    fitted: Tensor
    encode: Callable[[Sequence[np.ndarray]], np.ndarray] | None = None  # pixels to features

    def __init__(
        self, in_channels: int, stride: int = 1, differences: bool = False, normalize: str | None = "standard"
    ) -> None:
        super().__init__()
        if normalize not in ("standard", "robust", None):
            raise InputError(f"normalize must be 'standard', 'robust' or None, not {normalize!r}")
        self.in_channels = require_count("in_channels", in_channels, 1, 2**20)
        self.stride, self.differences, self.normalize = (require_count("stride", stride, 1), differences, normalize)
        self.register_buffer("center", torch.zeros(in_channels))
        self.register_buffer("scale", torch.ones(in_channels))
        self.register_buffer("fitted", torch.tensor(normalize is None))

    def scaling(self) -> Scaling:
        """A copy in NumPy, for streams and export."""
        center, scale = (np.array(buffer.cpu().numpy()) for buffer in (self.center, self.scale))
        return Scaling(self.differences, center, scale, self.normalize == "robust")

    def _apply_scaling(self, frames: Tensor, scaling: Scaling) -> Tensor:
        rows = frames[:: self.stride]
        before = torch.cat([rows[:1], rows[:-1]]) if self.differences else rows
        return scaling.apply(rows, before, torch)

    def forward(self, frames: Tensor) -> Tensor:
        """(T, in_channels) to (ceil(T / stride), in_channels)."""
        if self.normalize is None and not self.differences:
            return frames[:: self.stride]
        return self._apply_scaling(
            frames, Scaling(self.differences, self.center, self.scale, self.normalize == "robust")
        )

    @torch.no_grad()
    def fit(self, recordings: Iterable[Tensor], total_frames: int) -> None:
        """Take statistics from the training recordings, thinned evenly if they are large."""
        every = max(1, total_frames // self.stride * self.in_channels // _SAMPLE_VALUES)
        raw = Scaling(self.differences, 0, 1, squash=False)
        steps = torch.cat([self._apply_scaling(frames, raw)[::every].clone() for frames in recordings]).cpu().numpy()
        center, spread = steps.mean(0, np.float64), steps.std(0, np.float64)
        if self.normalize == "robust":
            center = np.median(steps, 0)
            typical = 2 * np.median(abs(steps - center), 0)
            spread = np.where(typical > 1e-3 * spread, typical, spread)  # a mostly constant channel has none
        constant = spread <= 1e-7 * abs(center) + 1e-20
        self.center.copy_(torch.from_numpy(center))
        self.scale.copy_(torch.from_numpy(1 / np.where(constant, 1, spread)))
        self.fitted.fill_(True)
