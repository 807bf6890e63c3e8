"""A stage's layers as Triton kernels: one launch a layer each way, and one for all weight gradients.

Arrays are (N, C) with recordings packed end to end. `bounds` gives each row its recording's start and
end, so a tap that falls outside reads zero. A program owns BLOCK rows and walks over the channels in
tiles, BN outputs by BK inputs, so any C fits. No kernel changes its inputs, which lets it be autotuned.
"""

# Triton reads annotations as its own types, so only the compile-time arguments have one.
# mypy: allow-untyped-defs

import triton
import triton.language as tl


@triton.jit
def _load(array, rows, inside, columns, C: tl.constexpr):
    return tl.load(array + rows[:, None] * C + columns[None, :], inside[:, None] & (columns[None, :] < C), 0.0)


@triton.jit
def _store(array, rows, inside, columns, values, C: tl.constexpr):
    cells = array + rows[:, None] * C + columns[None, :]
    tl.store(cells, values.to(array.dtype.element_ty), inside[:, None] & (columns[None, :] < C))


@triton.jit
def _kept(seed, rows, first, threshold, C: tl.constexpr, BN: tl.constexpr):
    """Which of BN columns dropout keeps. Each Philox draw serves eight cells with 16 bits."""
    counters = rows[:, None] * tl.cdiv(C, BN) * (BN // 8) + first // 8 + tl.arange(0, BN // 8)[None, :]
    a, b, c, d = tl.randint4x(seed, counters)
    words = tl.interleave(tl.interleave(a, b), tl.interleave(c, d))
    return tl.interleave(words & 0xFFFF, (words >> 16) & 0xFFFF).to(tl.int32) >= threshold


@triton.jit
def _convolve(
    total, x, weights, offsets, taps, rows, start, end, columns,
    BACKWARD: tl.constexpr, C: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """Add `sum_k x[row + offset_k] @ W_k`, or if BACKWARD `sum_k x[row - offset_k] @ W_k^T`."""
    for turn in range(taps * tl.cdiv(C, BK)):
        tap, inputs = turn // tl.cdiv(C, BK), turn % tl.cdiv(C, BK) * BK + tl.arange(0, BK)
        if BACKWARD:
            read, cells = rows - tl.load(offsets + tap), columns[None, :] * C + inputs[:, None]
        else:
            read, cells = rows + tl.load(offsets + tap), inputs[:, None] * C + columns[None, :]
        matrix = tl.load(weights + tap * C * C + cells, (inputs[:, None] < C) & (columns[None, :] < C), 0.0)
        block = _load(x, read, (read >= start) & (read < end), inputs, C)
        total = tl.dot(block, matrix, total, input_precision=PRECISION)
    return total


@triton.jit
def _own_rows(bounds, N, first, BLOCK: tl.constexpr):
    rows = first + tl.arange(0, BLOCK).to(tl.int64)
    return rows, rows < N, tl.load(bounds + rows, rows < N, 0), tl.load(bounds + N + rows, rows < N, 0)


@triton.jit(do_not_specialize=["taps", "layer", "N", "size_class"], do_not_specialize_on_alignment=["offsets"])
def forward_layer(
    x, hidden, out, tap_w, tap_b, mix_w, mix_b, offsets, bounds, seed, taps, layer, N, size_class, threshold, scale,
    MIX: tl.constexpr, DROP: tl.constexpr, C: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    PRECISION: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """`offsets` has this layer's taps and then a 0, for the mix."""
    rows, real, start, end = _own_rows(bounds, N, tl.program_id(0) * BLOCK, BLOCK)
    if MIX:
        for first in range(0, C, BN):
            columns = first + tl.arange(0, BN)
            h = tl.zeros((BLOCK, BN), tl.float32) + tl.load(tap_b + columns, columns < C, 0.0)[None, :]
            h = _convolve(h, x, tap_w, offsets, taps, rows, start, end, columns, False, C, BK, PRECISION)
            _store(hidden, rows, real, columns, tl.where(h < 0, 0.0, h), C)  # unlike maximum, it passes NaN
        tl.debug_barrier()  # the mix reads what this program's other threads have just written
    for first in range(0, C, BN):
        columns = first + tl.arange(0, BN)
        change = tl.zeros((BLOCK, BN), tl.float32)
        if MIX:
            change += tl.load(mix_b + columns, columns < C, 0.0)[None, :]
            change = _convolve(
                change, hidden, mix_w, offsets + taps, 1, rows, start, end, columns, False, C, BK, PRECISION
            )
        else:
            change += tl.load(tap_b + columns, columns < C, 0.0)[None, :]
            change = _convolve(change, x, tap_w, offsets, taps, rows, start, end, columns, False, C, BK, PRECISION)
            change = tl.where(change < 0, 0.0, change)
        if DROP:
            change = tl.where(_kept(tl.load(seed) + layer, rows, first, threshold, C, BN), change * scale, 0.0)
        if not MIX:  # saved after dropout, so its zeros are the whole backward mask
            _store(hidden, rows, real, columns, change, C)
        _store(out, rows, real, columns, _load(x, rows, real, columns, C) + change, C)


@triton.jit(do_not_specialize=["taps", "below", "N", "size_class"], do_not_specialize_on_alignment=["offsets"])
def backward_layer(
    grad, out, d_taps_above, tap_w, offsets, hidden, d_mix, d_taps, mix_w, bounds, seed, taps, below, N, size_class,
    threshold, scale, BEGIN: tl.constexpr, MIX: tl.constexpr, DROP: tl.constexpr, C: tl.constexpr, BN: tl.constexpr,
    BK: tl.constexpr, PRECISION: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Finish a layer through its `taps`, and if BEGIN, begin the one `below` through its mix and ReLU."""
    rows, real, start, end = _own_rows(bounds, N, tl.program_id(0) * BLOCK, BLOCK)
    for first in range(0, C, BN):
        columns = first + tl.arange(0, BN)
        g = _load(grad, rows, real, columns, C).to(tl.float32)
        g = _convolve(g, d_taps_above, tap_w, offsets, taps, rows, start, end, columns, True, C, BK, PRECISION)
        _store(out, rows, real, columns, g, C)
        if BEGIN and MIX:
            if DROP:
                g = tl.where(_kept(tl.load(seed) + below, rows, first, threshold, C, BN), g * scale, 0.0)
            _store(d_mix, rows, real, columns, g, C)
        elif BEGIN:
            _store(d_taps, rows, real, columns, tl.where(_load(hidden, rows, real, columns, C) > 0, g * scale, 0.0), C)
    if BEGIN and MIX:
        tl.debug_barrier()
        for first in range(0, C, BN):
            columns = first + tl.arange(0, BN)
            g = tl.zeros((BLOCK, BN), tl.float32)
            g = _convolve(g, d_mix, mix_w, offsets + taps, 1, rows, start, end, columns, True, C, BK, PRECISION)
            _store(d_taps, rows, real, columns, tl.where(_load(hidden, rows, real, columns, C) > 0, g, 0.0), C)


@triton.jit(do_not_specialize=["N"])
def weight_gradients(
    saved,
    grads,
    partial,
    jobs,
    bounds,
    N,
    C: tl.constexpr,
    BN: tl.constexpr,
    PRECISION: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """A job is one matrix: a slab of `saved`, a slab of `grads` and an offset.

    `partial` is (splits, jobs, C + 1, C): each split's share of the matrix, and in the last row of its bias.
    """
    job, tile, split, splits = tl.program_id(0), tl.program_id(1), tl.program_id(2), tl.num_programs(2)
    saved += tl.load(jobs + 3 * job).to(tl.int64) * N * C
    grads += tl.load(jobs + 3 * job + 1).to(tl.int64) * N * C
    offset = tl.load(jobs + 3 * job + 2)
    inputs = tile // tl.cdiv(C, BN) * BN + tl.arange(0, BN)
    columns = tile % tl.cdiv(C, BN) * BN + tl.arange(0, BN)
    total, bias = tl.zeros((BN, BN), tl.float32), tl.zeros((BLOCK, BN), tl.float32)
    for first in range(split * BLOCK, N, splits * BLOCK):
        rows, real, start, end = _own_rows(bounds, N, first, BLOCK)
        x = _load(saved, rows + offset, (rows + offset >= start) & (rows + offset < end), inputs, C)
        g = _load(grads, rows, real, columns, C)
        total = tl.dot(tl.trans(x), g, total, input_precision=PRECISION)
        bias += g
    partial += (split * tl.num_programs(0) + job).to(tl.int64) * (C + 1) * C
    _store(partial, inputs, inputs < C, columns, total, C)
    tl.store(partial + C * C + columns, tl.sum(bias, 0), (columns < C) & (tile < tl.cdiv(C, BN)))
