"""A table of readings as text: its rows, and their cells as numbers."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from bf_segment.errors import InputError
from bf_segment.files import StrPath
from bf_segment.signals import titles
from bf_segment.signals.cells import Line, filled, is_blank, split, to_number
from bf_segment.signals.dialects import as_plain_table
from bf_segment.signals.header import is_row_and_no_header, read_top
from bf_segment.signals.stamps import unix_unit
from bf_segment.tables import GROUPED, column_key

NEEDS_HEADER = "add a first line that names its columns, such as time,sensor,value or user,activity,time,x,y,z"
_RATE = re.compile(
    r"(?:ActiGraph.* at |(?:sampl\w+|frame)[ _]?(?:rate|freq\w*)\D{0,12})(\d+(?:\.\d+)?) ?(kHz)?", re.IGNORECASE
)
_HUNDREDS = re.compile(r"-?[1-9]\d\d")


def _may_be_thousands(cell: str) -> bool:
    return GROUPED.fullmatch(cell.removeprefix("-")) is not None


class Block(NamedTuple):
    """Some columns of some rows."""

    lines: list[Line]
    numbers: np.ndarray  # (rows, columns) float64
    texts: list[list[str]]  # column by column


class Sheet:
    """Finds the header, if there is one, and leaves `lines` at the first row of values.

    `wanted` are columns that the header is known to have.
    """

    def __init__(self, lines: Iterable[Line], name: StrPath, wanted: Sequence[str] = ()) -> None:
        self.name, self.lines = name, as_plain_table(iter(lines), name, wanted)
        keys = {column_key(title) for title in wanted}
        top = read_top(self.lines, keys)
        if top is None:
            raise InputError(f"has no rows of numbers; if its rows are mostly text, {NEEDS_HEADER}", name)
        self.delimiter, self.width, self.header, self.units = top.shape
        header = self.header or [""] * self.width
        self.titles = titles.distinct(title or f"column {number}" for number, title in enumerate(header, 1))
        self.above, self.first = [text for _, text in top.above], top.rows[0]
        is_untitled = self.header and is_row_and_no_header(self.header, keys)
        self.row_taken_for_header = top.above[-1] if is_untitled else None
        self.keeps_empty_rows = False  # where only their order places rows, an empty one is a missing frame
        self.empty_rows_above = sum(self._is_empty_row(text) for _, text in top.blank)
        # Marks that may turn out to group thousands. Semicolons come from places that do so with a point.
        self._unclear_marks = {",": "", ";": ",."}.get(self.delimiter or "", ",")
        self.stated_fps: float | None = None
        self.stated_start_s: float | None = None
        self.lines = chain(top.rows[1:], self.lines)
        self._read_start_and_rate()
        self.lines = chain([self.first], self.lines)

    def error(self, line: Line, cause: str) -> InputError:
        return InputError(cause, self.name, f"line {line[0]}")

    def split(self, text: str) -> list[str]:
        return split(text, self.delimiter)

    def _read_start_and_rate(self) -> None:
        """From the title rows, or from two rows of numbers above the rest, as Empatica's files have them."""
        stated = _RATE.search("\n".join(self.above))
        if stated and float(stated[1]):
            self.stated_fps = float(stated[1]) * (1000 if stated[2] else 1)
        start = self._sole_number(self.first)
        if start is None or unix_unit(start) != "s":
            return
        following = next(filter(self.is_row, self.lines), None)
        rate = following and self._sole_number(following)
        if rate and 0 < rate < 1e6:
            self.stated_start_s, self.stated_fps = start, rate
            first = next(filter(self.is_row, self.lines), None)
            if first is None:
                raise InputError("has a start time and a rate, but no rows of numbers", self.name)
            self.first = first
        elif following:
            self.lines = chain([following], self.lines)

    def _sole_number(self, line: Line) -> float | None:
        numbers = {to_number(cell) for cell in self.split(line[1]) if cell}
        return numbers.pop() if len(numbers) == 1 else None

    def _is_empty_row(self, text: str) -> bool:
        return bool(text.strip(" \r\n")) and len(self.split(text)) == self.width

    def is_row(self, line: Line) -> bool:
        """Not a blank line, a remark or the header over again, as in files that were joined."""
        text = line[1]
        if is_blank(text):
            return self.keeps_empty_rows and self._is_empty_row(text)
        return not text.startswith("# ") and text.strip(" \r\n\ufeff") not in self.above

    def peek(self, count: int) -> list[Line]:
        """The rows among the next lines, which stay to be read."""
        head = list(islice(self.lines, count))
        self.lines = chain(head, self.lines)
        return list(filter(self.is_row, head))

    def cells(self, line: Line) -> list[str]:
        cells = self.split(line[1])
        if len(cells) != self.width and (any(cells[self.width :]) or len(cells) < filled(self.header or self.titles)):
            raise self.error(line, f"has {len(cells)} cells, but the first row has {self.width}")
        return cells + [""] * (self.width - len(cells))

    def number(self, line: Line, cell: str) -> float:
        if self.delimiter == "," and "," in cell and _may_be_thousands(cell):
            raise self.error(line, "a comma could be a decimal or a thousands mark; write numbers with a point")
        value = to_number(cell)
        if value is None:
            raise self.error(line, f"'{cell}' is not a number")
        return value

    def blocks(self) -> Iterator[list[Line]]:
        """The remaining lines, some thousands at a time. Empty rows at the very end are no frames."""
        size, empty = max(64, min(8192, 2**17 // self.width)), list[Line]()
        while block := list(islice(self.lines, size)):
            block, empty = empty + block, []
            while block and is_blank(block[-1][1]):
                empty.append(block.pop())
            empty.reverse()
            if block:
                yield block

    def parse(self, lines: list[Line], numbers: Sequence[int], texts: Sequence[int] = ()) -> Block:
        """These columns of these lines, at the speed of NumPy's parser unless the lines are unusual."""
        block = self._parse_at_once(lines, [text for _, text in lines], numbers, texts)
        if block is None:
            lines = list(filter(self.is_row, lines))
            block = self._parse_at_once(lines, self._with_nan(lines), numbers, texts)
        block = block or self.parse_one_by_one(lines, numbers, texts)
        for mark in self._unclear_marks:
            self._refuse_thousands(block, numbers, mark)
        return block

    def _refuse_thousands(self, block: Block, numbers: Sequence[int], mark: str) -> None:
        """`1,002` is a little over 1; but hardly in a column with `998`, if no number shows the mark to be decimal."""
        if not any(mark in text for _, text in block.lines):
            return
        sizes = np.abs(block.numbers)
        is_small, is_whole = (sizes >= 1) & (sizes < 10), sizes == np.floor(sizes)
        suspects = np.flatnonzero(is_small.any(0) & (is_whole & (sizes >= 100) & (sizes < 1000)).any(0))
        if not len(suspects):
            return
        rows = [[cells[column] for column in numbers] for cells in map(self.cells, block.lines)]
        if any(mark in cell and not _may_be_thousands(cell) for row in rows for cell in row):
            self._unclear_marks = self._unclear_marks.replace(mark, "")
            return
        for column in suspects:
            marked = [index for index in np.flatnonzero(is_small[:, column]) if mark in rows[index][column]]
            if marked and any(_HUNDREDS.fullmatch(row[column]) for row in rows):
                cause = f"'{rows[marked[0]][column]}' seems to have a thousands mark; write numbers without those"
                raise self.error(block.lines[marked[0]], cause)

    def parse_one_by_one(self, lines: list[Line], numbers: Sequence[int], texts: Sequence[int] = ()) -> Block:
        rows = [self.cells(line) for line in lines]
        values = [[self.number(line, row[column]) for column in numbers] for line, row in zip(lines, rows, strict=True)]
        words = [[row[column] for row in rows] for column in texts]
        return Block(lines, np.array(values, float).reshape(len(lines), len(numbers)), words)

    def _with_nan(self, lines: list[Line]) -> list[str]:
        """The lines with 'nan' in their empty cells."""
        if self.delimiter is None:
            return []
        mark, text = self.delimiter, "\n" + "\n".join(text.rstrip("\r\n") for _, text in lines) + "\n"
        for before, after in (mark, mark), (mark, mark), (mark, "\n"), ("\n", mark):
            text = text.replace(before + after, f"{before}nan{after}")
        return text[1:-1].split("\n")

    def _parse_at_once(
        self, lines: list[Line], rows: list[str], numbers: Sequence[int], texts: Sequence[int]
    ) -> Block | None:
        if self.delimiter != ",":
            rows = [row.replace(",", ".") for row in rows]
        kinds = dict.fromkeys(range(self.width), "U1") | dict.fromkeys(numbers, "f8") | dict.fromkeys(texts, "O")
        is_plain = not texts and len(set(numbers)) == self.width  # so no values need picking out of records
        record: np.dtype[Any] = np.dtype(float if is_plain else [(str(column), kind) for column, kind in kinds.items()])
        try:
            with warnings.catch_warnings(action="ignore"):  # that there are no rows
                table = np.loadtxt(
                    rows, record, comments=None, delimiter=self.delimiter, quotechar='"', ndmin=2 if is_plain else 1
                )
        except ValueError:
            return None
        if len(table) != len(lines):
            return None
        if is_plain:
            return Block(lines, table.take(numbers, 1), []) if table.shape[1] == self.width else None
        values = np.array([table[str(column)] for column in numbers]).reshape(len(numbers), len(lines))
        return Block(lines, values.T, [[cell.strip() for cell in table[str(column)]] for column in texts])
