"""Where a table's values start, and which of the lines above them names its columns."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple
from unicodedata import normalize

from bf_segment.signals import titles
from bf_segment.signals.cells import Line, delimiter_of, filled, is_blank, is_datum, is_missing, split, to_number
from bf_segment.signals.stamps import UNIT_WORDS, is_stamp
from bf_segment.tables import HEADER_WITHIN, column_key

_REMARK = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's error, such as #DIV/0!


class Shape(NamedTuple):
    """What every row of a table has."""

    delimiter: str | None
    width: int
    header: list[str] | None
    units: list[str] | None = None  # a row between the header and the values


class Top(NamedTuple):
    shape: Shape
    above: list[Line]  # the lines above the values
    blank: list[Line]  # those between these and the first row
    rows: list[Line]  # the first, and any that had to be read to know it for that


def read_top(lines: Iterator[Line], wanted: Collection[str]) -> Top | None:
    """Read up to the first row of values. `wanted` are the keys of columns that the header is known to have."""
    above: list[Line] = []
    blank: list[Line] = []
    for number, raw in islice(lines, HEADER_WITHIN):
        text, texts = normalize("NFC", raw.strip(" \r\n")), [text for _, text in above]
        if is_blank(text):
            blank.append((number, raw))
            continue
        shape = (
            None
            if _REMARK.match(text)
            else _under_plain_header(texts, text, wanted) or _of_numbers(texts, text, wanted)
        )
        if shape is None:
            above, blank = [*above, (number, text)], []
        elif _ends_in_bad_row(texts, shape):
            header = split(texts[-2], shape.delimiter)[: shape.width]
            return Top(Shape(shape.delimiter, shape.width, header), above[:-1], [], [above[-1], *blank, (number, raw)])
        else:
            return Top(_with_deeplabcut_titles(shape, texts, wanted), above, blank, [(number, raw)])
    return None


def is_row_and_no_header(header: Sequence[str], wanted: Collection[str]) -> bool:
    """Whether what has been taken for titles is a row that is garbled or mostly text.

    >>> is_row_and_no_header(["10:00:01", "door", "ON"], ()), is_row_and_no_header(["id", "band", "0.5"], ())
    (True, False)
    """
    if any(titles.is_clock(c) or titles.is_surely_label(c) or titles.is_counter(c) for c in header):
        return False
    if not set(wanted).isdisjoint(map(column_key, header)):
        return False
    is_noise = [not cell.isprintable() or "\N{REPLACEMENT CHARACTER}" in cell for cell in header]
    if any(is_noise) and all(noise or is_datum(cell) for noise, cell in zip(is_noise, header, strict=True)):
        return True
    return len(header) > 2 and any(is_datum(cell) and not cell.isdecimal() for cell in header)


def _padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _is_units(cells: Sequence[str], header: Sequence[str] = ()) -> bool:
    """Such as '(s),(g)' or '-,-', or else 'ms,g' under 'time,x'."""
    if any(
        titles.may_be_clock(title) and cell.lower() in UNIT_WORDS for title, cell in zip(header, cells, strict=False)
    ):
        return True
    return any(cells) and all(re.fullmatch(r"[\[(].*[\])]|-|", cell) for cell in cells)


def _has_roles(header: Sequence[str], cells: Sequence[str], delimiter: str | None) -> bool:
    """Whether these are plainly titles of these cells. Two words, as in 'Date,Monday', are not enough."""
    if delimiter is None:  # any sentence has words between spaces
        pairs = zip(header, cells, strict=True) if len(header) == len(cells) else ()
        return any(titles.is_clock(title) and is_datum(cell) for title, cell in pairs)
    if filled(header) > len(cells) + 1 or filled(cells) > len(header):
        return False
    if any(titles.may_be_clock(title) and is_datum(cell) for title, cell in zip(header, cells, strict=False)):
        return True
    if filled(header) == filled(cells) > 2 and any(map(is_stamp, cells)):
        return True
    if len(header) > 1 and any(map(titles.is_label, header)):
        return True
    return filled(header) > 2 and any(titles.is_clock(title) or titles.is_identity(title) for title in header)


def _under_plain_header(above: Sequence[str], text: str, wanted: Collection[str]) -> Shape | None:
    """Under a header that is plainly one, a row may be mostly text, or be garbled, and is still the first."""
    if not above or _REMARK.match(above[-1]):
        return None
    delimiter = delimiter_of(above[-1])
    upper, header = ([], *(split(line, delimiter) for line in above[-2:]))[-2:]
    header, units = (upper, header) if upper and _is_units(header, upper) else (header, None)
    cells = split(text, delimiter)
    has_values = any(is_datum(cell) or to_number(cell) is not None for cell in cells if cell)
    if not has_values or _is_units(cells, header) or any(map(is_datum, header)):
        return None
    if not (wanted and set(wanted) <= set(map(column_key, header))) and not _has_roles(header, cells, delimiter):
        return None
    width = max(len(header), len(cells)) if filled(cells) <= len(header) else len(header)
    return Shape(delimiter, width, _padded(header, width), units and _padded(units, width))


def _of_numbers(above: Sequence[str], text: str, wanted: Collection[str]) -> Shape | None:
    """A line that is mostly numbers is a row, whatever is above it."""
    delimiter = delimiter_of(text)
    cells = split(text, delimiter)
    present = [cell for cell in cells if not is_missing(cell)]
    # pandas numbers the columns that have no name.
    numbers_columns = not above and len(present) > 2 and present == [str(number) for number in range(len(present))]
    if numbers_columns or any(map(titles.is_clock, present)) or _is_units(cells):
        return None
    candidates = [row for line in above[-3:] if (row := _as_titles(line, delimiter, cells))]
    all_missing = not present and (candidates or not above)
    if 2 * sum(map(is_datum, present)) <= len(present) and not all_missing:
        return None

    def merit(row: list[str]) -> tuple[int, bool, bool, int]:
        keys = set(map(column_key, row)) - {""}
        return len(keys.intersection(wanted)), not _is_units(row), any(map(titles.is_clock, row)), len(keys)

    header = max(reversed(candidates), key=merit, default=None)
    return Shape(delimiter, len(cells), header, candidates[-1] if header and candidates[-1] is not header else None)


def _as_titles(line: str, delimiter: str | None, cells: list[str]) -> list[str] | None:
    """A line's cells, if they could be the titles or units of these."""
    row = split(line.lstrip("#%").strip(" "), delimiter)
    if len(row) == len(cells) - 1 > 1 and cells[0] == "1" and cells[-1] and '"' in line:
        row.insert(0, "")  # R gives its row numbers no title
    if line.startswith("# ") and not any(titles.is_clock(title) or titles.is_surely_label(title) for title in row):
        return None
    fits = filled(row) <= len(cells) and filled(cells) <= len(row) and 2 * sum(map(bool, row)) > sum(map(bool, cells))
    return _padded(row, len(cells)) if fits else None


def _ends_in_bad_row(above: Sequence[str], shape: Shape) -> bool:
    """Whether the last line above the numbers is a garbled row of them, straight under the header."""
    rows = [split(line, shape.delimiter) for line in above[-2:] if not _REMARK.match(line)]
    if len(rows) < 2 or any(filled(row) != shape.width for row in rows):
        return False
    header, row = rows
    is_header = all(header) and not any(map(is_datum, header))
    return is_header and any(map(is_datum, row)) and not any(map(titles.is_clock, row))


def _with_deeplabcut_titles(shape: Shape, above: Sequence[str], wanted: Collection[str]) -> Shape:
    """DeepLabCut's header has a row each for the network, perhaps the animal, the body part and the coordinate."""
    rows = {column_key(row[0]): row for row in (split(line, shape.delimiter) for line in above[-4:]) if row}
    # A model that lists 'coords' among its inputs knows these columns by the last of those rows alone.
    if not {"bodyparts", "coords"} <= rows.keys() or "coords" in wanted:
        return shape
    levels = [
        _padded(rows[level], shape.width)[1:] for level in ("individuals", "bodyparts", "coords") if level in rows
    ]
    names = ("_".join(filter(None, parts)) for parts in zip(*levels, strict=True))
    return shape._replace(header=["frame", *names], units=None)
