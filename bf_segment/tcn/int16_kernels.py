"""One layer's passes in 16-bit integers, in Numba. Each takes a block of rows through all its steps while in cache.

Only the factors of products are rounded. Sums, the residual stream and the gradients are float32.
"""

from typing import NamedTuple

import numpy as np

from bf_segment.int16.products import (
    Columns,
    Rows,
    add_product,
    add_transposed_product,
    compiled,
    fill_rows,
    round_columns,
    round_rows,
)

BLOCK = 128  # rows
_KEPT, _ACTIVE = 1, 2  # a cell's gates: dropout let it through, and ReLU did
_ZERO = np.float32(0)


class Layer(NamedTuple):
    """In the backward pass its offsets are negated, and its matrices transposed."""

    offsets: np.ndarray
    taps: Columns  # a matrix for each offset
    tap_bias: np.ndarray
    mix: Columns  # one matrix, or none
    mix_bias: np.ndarray


class Tape(NamedTuple):
    """What the backward pass needs of a layer, with a matrix for each block. It is empty in prediction."""

    inputs: Columns
    hidden: Columns  # empty without a mix
    gates: np.ndarray  # (rows, channels)


class Gradients(NamedTuple):
    taps: np.ndarray
    tap_bias: np.ndarray
    mix: np.ndarray
    mix_bias: np.ndarray


class Scratch(NamedTuple):
    """One thread's room for a block."""

    hidden: np.ndarray
    change: np.ndarray
    rows: Rows
    columns: Columns


@compiled
def _pick(picked: np.ndarray, first: int, offset: int, bounds: np.ndarray) -> bool:
    """The rows at this offset from a block's, with the row of zeros for those outside their recording.

    Says whether any is inside. On short recordings, the furthest taps often have none.
    """
    any_inside = False
    for row in range(BLOCK):
        wanted = first + row + offset
        is_inside = bounds[0, first + row] <= wanted < bounds[1, first + row]
        picked[row] = wanted if is_inside else bounds.shape[1]
        any_inside |= is_inside
    return any_inside


@compiled
def _add_rows(total: np.ndarray, block: np.ndarray) -> None:
    for row in range(BLOCK):
        for column in range(len(total)):
            total[column] += block[row, column]


@compiled
def _stirred(bits: np.uint32, shift: int, factor: int) -> np.uint32:
    """Cut back to 32 bits at each step, or Numba would compute in 64, at a third of the speed."""
    return np.uint32(np.uint32(bits ^ np.uint32(bits >> shift)) * factor)


@compiled
def _drop(change: np.ndarray, hidden: np.ndarray, gates: np.ndarray, seed: int, threshold: int, gain: float) -> None:
    """A cell's draw is MurmurHash3's mix of the seed and its place, and so does not depend on the threads."""
    changes, values, cells = change.reshape(-1), hidden.reshape(-1), gates.reshape(-1)
    counter = np.uint32(seed)
    for cell in range(len(cells)):
        counter = np.uint32(counter + 0x9E3779B9)
        draw = _stirred(_stirred(counter, 16, 0x85EBCA6B), 13, 0xC2B2AE35)
        is_kept = np.uint32(draw >> 16) >= np.uint16(threshold)
        cells[cell] = (_KEPT if is_kept else 0) | (_ACTIVE if values[cell] > 0 else 0)
    for cell in range(len(cells)):
        changes[cell] *= np.float32(gain) if cells[cell] & _KEPT else _ZERO


@compiled
def _through_gate(out: np.ndarray, block: np.ndarray, gates: np.ndarray, gate: int | np.int64, gain: float) -> None:
    results, values, cells = out.reshape(-1), block.reshape(-1), gates.reshape(-1)
    for cell in range(len(cells)):
        results[cell] = values[cell] * (np.float32(gain) if cells[cell] & np.uint8(gate) else _ZERO)


@compiled
def forward(
    first_block: int,
    end_block: int,
    scratch: Scratch,
    layer: Layer,
    bounds: np.ndarray,
    x: np.ndarray,
    rounded: Rows,
    next_rounded: Rows,
    tape: Tape,
    seeds: np.ndarray,
    threshold: int,
    gain: float,
) -> None:
    """Add the layer's change to `x`, which `rounded` holds too, and round the result for the next layer."""
    picked, in_order = np.empty(BLOCK, np.int64), np.arange(BLOCK)
    hidden, has_mix = scratch.hidden, len(layer.mix.pairs) > 0
    change = scratch.change if has_mix else hidden
    hidden_cells, change_cells = hidden.reshape(-1), change.reshape(-1)
    for block in range(first_block, end_block):
        first = block * BLOCK
        stream = x[first : first + BLOCK]
        fill_rows(hidden, layer.tap_bias)
        for tap in range(len(layer.offsets)):
            if _pick(picked, first, layer.offsets[tap], bounds):
                add_product(hidden, rounded, picked, layer.taps, tap)
        for cell in range(len(hidden_cells)):
            hidden_cells[cell] = _ZERO if hidden_cells[cell] < 0 else hidden_cells[cell]  # unlike max, it keeps NaN
        if has_mix:
            fill_rows(change, layer.mix_bias)
            round_rows(hidden, scratch.rows, np.int64(0))
            add_product(change, scratch.rows, in_order, layer.mix, np.int64(0))
        if len(tape.gates):
            round_columns(stream, in_order, tape.inputs, block)
            if has_mix:
                round_columns(hidden, in_order, tape.hidden, block)
            _drop(change, hidden, tape.gates[first : first + BLOCK], seeds[block], threshold, gain)
        stream_cells = stream.reshape(-1)
        for cell in range(len(stream_cells)):
            stream_cells[cell] += change_cells[cell]
        round_rows(stream, next_rounded, first)


@compiled
def backward_to_sums(
    first_block: int,
    end_block: int,
    scratch: Scratch,
    found: Gradients,
    layer: Layer,
    tape: Tape,
    grad: np.ndarray,
    d_sums: np.ndarray,
    rounded: Rows,
    gain: float,
) -> None:
    """From the gradient of the layer's output to that of its taps' sum, in `d_sums` and in `rounded`."""
    in_order, zeros, only = np.arange(BLOCK), np.zeros_like(layer.tap_bias), np.int64(0)
    for block in range(first_block, end_block):
        first = block * BLOCK
        gates, d_hidden = tape.gates[first : first + BLOCK], scratch.change
        _through_gate(scratch.change, grad[first : first + BLOCK], gates, np.int64(_KEPT), gain)
        if len(layer.mix.pairs):
            _add_rows(found.mix_bias, scratch.change)
            round_columns(scratch.change, in_order, scratch.columns, only)
            add_transposed_product(found.mix, tape.hidden, block, scratch.columns, only)
            d_hidden = scratch.hidden
            fill_rows(d_hidden, zeros)
            round_rows(scratch.change, scratch.rows, only)
            add_product(d_hidden, scratch.rows, in_order, layer.mix, only)
        d_sum = d_sums[first : first + BLOCK]
        _through_gate(d_sum, d_hidden, gates, np.int64(_ACTIVE), 1.0)
        _add_rows(found.tap_bias, d_sum)
        round_rows(d_sum, rounded, first)


@compiled
def backward_through_taps(
    first_block: int,
    end_block: int,
    scratch: Scratch,
    found: Gradients,
    layer: Layer,
    tape: Tape,
    grad: np.ndarray,
    d_sums: np.ndarray,
    rounded: Rows,
    bounds: np.ndarray,
) -> None:
    """Make `grad` the gradient of the layer's input. It reads other blocks' `d_sums`, so all must be there."""
    picked, only = np.empty(BLOCK, np.int64), np.int64(0)
    for block in range(first_block, end_block):
        first = block * BLOCK
        for tap in range(len(layer.offsets)):
            if _pick(picked, first, layer.offsets[tap], bounds):
                round_columns(d_sums, picked, scratch.columns, only)
                add_transposed_product(found.taps[tap], tape.inputs, block, scratch.columns, only)
                add_product(grad[first : first + BLOCK], rounded, picked, layer.taps, tap)
