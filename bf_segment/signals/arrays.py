"""`.npy` features in either orientation, and the note that says what made them."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from bf_segment.errors import InputError
from bf_segment.signals.model import PIECE_VALUES, Expected, Signals, finite_float32
from bf_segment.timeline.model import MAX_FRAMES

NOTE_VERSION = 1


def _map(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        raise InputError(f"is truncated, or not a .npy array of numbers ({error})", path) from None
    if array.ndim != 2 or not array.size:
        raise InputError(f"has shape {array.shape}; it must be frames x columns, or the transpose", path)
    return array


def array_shape(path: Path) -> tuple[int, ...]:
    return _map(path).shape


def note_path(features: Path) -> Path:
    return features.with_name(f"{features.name}.json")


def read_note(features: Path) -> dict[str, Any] | None:
    """What `extract` recorded beside a feature file, if anything."""
    path = note_path(features)
    if not path.exists():
        return None
    try:
        note = json.loads(path.read_bytes())
        if note["format_version"] > NOTE_VERSION:
            raise InputError("was written by a later bf-segment; upgrade to read it", path)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise InputError("is not the note that `extract` writes; move it away and extract again", path) from None
    return dict(note)


def open_array(path: Path, expected: Expected, time_axis: int | None = None) -> Signals:
    """The axis that is not `expected.width` long is time; `time_axis` settles a square array."""
    shape, note = array_shape(path), read_note(path)
    width = shape[1] if note else expected.width or min(shape)
    if width not in shape or width != (expected.width or width):
        raise InputError(f"has shape {shape}, but {expected.width} values a frame are expected", path)
    if shape[0] == shape[1] > 1 and time_axis is None and not note:
        raise InputError(f"is square, {shape}, so either axis could be time", path)
    transposed = not note and (time_axis == 1 if shape[0] == shape[1] else shape[0] == width)
    rows = shape[transposed]
    stride, frames = (note["stride"], note["frames"]) if note else (1, rows)
    if frames > MAX_FRAMES:
        raise InputError(f"has {frames:,} frames, past the limit of {MAX_FRAMES:,}", path)
    if math.ceil(frames / stride) != rows:
        raise InputError(f"has {rows} rows, which its note does not describe; extract it again", path)
    if note and expected.fps and not math.isclose(note["fps"], expected.fps, rel_tol=1e-4):
        raise InputError(f"was extracted at {note['fps']:g} fps, not the {expected.fps:g} expected", path)

    def pieces() -> Iterator[np.ndarray]:
        size = max(1, PIECE_VALUES // (width * stride))
        for start in range(0, rows, size):
            array = _map(path)  # mapped anew, so that what has been read leaves memory
            piece = np.array((array.T if transposed else array)[start : start + size], order="K")
            del array
            if stride > 1:  # a row stands for the frames up to the next one
                piece = piece.repeat(stride, 0)[: frames - start * stride]
            yield finite_float32(piece, path, start * stride)

    return Signals(pieces(), width, fps=note["fps"] if note else None, length=frames)
