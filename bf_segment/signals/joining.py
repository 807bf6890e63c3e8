"""The parts or sources of one recording, lined up by what their clocks read."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from bf_segment.errors import InputError
from bf_segment.signals.model import Expected, RowTicks, Signals, Start, missing_frames
from bf_segment.timeline.model import MAX_FRAMES, natural_order, tolerance_frames

logger = logging.getLogger(__name__)

_NUMBERED_TRIAL = re.compile(r"(trial|run|session|rep|take|day)?[-_ ]?\d+", re.IGNORECASE)


def line_up(starts: Sequence[Start]) -> tuple[Start, list[float]]:
    """The earliest start, and how many seconds after it each file begins.

    Dates are compared with dates, and other clocks with one another. A file without a clock begins at the start.

    >>> line_up([Start(dated_s=102.0), Start(dated_s=100.0), Start()])
    (Start(dated_s=100.0, clock_s=None, frame=0), [2.0, 0.0, 0.0])
    """
    dated_s = min((start.dated_s for start in starts if start.dated_s is not None), default=None)
    clock_s = min((start.clock_s for start in starts if start.clock_s is not None), default=None)

    def lead(start: Start) -> float:
        if start.dated_s is not None and dated_s is not None:
            return start.dated_s - dated_s
        return 0.0 if start.clock_s is None or clock_s is None else start.clock_s - clock_s

    return Start(dated_s, clock_s, min(start.frame for start in starts)), list(map(lead, starts))


def lined_up(sources: Mapping[str, Signals]) -> dict[str, Signals]:
    """The same sources, with missing frames before those that start later, as a data set has them."""
    start, leads_s = line_up([signals.start for signals in sources.values()])
    delayed = {}
    for (name, signals), lead_s in zip(sources.items(), leads_s, strict=True):
        lead = round(lead_s * (signals.fps or 0))
        if lead > MAX_FRAMES:
            raise InputError(f"{name} starts {lead_s:,.0f} s after the rest; check that all have the same clock")
        pieces = chain(missing_frames(lead, signals.width), signals.pieces)
        delayed[name] = replace(signals, pieces=pieces, start=start, length=None, row_ticks=None)
    return delayed


def open_parts(parts: Mapping[str, Callable[[Expected], Signals]], expected: Expected, path: Path) -> Signals:
    """One recording from its parts: side by side, as an accelerometer's and a gyroscope's files, or in turn.

    Side by side, an input is named by its part and its column, as in 'gyro x', and the fastest part sets the rate.
    """
    plain = expected._replace(width=None, columns=None)
    opened = {name: open_one(plain) for name, open_one in parts.items()}
    fps = expected.fps or max(filter(None, (signals.fps for signals in opened.values())), default=None)
    plain = plain._replace(fps=fps)
    if _follow_one_another(opened, path):
        return _in_turn({name: open_one(expected._replace(fps=fps)) for name, open_one in parts.items()})
    if expected.columns is None:
        return _side_by_side({name: open_one(plain) for name, open_one in parts.items()}, expected, path)
    chosen = {}
    for name, open_one in parts.items():
        columns = tuple(column[len(name) + 1 :] for column in expected.columns if _part_of(column, parts) == name)
        if columns:
            chosen[name] = open_one(plain._replace(width=len(columns), columns=columns))
    if not chosen:
        raise InputError(f"has no part with the input '{expected.columns[0]}', only {', '.join(parts)}", path)
    joined = _side_by_side(chosen, expected, path)
    return replace(joined, left_out={**joined.left_out, **{name: "not chosen" for name in parts if name not in chosen}})


def _part_of(column: str, parts: Iterable[str]) -> str | None:
    return max((name for name in parts if column.startswith(f"{name} ")), key=len, default=None)


def _follow_one_another(parts: Mapping[str, Signals], path: Path) -> bool:
    """Parts with the same columns do if their clocks say so, or else if they are numbered as parts. This reads them."""
    if len({(signals.width, signals.columns) for signals in parts.values()}) > 1:
        return False
    _, leads_s = line_up([signals.start for signals in parts.values()])
    if len(set(leads_s)) == len(leads_s) > 1:
        ordered = sorted(zip(leads_s, parts.values(), strict=True), key=lambda pair: pair[0])
        return all(
            lead_s + (sum(map(len, signals.pieces)) - 1.5) / (signals.fps or 1) < following_s
            for (lead_s, signals), (following_s, _) in pairwise(ordered)
        )
    if len(parts) > 1 and all(map(_NUMBERED_TRIAL.fullmatch, parts)) and not path.is_file():
        cause = f"its files {', '.join(parts)} could be recordings, follow one another or run side by side"
        raise InputError(f"{cause}; give each its labels, or call them part1, part2... or after their sensors", path)
    return all(re.fullmatch(r"(part|chunk|segment)\W?_?\d+", name, re.IGNORECASE) for name in parts)


def _in_turn(parts: Mapping[str, Signals]) -> Signals:
    start, leads_s = line_up([signals.start for signals in parts.values()])
    ordered = sorted(zip(leads_s, parts, strict=True), key=lambda pair: (pair[0], natural_order(pair[1])))
    row_ticks = RowTicks()

    def pieces() -> Iterator[np.ndarray]:
        frames = 0
        for lead_s, name in ordered:
            signals = parts[name]
            gap = max(0, round(lead_s * (signals.fps or 0)) - frames)
            if frames + gap > MAX_FRAMES:
                raise InputError(f"the part {name} starts past the limit of {MAX_FRAMES:,} frames")
            yield from missing_frames(gap, signals.width)
            first = frames = frames + gap
            if signals.row_ticks:
                signals.row_ticks.wanted = row_ticks.wanted
            for piece in signals.pieces:
                frames += len(piece)
                yield piece
            ticks = np.concatenate(signals.row_ticks.pieces) if signals.row_ticks else np.arange(frames - first)
            row_ticks.add(first + ticks)

    return replace(parts[ordered[0][1]], pieces=pieces(), start=start, length=None, row_ticks=row_ticks)


def _side_by_side(parts: Mapping[str, Signals], expected: Expected, path: Path) -> Signals:
    found = [
        f"{name} {column}"
        for name, signals in parts.items()
        for column in signals.columns or (f"column {number}" for number in range(1, signals.width + 1))
    ]
    columns = expected.columns or tuple(found)
    if len(columns) != (expected.width or len(columns)):
        raise InputError(f"has {len(columns)} values a frame, but {expected.width} are expected", path)
    absent = [column for column in columns if column not in found]
    notes = [note for signals in parts.values() for note in signals.notes]
    if absent:
        notes.append(f"{path} has no part with the input '{absent[0]}', so that is missing.")
        logger.warning(notes[-1])
    delayed = lined_up(parts)

    def pieces() -> Iterator[np.ndarray]:
        values = [signals.read() for signals in delayed.values()]
        _check_lengths(parts, values, path)
        frames = max(map(len, values))
        padded = [np.pad(part, ((0, frames - len(part)), (0, 0)), constant_values=np.nan) for part in values]
        joined = np.hstack([*padded, np.full((frames, 1), np.nan, np.float32)])
        yield np.ascontiguousarray(joined[:, [-1 if name in absent else found.index(name) for name in columns]])

    first = next(iter(delayed.values()))
    # Labels in frames count a camera's numbered frames, and not the faster rows of a device beside it.
    camera = next((signals for signals in parts.values() if signals.numbered_fps), None)
    return Signals(
        pieces(),
        len(columns),
        columns,
        first.fps,
        first.start._replace(frame=camera.start.frame) if camera else first.start,
        clock=first.clock,
        numbered=(camera or first).numbered,
        numbered_fps=(camera or first).numbered_fps,
        left_out={title: why for signals in parts.values() for title, why in signals.left_out.items()},
        titles=tuple(title for signals in parts.values() for title in signals.titles),
        notes=tuple(dict.fromkeys(notes)),
    )


def _check_lengths(parts: Mapping[str, Signals], values: Sequence[np.ndarray], path: Path) -> None:
    """Parts without a clock must be about as long as the rest, and those with one must overlap the rest."""
    longest, shortest = max(map(len, values)), min(map(len, values))
    _, leads_s = line_up([signals.start for signals in parts.values()])
    for (name, signals), part, lead_s in zip(parts.items(), values, leads_s, strict=True):
        if signals.clock is None and longest - len(part) > tolerance_frames(3, signals.fps, longest):
            cause = (
                f"its part {name} has {len(part)} rows and another {longest}, and no time stamps say how they line up"
            )
            raise InputError(cause, path)
        if lead_s * (signals.fps or 0) > max(shortest, longest / 2):
            raise InputError(f"its part {name} starts after another has ended; check that all have one clock", path)
