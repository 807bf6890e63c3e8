"""Formats with a header: a row a segment, or a row a frame. JSON segments are read the same way."""

import re
from dataclasses import replace
from itertools import count, groupby

from bf_segment.errors import InputError
from bf_segment.tables import WHOLE, Row, Table, is_date
from bf_segment.timeline.annotation import Annotation, Interval
from bf_segment.timeline.model import DEFAULT_TRACK
from bf_segment.timeline.plain_formats import LABEL_COLUMNS

CHOLEC80_FPS = 25.0
_TRACK_COLUMNS = ("track", "team", "subject")
_STARTS, _ENDS = ("start", "begin", "onset"), ("end", "stop", "offset")
_UNITS = {"frames": ("_frame", "_frames"), "seconds": ("_s", "_sec", "_seconds", "_time_s"), "unstated": ("", "_time")}


def _bounds(columns: set[str], unit: str) -> tuple[str, str] | None:
    start, end = (
        next((word + suffix for word in words for suffix in _UNITS[unit] if word + suffix in columns), None)
        for words in (_STARTS, _ENDS)
    )
    return (start, end) if start and end else None


def is_segments_header(columns: set[str]) -> bool:
    return bool(columns & {*LABEL_COLUMNS}) and any(_bounds(columns, unit) for unit in _UNITS)


def is_frames_header(columns: set[str]) -> bool:
    return "frame" in columns and bool(columns & {*LABEL_COLUMNS})


def read_segments(table: Table) -> Annotation:
    """Start, end (excluded), label and perhaps track. Frames win over seconds, which then give the rate."""
    in_frames, in_seconds, unstated = (_bounds(set(table.columns), unit) for unit in _UNITS)
    label, track = table.find(*LABEL_COLUMNS), table.find(*_TRACK_COLUMNS)
    columns = in_frames or in_seconds or unstated
    assert columns is not None
    cells = [table.text(row, table.find(column)) for row in table.rows for column in columns]
    if columns == unstated and cells and all(re.fullmatch(WHOLE, cell) for cell in cells):
        cause = "whole numbers could be frames or seconds: call the columns start_frame,end_frame or start_s,end_s"
        raise table.error(table.rows[0], cause)

    def interval(row: Row) -> Interval:
        start, end = ((table.frame if in_frames else table.seconds)(row, column) for column in columns)
        for column in filter(None, (label, track)):
            if not table.text(row, column):
                raise table.error(row, f"the {column} is empty")
        return Interval(start, end, table.text(row, label), table.text(row, track) or DEFAULT_TRACK, f"line {row.line}")

    intervals = [interval(row) for row in table.rows]
    annotation = Annotation(
        table.path, intervals, in_seconds=not in_frames, concurrent=track == "team", dated=any(map(is_date, cells))
    )
    if in_frames and in_seconds and intervals and table.text(table.rows[0], in_seconds[1]):
        return replace(annotation, fps=_implied_rate(table, intervals, in_seconds))
    return annotation


def _implied_rate(table: Table, intervals: list[Interval], columns: tuple[str, str]) -> float | None:
    """The plainest rate that explains both kinds of column. An edit to one kind alone is an error."""
    times = [[table.seconds(row, column) for column in columns] for row in table.rows]
    frames, seconds = max((interval.end, end) for interval, (_, end) in zip(intervals, times, strict=True))
    if frames <= 0 or seconds <= 0:
        return None
    plain = (round(frames / seconds), round(frames / seconds * 1.001) / 1.001, frames / seconds)
    fps = next(rate for rate in plain if rate and abs(frames / rate - seconds) < 0.00501)
    for row, interval, (start, end) in zip(table.rows, intervals, times, strict=True):
        if max(abs(start - interval.start / fps), abs(end - interval.end / fps)) > max(1 / fps, 0.011):
            raise table.error(row, f"its frames and seconds disagree at {fps:g} fps; correct or delete one kind")
    return float(fps)


def read_frame_rows(table: Table) -> Annotation:
    """A frame number and its label in every row, as in Cholec80. Rows may be evenly thinned out."""
    if not table.rows:
        raise InputError("has a header but no rows", table.path)
    column, at = table.find(*LABEL_COLUMNS), table.columns.index("frame")
    first, *second = (table.frame(row, "frame") for row in table.rows[:2])
    step = max(1, second[0] - first) if second else 1
    for frame, row in zip(count(first, step), table.rows):
        # An hour has 90,000 rows, so only those that are not plainly right are parsed.
        if row.cells[at : at + 1] != [str(frame)] and table.frame(row, "frame") != frame:
            raise table.error(row, f"frame {table.text(row, 'frame')} is out of step with the rows before it")
    intervals, start = list[Interval](), 0 if first == 1 else first
    for _, alike in groupby(table.rows, key=lambda row: row.cells[:at] + row.cells[at + 1 :]):
        rows = list(alike)
        end, label = start + step * len(rows), table.text(rows[0], column)
        if intervals and intervals[-1].label == label:
            intervals[-1] = intervals[-1]._replace(end=end)
        else:
            intervals.append(Interval(start, end, label, DEFAULT_TRACK, f"line {rows[0].line}"))
        start = end
    fps = CHOLEC80_FPS if table.path.stem.endswith("-phase") else None  # as in video01-phase.txt
    return Annotation(table.path, [i for i in intervals if i.label], fps=fps, complete=bool(intervals[-1].label))
