"""A stage as matrix products on shifted slices: no padding, no gathers, and a backward pass by hand."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from bf_segment.tcn.packing import Layers, Packing, dropout_threshold
from bf_segment.tcn.plan import StagePlan


def _reads(plan: StagePlan, layer: int, packing: Packing) -> Iterator[tuple[int, slice, slice]]:
    """For each tap and recording: the tap, the rows that it adds to, and the rows that it reads."""
    for tap, offset in enumerate(plan.offsets[layer], plan.first_taps[layer]):
        for start, end in packing.spans:
            first, last = max(start, start - offset), min(end, end - offset)
            if first < last:
                yield tap, slice(first, last), slice(first + offset, last + offset)


def _kept(like: Tensor, dropout: float) -> Tensor:
    """A dropout mask from 16 random bits a cell, several times cheaper on a CPU than `bernoulli_`."""
    words = torch.empty(-(-like.numel() // 4), dtype=torch.int64, device=like.device)
    draws = words.random_(-(2**63), None).view(torch.int16)[: like.numel()].view(like.shape)
    return draws.ge_(dropout_threshold(dropout) - 2**15).to(torch.uint8)


def _forward(
    x: Tensor, layers: Layers, plan: StagePlan, packing: Packing, dropout: float, tape: list[Any] | None
) -> Tensor:
    taps = layers.taps.unbind()
    for layer in range(len(plan.offsets)):
        hidden = layers.tap_bias[layer].expand_as(x).clone(memory_format=torch.contiguous_format)
        for tap, rows, read in _reads(plan, layer, packing):
            hidden[rows].addmm_(x[read], taps[tap])
        change = hidden.relu_()
        if layers.mix is not None and layers.mix_bias is not None:
            change = torch.addmm(layers.mix_bias[layer], hidden, layers.mix[layer])
        kept = _kept(x, dropout) if dropout else None
        if kept is not None:
            change.mul_(kept)
        if tape is not None:  # without a mix `hidden` has been masked, so its zeros tell the rest
            tape += [x, hidden, None if plan.dual else kept]
        spare = None if tape is not None and plan.dual else change
        x = torch.add(x, change, alpha=1 / (1 - dropout), out=spare)
    return x


class _Stage(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, plan: StagePlan, packing: Packing, dropout: float, x: Tensor, *layers: Any
    ) -> Tensor:
        tape: list[Any] = []
        out = _forward(x, Layers(*layers), plan, packing, dropout, tape)
        ctx.save_for_backward(*layers, *tape)
        ctx.settings = plan, packing, dropout
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        plan, packing, dropout = ctx.settings
        saved = ctx.saved_tensors
        (taps, _, mix, _), tape = saved[:4], saved[4:]
        grads: list[Any] = [None if weight is None else torch.zeros_like(weight) for weight in saved[:4]]
        d_taps, d_tap_bias, d_mix, d_mix_bias = grads
        grad, scale = grad.clone(memory_format=torch.contiguous_format), 1 / (1 - dropout)
        for layer in reversed(range(len(plan.offsets))):
            x, hidden, kept = tape[3 * layer : 3 * layer + 3]
            inner = grad if kept is None else grad * kept
            if mix is not None:
                d_mix[layer].addmm_(hidden.T, inner, alpha=scale)
                d_mix_bias[layer] = inner.sum(0) * scale
                inner = inner @ mix[layer].T
            inner = torch.ops.aten.threshold_backward(inner, hidden, 0)
            d_tap_bias[layer] = inner.sum(0) * scale
            for tap, rows, read in _reads(plan, layer, packing):
                d_taps[tap].addmm_(x[read].T, inner[rows], alpha=scale)
                grad[read].addmm_(inner[rows], taps[tap].T, alpha=scale)
        return None, None, None, grad, *grads


def run_stage(x: Tensor, layers: Layers, plan: StagePlan, packing: Packing, dropout: float) -> Tensor:
    """(N, C) to (N, C), in the precision of `x`."""
    cast: list[Any] = [None if weight is None else weight.to(x.dtype) for weight in layers]
    with torch.autocast(x.device.type, enabled=False):
        if torch.is_grad_enabled():
            return _Stage.apply(plan, packing, dropout, x, *cast)
        return _forward(x, Layers(*cast), plan, packing, dropout, tape=None)
