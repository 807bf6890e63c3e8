"""Every column has a role, and only some roles are inputs."""

import math
import re
from collections.abc import Sequence
from enum import StrEnum
from itertools import pairwise

import numpy as np

from bf_segment.errors import InputError
from bf_segment.files import StrPath
from bf_segment.signals import titles
from bf_segment.signals.cells import Line, is_missing, to_number
from bf_segment.signals.clock import measure_cadence
from bf_segment.signals.model import Expected
from bf_segment.signals.sheet import Sheet
from bf_segment.signals.stamps import is_stamp, unix_unit
from bf_segment.tables import column_key

NO_CLOCK = "none"  # as `time_column`: only their order places the rows
_ROWS_TO_SEE_A_COUNTER = 30
_MISSPELT_NUMBER = re.compile(
    r"\(\d+[.,]\d+\)|-?\d+[.,]\d+[-;]"  # (1.5), 1.5- or 1.5;
    r"|-?[1-9]\d{0,2}([,.'\u2019\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?"  # 1,234.5 or 1 234 567
)
_UNTITLED = re.compile(r"column \d+")


class Role(StrEnum):
    """The values are the reasons that users are given."""

    INPUT = "not chosen"
    CLOCK = "a clock"
    IGNORED_CLOCK = "a clock that is ignored"
    FRAME = "the frame number"
    COUNTER = "a counter"
    RAMP = "it rises evenly, like a counter or a clock"
    IDENTITY = "an identity"
    LABEL = "a label"
    TEXT = "text"
    UNTITLED = "it has no title"
    EMPTY = "empty"
    PADDING = "what follows the last delimiter"


def find_column(wanted: str, names: Sequence[str]) -> int | None:
    """The column of this very name, or else the only one that differs in no more than case and punctuation.

    >>> find_column("v+", ["V-", "V+"]), find_column("Acc X", ["acc_x"]), find_column("V+", ["V-"])
    (1, 0, None)
    """
    if wanted in names:
        return names.index(wanted)
    alike = [column for column, name in enumerate(names) if _spelling(name) == _spelling(wanted)]
    return alike[0] if len(alike) == 1 else None


def _spelling(name: str) -> tuple[str, list[str]]:
    signs = re.findall(r"\+|(?<!\w)-(?=\w)|(?<=\w)-(?![\w ]*\w)", name)  # not the hyphen of x-axis
    return column_key(name), signs


def match_columns(wanted: Sequence[str], names: Sequence[str], file: StrPath) -> list[int]:
    """Where each wanted column is. Repeated titles are matched in their order, if they repeat equally often."""
    wanted, exact = titles.distinct(wanted), {name: column for column, name in enumerate(names)}
    found = []
    for name in wanted:
        column = exact[name] if name in exact else find_column(name, names)
        if column is None:
            raise InputError(f"has no column '{name}', which is one of the inputs", file)
        found.append(column)
    for column, name in enumerate(names):
        repeat = re.fullmatch(r"(.*) \(\d+\)", name)
        if repeat and column not in found and exact.get(repeat[1]) in found:
            raise InputError(f"has more than one column '{repeat[1]}'; give each a title of its own", file)
    return found


def _rises_evenly(values: list[float]) -> bool:
    if len(values) < _ROWS_TO_SEE_A_COUNTER or not all(a < b for a, b in pairwise(values)):
        return False
    steps = np.diff(values)
    usual = steps[abs(steps / np.median(steps) - 1) <= 0.5]
    early, late = np.array_split(usual, 2)
    return len(usual) > 0.8 * len(steps) and bool(abs(early.mean() / late.mean() - 1) < 0.02)


def _keeps_pace(values: list[float]) -> bool:
    """Whether the later stamps come as fast as the earlier, as those of a clock do and a warming room's do not."""
    early, late = (measure_cadence(half) for half in np.array_split(np.array(values), 2))
    return len(values) < 12 or bool(early and late and abs(early.interval / late.interval - 1) < 0.2)


def _runs_like_a_clock(title: str, values: list[float], first_row_only: bool) -> bool:
    """For a column whose title leaves doubt."""
    says_time = titles.may_be_clock(title) and len(title) > 1
    is_dated = unix_unit(values[0]) is not None and not titles.is_identity(title)
    if first_row_only:  # one row cannot show whether T is a time or a temperature, unless it is 0
        return says_time or is_dated or (titles.may_be_clock(title) and values[0] == 0)
    steps = np.diff(values)
    if len(steps) < 2 or steps.min() < 0 or (steps > 0).mean() < 1 / 8:
        return False
    return says_time or ((is_dated or titles.may_be_clock(title)) and _keeps_pace(values))


def _role_of_numbers(title: str, values: list[float]) -> Role:
    steps = np.diff(values)
    whole = all(value.is_integer() for value in values)
    seldom_changes = np.count_nonzero(steps) <= max(2, len(steps) / 3)
    if titles.is_surely_label(title) or (whole and titles.is_label(title) and seldom_changes):
        return Role.LABEL
    if whole and values and titles.is_frame_number(title) and (steps < 0).sum() <= len(steps) / 5:
        return Role.FRAME
    if whole and values and titles.is_counter(title) and (steps > 0).sum() >= 0.8 * len(steps):
        return Role.COUNTER
    if whole and titles.is_identity(title) and (seldom_changes or len(set(values)) <= len(values) / 8):
        return Role.IDENTITY
    return Role.RAMP if not titles.is_coordinate(title) and _rises_evenly(values) else Role.INPUT


def _is_meant_as_number(cell: str) -> bool:
    """A column of misspelt numbers is to be refused, where one of text is left out."""
    return to_number(cell) is not None or _MISSPELT_NUMBER.fullmatch(cell) is not None


def _role(title: str, cells: list[str], first_row_only: bool) -> Role:
    """What a column is, by its title and its first cells."""
    present = [cell for cell in cells if not is_missing(cell)]
    if titles.is_clock(title) or (present and all(map(is_stamp, present[:3]))):
        return Role.CLOCK
    if not present and (titles.is_note(title) or titles.may_be_clock(title)):
        return Role.EMPTY
    numbers = [number for number in map(to_number, present) if number is not None]
    if 2 * sum(map(_is_meant_as_number, present)) < len(present):
        return Role.LABEL if titles.is_label(title) else Role.IDENTITY if titles.is_identity(title) else Role.TEXT
    values = list(filter(math.isfinite, numbers))
    return (
        Role.CLOCK if values and _runs_like_a_clock(title, values, first_row_only) else _role_of_numbers(title, values)
    )


def role_of_cell(cell: str) -> Role:
    """What a column without a title is, by one of its cells."""
    return _role("", [cell], first_row_only=True)


class Columns:
    """The role of each column of a sheet, judged by `head`, its first rows, and which columns are the inputs."""

    def __init__(self, sheet: Sheet, head: Sequence[Line], expected: Expected) -> None:
        self.sheet, self.expected, self.titles = sheet, expected, sheet.titles
        rows = [(sheet.split(text) + [""] * sheet.width)[: sheet.width] for _, text in head]
        self.head = [list(cells) for cells in zip(*rows, strict=True)]  # column by column
        self.roles = [_role(title, cells, len(rows) == 1) for title, cells in zip(self.titles, self.head, strict=True)]
        self._set_aside_untitled()
        if Role.INPUT not in self.roles:  # a ramp is a signal where there is no other
            self.roles = [Role.INPUT if role is Role.RAMP else role for role in self.roles]
        self._follow_settings()
        sheet.keeps_empty_rows = not self.having(Role.CLOCK, Role.IGNORED_CLOCK, Role.FRAME, Role.COUNTER, Role.RAMP)

    @classmethod
    def of(cls, sheet: Sheet, expected: Expected) -> "Columns":
        """Judged by some hundred rows, as those of a file can be."""
        return cls(sheet, sheet.peek(max(40, min(500, 20_000 // sheet.width))), expected)

    def having(self, *roles: Role) -> list[int]:
        return [column for column, role in enumerate(self.roles) if role in roles]

    def _set_aside_untitled(self) -> None:
        header = self.sheet.header
        for column in reversed(range(self.sheet.width)):
            if (header and header[column]) or any(self.head[column]):
                break
            self.roles[column] = Role.PADDING  # a delimiter ends each line
        for column, title in enumerate(header or ()):
            if not title and self.roles[column] in (Role.INPUT, Role.RAMP):
                self.roles[column] = Role.COUNTER if column == 0 else Role.UNTITLED

    def _follow_settings(self) -> None:
        """A column is what the user says, and an input of the model is a clock only if its title leaves no doubt."""
        settings, inputs = self.expected.settings, set(self.expected.columns or ())
        for column in self.having(Role.CLOCK, Role.FRAME):
            if self.titles[column] in inputs and not titles.is_clock(self.titles[column]):
                self.roles[column] = Role.INPUT
            elif settings.time_column == NO_CLOCK:
                self.roles[column] = Role.IGNORED_CLOCK
        said = dict.fromkeys(settings.label_column, Role.LABEL) | dict.fromkeys(
            settings.recording_column, Role.IDENTITY
        )
        for name, role in (said | {settings.time_column or "": Role.CLOCK}).items():
            named = self.find(name) if name else None
            if named is not None:
                self.roles[named] = role

    def find(self, name: str) -> int | None:
        """The column of this title, or of this number from 1."""
        column = find_column(name, self.titles)
        return int(name) - 1 if column is None and name.isdecimal() and 0 < int(name) <= len(self.titles) else column

    def choose_inputs(self) -> tuple[list[int], tuple[str, ...] | None]:
        """The inputs, and their names unless the columns have none and all are read."""
        sheet, wanted = self.sheet, self.expected.columns
        if wanted and (sheet.header or all(map(_UNTITLED.fullmatch, wanted))):
            return match_columns(wanted, self.titles, sheet.name), wanted
        inputs = self._inputs_by_role(len(wanted) if wanted else self.expected.width)
        is_all = inputs == list(range(len(inputs))) and set(self.roles[len(inputs) :]) <= {Role.PADDING}
        return inputs, wanted or (None if is_all and not sheet.header else tuple(self.titles[i] for i in inputs))

    def _inputs_by_role(self, width: int | None) -> list[int]:
        """Where a model knows only its width, a column that merely looks like a counter may be needed to fill it."""
        inputs = self.having(Role.INPUT)
        choices = [inputs, self.having(Role.INPUT, Role.RAMP)]
        if self.sheet.header:
            choices.append(self.having(Role.INPUT, Role.RAMP, Role.COUNTER))
        else:
            choices += [self.having(*set(Role) - {Role.PADDING, Role.TEXT}), list(range(self.sheet.width))]
        for choice in choices:
            if choice and len(choice) == (width or len(choice)):
                self.roles = [Role.INPUT if column in choice else role for column, role in enumerate(self.roles)]
                return choice
        others = ", ".join(f"'{title}' is {why}" for title, why in self.left_out(inputs).items())
        cause = f"has {len(inputs)} values a frame, but {width or 'some'} are expected"
        raise self.sheet.error(self.sheet.first, f"{cause} ({others})" if others else cause)

    def left_out(self, inputs: Sequence[int]) -> dict[str, str]:
        """Why each other column is no input."""
        others = sorted(set(self.having(*set(Role) - {Role.PADDING})) - set(inputs))
        return {self.titles[column]: self.roles[column].value for column in others}
