"""Tables whose rows belong to several recordings, or to several sensors or animals of one."""

import copy
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bf_segment.errors import InputError
from bf_segment.signals import titles
from bf_segment.signals.cells import Line
from bf_segment.signals.columns import Columns, Role
from bf_segment.signals.model import Expected
from bf_segment.signals.sheet import NEEDS_HEADER, Sheet
from bf_segment.tables import iter_lines

type Key = tuple[str, ...]
_FILE_SUFFIX = re.compile(r"\.(csv|txt|npy|mp4|avi|mov|mkv|webm)$", re.IGNORECASE)


class Rows:
    """Some lines of a table, in little more memory than their text takes."""

    def __init__(self) -> None:
        self._numbers: list[np.ndarray] = []
        self._texts: list[str] = []

    def extend(self, lines: Sequence[Line]) -> None:
        self._numbers.append(np.array([number for number, _ in lines], np.int32))
        self._texts.append("\n".join(text.rstrip("\r\n") for _, text in lines))

    def __iter__(self) -> Iterator[Line]:
        for numbers, text in zip(self._numbers, self._texts, strict=True):
            yield from zip(numbers.tolist(), text.split("\n"), strict=True)

    def as_table(self, columns: Columns, expected: Expected) -> Columns:
        """These rows alone, under the header of `columns`."""
        sheet, lines = copy.copy(columns.sheet), iter(self)
        sheet.first, sheet.empty_rows_above = next(lines), 0
        sheet.lines = chain([sheet.first], lines)
        return Columns.of(sheet, expected)


def rows_by(sheet: Sheet, places: Sequence[int]) -> dict[Key, Rows]:
    """The sheet's remaining rows, by what they have in these columns."""
    groups: dict[Key, Rows] = defaultdict(Rows)
    for lines in sheet.blocks():
        by_key: dict[Key, list[Line]] = defaultdict(list)
        for line in filter(sheet.is_row, lines):
            cells = sheet.cells(line)
            by_key[tuple(plain_name(cells[place]) for place in places)].append(line)
        for key, members in by_key.items():
            groups[key].extend(members)
    return dict(groups)


def plain_name(cell: str) -> str:
    """A number that serves as a name is the same however it is written.

    >>> plain_name("3.0"), plain_name("3.000e+00"), plain_name("03"), plain_name("3.5")
    ('3', '3', '03', '3.5')
    """
    if re.fullmatch(r"-?\d+[.,]\d*(e[+-]\d\d)?", cell, re.IGNORECASE):
        number = float(cell.replace(",", "."))
        return str(int(number)) if number.is_integer() else cell
    return cell


def identities(columns: Columns, kind: frozenset[str]) -> list[int]:
    return [place for place in columns.having(Role.IDENTITY) if titles.names(columns.titles[place], kind)]


def _recording_columns(columns: Columns) -> tuple[list[int], list[int]]:
    """Those that name the person, and those that tell the recordings apart."""
    people = identities(columns, titles.PEOPLE)[:1]
    named = [columns.find(name) for name in columns.expected.settings.recording_column]
    if None in named:
        raise InputError(
            f"has no column '{columns.expected.settings.recording_column[named.index(None)]}'", columns.sheet.name
        )
    return people, [place for place in named if place is not None] or identities(columns, titles.RECORDINGS)


class Recording(NamedTuple):
    participant: str | None
    rows: Rows


def open_table(path: Path, expected: Expected) -> Columns:
    """A table's columns, with its sheet at the first row of `expected.recording`, or else of the file."""
    sheet = Sheet(enumerate(iter_lines(path), 1), path, expected.columns or ())
    if sheet.row_taken_for_header:
        raise sheet.error(sheet.row_taken_for_header, f"is a row that is mostly text, and no header; {NEEDS_HEADER}")
    columns = Columns.of(sheet, expected)
    if expected.recording is None:
        return columns
    found = recordings(path, expected)
    if expected.recording not in found:
        raise InputError(f"has no recording '{expected.recording}'", path)
    return found[expected.recording].rows.as_table(columns, expected)


def recordings(path: Path, expected: Expected) -> dict[str, Recording]:
    """A table's recordings by name. Empty if no column names any."""
    status = path.stat()
    return _recordings(path, Expected(reading=expected.reading), status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=2)
def _recordings(path: Path, expected: Expected, *file_state: int) -> dict[str, Recording]:
    columns = open_table(path, expected)
    people, parts = _recording_columns(columns)
    groups = rows_by(columns.sheet, people + parts) if people or parts else {}
    # Names such as 'a_walk' stand alone, but not numbers, nor 'morning' where everyone has one.
    alone = [key[len(people) :] for key in groups]
    stands_alone = parts and len(set(alone)) == len(alone) and not any("".join(key).isdecimal() for key in alone)
    is_chosen = people and people[0] in parts
    found = {}
    for key, rows in groups.items():
        if not all(key):
            raise columns.sheet.error(next(iter(rows)), "it does not say which recording it belongs to")
        cells = key[len(people) :] if stands_alone or is_chosen else key
        name = "_".join(_FILE_SUFFIX.sub("", re.split(r"[/\\]", cell)[-1]) for cell in cells)
        if name in found or name.startswith("."):
            raise columns.sheet.error(next(iter(rows)), f"'{name}' cannot serve as the name of one recording")
        found[name] = Recording(key[0] if people else None, rows)
    return found


def member_column(columns: Columns) -> int | None:
    """The column that says which sensor or animal a row is of, where those may take turns."""
    if not columns.having(Role.CLOCK, Role.FRAME):
        return None
    is_sleap = "frame_idx" in columns.titles
    for place in columns.having(Role.IDENTITY):
        turns = [cell for cell, _ in groupby(columns.head[place])]
        if titles.names(columns.titles[place], titles.PEOPLE | titles.RECORDINGS):
            if len(turns) > max(2 * len(set(turns)), len(columns.head[place]) / 3):
                cause = f"holds several recordings, whose rows take turns by '{columns.titles[place]}'"
                raise InputError(f"{cause}; give each a file of its own", columns.sheet.name)
        elif len(turns) > len(set(turns)) or (is_sleap and columns.titles[place] == "track"):
            return place
    return None


def members(columns: Columns, place: int) -> dict[str, Rows]:
    """The rows of each sensor or animal. SLEAP's tracks are of one animal if no frame has two."""
    sheet = columns.sheet
    groups = {key[0]: rows for key, rows in rows_by(sheet, [place]).items()}
    if "frame_idx" not in columns.titles or len(groups) < 2:
        return groups
    frame = columns.titles.index("frame_idx")
    lines = sorted(chain.from_iterable(groups.values()))
    if len({sheet.cells(line)[frame] for line in lines}) < len(lines):
        return groups
    together = Rows()
    together.extend(lines)
    return {"": together}
