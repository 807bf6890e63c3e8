"""Rounding matrices to 16-bit integers, and multiplying them.

Each row of the left factor and each column of the right one has a scale of its own, which gives it a Euclidean
length just under 2^15. So by Cauchy and Schwarz no sum overflows 32 bits, and a row of 128 values is rounded by
about 1e-4 of its length: less than in a GPU's TF32, and a sixteenth as much as in bfloat16. A row's result depends
on no other row, and a NaN in it reaches the result through its scale.

Widths are multiples of `TILE_COLUMNS`, and counts of rows are multiples of `TILE_ROWS`.
"""

import math
from typing import NamedTuple

import numpy as np

from bf_segment.compiled import compiler
from bf_segment.int16.tile import TILE_COLUMNS, TILE_ROWS, add_tile

compiled = compiler(nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})

_LENGTH = np.float32(32_760)
_LEAST_SQUARE = np.float32(1e-30)  # keeps the scale of a row of zeros finite
_CACHED_PAIRS = 64  # so much of a panel stays in the first-level cache
_CACHE_LINE = 64

type Index = int | np.int64  # Numba would compile a function anew for each plain constant


class Rows(NamedTuple):
    pairs: np.ndarray  # (rows, width / 2)
    scales: np.ndarray  # (rows,)


class Columns(NamedTuple):
    """Several matrices of one shape, each cut into panels of `TILE_COLUMNS` columns."""

    pairs: np.ndarray  # (matrices, panels, rows / 2, TILE_COLUMNS)
    scales: np.ndarray  # (matrices, width)


def rounded_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


def empty_rows(count: int, width: int) -> Rows:
    """With one more row, of zeros, to be picked for all that lies outside."""
    rows = Rows(aligned((count + 1, width // 2), np.int32), np.empty(count + 1, np.float32))
    rows.pairs[count] = rows.scales[count] = 0
    return rows


def empty_columns(matrices: int, rows: int, width: int) -> Columns:
    pairs = aligned((matrices, width // TILE_COLUMNS, rows // 2, TILE_COLUMNS), np.int32)
    return Columns(pairs, np.empty((matrices, width), np.float32))


def as_columns(matrices: np.ndarray) -> Columns:
    """Of (matrices, rows, width) float32."""
    columns = empty_columns(*matrices.shape)
    _round_each(np.ascontiguousarray(matrices), columns)
    return columns


@compiled
def _round_each(matrices: np.ndarray, into: Columns) -> None:
    every_row = np.arange(matrices.shape[1])
    for index in range(len(matrices)):
        round_columns(matrices[index], every_row, into, index)


@compiled
def _squares_to_gains(squares: np.ndarray, scales: np.ndarray) -> None:
    """Replace each squared length by the factor that gives `_LENGTH`, and write the scale that undoes it."""
    for index in range(len(squares)):
        squares[index] = _LENGTH / np.sqrt(squares[index] + _LEAST_SQUARE)
        scales[index] = np.float32(1) / squares[index]


@compiled
def round_rows(matrix: np.ndarray, into: Rows, first: Index) -> None:
    """Write the rows of `matrix` from row `first` on."""
    values, width = into.pairs[first:].view(np.int16), matrix.shape[1]
    gains = np.empty(len(matrix), np.float32)
    for row in range(len(matrix)):
        square = np.float32(0)
        for column in range(width):
            square += matrix[row, column] * matrix[row, column]
        gains[row] = square
    _squares_to_gains(gains, into.scales[first:])
    for row in range(len(matrix)):
        gain = gains[row]
        for column in range(width):
            values[row, column] = np.int16(np.rint(matrix[row, column] * gain))


@compiled
def round_columns(matrix: np.ndarray, picked: np.ndarray, into: Columns, index: Index) -> None:
    """Write `matrix[picked]` as matrix number `index`."""
    pairs, gains = into.pairs[index], np.zeros(matrix.shape[1], np.float32)
    for pair in range(len(picked) // 2):
        even, odd = matrix[picked[2 * pair]], matrix[picked[2 * pair + 1]]
        for column in range(len(gains)):
            gains[column] += even[column] * even[column] + odd[column] * odd[column]
    _squares_to_gains(gains, into.scales[index])
    for pair in range(len(picked) // 2):
        even, odd = matrix[picked[2 * pair]], matrix[picked[2 * pair + 1]]
        for panel in range(len(pairs)):
            for place in range(pairs.shape[2]):
                source = np.uint64(panel * TILE_COLUMNS + place)
                low = np.int32(np.rint(even[source] * gains[source]))
                high = np.int32(np.rint(odd[source] * gains[source]))
                pairs[panel, pair, place] = (high << 16) | (low & 0xFFFF)


@compiled
def fill_rows(out: np.ndarray, bias: np.ndarray) -> None:
    """What products are then added to. Numba's `out[:] = bias` is several times slower."""
    for row in range(len(out)):
        for column in range(len(bias)):
            out[row, column] = bias[column]


@compiled
def _add_product(
    out: np.ndarray, left: np.ndarray, starts: np.ndarray, step: Index, scales: np.ndarray, right: Columns, index: Index
) -> None:
    _, panels, pairs, _ = right.pairs.shape
    for first_pair in range(0, pairs, _CACHED_PAIRS):
        count, left_pairs = min(_CACHED_PAIRS, pairs - first_pair), left[first_pair * step :]
        for panel in range(panels):
            column = panel * TILE_COLUMNS
            right_pairs, right_scales = right.pairs[index, panel, first_pair], right.scales[index, column:]
            for row in range(0, len(out), TILE_ROWS):
                tile = out[row, column:]
                add_tile(
                    tile, out.shape[1], left_pairs, starts[row:], step, scales[row:], right_pairs, right_scales, count
                )


@compiled
def add_product(out: np.ndarray, left: Rows, picked: np.ndarray, right: Columns, index: Index) -> None:
    """`out += left[picked] @ right[index]`."""
    starts, scales = np.empty(len(out), np.int64), np.empty(len(out), np.float32)
    for row in range(len(out)):
        starts[row], scales[row] = picked[row] * left.pairs.shape[1], left.scales[picked[row]]
    _add_product(out, left.pairs.reshape(-1), starts, np.int64(1), scales, right, index)


@compiled
def add_transposed_product(out: np.ndarray, left: Columns, left_index: Index, right: Columns, index: Index) -> None:
    """`out += left[left_index].T @ right[index]`."""
    starts, panel_size = np.empty(len(out), np.int64), left.pairs.shape[2] * TILE_COLUMNS
    for row in range(len(out)):
        starts[row] = row // TILE_COLUMNS * panel_size + row % TILE_COLUMNS
    left_pairs = left.pairs[left_index].reshape(-1)
    _add_product(out, left_pairs, starts, np.int64(TILE_COLUMNS), left.scales[left_index], right, index)
