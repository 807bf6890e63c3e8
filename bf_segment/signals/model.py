"""What every reader of signals is told, and what it gives back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bf_segment.errors import InputError
from bf_segment.files import StrPath
from bf_segment.timeline.model import rates_differ

PIECE_VALUES = 2**22  # a piece of 16 MiB
MAX_VALUE = 1e15  # its square still fits in float32


class Expected(NamedTuple):
    """What a model or a data set needs from a file. `None` leaves it to the file."""

    width: int | None = None
    columns: tuple[str, ...] | None = None
    fps: float | None = None
    frames: int | None = None  # an event log has no end of its own, so it runs to here
    reading: dict[str, Any] | None = None  # the fields of `Reading` that the user has set
    recording: str | None = None  # which one, in a table that holds several

    def __repr__(self) -> str:
        # Stored fingerprints contain this text, so the last two fields appear only where they are set.
        shown = [name for name in self._fields if name not in ("reading", "recording") or getattr(self, name)]
        return f"Expected({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def __hash__(self) -> int:
        return hash((self.width, self.columns, self.fps, self.frames, self.recording))

    @property
    def settings(self) -> "Reading":
        return Reading(**self.reading or {})


class Reading(NamedTuple):
    """What a user may say about tables that leave doubt. docs/data.md describes each."""

    time_column: str | None = None
    time_unit: str | None = None
    date_order: str | None = None
    min_likelihood: float | None = None
    label_column: Sequence[str] = ()
    recording_column: Sequence[str] = ()


class Start(NamedTuple):
    """What a file's clocks read at frame 0."""

    dated_s: float | None = None  # seconds from 1970
    clock_s: float | None = None  # on a clock without dates
    frame: int = 0


class RowTicks:
    """For each row of a table, the first frame that shows it or a later row. Kept only once asked for."""

    def __init__(self) -> None:
        self.wanted, self.pieces = False, [np.empty(0, np.int32)]

    def add(self, ticks: np.ndarray) -> None:
        if self.wanted:
            self.pieces.append(ticks.astype(np.int32))


@dataclass(frozen=True)
class Signals:
    """A recording as (n, width) float32 pieces, read as they are asked for. NaN is a missing value."""

    pieces: Iterator[np.ndarray]
    width: int
    columns: tuple[str, ...] | None = None
    fps: float | None = None
    start: Start = field(default_factory=Start)
    events: bool = False
    length: int | None = None  # in frames, where that is known before reading
    clock: str | None = None  # in words, where something other than their order places the rows
    numbered: bool = False  # the rows carry frame numbers
    numbered_fps: float | None = None  # the rate of those, where the file states it
    left_out: Mapping[str, str] = field(default_factory=dict)  # the other columns, and why each is no input
    titles: tuple[str, ...] = ()  # of all a table's columns
    notes: tuple[str, ...] = ()
    row_ticks: RowTicks | None = None  # None where a row is a frame

    def read(self) -> np.ndarray:
        """All the frames, (T, width)."""
        if self.length is None:
            return np.concatenate([np.empty((0, self.width), np.float32), *self.pieces])
        frames, start = np.empty((self.length, self.width), np.float32), 0
        for piece in self.pieces:
            frames[start : start + len(piece)] = piece
            start += len(piece)
        return frames[:start]

    def read_with_rows(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The frames, and each row's first frame followed by their count; or None where a row is a frame."""
        if self.row_ticks is None:
            return self.read(), None
        self.row_ticks.wanted = True
        frames = self.read()
        ticks = np.concatenate([*self.row_ticks.pieces, np.array([len(frames)], np.int32)])
        return frames, None if np.array_equal(ticks, np.arange(len(frames) + 1)) else ticks


def frames_a_number(fps: float | None, numbered_fps: float | None) -> float:
    """How many frames at `fps` pass between two numbered rows, whose file may state another rate.

    >>> frames_a_number(50, 100), frames_a_number(50, None), frames_a_number(30, 29.97)
    (0.5, 1.0, 1.0)
    """
    return fps / numbered_fps if fps and numbered_fps and rates_differ(fps, numbered_fps) else 1.0


def finite_float32(values: np.ndarray, file: StrPath | None = None, first_frame: int = 0) -> np.ndarray:
    """(n, width) as contiguous float32, or an error that names the first infinite or huge value. NaN passes."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"holds {values.dtype} values, not numbers", file)
    with np.errstate(over="ignore"):
        converted = np.ascontiguousarray(values, np.float32)
    if converted.size and not -MAX_VALUE < converted.min() <= converted.max() < MAX_VALUE:
        too_large = abs(converted) >= MAX_VALUE
        if too_large.any():
            frame, column = np.argwhere(too_large)[0]
            cause = f"column {column} is {values[frame, column]}; every value must be finite and within ±1e15"
            raise InputError(cause, file, f"frame {first_frame + frame}")
    return converted


def missing_frames(count: int, width: int) -> Iterator[np.ndarray]:
    """So many frames of NaN, in pieces."""
    size = max(1, PIECE_VALUES // width)
    for start in range(0, count, size):
        yield np.full((min(size, count - start), width), np.nan, np.float32)


def sample[T](timed: Iterable[tuple[float, T]], fps: float, slack_s: float) -> Iterator[T]:
    """For each tick `k / fps`, the latest item by then. It looks back only, and answers at once.

    `slack_s` forgives rounded time stamps.

    >>> list(sample([(0.0, "a"), (0.4, "b"), (3.0, "c")], fps=1, slack_s=0.001))
    ['a', 'b', 'b', 'c']
    """
    tick, held = 0, list[T]()
    for time, item in timed:
        while held and tick / fps + slack_s < time:
            yield held[0]
            tick += 1
        held = [item]
        if tick / fps - slack_s <= time:
            yield item
            tick += 1
