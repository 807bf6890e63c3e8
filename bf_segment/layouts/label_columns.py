"""Tables of readings that carry their own labels, and say whose rows they are."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from bf_segment.errors import InputError
from bf_segment.layouts.cache import by_file
from bf_segment.signals import Expected, Signals, events, grouping, open_signals, titles
from bf_segment.signals.columns import Columns, Role
from bf_segment.signals.joining import line_up
from bf_segment.signals.naming import TABLE_SUFFIXES
from bf_segment.signals.read import open_part
from bf_segment.tables import iter_lines
from bf_segment.timeline import casas
from bf_segment.timeline.annotation import Annotation, Interval
from bf_segment.timeline.model import DEFAULT_TRACK

_NO_LABEL = ("", "nan", "na", "n/a", "#n/a", "<na>")  # but 'none' and 'null' are common classes


class TableFacts(NamedTuple):
    is_readable: bool = False
    has_labels: bool = False
    participant: str | None = None  # of its first row


@by_file
def table_facts(path: Path, expected: Expected) -> TableFacts:
    """A table that cannot be read has none; loading it will report why."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return TableFacts()
    try:
        columns = grouping.open_table(path, expected)
    except InputError:
        return TableFacts()
    people = [grouping.plain_name(columns.head[place][0]) for place in grouping.identities(columns, titles.PEOPLE)]
    return TableFacts(True, bool(columns.having(Role.LABEL)), people[0] if people else None)


def _tracks(columns: Columns) -> dict[str, int]:
    path, named = columns.sheet.name, columns.expected.settings.label_column
    places = [columns.find(name) for name in named] or [*columns.having(Role.LABEL)]
    if None in places:
        raise InputError(f"has no column '{named[places.index(None)]}'", path)
    if events.is_log(columns) or grouping.member_column(columns) is not None:
        raise InputError("has a row an event or a sensor, so its labels belong in annotations/", path)
    tracks = {columns.titles[place]: place for place in places if place is not None}
    if len(tracks) > 1 and not named:
        raise InputError(f"could be labelled by {' or by '.join(tracks)}; name one or more with --label-column", path)
    return tracks if len(tracks) != 1 else {DEFAULT_TRACK: next(iter(tracks.values()))}


def _runs(columns: Columns, place: int) -> Iterator[tuple[str, int, int]]:
    """Each run of equal cells: its text, its first line and its length."""
    sheet = columns.sheet
    lines = (line for block in sheet.blocks() for line in block if sheet.is_row(line))
    for cell, run in groupby(lines, key=lambda line: sheet.cells(line)[place]):
        numbers = [number for number, _ in run]
        yield cell, numbers[0], len(numbers)


@by_file
def read_label_columns(path: Path, expected: Expected) -> Annotation:
    """The labels in a table's own columns, counted in rows, or those that a CASAS log marks."""
    if events.is_log(grouping.open_table(path, expected)) and casas.has_marks(iter_lines(path)):
        return casas.read_marks(path, list(iter_lines(path)))
    intervals = []
    for track, place in _tracks(grouping.open_table(path, expected)).items():
        columns = grouping.open_table(path, expected)
        row = columns.sheet.empty_rows_above * columns.sheet.keeps_empty_rows
        for cell, line, rows in _runs(columns, place):
            if cell.lower() not in _NO_LABEL:
                label = normalize("NFC", grouping.plain_name(cell))
                intervals.append(Interval(row, row + rows, label, track, f"line {line}"))
            row += rows
    return Annotation(path, intervals)


def _labels_of_part(part: Path, whole: Signals, expected: Expected) -> Annotation:
    """Counted in the frames of the whole recording."""
    annotation = read_label_columns(part, expected)
    if whole.fps is None:
        return annotation
    signals = open_part(part, expected._replace(fps=whole.fps))
    lead = round(line_up([whole.start, signals.start])[1][1] * whole.fps)
    _, ticks = signals.read_with_rows()
    placed = annotation.retimed(lambda row: lead + (row if ticks is None else int(ticks[int(row)])))
    return replace(placed, fps=whole.fps)


def read_labels_of_parts(parts: Sequence[Path], recording: Path, expected: Expected) -> Annotation:
    """The labels that these files of one recording carry, on which they must agree."""
    whole = open_signals(recording, expected)
    if whole.row_ticks is not None:
        raise InputError("has files that follow one another, so its labels belong in annotations/", recording)
    first, *others = (_labels_of_part(part, whole, expected) for part in parts)
    for other in others:
        frames = max(1, min(first.length(whole.fps), other.length(whole.fps)))
        ours, theirs = (labels.timeline(whole.fps, frames, tracks=first.tracks).tracks for labels in (first, other))
        if any(
            np.mean(track.labels == theirs[name].recode(track.classes).labels) < 0.9 for name, track in ours.items()
        ):
            cause = f"{first.path.name} and {other.path.name} have different labels, so they are not one recording"
            raise InputError(f"{cause}; keep recordings in one folder, without subfolders", recording)
    return first
