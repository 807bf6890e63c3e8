"""The network: a generator stage, then refinement stages that each read the one before."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn

from bf_segment.errors import require_count, require_dropout
from bf_segment.tcn import gather_backend, torch_backend
from bf_segment.tcn.backends import DEFAULT_BACKEND, require_backend, takes_triton
from bf_segment.tcn.packing import Layers, Packing
from bf_segment.tcn.plan import StagePlan, TapPlan
from bf_segment.tcn.precision import allows_bfloat16, allows_int16, without_autocast

RunStage = Callable[[Tensor, Layers, StagePlan, Packing, float], Tensor]
_INT16_FROM_CHANNELS = 32  # narrower stages would be filled up with zeros
_INT16_FROM_INPUTS = 256


def _through(entry: nn.Linear, x: Tensor) -> Tensor:
    """On video features the entry is a tenth of a prediction's time."""
    if torch.is_grad_enabled() or entry.in_features < _INT16_FROM_INPUTS or not allows_int16(x):
        return entry(x)
    from bf_segment.int16.linear import linear

    return linear(x, entry)


def _uniform(*shape: int, fan_in: int) -> nn.Parameter:
    """Drawn as `nn.Conv1d` draws its weights and biases."""
    return nn.Parameter(torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))


class Stage(nn.Module):
    """1x1 in, dilated residual layers, 1x1 out. The published parameters, stacked over layers."""

    fold_index: Tensor

    def __init__(self, plan: StagePlan, in_channels: int, channels: int, out_channels: int) -> None:
        super().__init__()
        self.plan = plan
        layers, kernels = len(plan.kernels), len(plan.kernels[0])
        self.entry = nn.Linear(in_channels, channels)
        self.taps = _uniform(layers, kernels, 3, channels, channels, fan_in=3 * channels)  # in x out
        self.tap_bias = _uniform(layers, kernels, channels, fan_in=3 * channels)
        self.mix = _uniform(layers, kernels, channels, channels, fan_in=kernels * channels)
        self.mix_bias = _uniform(layers, channels, fan_in=kernels * channels)
        self.exit = nn.Linear(channels, out_channels)
        fold_index = [
            plan.first_taps[layer] + plan.offsets[layer].index(offset)
            for layer in range(layers)
            for kernel in plan.kernels[layer]
            for offset in kernel
        ]
        self.register_buffer("fold_index", torch.tensor(fold_index), persistent=False)

    def layers(self) -> Layers:
        """A dual layer's convolutions and their fusion are all linear, so they fold into 3 to 6 taps."""
        if not self.plan.dual:
            return Layers(self.taps.flatten(0, 2), self.tap_bias.squeeze(1), self.mix.squeeze(1), self.mix_bias)
        with without_autocast(self.taps):
            fused = (self.taps @ self.mix[:, :, None]).flatten(0, 2)
            taps = fused.new_zeros(self.plan.first_taps[-1], *fused.shape[1:])
            bias = self.mix_bias + (self.tap_bias[:, :, None] @ self.mix).sum((1, 2))
        return Layers(taps.index_add(0, self.fold_index, fused), bias, None, None)


class Network(nn.Module):
    """Multi-stage TCN over packed recordings. `class_counts` has one entry, and one softmax, a track."""

    def __init__(
        self,
        plan: TapPlan,
        in_channels: int,
        class_counts: Sequence[int],
        channels: int,
        dropout: float,
        backend: str = DEFAULT_BACKEND,
    ) -> None:
        super().__init__()
        require_count("channels", channels, 1, 4096)
        require_dropout(dropout)
        require_backend(backend)
        self.plan, self.class_counts, self.dropout, self.backend = plan, list(class_counts), dropout, backend
        self.channels, scores = channels, sum(class_counts)
        self.stages: list[Stage] = nn.ModuleList(  # type: ignore[assignment]
            Stage(stage, scores if index else in_channels, channels, scores) for index, stage in enumerate(plan.stages)
        )

    def active_backend(self) -> str:
        """The back end that runs where the weights now lie: PyTorch wherever Triton does not apply."""
        return "triton" if takes_triton(self.backend, next(self.parameters())) else "torch"

    def _run_stage(self, x: Tensor) -> RunStage:
        """Triton and Numba are slow to import, and so are imported only for use."""
        if self.active_backend() == "triton":
            from bf_segment.tcn import triton_backend

            return triton_backend.run_stage
        if allows_int16(x) and self.channels >= _INT16_FROM_CHANNELS:
            from bf_segment.tcn import int16_backend

            return int16_backend.run_stage
        return (torch_backend if x.is_cpu else gather_backend).run_stage

    def _junction(self, x: Tensor, exit: nn.Linear, entry: nn.Linear | None) -> tuple[Tensor, Any]:
        """A stage's logits, and what the next stage makes of them if there is one."""
        if self.active_backend() == "triton":
            from bf_segment.tcn import triton_junction as fused

            if self.channels <= fused.MOST_CHANNELS and exit.out_features <= fused.MOST_SCORES:
                return fused.junction(x, exit, entry, self.class_counts)
        logits = exit(x)
        if entry is None:
            return logits, None
        return logits, entry(torch.cat([track.softmax(1) for track in logits.split(self.class_counts, 1)], 1))

    def _logits(self, x: Tensor, packing: Packing) -> Tensor:
        dropout, by_stage = self.dropout if self.training else 0.0, []
        x = _through(self.stages[0].entry, x)
        for stage, following in zip_longest(self.stages, list(self.stages)[1:]):
            x = self._run_stage(x)(x, stage.layers(), stage.plan, packing, dropout)
            logits, x = self._junction(x, stage.exit, following.entry if following else None)
            by_stage.append(logits)
        return torch.stack(by_stage)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        """(N, in_channels) to every stage's logits, (stages, N, all tracks' classes)."""
        if allows_bfloat16(x) and self.active_backend() == "triton":
            with torch.autocast("cuda", torch.bfloat16):
                return self._logits(x, packing).float()
        return self._logits(x, packing)
