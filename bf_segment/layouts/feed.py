"""One source of a data set: its files, and what each of them holds."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bf_segment.layouts.cache import array_by_file, by_file, content_digest, forget_array
from bf_segment.layouts.frame_store import FrameStore
from bf_segment.layouts.spec import Catalog, DataSpec
from bf_segment.signals import Expected, Signals
from bf_segment.signals.arrays import read_note
from bf_segment.signals.sources import Source

type Opener = Callable[[Path, Expected, int | None], Signals]
WHOLE, PARTLY_MISSING, EMPTY = 0, 1, 2


class Contents(NamedTuple):
    """What reading a file has shown."""

    frames: int
    digest: str
    gaps: np.ndarray | None = None  # WHOLE, PARTLY_MISSING or EMPTY for each frame; None if nothing is missing
    # For each of its own rows or pictures the first frame that shows it or a later one, and last the count of frames.
    # None where a row is a frame.
    row_ticks: np.ndarray | None = None
    head: Signals | None = None  # without the values


class _Loaded(NamedTuple):
    values: FrameStore
    contents: Contents

    @property
    def nbytes(self) -> int:
        return self.values.nbytes


def _without_values(signals: Signals) -> Signals:
    return replace(signals, pieces=iter(()), row_ticks=None)


def _gaps(values: np.ndarray) -> np.ndarray:
    if not (values.size and np.isnan(values.max())):
        return np.full(len(values), WHOLE, np.uint8)
    missing = np.isnan(values)
    return missing.any(1).astype(np.uint8) + missing.all(1)


@array_by_file
def _load(path: Path, open_: Opener, expected: Expected, time_axis: int | None) -> _Loaded:
    signals = open_(path, expected, time_axis)
    store, checksum, gaps = FrameStore(signals.width), 0, [np.empty(0, np.uint8)]

    def stored_pieces() -> Iterator[np.ndarray]:
        """Each is passed on without its columns: the reader needs only count it, and so holds no second copy."""
        nonlocal checksum
        for piece in signals.pieces:
            values = np.ascontiguousarray(piece, np.float32)
            store.append(values)
            checksum = zlib.crc32(values, checksum)
            gaps.append(_gaps(values))
            yield values[:, :0]

    counted, ticks = replace(signals, pieces=stored_pieces(), width=0).read_with_rows()
    store.finish()
    digest = f"{(len(counted), signals.width)}-{checksum:08x}"
    all_gaps = np.concatenate(gaps) if any(map(np.any, gaps)) else None
    return _Loaded(store, Contents(len(counted), digest, all_gaps, ticks, _without_values(signals)))


@by_file
def _contents(path: Path, open_: Opener, expected: Expected, time_axis: int | None) -> Contents:
    return _load(path, open_, expected, time_axis).contents


class FileValues(NamedTuple):
    """Gives a file's (T, width) values when called, from the cache if they are there."""

    path: Path
    open_: Opener
    expected: Expected
    time_axis: int | None

    def __call__(self) -> np.ndarray:
        return _load(*self).values.array()

    def forget(self) -> None:
        """Take them out of the cache."""
        forget_array(_load, *self)


@by_file
def _head(path: Path, open_: Opener, expected: Expected) -> Signals:
    return _without_values(open_(path, expected, None))


@by_file
def _first_ticks(path: Path, fps: float) -> np.ndarray:
    from bf_segment.video.reader import Video

    return Video(path, fps).first_ticks(fps)


@dataclass
class Feed:
    """`spec` is for this source alone. `files` has the recordings whose file is there."""

    spec: DataSpec
    catalog: Catalog
    files: dict[str, Path] = field(default_factory=dict)
    expected: Expected = field(default_factory=Expected)

    @property
    def name(self) -> str:
        return self.catalog.modality

    @property
    def needs_features(self) -> bool:
        return self.name == "video" and not self.spec.features

    def path_of(self, recording: str, fold: int) -> Path:
        """The file to read, whether or not it is there."""
        stored = self.name == "video" and self.spec.features
        source = self.catalog.entries[recording].source
        path = Path(self.spec.root, stored, f"{recording}.npy") if stored else source
        return Path(str(path).replace("{fold}", str(fold)))

    def head(self, recording: str, fps: float | None = None) -> Signals | None:
        """A table's columns and clock, at `fps` unless the data set states a rate. None for an array or a video."""
        path = self.files[recording]
        if self.needs_features or path.suffix.lower() == ".npy":
            return None
        columns = tuple(self.spec.columns or ()) or None
        part = self.catalog.entries[recording].recording
        expected = Expected(columns=columns, fps=self.catalog.fps or fps, reading=self.spec.reading, recording=part)
        return _head(path, self.catalog.open, expected)

    def load(self, recording: str, frames: int | None = None) -> tuple[Contents, FileValues | None]:
        """A recording's contents, and what reads its values unless it is video. An event log runs to `frames`."""
        entry, contents, read = self.catalog.entries[recording], None, None
        if not self.needs_features:
            expected = self.expected._replace(frames=frames, recording=entry.recording)
            read = FileValues(self.files[recording], self.catalog.open, expected, self.catalog.time_axis)
            contents = _contents(*read)
        if self.name == "video":  # it stays the same recording, with the same pictures, under any extractor
            assert self.expected.fps is not None
            ticks = _first_ticks(entry.source, self.expected.fps)
            contents = Contents(
                contents.frames if contents else int(ticks[-1]), content_digest(entry.source), None, ticks
            )
        assert contents is not None
        return contents, read

    def note(self, recording: str) -> dict[str, Any]:
        """What `extract` recorded beside a file of features."""
        path = self.files[recording]
        return (read_note(path) if path.suffix == ".npy" else None) or {}

    def source(self, recording: str | None) -> Source:
        """As a model reads it, with the extractor that made this recording's features."""
        note = self.note(recording) if recording else {}
        width, columns, fps = self.expected[:3]
        return Source(
            self.name, width or 0, columns, fps, note.get("stride", 1), note.get("extractor", {}).get("weights")
        )
