"""The labels of a CASAS smart home's log, where the first and the last event of each activity carry a mark."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.tables import parse_seconds
from bf_segment.timeline.annotation import Annotation, Interval
from bf_segment.timeline.model import DEFAULT_TRACK

# 2024-01-05 07:00:01.25 M003 ON Sleeping begin
EVENT = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)\s+(?P<time>\d\d:\d\d:\d\d(?:\.\d*)?)\s+[A-Za-z]\w*\s+(?P<value>\S+)"
    r"(?:\s+(?P<activity>\S.*?)\s+(?P<mark>begin|end))?"
)


def has_marks(lines: Iterable[str]) -> bool:
    events = (EVENT.fullmatch(line.strip()) for line in lines)
    return any(event and event["mark"] for event in events)


def read_marks(path: Path, lines: Sequence[str]) -> Annotation:
    """Each activity from its `begin` to its `end`. One that begins again while it is under way carries on."""
    intervals: list[Interval] = []
    under_way: dict[str, Interval] = {}
    notes: list[str] = []
    for number, line in enumerate(lines, 1):
        if len(line.split()) <= 4 or not line.lstrip()[0].isdigit():  # an event without a mark, or a title
            continue
        event, place = EVENT.fullmatch(line.strip()), f"line {number}"
        if event is None:
            raise InputError("expected 'date time sensor value activity', and then 'begin' or 'end'", path, place)
        try:
            time_s = parse_seconds(f"{event['date']} {event['time']}")
        except ValueError:
            raise InputError(f"'{event['date']} {event['time']}' is no date and time", path, place) from None
        activity = event["activity"]
        if event["mark"] == "begin":
            under_way.setdefault(activity, Interval(time_s, math.inf, activity, DEFAULT_TRACK, place))
        elif activity in under_way:
            intervals.append(under_way.pop(activity)._replace(end=time_s))
        else:
            notes.append(f"an end of '{activity}' has no begin, and is ignored")
    intervals = sorted([*intervals, *under_way.values()])
    return Annotation(path, intervals, in_seconds=True, dated=True, notes=notes).sorted_out()
