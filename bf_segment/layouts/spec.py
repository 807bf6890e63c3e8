"""A config's `data` section, and what a layout finds under its root."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from bf_segment.errors import InputError, require_count, require_positive
from bf_segment.signals import Expected, Signals, open_signals
from bf_segment.timeline.annotation import Annotation

ALL = "all"


@dataclass(frozen=True)
class DataSpec:
    """docs/data.md describes each key. `None` leaves the choice to the layout."""

    root: str
    layout: str | None = None
    modality: str | None = None
    features: str | None = None
    fps: float | None = None
    columns: Sequence[str] | None = None
    tracks: Sequence[str] | None = None
    fold: int | str | None = None
    folds: int | str = 5
    validation: bool = True
    participant: str | None = None
    exclude: Sequence[str] = ()
    optional: Sequence[str] = ()
    gap: str | None = None
    background: Sequence[str] = ()
    concurrent: bool | None = None
    tolerance_s: float = 3.0
    source_lookahead_frames: int = 0

    @classmethod
    def from_config(cls, data: Mapping[str, Any]) -> "DataSpec":
        known = [entry.name for entry in fields(cls)]
        for key in data.keys() - set(known):
            raise InputError(f"data has no key '{key}'; it takes {', '.join(known)}")
        lists = {
            key: [data[key]]
            for key in ("columns", "tracks", "exclude", "optional", "background")
            if isinstance(data.get(key), str)
        }
        spec = cls(**{**data, **lists, "root": str(data["root"])})
        require_count("data.source_lookahead_frames", spec.source_lookahead_frames)
        if spec.fps is not None:
            require_positive("data.fps", spec.fps)
        return spec

    def chosen_tracks(self, available: Sequence[str], default: Sequence[str]) -> list[str]:
        tracks = list(available if list(self.tracks or ()) == [ALL] else self.tracks or default)
        for track in set(tracks) - set(available):
            raise InputError(f"has no track '{track}', only {', '.join(available)}", self.root)
        return tracks

    def participant_of(self, name: str, pattern: str = r"^[^_]+") -> str:
        """The first group of the pattern in a recording's name, or all that it matches."""
        try:
            match = re.search(self.participant or pattern, name)
        except re.error as error:
            raise InputError(f"data.participant is not a regular expression: {error}") from None
        return match[1 if match.groups() else 0] if match else name


class Split(NamedTuple):
    train: list[str]
    val: list[str]
    test: list[str]


class Entry(NamedTuple):
    participant: str
    source: Path  # may not exist, and may hold `{fold}`
    annotate: Callable[[], Annotation]


@dataclass
class Catalog:
    """What a layout knows without opening a recording."""

    modality: str
    fps: float | None
    entries: dict[str, Entry]
    folds: dict[int, Split] = field(default_factory=dict)  # empty if there are no split files
    mappings: dict[str, Path] = field(default_factory=dict)  # each track's list of classes
    tracks: list[str] = field(default_factory=list)  # empty if the annotations name them
    time_axis: int = 1  # of a square array
    open: Callable[[Path, Expected, int | None], Signals] = open_signals
    other_names: set[str] = field(default_factory=set)  # what else `exclude` may name
    notes: list[str] = field(default_factory=list)


def choose_source(spec: DataSpec, folders: Mapping[str, Sequence[str]]) -> tuple[str, Path]:
    """The modality and its folder. Pixels are used only if asked for, or if there is nothing else."""
    root = Path(spec.root)
    if spec.modality is not None and spec.modality not in folders:
        raise InputError(f"this layout has no modality '{spec.modality}', only {', '.join(folders)}", root)
    if spec.features is not None and spec.modality != "video":  # videos still give the frames' times
        return spec.modality or "features", root / spec.features
    wanted = [(kind, name) for kind, names in folders.items() for name in names if spec.modality in (None, kind)]
    found = [(kind, name) for kind, name in wanted if (root / name).is_dir()]
    found = [entry for entry in found if entry[0] != "video"] or found[:1]
    if not found:
        raise InputError(f"has labels, but none of the folders {', '.join(name for _, name in wanted)}", root)
    if len(found) > 1:
        (kind, name), (other_kind, other_name) = found[:2]
        remedy = f"--modality {kind} or {other_kind}" if kind != other_kind else "--features FOLDER"
        raise InputError(f"has both {name} and {other_name}; choose with {remedy}", root)
    return found[0][0], root / found[0][1]
