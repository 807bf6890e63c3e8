"""The layouts of published data sets, as their makers ship them."""

from functools import partial
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.files import visible
from bf_segment.layouts.cache import annotation_file
from bf_segment.layouts.spec import Catalog, DataSpec, Entry, choose_source, notes_on_source
from bf_segment.layouts.splits import (
    LEAVE_ONE_OUT,
    LEAVE_ONE_SUPERTRIAL_OUT,
    Split,
    grouped_folds,
    numbered,
    read_folds,
    read_list,
)
from bf_segment.signals import SIGNAL_SUFFIXES
from bf_segment.timeline.annotation import Annotation
from bf_segment.timeline.model import DEFAULT_TRACK, rates_differ
from bf_segment.video import VIDEO_SUFFIXES

_SUTURING_TRACKS = {"gesture": "gestures", "left_tool": "tools_left", "right_tool": "tools_right"}


def _source(folder: Path, name: str, modality: str) -> Path:
    """The file that is there, or else the one that an error should name."""
    endings = (*VIDEO_SUFFIXES, "", "_side") if modality == "video" else SIGNAL_SUFFIXES
    candidates = [folder / f"{name}{ending}" for ending in endings]
    return next((path for path in candidates if path.exists()), candidates[0])


def _track(track: str, path: Path, format: str) -> Annotation:
    """A track's labels in the layout's own format, or in a table of segments that stands in for that file."""
    table = path.with_suffix(".csv")
    if not table.exists():
        return annotation_file(path, format)
    if path.exists():
        raise InputError(f"has two annotations of {path.stem}: {path.name} and {table.name}; keep one", path.parent)
    annotation = annotation_file(table, None)
    if track not in annotation.tracks and len(annotation.tracks) > 1:
        raise InputError(f"has no track '{track}', only {', '.join(annotation.tracks)}", table)
    return annotation.only([track]) if track in annotation.tracks else annotation


def _tracks(files: dict[str, Path], format: str) -> Annotation:
    parts = {track: _track(track, path, format) for track, path in files.items()}
    leading = next((part for part in parts.values() if part.fps), next(iter(parts.values())))
    for part in parts.values():
        if part.in_seconds != leading.in_seconds or (part.fps and rates_differ(part.fps, leading.fps)):
            raise InputError(f"counts time in another unit than {leading.path} does", part.path)
    return Annotation(
        leading.path,
        [interval._replace(track=track) for track, part in parts.items() for interval in part.intervals],
        in_seconds=leading.in_seconds,
        fps=leading.fps,
        complete=leading.complete,
        track_files={track: part.path for track, part in parts.items()},
        unlabelled=[interval._replace(track=track) for track, part in parts.items() for interval in part.unlabelled],
    )


def _listed(folds: dict[int, Split]) -> list[str]:
    return sorted({name for split in folds.values() for side in split for name in side})


def suturing(spec: DataSpec) -> Catalog:
    root, tracks = Path(spec.root), spec.chosen_tracks(list(_SUTURING_TRACKS), ["gesture"])
    kinematics = ["kinematics_npy", "kinematics_with_filtration_npy"]
    modality, folder = choose_source(
        spec, {"features": ["features"], "kinematics": kinematics, "video": ["videos", "frames"]}
    )
    folds = read_folds(root / "folds")

    def entry(name: str) -> Entry:
        files = {track: root / f"transcriptions_{_SUTURING_TRACKS[track]}" / f"{name}.txt" for track in tracks}
        return Entry(spec.participant_of(name), _source(folder, name, modality), partial(_tracks, files, "intervals"))

    names = _listed(folds) or [path.stem for path in visible(root / "transcriptions_gestures")]
    mappings = {track: root / f"mapping_{_SUTURING_TRACKS[track].split('_')[0]}.txt" for track in tracks}
    entries, notes = {name: entry(name) for name in names}, notes_on_source(spec, modality, folder)
    return Catalog(modality, spec.rate or 30.0, entries, folds, mappings, tracks, notes=notes)


def mstcn(spec: DataSpec) -> Catalog:
    root = Path(spec.root)
    modality, folder = choose_source(spec, {"features": ["features"], "video": ["videos", "frames"]})
    folds = {
        number: Split(read_list(path.with_name(f"train.split{number}.bundle")), [], read_list(path))
        for number, path in numbered(root / "splits", r"test\.split(\d+)\.bundle").items()
    }
    entries = {
        name: Entry(
            spec.participant_of(name, r"^(rgb-\d+|[^_]+)"),  # 50Salads has rgb-01-2, the others S1_Tea
            _source(folder, name, modality),
            partial(_tracks, {DEFAULT_TRACK: root / "groundTruth" / f"{name}.txt"}, "labels"),
        )
        for name in _listed(folds) or [path.stem for path in visible(root / "groundTruth")]
    }
    mappings, notes = {DEFAULT_TRACK: root / "mapping.txt"}, notes_on_source(spec, modality, folder)
    return Catalog(modality, spec.rate, entries, folds, mappings, [DEFAULT_TRACK], notes=notes)


def jigsaws(spec: DataSpec) -> Catalog:
    """Its two customary protocols leave out one user, or everyone's i-th trial."""
    root = Path(spec.root)
    modality, folder = choose_source(spec, {"kinematics": ["kinematics/AllGestures"], "features": ["features"]})
    entries = {
        path.stem: Entry(
            spec.participant_of(path.stem, r"_([A-Z])\d+$"),
            _source(folder, path.stem, modality),
            partial(_tracks, {"gesture": path.with_suffix(".txt")}, "jigsaws"),
        )
        for path in visible(root / "transcriptions")
    }
    catalog = Catalog(
        modality, spec.rate or 30.0, entries, read_folds(root / "folds", list(entries)), tracks=["gesture"]
    )
    if spec.folds == LEAVE_ONE_SUPERTRIAL_OUT:
        catalog.folds = grouped_folds({name: name[-3:] for name in entries}, LEAVE_ONE_OUT)
        catalog.people_on_both_sides = True
        catalog.notes.append("Leaving out a supertrial tests on people who were also trained on, as it is meant to.")
    people = {name: entry.participant for name, entry in entries.items()}
    catalog.folds = catalog.folds or grouped_folds(people, spec.folds or LEAVE_ONE_OUT)
    return catalog
