"""What has been read stays in memory, up to a budget, for as long as its file does not change."""

import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
import psutil
from cachetools import LRUCache, cached

from bf_segment.errors import InputError
from bf_segment.signals.naming import part_files
from bf_segment.timeline.annotation import Annotation
from bf_segment.timeline.read import read_annotations

_PROCESSES = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
_BUDGET = psutil.virtual_memory().total // (4 * _PROCESSES)
# Two stores, so that arrays passing through do not push out what is known about their files.
_arrays: LRUCache[Any, Any] = LRUCache(_BUDGET, lambda array: array.nbytes)
_facts: LRUCache[Any, Any] = LRUCache(200_000)


def _state(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _version(path: Path) -> tuple[object, ...]:
    files = [path] if path.is_file() else [*part_files(path).values()] or [path]
    return (path.resolve(), *map(_state, files))


def _remembered[F: Callable[..., Any]](store: LRUCache[Any, Any], read: F) -> F:
    def key(paths: Path | tuple[Path, ...], *rest: object) -> tuple[object, ...]:
        return (read, *map(_version, paths if isinstance(paths, tuple) else [paths]), *rest)

    return cast(F, cached(store, key)(read))


def by_file[F: Callable[..., Any]](read: F) -> F:
    """Remember a function whose first argument is a file or a tuple of files, and whose result is small."""
    return _remembered(_facts, read)


def array_by_file[F: Callable[..., Any]](read: F) -> F:
    """The same for one that returns an array, or something else with `nbytes`."""
    return _remembered(_arrays, read)


def forget_array(read: Any, *arguments: object) -> None:
    """Let go of what a function of `array_by_file` gave for these arguments."""
    _arrays.pop(read.cache_key(*arguments), None)


annotations_in = by_file(read_annotations)


def annotation_file(path: Path, format: str | None) -> Annotation:
    """The one recording of a file."""
    recordings = annotations_in(path, format)
    if len(recordings) != 1:
        raise InputError(f"holds {len(recordings)} recordings, where one is expected", path)
    return next(iter(recordings.values()))()


@by_file
def _file_digest(path: Path) -> int:
    digest = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            digest = zlib.crc32(block, digest)
    return digest


def content_digest(path: Path) -> str:
    """Of a file, or of every file in a folder."""
    files = sorted(child for child in path.iterdir() if child.is_file()) if path.is_dir() else [path]
    digests = np.array([_file_digest(file) for file in files], np.uint32)
    return f"{sum(file.stat().st_size for file in files)}-{zlib.crc32(digests.data):08x}"
