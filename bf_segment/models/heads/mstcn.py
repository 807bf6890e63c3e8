"""Bounded-Future MS-TCN++ as a head."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from mmaction.registry import MODELS
from torch import Tensor

from bf_segment.models.parts import Head
from bf_segment.models.piecewise import Piecewise, Place
from bf_segment.models.taps import Taps
from bf_segment.tcn.backends import DEFAULT_BACKEND
from bf_segment.tcn.network import Network
from bf_segment.tcn.packing import Packing
from bf_segment.tcn.plan import WMax, make_plan


@MODELS.register_module()
class BFMSTCNHead(Head):
    """MS-TCN++ whose layers read at most `w_max` steps ahead: 0 is causal, None acausal, a list one a layer.

    Each refinement sees the probabilities of every track. The loss is taken on all stages.
    """

    live_settings: ClassVar[Mapping[str, Any]] = {"w_max": 0}
    offline_settings: ClassVar[Mapping[str, Any]] = {"w_max": None}

    def __init__(
        self,
        num_generator_layers: int = 10,
        num_refinement_layers: int = 10,
        num_refinements: int = 3,
        channels: int = 128,
        dropout: float = 0.5,
        w_max: WMax = None,
        *,
        in_channels: int,
        class_counts: Sequence[int],
        backend: str = DEFAULT_BACKEND,
    ) -> None:
        super().__init__()
        plan = make_plan(num_generator_layers, num_refinement_layers, num_refinements, w_max)
        self.network = Network(plan, in_channels, class_counts, channels, dropout, backend)
        self.lookback, self.lookahead = plan.past_window, plan.future_window

    def forward(self, x: Tensor) -> Tensor:
        return Taps(self.network)(x)

    def supervised(self, rows: Tensor, packing: Packing) -> Tensor:
        return self.network(rows, packing)

    def piecewise(self, place: Place) -> Piecewise | None:
        return Taps(self.network).piecewise(place)

    def replayable(self, fixed_lengths: bool) -> bool:
        return fixed_lengths or self.network.active_backend() == "triton"

    def class_axes(self) -> dict[str, int]:
        stages = [f"network.stages.{index}" for index in range(len(self.network.stages))]
        exits = {f"{stage}.exit.{name}": 0 for stage in stages for name in ("weight", "bias")}
        return exits | {f"{stage}.entry.weight": 1 for stage in stages[1:]}
