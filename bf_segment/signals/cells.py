"""A line's cells, and what each holds."""

import csv
import math
import re
from collections.abc import Sequence
from contextlib import suppress

from bf_segment.signals.stamps import is_stamp

type Line = tuple[int, str]  # its number in the file, and its text

_MISSING = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "?")
_SWITCHES = dict.fromkeys(["on", "open", "opened", "true", "yes", "present"], 1.0)
_SWITCHES |= dict.fromkeys(["off", "close", "closed", "false", "no", "absent"], 0.0)


def is_blank(text: str) -> bool:
    """Whether a line has nothing but delimiters."""
    return not text.strip(' \t,;|"\r\n')


def delimiter_of(text: str) -> str | None:
    """None stands for any run of spaces."""
    unquoted = re.sub(r'"[^"]*"', "", text)
    return next((mark for mark in "\t;|," if mark in unquoted), None)


def split(text: str, delimiter: str | None) -> list[str]:
    cells = text.split(delimiter)
    if '"' in text:
        with suppress(csv.Error):  # a cell of enormous length, which is no number however it is read
            cells = next(csv.reader([text.strip(" \r\n")], delimiter=delimiter or " ", skipinitialspace=True))
    return [cell.strip() for cell in cells]


def filled(cells: Sequence[str]) -> int:
    """How many cells there are, without the empty ones at the end."""
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def to_number(cell: str) -> float | None:
    """A cell's value: NaN if it is missing, 1 or 0 for on or off, and None for other text.

    >>> to_number("2,5"), to_number("N/A"), to_number("ON"), to_number("ajar")
    (2.5, nan, 1.0, None)
    """
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan if is_missing(cell) else _SWITCHES.get(cell.lower())


def is_datum(cell: str) -> bool:
    """A number, a date or a time, which a title is not."""
    if is_missing(cell) or cell.lower() in _SWITCHES:
        return False
    return to_number(cell) is not None or is_stamp(cell)
