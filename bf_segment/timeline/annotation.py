"""Intervals as a file gave them, and their conversion to one label a frame."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bf_segment.errors import InputError, require_positive
from bf_segment.timeline.model import (
    DEFAULT_TRACK,
    MAX_FRAMES,
    UNLABELLED,
    Timeline,
    Track,
    base_actions,
    joint_name,
    natural_order,
)

Span = tuple[int, int, str]  # start frame, end frame and label


class Interval(NamedTuple):
    """From `start` up to but not including `end`, in the annotation's unit."""

    start: float
    end: float
    label: str
    track: str
    place: str


@dataclass(frozen=True)
class Annotation:
    """One recording's intervals, in frames or seconds."""

    path: Path
    intervals: list[Interval]
    in_seconds: bool = False
    fps: float | None = None  # the rate that the file states or its format implies
    complete: bool = False  # the format labels every frame, so its length must match the recording's
    concurrent: bool = False  # it names teams, whose actions may overlap
    dated: bool = False  # times count from 1970, not from the recording's start
    media: dict[str, float | None] = field(default_factory=dict)  # files played in turn, and their seconds
    point_events: int = 0  # left out, since they have no duration
    track_files: dict[str, Path] = field(default_factory=dict)  # where tracks came from several files

    @property
    def tracks(self) -> list[str]:
        return list(dict.fromkeys([*self.track_files, *(i.track for i in self.intervals)])) or [DEFAULT_TRACK]

    def error(self, interval: Interval, cause: str) -> InputError:
        return InputError(cause, self.track_files.get(interval.track, self.path), interval.place)

    def window(self, start: float, end: float = math.inf) -> "Annotation":
        """The part between two times, counted from the first."""
        inside = [
            i._replace(start=max(i.start, start) - start, end=min(i.end, end) - start)
            for i in self.intervals
            if i.end > start and i.start < end
        ]
        return replace(self, intervals=inside, dated=False, point_events=self.point_events * (not start))

    def by_video(self) -> dict[str, "Annotation"]:
        """A part for each of `media`, by its name without the suffix. Several need their lengths known."""
        if len(self.media) > 1 and not all(self.media.values()):
            raise InputError(
                "an observation spans several videos; use the .boris project, which has their lengths", self.path
            )
        if len(self.media) < 2:
            return {Path(name).stem: self for name in self.media}
        edges = accumulate((seconds or 0 for seconds in self.media.values()), initial=0.0)
        return {Path(name).stem: self.window(*span) for name, span in zip(self.media, pairwise(edges), strict=True)}

    def _in_frames(self, fps: float | None) -> Iterator[tuple[int, int, Interval]]:
        if fps is not None:
            require_positive("the frame rate", fps)
        if self.in_seconds and fps is None and self.intervals:
            raise InputError("its times are seconds, so it needs a frame rate (--fps)", self.path)
        scale = (fps or 1) if self.in_seconds else (fps / self.fps if fps and self.fps else 1)
        for interval in self.intervals:
            if interval.end < interval.start or interval.start < 0:
                cause = "it starts before the recording" if interval.start < 0 else "it ends before it starts"
                raise self.error(interval, cause)
            if interval.end * scale > MAX_FRAMES:
                raise self.error(interval, f"it runs past the limit of {MAX_FRAMES:,} frames")
            # The nearest frame, since files round their times.
            yield int(interval.start * scale + 0.5), int(interval.end * scale + 0.5), interval

    def length(self, fps: float | None) -> int:
        """Frames up to the end of the last interval."""
        return max((end for _, end, _ in self._in_frames(fps)), default=0)

    def overlaps(self, fps: float | None) -> list[InputError]:
        """An error for each interval that begins while another action of its track is under way."""
        found: list[InputError] = []
        running: dict[str, tuple[int, Interval]] = {}
        for start, end, interval in sorted(self._in_frames(fps)):
            until, other = running.get(interval.track, (0, interval))
            if start < min(until, end) and other.label != interval.label:
                cause = f"'{interval.label}' overlaps '{other.label}' ({other.place})"
                found.append(self.error(interval, f"{cause}; if actions do run at once, use --concurrent"))
            if end > until:
                running[interval.track] = end, interval
        return found

    def timeline(
        self,
        fps: float | None = None,
        frames: int | None = None,
        gap: str | None = None,
        concurrent: bool = False,
        tracks: list[str] | None = None,
    ) -> Timeline:
        """One label a frame. Gaps are unlabelled, the class `gap`, or if `concurrent` the empty set."""
        fps = self.fps if fps is None else fps
        if not concurrent and (overlaps := self.overlaps(fps)):
            raise overlaps[0]
        frames = self.length(fps) if frames is None else frames
        spans: dict[str, list[Span]] = defaultdict(list)
        for start, end, interval in self._in_frames(fps):
            if start < min(end, frames):
                spans[interval.track].append((start, min(end, frames), interval.label))
        if concurrent:
            spans = {name: _joint_spans(spans[name], frames, gap) for name in tracks or self.tracks}
        return Timeline({name: _track(spans[name], frames, gap, concurrent) for name in tracks or self.tracks}, fps)


def _joint_spans(spans: list[Span], frames: int, gap: str | None) -> list[Span]:
    """Overlapping actions as consecutive sets of them."""
    changes: dict[int, Counter[str]] = defaultdict(Counter)
    for start, end, label in spans:
        changes[start].update(base_actions(label))
        changes[end].subtract(base_actions(label))
    active, joint = Counter[str](), []
    for start, end in pairwise(sorted({0, frames, *changes})):
        active += changes[start]
        joint.append((start, end, joint_name(active) if active or gap is None else gap))
    return joint


def _track(spans: list[Span], frames: int, gap: str | None, joint: bool) -> Track:
    index = {name: i for i, name in enumerate({label for _, _, label in spans})}
    labels = np.full(frames, UNLABELLED, np.int32)
    for start, end, label in spans:
        labels[start:end] = index[label]
    if gap is not None and (labels == UNLABELLED).any():
        labels[labels == UNLABELLED] = index.setdefault(gap, len(index))
    return Track(tuple(index), labels, joint=joint).recode(sorted(index, key=natural_order))
