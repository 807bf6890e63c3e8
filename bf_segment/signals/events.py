"""Time-stamped sensor events, sampled to steps by looking back only."""

import logging
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from bf_segment.errors import InputError
from bf_segment.signals import stamps, titles
from bf_segment.signals.cells import Line, is_missing, to_number
from bf_segment.signals.columns import Columns, Role
from bf_segment.signals.model import MAX_VALUE, PIECE_VALUES, Signals, Start
from bf_segment.signals.timing import find_clocks
from bf_segment.tables import lookalikes
from bf_segment.timeline.model import MAX_FRAMES, natural_order

logger = logging.getLogger(__name__)


def _sensor_column(columns: Columns) -> int | None:
    for place, title in enumerate(columns.titles):
        is_reading = any((to_number(cell) or 0) % 1 > 0 for cell in columns.head[place])
        if titles.names(title, frozenset(["sensor", "entity"])) and not is_reading:
            return place
    return None


def _value_columns(columns: Columns, sensor: int) -> list[int]:
    """The column whose title says so, or else all that hold numbers or switches."""
    others = [place for place in range(len(columns.titles)) if place != sensor]
    named = [place for place in others if titles.names(columns.titles[place], titles.STATES)]
    named.sort(key=lambda place: (titles.words(columns.titles[place]) != ["value"], columns.roles[place] != Role.INPUT))
    return named[:1] or [place for place in others if columns.roles[place] is Role.INPUT]


def is_log(columns: Columns) -> bool:
    """A log has a time, a sensor's name and at most one value in a row."""
    sensor = _sensor_column(columns)
    return sensor is not None and bool(columns.having(Role.CLOCK)) and len(_value_columns(columns, sensor)) < 2


def step_of(moments: np.ndarray) -> np.ndarray:
    """The first step that has seen an event, from its time in steps."""
    return np.ceil(moments - 1e-6)


class Events(NamedTuple):
    lines: np.ndarray
    readings: np.ndarray  # of the clock
    sensors: np.ndarray  # indices into `Log.sensors`
    values: np.ndarray


class Log:
    """The columns of an event log, and its rows as events. Without a value column every event is a pulse."""

    def __init__(self, columns: Columns) -> None:
        self.sheet, self.expected = columns.sheet, columns.expected
        if self.expected.fps is None:
            raise InputError("an event log needs the number of steps a second (--fps)", self.sheet.name)
        self.fps, self.clock = self.expected.fps, find_clocks(columns)[0]
        unit = self.clock.settle_unit_of_events()
        self._steps_a_unit = stamps.UNITS[unit] * self.fps if unit in stamps.UNITS else 1.0
        sensor = _sensor_column(columns)
        assert sensor is not None
        values = _value_columns(columns, sensor)
        self.pulses, self._texts = not values, [sensor, *values]
        self.left_out = columns.left_out([*self._texts, *self.clock.numbers, *self.clock.texts])
        self.sensors: dict[str, int] = {}

    def parse(self, lines: list[Line]) -> Events:
        block = self.sheet.parse(
            list(filter(self.sheet.is_row, lines)), self.clock.numbers, self._texts + self.clock.texts
        )
        names, readings = block.texts[0], self.clock.readings(block)
        cells = ["on"] * len(names) if self.pulses else block.texts[1]
        untimed = np.flatnonzero(~np.isfinite(readings))
        if len(untimed):
            raise self.sheet.error(block.lines[untimed[0]], "it has no time")
        sensors = {name: self._sensor(name, names, block.lines) for name in dict.fromkeys(names)}
        values = {cell: self._value(cell, cells, block.lines) for cell in dict.fromkeys(cells)}
        return Events(
            np.array([number for number, _ in block.lines], np.int32),
            readings.copy(),
            np.array([sensors[name] for name in names], np.int32),
            np.array([values[cell] for cell in cells], np.float32),
        )

    def _sensor(self, name: str, names: list[str], lines: list[Line]) -> int:
        if name in ("", "nan"):
            raise self.sheet.error(lines[names.index(name)], "no sensor is named")
        return self.sensors.setdefault(normalize("NFC", name), len(self.sensors))

    def _value(self, cell: str, cells: list[str], lines: list[Line]) -> float:
        value = math.nan if is_missing(cell) or cell.lower() in ("unknown", "unavailable") else to_number(cell)
        if value is None or abs(value) >= MAX_VALUE:
            raise self.sheet.error(lines[cells.index(cell)], f"the value '{cell}' is neither a number nor on or off")
        return value

    def set_origin(self, first: float) -> Start:
        """A log with dates starts at its first event, and any other where its clock reads 0."""
        clock = self.clock
        start = clock.start(first)
        self._origin = first if clock.has_date or start.dated_s is not None else 0.0
        return start if self._origin == first else Start(clock_s=0.0)

    def moments(self, events: Events) -> np.ndarray:
        """The events' times, in steps from the origin."""
        moments = (events.readings - self._origin) * self._steps_a_unit
        outside = np.flatnonzero((moments < 0) | (moments >= MAX_FRAMES))
        if len(outside):
            cause = f"its time is outside 0 to {MAX_FRAMES:,} steps"
            raise InputError(cause, self.sheet.name, f"line {events.lines[outside[0]]}")
        return moments

    def check_spelling(self) -> None:
        twins = lookalikes([*(self.expected.columns or ()), *self.sensors])
        if twins:
            raise InputError("are '{}' and '{}' one sensor? Spell it one way".format(*twins), self.sheet.name)


def _by_sensor(log: Log, events: Events) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each sensor's steps and values, in order of time."""
    moments = log.moments(events)
    order = np.lexsort((moments, events.sensors))
    in_order = bool((np.diff(moments) >= 0).all())
    edges = np.searchsorted(events.sensors[order], np.arange(len(log.sensors) + 1))
    series = {}
    for name, number in log.sensors.items():
        rows = order[edges[number] : edges[number + 1]]
        values = events.values[rows]
        clashes = np.flatnonzero((np.diff(moments[rows]) == 0) & (abs(np.diff(values)) > 0))
        if len(clashes) and not in_order:
            cause = f"'{name}' has two values at this time, and unsorted rows do not say which is last"
            raise InputError(cause, log.sheet.name, f"line {events.lines[rows[clashes[0] + 1]]}")
        series[name] = step_of(moments[rows]).astype(np.int32), values
    return series


def _steps(series: Sequence[tuple[np.ndarray, np.ndarray]], frames: int, pulses: bool) -> Iterator[np.ndarray]:
    size = max(1, PIECE_VALUES // max(4, len(series)))
    for start in range(0, frames, size):
        ticks = np.arange(start, min(start + size, frames), dtype=np.int32)
        piece = np.zeros((len(ticks), len(series)), np.float32)
        for column, (steps, values) in enumerate(series):
            first, last = np.searchsorted(steps, [ticks[0], ticks[-1] + 1])
            if not pulses:
                latest = np.append(values[first - 1] if first else 0, values[first:last])
                piece[:, column] = latest[np.searchsorted(steps[first:last], ticks, "right")]
            came_on = steps[first:last][values[first:last] == 1] - start
            piece[came_on[piece[came_on, column] == 0], column] = 1
        yield piece


def open_log(columns: Columns) -> Signals:
    """A step holds each sensor's latest value, or 1 if it was switched on since the step before."""
    log, expected, path = Log(columns), columns.expected, columns.sheet.name
    events = Events(*map(np.concatenate, zip(*map(log.parse, log.sheet.blocks()), strict=True)))
    start = log.set_origin(float(events.readings.min()))
    series = _by_sensor(log, events)
    log.check_spelling()
    names = expected.columns or tuple(sorted(series, key=natural_order))
    if not series.keys() & set(names):
        raise InputError(f"has none of the sensors that the model reads, such as '{names[0]}'", path)
    silent, unknown = set(names) - series.keys(), series.keys() - set(names)
    for sensors, fate in (silent, "have no events and stay 0"), (unknown, "are unknown"):
        if sensors and expected.frames is None:
            logger.info("%s: these sensors %s: %s", path, fate, ", ".join(sorted(sensors)))
    chosen = [series.get(name, (np.empty(0, np.int32), np.empty(0, np.float32))) for name in names]
    frames = expected.frames or 1 + max(int(steps[-1]) for steps, _ in chosen if len(steps))
    left_out = log.left_out | dict.fromkeys(sorted(unknown), Role.INPUT.value)
    pieces = _steps(chosen, frames, log.pulses)
    clock = f"events at the times in {log.clock}"
    return Signals(
        pieces,
        len(names),
        names,
        log.fps,
        start,
        events=True,
        length=frames,
        clock=clock,
        left_out=left_out,
        titles=tuple(columns.titles),
    )
