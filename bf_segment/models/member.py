"""One network of a model: each source through its transforms and its backbone, and all of them into a head."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from bf_segment.errors import InputError
from bf_segment.models.augmentation import Augmentation
from bf_segment.models.graph import Link, OnFrames, RepeatLast, Series, SideBySide
from bf_segment.models.parts import Head, Part, build_part, output_width, part_class, settings_of
from bf_segment.runtime.gaps import flag_counts
from bf_segment.signals.sources import Source
from bf_segment.timeline.model import side_by_side

type Settings = Mapping[str, Any]


class Columns(NamedTuple):
    """Where a source lies in a frame of `width` values and flags."""

    values: slice
    flags: slice | None
    width: int


def source_columns(sources: Sequence[Source], flags: bool) -> dict[str, Columns]:
    widths = [source.width for source in sources]
    parts = side_by_side([*widths, *(flag_counts(widths) if flags else ())])
    return {
        source.name: Columns(parts[index], parts[len(sources) + index] if flags else None, parts[-1].stop)
        for index, source in enumerate(sources)
    }


class Reader(nn.Module):
    """One source, from a step's frames to a vector.

    If the model has flags, the vector is zero while the source is missing, and says what share of the step was.
    """

    def __init__(self, settings: Settings, columns: Columns, stride: int) -> None:
        super().__init__()
        self.columns, self.stride = columns, stride
        self.augmentation = Augmentation(**settings.get("augmentation") or {})
        self.transforms: list[Part] = nn.ModuleList()  # type: ignore[assignment]
        transform_configs, widths = [], []
        width = columns.values.stop - columns.values.start
        for given in settings.get("transforms") or ():
            transform, config = build_part(given, Part, in_channels=width)
            self.transforms.append(transform)
            transform_configs.append(config)
            widths.append(width)
            width = output_width(transform, width)
        self.pools = "stride" in settings_of(part_class(settings["backbone"], Part))
        self.backbone, config = build_part(settings["backbone"], Part, in_channels=width, stride=stride)
        self.config: dict[str, Any] = {
            "transforms": transform_configs,
            "backbone": config,
            "augmentation": settings.get("augmentation"),
        }
        widths.append(width * (stride if self.pools else 1))
        self.parts_and_widths = list(zip([*self.transforms, self.backbone], widths, strict=True))
        self.width = output_width(self.backbone, widths[-1])
        self.width += columns.flags.stop - columns.flags.start if columns.flags else 0

    def _frames(self, steps: Tensor, columns: slice) -> Tensor:
        """(batch, steps, stride, these columns)."""
        return steps.reshape(steps.shape[0], -1, self.stride, self.columns.width)[..., columns]

    def _values(self, steps: Tensor) -> Tensor:
        values = self.columns.values
        return steps[..., values] if self.stride == 1 else self._frames(steps, values).flatten(2)

    def missing(self, steps: Tensor) -> Tensor:
        """For each flag, the share of the step's frames that it is up for."""
        assert self.columns.flags is not None
        return steps[..., self.columns.flags] if self.stride == 1 else self._frames(steps, self.columns.flags).mean(2)

    def _mean_frame(self, steps: Tensor) -> Tensor:
        return steps.reshape(steps.shape[0], -1, self.stride, int(steps.shape[2]) // self.stride).mean(2)

    def summary(self) -> Any:
        """From a step's transformed frames to its vector."""
        return self.backbone if self.pools or self.stride == 1 else Series(Link(self._mean_frame), self.backbone)

    def graph(self) -> Any:
        is_all = self.columns.values == slice(0, self.columns.width)
        parts = [*[Link(self._values)] * (not is_all), *(OnFrames(part, self.stride) for part in self.transforms)]
        values = Series(*parts, self.summary()) if parts else self.summary()
        return SideBySide([values, Link(self.missing)], with_flags) if self.columns.flags else values

    @torch.no_grad()
    def fit(self, stretches: Sequence[Tensor]) -> None:
        """Let each part take its statistics from (frames, width) stretches in which the source is there."""
        for transform in self.transforms:
            transform.fit(stretches)
            stretches = [transform(frames[None])[0] for frames in stretches]
        self.backbone.fit(stretches)


def is_there(missing: Tensor) -> Tensor:
    """1 for a step that has any value, else 0."""
    return (missing.mean(2, keepdim=True) < 1).to(missing.dtype)


def with_flags(vectors_and_missing: list[Tensor]) -> Tensor:
    vectors, missing = vectors_and_missing
    return torch.cat([vectors * is_there(missing), missing], 2)


class Member(nn.Module):
    """A whole network. `held_out` names the recordings that it must not train on."""

    def __init__(
        self,
        readers: Mapping[str, Settings],
        head: Settings,
        held_out: Sequence[str],
        columns: Mapping[str, Columns],
        stride: int,
        outputs: Settings,
    ) -> None:
        super().__init__()
        self.held_out, self.sources = frozenset(held_out), list(readers)
        self.readers: list[Reader] = nn.ModuleList(  # type: ignore[assignment]
            Reader(settings, columns[name], stride) for name, settings in readers.items()
        )
        width = sum(reader.width for reader in self.readers)
        self.head, head_config = build_part(head, Head, in_channels=width, **outputs)
        self.outputs = output_width(self.head, width)
        if self.head.gives_logits and self.outputs != outputs["out_channels"]:
            cause = f"gives {self.outputs} scores a step, not the out_channels={outputs['out_channels']} asked for"
            raise InputError(f"{type(self.head).__name__} {cause}")
        per_source = {name: reader.config for name, reader in zip(readers, self.readers, strict=True)}
        self.config: dict[str, Any] = {
            "sources": self.sources,
            "per_source": per_source,
            "head": head_config,
            "held_out": held_out,
        }

    def front(self) -> Any:
        """From a step's frames to what the head reads."""
        graphs = [reader.graph() for reader in self.readers]
        return SideBySide(graphs, partial(torch.cat, dim=2)) if len(graphs) > 1 else graphs[0]

    def graph(self, label_delay: int) -> Series:
        return Series(self.front(), *[RepeatLast(label_delay)] * bool(label_delay), self.head)

    def has_input(self, steps: Tensor) -> Tensor:
        """(batch, steps, 1): whether any of its sources is there."""
        return is_there(torch.cat([reader.missing(steps) for reader in self.readers], 2))
