"""Runs a stage with the Triton kernels. It never waits for the GPU, so a CUDA graph can record it."""

from functools import cache
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from bf_segment.tcn import triton_kernels as kernels
from bf_segment.tcn.packing import Layers, Packing, dropout_threshold
from bf_segment.tcn.plan import StagePlan
from bf_segment.tcn.precision import allows_tf32

LAYER_LAUNCH = {"BLOCK": 64, "num_warps": 4, "num_stages": 3}
_WEIGHT_PROGRAMS = 512  # enough to fill the largest GPUs a few times over


class _Tables(NamedTuple):
    offsets: list[Tensor]  # each layer's
    jobs: Tensor


@cache
def _tables(plan: StagePlan, device: torch.device) -> _Tables:
    """Slab `layer` holds that layer's input, or its taps' gradient; later slabs hold the same for the mixes."""
    layers = len(plan.offsets)
    jobs = [(layer, layer, offset) for layer, own in enumerate(plan.offsets) for offset in own]
    jobs += [] if plan.dual else [(layers + layer, layers + layer, 0) for layer in range(layers)]

    def table(values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.int32, device=device)

    return _Tables(list(map(table, plan.offsets)), table(jobs))


def weight_launch(dtype: torch.dtype) -> dict[str, int]:
    return {"BLOCK": 128 // dtype.itemsize, "num_warps": 8, "num_stages": 2}


def tile_sizes(channels: int, dtype: torch.dtype) -> dict[str, int]:
    padded = max(16, triton.next_power_of_2(channels))
    return {"C": channels, "BN": min(padded, 128), "BK": min(padded, 128 // dtype.itemsize)}


def product_precision(dtype: torch.dtype) -> str:
    """TF32 trains, as it does in nn.Conv1d. Predictions must agree with the other back ends to 1e-4."""
    if dtype != torch.float32 or not allows_tf32():
        return "ieee"
    return "tf32" if torch.is_grad_enabled() else "tf32x3"


def _shared(x: Tensor, plan: StagePlan, packing: Packing, dropout: float) -> dict[str, Any]:
    """The arguments that all of a stage's launches have in common."""
    return {
        "bounds": packing.bounds,
        **LAYER_LAUNCH,
        "N": len(x),
        "threshold": dropout_threshold(dropout),
        "scale": 1 / (1 - dropout),
        "MIX": not plan.dual,
        "DROP": dropout > 0,
        "PRECISION": product_precision(x.dtype),
        "enable_fp_fusion": True,
        **tile_sizes(x.shape[1], x.dtype),
    }


def _grid(meta: dict[str, Any]) -> tuple[int]:
    return (triton.cdiv(meta["N"], meta["BLOCK"]),)


def _forward(
    states: list[Tensor], hidden: list[Tensor], layers: Layers, plan: StagePlan, shared: dict[str, Any], seeds: Tensor
) -> Tensor:
    offsets, taps, tap_bias = _tables(plan, states[0].device).offsets, layers.taps, layers.tap_bias.unbind()
    mix, mix_bias = (
        (taps if layers.mix is None else layers.mix),
        (layers.tap_bias if layers.mix_bias is None else layers.mix_bias),
    )
    for layer, own in enumerate(plan.offsets):
        weights = taps[plan.first_taps[layer]], tap_bias[layer], mix[layer], mix_bias[layer]
        kernels.forward_layer[_grid](
            states[layer],
            hidden[layer],
            states[layer + 1],
            *weights,
            offsets[layer],
            taps=len(own),
            seed=seeds[layer],
            **shared,
        )
    return states[len(plan.offsets)]


def _in_precision(layers: Layers, dtype: torch.dtype) -> Layers:
    """Matrices in the activations' precision; biases stay float32."""
    cast: list[Any] = [w if w is None else w.to(dtype if w.ndim == 3 else w.dtype).contiguous() for w in layers]
    return Layers(*cast)


def _weight_gradients(saved: Tensor, grads: Tensor, jobs: Tensor, shared: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """A matrix for each job, and a bias for each slab of `grads`."""
    (slabs, rows, channels), launch = grads.shape, weight_launch(grads.dtype)
    tiles, matrix_rows = triton.cdiv(channels, shared["BN"]) ** 2, len(jobs) * channels
    splits = max(1, min(_WEIGHT_PROGRAMS // (len(jobs) * tiles), rows // (4 * launch["BLOCK"])))
    partial = grads.new_empty(splits, matrix_rows + slabs, channels, dtype=torch.float32)
    settings = {key: shared[key] for key in ("bounds", "N", "C", "BN", "PRECISION", "enable_fp_fusion")}
    kernels.weight_gradients[len(jobs), tiles, splits](saved, grads, partial, jobs, slabs, **launch, **settings)
    matrices, biases = partial.sum(0).split([matrix_rows, slabs])
    return matrices.view(-1, channels, channels), biases


class _Stage(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: StagePlan, shared: dict[str, Any], seeds: Tensor, x: Tensor, *weights: Any) -> Tensor:
        count, layers = len(plan.offsets), _in_precision(Layers(*weights), x.dtype)
        saved = x.new_empty(2 * count, *x.shape)  # every layer's input, then every layer's hidden values
        saved[0] = x
        ctx.save_for_backward(saved, layers.taps, layers.mix)
        ctx.plan, ctx.shared, ctx.seeds = plan, shared, seeds
        return _forward([*saved[:count], torch.empty_like(x)], [*saved[count:]], layers, plan, shared, seeds)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (saved, taps, mix), plan, shared = ctx.saved_tensors, ctx.plan, ctx.shared
        count, tables = len(plan.offsets), _tables(plan, grad.device)
        grads, spare = (
            saved.new_empty(count * (1 if mix is None else 2), *grad.shape),
            saved.new_empty(2, *grad.shape),
        )
        grad = grad.contiguous()
        for above in range(count, -1, -1):
            # There is no layer above the last nor below the first: those launches get a stand-in, unread.
            finished, below, out = min(above, count - 1), max(above - 1, 0), spare[above % 2]
            finish = grads[finished], taps[plan.first_taps[finished]], tables.offsets[finished]
            begin = (saved[count + below], grads[below - count], grads[below], (taps if mix is None else mix)[below])
            tap_count = len(plan.offsets[above]) if above < count else 0
            kernels.backward_layer[_grid](
                grad, out, *finish, *begin, taps=tap_count, seed=ctx.seeds[below], BEGIN=above > 0, **shared
            )
            grad = out

        matrices, biases = _weight_gradients(saved, grads, tables.jobs, shared)
        of_mix = (None, None) if mix is None else (matrices[len(taps) :], biases[count:])
        return None, None, None, grad, matrices[: len(taps)], biases[:count], *of_mix


def run_stage(x: Tensor, layers: Layers, plan: StagePlan, packing: Packing, dropout: float) -> Tensor:
    """(N, C) to (N, C), in the precision of `x`."""
    x, shared = x.contiguous(), _shared(x, plan, packing, dropout)
    # A tensor, not numbers, so that a replayed graph draws anew.
    seeds = x.new_empty(len(plan.offsets), dtype=torch.int32)
    seeds = seeds.random_() if dropout else seeds
    with torch.cuda.device_of(x):
        if torch.is_grad_enabled():
            return _Stage.apply(plan, shared, seeds, x, *layers)
        *turns, hidden = x.new_empty(3, *x.shape)
        count = len(plan.offsets)
        return _forward([x, *turns * count], [hidden] * count, _in_precision(layers, x.dtype), plan, shared, seeds)
