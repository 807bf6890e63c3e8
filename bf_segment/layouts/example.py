"""One recording: its features and its labels, brought to one length."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bf_segment.errors import InputError
from bf_segment.layouts.cache import array_by_file, by_file, content_digest
from bf_segment.layouts.spec import Catalog, DataSpec
from bf_segment.signals import Expected, Signals
from bf_segment.timeline.annotation import Annotation
from bf_segment.timeline.model import Timeline, tolerance_frames

Opener = Callable[[Path, Expected, int | None], Signals]


@dataclass(frozen=True)
class Example:
    name: str
    participant: str
    source: Path
    timeline: Timeline
    digest: str  # of the source's content
    surplus: int  # how many more frames the source has than a complete annotation
    read: Callable[[], np.ndarray] | None  # None for video

    def features(self) -> np.ndarray:
        """(T, width) float32, shared with the cache: do not write to it."""
        if self.read is None:
            raise InputError("is video; `bf-segment extract` or `train` makes features from it", self.source)
        return self.read()[: len(self.timeline)]


class _Survey(NamedTuple):
    frames: int
    digest: str


@array_by_file
def _values(path: Path, open_: Opener, expected: Expected, time_axis: int | None) -> np.ndarray:
    return open_(path, expected, time_axis).read()


@by_file
def _survey(path: Path, open_: Opener, expected: Expected, time_axis: int | None) -> _Survey:
    values = _values(path, open_, expected, time_axis)
    return _Survey(len(values), f"{values.shape}-{zlib.crc32(values.data):08x}")


@by_file
def describe(path: Path, open_: Opener, fps: float | None) -> Signals:
    """A table's columns and rate, without its values."""
    return replace(open_(path, Expected(fps=fps), None), pieces=iter(()))


@by_file
def _first_ticks(path: Path, fps: float) -> np.ndarray:
    from bf_segment.video.reader import Video

    return Video(path, fps).first_ticks(fps)


def _on_ticks(annotation: Annotation, ticks: np.ndarray) -> Annotation:
    """Frame numbers count a video's own frames, whatever its rate and however that varies."""
    if annotation.in_seconds or annotation.fps:
        return annotation
    last = len(ticks) - 1

    def tick(frame: float) -> float:
        inside = max(0, min(int(frame), last))
        return float(ticks[inside] + (frame - inside) * ticks[last] / last)

    return replace(
        annotation, intervals=[i._replace(start=tick(i.start), end=tick(i.end)) for i in annotation.intervals]
    )


def load_example(
    name: str, annotation: Annotation, catalog: Catalog, spec: DataSpec, expected: Expected, features: Path | None
) -> Example:
    """`features` is the file to read, or None for a video that has no features yet."""
    entry, fps, read, digest = catalog.entries[name], expected.fps, None, ""
    if catalog.modality == "video":
        assert fps is not None
        ticks = _first_ticks(entry.source, fps)
        annotation, frames = _on_ticks(annotation, ticks), int(ticks[-1])
        digest = content_digest(entry.source)
    if features is not None:
        is_array = features.suffix.lower() == ".npy"
        table = None if is_array else describe(features, catalog.open, fps)
        if annotation.dated:
            if table is None or table.origin_s is None:
                raise InputError(f"has dates, but {features.name} does not say when it starts", annotation.path)
            annotation = annotation.window(table.origin_s)
        labelled = annotation.length(fps)
        arguments = (
            features,
            catalog.open,
            expected._replace(frames=labelled if table and table.events else None),
            catalog.time_axis,
        )
        (frames, own_digest), read = _survey(*arguments), partial(_values, *arguments)
        digest = digest or own_digest  # a video stays the same recording under any extractor

    labelled = annotation.length(fps)
    tolerance = tolerance_frames(spec.tolerance_s, fps, labelled)
    surplus = frames - labelled if annotation.complete else min(0, frames - labelled)
    if abs(surplus) > tolerance:
        cause = f"has {frames} frames but {annotation.path.name} labels {labelled}, more than {tolerance} apart"
        raise InputError(f"{cause}; check the frame rate, or raise data.tolerance_s", features or entry.source)
    timeline = annotation.timeline(fps, frames - max(0, surplus), spec.gap, bool(spec.concurrent), catalog.tracks)
    return Example(name, entry.participant, features or entry.source, timeline, digest, surplus, read)
