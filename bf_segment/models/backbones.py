"""Stored features or sensor readings as a backbone."""

from collections.abc import Sequence

import numpy as np
import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from bf_segment.errors import InputError, require_count
from bf_segment.models.parts import Part
from bf_segment.models.transforms import earlier

_FILTER_FRAMES = 5
_FEW_VALUES = 1024
_SUMMARIES = ("last", "mean", "filters")


def squash(x: Tensor) -> Tensor:
    """asinh. For many values, in operations that a CPU runs several at a time."""
    if x.numel() <= _FEW_VALUES or x.requires_grad or torch.jit.is_tracing():
        return x.asinh()
    size = x.abs().clamp_(max=1e18)
    return size.square().add_(1).sqrt_().add_(size).log_().copysign_(x)


@MODELS.register_module()
class FeatureBackbone(Part):
    """Scales its input by training statistics, and makes one vector of each step's frames. It never looks ahead.

    A backbone whose constructor names `stride` gets rows that hold that many frames side by side.

    Args:
        differences: Read changes, not values.
        normalize: 'standard' (mean and deviation), 'robust' (asinh of the distance from the median, in units of
            twice its typical size, which tames spikes) or None.
        summary: What a step keeps of its frames: the 'last' one, their 'mean', or that mean and the mean
            response of learned 'filters', which hear pulses and vibrations within the step.
        filters: How many of those there are.
    """

    center: Tensor
    scale: Tensor
    fitted: Tensor

    def __init__(
        self,
        in_channels: int,
        stride: int = 1,
        differences: bool = False,
        normalize: str | None = "standard",
        summary: str = "last",
        filters: int = 32,
    ) -> None:
        super().__init__()
        if normalize not in ("standard", "robust", None):
            raise InputError(f"normalize must be 'standard', 'robust' or None, not {normalize!r}")
        if summary not in _SUMMARIES:
            raise InputError(f"summary must be one of {', '.join(_SUMMARIES)}, not {summary!r}")
        self.in_channels = require_count("in_channels", in_channels, 1, 2**20)
        self.stride, self.differences, self.normalize, self.summary = stride, differences, normalize, summary
        self.register_buffer("center", torch.zeros(in_channels))
        self.register_buffer("scale", torch.ones(in_channels))
        self.register_buffer("fitted", torch.tensor(normalize is None))
        self.bank: nn.Linear | None = None
        if summary == "filters":
            self.bank = nn.Linear(_FILTER_FRAMES * in_channels, require_count("filters", filters, 1, 4096))
        self.lookback = -(-(differences + (_FILTER_FRAMES - 1) * (summary == "filters")) // stride)

    def _changes(self, frames: Tensor) -> Tensor:
        return frames - earlier(frames, 1) if self.differences else frames

    def forward(self, x: Tensor) -> Tensor:
        """(batch, steps, stride x in_channels) to (batch, steps, channels)."""
        if self.stride > 1:
            x = x[..., -self.in_channels :] if self.summary == "last" else x.reshape(x.shape[0], -1, self.in_channels)
        x = self._changes(x)
        if self.normalize:
            x = (x - self.center) * self.scale
        if self.normalize == "robust":
            x = squash(x)
        if self.bank is None:
            return x if self.summary == "last" else self._mean_of_steps(x)
        padded = nn.functional.pad(x, (0, 0, _FILTER_FRAMES - 1, 0))
        recent = torch.cat([padded[:, age : (age + 1 - _FILTER_FRAMES) or None] for age in range(_FILTER_FRAMES)], 2)
        return torch.cat([self._mean_of_steps(x), self._mean_of_steps(self.bank(recent).relu())], 2)

    def _mean_of_steps(self, frames: Tensor) -> Tensor:
        if self.stride == 1:
            return frames
        return frames.reshape(frames.shape[0], -1, self.stride, int(frames.shape[2])).mean(2)

    def varied(self, frames: Tensor, gains: Tensor, offsets: Tensor) -> Tensor:
        """Frames that come out so many times as large, and moved by so many of their units, once they are scaled."""
        if self.differences:
            return frames * gains
        return torch.addcmul(self.center * (1 - gains) + offsets / self.scale, frames, gains)

    @torch.no_grad()
    def fit(self, recordings: Sequence[Tensor]) -> None:
        if self.fitted:
            return
        every = self.stride if self.summary == "last" else 1
        values = torch.cat([self._changes(frames[None, ::every])[0] for frames in recordings]).cpu().numpy()
        center = values.mean(0, np.float64)
        shares = np.array_split(values, 16)  # which keeps the copies in float64 small
        spread = np.sqrt(sum(np.square(share - center).sum(0) for share in shares) / len(values))
        if self.normalize == "robust":
            by_channel = np.ascontiguousarray(values[:: max(1, len(values) // 50_000) | 1].T)
            center = np.median(by_channel, 1)
            typical = 2 * np.median(abs(by_channel - center[:, None]), 1)
            spread = np.where(typical > 1e-3 * spread, typical, spread)  # a mostly constant channel has none
        constant = spread <= 1e-7 * abs(center) + 1e-20
        self.center.copy_(torch.from_numpy(center))
        self.scale.copy_(torch.from_numpy(1 / np.where(constant, 1, spread)))
        self.fitted.fill_(True)
