"""Dilated convolutions with windowed self-attention, in the manner of ASFormer's encoder (Yi, Wen and Jiang, 2021)."""

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from bf_segment.errors import require_count, require_dropout
from bf_segment.models.graph import Link, Series
from bf_segment.models.parts import Head, Part
from bf_segment.models.piecewise import Piecewise, Place
from bf_segment.tcn.backends import DEFAULT_BACKEND, require_backend
from bf_segment.tcn.torch_backend import drop

_BLOCK = 64  # steps that attend together, so that time and memory grow as the recording does


def _windowed_attention(queries: Tensor, memory: Tensor, bias: Tensor, back: int, ahead: int) -> Tensor:
    """Each step attends to those from `back` before it to `ahead` after it, with a learned `bias` by distance.

    `memory` has keys and values side by side.
    """
    batch, steps, channels = queries.shape[0], queries.shape[1], int(queries.shape[2])
    starts = torch.arange(0, steps, _BLOCK, device=queries.device)[:, None]
    asking = torch.arange(_BLOCK, device=queries.device)
    seen = torch.arange(-back, _BLOCK + ahead, device=queries.device)
    distance = seen - asking[:, None]  # (block, window)
    exists = (starts + seen >= 0) & (starts + seen < steps)
    allowed = (distance >= -back) & (distance <= ahead) & exists[:, None]

    def in_blocks(rows: Tensor, offsets: Tensor) -> Tensor:
        wanted = torch.minimum((starts + offsets).clamp(min=0), torch.as_tensor(steps - 1))
        return rows.index_select(1, wanted.flatten()).view(batch, -1, len(offsets), int(rows.shape[2]))

    keys, values = in_blocks(memory, seen).split([channels, channels], 3)
    scores = in_blocks(queries, asking) @ keys.transpose(2, 3) * channels**-0.5
    scores = torch.where(allowed, scores + bias[(distance + back).clamp(0, back + ahead)], -1e9)
    return (scores.softmax(3) @ values).reshape(batch, -1, channels)[:, :steps]


class _Block(Part):
    def __init__(self, channels: int, dilation: int, ahead: int, dropout: float) -> None:
        super().__init__()
        self.dilation, self.window, self.ahead, self.dropout = dilation, 2 * dilation, ahead, dropout
        self.lookback, self.lookahead = 2 * dilation + self.window, ahead
        self.convolution = nn.Linear(3 * channels, channels)
        self.norm = nn.LayerNorm(channels)  # ASFormer normalises over time, which would read the whole recording
        self.queries, self.memory = nn.Linear(channels, channels // 2), nn.Linear(channels, channels // 2 * 2)
        self.distance_bias = nn.Parameter(torch.zeros(self.window + 1 + ahead))
        self.attended, self.mix = nn.Linear(channels // 2, channels), nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        padded = functional.pad(x, (0, 0, 2 * self.dilation, 0))
        taps = [padded[:, : -2 * self.dilation], padded[:, self.dilation : -self.dilation], x]
        hidden = self.convolution(torch.cat(taps, 2)).relu()
        normed = self.norm(hidden)
        heard = _windowed_attention(
            self.queries(normed), self.memory(normed), self.distance_bias, self.window, self.ahead
        )
        return x + drop(self.mix(hidden + self.attended(heard.relu())), self.dropout * self.training)


@MODELS.register_module()
class AttentionHead(Head):
    """Layer `i` has a causal convolution of dilation `2^i`, and attends to the last `2^(i+1)` steps.

    The last layer also attends to `lookahead` steps to come. `backend` concerns only its loss, and the replay of its
    training steps.
    """

    def __init__(
        self,
        num_layers: int = 7,
        channels: int = 64,
        dropout: float = 0.3,
        lookahead: int = 0,
        *,
        in_channels: int,
        out_channels: int,
        backend: str = DEFAULT_BACKEND,
    ) -> None:
        super().__init__()
        require_backend(backend)
        require_count("num_layers", num_layers, 1, 12)
        require_count("channels", channels, 2, 4096)
        require_dropout(dropout)
        aheads = [0] * (num_layers - 1) + [require_count("lookahead", lookahead, 0, 4096)]
        self.entry, self.exit = nn.Linear(in_channels, channels), nn.Linear(channels, out_channels)
        self.blocks = nn.ModuleList(_Block(channels, 2**index, ahead, dropout) for index, ahead in enumerate(aheads))
        self.lookback, self.lookahead = self._series().lookback, lookahead

    def _series(self) -> Series:
        return Series(Link(self.entry), *self.blocks, Link(self.exit))

    def forward(self, x: Tensor) -> Tensor:
        return self._series()(x)

    def piecewise(self, place: Place) -> Piecewise:
        """A window for each layer is less work than one for all."""
        return self._series().piecewise(place)

    def replayable(self, fixed_lengths: bool) -> bool:
        return fixed_lengths

    def class_axes(self) -> dict[str, int]:
        return {"exit.weight": 0, "exit.bias": 0}
