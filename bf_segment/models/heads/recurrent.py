"""Dilated convolutions for the shape of the last moments, then an LSTM for all that came before."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from bf_segment.errors import require_count
from bf_segment.models.graph import Series
from bf_segment.models.parts import Head, Part
from bf_segment.models.piecewise import Piecewise, Place
from bf_segment.models.taps import Taps
from bf_segment.tcn.backends import DEFAULT_BACKEND
from bf_segment.tcn.network import Network
from bf_segment.tcn.packing import Packing
from bf_segment.tcn.plan import make_single_stage
from bf_segment.tcn.torch_backend import drop


class _Memory(Part):
    lookback = None

    def __init__(self, channels: int, hidden: int, out_channels: int, dropout: float, bidirectional: bool) -> None:
        super().__init__()
        self.dropout, self.lookahead = dropout, None if bidirectional else 0
        self.norm = nn.LayerNorm(channels)
        self.lstm = nn.LSTM(channels, hidden, batch_first=True, bidirectional=bidirectional)
        self.exit = nn.Linear(hidden * (1 + bidirectional), out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.step(x, None)[0]

    def initial_state(self) -> tuple[Tensor, Tensor]:
        zeros = self.exit.weight.new_zeros(1, 1, self.lstm.hidden_size)
        return zeros, zeros.clone()

    def step(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        dropout = self.dropout * self.training
        x = drop(self.norm(x), dropout)
        if state is None or torch.jit.is_tracing() or x.shape[1] > 1:
            x, state = self.lstm(x, state)
        else:  # a live step, in a quarter of the time
            hidden, cell = torch.lstm_cell(x[0], (state[0][0], state[1][0]), *self.lstm.all_weights[0])
            x, state = hidden[None], (hidden[None], cell[None])
        return self.exit(drop(x, dropout)), state


@MODELS.register_module()
class RecurrentHead(Head):
    """A causal TCN of `num_layers`, then an LSTM of `hidden` units. With `bidirectional`, both read ahead.

    The loss is also taken on scores made from the TCN's output, so that it learns from the first update on.
    """

    live_settings: ClassVar[Mapping[str, Any]] = {"bidirectional": False}
    offline_settings: ClassVar[Mapping[str, Any]] = {"bidirectional": True}
    lookback = None

    def __init__(
        self,
        num_layers: int = 5,
        channels: int = 64,
        hidden: int = 128,
        dropout: float = 0.3,
        bidirectional: bool = False,
        *,
        in_channels: int,
        out_channels: int,
        backend: str = DEFAULT_BACKEND,
    ) -> None:
        super().__init__()
        plan = make_single_stage(num_layers, None if bidirectional else 0)
        self.network = Network(plan, in_channels, [channels], channels, dropout, backend)
        self.memory = _Memory(
            channels, require_count("hidden", hidden, 1, 8192), out_channels, dropout / 2, bidirectional
        )
        self.early_exit = nn.Linear(channels, out_channels)
        self.lookahead = self.memory.lookahead

    def forward(self, x: Tensor) -> Tensor:
        return self.memory(Taps(self.network)(x))

    def supervised(self, rows: Tensor, packing: Packing) -> Tensor:
        shapes = self.network(rows, packing)[-1]
        return torch.stack([self.early_exit(self.memory.norm(shapes)), packing.map(self.memory, shapes)])

    def piecewise(self, place: Place) -> Piecewise:
        return Series(Taps(self.network), self.memory).piecewise(place)

    def replayable(self, fixed_lengths: bool) -> bool:
        return fixed_lengths

    def class_axes(self) -> dict[str, int]:
        return {f"{layer}.{name}": 0 for layer in ("memory.exit", "early_exit") for name in ("weight", "bias")}
