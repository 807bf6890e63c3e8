"""The bounded-lag decoder's settings, kept with the weights."""

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from bf_segment.errors import InputError, require_count
from bf_segment.online.steps import Smoothing


@MODELS.register_module()
class FixedLagDecoder(nn.Module):
    """Viterbi that scores step `t` with the steps up to `t + lag`, to remove flicker.

    A change of label costs `switch_cost`, and is emitted once it leads by `hysteresis`, both in nats.
    Without a `switch_cost`, both are fitted on validation when training ends. A CRF takes only the lag.
    """

    settings: Tensor

    def __init__(self, lag: int = 0, switch_cost: float | None = None, hysteresis: float = 0.0, *, tracks: int) -> None:
        super().__init__()
        self.lag, self.wants_fit = require_count("lag", lag, 0, 10_000), switch_cost is None
        if not (0 <= (switch_cost or 0) <= 200 and 0 <= hysteresis <= 200):
            raise InputError(f"switch_cost and hysteresis must be from 0 to 200, not {switch_cost} and {hysteresis}")
        self.register_buffer("settings", torch.tensor([[switch_cost or 0, hysteresis]] * tracks, dtype=torch.float64))

    def smoothing(self) -> Smoothing:
        return Smoothing(self.lag, *self.settings.T.tolist())
