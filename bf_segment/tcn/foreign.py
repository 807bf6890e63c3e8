"""Weights from the published code: the bounded-future paper's, and MS-TCN++'s."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from bf_segment.errors import InputError


class Imported(NamedTuple):
    """A `Network`'s state dict, and the sizes that it implies."""

    state: dict[str, Tensor]
    in_channels: int
    num_classes: int
    architecture: dict[str, int]


def import_state(foreign: Mapping[str, Tensor]) -> Imported:
    """Rename and restack a bare state dict. Every tensor must be used."""
    left = {
        re.sub(r"^module\.|\.Dilated_conv", "", str(key)).replace("conv_outs.0", "conv_out"): value
        for key, value in foreign.items()
    }

    def take(key: str) -> Tensor:
        if not isinstance(left.get(key), Tensor):
            raise InputError(f"not an MS-TCN++ state dict: it has no '{key}'")
        return left.pop(key).float()

    def count(pattern: str) -> int:
        return len({match[1] for key in left if (match := re.match(pattern, key))})

    def stage(entry: str, convs: list[list[str]], mixes: list[str], exit_: str) -> dict[str, Tensor]:
        def stacked(part: str) -> Tensor:
            return torch.stack([torch.stack([take(f"{conv}.{part}") for conv in layer]) for layer in convs])

        state = {"entry.weight": take(f"{entry}.weight")[..., 0], "entry.bias": take(f"{entry}.bias")}
        mix = torch.stack([take(f"{name}.weight")[..., 0].T for name in mixes])
        return state | {
            "taps": stacked("weight").permute(0, 1, 4, 3, 2),
            "tap_bias": stacked("bias"),
            "mix": mix.unflatten(1, (len(convs[0]), -1)),
            "mix_bias": torch.stack([take(f"{name}.bias") for name in mixes]),
            "exit.weight": take(f"{exit_}.weight")[..., 0],
            "exit.bias": take(f"{exit_}.bias"),
        }

    generator_layers = range(count(r"PG\.conv_fusion\.(\d+)"))
    refinement_layers = range(count(r"Rs\.0\.layers\.(\d+)"))
    refinements = range(count(r"Rs\.(\d+)"))
    dual = [[f"PG.conv_dilated_1.{i}", f"PG.conv_dilated_2.{i}"] for i in generator_layers]
    try:
        stages = [stage("PG.conv_1x1_in", dual, [f"PG.conv_fusion.{i}" for i in generator_layers], "PG.conv_out")]
        for s in refinements:
            single = [[f"Rs.{s}.layers.{i}.conv_dilated"] for i in refinement_layers]
            mixes = [f"Rs.{s}.layers.{i}.conv_1x1" for i in refinement_layers]
            stages.append(stage(f"Rs.{s}.conv_1x1", single, mixes, f"Rs.{s}.conv_out"))
    except RuntimeError as error:
        raise InputError(f"not an MS-TCN++ state dict: {error}") from None
    if left:
        raise InputError(f"'{next(iter(left))}' is no part of MS-TCN++ with one output, so it would be lost")

    channels, in_channels = stages[0]["entry.weight"].shape
    state = {f"stages.{i}.{k}": v.contiguous() for i, part in enumerate(stages) for k, v in part.items()}
    architecture = {
        "num_generator_layers": len(generator_layers),
        "num_refinement_layers": len(refinement_layers),
        "num_refinements": len(refinements),
        "channels": channels,
    }
    return Imported(state, in_channels, len(stages[0]["exit.bias"]), architecture)
