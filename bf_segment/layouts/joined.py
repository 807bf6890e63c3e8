"""A recording's several sources as one array. They are joined once, since training asks for it at every update."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bf_segment.layouts.cache import array_by_file
from bf_segment.layouts.feed import FileValues
from bf_segment.layouts.frame_store import FrameStore
from bf_segment.signals.model import PIECE_VALUES
from bf_segment.signals.sources import Joiner, Source


def _stretch(values: np.ndarray, start: int, end: int) -> np.ndarray:
    """These rows, of which any before row 0 are missing."""
    missing = min(end, 0) - min(start, 0)
    return np.pad(values[max(start, 0) : max(end, 0)], ((missing, 0), (0, 0)), constant_values=np.nan)


def joined_pieces(
    sources: Sequence[Source], fps: float | None, values: Mapping[str, np.ndarray], leads: Mapping[str, int]
) -> Iterator[np.ndarray]:
    """All sources side by side at `fps`. Each starts after its lead, in its own rows; one without values is missing."""
    joiner, frames = Joiner(sources, fps), max(1, PIECE_VALUES // sum(source.width for source in sources))
    rows_a_piece = {source.name: frames * (source.fps / fps if fps and source.fps else 1) for source in sources}
    for number in count():
        given = {}
        for name, rows in values.items():
            start, end = (round(edge * rows_a_piece[name]) - leads[name] for edge in (number, number + 1))
            if start < len(rows):
                given[name] = _stretch(rows, start, end)
        yield joiner.push(given, last=not given)
        if not given:
            return


class JoinedValues(NamedTuple):
    """Gives the (T, all widths) values when called, from the cache if they are there."""

    sources: tuple[Source, ...]
    fps: float | None
    files: tuple[tuple[str, FileValues], ...]  # by source, like the leads; pairs, so that it can be a cache's key
    leads: tuple[tuple[str, int], ...]

    def __call__(self) -> np.ndarray:
        return _join(tuple(file.path for _, file in self.files), self).array()


@array_by_file
def _join(_paths: tuple[Path, ...], wanted: JoinedValues) -> FrameStore:
    store, values = FrameStore(sum(source.width for source in wanted.sources)), {}
    for name, file in wanted.files:
        values[name] = file()
        file.forget()  # or every value would be kept twice
    for piece in joined_pieces(wanted.sources, wanted.fps, values, dict(wanted.leads)):
        store.append(piece)
    store.finish()
    return store
