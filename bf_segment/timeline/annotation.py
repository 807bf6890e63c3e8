"""Intervals as a file gave them, and their conversion to one label a frame."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bf_segment.errors import InputError, require_positive
from bf_segment.timeline.model import (
    DEFAULT_TRACK,
    MAX_FRAMES,
    NO_ACTION,
    NO_DATA,
    NO_LABEL,
    UNLABELLED,
    Timeline,
    Track,
    base_actions,
    joint_name,
    natural_order,
    runs,
)

LEAVE_UNLABELLED = "unlabelled"  # as `gap`, it leaves the time between actions out of training and scoring
type Span = tuple[int, int, str]  # start frame, end frame and label


class Interval(NamedTuple):
    """From `start` up to but not including `end`, in the annotation's unit. A state that never stops ends at inf."""

    start: float
    end: float
    label: str
    track: str
    place: str
    confidence: float | None = None  # in predictions


class Point(NamedTuple):
    """An event without duration. Its time is in the annotation's unit."""

    time: float
    label: str
    track: str = DEFAULT_TRACK


@dataclass(frozen=True)
class Annotation:
    """One recording's intervals, in frames or seconds."""

    path: Path
    intervals: list[Interval]
    in_seconds: bool = False
    fps: float | None = None  # the rate that the file states or its format implies
    complete: bool = False  # the format labels every frame, so its length must match the recording's
    concurrent: bool = False  # the file says that the actions of a track may overlap
    dated: bool = False  # times count from 1970, not from the recording's start
    media: dict[str, float | None] = field(default_factory=dict)  # files played in turn, and their seconds
    points: list[Point] = field(default_factory=list)  # no part of the timeline, since they have no duration
    track_files: dict[str, Path] = field(default_factory=dict)  # tracks that the file declares, or each one's file
    idle_gaps: bool = False  # the time between actions means that nothing is under way, not that nobody looked
    unlabelled: list[Interval] = field(default_factory=list)  # marked as unknown, whatever gaps mean
    duration: float | None = None  # the recording's length, where the file states it
    media_link: Path | None = None  # where the file says that its only video lies
    ends_included: InputError | None = None  # why its one-frame gaps must not become a class
    notes: list[str] = field(default_factory=list)  # to tell the user, through `notes_once`

    @property
    def tracks(self) -> list[str]:
        named = [*self.track_files, *(interval.track for interval in self.intervals + self.unlabelled)]
        return list(dict.fromkeys(named)) or [DEFAULT_TRACK]

    @property
    def point_events(self) -> int:
        return len(self.points)

    @property
    def all_notes(self) -> list[str]:
        """`notes`, and one for each action that never stops."""
        opened = [interval.label for interval in self.intervals if interval.end == math.inf]
        closing = [f"'{label}' never stops, so it is closed at the recording's end" for label in opened]
        return list(dict.fromkeys(self.notes + closing))

    def sorted_out(self) -> "Annotation":
        """With intervals of no length moved to `points`, and those that mark unknown time to `unlabelled`."""
        actions, unlabelled, points = [], list(self.unlabelled), list(self.points)
        for interval in self.intervals:
            if interval.label in (NO_LABEL, NO_DATA):
                unlabelled.append(interval)
            elif interval.start == interval.end:
                points.append(Point(interval.start, interval.label, interval.track))
            else:
                actions.append(interval)
        return replace(self, intervals=actions, unlabelled=unlabelled, points=points)

    def error(self, interval: Interval, cause: str) -> InputError:
        return InputError(cause, self.track_files.get(interval.track, self.path), interval.place)

    def gap_class(self, gap: str | None, concurrent: bool = False) -> str | None:
        """The class that `timeline` gives to the time between actions, or None if that stays unlabelled."""
        if gap in (LEAVE_UNLABELLED, "unlabeled"):
            return None
        return NO_ACTION if gap is None and (self.idle_gaps or concurrent) else gap

    def only(self, tracks: Collection[str]) -> "Annotation":
        """Without the other tracks."""
        return replace(
            self,
            intervals=[interval for interval in self.intervals if interval.track in tracks],
            unlabelled=[interval for interval in self.unlabelled if interval.track in tracks],
            points=[point for point in self.points if point.track in tracks],
            track_files={track: path for track, path in self.track_files.items() if track in tracks},
        )

    def retimed(self, move: Callable[[float], float]) -> "Annotation":
        """With every finite time passed through `move`."""

        def moved(intervals: list[Interval]) -> list[Interval]:
            return [i._replace(start=move(i.start), end=i.end if i.end == math.inf else move(i.end)) for i in intervals]

        return replace(
            self,
            intervals=moved(self.intervals),
            unlabelled=moved(self.unlabelled),
            points=[point._replace(time=move(point.time)) for point in self.points],
            duration=None if self.duration is None else move(self.duration),
        )

    def window(self, start: float, end: float = math.inf) -> "Annotation":
        """The part between two times, counted from the first."""

        def inside(intervals: list[Interval]) -> list[Interval]:
            kept = (i for i in intervals if i.end > start and i.start < end)
            return [i._replace(start=max(i.start, start), end=min(i.end, end)) for i in kept]

        part = replace(
            self,
            intervals=inside(self.intervals),
            unlabelled=inside(self.unlabelled),
            points=[point for point in self.points if start <= point.time < end],
            duration=None if self.duration is None else max(start, min(self.duration, end)),
            dated=False,
            notes=self.all_notes,
        )
        return part.retimed(lambda time: time - start)

    def by_video(self) -> dict[str, "Annotation"]:
        """A part for each of `media`, by its name without the suffix. Several need their lengths known."""
        if len(self.media) < 2:
            return {Path(name).stem: self for name in self.media}
        if not all(self.media.values()):
            raise InputError(
                "an observation spans several videos; use the .boris project, which has their lengths", self.path
            )
        edges = accumulate((seconds or 0 for seconds in self.media.values()), initial=0.0)
        return {
            Path(name).stem: replace(self.window(start, end), media={name: self.media[name]})
            for name, (start, end) in zip(self.media, pairwise(edges), strict=True)
        }

    def _scale(self, fps: float | None) -> float:
        """Frames in one of the annotation's units."""
        if fps is not None:
            require_positive("the frame rate", fps)
        if not self.in_seconds:
            return fps / self.fps if fps and self.fps else 1
        if fps is None and (self.intervals or self.duration):
            raise InputError("its times are seconds, so it needs a frame rate (--fps)", self.path)
        return fps or 1

    def _in_frames(
        self, intervals: list[Interval], fps: float | None, last: int = MAX_FRAMES
    ) -> Iterator[tuple[int, int, Interval]]:
        """Each interval's nearest frames, since files round their times. One that never stops runs to `last`."""
        scale = self._scale(fps)
        for interval in intervals:
            if interval.end < interval.start or interval.start < 0:
                cause = "it starts before the recording" if interval.start < 0 else "it ends before it starts"
                raise self.error(interval, cause)
            never_stops = interval.end == math.inf
            if (interval.start if never_stops else interval.end) * scale > MAX_FRAMES:
                raise self.error(interval, f"it runs past the limit of {MAX_FRAMES:,} frames")
            start = int(interval.start * scale + 0.5)
            yield start, max(start, last) if never_stops else int(interval.end * scale + 0.5), interval

    def length(self, fps: float | None) -> int:
        """Frames up to the end of the last interval. A state that never stops counts up to its start."""
        ends = [end for _, end, _ in self._in_frames(self.intervals + self.unlabelled, fps, 0)]
        return max([self._stated_length(fps) if self.complete else 0, *ends])

    def _stated_length(self, fps: float | None) -> int:
        frames = (self.duration or 0) * self._scale(fps)
        if not 0 <= frames <= MAX_FRAMES:
            raise InputError(f"its recording's length is not within the limit of {MAX_FRAMES:,} frames", self.path)
        return int(frames + 0.5)

    def recording_length(self, fps: float | None) -> int:
        """Frames that the recording is known to have: its stated length, or more if the labels last longer."""
        stated = self._stated_length(fps)
        # Where nothing says when the recording ends, a state that never stops keeps at least its first frame.
        opened = [interval for interval in self.intervals if interval.end == math.inf and not stated]
        firsts = [start + 1 for start, _, _ in self._in_frames(opened, fps)]
        return max(self.length(fps), stated, *firsts)

    def overlaps(self, fps: float | None) -> list[InputError]:
        """An error for each interval that begins while another action of its track is under way."""
        found: list[InputError] = []
        running: dict[str, tuple[int, Interval]] = {}
        for start, end, interval in sorted(self._in_frames(self.intervals, fps), key=lambda span: span[:2]):
            until, other = running.get(interval.track, (0, interval))
            if start < min(until, end) and other.label != interval.label:
                where = f"{other.place}, which never stops" if other.end == math.inf else other.place
                cause = f"'{interval.label}' overlaps '{other.label}' ({where})"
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
        """One label a frame.

        Args:
            fps: The timeline's rate; by default the file's.
            frames: Its length, where states that never stop are closed; by default `recording_length`.
            gap: The class of the time between actions, or "unlabelled". By default that time is `NO_ACTION`
                if the annotation has `idle_gaps` or with `concurrent`, and otherwise unlabelled.
            concurrent: Make actions that overlap one joint class, where otherwise they are an error.
            tracks: The tracks to make; by default all.
        """
        fps = self.fps if fps is None else fps
        if not concurrent and (overlaps := self.overlaps(fps)):
            raise overlaps[0]
        if self.ends_included and self.gap_class(gap, concurrent):
            raise self.ends_included
        frames = self.recording_length(fps) if frames is None else frames
        placed: dict[str, list[tuple[int, int, Interval]]] = defaultdict(list)
        unknown: dict[str, list[slice]] = defaultdict(list)
        for start, end, interval in self._in_frames(self.intervals, fps):
            if start < min(end, frames):
                placed[interval.track].append((start, min(end, frames), interval))
        for start, end, interval in self._in_frames(self.unlabelled, fps):
            unknown[interval.track].append(slice(start, end))
        made = {}
        for name in tracks or self.tracks:
            spans = [(start, end, interval.label) for start, end, interval in placed[name]]
            spans = _joint_spans(spans) if concurrent else spans
            track = _track(spans, unknown[name], frames, self.gap_class(gap, concurrent), concurrent)
            made[name] = replace(track, stated_confidence=_stated_confidence(track, placed[name]))
        return Timeline(made, fps)


# A file's recordings by name. Each is read on demand, so that a faulty one does not hold up the others.
type Recordings = dict[str, Callable[[], Annotation]]


def named_by_tier(annotation: Annotation) -> Annotation:
    """Settle intervals without text: a track with no others is itself the action; elsewhere they are unknown."""
    with_text = {interval.track for interval in annotation.intervals if interval.label}
    blanks = [interval for interval in annotation.intervals if not interval.label and interval.track in with_text]
    named = [
        interval._replace(label=interval.label or (NO_LABEL if interval.track in with_text else interval.track))
        for interval in annotation.intervals
    ]
    notes = ["annotations without text are left unlabelled"] if blanks else []
    return replace(annotation, intervals=named, notes=annotation.notes + notes).sorted_out()


def notes_once(annotations: Iterable[Annotation]) -> list[str]:
    """What the user should know about these annotations: each note once, after the first file that it concerns."""
    paths: dict[str, list[Path]] = defaultdict(list)
    for annotation in annotations:
        for note in annotation.all_notes:
            paths[note].append(annotation.path)
    return [
        f"{found[0]}: {note}" + (f" ({len(found)} recordings)." if len(found) > 1 else ".")
        for note, found in paths.items()
    ]


def _joint_spans(spans: list[Span]) -> list[Span]:
    """Overlapping actions as consecutive sets of them."""
    changes: dict[int, Counter[str]] = defaultdict(Counter)
    for start, end, label in spans:
        changes[start].update(base_actions(label) or [NO_ACTION])
        changes[end].subtract(base_actions(label) or [NO_ACTION])
    active, joint = Counter[str](), []
    for start, end in pairwise(sorted(changes)):
        active += changes[start]
        if active:
            joint.append((start, end, joint_name(active.keys() - {NO_ACTION})))
    return joint


def _track(spans: list[Span], unknown: list[slice], frames: int, gap: str | None, joint: bool) -> Track:
    index = {name: i for i, name in enumerate({label for _, _, label in spans})}
    labels = np.full(frames, UNLABELLED, np.int32)
    for start, end, label in spans:
        labels[start:end] = index[label]
    between = labels == UNLABELLED
    for frames_unknown in unknown:
        between[frames_unknown] = False
    if gap is not None and between.any():
        labels[between] = index.setdefault(gap, len(index))
    return Track(tuple(index), labels, joint=joint).recode(sorted(index, key=natural_order))


def _stated_confidence(track: Track, placed: list[tuple[int, int, Interval]]) -> np.ndarray | None:
    """The intervals' confidences, laid out as `Track.stated_confidence`."""
    rated = [(start, end, interval) for start, end, interval in placed if interval.confidence is not None]
    if not rated:
        return None
    actions = [track.actions(label) for label in range(len(track.classes))]
    stated = np.full((len(track.labels), max(1, *map(len, actions))), np.nan, np.float32)
    for start, end, interval in rated:
        parts = base_actions(interval.label) if track.joint else {interval.label}
        for first, last, label in zip(*(part.tolist() for part in runs(track.labels[start:end])), strict=True):
            columns = [column for column, action in enumerate(actions[label]) if action in parts]
            stated[start + first : start + last, columns] = interval.confidence
    return stated
