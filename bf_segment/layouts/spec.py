"""A config's `data` section, and what a layout finds under its root."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from bf_segment.errors import InputError, require_count, require_positive
from bf_segment.signals import Expected, Signals, open_signals
from bf_segment.signals.model import Reading
from bf_segment.signals.stamps import DATE_ORDERS
from bf_segment.signals.timing import TIME_UNITS
from bf_segment.timeline.annotation import Annotation

ALL = "all"
CHOICES = {"time_unit": TIME_UNITS, "date_order": DATE_ORDERS, "label_origin": ("clock", "first-row")}
_LISTS = ("columns", "tracks", "exclude", "optional", "background", "label_column", "recording_column")


@dataclass(frozen=True)
class DataSpec:
    """docs/data.md describes each key. `None` leaves the choice to the layout."""

    root: str
    layout: str | None = None
    modality: str | Sequence[str] | None = None
    features: str | None = None
    fps: float | Mapping[str, float] | None = None
    columns: Sequence[str] | None = None
    tracks: Sequence[str] | None = None
    fold: int | str | None = None
    folds: int | str | None = None
    validation: bool = True
    participant: str | None = None
    exclude: Sequence[str] = ()
    optional: Sequence[str] = ()
    gap: str | None = None
    background: Sequence[str] = ()
    concurrent: bool | None = None
    tolerance_s: float = 3.0
    source_lookahead_frames: int = 0
    annotations: str | None = None
    label_origin: str | None = None
    label_column: Sequence[str] = ()
    recording_column: Sequence[str] = ()
    time_column: str | None = None
    time_unit: str | None = None
    date_order: str | None = None
    min_likelihood: float | None = None

    @classmethod
    def from_config(cls, data: Mapping[str, Any]) -> "DataSpec":
        known = [entry.name for entry in fields(cls)]
        unknown = sorted(data.keys() - set(known))
        if unknown:
            raise InputError(f"data has no key '{unknown[0]}'; it takes {', '.join(known)}")
        return cls(**{**data, "root": str(data["root"])})

    def __post_init__(self) -> None:
        for key in _LISTS:
            if isinstance(getattr(self, key), str):
                object.__setattr__(self, key, [getattr(self, key)])
        if self.time_column is not None:  # it may be a column's number
            object.__setattr__(self, "time_column", str(self.time_column))
        require_count("data.source_lookahead_frames", self.source_lookahead_frames)
        rates = self.fps if isinstance(self.fps, Mapping) else {}
        for name in rates:
            require_positive(f"data.fps of {name}", rates[name])
            if name not in self.modalities:
                raise InputError(f"data.fps names the source '{name}', which data.modality does not list")
        if self.fps is not None and not isinstance(self.fps, Mapping):
            require_positive("data.fps", self.fps)
        for key, choices in CHOICES.items():
            if getattr(self, key) not in (None, *choices):
                raise InputError(f"data.{key} is {getattr(self, key)!r}, which is none of {', '.join(choices)}")
        if self.min_likelihood:
            require_positive("data.min_likelihood", self.min_likelihood)

    @property
    def modalities(self) -> list[str]:
        """The sources that are asked for by name."""
        names = self.modality.split(",") if isinstance(self.modality, str) else self.modality or ()
        return list(dict.fromkeys(name.strip() for name in names if name.strip()))

    @property
    def reading(self) -> dict[str, Any] | None:
        """The settings for tables, as `Expected.reading`."""
        settings = {key: getattr(self, key) for key in Reading._fields}
        given = {key: list(map(str, value or ())) if key in _LISTS else value for key, value in settings.items()}
        return {key: value for key, value in given.items() if value not in (None, [])} or None

    @property
    def rate(self) -> float | None:
        """`fps`, in the spec of a single source."""
        assert not isinstance(self.fps, Mapping)
        return self.fps

    def by_source(self) -> list["DataSpec"]:
        """A spec for each source on its own. `features` stands for the video, or else for the source 'features'."""
        names = self.modalities
        stored = "video" if "video" in names else "features"
        if len(names) > 1 and self.features is not None and stored not in names:
            raise InputError("data.features stands for the source 'video' or 'features', and data.modality has neither")
        return [
            replace(
                self,
                modality=name,
                fps=self.fps.get(name or "") if isinstance(self.fps, Mapping) else self.fps,
                features=self.features if name == stored or len(names) < 2 else None,
            )
            for name in names or (None,)
        ]

    def chosen_tracks(self, available: Sequence[str], default: Sequence[str]) -> list[str]:
        tracks = list(available if list(self.tracks or ()) == [ALL] else self.tracks or default)
        unknown = [track for track in tracks if track not in available]
        if unknown:
            raise InputError(f"has no track '{unknown[0]}', only {', '.join(available)}", self.root)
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
    recording: str | None = None  # its name within `source`, if that is a table of several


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
    unlabelled: dict[str, Path] = field(default_factory=dict)  # recordings without an annotation
    doubt: str | None = None  # why the participants are no more than a guess
    people_on_both_sides: bool = False  # the protocol means them to be


def choose_source(spec: DataSpec, folders: Mapping[str, Sequence[str]]) -> tuple[str, Path]:
    """The modality and its folder. Pixels are used only if asked for, or if there is nothing else."""
    root, modality = Path(spec.root), next(iter(spec.modalities), None)
    if modality is not None and modality not in folders:
        raise InputError(f"this layout has no modality '{modality}', only {', '.join(folders)}", root)
    if spec.features is not None and modality != "video":  # videos still give the frames' times
        return modality or "features", by_fold(root / spec.features)
    wanted = [(kind, name) for kind, names in folders.items() for name in names if modality in (None, kind)]
    found = [(kind, name) for kind, name in wanted if (root / name).is_dir()]
    found = [entry for entry in found if entry[0] != "video"] or found[:1]
    if not found:
        raise InputError(f"has labels, but none of the folders {', '.join(name for _, name in wanted)}", root)
    if len(found) > 1:
        (kind, name), (other_kind, other_name) = found[:2]
        remedy = (
            f"--modality {kind}, {other_kind} or {kind},{other_kind}" if kind != other_kind else "--features FOLDER"
        )
        raise InputError(f"has both {name} and {other_name}; choose with {remedy}", root)
    return found[0][0], by_fold(root / found[0][1])


def notes_on_source(spec: DataSpec, modality: str, folder: Path) -> list[str]:
    """A line to tell the user, if `choose_source` has passed over videos unasked."""
    root = Path(spec.root)
    videos = [name for name in ("videos", "frames") if (root / name).is_dir()]
    if not videos or modality == "video" or spec.modalities or spec.features is not None:
        return []
    return [f"{folder.relative_to(root).parts[0]}/ is read, and not {videos[0]}/ (--modality)."]


def by_fold(folder: Path) -> Path:
    """Features from one extractor a fold lie in `fold 0/`, `fold 1/` and so on."""
    has_folds = any(re.fullmatch(r"fold \d+", path.name) for path in folder.glob("fold *"))
    return folder / "fold {fold}" if has_folds else folder
