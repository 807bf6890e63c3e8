"""A table's clock: which columns hold it, their unit, and what it reads at the first row."""

import math
from collections.abc import Sequence

import numpy as np

from bf_segment.errors import InputError
from bf_segment.signals import stamps, titles
from bf_segment.signals.cells import Line, is_datum, is_missing, to_number
from bf_segment.signals.clock import Cadence
from bf_segment.signals.columns import Columns, Role
from bf_segment.signals.model import Start
from bf_segment.signals.sheet import Block

FRAMES = "frames"  # as a unit: the column numbers the frames
TIME_UNITS = (*stamps.UNITS, FRAMES)


class ClockColumn:
    """One column of numbers or of text, or a column of dates together with one of times.

    Its `readings` are in `unit`. That is what the title states, or None, until `settle_unit` has seen the values.
    """

    def __init__(self, columns: Columns, places: Sequence[int]) -> None:
        self.sheet, self.settings = columns.sheet, columns.expected.settings
        self.title = " and ".join(f"'{columns.titles[place]}'" for place in places)
        heads = [_first_present(columns.head[place]) for place in places]
        self.is_text = to_number(heads[-1]) is None
        self.numbers, self.texts = ([], list(places)) if self.is_text else (list(places), [])
        order = self.settings.date_order or stamps.stated_date_order("\n".join(self.sheet.above))
        self._text_stamps = stamps.TextStamps(order)
        self.has_date = self.is_text and (len(places) > 1 or stamps.has_date(heads[0]))
        title, units = columns.titles[places[0]], self.sheet.units
        self.unit = "s" if self.is_text else titles.stated_unit(f"{title} {units[places[0]] if units else ''}")
        self._stated_unit = None if self.is_text else self.unit
        self._is_unix = titles.is_unix_time(title)
        if columns.roles[places[0]] is Role.FRAME or (self.unit is None and self.settings.time_unit == FRAMES):
            self.unit = FRAMES
        # SLEAP writes a row only for those frames of the video in which it found something.
        self.counts_from_zero = titles.words(title) == ["frame", "idx"]
        self._first_cells = heads
        self._first_seconds: float | None = None  # kept, since past midnight the same text means a day later
        self._first_number = sum(to_number(cell) or 0.0 for cell in heads)
        if self.unit is None and "date" in title.lower() and stamps.is_serial_date(self._first_number):
            self.unit = "days"

    @property
    def merit(self) -> int:
        """Numbers in a known unit are exact and quick to read. Frame numbers say nothing of time."""
        if self.unit == FRAMES:
            return 0
        return 2 if self.is_text else 3 if self.unit or stamps.unix_unit(self._first_number) else 1

    def readings(self, block: Block) -> np.ndarray:
        """From a block that ends in this clock's columns. NaN where a stamp is missing."""
        if not self.is_text:
            return block.numbers[:, -len(self.numbers) :].sum(1)
        cells = zip(*block.texts[-len(self.texts) :], strict=True)
        return np.array([self.from_text(line, parts) for line, parts in zip(block.lines, cells, strict=True)], float)

    def from_text(self, line: Line, cells: Sequence[str]) -> float:
        if is_missing(cells[-1]):
            return math.nan
        try:
            seconds = self._text_stamps(" ".join([*map(stamps.as_date, cells[:-1]), cells[-1]]))
        except InputError as error:
            raise self.sheet.error(line, error.cause) from None
        except ValueError:
            raise self.sheet.error(line, f"its time, '{' '.join(cells)}', is no number, hh:mm:ss or date") from None
        if self._first_seconds is None:
            self._first_seconds = seconds
        return seconds

    def rival_unit(self, cadence: Cadence | None, fps: float | None) -> str | None:
        """The unit that the values speak for, if the title states another."""
        stated = self._stated_unit
        if stated is None or stamps.unix_unit(self._first_number) == stated:
            return None
        interval = None if cadence is None else cadence.interval
        fitting = None if interval is None else stamps.unit_for_rate(self._first_number, interval, fps)
        if fitting:
            return None if fitting == stated else fitting
        return stamps.rival_unit(stated, self._first_number, interval, self._is_unix)

    def _unit_said_by_user(self, rival: str) -> str:
        """Between a title and values that contradict it, only the user can decide."""
        if self.settings.time_unit not in (rival, self._stated_unit):
            cause = f"{self.title} says that it is in {self._stated_unit}, but its values look like {rival}"
            raise InputError(f"{cause}; say which is right with --time-unit", self.sheet.name)
        assert self.settings.time_unit is not None
        return self.settings.time_unit

    def evident_unit(self, cadence: Cadence, fps: float | None) -> str | None:
        """The unit that is stated, that gives the expected rate, or that the user has named."""
        rival = self.rival_unit(cadence, fps)
        if rival:
            return rival if rival == self.settings.time_unit else None
        fitting = stamps.unit_for_rate(self._first_number, cadence.interval, fps)
        return self.unit or fitting or self.settings.time_unit

    def unit_without_cadence(self) -> str:
        """For stamps whose intervals say nothing, as those of events do."""
        return self.unit or stamps.unix_unit(self._first_number) or self.settings.time_unit or "s"

    def settle_unit_of_events(self) -> str:
        rival = self.rival_unit(None, None)
        self.unit = self._unit_said_by_user(rival) if rival else self.unit_without_cadence()
        return self.unit

    def settle_unit(self, cadence: Cadence, fps: float | None, may_be_slower: bool = False) -> str:
        """Rows that `may_be_slower` than `fps` are no evidence against the unit in the title."""
        if may_be_slower and self._stated_unit:
            fps = None
        rival = self.rival_unit(cadence, fps)
        self.unit = self._unit_said_by_user(rival) if rival else self.evident_unit(cadence, fps)
        if self.unit is None:
            plausible = stamps.plausible_units(self._first_number, cadence.interval)
            if len(plausible) != 1:
                rates = [f"{unit} ({cadence.scaled(stamps.UNITS[unit]).rate:.4g} a second)" for unit in plausible]
                doubt = f"could be in {' or '.join(rates)}" if rates else "has no plausible unit"
                cause = f"{self.title} rises by {cadence.interval:.6g} a row, and {doubt}; give --time-unit"
                raise InputError(cause, self.sheet.name)
            self.unit = plausible[0]
        return self.unit

    def start(self, first: float | None = None) -> Start:
        """What this clock says of the first row, or of a reading."""
        first = self._first_seconds if first is None else first
        if first is None:
            first = self.from_text(self.sheet.first, self._first_cells) if self.is_text else self._first_number
        if self.has_date:
            midnight_s = self._text_stamps.midnight_s
            return Start(clock_s=first) if midnight_s is None else Start(dated_s=midnight_s + first)
        if self.unit == FRAMES:
            return Start(frame=0 if self.counts_from_zero else int(first))
        unit = self.unit or stamps.unix_unit(first)
        if unit is None:
            return Start()
        dated_s = stamps.dated_seconds(first, unit)
        return Start(clock_s=first * stamps.UNITS[unit]) if dated_s is None else Start(dated_s=dated_s)

    def __str__(self) -> str:
        if self.unit == FRAMES:
            return f"the frame numbers in {self.title}"
        return self.title if self.is_text or self.unit is None else f"{self.title}, in {self.unit}"


def _first_present(cells: Sequence[str]) -> str:
    """The first cell that can be a stamp, or else the first that is not empty."""
    present = [cell for cell in cells[:50] if not is_missing(cell)]
    usable = (cell for cell in present if is_datum(cell) and not math.isinf(to_number(cell) or 0))
    return next(usable, "0")


def find_clocks(columns: Columns) -> list[ClockColumn]:
    """A table's clocks, the best first. A column of dates and one of times make one clock."""
    named = columns.expected.settings.time_column
    chosen = columns.find(named) if named else None
    firsts = {place: _first_present(columns.head[place]) for place in columns.having(Role.CLOCK, Role.FRAME)}
    dated = [place for place in firsts if "date" in columns.titles[place].lower() or stamps.is_stamp(firsts[place])]
    dates = [place for place in dated if stamps.has_date(stamps.as_date(firsts[place])) and ":" not in firsts[place]]
    times = [place for place, cell in firsts.items() if ":" in cell and not stamps.has_date(cell)]
    if dates and firsts[dates[0]].isdecimal():  # beside a serial date, a spreadsheet keeps a time as a share of the day
        times += [place for place, cell in firsts.items() if 0 < (to_number(cell) or 0) < 1]
    groups = [[place] for place in firsts]
    if dates and times:
        groups = [[dates[0], times[0]], *(group for group in groups if group[0] not in (dates[0], times[0]))]
    elif len(groups) > 1 or (columns.expected.fps or 0) > 1 / 3600:  # dates alone place only rows that are days apart
        groups = [group for group in groups if group[0] not in dates or group[0] == chosen]
    clocks = [ClockColumn(columns, group) for group in groups]
    return sorted(clocks, key=lambda clock: (chosen not in clock.numbers + clock.texts, -clock.merit))


def common_start(clocks: Sequence[ClockColumn]) -> Start:
    """What any of a table's clocks say of its first row. Written dates are local, as those of labels are."""
    starts = [clock.start() for clock in sorted(clocks, key=lambda clock: not clock.has_date)]
    dated_s = next((start.dated_s for start in starts if start.dated_s is not None), None)
    clock_s = next((start.clock_s for start in starts if start.clock_s is not None), None)
    return Start(dated_s, clock_s, starts[0].frame if len(starts) == 1 else 0)
