"""The layouts of particular programs and data sets, rewritten line by line as plain tables with a header."""

import re
from collections.abc import Collection, Iterator
from itertools import accumulate, chain, islice

from bf_segment.errors import InputError
from bf_segment.files import StrPath
from bf_segment.signals import titles
from bf_segment.signals.cells import Line, delimiter_of, filled, is_blank, split, to_number
from bf_segment.tables import HEADER_WITHIN
from bf_segment.timeline import casas

_VICON_SECTIONS = ("Trajectories", "Devices", "Model Outputs", "Joints", "Segments", "Objects")
_ENDS_IN_SEMICOLON = re.compile(r"[^;,\t]*(?:,[^;,\t]*){2,};,*")
_LAST_SEMICOLON = re.compile(r";[;, ]*$")  # a spreadsheet pads a row after it with commas
_WISDM_TITLES = ("user", "activity", "timestamp", "x", "y", "z")


def as_plain_table(lines: Iterator[Line], name: StrPath, wanted: Collection[str]) -> Iterator[Line]:
    """The lines, rewritten if the first that starts with a number shows a dialect. They keep their numbers.

    `wanted` are the columns that a model reads.
    """
    above: list[Line] = []
    for line in islice(lines, HEADER_WITHIN):
        if re.match(r'[ "]*[-+.]?\d', line[1]):
            return _rewritten(above, line, lines, name, wanted)
        above.append(line)
        if _could_be_a_row(line[1]):  # to read on would hold up a live table
            break
    return chain(above, lines)


def _could_be_a_row(text: str) -> bool:
    delimiter = delimiter_of(text)
    values = [cell for cell in split(text, delimiter) if cell and to_number(cell) is not None]
    return bool(values) and (delimiter is not None or 2 * len(values) >= len(text.split()))


def _rewritten(
    above: list[Line], first: Line, rest: Iterator[Line], name: StrPath, wanted: Collection[str]
) -> Iterator[Line]:
    previous = next((text for _, text in reversed(above) if not is_blank(text)), "")
    text, rows = first[1].strip(), chain([first], rest)
    if _sole_cell(previous) in _VICON_SECTIONS:
        return _vicon(above, first, rest, name)
    if not any(column.startswith("column ") for column in wanted):  # a model may know them by their numbers
        if _is_wisdm(text, previous):
            delimiter = delimiter_of(_without_last_semicolon(text)) or " "
            above = [*above, (first[0], delimiter.join(_WISDM_TITLES))]
        elif _is_casas(text, previous):
            return chain([(first[0], "date\ttime\tsensor\tvalue\tactivity")], map(_casas_row, rows))
    return _cut_at_semicolons(chain(above, rows)) if _ENDS_IN_SEMICOLON.fullmatch(text) else chain(above, rows)


def _is_wisdm(text: str, previous: str) -> bool:
    """A user's number, an activity's name, nanoseconds since booting and three readings, under no header.

    Where the first stamp is 0, only the semicolon tells the row from another table's.
    """
    row = _without_last_semicolon(text)
    delimiter, width = delimiter_of(row), len(_WISDM_TITLES)
    cells = split(row, delimiter)
    if not filled(cells) <= width <= len(cells) or filled(split(previous, delimiter)) >= width:
        return False
    numbers = [to_number(cell) for cell in cells]
    is_stamp = (numbers[2] or 0) > 1e10 or (numbers[2] == 0 and row != text)
    return numbers[0] is not None and numbers[1] is None and is_stamp


def _is_casas(text: str, previous: str) -> bool:
    """Under a header that titles each of its cells, such a row may as well have a label and a reading."""
    event = casas.EVENT.fullmatch(text)
    is_titled = len(previous.split()) in (3, 4) and any(map(titles.is_clock, previous.split()))
    return event is not None and to_number(event["value"]) is not None and not is_titled


def _sole_cell(text: str) -> str:
    return text.strip(' \t,;"\r\n')


def _without_last_semicolon(text: str) -> str:
    return _LAST_SEMICOLON.sub("", text.rstrip("\r\n"))


def _cut_at_semicolons(lines: Iterator[Line]) -> Iterator[Line]:
    """A semicolon ends each row, and a line may hold several."""
    for number, text in lines:
        yield from ((number, row) for row in _without_last_semicolon(text).split(";"))


def _casas_row(line: Line) -> Line:
    """What follows the value becomes one cell, which is empty in most rows."""
    words = line[1].split()
    return line if line[1].startswith("# ") else (line[0], "\t".join([*words[:4], " ".join(words[4:])]))


def _vicon(above: list[Line], rate: Line, rest: Iterator[Line], name: StrPath) -> Iterator[Line]:
    """Under its rate, a section has a row of markers or devices, one of their components, and one of units."""
    head = list(islice((line for line in rest if not is_blank(line[1])), 2))
    delimiter = delimiter_of(head[-1][1]) if head else None
    if len(head) < 2 or split(head[1][1].lower(), delimiter)[:2] != ["frame", "sub frame"]:
        yield from chain(above, [rate], head, rest)
        return
    owners, components = (split(text, delimiter)[2:] for _, text in head)
    header = _vicon_titles(owners, components[: filled(components)])
    # A device has several rows in each of the cameras' frames, so only their order places them.
    is_numbered = not any(_sole_cell(text) == "Devices" for _, text in above)
    yield rate[0], f"Sampling rate: {_sole_cell(rate[1])}"
    yield head[1][0], "\t".join(["Frame"] * is_numbered + header)
    for order, (number, text) in enumerate(line for line in rest if not is_blank(line[1])):
        if _sole_cell(text) in _VICON_SECTIONS:
            cause = f"a second table, {_sole_cell(text)}, begins; give each a file, such as NAME/markers.csv"
            raise InputError(cause, name, f"line {number}")
        cells = split(text, delimiter)
        if order or cells[0]:  # the row of units has no frame
            values = cells[2:] or [""] * len(header)
            yield number, "\t".join(cells[:1] * is_numbered + values[: max(len(header), filled(values))])


def _vicon_titles(owners: list[str], components: list[str]) -> list[str]:
    """Each owner is named once, above its first component. A lone subject's name is left out, so that people match.

    >>> _vicon_titles(["Ann:LASI", "", "Ann:RASI"], ["X", "Y", "X", "Y"])
    ['LASI X', 'LASI Y', 'RASI X', 'RASI Y']
    """
    if len({owner.partition(":")[0] for owner in owners if ":" in owner}) == 1:
        owners = [owner.split(":", 1)[-1] for owner in owners]
    padded = chain(owners, [""] * len(components))
    repeated: Iterator[str] = accumulate(padded, lambda before, owner: owner or before)
    return [f"{owner} {component}".strip() for owner, component in zip(repeated, components, strict=False)]
