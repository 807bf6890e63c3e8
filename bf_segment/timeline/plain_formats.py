"""Formats without a header: a label a line, MS-TCN's results, and `start end label` rows."""

import logging
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.tables import column_key
from bf_segment.timeline.annotation import Annotation, Interval
from bf_segment.timeline.model import DEFAULT_TRACK

logger = logging.getLogger(__name__)

RESULT_TITLE = "### Frame level recognition: ###"
LABEL_COLUMNS = ("label", "labels", "action", "activity", "gesture", "phase", "behavior", "behaviour", "class")
_INTERVAL = re.compile(r'"?(\d{1,18})"?\s*([\s,;])\s*"?(\d{1,18})"?\s*[\s,;]\s*"?([^\t,;"]+?)"?[\s,;]*')


def filled(lines: Iterable[str]) -> list[tuple[int, str]]:
    """The lines that are neither blank nor `#` comments, stripped, with their numbers."""
    stripped = enumerate((line.strip().rstrip(",;\t ") for line in lines), 1)
    return [(number, line) for number, line in stripped if line and not line.startswith("# ")]


def from_labels(path: Path, labels: Iterable[tuple[int, str]], unit: str = "line") -> Annotation:
    """Runs of equal labels as intervals."""
    intervals, start = [], 0
    for label, group in groupby(labels, key=lambda numbered: numbered[1]):
        run = list(group)
        intervals.append(Interval(start, start + len(run), label, DEFAULT_TRACK, f"{unit} {run[0][0]}"))
        start += len(run)
    return Annotation(path, intervals, complete=True)


def read_label_lines(path: Path, lines: Sequence[str]) -> Annotation:
    """MS-TCN's ground truth, a label a line, or its results, a title and then all labels on one line."""
    rows = filled(lines)
    if rows and rows[0][1] == RESULT_TITLE:
        return from_labels(path, enumerate(" ".join(line for _, line in rows[1:]).split()), "frame")
    if len(rows) > 1 and column_key(rows[0][1]) in LABEL_COLUMNS and rows[0][1] != rows[1][1]:
        rows = rows[1:]
    if rows and rows[0][1].startswith("WEBVTT"):
        raise InputError("is WebVTT, which can be written but not read; use CSV or JSON", path)
    annotation = from_labels(path, ((number, line.strip('"')) for number, line in rows))
    for interval in sorted({interval.label: interval for interval in reversed(annotation.intervals)}.values()):
        if re.search(r"[\t;,\0]|^[\d.:]+\s+[\d.:]+(\s|$)", interval.label):
            cause = "has several columns but no header that names them, such as start_s,end_s,label"
            raise annotation.error(interval, cause)
    return annotation


def has_intervals(lines: Sequence[str]) -> bool:
    return any(_INTERVAL.fullmatch(line) for _, line in filled(lines[:50]))


def read_intervals(path: Path, lines: Sequence[str], first_frame: int | None = None) -> Annotation:
    """Rows of `start end label`, the end included. Only JIGSAWS counts from 1, and leaves gaps."""
    matches: list[tuple[int, re.Match[str]]] = []
    for number, line in filled(lines):
        if match := _INTERVAL.fullmatch(line):
            matches.append((number, match))
        elif matches or line[0].isdigit():  # otherwise a title
            raise InputError(f"expected 'start end label' in frames, not '{line[:60]}'", path, f"line {number}")
    if not matches:
        raise InputError("has no rows of 'start end label'", path)
    if first_frame is None:
        first_frame = int(matches[0][1][2].isspace() and min(int(match[1]) for _, match in matches) > 0)
        if first_frame:
            logger.info("%s: read as JIGSAWS, counting from 1; --from intervals counts from 0", path)

    rows = [
        Interval(int(m[1]) - first_frame, int(m[3]) + 1 - first_frame, m[4], DEFAULT_TRACK, f"line {number}")
        for number, m in matches
    ]
    intervals: list[Interval] = []
    for row, after in zip(rows, [*rows[1:], None], strict=True):
        # The suturing set has rows that step back a few frames within an unbroken chain: the next row wins.
        before = intervals[-1] if intervals else None
        if before and after and before.start < after.start == row.end <= row.start == before.end:
            intervals[-1] = before._replace(end=row.end)
        else:
            intervals.append(row)
    return Annotation(path, intervals, complete=not first_frame)
