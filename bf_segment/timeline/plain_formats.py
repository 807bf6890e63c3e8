"""Formats without a header: a label a line, MS-TCN's results, and `start end label` rows, Audacity's too."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.tables import WHOLE, column_key, parse_seconds, parse_whole
from bf_segment.timeline.annotation import Annotation, Interval, named_by_tier
from bf_segment.timeline.model import DEFAULT_TRACK
from bf_segment.timeline.table_formats import LABEL_COLUMNS

logger = logging.getLogger(__name__)

RESULT_TITLE = "### Frame level recognition: ###"
_AUDACITY = re.compile(r'"?(\d{1,15}(?:[.,]\d+)?)"? *\t *"?(\d{1,15}(?:[.,]\d+)?)"? *(?:\t([^\t]*))?')
_NUMBER = re.compile(r"[-+]?\d[\d.]*(?:[eE][-+]?\d+)?")
_NOT_A_LABEL = {
    r"^\D+[\t;,]\D*$": (
        "its columns are those of no known format; call them start_s,end_s,label or frame,label, "
        "or have nothing but a column of 0 and 1 for each class"
    ),
    r"[\t;,\0]|^[\d.:]+\s+[\d.:]+(\s|$)": (
        "has several columns but no header that names them, such as start_s,end_s,label"
    ),
    r"^\S+ = \S|^.{121}": "is in no known annotation format, since this line is no label",
}
_FEW_CLASSES = 8  # beyond so many, most lines of a file of labels repeat an earlier one
_INTERVAL = re.compile(rf'"?({WHOLE})"?\s*([\s,;])\s*"?({WHOLE})"?\s*[\s,;]\s*"?([^\t,;"]+?)"?[\s,;]*')
type Run = tuple[int, int, str]  # where equal lines or words begin, how many there are, and their text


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
    return Annotation(path, intervals, complete=True).sorted_out()


def _has_title(runs: list[Run]) -> bool:
    """Whether the first line names the column, or is a word above numbers."""
    if len(runs) < 2 or runs[0][1] > 1 or runs[0][2] == runs[1][2]:
        return False
    numbers = [bool(_NUMBER.fullmatch(text)) for _, _, text in runs]
    return column_key(runs[0][2]) in LABEL_COLUMNS or (not numbers[0] and all(numbers[1:]))


def _check_labels(annotation: Annotation) -> None:
    """A file of labels has one short value a line, and those values repeat."""
    firsts = {interval.label: interval for interval in reversed(annotation.intervals)}
    for interval in sorted(firsts.values()):
        for pattern, cause in _NOT_A_LABEL.items():
            if re.search(pattern, interval.label):
                raise annotation.error(interval, cause)
    if len(firsts) > max(_FEW_CLASSES, annotation.length(None) / 2):
        cause = "is in no known annotation format: its lines hardly repeat, as a label a frame would (--from labels)"
        raise InputError(cause, annotation.path)


def read_label_lines(path: Path, lines: Sequence[str], named: bool = False) -> Annotation:
    """MS-TCN's ground truth, a label a line, or its results, a title and then all labels on one line.

    If the user has `named` this format, the lines need not look like labels.
    """
    runs = []
    for number, count, line in _runs(lines, 1):
        if text := _content(line):
            runs.append((number, count, text))
        elif count > 1 and line.startswith("# "):
            cause = f"'{line.strip()}' is repeated like a label, but begins like a comment; rename it or delete it"
            raise InputError(cause, path, f"line {number}")
    if runs and runs[0][2] == RESULT_TITLE:
        labels = " ".join(text for _, count, text in runs[1:] for _ in range(count)).split()
        return _from_runs(path, _runs(labels, 0), "frame")
    runs = [(number, count, text.strip('"')) for number, count, text in runs]
    annotation = _from_runs(path, runs[1:] if _has_title(runs) else runs, "line")
    if not named:
        _check_labels(annotation)
    return annotation


def is_audacity(lines: Sequence[str]) -> bool:
    """Tabs after two times that are not all whole numbers, and then text, unless times have Audacity's six digits."""
    matches = list(filter(None, (_AUDACITY.fullmatch(line) for _, line in filled(lines[:50]))))
    has_text = any(match[3] or re.fullmatch(r"\d+[.,]\d{6}", match[1]) for match in matches)
    return has_text and any(not (match[1] + match[2]).isdigit() for match in matches)


def read_audacity(path: Path, lines: Sequence[str]) -> Annotation:
    """Start and end in seconds, and a label. A line that begins with a backslash holds a label's frequencies."""
    intervals: list[Interval] = []
    for number, line in filled(lines):
        if match := _AUDACITY.fullmatch(line):
            start, end, label = parse_seconds(match[1]), parse_seconds(match[2]), (match[3] or "").strip()
            label = label[1:-1] if re.fullmatch('"[^"]*"', label) else label
            intervals.append(Interval(start, end, label, DEFAULT_TRACK, f"line {number}"))
        elif line.lstrip('"')[:1] != "\\" and (intervals or line[0].isdigit() or "\t" in line):  # otherwise a title
            cause = (
                f"expected Audacity's start, end and label, or a header such as start_s,end_s,label, not '{line[:60]}'"
            )
            raise InputError(" ".join(cause.split()), path, f"line {number}")
    return named_by_tier(Annotation(path, intervals, in_seconds=True, idle_gaps=True))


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
