"""From data samples to tensors on the model's device, with augmentation in training."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
import torch
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

from bf_segment.crf.joint_actions import training_labels
from bf_segment.timeline.model import Timeline


@dataclass(frozen=True)
class Augmentation:
    """A random speed of `exp(±stretch)`, a start up to `crop_s` later, and channel gains of `N(1, gain)`."""

    stretch: float = 0.0
    crop_s: float = 0.0
    gain: float = 0.0

    def __call__(self, frames: Tensor, targets: Tensor, fps: float | None) -> tuple[Tensor, Tensor]:
        speed_draw, crop_draw = torch.rand(2).tolist()
        speed = math.exp(self.stretch * (2 * speed_draw - 1))
        start = crop_draw * min(self.crop_s * (fps or 30), (len(frames) - 1) / 4)
        count = int((len(frames) - 1 - start) / speed) + 1
        times = start + speed * torch.arange(count, device=frames.device, dtype=torch.float64)
        before = times.long().clamp(max=len(frames) - 1)
        after = (before + 1).clamp(max=len(frames) - 1)
        frames = torch.lerp(frames[before], frames[after], (times - before).float()[:, None])
        gains = 1 + self.gain * torch.randn(frames.shape[1], device=frames.device)
        return frames.mul_(gains), targets[torch.where(times - before < 0.5, before, after)]


def encode_targets(timeline: Timeline, tracks: Mapping[str, Sequence[str]]) -> np.ndarray:
    """(T, tracks) indices into the model's classes."""
    return np.stack([training_labels(timeline.tracks[name], classes) for name, classes in tracks.items()], 1).astype(
        np.int64
    )


class SegmentationPreprocessor(BaseDataPreprocessor):
    """On a GPU, recordings stay there while they fit in half of its memory.

    The rest wait in pinned memory and are copied on a stream of their own. The host runs ahead of the
    GPU, so that copy overlaps the step before.
    """

    def __init__(
        self, tracks: Mapping[str, Sequence[str]], fps: float | None, augmentation: Mapping[str, float] | None
    ) -> None:
        super().__init__()
        self.tracks, self.fps = tracks, fps
        self.augmentation = Augmentation(**augmentation) if augmentation else None
        self._kept: dict[tuple[str, str], Tensor] = {}
        self._bytes = {"cuda": 0, "cpu": 0}
        self._copies: Any = None

    def _on_device(self, content: str | None, part: str, make: Callable[[], Tensor]) -> Tensor:
        if self.device.type != "cuda" or content is None:
            return make().to(self.device)
        tensor = self._kept.get((content, part))
        if tensor is None:
            tensor = make()
            fits = self._bytes["cuda"] + tensor.nbytes < torch.cuda.get_device_properties(self.device).total_memory // 2
            tensor = tensor.to(self.device) if fits else tensor.pin_memory()
            if fits or self._bytes["cpu"] + tensor.nbytes < psutil.virtual_memory().total // (
                4 * torch.cuda.device_count()
            ):
                self._kept[content, part] = tensor
                self._bytes[tensor.device.type] += tensor.nbytes
        if tensor.is_cuda:
            return tensor
        self._copies = self._copies or torch.cuda.Stream(self.device)
        with torch.cuda.stream(self._copies):
            tensor = tensor.to(self.device, non_blocking=True)
        torch.cuda.current_stream(self.device).wait_stream(self._copies)
        tensor.record_stream(torch.cuda.current_stream(self.device))
        return tensor

    def _prepare(self, given: Tensor, sample: Any, training: bool) -> tuple[Tensor, Tensor | None]:
        content = sample.get("content_id")
        frames = self._on_device(content, "frames", lambda: given)
        if not training:
            return frames, None
        targets = self._on_device(
            content, "targets", lambda: torch.from_numpy(encode_targets(sample.gt_timeline, self.tracks))
        )
        return self.augmentation(frames, targets, self.fps) if self.augmentation else (frames, targets)

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        samples = data["data_samples"]
        pairs = [self._prepare(*pair, training) for pair in zip(data["inputs"], samples, strict=True)]
        return {"inputs": [pair[0] for pair in pairs], "data_samples": samples, "targets": [pair[1] for pair in pairs]}
