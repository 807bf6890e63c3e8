"""Where a live table begins. Whoever starts to listen to a device may hear half a row, or noise, first."""

from collections.abc import Callable, Iterator
from itertools import chain, islice, tee

from bf_segment.errors import InputError
from bf_segment.files import StrPath
from bf_segment.signals.cells import Line, delimiter_of, split
from bf_segment.signals.columns import Columns, Role, role_of_cell
from bf_segment.signals.model import Expected
from bf_segment.signals.sheet import Sheet

_PATIENCE = 10  # rows


def open_live_table(
    lines: Iterator[Line], name: StrPath, expected: Expected, report: Callable[[InputError], None]
) -> tuple[Columns, int]:
    """The table's columns, and how many bad rows came before its first good one. Each of those is reported."""
    lost = 0
    while True:
        lines, from_start = tee(lines)
        sheet = Sheet(lines, name, expected.columns or ())
        bad = _bad_first_row(sheet)
        if bad is None or lost == _PATIENCE:
            return Columns(sheet, [sheet.first], expected), lost
        report(sheet.error(bad, "is cut or garbled, unlike the rows after it"))
        lines, lost = _without(bad, from_start), lost + 1


def _without(bad: Line, lines: Iterator[Line]) -> Iterator[Line]:
    return (line for line in lines if line[0] != bad[0])


def _bad_first_row(sheet: Sheet) -> Line | None:
    """Without a header, the rows' shape is the first that comes twice. The rows stay to be read."""
    if sheet.header:
        return sheet.row_taken_for_header
    seen, shapes = list[Line](), list[object]()
    for line in islice(filter(sheet.is_row, sheet.lines), _PATIENCE):
        seen.append(line)
        shapes.append(_shape(line[1]))
        if shapes.count(shapes[-1]) == 2:
            break
    sheet.lines = chain(seen, sheet.lines)
    is_outvoted = shapes.count(shapes[-1]) == 2 and shapes[0] != shapes[-1]
    return sheet.first if is_outvoted else None


def _shape(text: str) -> tuple[str | None, list[Role]]:
    delimiter = delimiter_of(text)
    return delimiter, [role_of_cell(cell) for cell in split(text, delimiter)]
