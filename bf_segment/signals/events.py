"""Time-stamped sensor events, sampled to steps by looking back only."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bf_segment.errors import InputError
from bf_segment.signals.model import MAX_VALUE, PIECE_VALUES, Expected, Signals
from bf_segment.tables import Row, Table, is_date, lookalikes
from bf_segment.timeline.model import MAX_FRAMES, natural_order

logger = logging.getLogger(__name__)

_TIMES, _SENSORS = ("time", "time_s", "timestamp"), ("sensor", "sensor_id")
_STATES = dict.fromkeys(["on", "open", "true", "present"], 1.0)
_STATES |= dict.fromkeys(["off", "close", "closed", "false", "absent"], 0.0)


def is_log_header(columns: set[str]) -> bool:
    return bool(columns & {*_TIMES}) and bool(columns & {*_SENSORS})


def _value(table: Table, row: Row, column: str | None) -> float:
    text = table.text(row, column) if column else "on"
    try:
        value = _STATES[text.lower()] if text.lower() in _STATES else float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not abs(value) < MAX_VALUE:
        raise table.error(row, f"the value '{text}' is neither a number nor on or off")
    return value


def open_log(table: Table, expected: Expected) -> Signals:
    """A step holds each sensor's latest value, or 1 if it was switched on since the step before.

    Without a value column every event is a pulse. Dated logs start at their first event.
    """
    if expected.fps is None:
        raise InputError("an event log needs the number of steps a second (--fps)", table.path)
    if not table.rows:
        raise InputError("has a header but no events", table.path)
    time, sensor, value = table.find(*_TIMES) or "", table.find(*_SENSORS), table.find("value", "state")
    times = [table.seconds(row, time) for row in table.rows]
    origin = min(times) if is_date(table.text(table.rows[0], time)) else None
    in_order = times == sorted(times)
    events: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for moment, row in sorted(zip(times, table.rows, strict=True)):
        name, event = (table.text(row, sensor), ((moment - (origin or 0)) * expected.fps, _value(table, row, value)))
        if not name or not 0 <= event[0] < MAX_FRAMES:
            raise table.error(row, f"its time is outside 0 to {MAX_FRAMES:,} steps" if name else "no sensor is named")
        if not in_order and events[name] and events[name][-1][0] == event[0] and events[name][-1] != event:
            raise table.error(row, f"'{name}' has two values at this time, and unsorted rows do not say which is last")
        events[name].append(event)

    if twins := lookalikes([*(expected.columns or ()), *events]):
        raise InputError("are '{}' and '{}' one sensor? Spell it one way".format(*twins), table.path)
    columns = expected.columns or tuple(sorted(events, key=natural_order))
    if not set(columns) & set(events):
        raise InputError(f"has none of the sensors that the model reads, such as '{columns[0]}'", table.path)
    for names, fate in (
        (set(columns) - set(events), "have no events and stay 0"),
        (set(events) - set(columns), "are unknown"),
    ):
        if names and expected.frames is None:
            logger.info("%s: these sensors %s: %s", table.path, fate, ", ".join(sorted(names)))
    series = [np.array([(-math.inf, 0), *events[name]]).T for name in columns]
    steps = [np.ceil(moments - 1e-6) for moments, _ in series]
    frames = expected.frames or int(max(step[-1] for step in steps)) + 1

    def pieces() -> Iterator[np.ndarray]:
        size = max(1, PIECE_VALUES // len(columns))
        for start in range(0, frames, size):
            ticks = np.arange(start, min(start + size, frames))
            piece = np.zeros((len(ticks), len(columns)), np.float32)
            for column, (step, (_, values)) in enumerate(zip(steps, series, strict=True)):
                if value:
                    piece[:, column] = values[np.searchsorted(step, ticks, "right") - 1]
                on_now = (piece[:, column] == 0) & np.isin(ticks, step[values == 1])
                piece[on_now, column] = 1
            yield piece

    return Signals(pieces(), len(columns), columns, expected.fps, origin, events=True)
