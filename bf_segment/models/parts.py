"""What a segmentor asks of its parts, and how it builds them from plain data."""

import hashlib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from mmaction.registry import MODELS
from torch import Tensor, nn

from bf_segment.errors import InputError
from bf_segment.online.steps import Smoothing, Step

P = TypeVar("P")


def with_defaults(config: Mapping[str, Any], part: object) -> dict[str, Any]:
    """A part's config with nothing left implicit, so that a checkpoint outlives changes to the defaults."""
    parameters = inspect.signature(type(part)).parameters.values()
    return {own.name: own.default for own in parameters if own.default is not own.empty} | dict(config)


def build_part(config: Mapping[str, Any], kind: type[P], **given: Any) -> P:
    """Like `MODELS.build`, which would import and call any dotted name that a checkpoint held."""
    settings = dict(config)
    name = settings.pop("type", None)
    cls = MODELS.module_dict.get(name) if isinstance(name, str) else None
    if not (isinstance(cls, type) and issubclass(cls, kind)):
        raise InputError(f"'{name}' is not a registered {kind.__name__}; import the module that defines it")
    try:
        inspect.signature(cls).bind(**settings | given)
    except TypeError as error:
        raise InputError(f"{name}: {error}") from None
    return cls(**settings | given)


def weights_digest(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in module.state_dict().values():
        digest.update(tensor.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]


class Head(nn.Module):
    """From a vector a step to scores, and from scores to labels."""

    network_steps = 0  # how far ahead it reads
    label_steps = 0
    needs_whole_recording = False  # unless a decoder bounds its lag
    fits_decoder = False

    def loss(self, steps: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        """Recordings of (T, width) steps and (T, tracks) labels."""
        raise InputError(f"{type(self).__name__} is not trained by gradients; set train_cfg to its own loop")

    def scores(self, steps: Sequence[Tensor]) -> list[np.ndarray]:
        """Whole recordings to what the readout takes."""
        raise NotImplementedError

    def score_step(self, live: bool) -> Step:
        """`scores` in pieces: as soon as they are final if `live`, else in whatever way is fastest."""
        raise NotImplementedError

    def readout(self, smoothing: Smoothing | None) -> Step:
        """Scores to rows of every track's probabilities and then every track's label."""
        raise NotImplementedError

    def class_axes(self) -> dict[str, int]:
        """The weights that have an entry for each class, and along which axis, for fine-tuning."""
        return {}
