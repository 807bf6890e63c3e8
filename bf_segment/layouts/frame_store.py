"""Where a recording's values are kept once they have been read: in memory, or for a long one in a temporary file."""

import shutil
import tempfile
import weakref
from contextlib import suppress
from typing import BinaryIO

import numpy as np

LONG_BYTES = 2**26
_MOST_FILES = 50  # each is held open, and again while it is mapped; macOS allows a process 256

_on_disk: "weakref.WeakSet[FrameStore]" = weakref.WeakSet()


class FrameStore:
    """Takes (n, width) pieces with `append` until `finish`, and then gives them as one array.

    A long recording's array is a mapping of a nameless file. Only the pages that are read take memory, only while
    the array is in use, and the system may take them back. The file is a copy, so it serves every format alike, and
    the user's file may change under it. Where there is no room for one, the recording stays in memory.
    """

    def __init__(self, width: int) -> None:
        self._width, self._frames_on_disk = width, 0
        self._in_memory: list[np.ndarray] = []  # what follows the frames on disk
        self._file: BinaryIO | None = None

    @property
    def nbytes(self) -> int:
        """What it holds in memory."""
        return sum(piece.nbytes for piece in self._in_memory)

    @property
    def _bytes_on_disk(self) -> int:
        return self._frames_on_disk * self._width * np.float32().nbytes

    def append(self, piece: np.ndarray) -> None:
        self._in_memory.append(np.ascontiguousarray(piece, np.float32))
        if self._file or self.nbytes > LONG_BYTES:
            with suppress(OSError):  # what could not be written is still in memory
                while self._in_memory and self._has_room():
                    self._write(self._in_memory[0])
                    del self._in_memory[0]

    def finish(self) -> None:
        if self._frames_on_disk and not self._in_memory:
            return
        start = self._mapped() if self._frames_on_disk else np.empty((0, self._width), np.float32)
        self._in_memory, self._frames_on_disk = [np.concatenate([start, *self._in_memory])], 0
        if self._file:
            self._file.close()
            _on_disk.discard(self)

    def array(self) -> np.ndarray:
        """(T, width) float32, which is shared with every other caller."""
        return self._mapped() if self._frames_on_disk else self._in_memory[0]

    def _has_room(self) -> bool:
        """All recordings together leave at least as much space free as they take."""
        if not self._file and len(_on_disk) >= _MOST_FILES:
            return False
        taken = sum(store._bytes_on_disk for store in _on_disk)
        return taken + 2 * self.nbytes < shutil.disk_usage(tempfile.gettempdir()).free

    def _write(self, piece: np.ndarray) -> None:
        if not self._file:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lasts as long as the store)
            weakref.finalize(self, self._file.close)
            _on_disk.add(self)
        self._file.seek(self._bytes_on_disk)  # a write that failed may have left part of a piece
        piece.tofile(self._file)
        self._frames_on_disk += len(piece)

    def _mapped(self) -> np.ndarray:
        """Anew each time, so that what was read leaves memory. Writable, since PyTorch warns of any other array."""
        assert self._file is not None
        return np.asarray(np.memmap(self._file, np.float32, "r+", shape=(self._frames_on_disk, self._width)))
