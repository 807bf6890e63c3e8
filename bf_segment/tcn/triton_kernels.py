"""A stage's layers as Triton kernels: one launch a layer each way, and one for all weight gradients.

Arrays are (N, C) with recordings packed end to end. `bounds` gives each row its recording's start and
end, so a tap that falls outside reads zero. A program owns BLOCK rows from row `top` on, and walks over the
channels in tiles, BN outputs by BK inputs, so any C fits.
"""

# Triton reads annotations as its own types, so only the compile-time arguments have one.
# mypy: allow-untyped-defs

import triton
import triton.language as tl


@triton.jit
def _cells(array, top, inside, columns, C: tl.constexpr):
    """Addresses and their mask. Only the first row's is worked out in 64 bits, which are slow."""
    rows = tl.arange(0, inside.shape[0])
    cells = array + tl.cast(top, tl.int64) * C + (rows[:, None] * C + columns[None, :])
    return cells, inside[:, None] & (columns[None, :] < C)


@triton.jit
def load_rows(array, top, inside, columns, C: tl.constexpr):
    cells, mask = _cells(array, top, inside, columns, C)
    return tl.load(cells, mask, 0.0)


@triton.jit
def store_rows(array, top, inside, columns, values, C: tl.constexpr):
    cells, mask = _cells(array, top, inside, columns, C)
    tl.store(cells, values.to(array.dtype.element_ty), mask)


@triton.jit
def _matrix(weights, inputs, columns, BACKWARD: tl.constexpr, C: tl.constexpr):
    cells = columns[None, :] * C + inputs[:, None] if BACKWARD else inputs[:, None] * C + columns[None, :]
    return tl.load(weights + cells, (inputs[:, None] < C) & (columns[None, :] < C), 0.0)


@triton.jit
def _stirred(bits):
    """MurmurHash3's mix of 32 bits."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    return (bits ^ (bits >> 13)) * 0xC2B2AE35


@triton.jit
def _dropped(values, seed, top, columns, threshold, scale):
    """A cell's draw depends on the seed and its place alone, so the backward pass draws the same again."""
    rows = (top + tl.arange(0, values.shape[0])).to(tl.uint32)
    by_row = _stirred(rows * 0x9E3779B9 + tl.load(seed).to(tl.uint32))
    draws = _stirred(by_row[:, None] + columns.to(tl.uint32)[None, :] * 0x9E3779B9)
    return tl.where((draws >> 16).to(tl.int32) >= threshold, values * scale, 0.0)


@triton.jit
def _convolve(
    total, x, weights, offsets, taps, top, start, end, columns,
    BACKWARD: tl.constexpr, C: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """Add `sum_k x[row + offset_k] @ W_k`, or if BACKWARD `sum_k x[row - offset_k] @ W_k^T`."""
    rows = top + tl.arange(0, total.shape[0])
    for turn in range(taps * tl.cdiv(C, BK)):
        tap, inputs = turn // tl.cdiv(C, BK), turn % tl.cdiv(C, BK) * BK + tl.arange(0, BK)
        offset = -tl.load(offsets + tap) if BACKWARD else tl.load(offsets + tap)
        block = load_rows(x, top + offset, (rows + offset >= start) & (rows + offset < end), inputs, C)
        matrix = _matrix(weights + tap * C * C, inputs, columns, BACKWARD, C)
        total = tl.dot(block, matrix, total, input_precision=PRECISION)
    return total


@triton.jit
def _own_rows(bounds, N, top, BLOCK: tl.constexpr):
    rows = top + tl.arange(0, BLOCK)
    return rows < N, tl.load(bounds + rows, rows < N, 0), tl.load(bounds + N + rows, rows < N, 0)


@triton.jit
def _mixed(
    held, stored, mix_w, top, real, columns,
    BACKWARD: tl.constexpr, C: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """These columns of the program's rows times the mix.

    If one tile has all channels, the rows are still `held` in registers, and the matrix fits in shared memory.
    """
    if held.shape[1] >= C and 2 * BK >= C:
        matrix = _matrix(mix_w, columns, columns, BACKWARD, C)
        total = tl.dot(held.to(matrix.dtype), matrix, input_precision=PRECISION)
    else:
        tl.debug_barrier()  # this program's other threads have just written them
        total = tl.zeros_like(held)
        for first in range(0, C, BK):
            inputs = first + tl.arange(0, BK)
            matrix = _matrix(mix_w, inputs, columns, BACKWARD, C)
            total = tl.dot(load_rows(stored, top, real, inputs, C), matrix, total, input_precision=PRECISION)
    return total


@triton.jit(do_not_specialize=["taps", "N", "threshold"], do_not_specialize_on_alignment=["seed", "offsets"])
def forward_layer(
    x, hidden, out, tap_w, tap_b, mix_w, mix_b, offsets, bounds, seed, taps, N, threshold, scale,
    MIX: tl.constexpr, DROP: tl.constexpr, C: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    PRECISION: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Write the layer's `out`, and the `hidden` values that its backward pass needs."""
    top = tl.program_id(0) * BLOCK
    real, start, end = _own_rows(bounds, N, top, BLOCK)
    h = tl.zeros((BLOCK, BN), tl.float32)
    for first in range(0, C, BN):
        columns = first + tl.arange(0, BN)
        h = _convolve(tl.zeros_like(h), x, tap_w, offsets, taps, top, start, end, columns, False, C, BK, PRECISION)
        h += tl.load(tap_b + columns, columns < C, 0.0)[None, :]
        h = tl.where(h < 0, 0.0, h)  # unlike maximum, it passes NaN
        if not MIX:
            if DROP:  # saved after dropout, its zeros are the whole backward mask
                h = _dropped(h, seed, top, columns, threshold, scale)
            store_rows(out, top, real, columns, load_rows(x, top, real, columns, C) + h, C)
        store_rows(hidden, top, real, columns, h, C)
    if MIX:
        for first in range(0, C, BN):
            columns = first + tl.arange(0, BN)
            change = _mixed(h, hidden, mix_w, top, real, columns, False, C, BK, PRECISION)
            change += tl.load(mix_b + columns, columns < C, 0.0)[None, :]
            if DROP:
                change = _dropped(change, seed, top, columns, threshold, scale)
            store_rows(out, top, real, columns, load_rows(x, top, real, columns, C) + change, C)


@triton.jit(do_not_specialize=["taps", "N", "threshold"], do_not_specialize_on_alignment=["seed", "offsets"])
def backward_layer(
    grad, out, d_taps_above, tap_w, offsets, hidden, d_mix, d_taps, mix_w, bounds, seed, taps, N, threshold, scale,
    BEGIN: tl.constexpr, MIX: tl.constexpr, DROP: tl.constexpr, C: tl.constexpr, BN: tl.constexpr,
    BK: tl.constexpr, PRECISION: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Finish a layer through its `taps`, and if BEGIN, begin the one below through its mix and ReLU."""
    top = tl.program_id(0) * BLOCK
    real, start, end = _own_rows(bounds, N, top, BLOCK)
    g = tl.zeros((BLOCK, BN), tl.float32)
    for first in range(0, C, BN):
        columns = first + tl.arange(0, BN)
        g = _convolve(
            tl.zeros_like(g), d_taps_above, tap_w, offsets, taps, top, start, end, columns, True, C, BK, PRECISION
        )
        g += load_rows(grad, top, real, columns, C)
        store_rows(out, top, real, columns, g, C)
        if BEGIN and MIX:
            if DROP:
                g = _dropped(g, seed, top, columns, threshold, scale)
            store_rows(d_mix, top, real, columns, g, C)
        elif BEGIN:
            store_rows(
                d_taps, top, real, columns, tl.where(load_rows(hidden, top, real, columns, C) > 0, g * scale, 0.0), C
            )
    if BEGIN and MIX:
        for first in range(0, C, BN):
            columns = first + tl.arange(0, BN)
            d_hidden = _mixed(g, d_mix, mix_w, top, real, columns, True, C, BK, PRECISION)
            store_rows(
                d_taps, top, real, columns, tl.where(load_rows(hidden, top, real, columns, C) > 0, d_hidden, 0.0), C
            )


@triton.jit(do_not_specialize=["slabs", "N"])
def weight_gradients(
    saved, grads, partial, jobs, slabs, bounds, N,
    C: tl.constexpr, BN: tl.constexpr, PRECISION: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """A job is one matrix: a slab of `saved`, a slab of `grads` and an offset.

    `partial` is (splits, jobs x C + slabs, C): each split's share of all matrices, and then of each slab's bias.
    """
    job, tile, split, splits = tl.program_id(0), tl.program_id(1), tl.program_id(2), tl.num_programs(2)
    saved += tl.load(jobs + 3 * job).to(tl.int64) * N * C
    slab = tl.load(jobs + 3 * job + 1)
    grads += slab.to(tl.int64) * N * C
    offset, matrices = tl.load(jobs + 3 * job + 2), tl.num_programs(0)
    first_input, columns = tile // tl.cdiv(C, BN) * BN, tile % tl.cdiv(C, BN) * BN + tl.arange(0, BN)
    inputs = first_input + tl.arange(0, BN)
    total, bias = tl.zeros((BN, BN), tl.float32), tl.zeros((BLOCK, BN), tl.float32)
    for top in range(split * BLOCK, N, splits * BLOCK):
        real, start, end = _own_rows(bounds, N, top, BLOCK)
        read = top + offset + tl.arange(0, BLOCK)
        x = load_rows(saved, top + offset, (read >= start) & (read < end), inputs, C)
        g = load_rows(grads, top, real, columns, C)
        total = tl.dot(tl.trans(x), g, total, input_precision=PRECISION)
        bias += g
    partial += split.to(tl.int64) * (matrices * C + slabs) * C
    store_rows(partial, job * C + first_input, inputs < C, columns, total, C)
    is_first = (first_input == 0) & (slab != tl.load(jobs + 3 * job - 2, job > 0, -1))  # of the programs with this slab
    tl.store(partial + (matrices * C + slab) * C + columns, tl.sum(bias, 0), columns < tl.where(is_first, C, 0))
