"""A stage as matrix products on shifted slices: no padding, no gathers, and a backward pass by hand."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from bf_segment.tcn.packing import Layers, Packing, dropout_threshold
from bf_segment.tcn.plan import StagePlan

_TILE_CELLS = 2**17  # on a CPU, a layer goes through rows in tiles small enough to stay in cache


def _tiles(x: Tensor, packing: Packing) -> Iterator[tuple[slice, int, int]]:
    """Runs of rows, each with its recording's start and end."""
    for start, end in packing.spans:
        count = 1 if x.is_cuda else -(-(end - start) * x.shape[1] // _TILE_CELLS)
        size = -(-(end - start) // count)
        for first in range(start, end, size):
            yield slice(first, min(first + size, end)), start, end


def _reads(plan: StagePlan, layer: int, tile: slice, start: int, end: int) -> Iterator[tuple[int, slice, slice]]:
    """For each tap: the tap, the rows of the tile that it adds to, and the rows of the input that it reads."""
    for tap, offset in enumerate(plan.offsets[layer], plan.first_taps[layer]):
        first, last = max(tile.start, start - offset), min(tile.stop, end - offset)
        if first < last:
            yield tap, slice(first - tile.start, last - tile.start), slice(first + offset, last + offset)


def _kept(like: Tensor, dropout: float) -> Tensor:
    """A dropout mask from 16 random bits a cell, several times cheaper on a CPU than `bernoulli_`."""
    words = torch.empty(-(-like.numel() // 4), dtype=torch.int64, device=like.device)
    draws = words.random_(-(2**63), None).view(torch.int16)[: like.numel()].view(like.shape)
    return draws.ge_(dropout_threshold(dropout) - 2**15).to(torch.uint8)


def _forward(
    x: Tensor, layers: Layers, plan: StagePlan, packing: Packing, dropout: float, tape: list[Any] | None
) -> Tensor:
    taps, tiles = layers.taps.unbind(), list(_tiles(x, packing))
    for layer, (bias, mix, mix_bias) in enumerate(_by_layer(layers.tap_bias, layers.mix, layers.mix_bias)):
        out = torch.empty_like(x)
        for tile, start, end in tiles:
            hidden = bias.expand(tile.stop - tile.start, -1).clone(memory_format=torch.contiguous_format)
            for tap, rows, read in _reads(plan, layer, tile, start, end):
                hidden[rows].addmm_(x[read], taps[tap])
            change = hidden.relu_() if mix is None else torch.addmm(mix_bias, hidden.relu_(), mix)
            kept = _kept(change, dropout) if dropout else None
            torch.add(x[tile], change if kept is None else change.mul_(kept), alpha=1 / (1 - dropout), out=out[tile])
            if tape is not None:  # without a mix `hidden` has been masked, so its zeros tell the rest
                tape += [x, hidden, None if mix is None else kept]
        x = out
    return x


def _by_layer(*weights: Any) -> list[tuple[Any, ...]]:
    return list(
        zip(*([None] * len(weights[0]) if weight is None else weight.unbind() for weight in weights), strict=True)
    )


class _Stage(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: StagePlan, packing: Packing, dropout: float, x: Tensor, *layers: Any) -> Tensor:
        tape: list[Any] = []
        out = _forward(x, Layers(*layers), plan, packing, dropout, tape)
        ctx.save_for_backward(*layers, *tape)
        ctx.settings = plan, packing, dropout
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        plan, packing, dropout = ctx.settings
        saved = ctx.saved_tensors
        (taps, _, mixes, _), tape = saved[:4], saved[4:]
        grads: list[Any] = [None if weight is None else torch.zeros_like(weight) for weight in saved[:4]]
        d_taps, d_tap_bias, d_mixes, d_mix_biases = grads
        scale, tiles, by_layer = (
            1 / (1 - dropout),
            list(_tiles(grad, packing)),
            _by_layer(d_tap_bias, mixes, d_mixes, d_mix_biases),
        )
        taps, d_taps = taps.unbind(), d_taps.unbind()
        for layer, (d_bias, mix, d_mix, d_mix_bias) in reversed(list(enumerate(by_layer))):
            above, grad = grad, grad.clone(memory_format=torch.contiguous_format)
            for index, (tile, start, end) in enumerate(tiles, layer * len(tiles)):
                x, hidden, kept = tape[3 * index : 3 * index + 3]
                inner = above[tile] if kept is None else above[tile] * kept
                if mix is not None:
                    d_mix.addmm_(hidden.T, inner, alpha=scale)
                    d_mix_bias.add_(inner.sum(0), alpha=scale)
                    inner = inner @ mix.T
                inner = torch.ops.aten.threshold_backward(inner, hidden, 0)
                d_bias.add_(inner.sum(0), alpha=scale)
                for tap, rows, read in _reads(plan, layer, tile, start, end):
                    own = inner[rows]
                    d_taps[tap].addmm_(x[read].T, own, alpha=scale)
                    grad[read].addmm_(own, taps[tap].T, alpha=scale)
        return None, None, None, grad, *grads


def run_stage(x: Tensor, layers: Layers, plan: StagePlan, packing: Packing, dropout: float) -> Tensor:
    """(N, C) to (N, C), in the precision of `x`."""
    cast: list[Any] = [None if weight is None else weight.to(x.dtype) for weight in layers]
    with torch.autocast(x.device.type, enabled=False):
        if torch.is_grad_enabled():
            return _Stage.apply(plan, packing, dropout, x, *cast)
        return _forward(x, Layers(*cast), plan, packing, dropout, tape=None)
