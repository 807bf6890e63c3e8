"""What every reader of signals is told, and what it gives back."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from bf_segment.errors import InputError
from bf_segment.files import StrPath

PIECE_VALUES = 2**22  # a piece of 16 MiB
MAX_VALUE = 1e15  # its square still fits in float32
T = TypeVar("T")


class Expected(NamedTuple):
    """What a model or a data set needs from a file. `None` leaves it to the file."""

    width: int | None = None
    columns: tuple[str, ...] | None = None
    fps: float | None = None
    frames: int | None = None  # an event log has no end of its own, so it runs to here


@dataclass(frozen=True)
class Signals:
    """A recording as (n, width) float32 pieces, read as they are asked for."""

    pieces: Iterator[np.ndarray]
    width: int
    columns: tuple[str, ...] | None = None
    fps: float | None = None
    origin_s: float | None = None  # frame 0 in seconds from 1970, where rows carry dates
    events: bool = False

    def read(self) -> np.ndarray:
        return np.concatenate([np.empty((0, self.width), np.float32), *self.pieces])


def finite_float32(values: np.ndarray, file: StrPath | None = None, first_frame: int = 0) -> np.ndarray:
    """(n, width) as contiguous float32, or an error that names the first value that is not finite."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"holds {values.dtype} values, not numbers", file)
    with np.errstate(over="ignore"):
        converted = np.ascontiguousarray(values, np.float32)
    if converted.size and not -MAX_VALUE < converted.min() <= converted.max() < MAX_VALUE:
        frame, column = np.argwhere(~(abs(converted) < MAX_VALUE))[0]
        cause = f"column {column} is {values[frame, column]}; every value must be finite and within ±1e15"
        raise InputError(cause.replace("is nan", "is NaN"), file, f"frame {first_frame + frame}")
    return converted


def sample(timed: Iterable[tuple[float, T]], fps: float, slack_s: float) -> Iterator[T]:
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
