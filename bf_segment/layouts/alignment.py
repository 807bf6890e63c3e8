"""Putting labels on a recording's clock. Labels in seconds share that clock, and labels in frames count its rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bf_segment.errors import InputError
from bf_segment.layouts.feed import Contents
from bf_segment.signals.model import Start, frames_a_number
from bf_segment.signals.stamps import DAY_S, UNITS, unix_unit
from bf_segment.timeline.annotation import Annotation

_NEGLIGIBLE_S = 0.25  # a clock that starts no later than this was started with the recording


def _extent(annotation: Annotation) -> tuple[float, float]:
    """The first start and the last end that the file gives."""
    times = [time for interval in annotation.intervals for time in interval[:2] if time != math.inf]
    return min(times, default=0), max(times, default=0)


def shares_clock(labels: tuple[float, float], start: float, span: float, frame: float) -> bool | None:
    """Whether labels from and to these times are on a clock that reads `start` at the first row.

    Otherwise they count from that row. None if both are plausible. `frame` is a frame's length in the same unit.

    >>> [shares_clock(labels, 20, 600, 1) for labels in [(20, 620), (0, 600), (2, 15), (5, 400)]]
    [True, False, False, None]
    """
    first, last = labels
    if first < start - frame / 2 and first < frame and abs(last - span) <= 1.5 * frame:
        return False
    if first >= start - 1.5 * frame or (last > span + 1.5 * frame and abs(last - start - span) < abs(last - span)):
        return True
    return False if last <= start else None


def _from(annotation: Annotation, origin: float, span: float) -> Annotation:
    part = annotation.window(origin)
    if annotation.intervals and (not part.intervals or (span and _extent(part)[0] > span)):
        cause = "none of its labels falls within the recording; check that both have the same clock and time zone"
        raise InputError(cause, annotation.path)
    return part


def _by_clock(annotation: Annotation, start: float, span: float, frame: float, origin: str | None) -> Annotation:
    shared = shares_clock(_extent(annotation), start, span, frame) if origin is None else origin == "clock"
    if shared is None and not (annotation.in_seconds and start <= _NEGLIGIBLE_S):
        cause = (
            f"the recording's clock starts at {start:g}, and these labels could be on that clock or count from there"
        )
        raise InputError(f"{cause}; say which with --label-origin clock or first-row", annotation.path)
    return annotation if shared is False else _from(annotation, start, span)


def in_seconds_from_start(
    annotation: Annotation, start: Start, span_s: float, fps: float, origin: str | None
) -> Annotation:
    """Labels in seconds, counted from frame 0. `span_s` is the recording's length, or 0 if it has no end of its own."""
    first, last = _extent(annotation)
    unix = unix_unit(first)
    if annotation.dated or unix:
        if start.dated_s is None:
            cause = "has dates, but its recording does not say on which it starts (if the day and month are in doubt"
            raise InputError(f"{cause}, give --date-order)", annotation.path)
        return _from(annotation.retimed(lambda time: time * UNITS[unix or "s"]), start.dated_s, span_s)
    if start.clock_s:
        return _by_clock(annotation, start.clock_s, span_s, 1 / fps, origin)
    if start.dated_s is not None and start.clock_s is None and origin != "first-row":
        time_of_day = start.dated_s % DAY_S
        if origin == "clock" or (span_s and first > span_s and last > time_of_day > first - span_s):
            return _from(annotation, time_of_day, span_s)
    return annotation


class Counted(NamedTuple):
    """A source whose rows or pictures labels may count."""

    name: str
    contents: Contents
    fps: float | None
    lead: int  # its frames between the recording's start and its own

    @property
    def rows(self) -> int:
        ticks, head = self.contents.row_ticks, self.contents.head
        if head and head.numbered:
            return round(self.contents.frames / frames_a_number(head.fps, head.numbered_fps))
        return self.contents.frames if ticks is None else len(ticks) - 1


def _counted_source(annotation: Annotation, sources: Sequence[Counted]) -> Counted:
    """The video, or else the source that has as many rows as there are labels."""
    nearest = min(sources, key=lambda source: (source.name != "video", abs(source.rows - annotation.length(None))))
    is_clear = nearest.name == "video" or abs(nearest.rows - annotation.length(None)) <= nearest.rows / 10
    if not is_clear and len({source.fps for source in sources}) > 1:
        names = " or ".join(source.name for source in sources)
        raise InputError(
            f"its frame numbers could count the rows of {names}; give its times in seconds", annotation.path
        )
    return nearest


def _on_ticks(annotation: Annotation, ticks: np.ndarray) -> Annotation:
    last = len(ticks) - 1

    def tick(row: float) -> float:
        inside = max(0, min(int(row), last))
        return float(ticks[inside] + (row - inside) * ticks[last] / last)

    return annotation.retimed(tick)


def in_frames_from_start(
    annotation: Annotation, sources: Sequence[Counted], origin: str | None, of_own_rows: bool
) -> Annotation:
    """Labels that number rows or pictures, as frames of that source, whatever its gaps and however its rate varies.

    `of_own_rows` says that the labels are a column of the first source's table.
    """
    source = sources[0] if of_own_rows else _counted_source(annotation, sources)
    frames, _, _, ticks, head = source.contents
    if head and head.numbered and not of_own_rows:
        ticks = None
        if head.start.frame > 1:
            annotation = _by_clock(annotation, head.start.frame, source.rows, 1, origin)
        if source.rows != frames:
            ticks = np.ceil(np.linspace(0, frames, source.rows + 1) - 1e-6)
    elif ticks is not None and not of_own_rows:
        # Labels that were made at the frame rate, such as predictions, have as many frames as the recording.
        labelled = annotation.length(None)
        fits_frames = labelled > source.rows + 1 or (head and (abs(labelled - frames) <= 1 or annotation.complete))
        ticks = None if fits_frames and abs(labelled - frames) < abs(labelled - source.rows) else ticks
    if ticks is not None:
        annotation = _on_ticks(annotation, ticks)
    if source.lead:
        annotation = annotation.retimed(lambda frame: frame + source.lead)
    return replace(annotation, fps=source.fps)
