"""A recording's bouts: the unbroken stretches of each action, in seconds."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bf_segment.errors import InputError
from bf_segment.tables import misspelling
from bf_segment.timeline.annotation import Annotation, notes_once
from bf_segment.timeline.model import NO_ACTION, base_actions
from bf_segment.timeline.read import annotation_files, read_annotations

logger = logging.getLogger(__name__)

TOUCHING_S = 1e-6  # times closer than this differ by rounding alone
type Span = tuple[float, float]


@dataclass(frozen=True)
class Bouts:
    """By track and label: the (n, 2) starts and ends of its bouts in order, and the times of its point events."""

    length_s: float
    spans: dict[str, dict[str, np.ndarray]]
    points: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    @property
    def labels(self) -> dict[str, set[str]]:
        """Each track's labels, of bouts and of point events."""
        return {
            track: {*self.spans.get(track, ()), *self.points.get(track, ())} for track in [*self.spans, *self.points]
        }


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1] + TOUCHING_S:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif end > start:
            merged.append((start, end))
    return merged


def _between(spans: Iterable[Span], length_s: float) -> list[Span]:
    edges = [0, *(time for span in _merged(spans) for time in span), length_s]
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if end > start + TOUCHING_S]


def _in_seconds(annotation: Annotation, fps: float | None) -> Annotation:
    for interval in annotation.intervals:
        if interval.end < interval.start or interval.start < 0:
            cause = "it starts before the recording" if interval.start < 0 else "it ends before it starts"
            raise annotation.error(interval, cause)
    if annotation.dated:
        starts = [interval.start for interval in annotation.intervals] + [point.time for point in annotation.points]
        return annotation.window(min(starts, default=0))
    if annotation.in_seconds:
        return annotation
    if (rate := annotation.fps or fps) is None:
        raise InputError("its times are frames, so totals in seconds need a frame rate (--fps)", annotation.path)
    return annotation.retimed(lambda frame: frame / rate)


def bouts_of(
    annotation: Annotation, fps: float | None = None, gap: str | None = None, concurrent: bool = False
) -> Bouts:
    """An annotation's bouts, at its own times and not rounded to frames. Segments of one label that touch are one.

    Args:
        annotation: Predictions or true labels.
        fps: The rate of an annotation that counts frames and states none.
        gap: The class of the time between actions, as for `Annotation.timeline`.
        concurrent: Count a class such as 'cut + hold' towards each of its actions.
    """
    annotation, concurrent = _in_seconds(annotation, fps), concurrent or annotation.concurrent
    marked = annotation.intervals + annotation.unlabelled
    times = [interval.start if interval.end == math.inf else interval.end for interval in marked]
    length_s = max([annotation.duration or 0, *times, *(point.time for point in annotation.points)])

    points: dict[str, dict[str, list[float]]] = {}
    for point in sorted(annotation.points):
        points.setdefault(point.track, {}).setdefault(point.label, []).append(point.time)
    tracks = [*annotation.tracks, *points] if marked or annotation.track_files or not points else list(points)
    spans: dict[str, dict[str, list[Span]]] = {track: defaultdict(list) for track in tracks}
    covered: dict[str, list[Span]] = defaultdict(list)
    for interval in marked:
        covered[interval.track].append((interval.start, min(interval.end, length_s)))
    for interval in annotation.intervals:
        for action in (base_actions(interval.label) or [NO_ACTION]) if concurrent else [interval.label]:
            spans[interval.track][action].append((interval.start, min(interval.end, length_s)))
    if (idle := annotation.gap_class(gap, concurrent)) is not None:
        for track, by_label in spans.items():
            if gaps := _between(covered[track], length_s):
                by_label[idle] += gaps
    merged = {
        track: {label: np.reshape(_merged(found), (-1, 2)) for label, found in by_label.items()}
        for track, by_label in spans.items()
    }
    return Bouts(length_s, merged, points)


def read_bouts(
    source: Path, fps: float | None = None, gap: str | None = None, concurrent: bool = False
) -> dict[str, Bouts]:
    """The bouts of every recording in a file or a folder, by name. One faulty file stops it, so no row is lacking."""
    annotations: dict[str, Annotation] = {}
    for path in annotation_files(source) if source.is_dir() else [source]:
        for name, read in read_annotations(path).items():
            if name in annotations:
                raise InputError(f"has a recording '{name}', and so has {annotations[name].path.name}", path)
            annotations[name] = read()
    for note in notes_once(annotations.values()):
        logger.info("%s", note)
    found = {name: bouts_of(annotation, fps, gap, concurrent) for name, annotation in annotations.items()}
    seen: set[str] = set()
    for name, bouts in found.items():
        labels = {label for of_track in bouts.labels.values() for label in of_track}
        for label in sorted(labels - seen):
            if twins := misspelling(seen, [label]):
                raise InputError("is '{1}' the class '{0}'? Spell it one way".format(*twins), annotations[name].path)
            seen.add(label)
    return found
