"""From a delay that the user can afford to a plan that never exceeds it, and the training that suits it."""

import math
from typing import Any

from mmengine.config import Config

from bf_segment.apis.config import SHIPPED, load_config
from bf_segment.errors import InputError
from bf_segment.online.delay import parse_delay
from bf_segment.tcn.plan import make_plan

# Beyond these, a longer wait is better spent inside the network.
_LONGEST_LABEL_DELAY_S, _LONGEST_LAG_S = 2.0, 1.4
_RECIPES = ("paper", "recommended")


def _fill(target: Any, defaults: dict[str, Any]) -> None:
    for key, value in defaults.items():
        if key not in target:
            target[key] = value
        elif isinstance(value, dict) and isinstance(target[key], dict):
            _fill(target[key], value)


def apply_recipe(cfg: Config) -> None:
    """`recipe` sets what the config leaves unset. With a `max_delay` it is 'recommended' unless stated."""
    if cfg.model.head.type != "BFMSTCNHead":
        return
    cfg.recipe = cfg.get("recipe") or _RECIPES[cfg.get("max_delay") is not None]
    if cfg.recipe not in _RECIPES:
        raise InputError(f"recipe must be 'paper' or 'recommended', not {cfg.recipe!r}", cfg.filename)
    if cfg.recipe == "recommended":
        _fill(cfg, load_config(SHIPPED / "_base_" / "recommended_recipe.py").to_dict())


def plan_delay(cfg: Config) -> None:
    """Write `w_max`, `label_delay` and the decoder's lag so that their sum fits in `max_delay`."""
    model = cfg.model
    if cfg.get("max_delay") is None:
        return
    frames = parse_delay(cfg.max_delay, model.fps) - model.source_lookahead_frames
    if frames < 0:
        cause = f"the features already look {model.source_lookahead_frames} frames ahead"
        raise InputError(f"max_delay is {cfg.max_delay}, but {cause}", cfg.filename)
    stride = model.backbone.get("stride", 1)
    steps, steps_per_s = frames // stride, (model.fps or 30) / stride
    lag = min(steps, 10_000)
    if model.head.type == "BFMSTCNHead":
        label_delay = min(math.ceil(2 * steps / 3), math.ceil(_LONGEST_LABEL_DELAY_S * steps_per_s))
        lag = min(steps - label_delay, math.ceil(_LONGEST_LAG_S * steps_per_s))
        model.head.update(label_delay=label_delay, w_max=_widest(model.head, steps - label_delay - lag))
    model.decoder = {"type": "FixedLagDecoder", **(model.get("decoder") or {}), "lag": lag}


def _widest(head: Any, steps: int) -> int:
    """The largest `w_max` whose future window fits."""
    sizes = head.num_generator_layers, head.num_refinement_layers, head.num_refinements
    low, high = 0, 2 ** (max(sizes[:2]) - 1)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if make_plan(*sizes, middle).future_window <= steps else (low, middle - 1)
    return low
