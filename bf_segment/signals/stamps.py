"""Time stamps as loggers write them: numbers in some unit, times of day, and dates in any order."""

import math
import re
from contextlib import suppress
from datetime import date, timedelta

from bf_segment.errors import InputError

DAY_S = 86_400
UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "days": float(DAY_S)}
UNIT_WORDS = {
    word: unit
    for unit, words in {
        "s": "s sec secs second seconds",
        "ms": "ms msec millis millisecond milliseconds",
        "us": "us usec micros microsecond microseconds",
        "ns": "ns nsec nanos nanosecond nanoseconds",
        "min": "min mins minute minutes",
        "h": "hours",
        "days": "days",
    }.items()
    for word in words.split()
}
DATE_ORDERS = ("dmy", "mdy")
_SECOND_PARTS = ("s", "ms", "us", "ns")
_UNIX_TIMES = (6e8, 2.6e9)  # 1989 to 2052
_SERIAL_DATES = (32_000, 56_000)  # the same years, as spreadsheets count days
_SERIAL_1970 = 25_569
# The time between rows that each unit is used for, in seconds.
_USUAL_INTERVALS = {"s": (0, 3600), "ms": (1.01e-3, 60), "us": (5e-5, 2.5), "ns": (5e-5, 60)}
_FASTEST_BELIEVED = 9_000  # rows a second; stamps that claim more are more often in a larger unit
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_DATE = r"(?P<date>\d{1,4}(?P<mark>[-/.])(?:\d\d?|[a-z]{3})(?P=mark)\d{1,4})"
_TIME = r"(?P<first>\d+):(?P<second>\d\d?)(?::(?P<third>\d\d?))?(?:[.,:](?P<fraction>\d+))? ?(?P<half>[ap]m)?"
_ZONE = r"(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_h>\d\d):?(?P<zone_min>\d\d)?)?"
_STAMP = re.compile(rf"(?:{_DATE}[t_, ]*)?(?:{_TIME} ?{_ZONE})?", re.IGNORECASE)


def is_stamp(text: str) -> bool:
    """Whether a cell is a date, a time of day or both.

    >>> is_stamp("2024-01-05 10:00"), is_stamp("1/2/24"), is_stamp("10:00:00,5"), is_stamp("1.5")
    (True, True, True, False)
    """
    return bool(text and _STAMP.fullmatch(text))


def has_date(stamp: str) -> bool:
    return re.match(_DATE, stamp, re.IGNORECASE) is not None


def unix_unit(stamp: float) -> str | None:
    """The unit in which this number is a date of our times, counted from 1970.

    >>> unix_unit(1.7e12), unix_unit(20)
    ('ms', None)
    """
    return next((unit for unit in _SECOND_PARTS if _UNIX_TIMES[0] < stamp * UNITS[unit] < _UNIX_TIMES[1]), None)


def is_serial_date(stamp: float) -> bool:
    return _SERIAL_DATES[0] < stamp < _SERIAL_DATES[1]


def as_date(cell: str) -> str:
    """A whole serial date in ISO's form, and any other cell as it is.

    >>> as_date("45292"), as_date("1/2/24")
    ('2024-01-01', '1/2/24')
    """
    if cell.isdecimal() and is_serial_date(int(cell)):
        return (date(1970, 1, 1) + timedelta(int(cell) - _SERIAL_1970)).isoformat()
    return cell


def dated_seconds(stamp: float, unit: str) -> float | None:
    """Seconds from 1970, if this number is a date: a Unix time or a spreadsheet's serial date."""
    if unit == "days" and is_serial_date(stamp):
        return (stamp - _SERIAL_1970) * DAY_S
    return stamp * UNITS[unit] if unix_unit(stamp) == unit else None


def unit_for_rate(first: float, interval: float, fps: float | None) -> str | None:
    """The unit in which stamps this far apart come at about `fps`."""
    units = (*_SECOND_PARTS, "days") if is_serial_date(first) else _SECOND_PARTS
    return next((unit for unit in units if fps and 2 / 3 < interval * UNITS[unit] * fps < 1.5), None)


def plausible_units(first: float, interval: float) -> list[str]:
    """The units that a column may have, going by its first stamp and its typical interval alone.

    >>> plausible_units(1.7e12, 20), plausible_units(0, 0.02), plausible_units(0, 20)
    (['ms'], ['s'], ['s', 'ms'])
    """
    unix = unix_unit(first)
    if unix and interval * UNITS[unix] <= 3600:
        return [unix]
    if is_serial_date(first) and interval < 0.008:  # in seconds, that would be over 125 rows a second
        return ["days"] if interval < 8e-4 else ["s", "days"]
    return _units_of_interval(interval)


def _units_of_interval(interval: float) -> list[str]:
    return [unit for unit, (least, most) in _USUAL_INTERVALS.items() if least <= interval * UNITS[unit] <= most]


def rival_unit(stated: str, first: float, interval: float | None, is_unix: bool) -> str | None:
    """The unit that a column's values speak for, if that is not the `stated` one.

    Args:
        stated: The unit in its title.
        first: Its first stamp.
        interval: Its typical interval, or None for events, which have none.
        is_unix: Whether its title says that it counts from 1970.

    >>> rival_unit("ms", 1.7e9, 0.02, False), rival_unit("ms", 0, 0.02, False), rival_unit("us", 1.7e9, 2e4, False)
    ('s', 's', None)
    """
    unix, first_s = unix_unit(first), first * UNITS[stated]
    if unix == stated:
        return None
    if interval is None:
        return unix if is_unix or first_s > DAY_S else None
    # The time since a device was switched on can have the size of a Unix time in a larger unit.
    plausible = _units_of_interval(interval)
    if unix and (is_unix or first_s > _UNIX_TIMES[1] or (unix in plausible and stated not in plausible)):
        return unix
    if interval * UNITS[stated] * _FASTEST_BELIEVED < 1:
        return next((unit for unit in reversed(plausible) if UNITS[unit] > UNITS[stated]), None)
    return None


def stated_date_order(title: str) -> str | None:
    """The order that a file's title rows spell out.

    >>> stated_date_order("date format M/d/yyyy at 30 Hz")
    'mdy'
    """
    found = re.search(r"\b(?:(dd?)[-/.]mm?|mm?[-/.]dd?)[-/.]yy", title, re.IGNORECASE)
    return None if found is None else "dmy" if found[1] else "mdy"


class TextStamps:
    """Turns one column's dates and times into seconds, in the order of its rows.

    Times without a date carry on past midnight. Dates such as 01/02/2024 are read in both orders until one
    of them fails, since the time between rows is usually the same in either.

    >>> stamps = TextStamps()
    >>> stamps("23:59:59"), stamps("00:00:01")
    (86399.0, 86401.0)
    """

    def __init__(self, order: str | None = None) -> None:
        self._orders = [order] if order else list(DATE_ORDERS)
        self._days: dict[str, int] = {}
        self._first_days: dict[str, int] = {}  # the first date, in each order
        self._latest, self._wrapped_s = -math.inf, 0

    def __call__(self, text: str) -> float:
        """Seconds from the midnight before the first stamp. Raises `ValueError` for other text."""
        found = _STAMP.fullmatch(text)
        if not text or found is None:
            raise ValueError(text)
        seconds, dated = _time_of_day(found), found["date"]
        if dated:
            if dated not in self._days:
                self._days[dated] = self._day(dated)
            return self._days[dated] * DAY_S + seconds
        period = DAY_S if found["third"] else 3600
        if seconds < 0.1 * period and 0.9 * period < self._latest < period:
            self._wrapped_s += period
        self._latest = seconds
        return seconds + self._wrapped_s

    @property
    def midnight_s(self) -> float | None:
        """What to add for seconds from 1970. None without dates, or while their order is in doubt."""
        firsts = {self._first_days[order] for order in self._orders if order in self._first_days}
        return float(firsts.pop() * DAY_S) if len(firsts) == 1 else None

    def _day(self, text: str) -> int:
        days = {}
        for order in self._orders:
            with suppress(ValueError):
                days[order] = _days_from_1970(text, order)
        if not days:
            raise ValueError(text)
        self._first_days = self._first_days or days
        since_first = {order: day - self._first_days[order] for order, day in days.items()}
        latest = max(self._days.values(), default=0)
        if len(set(since_first.values())) > 1:  # the next day in one order is the next month in the other
            since_first = {order: day for order, day in since_first.items() if day == latest + 1}
        if not since_first:
            raise InputError(f"'{text}' could have the day or the month first; say which with --date-order")
        self._orders = list(since_first)
        return since_first[self._orders[0]]


def _days_from_1970(text: str, order: str) -> int:
    first, middle, last = re.split(r"[-/.]", text)
    if len(first) == 4:
        year, month, day = first, middle, last
    elif order == "dmy" or middle.isalpha() or "." in text:
        day, month, year = first, middle, last
    else:
        month, day, year = first, middle, last
    month_number = _MONTHS.index(month.lower()) + 1 if month.isalpha() else int(month)
    return (date(int(year) + 2000 * (len(year) < 3), month_number, int(day)) - date(1970, 1, 1)).days


def _time_of_day(found: re.Match[str]) -> float:
    if found["first"] is None:
        return 0.0
    first, second, fraction = int(found["first"]), int(found["second"]), float(f"0.{found['fraction'] or 0}")
    if not (found["third"] or found["date"] or found["half"]):
        return first * 60 + second + fraction
    hour = first % 12 + 12 * (found["half"].lower() == "pm") if found["half"] else first
    zone_min = int(found["zone_h"] or 0) * 60 + int(found["zone_min"] or 0)
    minute = second + (zone_min if found["sign"] == "-" else -zone_min)
    return hour * 3600 + minute * 60 + int(found["third"] or 0) + fraction
