"""The convolutions and linear layers of any frozen network, in 16-bit integers.

Both are sums of products of picked rows: a row is a pixel's channels, and a kernel has a matrix for each tap.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from bf_segment.int16.products import (
    Columns,
    Rows,
    add_product,
    aligned,
    as_columns,
    compiled,
    empty_rows,
    fill_rows,
    round_rows,
    rounded_up,
)
from bf_segment.int16.threads import in_threads, shares
from bf_segment.int16.tile import TILE_COLUMNS, TILE_ROWS

_BLOCK = 64  # rows
_LEAST_ROWS, _LEAST_WIDTH = 16, 16  # smaller products are left to PyTorch


class _Weights(NamedTuple):
    taps: Columns
    bias: np.ndarray  # as wide as the taps, which are filled up to whole panels
    outputs: int


def _rounded_weights(weight: Tensor, bias: Tensor | None) -> _Weights:
    """From PyTorch's (outputs, inputs, *kernel)."""
    outputs, more = len(weight), -len(weight) % TILE_COLUMNS
    taps = weight.detach().reshape(outputs, weight.shape[1], -1).permute(2, 1, 0)
    bias = torch.zeros(outputs) if bias is None else bias.detach()
    return _Weights(
        as_columns(functional.pad(taps, (0, more)).numpy()), functional.pad(bias, (0, more)).numpy(), outputs
    )


@compiled
def _sum_taps(
    first_block: int,
    end_block: int,
    scratch: np.ndarray,
    rows: Rows,
    picks: np.ndarray,
    weights: _Weights,
    out: np.ndarray,
) -> None:
    for first in range(first_block * _BLOCK, end_block * _BLOCK, _BLOCK):
        sums = scratch[: min(_BLOCK, picks.shape[1] - first)]
        fill_rows(sums, weights.bias)
        for tap in range(len(picks)):
            add_product(sums, rows, picks[tap, first:], weights.taps, tap)
        for row in range(min(_BLOCK, len(out) - first)):
            for column in range(weights.outputs):
                out[first + row, column] = sums[row, column]


def _products(x: Tensor, picks: np.ndarray, count: int, weights: _Weights) -> Tensor:
    """`count` rows of `bias + sum(x[picks[tap]] @ taps[tap])`. `picks` may go on to a whole tile."""
    rows, out = empty_rows(*x.shape), aligned((count, weights.outputs), np.float32)
    round_rows(x.contiguous().numpy(), rows, 0)
    blocks, scratch_shape = -(-count // _BLOCK), (_BLOCK, len(weights.bias))
    threads = shares(blocks, 2 * _BLOCK * weights.taps.pairs.size)
    in_threads(
        _sum_taps, [(*share, aligned(scratch_shape, np.float32), rows, picks, weights, out) for share in threads]
    )
    return torch.from_numpy(out)


def _filled_up(picks: Tensor, outside: int) -> np.ndarray:
    count = picks.shape[1]
    return functional.pad(picks, (0, rounded_up(count, TILE_ROWS) - count), value=outside).contiguous().numpy()


@lru_cache(maxsize=256)
def _pixels_read(shape: tuple[int, ...], *geometry: tuple[int, int]) -> tuple[np.ndarray, tuple[int, ...]]:
    """The row that each tap reads for each pixel of the output; and the output's (pictures, height, width)."""
    pixels = torch.arange(torch.Size(shape).numel()).view(shape)
    outside = pixels.numel()
    for axis, (kernel, stride, padding, dilation) in enumerate(zip(*geometry, strict=True), 1):
        pixels = functional.pad(pixels.movedim(axis, -1), (padding, padding), value=outside).movedim(-1, axis)
        pixels = pixels.unfold(axis, dilation * (kernel - 1) + 1, stride)[..., ::dilation]
    return _filled_up(pixels.flatten(3).flatten(0, 2).T, outside), tuple(pixels.shape[:3])


def _suits(x: Tensor, weight: Any, bias: Any) -> bool:
    """Weights that a layer computes at each call could not be kept."""
    if not (isinstance(weight, nn.Parameter) and isinstance(bias, nn.Parameter | None) and x.dtype == torch.float32):
        return False
    width = weight.shape[1]
    return width >= _LEAST_WIDTH and width % 2 == 0 and x.numel() >= _LEAST_ROWS * width


class Int16Layers(TorchFunctionMode):
    """A context for running a network on the CPU without gradients. It keeps the weights that it has rounded."""

    def __init__(self) -> None:
        super().__init__()
        self._weights: dict[Tensor, _Weights] = {}

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """PyTorch's own layers pass all of their arguments by position."""
        if function is functional.linear and len(args) == 3 and _suits(*args):
            return self._linear(*args)
        if function is torch.conv2d and len(args) == 7 and _suits(*args[:3]):
            *_, stride, padding, dilation, groups = args
            if groups == 1 and all(isinstance(pair, tuple) for pair in (stride, padding, dilation)):
                return self._convolution(*args[:6])
        return function(*args, **(kwargs or {}))

    def _rounded(self, weight: Tensor, bias: Tensor | None) -> _Weights:
        if weight not in self._weights:
            self._weights[weight] = _rounded_weights(weight, bias)
        return self._weights[weight]

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rows = x.flatten(0, -2)
        picks = _filled_up(torch.arange(len(rows))[None], len(rows))
        return _products(rows, picks, len(rows), self._rounded(weight, bias)).unflatten(0, x.shape[:-1])

    def _convolution(self, x: Tensor, weight: Tensor, bias: Tensor | None, *geometry: tuple[int, int]) -> Tensor:
        pixels = x.permute(0, 2, 3, 1)
        picks, shape = _pixels_read(pixels.shape[:3], weight.shape[2:], *geometry)
        out = _products(pixels.flatten(0, 2), picks, torch.Size(shape).numel(), self._rounded(weight, bias))
        return out.unflatten(0, shape).permute(0, 3, 1, 2)
