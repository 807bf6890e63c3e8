"""A stage on a CPU with its products in 16-bit integers: the arrays, threads and autograd around the kernels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bf_segment.int16.products import Columns, aligned, as_columns, empty_columns, empty_rows, round_rows, rounded_up
from bf_segment.int16.threads import in_threads, shares
from bf_segment.int16.tile import TILE_COLUMNS
from bf_segment.tcn import int16_kernels as kernels
from bf_segment.tcn.int16_kernels import BLOCK, Gradients, Layer, Scratch, Tape
from bf_segment.tcn.packing import Layers, Packing, dropout_threshold
from bf_segment.tcn.plan import StagePlan


def _part(columns: Columns, first: int, end: int) -> Columns:
    return Columns(columns.pairs[first:end], columns.scales[first:end])


def _rounded_layers(layers: Layers, plan: StagePlan, backwards: bool) -> list[Layer]:
    def rounded(matrices: Tensor) -> Columns:
        return as_columns((matrices.mT if backwards else matrices).detach().numpy())

    taps, mix = rounded(layers.taps), rounded(layers.taps[:0] if layers.mix is None else layers.mix)
    tap_bias = layers.tap_bias.detach().numpy()
    mix_bias = tap_bias if layers.mix_bias is None else layers.mix_bias.detach().numpy()  # unread without a mix
    return [
        Layer(
            np.array(offsets) * (-1 if backwards else 1),
            _part(taps, *plan.first_taps[index : index + 2]),
            tap_bias[index],
            _part(mix, index, index + 1),
            mix_bias[index],
        )
        for index, offsets in enumerate(plan.offsets)
    ]


class _Pass:
    """The rows of one call, filled up to whole blocks and shared among threads."""

    def __init__(self, plan: StagePlan, packing: Packing, channels: int, dropout: float) -> None:
        self.plan, self.channels, self.dropout, self.gain = plan, channels, dropout, 1 / (1 - dropout)
        self.given_rows, self.rows = packing.rows, rounded_up(packing.rows, BLOCK)
        self.bounds = functional.pad(packing.bounds, (0, self.rows - packing.rows)).numpy()
        self.blocks = self.rows // BLOCK
        self.threads = [(*share, self._scratch()) for share in shares(self.blocks, 4 * BLOCK * channels**2)]

    def _scratch(self) -> Scratch:
        hidden, change = aligned((2, BLOCK, self.channels), np.float32)
        return Scratch(hidden, change, empty_rows(BLOCK, self.channels), empty_columns(1, BLOCK, self.channels))

    def _copied(self, given: Tensor) -> np.ndarray:
        rows = aligned((self.rows, self.channels), np.float32)
        rows[: self.given_rows], rows[self.given_rows :] = given.detach().numpy(), 0
        return rows

    def empty_tape(self, wanted: bool) -> list[np.ndarray]:
        """All layers' `Tape`s in a few large arrays, which the system gives out much faster than many small ones."""
        blocks = len(self.plan.offsets) * self.blocks if wanted else 0
        inputs = empty_columns(blocks, BLOCK, self.channels)
        hidden = empty_columns(0 if self.plan.dual else blocks, BLOCK, self.channels)
        return [*inputs, *hidden, np.empty((blocks * BLOCK, self.channels), np.uint8)]

    def _by_layer(self, tape: list[np.ndarray]) -> list[Tape]:
        depth = len(self.plan.offsets)
        layers = zip(*(array.reshape(depth, len(array) // depth, *array.shape[1:]) for array in tape), strict=True)
        return [
            Tape(Columns(input_pairs, input_scales), Columns(hidden_pairs, hidden_scales), gates)
            for input_pairs, input_scales, hidden_pairs, hidden_scales, gates in layers
        ]

    def forward(self, given: Tensor, layers: Layers, tape: list[np.ndarray]) -> Tensor:
        x, tapes, threshold = self._copied(given), self._by_layer(tape), dropout_threshold(self.dropout)
        rounded, next_rounded = empty_rows(self.rows, self.channels), empty_rows(self.rows, self.channels)
        round_rows(x, rounded, 0)
        shape = len(tapes), self.blocks
        seeds = torch.randint(2**32, shape).numpy() if self.dropout else np.zeros(shape, np.int64)
        for layer, taped, block_seeds in zip(_rounded_layers(layers, self.plan, False), tapes, seeds, strict=True):
            shared = layer, self.bounds, x, rounded, next_rounded, taped, block_seeds, threshold, self.gain
            in_threads(kernels.forward, [(*thread, *shared) for thread in self.threads])
            rounded, next_rounded = next_rounded, rounded
        return torch.from_numpy(x[: self.given_rows])

    def backward(self, given: Tensor, layers: Layers, tape: list[np.ndarray]) -> list[Tensor | None]:
        """The gradients of the input and of each field of `layers`."""
        grad, tapes, rounded = self._copied(given), self._by_layer(tape), empty_rows(self.rows, self.channels)
        d_sums = aligned((self.rows + 1, self.channels), np.float32)
        d_sums[self.rows] = 0
        depth, square = len(tapes), (self.channels, self.channels)
        shapes = layers.taps.shape, (depth, self.channels), (depth, *square), (depth, self.channels)
        by_thread = [torch.zeros(len(self.threads), *shape) for shape in shapes]
        d_taps, *others = (tensor.numpy() for tensor in by_thread)
        for index, layer in reversed(list(enumerate(_rounded_layers(layers, self.plan, True)))):
            taps, arguments = slice(*self.plan.first_taps[index : index + 2]), []
            for number, thread in enumerate(self.threads):
                found = Gradients(d_taps[number, taps], *(array[number, index] for array in others))
                arguments.append((*thread, found, layer, tapes[index], grad, d_sums, rounded))
            in_threads(kernels.backward_to_sums, [(*each, self.gain) for each in arguments])
            in_threads(kernels.backward_through_taps, [(*each, self.bounds) for each in arguments])
        summed = (None if weight is None else found.sum(0) for weight, found in zip(layers, by_thread, strict=True))
        return [torch.from_numpy(grad[: self.given_rows]), *summed]


class _Stage(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, stage_pass: _Pass, x: Tensor, *layers: Any) -> Tensor:
        ctx.stage_pass, tape = stage_pass, stage_pass.empty_tape(wanted=True)
        ctx.save_for_backward(*layers, *map(torch.from_numpy, tape))
        return stage_pass.forward(x, Layers(*layers), tape)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        return None, *ctx.stage_pass.backward(grad, Layers(*saved[:4]), [array.numpy() for array in saved[4:]])


def _widened(weight: Tensor | None, more: int) -> Tensor | None:
    return None if weight is None else functional.pad(weight, (0, more) * (weight.ndim - 1))


def run_stage(x: Tensor, layers: Layers, plan: StagePlan, packing: Packing, dropout: float) -> Tensor:
    """(N, C) to (N, C), in float32."""
    channels = x.shape[1]
    if more := -channels % TILE_COLUMNS:  # channels of zeros stay zeros, and change no others
        wider = Layers._make(_widened(weight, more) for weight in layers)
        return run_stage(functional.pad(x, (0, more)), wider, plan, packing, dropout)[:, :channels]
    stage_pass = _Pass(plan, packing, channels, dropout)
    if torch.is_grad_enabled():
        return _Stage.apply(stage_pass, x, *layers)
    return stage_pass.forward(x, layers, stage_pass.empty_tape(wanted=dropout > 0))
