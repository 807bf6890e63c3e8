"""The one contract for input transforms, backbones and heads, and how they are built from plain data."""

import hashlib
import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from bf_segment.errors import InputError
from bf_segment.tcn.packing import Packing

if TYPE_CHECKING:
    from bf_segment.crf.model import CRF
    from bf_segment.models.piecewise import Piecewise, Place


class Part(nn.Module):
    """A module over time that says how far it reads.

    `forward` takes (batch, time, channels) and keeps the first two sizes. Output `t` may depend on the inputs
    from `t - lookback` to `t + lookahead`; None stands for no limit. A transform counts frames, and a backbone
    or a head counts steps. Training, prediction, the stream and the ONNX file all follow from that.

    A part whose memory has no limit, such as an LSTM, streams if it also has `initial_state` and `step`.
    """

    lookback: int | None = 0
    lookahead: int | None = 0

    def initial_state(self) -> Any:
        """What `step` starts from, for one recording: a tensor, or a tuple of them."""
        raise NotImplementedError

    def step(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        """`forward` on the next (1, n, channels) rows, and the state after them.

        With a `lookahead`, the n rows returned are that many steps older, and zeros follow the recording's end.
        """
        raise NotImplementedError

    def fit(self, recordings: Sequence[Tensor]) -> None:
        """Take statistics from (frames, channels) stretches of this part's training input, once, before training."""

    def piecewise(self, place: "Place") -> "Piecewise | None":
        """A faster way to run in pieces than the contract gives by itself, if there is one for this place."""
        return None


class Head(Part):
    """From a vector a step to `out_channels` scores: logits for each track's classes, at each of the delays.

    The segmentor gives its constructor whichever of these it names: `in_channels`, `out_channels`,
    `class_counts` (the size of each softmax, in order) and `tracks` (each track's classes).
    """

    live_settings: ClassVar[Mapping[str, Any]] = {}
    """What `max_delay` sets in its config, so that the budget is left to label delay and decoder."""
    offline_settings: ClassVar[Mapping[str, Any]] = {}
    """What `max_delay="offline"` sets."""
    gives_logits: ClassVar[bool] = True

    def supervised(self, rows: Tensor, packing: Packing) -> Tensor:
        """(stages, N, out_channels): all that the loss is taken on, for recordings that lie end to end in `rows`."""
        return packing.map(self, rows)[None]

    def replayable(self, fixed_lengths: bool) -> bool:
        """Whether a CUDA graph can replay `supervised`. Unless lengths are fixed, it may read only `packing.bounds`."""
        return False

    def class_axes(self) -> dict[str, int]:
        """The weights that have an entry for each score, and along which axis, for fine-tuning on other classes."""
        return {}

    def crf(self) -> "CRF | None":
        """What turns its output into labels, if that is not logits."""
        return None

    @classmethod
    def settings_from_labels(cls, settings: Mapping[str, Any], labels: Any, min_support: float) -> dict[str, Any]:
        """What its config needs from the training labels; `labels()` gives them as (frames, tracks) classes."""
        return {}


def has_shortcut(part: object, method: str) -> bool:
    """Whether the part defines this method, and for the `forward` that it has now.

    A subclass that changes `forward` must not inherit a fast path that computes the old one.
    """
    for cls in type(part).__mro__:
        if cls in (Part, Head):
            return False
        if method in vars(cls):
            return True
        if "forward" in vars(cls):
            return False
    return False


def supervised_output(head: Head, rows: Tensor, packing: Packing) -> Tensor:
    return head.supervised(rows, packing) if has_shortcut(head, "supervised") else Head.supervised(head, rows, packing)


def part_class[P](config: Mapping[str, Any], kind: type[P]) -> type[P]:
    """Unlike `MODELS.get`, which would import any dotted name that a checkpoint held."""
    name = config.get("type")
    cls = MODELS.module_dict.get(name) if isinstance(name, str) else None
    if cls is None:
        raise InputError(f"'{name}' is not registered; name the module that defines it with --import or custom_imports")
    if not (isinstance(cls, type) and issubclass(cls, kind)):
        raise InputError(f"'{name}' must be a subclass of bf_segment.models.{kind.__name__}")
    return cls


def settings_of(cls: type) -> dict[str, inspect.Parameter]:
    """What a constructor takes by name, through any `**kwargs` that it hands on to its base class."""
    found: dict[str, inspect.Parameter] = {}
    for base in cls.__mro__[: cls.__mro__.index(nn.Module)]:
        if "__init__" in vars(base):
            _, *parameters = inspect.signature(vars(base)["__init__"]).parameters.values()
            named = [given for given in parameters if given.kind not in (given.VAR_KEYWORD, given.VAR_POSITIONAL)]
            found = {given.name: given for given in named} | found
            if not any(given.kind is given.VAR_KEYWORD for given in parameters):
                break
    return found


def build_part[P](config: Mapping[str, Any], kind: type[P], **offered: Any) -> tuple[P, dict[str, Any]]:
    """The part, given those `offered` values that it names; and its config with nothing left to defaults.

    A checkpoint stores that config, and so outlives changes to the defaults.
    """
    cls = part_class(config, kind)
    accepted = settings_of(cls)
    settings = {key: value for key, value in config.items() if key != "type"}
    given = {key: value for key, value in offered.items() if key in accepted}
    unknown = settings.keys() - accepted.keys()
    if unknown:
        known = ", ".join(key for key in accepted if key not in offered) or "none"
        raise InputError(f"{cls.__name__} has no setting '{min(unknown)}'; it takes {known}")
    try:
        inspect.signature(cls).bind(**settings | given)
    except TypeError as error:
        raise InputError(f"{cls.__name__}: {error}") from None
    defaults = {
        name: taken.default for name, taken in accepted.items() if _is_plain(taken.default) and name not in given
    }
    return cls(**settings | given), defaults | dict(config)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)


def output_width(part: Any, in_channels: int) -> int:
    """Found by trying it. Such a trial draws no random numbers, and changes no running statistics."""
    training = part.training
    with torch.no_grad():
        trial = part.eval()(torch.zeros(1, 3, in_channels))
    part.train(training)
    if not isinstance(trial, Tensor) or trial.shape[:-1] != (1, 3):
        shape = tuple(trial.shape) if isinstance(trial, Tensor) else type(trial).__name__
        raise InputError(f"{type(part).__name__} must keep batch and time, but from (1, 3, {in_channels}) made {shape}")
    return trial.shape[-1]


def weights_digest(state: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in state.values():
        digest.update(tensor.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]
