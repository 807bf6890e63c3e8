"""A linear layer in 16-bit integers, without gradients."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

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
)
from bf_segment.int16.threads import in_threads, shares
from bf_segment.int16.tile import TILE_COLUMNS

_BLOCK = 64  # rows


@compiled
def _multiply(
    first_block: int, end_block: int, rows: Rows, x: np.ndarray, weights: Columns, bias: np.ndarray, out: np.ndarray
) -> None:
    """In a last block that is not full, the rest of `rows` is stale, and its results are not read."""
    in_order, only = np.arange(_BLOCK), np.int64(0)
    for first in range(first_block * _BLOCK, end_block * _BLOCK, _BLOCK):
        round_rows(x[first : first + _BLOCK], rows, only)
        fill_rows(out[first : first + _BLOCK], bias)
        add_product(out[first : first + _BLOCK], rows, in_order, weights, only)


def linear(x: Tensor, layer: nn.Linear) -> Tensor:
    """(N, inputs) to (N, outputs)."""
    more_inputs, more_outputs = layer.in_features % 2, -layer.out_features % TILE_COLUMNS
    weights = as_columns(functional.pad(layer.weight.detach().T, (0, more_outputs, 0, more_inputs))[None].numpy())
    bias = functional.pad(layer.bias.detach(), (0, more_outputs)).numpy()
    given = (functional.pad(x, (0, 1)) if more_inputs else x).contiguous().numpy()
    blocks = -(-len(x) // _BLOCK)
    out = aligned((blocks * _BLOCK, len(bias)), np.float32)
    threads = [(*share, empty_rows(_BLOCK, given.shape[1])) for share in shares(blocks, _BLOCK * layer.weight.numel())]
    in_threads(_multiply, [(*thread, given, weights, bias, out) for thread in threads])
    return torch.from_numpy(out)[: len(x), : layer.out_features]
