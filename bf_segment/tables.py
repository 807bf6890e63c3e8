"""Text tables as people save them: any usual delimiter, title rows, blank rows, decimal commas."""

import csv
import math
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from bf_segment.errors import InputError

DELIMITERS = "\t;,|"
HEADER_WITHIN = 500  # rows
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d*)?)")
WHOLE = r"(?:\d{1,18}|\de\+0\d)"  # R writes 100000 as 1e+05; a spreadsheet's 1E+05 may have been rounded
GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def iter_lines(path: Path) -> Iterator[str]:
    """A UTF-8 file's lines, or a workbook's first sheet as tab-separated lines."""
    if path.suffix.lower() == ".xlsx":
        yield from _sheet_lines(path)
        return
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it with that encoding", path) from None


def _sheet_lines(path: Path) -> list[str]:
    from openpyxl import load_workbook

    try:
        with path.open("rb") as file:
            rows = list(load_workbook(file, read_only=True, data_only=True).worksheets[0].values)
    except (zipfile.BadZipFile, KeyError):
        raise InputError("is not an Excel workbook", path) from None
    cells = (["" if cell is None else str(cell).replace('"', '""') for cell in row] for row in rows)
    return ['"' + '"\t"'.join(row) + '"\n' for row in cells]


def column_key(title: str) -> str:
    """A column title without its case and punctuation.

    >>> column_key(" Start (s)")
    'start_s'
    """
    return re.sub(r"[\W_]+", "_", title.lower()).strip("_")


def _spelling_key(name: str) -> str:
    name = re.sub(r"^(\d+)\.0+$", r"\1", name)
    return " ".join(normalize("NFKC", name).casefold().split()).rstrip(".")


def lookalikes(names: Iterable[str]) -> tuple[str, str] | None:
    """Two names that may be one, typed in two ways.

    >>> lookalikes(["tie", "cut", "Tie."])
    ('tie', 'Tie.')
    """
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.setdefault(_spelling_key(name), name)) != name:
            return first, name
    return None


def misspelling(known: Collection[str], names: Iterable[str]) -> tuple[str, str] | None:
    """A known name, and one of `names` that is not known but looks like it.

    >>> misspelling({"a", "A", "cut"}, ["A", "tie"]), misspelling({"cut"}, ["cut", "Cut."])
    (None, ('cut', 'Cut.'))
    """
    by_key = {_spelling_key(name): name for name in known}
    return next(
        ((by_key[key], n) for n in sorted(names) if n not in known and (key := _spelling_key(n)) in by_key), None
    )


def as_text_cell(text: str) -> str:
    """Keep a spreadsheet from running `text` as a formula. `Table.text` undoes it.

    >>> as_text_cell("=1+1")
    "'=1+1"
    """
    return f"'{text}" if _FORMULA.match(text) else text


def is_date(text: str) -> bool:
    return re.match(r"\d{4}-\d\d-\d\d", text) is not None


def parse_whole(text: str) -> int:
    """The number in a text that matches `WHOLE`."""
    return int(text) if text.isdigit() else int(float(text))


def parse_seconds(text: str) -> float:
    """Seconds from a number, `[hh:]mm:ss[.f]` or an ISO date and time. Raises `ValueError`.

    >>> parse_seconds("01:02:03,5"), parse_seconds("2,5")
    (3723.5, 2.5)
    """
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    if is_date(text):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not math.isfinite(seconds := float(text.replace(",", "."))):
        raise ValueError(text)
    return seconds


class Row(NamedTuple):
    line: int
    cells: list[str]


def split_rows(path: Path, lines: Sequence[str], delimiter: str) -> Iterator[Row]:
    """The rows that are not blank, with their cells stripped."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := list(map(str.strip, cells))):
                yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise InputError(str(error), path, f"line {reader.line_num}") from None


@dataclass(frozen=True)
class Table:
    """The rows under a header. Cells are read by column, and errors name the line."""

    path: Path
    delimiter: str
    columns: list[str]
    rows: list[Row]
    preamble: list[Row]

    def find(self, *names: str) -> str | None:
        """The first of these columns that the table has."""
        found = next((name for name in names if name in self.columns), None)
        if found and self.columns.count(found) > 1:
            raise InputError(f"two columns are called '{found}'", self.path)
        return found

    def error(self, row: Row, cause: str) -> InputError:
        return InputError(cause, self.path, f"line {row.line}")

    def text(self, row: Row, column: str | None) -> str:
        if any(row.cells[len(self.columns) :]):
            raise self.error(row, f"{len(row.cells)} cells, but the header has {len(self.columns)}")
        index = self.columns.index(column) if column in self.columns else len(row.cells)
        cell = normalize("NFC", row.cells[index]) if index < len(row.cells) else ""
        return cell[1:] if self.delimiter and cell.startswith("'") and _FORMULA.match(cell) else cell

    def seconds(self, row: Row, column: str) -> float:
        text = self.text(row, column)
        if self.delimiter == "," and "," in text and GROUPED.fullmatch(text):
            raise self.error(row, f"'{text}' could have a decimal or a thousands comma; write it with a point")
        try:
            return parse_seconds(text)
        except ValueError:
            raise self.error(row, f"{column} is '{text}', which is neither seconds nor hh:mm:ss") from None

    def frame(self, row: Row, column: str) -> int:
        text = self.text(row, column)
        whole = re.fullmatch(rf"\+?({WHOLE})(?:[.,]0*)?", text)
        if not whole or GROUPED.fullmatch(text):
            raise self.error(row, f"{column} is '{text}', which is not a plain whole number from 0")
        return parse_whole(whole[1])


def find_table(path: Path, lines: Sequence[str], is_header: Callable[[set[str]], bool]) -> Table | None:
    """The table under the first row whose column keys satisfy `is_header`."""
    head = "".join(lines[: 4 * HEADER_WITHIN])
    for delimiter in filter(head.__contains__, DELIMITERS):
        rows, preamble = split_rows(path, lines, delimiter), list[Row]()
        for row in islice(rows, HEADER_WITHIN):
            columns = [column_key(cell) for cell in row.cells]
            if is_header(set(columns)):
                body = [later for later in rows if later.cells != row.cells]  # joined files repeat the header
                return Table(path, delimiter, columns, body, preamble)
            preamble.append(row)
    return None
