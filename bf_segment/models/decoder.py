"""The bounded-lag decoder's settings, kept with the weights."""

import math
from collections.abc import Sequence

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from bf_segment.errors import InputError, require_count, require_positive
from bf_segment.online.fit import usual_settings
from bf_segment.online.steps import Smoothing


@MODELS.register_module()
class FixedLagDecoder(nn.Module):
    """Viterbi that scores step `t` with the steps up to `t + lag`, to remove flicker.

    A change of label costs `switch_cost`, and is emitted once it leads by `hysteresis`, both in nats. With a
    `fade`, one for all tracks or one each, that lead falls to 0 over so many steps after each change.

    Without a `switch_cost`, `resolve_config` takes the fade from the training labels, and the other two are
    chosen on validation when training ends. A CRF takes only the lag.
    """

    settings: Tensor

    def __init__(
        self,
        lag: int = 0,
        switch_cost: float | None = None,
        hysteresis: float = 0.0,
        fade: float | Sequence[float] | None = None,
        *,
        tracks: int,
    ) -> None:
        super().__init__()
        self.lag, self.wants_fit = require_count("lag", lag, 0, 10_000), switch_cost is None
        if not (0 <= (switch_cost or 0) <= 200 and 0 <= hysteresis <= 200):
            raise InputError(f"switch_cost and hysteresis must be from 0 to 200, not {switch_cost} and {hysteresis}")
        fades = list(fade) if isinstance(fade, list | tuple) else [fade] * tracks
        if len(fades) != tracks:
            raise InputError(f"fade lists {len(fades)} lengths, but the model has {tracks} tracks")
        self.fades = [math.inf if own is None else require_positive("fade", own) for own in fades]
        settings = [usual_settings(lag, own) if self.wants_fit else (switch_cost, hysteresis) for own in self.fades]
        self.register_buffer("settings", torch.tensor(settings, dtype=torch.float64))

    def smoothing(self) -> Smoothing:
        costs, hystereses = self.settings.T.tolist()
        return Smoothing(self.lag, costs, hystereses, self.fades)
