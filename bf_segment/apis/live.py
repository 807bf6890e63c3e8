"""Feeding a stream from standard input, a file or a camera, and timing it."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from bf_segment.apis.inference import feature_pieces, pixel_backbone
from bf_segment.errors import InputError
from bf_segment.models.segmentor import ActionSegmentor
from bf_segment.online.stream import Stream
from bf_segment.signals.rows import RowReader
from bf_segment.timeline.model import Timeline

logger = logging.getLogger(__name__)

_BEHIND_S, _REMIND_S = 1.0, 10.0


def rows_from(
    model: ActionSegmentor, lines: Iterable[str], refuse: Callable[[InputError], None]
) -> Iterator[np.ndarray]:
    """A frame for each line as it arrives. A bad line goes to `refuse`, and the rest carry on."""
    reader = RowReader(lines, "standard input", model.expected)
    for line in reader.frames(model.fps):
        try:
            yield reader.parse_line(line)
        except InputError as error:
            refuse(error)


def frames_from(
    model: ActionSegmentor, source: str, fps: float | None, input_format: str | None
) -> Iterator[np.ndarray]:
    """A video's frames at the model's rate. Those that the stride skips are never converted."""
    from bf_segment.video.reader import Video

    backbone, video = pixel_backbone(model, source), Video(source, fps or model.fps, input_format)
    skipped = np.zeros((1, backbone.in_channels), np.float32)
    for number, frame in enumerate(video.sampled(model.fps or video.fps)):
        yield skipped if number % backbone.stride else frame.rgb(backbone.extractor.size)[None]


def replay(model: ActionSegmentor, path: Path, singly: bool) -> Iterator[np.ndarray]:
    """A stored recording, a frame at a time or in blocks."""
    size = 1 if singly else 256
    for piece in feature_pieces(model, path):
        yield from (piece[start : start + size] for start in range(0, len(piece), size))


class Meter:
    """Computing time a frame, in a histogram so that memory stays flat."""

    def __init__(self) -> None:
        self.frames, self.seconds, self._bins = 0, 0.0, Counter[int]()

    def add(self, frames: int, seconds: float) -> None:
        self.frames, self.seconds = self.frames + frames, self.seconds + seconds
        self._bins[round(100 * math.log(max(1e-9, seconds / frames)))] += frames

    def summary(self) -> dict[str, float | None]:
        if not self.frames:
            return {"frames": 0, "compute_ms_per_frame": None, "compute_ms_p99": None}
        bins = sorted(self._bins)
        slow = bins[np.searchsorted(np.cumsum([self._bins[b] for b in bins]), 0.99 * self.frames)]
        mean_ms, p99_ms = 1000 * self.seconds / self.frames, 1000 * math.exp(slow / 100)
        return {"frames": self.frames, "compute_ms_per_frame": mean_ms, "compute_ms_p99": p99_ms}


def run_stream(
    stream: Stream,
    source: Iterable[np.ndarray],
    meter: Meter,
    paced: bool = False,
    live: bool = False,
    fps: float | None = None,
) -> Iterator[Timeline]:
    """Push everything and yield each result. If `paced`, no faster than the frames were recorded.

    For a paced or `live` source it says when computing has fallen behind the frames.
    """
    if paced and stream.fps is None:
        raise InputError("this model has no frame rate, so it cannot replay at real speed")
    started, behind_s, reminded = None, 0.0, -math.inf
    for frames in source:
        started = started or time.perf_counter()
        if paced and stream.fps:
            time.sleep(max(0, started + meter.frames / stream.fps - time.perf_counter()))
        before = time.perf_counter()
        result = stream.push(frames, fps)
        now = time.perf_counter()
        meter.add(len(frames), now - before)
        if (paced or live) and stream.fps:
            behind_s = max(0, behind_s + now - before - len(frames) / stream.fps)
            if behind_s > _BEHIND_S and now - reminded > _REMIND_S:
                reminded = now
                logger.warning(
                    "Cannot keep up: %.1f s behind. Use a GPU, a smaller extractor or a longer step_s.", behind_s
                )
        yield result
