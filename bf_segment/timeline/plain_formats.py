"""Formats without a header: a label a line, MS-TCN's results, and `start end label` rows."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.tables import WHOLE, column_key, parse_whole
from bf_segment.timeline.annotation import Annotation, Interval
from bf_segment.timeline.model import DEFAULT_TRACK

logger = logging.getLogger(__name__)

RESULT_TITLE = "### Frame level recognition: ###"
LABEL_COLUMNS = ("label", "labels", "action", "activity", "gesture", "phase", "behavior", "behaviour", "class")
_INTERVAL = re.compile(rf'"?({WHOLE})"?\s*([\s,;])\s*"?({WHOLE})"?\s*[\s,;]\s*"?([^\t,;"]+?)"?[\s,;]*')
Run = tuple[int, int, str]  # where equal lines or words begin, how many there are, and their text


def _content(line: str) -> str:
    text = line.strip().rstrip(",;\t ")
    return "" if text.startswith("# ") else text


def filled(lines: Iterable[str]) -> list[tuple[int, str]]:
    """The lines that are neither blank nor `#` comments, stripped, with their numbers."""
    return [(number, text) for number, text in enumerate(map(_content, lines), 1) if text]


def _runs(texts: Iterable[str], first: int) -> Iterator[Run]:
    for text, repeats in groupby(texts):
        yield first, (count := len(list(repeats))), text
        first += count


def _from_runs(path: Path, runs: Iterable[Run], unit: str) -> Annotation:
    intervals, start = [], 0
    for label, group in groupby(runs, key=lambda run: run[2]):
        places, counts, _ = zip(*group, strict=True)
        intervals.append(Interval(start, start := start + sum(counts), label, DEFAULT_TRACK, f"{unit} {places[0]}"))
    return Annotation(path, intervals, complete=True)


def read_label_lines(path: Path, lines: Sequence[str]) -> Annotation:
    """MS-TCN's ground truth, a label a line, or its results, a title and then all labels on one line."""
    runs = [(number, count, text) for number, count, line in _runs(lines, 1) if (text := _content(line))]
    title = runs[0][2] if runs else ""
    if title == RESULT_TITLE:
        labels = " ".join(text for _, count, text in runs[1:] for _ in range(count)).split()
        return _from_runs(path, _runs(labels, 0), "frame")
    if title.startswith("WEBVTT"):
        raise InputError("is WebVTT, which can be written but not read; use CSV or JSON", path)
    if column_key(title) in LABEL_COLUMNS and len(runs) > 1 and runs[0][1] == 1 and title != runs[1][2]:
        runs = runs[1:]
    annotation = _from_runs(path, ((number, count, text.strip('"')) for number, count, text in runs), "line")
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
        first_frame = int(matches[0][1][2].isspace() and min(parse_whole(match[1]) for _, match in matches) > 0)
        if first_frame:
            logger.info("%s: read as JIGSAWS, counting from 1; --from intervals counts from 0", path)

    rows = []
    for number, match in matches:
        start, last = (parse_whole(text) - first_frame for text in match.group(1, 3))
        rows.append(Interval(start, last + 1, match[4], DEFAULT_TRACK, f"line {number}"))
    intervals: list[Interval] = []
    for row, after in zip(rows, [*rows[1:], None], strict=True):
        # The suturing set has rows that step back a few frames within an unbroken chain: the next row wins.
        before = intervals[-1] if intervals else None
        if before and after and before.start < after.start == row.end <= row.start == before.end:
            intervals[-1] = before._replace(end=row.end)
        else:
            intervals.append(row)
    return Annotation(path, intervals, complete=not first_frame)
