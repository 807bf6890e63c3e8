"""The loss of `loss.py` as one Triton kernel each way. In PyTorch it is sixty small ones."""

# mypy: allow-untyped-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from bf_segment.tcn.packing import Packing

MOST_CLASSES = 512
_CELLS = 2048  # in a program's tile
_LEAST = tl.constexpr(1e-12)


@triton.jit
def _log_probabilities(logits, rows, row_stride, inside, classes, COLUMNS: tl.constexpr):
    """Zero in the columns that are no class."""
    columns = tl.arange(0, COLUMNS)[None, :]
    scores = tl.load(logits + rows[:, None] * row_stride + columns, inside[:, None] & (columns < classes), 0.0)
    scores = tl.where(columns < classes, scores.to(tl.float32), -float("inf"))
    scores -= tl.max(scores, 1)[:, None]
    return tl.where(columns < classes, scores - tl.log(tl.sum(tl.exp(scores), 1))[:, None], 0.0)


@triton.jit(do_not_specialize=["N", "stage_stride"])
def loss_terms(
    logits, targets, weights, starts, out, totals, grad, N, classes, stage_stride, row_stride, delay_stride, smoothing,
    BACKWARD: tl.constexpr, WEIGHTED: tl.constexpr, BLOCK: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """A program takes BLOCK rows of one delay and one stage.

    Forwards it writes its share of the two terms, and of what each is divided by. Backwards it reads the `totals`
    of those four, and writes the gradient of its logits.
    """
    block, delay, stage = tl.program_id(0), tl.program_id(1), tl.program_id(2).to(tl.int64)
    delays, stages = tl.num_programs(1), tl.num_programs(2)
    rows, columns = block.to(tl.int64) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, COLUMNS)[None, :]
    target = tl.load(targets + rows * delays + delay, rows < N, -1)
    continues = tl.load(starts + rows, rows < N, N) < rows
    is_pair = (target >= 0) & (tl.load(targets + (rows - 1) * delays + delay, continues, -1) >= 0)
    weight = tl.load(weights + delay * N + rows, rows < N, 0.0) if WEIGHTED else (target >= 0).to(tl.float32)

    logits += stage * stage_stride + delay * delay_stride
    log_p = _log_probabilities(logits, rows, row_stride, rows < N, classes, COLUMNS)
    change = log_p - _log_probabilities(logits, rows - 1, row_stride, continues, classes, COLUMNS)
    picked = tl.where(columns == target[:, None], weight[:, None], 0.0)
    pair_weight = tl.where(is_pair, smoothing / classes, 0.0)[:, None]
    if BACKWARD:
        d_log_p = (
            tl.where(change * change <= 16, 2 * change, 0.0) * pair_weight / tl.maximum(tl.load(totals + 3), _LEAST)
        )
        d_log_p -= picked / tl.maximum(tl.load(totals + 2), _LEAST)
        d_logits = (d_log_p - tl.exp(log_p) * tl.sum(d_log_p, 1)[:, None]) * tl.load(grad)
        cells = out + ((stage * N + rows[:, None]) * delays + delay) * classes + columns
        tl.store(cells, d_logits.to(out.dtype.element_ty), (rows[:, None] < N) & (columns < classes))
    else:
        out += 4 * ((stage * delays + delay) * tl.num_programs(0) + block)
        tl.store(out, -tl.sum(picked * log_p))
        tl.store(out + 1, tl.sum(tl.minimum(change * change, 16.0) * pair_weight))
        tl.store(out + 2, tl.sum(weight) / stages)
        tl.store(out + 3, tl.sum(is_pair.to(tl.float32)) / stages)


def _tile(classes: int) -> dict[str, int]:
    columns = triton.next_power_of_2(classes)
    return {"BLOCK": _CELLS // max(columns, 8), "COLUMNS": columns}


def _grid(logits: Tensor) -> tuple[int, int, int]:
    stages, rows, delays, classes = logits.shape
    return triton.cdiv(rows, _tile(classes)["BLOCK"]), delays, stages


def _launch(given: tuple[Any, ...], smoothing: float, out: Tensor, totals: Tensor | None, grad: Tensor | None) -> None:
    logits, _, weights, _ = given
    _, rows, _, classes = logits.shape
    sizes = rows, classes, *logits.stride()[:3]
    settings = {"BACKWARD": grad is not None, "WEIGHTED": weights is not None, "enable_fp_fusion": True}
    with torch.cuda.device_of(logits):
        loss_terms[_grid(logits)](*given, out, totals, grad, *sizes, float(smoothing), **settings, **_tile(classes))


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, smoothing: float, *given: Any) -> Tensor:
        logits = given[0]
        shares = logits.new_empty(*_grid(logits), 4, dtype=torch.float32)
        _launch(given, smoothing, shares, None, None)
        ctx.smoothing, totals = smoothing, shares.view(-1, 4).sum(0)
        ctx.save_for_backward(*given, totals)
        return (totals[:2] / totals[2:].clamp(min=_LEAST.value)).sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *given, totals = ctx.saved_tensors
        d_logits = torch.empty_like(given[0], memory_format=torch.contiguous_format)
        _launch(tuple(given), ctx.smoothing, d_logits, totals, grad)
        return None, d_logits, None, None, None


def segmentation_loss(
    logits: Tensor, targets: Tensor, packing: Packing, smoothing: float, weights: Tensor | None = None
) -> Tensor:
    logits = logits if logits.stride(3) == 1 else logits.contiguous()
    weights = None if weights is None else weights.contiguous()
    return _Loss.apply(smoothing, logits, targets.contiguous(), weights, packing.bounds[0])
