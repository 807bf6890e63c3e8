"""Tables of numbers, a row a frame, from a file or as they arrive on standard input."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from bf_segment.errors import InputError
from bf_segment.files import StrPath
from bf_segment.signals.model import Expected, Signals, finite_float32, sample
from bf_segment.tables import HEADER_WITHIN, column_key, is_date, parse_seconds
from bf_segment.timeline.model import MAX_FRAMES

TIME_COLUMNS = {"time": 1, "t": 1, "time_s": 1, "timestamp": 1, "seconds": 1, "time_ms": 1e-3, "timestamp_ms": 1e-3}
_INDEX_COLUMNS = ("", "frame", "index")
_ROWS_A_PIECE = 4096
Line = tuple[int, str]


def _delimiter(line: str) -> str | None:
    return next((mark for mark in "\t;|," if mark in line), None)


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    cells = (
        next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else line.split(delimiter)
    )
    return [cell.strip() for cell in cells]


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _header(rows: list[list[str]], cells: int, filled: int) -> list[str] | None:
    """Of the last rows above the numbers, the one that names the columns, and not a title or their units."""

    def merit(row: list[str]) -> tuple[bool, int]:
        keys = set(map(column_key, row))
        return bool(keys & TIME_COLUMNS.keys()), len(keys - {""})

    return max(
        (row for row in reversed(rows) if len(row) == cells and 2 * sum(map(bool, row)) > filled),
        key=merit,
        default=None,
    )


class RowReader:
    """Finds the header, if any, then turns lines into frames. It never reads past the line it needs."""

    def __init__(self, text: Iterable[str], name: StrPath, expected: Expected) -> None:
        self.name, self.expected = name, expected
        numbered = ((number, line.rstrip("\r\n")) for number, line in enumerate(text, 1))
        lines = (line for line in numbered if line[1].strip(" \t,;|") and not line[1].startswith("# "))
        header, first = self._find_start(lines)
        self.lines: Iterator[Line] = chain([first], lines)
        self.delimiter = _delimiter(first[1])
        cells = _split(first[1], self.delimiter)
        while not cells[-1] and not (header and header[-1]):  # a delimiter ends each line
            cells, header = cells[:-1], header and header[:-1]
        self.cells = len(cells)

        keys = [column_key(title) for title in header or []]
        self.time = next((i for i, key in enumerate(keys) if key in TIME_COLUMNS), None)
        self.unit = 1 if self.time is None else TIME_COLUMNS[keys[self.time]]
        self.start_s = 0.0 if self.time is None else self._seconds(first)
        self.dated = self.time is not None and is_date(cells[self.time])
        self.used = [i for i in range(self.cells) if i != self.time and not (keys and keys[i] in _INDEX_COLUMNS)]
        self.columns = tuple(header[i] for i in self.used) if header else None
        if header and expected.columns:
            wanted = [column_key(column) for column in expected.columns]
            if missing := [column for column in expected.columns if column_key(column) not in keys]:
                raise InputError(f"has no column '{missing[0]}', which the model reads", name)
            if [keys[i] for i in self.used] != wanted:
                self.used = [keys.index(key) for key in wanted]
            self.columns = expected.columns
        if len(self.used) != (expected.width or len(self.used) or 1):
            cause = f"has {len(self.used)} values a frame, but {expected.width or 'some'} are expected"
            raise InputError(cause, name, f"line {first[0]}")

    def _find_start(self, lines: Iterator[Line]) -> tuple[list[str] | None, Line]:
        before: list[str] = []
        for line in islice(lines, HEADER_WITHIN):
            delimiter = _delimiter(line[1])
            cells = _split(line[1], delimiter)
            filled = [cell for cell in cells if cell]
            numbers = sum(_is_number(cell) or bool(re.match(r"\d+[:-]\d\d[:.,-]\d", cell)) for cell in filled)
            counting = not before and len(filled) > 2 and filled == [str(i) for i in range(len(filled))]
            if 2 * numbers > len(filled) and not counting:  # pandas numbers the columns that have no name
                return _header([_split(text, delimiter) for text in before[-3:]], len(cells), len(filled)), line
            before.append(line[1])
        raise InputError("has no rows of numbers", self.name)

    def _seconds(self, line: Line) -> float:
        try:
            return parse_seconds(_split(line[1], self.delimiter)[self.time or 0]) * self.unit
        except (ValueError, IndexError):
            raise InputError("its time is not seconds, hh:mm:ss or an ISO date", self.name, f"line {line[0]}") from None

    def _timed(self, fps: float) -> Iterator[tuple[float, Line]]:
        latest, previous = -1.0, ""
        for count, line in enumerate(self.lines):
            time, place = self._seconds(line) - self.start_s, f"line {line[0]}"
            if line[1] == previous:
                continue
            if time <= latest:
                raise InputError("its time stamp repeats or goes back; sort the rows by time", self.name, place)
            if time * fps > min(MAX_FRAMES, 1.1 * count + max(fps, 2)):
                raise InputError(f"by here the rows have fallen behind the {fps:g} a second expected", self.name, place)
            latest, previous = time, line[1]
            yield time, line

    def stated_rate(self) -> float | None:
        """The rate of the first rows' time stamps, made whole where it nearly is."""
        head = list(islice(self.lines, 1000))
        self.lines = chain(head, self.lines)
        if self.time is None or (span := self._seconds(head[-1]) - self.start_s) <= 0:
            return None
        rate = (len(head) - 1) / span
        return float(round(rate)) if abs(rate - round(rate)) < 0.01 * rate else rate

    def frames(self, fps: float | None) -> Iterator[Line]:
        """A line a frame: rows with time stamps are sampled at `fps`."""
        if self.time is None or fps is None:
            return self.lines
        return sample(self._timed(fps), fps, slack_s=min(0.25 / fps, 0.0051))

    def parse_line(self, line: Line) -> np.ndarray:
        """(1, width) from one line, or an error that names it."""
        cells, place = _split(line[1], self.delimiter), f"line {line[0]}"
        if len(cells) < self.cells or any(cells[self.cells :]):
            raise InputError(f"has {len(cells)} cells, but the first row has {self.cells}", self.name, place)
        values = [cells[i] for i in self.used]
        try:
            if self.delimiter == "," and any(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in values):
                raise InputError("a comma could be a decimal or a thousands mark; write numbers with a point")
            return finite_float32(np.array([[float(cell.replace(",", ".")) for cell in values]]))
        except InputError as error:
            raise InputError(error.cause, self.name, place) from None
        except ValueError:
            bad = next(cell for cell in values if not _is_number(cell))
            raise InputError(f"'{bad}' is not a number" if bad else "a cell is empty", self.name, place) from None

    def parse(self, lines: list[Line]) -> np.ndarray:
        """Many lines at the speed of NumPy's parser, or else one by one."""
        text = [line if self.delimiter == "," else line.replace(",", ".") for _, line in lines]
        columns = np.dtype([(str(i), float if i in self.used else "U1") for i in range(self.cells)])
        try:
            table = np.loadtxt(text, columns, comments=None, delimiter=self.delimiter, ndmin=1)
            return finite_float32(np.stack([table[str(i)] for i in self.used], 1))
        except ValueError:
            return np.concatenate([self.parse_line(line) for line in lines])

    def signals(self) -> Signals:
        fps = self.expected.fps or self.stated_rate()
        frames = self.frames(fps)
        pieces = map(self.parse, iter(lambda: list(islice(frames, _ROWS_A_PIECE)), []))
        return Signals(pieces, len(self.used), self.columns, fps, self.start_s if self.dated else None)
