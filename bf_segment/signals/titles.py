"""What a column's title says about it."""

import re
from collections import Counter
from collections.abc import Iterable
from unicodedata import normalize

from bf_segment.signals.stamps import UNIT_WORDS


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CLOCKS = _set("time timestamp timestamps datetime date elapsed unix unixtime utc stamp ts")
_BARE_UNITS = _set("seconds sec secs ms millis milliseconds micros microseconds nanos nanoseconds")
_OF_CLOCKS = _set("t epoch since start of day local iso relative rel absolute system sensor device sample")
_NUMBERING = _set("id idx index ind no nr num number")
_COUNTERS = _NUMBERING | _set("unnamed n i sample samples count counter seq sequence packet pkt row line tick step")
_LABELS = _set("label labels class annotation annotations gt truth groundtruth")
_LIKELY_LABELS = _set("activity action gesture phase behavior behaviour target category stage")
_NOTES = _set("note notes comment comments remark remarks description")
PEOPLE = _set("subject subj participant user person patient volunteer")
RECORDINGS = _set("recording session trial run file filename video clip experiment exp series")
MEMBERS = _set("track individual animal sensor device tag")  # of which one recording may have several
STATES = _set("value state status reading message event val")


def words(title: str) -> list[str]:
    """A title's words and numbers, in lower case.

    >>> words("sampleTime (µs)"), words("acc_x2")
    (['sample', 'time', 'us'], ['acc', 'x', '2'])
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", normalize("NFKC", title)).replace("\u03bc", "u")
    return re.findall(r"[^\W\d_]+|\d+", spaced.lower())


def stated_unit(title: str) -> str | None:
    """The unit of time that a title names.

    >>> stated_unit("epoch (ms)"), stated_unit("seconds_elapsed"), stated_unit("time")
    ('ms', 's', None)
    """
    return next((UNIT_WORDS[word] for word in reversed(words(title)) if word in UNIT_WORDS), None)


def is_clock(title: str) -> bool:
    """Whether a title can only mean the rows' time.

    >>> is_clock("Time (s)"), is_clock("t_ms"), is_clock("reaction time"), is_clock("T")
    (True, True, False, False)
    """
    found = {word for word in words(title) if not word.isdigit()}
    if found - _CLOCKS - _OF_CLOCKS - UNIT_WORDS.keys():
        return False
    with_unit = found & {"t", "epoch"} and stated_unit(title) in ("s", "ms", "us", "ns")
    return bool(found & _CLOCKS or found & _BARE_UNITS or with_unit or title == "t")


def is_unix_time(title: str) -> bool:
    return bool({*words(title)} & _set("epoch unix unixtime"))


def may_be_clock(title: str) -> bool:
    return is_clock(title) or bool({*words(title)} & _CLOCKS) or words(title) in (["t"], ["s"])


def names(title: str, kind: frozenset[str]) -> bool:
    """Whether a title is one of these words, perhaps with 'id', 'name' or the like."""
    found = {*words(title)} - _NUMBERING - {"name", "code", "type", "true", "ground"}
    return bool(found) and found <= kind


def is_frame_number(title: str) -> bool:
    return names(title, _set("frame frames"))


def is_counter(title: str) -> bool:
    found = {word for word in words(title) if not word.isdigit()}
    return bool(found) and found <= _COUNTERS | {"frame"}


def is_identity(title: str) -> bool:
    return names(title, PEOPLE | RECORDINGS | MEMBERS) or words(title)[-1:] == ["id"]


def is_label(title: str) -> bool:
    return names(title, _LABELS | _LIKELY_LABELS) or bool({*words(title)} & {"label", "labels"})


def is_surely_label(title: str) -> bool:
    return is_label(title) and bool({*words(title)} & _LABELS)


def is_note(title: str) -> bool:
    return names(title, _NOTES)


def is_coordinate(title: str) -> bool:
    return bool({*words(title)} & {"x", "y", "z"})


def distinct(titles: Iterable[str]) -> list[str]:
    """Titles with their repeats numbered.

    >>> distinct(["x", "y", "x"])
    ['x', 'y', 'x (2)']
    """
    seen, found = Counter[str](), []
    for title in titles:
        seen[title] += 1
        found.append(title if seen[title] == 1 else f"{title} ({seen[title]})")
    return found
