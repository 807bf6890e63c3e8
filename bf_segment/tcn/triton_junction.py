"""From one stage to the next as one Triton kernel each way: the exit, each track's softmax, and the next entry.

In PyTorch these are thirty small kernels. A program owns BLOCK rows with all their channels and scores, so there
is a limit to both.
"""

# mypy: allow-untyped-defs

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from bf_segment.tcn.triton_backend import product_precision
from bf_segment.tcn.triton_kernels import load_rows, store_rows

MOST_CHANNELS, MOST_SCORES = 128, 64
BLOCK_ROWS = 64


@triton.jit
def _product(left, right, like, PRECISION: tl.constexpr):
    """In the precision of the array `like`."""
    return tl.dot(left.to(like.dtype.element_ty), right.to(like.dtype.element_ty), input_precision=PRECISION)


@triton.jit
def _softmax(logits, track_of, tracks):
    p = tl.zeros_like(logits)
    for track in range(tracks):
        scores = tl.where(track_of == track, logits, -float("inf"))
        odds = tl.exp(scores - tl.max(scores, 1)[:, None])
        p += odds / tl.sum(odds, 1)[:, None]
    return p


@triton.jit(do_not_specialize=["N", "tracks"])
def forward_junction(
    x, exit_w, exit_b, entry_w, entry_b, logits, next_x, score_tracks, tracks, N,
    C: tl.constexpr, K: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Without an entry, it stops at the logits."""
    top, channels, scores = tl.program_id(0) * BLOCK, tl.arange(0, BN), tl.arange(0, BK)
    real = top + tl.arange(0, BLOCK) < N
    matrix = tl.trans(load_rows(exit_w, 0, scores < K, channels, C))
    found = _product(load_rows(x, top, real, channels, C), matrix, x, PRECISION)
    found += tl.load(exit_b + scores, scores < K, 0.0)[None, :]
    store_rows(logits, top, real, scores, found, K)
    if entry_w is not None:
        p = _softmax(found, tl.load(score_tracks + scores, scores < K, -1)[None, :], tracks)
        entered = _product(p, tl.trans(load_rows(entry_w, 0, channels < C, scores, K)), x, PRECISION)
        store_rows(next_x, top, real, channels, entered + tl.load(entry_b + channels, channels < C, 0.0)[None, :], C)


@triton.jit(do_not_specialize=["N", "tracks"])
def backward_junction(
    x, exit_w, entry_w, logits, d_logits, d_next_x, d_x, shares, score_tracks, tracks, N,
    C: tl.constexpr, K: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """A row of `shares` is one program's part of the gradients of both weights, the entry's bias and the exit's."""
    top, channels, scores = tl.program_id(0) * BLOCK, tl.arange(0, BN), tl.arange(0, BK)
    real = top + tl.arange(0, BLOCK) < N
    shares += tl.program_id(0).to(tl.int64) * (2 * K * C + C + K)
    d_found = load_rows(d_logits, top, real, scores, K)
    if entry_w is not None:
        track_of = tl.load(score_tracks + scores, scores < K, -1)[None, :]
        p = _softmax(load_rows(logits, top, real, scores, K), track_of, tracks)
        d_entered = load_rows(d_next_x, top, real, channels, C)
        store_rows(shares + K * C, 0, channels < C, scores, _product(tl.trans(d_entered), p, x, PRECISION), K)
        tl.store(shares + 2 * K * C + channels, tl.sum(d_entered.to(tl.float32), 0), channels < C)
        weighed = p * _product(d_entered, load_rows(entry_w, 0, channels < C, scores, K), x, PRECISION)
        d_found += weighed
        for track in range(tracks):
            d_found -= (
                tl.where(track_of == track, p, 0.0) * tl.sum(tl.where(track_of == track, weighed, 0.0), 1)[:, None]
            )
    matrix = load_rows(exit_w, 0, scores < K, channels, C)
    store_rows(d_x, top, real, channels, _product(d_found, matrix, x, PRECISION), C)
    d_matrix = _product(tl.trans(load_rows(x, top, real, channels, C)), d_found, x, PRECISION)
    store_rows(shares, 0, scores < K, channels, tl.trans(d_matrix), C)
    tl.store(shares + 2 * K * C + C + scores, tl.sum(d_found, 0), scores < K)


@cache
def _score_tracks(class_counts: tuple[int, ...], device: torch.device) -> Tensor:
    tracks = [track for track, count in enumerate(class_counts) for _ in range(count)]
    return torch.tensor(tracks, dtype=torch.int32, device=device)


def _shared(x: Tensor, class_counts: tuple[int, ...]) -> dict[str, Any]:
    (rows, channels), scores = x.shape, sum(class_counts)
    return {
        "score_tracks": _score_tracks(class_counts, x.device),
        "tracks": len(class_counts),
        "N": rows,
        "C": channels,
        "K": scores,
        "BN": max(16, triton.next_power_of_2(channels)),
        "BK": max(16, triton.next_power_of_2(scores)),
        "PRECISION": product_precision(x.dtype),
        "BLOCK": BLOCK_ROWS,
        "enable_fp_fusion": True,
    }


class _Junction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, shared: dict[str, Any], x: Tensor, *weights: Any) -> tuple[Tensor, Tensor | None]:
        exit_w, _, entry_w, _ = weights
        logits = x.new_empty(len(x), len(exit_w), dtype=torch.float32)
        next_x = None if entry_w is None else torch.empty_like(x)
        forward_junction[triton.cdiv(len(x), BLOCK_ROWS),](x, *weights, logits, next_x, **shared)
        ctx.save_for_backward(x, exit_w, entry_w, logits)
        ctx.shared = shared
        return logits, next_x

    @staticmethod
    def backward(ctx: Any, d_logits: Tensor, d_next_x: Any) -> tuple[Tensor | None, ...]:
        x, exit_w, entry_w, logits = ctx.saved_tensors
        (scores, channels), programs = exit_w.shape, triton.cdiv(len(x), BLOCK_ROWS)
        sizes = [scores * channels, scores * channels, channels, scores]
        d_x, shares = torch.empty_like(x), logits.new_empty(programs, sum(sizes))
        given = d_logits.contiguous(), None if entry_w is None else d_next_x.contiguous()
        backward_junction[programs,](x, exit_w, entry_w, logits, *given, d_x, shares, **ctx.shared)
        d_exit_w, d_entry_w, d_entry_b, d_exit_b = shares.sum(0).split(sizes)
        of_entry = (None, None) if entry_w is None else (d_entry_w.view_as(entry_w), d_entry_b)
        return None, d_x, d_exit_w.view_as(exit_w), d_exit_b, *of_entry


def junction(x: Tensor, exit: nn.Linear, entry: nn.Linear | None, class_counts: list[int]) -> tuple[Tensor, Tensor]:
    """A stage's logits, in float32, and if there is a next stage its input."""
    of_entry = (None, None) if entry is None else (entry.weight, entry.bias)
    with torch.cuda.device_of(x):
        return _Junction.apply(_shared(x, tuple(class_counts)), x, exit.weight, exit.bias, *of_entry)
