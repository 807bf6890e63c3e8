"""Tables with a row a segment, of one recording or many. JSON segments are read the same way."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from bf_segment.errors import InputError
from bf_segment.tables import WHOLE, Row, Table, is_date
from bf_segment.timeline.annotation import Annotation, Interval, Recordings
from bf_segment.timeline.media import file_name, linked_recording
from bf_segment.timeline.model import DEFAULT_TRACK

LABEL_COLUMNS = ("label", "labels", "action", "activity", "gesture", "phase", "behavior", "behaviour", "class")
# These hold the label where none of those is there.
ANY_LABEL_COLUMNS = (*LABEL_COLUMNS, "annotation", "trial_type", "state", "stage", "event", "value", "text")
_TRACK_COLUMNS = ("track", "team", "tier", "subject")
RECORDING_COLUMNS = tuple(
    word + ending
    for word in ("recording", "video", "file", "clip", "media", "session", "observation")
    for ending in ("", "_id", "_name", "name", "_file", "_path")
)
# These may name recordings, tracks or parts of one recording.
_DOUBTFUL_COLUMN = re.compile(
    r"(participant|speaker|person|user|animal|trial|experiment|annotator|rater|subject)(_id)?"
)
_STARTS, _ENDS = ("start", "begin", "onset", "from"), ("end", "stop", "offset", "to", "duration")
_UNITS = {  # in order of preference
    "frames": ("_frame", "_frames"),
    "seconds": ("_s", "_sec", "_seconds", "_time_s", "_time_ss_msec", "_time_hh_mm_ss_ms", "_ss_msec"),
    "milliseconds": ("_ms", "_msec", "_milliseconds", "_time_ms", "_time_msec"),
    "unstated": ("", "_time"),
}
_SHORTEST_TYPICAL_MS = 50  # a tier whose annotations are typically shorter is hardly in milliseconds


class Bounds(NamedTuple):
    """The two columns that place a segment, and their unit."""

    start: str
    end: str
    unit: str

    def read(self, table: Table, row: Row) -> tuple[float, float]:
        """Start and end, the end excluded, in frames or else in seconds."""
        parse = table.frame if self.unit == "frames" else table.seconds
        start, end = parse(row, self.start), parse(row, self.end)
        if self.end.startswith("duration"):
            end += start
        if self.end == "last_frame":
            end += 1
        return (start / 1000, end / 1000) if self.unit == "milliseconds" else (start, end)


def _bounds(columns: set[str], unit: str) -> Bounds | None:
    starts = [word + suffix for word in _STARTS for suffix in _UNITS[unit]]
    ends = [word + suffix for word in _ENDS for suffix in _UNITS[unit]]
    if unit == "frames":
        starts, ends = [*starts, "first_frame", "frame_start"], ["last_frame", *ends, "frame_end"]
    start, end = (next((name for name in names if name in columns), None) for names in (starts, ends))
    return Bounds(start, end, unit) if start and end else None


def time_columns(columns: set[str]) -> Bounds | None:
    """The best pair of columns for a segment's start and end. An end is better than a duration."""
    found = [bounds for unit in _UNITS if (bounds := _bounds(columns, unit))]
    return min(found, key=lambda bounds: bounds.end.startswith("duration"), default=None)


def is_segments_header(columns: set[str]) -> bool:
    return not columns.isdisjoint(ANY_LABEL_COLUMNS) and time_columns(columns) is not None


def _groups(table: Table, column: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in table.rows:
        groups[table.text(row, column)].append(row)
    return groups


def by_recording(table: Table, read: Callable[[Table], Annotation]) -> Recordings:
    """Split a table by the column that names recordings. A table of one recording goes by its file's name."""
    named = {column: _groups(table, column) for column in RECORDING_COLUMNS if table.find(column)}
    column = next((column for column in named if len(named[column]) > 1), None)
    if column is None:
        links = [link for groups in named.values() for link in groups if linked_recording(link) != link]
        annotation = replace(read(table), media=dict.fromkeys(map(file_name, links[:1])))
        return {table.path.stem: lambda: annotation}
    found: Recordings = {}
    for link, rows in named[column].items():
        name = linked_recording(link)
        if not name:
            raise table.error(rows[0], f"the {column} is empty")
        if name in found:
            raise table.error(rows[0], f"'{link}' is the second recording called '{name}'")
        found[name] = partial(read, replace(table, rows=rows))
    return found


def _lasts_like_actions(table: Table, bounds: Bounds) -> bool:
    """Whether segments in milliseconds typically last as long as an action does. Point events say nothing."""
    spans = (bounds.read(table, row) for row in table.rows)
    lengths_ms = [1000 * (end - start) for start, end in spans if end > start]
    return not lengths_ms or median(lengths_ms) >= _SHORTEST_TYPICAL_MS


def _settled(table: Table, bounds: Bounds) -> Bounds:
    """Columns that state no unit are seconds, unless all their numbers are whole."""
    cells = [table.text(row, column) for row in table.rows for column in bounds[:2]]
    if bounds.unit != "unstated" or not cells or "trial_type" in table.columns:  # BIDS events are always seconds
        return bounds
    if "tier" in table.columns and not any(":" in cell for cell in cells):
        spans = [bounds.read(table, row) for row in table.rows]
        whole = all(start % 1 == end % 1 == 0 for start, end in spans)
        if whole and median(end - start for start, end in spans) >= _SHORTEST_TYPICAL_MS:
            return bounds._replace(unit="milliseconds")
    if all(re.fullmatch(WHOLE, cell) for cell in cells):
        names = "start_frame,end_frame or start_s,end_s or start_ms,end_ms"
        raise table.error(table.rows[0], f"whole numbers could be frames or seconds: call the columns {names}")
    return bounds


def read_segments(table: Table) -> Recordings:
    """Start, end (excluded), label, and perhaps recording, track and confidence."""
    stated = time_columns(set(table.columns))
    assert stated is not None
    for column in stated[:2]:
        table.find(column)
    bounds = _settled(table, stated)
    notes = ["its whole numbers are taken as milliseconds, as ELAN counts"] if bounds != stated else []
    if stated.unit == "milliseconds" and not _lasts_like_actions(table, stated):
        notes.append("its segments are very short for milliseconds; if the times are seconds, write start_s,end_s")
    return by_recording(table, partial(_read_recording, bounds=bounds, notes=notes))


def _confidence(text: str) -> float | None:
    """Other people's columns of this name may hold words or marks, which are none of ours."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if 0 <= value <= 1 else None


def _tracks(table: Table, column: str | None) -> list[str]:
    """Each row's track. Where people share a tier's name, each has a track of their own."""
    tracks = [table.text(row, column) or DEFAULT_TRACK for row in table.rows]
    person = table.find("speaker", "participant") if column == "tier" else None
    pairs = [(table.text(row, person), track) for row, track in zip(table.rows, tracks, strict=True)] if person else []
    return [" ".join(pair).strip() for pair in pairs] if len(set(pairs)) > len(set(tracks)) else tracks


def _read_recording(table: Table, bounds: Bounds, notes: list[str]) -> Annotation:
    label, track = table.find(*ANY_LABEL_COLUMNS), table.find(*_TRACK_COLUMNS)
    rated, intervals = table.find("confidence"), []
    for row, track_name in zip(table.rows, _tracks(table, track), strict=True):
        start, end = bounds.read(table, row)
        for column in filter(None, (label, track)):
            if not table.text(row, column):
                raise table.error(row, f"the {column} is empty")
        confidence = _confidence(table.text(row, rated)) if rated else None
        intervals.append(Interval(start, end, table.text(row, label), track_name, f"line {row.line}", confidence))
    annotation = Annotation(
        table.path,
        intervals,
        in_seconds=bounds.unit != "frames",
        concurrent=track == "team",
        dated=any(is_date(table.text(row, bounds.start)) for row in table.rows),
        idle_gaps=track == "tier",
        notes=[*notes, *_ignored_columns(table, intervals, track)],
    )
    seconds = _bounds(set(table.columns), "seconds")
    if bounds.unit == "frames" and seconds and intervals and table.text(table.rows[0], seconds.end):
        annotation = replace(annotation, fps=_implied_rate(table, intervals, seconds))
    elif bounds.unit == "frames" and not seconds and bounds.end != "last_frame" and table.delimiter:
        annotation = _checked_for_included_ends(annotation, bounds)
    return annotation.sorted_out()


def _ignored_columns(table: Table, intervals: list[Interval], track: str | None) -> Iterator[str]:
    """A note for each column that may tell recordings apart, or an error if its groups cover the same time."""
    for column in filter(_DOUBTFUL_COLUMN.fullmatch, table.columns):
        if column == track or (track == "tier" and column in ("speaker", "participant")):
            continue
        spans: dict[tuple[str, str], list[Interval]] = defaultdict(list)
        for row, interval in zip(table.rows, intervals, strict=True):
            spans[interval.track, table.text(row, column)].append(interval)
        covered = sorted((key[0], min(i.start for i in part), max(i.end for i in part)) for key, part in spans.items())
        neighbours = [(first, second) for first, second in pairwise(covered) if first[0] == second[0]]
        advice = "call it 'recording' if it names recordings, or 'track' if they share one"
        if any(second[1] < first[2] for first, second in neighbours):
            raise InputError(f"rows that differ in the column '{column}' cover the same time; {advice}", table.path)
        if neighbours:
            yield f"the column '{column}' is ignored; {advice}"


def _checked_for_included_ends(annotation: Annotation, bounds: Bounds) -> Annotation:
    """Segments that never touch, and often lie one frame apart, were meant to include their last frame."""
    ordered = sorted(annotation.intervals, key=lambda interval: (interval.track, interval.start))
    pairs = [(first, second) for first, second in pairwise(ordered) if first.track == second.track]
    distances = Counter(second.start - first.end for first, second in pairs)
    if distances[0] or not distances[1] or distances[1] < max(min(2, len(pairs)), len(pairs) / 5):
        return annotation
    first = next(first for first, second in pairs if second.start - first.end == 1)
    cause = (
        "segments end one frame before the next begins, so the ends seem to be inclusive; "
        f"if they are, call the column 'last_frame', since '{bounds.end}' is the first frame after a segment"
    )
    return replace(annotation, ends_included=annotation.error(first, cause), notes=[*annotation.notes, cause])


def _implied_rate(table: Table, intervals: list[Interval], columns: Bounds) -> float | None:
    """The plainest rate that explains both kinds of column. An edit to one kind alone is an error."""
    times = [columns.read(table, row) for row in table.rows]
    frames, seconds = max((interval.end, end) for interval, (_, end) in zip(intervals, times, strict=True))
    if frames <= 0 or seconds <= 0:
        return None
    plain = (round(frames / seconds), round(frames / seconds * 1.001) / 1.001, frames / seconds)
    fps = next(rate for rate in plain if rate and abs(frames / rate - seconds) < 0.00501)
    for row, interval, (start, end) in zip(table.rows, intervals, times, strict=True):
        if max(abs(start - interval.start / fps), abs(end - interval.end / fps)) > max(1 / fps, 0.011):
            raise table.error(row, f"its frames and seconds disagree at {fps:g} fps; correct or delete one kind")
    return float(fps)
