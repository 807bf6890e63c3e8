"""Tables with a row a frame."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np

from bf_segment.errors import InputError
from bf_segment.files import StrPath
from bf_segment.signals.cells import Line
from bf_segment.signals.clock import Cadence, Ticker, measure_cadence
from bf_segment.signals.columns import Columns, Role
from bf_segment.signals.likelihood import Likelihoods
from bf_segment.signals.model import (
    MAX_VALUE,
    RowTicks,
    Signals,
    Start,
    finite_float32,
    frames_a_number,
    missing_frames,
)
from bf_segment.signals.sheet import Block
from bf_segment.signals.stamps import UNITS
from bf_segment.signals.timing import FRAMES, ClockColumn, common_start, find_clocks
from bf_segment.timeline.model import MAX_FRAMES

SLOWEST_ROWS = 1.25  # frames between rows, from which they are too few for the rate
OUT_OF_ORDER = 0.75  # intervals by which a stamp may go back, as jitter
_CELLS_FOR_THE_RATE = 200_000
_SORT = "sort the rows by time, or take them as they come with --time-column none"


def require_enough_rows(rate: float | None, fps: float | None, name: StrPath) -> None:
    """Refuse rows that come at too low a `rate` for `fps`. An unknown rate suits any."""
    if rate and fps and fps / rate > SLOWEST_ROWS:
        cause = f"has {rate:.4g} rows a second, so they have fallen behind the {fps:g} a second expected"
        raise InputError(f"{cause}; check --fps and --time-unit", name)


class Inputs:
    """The values of a table's inputs."""

    def __init__(self, columns: Columns) -> None:
        self.sheet, self._titles = columns.sheet, columns.titles
        self.places, self.names = columns.choose_inputs()
        self.likelihoods = Likelihoods(columns.titles, self.places, columns.expected)
        self.width, self.needed = len(self.places), self.likelihoods.columns

    def values(self, block: Block) -> np.ndarray:
        """(rows, width) float32, from a block that starts with the `needed` columns."""
        values = self.likelihoods.inputs(block.numbers)
        try:
            return finite_float32(values)
        except InputError:
            row, column = np.argwhere(abs(values) >= 0.99 * MAX_VALUE)[0]
            cause = f"'{self._titles[self.places[column]]}' is {values[row, column]:g}"
            raise self.sheet.error(block.lines[row], f"{cause}; every value must be finite and within ±1e15") from None


class RowReader:
    """Settles a table's inputs and clock from its first rows, then reads it piece by piece.

    With `may_be_slower`, rows that are fewer than the frames are held, as for one file of several.
    """

    def __init__(self, columns: Columns, may_be_slower: bool = False) -> None:
        self.columns, self.sheet, self.inputs = columns, columns.sheet, Inputs(columns)
        self.fps = columns.expected.fps
        head = self.sheet.peek(max(200, min(5000, _CELLS_FOR_THE_RATE // self.sheet.width)))
        if self.inputs.likelihoods.notes:
            self.inputs.likelihoods.trust_only_if_plausible(self.sheet.parse(head, self.inputs.needed).numbers)
        self._clocks = find_clocks(columns)
        self.clock: ClockColumn | None = None
        self.cadence: Cadence | None = None  # in seconds, or in frames where the rows are numbered
        self._scale = 1.0  # from the clock's readings to that unit
        self._settle_clock(head, may_be_slower)
        rate = self.sheet.stated_fps if self.cadence is None or self.numbered else self.cadence.rate
        self.fps = self.fps or rate
        if not may_be_slower:
            require_enough_rows(rate, self.fps, self.sheet.name)

    @property
    def numbered(self) -> bool:
        return self.clock is not None and self.clock.unit == FRAMES

    def _settle_clock(self, head: list[Line], may_be_slower: bool) -> None:
        for index, trial in enumerate(find_clocks(self.columns)):  # afresh, since reading stamps moves a clock on
            block = self.sheet.parse(head, trial.numbers, trial.texts)
            readings = trial.readings(block)
            back = np.flatnonzero(np.diff(readings) < 0)
            if 3 * len(back) >= len(readings) > 0 and trial.unit != FRAMES:  # unsorted, so they give no rate
                raise self.sheet.error(block.lines[back[0] + 1], f"its time stamp goes back; {_SORT}")
            cadence = measure_cadence(readings[np.isfinite(readings)])
            if cadence is None and not trial.counts_from_zero:
                continue
            self.clock, self._trial = self._clocks[index], trial
            if self.clock.unit == FRAMES:
                step = 1 if cadence is None or self.clock.counts_from_zero else max(1, round(cadence.interval))
                self._scale, self.cadence = 1 / step, Cadence(1)
            elif cadence is not None:
                trial.unit = self.clock.settle_unit(cadence, self.fps, may_be_slower)
                self._scale = UNITS[trial.unit]
                self.cadence = cadence.scaled(self._scale)
            return
        stated = self.sheet.stated_fps
        if stated and not math.isclose(stated, self.fps or stated, rel_tol=0.002):
            self.cadence = Cadence(1 / stated)

    def signals(self) -> Signals:
        left_out = self.columns.left_out(self.inputs.places)
        if self.clock is None:
            start, clock = Start(self.sheet.stated_start_s), self.sheet.stated_fps and "the rate above the rows"
        else:
            others = [other for other in self._clocks if other is not self.clock and other.unit != FRAMES]
            start, clock = common_start([self._trial, *others]), str(self.clock)
            left_out = {title: why for title, why in left_out.items() if f"'{title}'" not in self.clock.title}
        row_ticks = None if self.cadence is None else RowTicks()
        return Signals(
            self._in_order() if row_ticks is None else self._by_clock(row_ticks),
            self.inputs.width,
            self.inputs.names,
            self.fps,
            start,
            clock=clock or None,
            numbered=self.numbered,
            numbered_fps=self.sheet.stated_fps if self.numbered else None,
            left_out=left_out,
            titles=tuple(self.columns.titles),
            notes=self.inputs.likelihoods.notes,
            row_ticks=row_ticks,
        )

    def _in_order(self) -> Iterator[np.ndarray]:
        blocks = (self.sheet.parse(lines, self.inputs.needed) for lines in self.sheet.blocks())
        empty = self.sheet.empty_rows_above * self.sheet.keeps_empty_rows
        return chain(missing_frames(empty, self.inputs.width), map(self.inputs.values, blocks))

    def _stamped(self) -> Iterator[tuple[Block, np.ndarray]]:
        """Blocks, and their rows' times from frame 0."""
        clock, rows = self.clock, 0
        origin = 0.0 if clock and clock.counts_from_zero else None
        for lines in self.sheet.blocks():
            if clock is None:
                block = self.sheet.parse(lines, self.inputs.needed)
                yield block, np.arange(rows, rows + len(block.lines)) / (self.sheet.stated_fps or 1)
                rows += len(block.lines)
                continue
            block = self.sheet.parse(lines, self.inputs.needed + clock.numbers, clock.texts)
            readings = clock.readings(block)
            if origin is None and np.isfinite(readings).any():
                origin = readings[np.isfinite(readings)][0]
            yield block, (readings - (origin or 0)) * self._scale

    def _by_clock(self, row_ticks: RowTicks) -> Iterator[np.ndarray]:
        assert self.cadence is not None
        frames_a_unit = frames_a_number(self.fps, self.sheet.stated_fps) if self.numbered else self.fps or 1
        ticker, latest = Ticker(frames_a_unit, self.cadence), -math.inf
        for block, times in self._stamped():
            stamped = np.flatnonzero(~np.isnan(times))
            ticks = np.full(len(times) + 1, ticker.ticks)
            if len(stamped):
                self._check_order(block, stamped, times[stamped], latest, ticker)
                latest = times[stamped[-1]]
                yield from ticker.push(times[stamped], self.inputs.values(block)[stamped])
                ticks = np.append(ticker.row_ticks, ticker.ticks)[np.searchsorted(stamped, np.arange(len(times) + 1))]
            row_ticks.add(ticks[:-1])
        yield from ticker.finish()

    def _check_order(self, block: Block, rows: np.ndarray, times: np.ndarray, latest: float, ticker: Ticker) -> None:
        too_late = np.flatnonzero(~(abs(times) * ticker.fps < MAX_FRAMES))
        if len(too_late):
            cause = f"its time is past the limit of {MAX_FRAMES:,} frames from the first row"
            raise self.sheet.error(block.lines[rows[too_late[0]]], cause)
        steps = np.diff(times, prepend=latest)
        back = np.flatnonzero(steps <= 0 if self.numbered else steps < -OUT_OF_ORDER * ticker.cadence.interval)
        if len(back):
            fault = "its frame number repeats or goes back" if self.numbered else "its time stamp goes back"
            remedy = _SORT
            if self.columns.having(Role.IDENTITY):
                remedy += ", or give each recording a file of its own"
            raise self.sheet.error(block.lines[rows[back[0]]], f"{fault}; {remedy}")
