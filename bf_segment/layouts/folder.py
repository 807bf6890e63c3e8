"""Anybody's data: recordings in one folder, and annotations in another, beside them or in their own columns."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.files import recording_name, visible
from bf_segment.layouts.cache import annotations_in
from bf_segment.layouts.label_columns import read_label_columns, read_labels_of_parts, table_facts
from bf_segment.layouts.participants import Guess, guess_participants
from bf_segment.layouts.spec import Catalog, DataSpec, Entry, Split, choose_source, notes_on_source
from bf_segment.layouts.splits import cholec80_split, read_folds
from bf_segment.signals import Expected, find_recordings, grouping
from bf_segment.signals.naming import TABLE_SUFFIXES, holds_readings, part_files, recording_of
from bf_segment.timeline.annotation import Annotation
from bf_segment.timeline.read import SUFFIXES, annotated_recording, annotation_files
from bf_segment.video import VIDEO_SUFFIXES, is_video

ANNOTATION_FOLDERS = ("annotations", "labels", "phase_annotations")
_SOURCES = {
    "features": ["features"],
    "kinematics": ["kinematics"],
    "sensors": ["sensors"],
    "video": ["videos", "frames"],
}
_ANNOTATION_ENDING = re.compile(r"[-_. ](phase|labels?|annotations?|gt)$", re.IGNORECASE)
type Found = Annotation | InputError


def has_recordings(root: Path, modalities: list[str]) -> bool:
    in_folders = any((root / name).is_dir() for names in (modalities, *_SOURCES.values()) for name in names)
    return in_folders or _has_videos(root) or any(map(holds_readings, visible(root)))


def _has_videos(folder: Path) -> bool:
    return any(path.suffix.lower() in VIDEO_SUFFIXES for path in visible(folder))


def _source_folder(spec: DataSpec) -> tuple[str, Path]:
    """The modality and its folder. Any folder may be named as a modality of its own."""
    root, modality = Path(spec.root), next(iter(spec.modalities), None)
    present = {kind: [name for name in names if (root / name).is_dir()] for kind, names in _SOURCES.items()}
    present["video"] += ["videos of its own"] * _has_videos(root)
    if modality is None and spec.features is None and present["video"]:
        # Features are usually made from the videos, but sensors are another view of the recording.
        rivals = present["kinematics"] + present["sensors"] + present["features"] * _has_videos(root)
        if rivals:
            remedy = f"--modality video, {rivals[0]} or video,{rivals[0]}"
            raise InputError(f"has both {present['video'][0]} and {rivals[0]}; choose with {remedy}", root)
    if modality == "video" or (modality is None and spec.features is None and not present["features"]):
        if len(present["video"]) > 1:
            raise InputError("has both {} and {}; move one of them away".format(*present["video"]), root)
        if _has_videos(root):
            return "video", root
    in_root = not any(present.values()) and any(map(holds_readings, visible(root)))
    if in_root and spec.features is None and modality in (None, "sensors"):
        return "sensors", root
    others = {modality: [modality]} if modality and modality not in _SOURCES and (root / modality).is_dir() else {}
    return choose_source(spec, _SOURCES | others)


def _list_sources(spec: DataSpec, modality: str, folder: Path, known: Collection[str] = ()) -> dict[str, Path]:
    # Any fold's features give the names.
    listings = (Path(str(folder).replace("{fold}", str(fold))) for fold in (spec.fold, 0, 1))
    listing = next((path for path in listings if path.is_dir()), folder)
    if modality != "video":
        found = find_recordings(listing, known)
        if listing == Path(spec.root):
            found = {name: path for name, path in found.items() if not path.is_dir()}
        # P1_labels.csv beside P1.csv is its annotation.
        labels = {
            name for name in found if _ANNOTATION_ENDING.search(name) and _ANNOTATION_ENDING.sub("", name) in found
        }
        return {name: folder / path.name for name, path in found.items() if name not in labels}
    videos: dict[str, Path] = {}
    for path in filter(is_video, visible(listing)):
        other = videos.setdefault(recording_name(path), path)
        if other != path:
            raise InputError(f"has two files for one recording, {other.name} and {path.name}", listing)
    return videos


def _annotation_files(spec: DataSpec, sources: Mapping[str, Path], source_folder: Path) -> tuple[Path, list[Path]]:
    """Where the annotations are, and their files. There are none if the tables hold the labels."""
    root = Path(spec.root)
    if spec.annotations is not None:
        home = root / spec.annotations
        return home, annotation_files(home) if home.is_dir() else [home]
    if spec.label_column and not any((root / name).is_dir() for name in ANNOTATION_FOLDERS):
        return root, []
    homes = [root / name for name in ANNOTATION_FOLDERS if (root / name).is_dir()]
    if len(homes) > 1:
        raise InputError(f"has both {homes[0].name} and {homes[1].name}; choose with --annotations", root)
    projects = sorted(root.glob("[!.]*.boris"))
    if homes:
        return homes[0], sorted({*projects, *annotation_files(homes[0])})
    if _has_videos(root):
        return root, annotation_files(root)

    def is_source(path: Path) -> bool:
        return path.parent == source_folder and holds_readings(path) and recording_of(path.stem) in sources

    nearby = [path for folder in {root, source_folder} if folder.is_dir() for path in visible(folder)]
    files = [path for path in nearby if path.suffix.lower() in SUFFIXES and path.is_file() and not is_source(path)]
    named = {*sources, *ANNOTATION_FOLDERS}
    beside = [path for path in files if _stem(path, sources) in named]
    return root, sorted({*projects, *beside})


def _stem(path: Path, sources: Collection[str]) -> str:
    """The recording that a file is named after."""
    names = path.stem, annotated_recording(path), recording_of(_ANNOTATION_ENDING.sub("", path.stem))
    return next((name for name in names if name in sources), names[1])


def _by_recording(path: Path, sources: Mapping[str, Path], spec: DataSpec) -> Iterator[tuple[str, str, Found | None]]:
    """Recording, where its annotation is, and that annotation unless it is excluded.

    BORIS says which videos an observation describes.
    """
    stem = _stem(path, sources)
    try:
        observations = annotations_in(path, None)
    except InputError as error:
        yield stem, path.name, error
        return
    for title, read in observations.items():
        name = stem if title == path.stem or (len(observations) == 1 and stem in sources) else title
        if title in spec.exclude:
            yield title, path.name, None
            continue
        where = path.name if title == path.stem else f"'{title}' in {path.name}"
        try:
            annotation = read()
        except InputError as error:
            yield name, where, error
            continue
        if not annotation.intervals and title != path.stem and len(observations) > 1:  # it is yet to be annotated
            continue
        if not annotation.media or (name in sources and len(annotation.media) == 1):
            yield name, where, annotation
            continue
        try:
            yield from ((video, where, part) for video, part in annotation.by_video().items())
        except InputError as error:
            yield name, where, InputError(error.cause, path, f"observation '{title}'")


def _only(name: str, found: list[tuple[str, Found]], folder: Path) -> Annotation:
    if not found:
        raise InputError(f"has no annotation of {name}", folder)
    if len(found) > 1:
        raise InputError(f"has two annotations of {name}: {found[0][0]} and {found[1][0]}; exclude one", folder)
    if isinstance(found[0][1], InputError):
        raise found[0][1]
    return found[0][1]


class _Tables:
    """The recordings in a folder, where one table may hold many, and whose they are where a column says."""

    def __init__(self, sources: Mapping[str, Path], spec: DataSpec, whole: Collection[str], split: bool) -> None:
        """The tables named in `whole` are one recording each. With `split`, the others may hold several."""
        self.expected, self.fps = Expected(reading=spec.reading), spec.rate
        self.paths: dict[str, Path] = {}
        self.parts: dict[str, str] = {}
        self.people: dict[str, str | None] = {}
        for name, path in sources.items():
            is_table = path.suffix.lower() in TABLE_SUFFIXES and path.is_file()
            inside = self._recordings(path) if is_table and split and name not in whole else {}
            if len(inside) < 2:
                self.paths[name] = path
                self.people[name] = table_facts(path, self.expected).participant if is_table else None
                continue
            for part, recording in inside.items():
                full = part if len(sources) == 1 or part in whole else f"{name}_{part}"
                if full in self.paths:
                    raise InputError(f"has a recording {full}, and so has {self.paths[full].name}", path)
                self.paths[full], self.parts[full], self.people[full] = path, part, recording.participant

    def _recordings(self, path: Path) -> dict[str, grouping.Recording]:
        is_readable = table_facts(path, self.expected).is_readable
        return grouping.recordings(path, self.expected) if is_readable else {}

    def labelled(self) -> dict[str, Callable[[], Annotation]]:
        """What reads the labels of each recording that has a column of them."""
        readers: dict[str, Callable[[], Annotation]] = {}
        for name, path in self.paths.items():
            files = [path] if path.is_file() else part_files(path).values()
            tables = [file for file in files if table_facts(file, self.expected).has_labels]
            if tables == [path]:
                readers[name] = partial(
                    read_label_columns, path, self.expected._replace(recording=self.parts.get(name))
                )
            elif tables:
                readers[name] = partial(read_labels_of_parts, tables, path, self.expected._replace(fps=self.fps))
        return readers


def _participants(spec: DataSpec, names: list[str], stated: Mapping[str, str | None]) -> Guess:
    if spec.participant is not None:
        return Guess({name: spec.participant_of(name) for name in names})
    people = {name: person for name in names if (person := stated.get(name))}
    if len(people) == len(names) and len(set(people.values())) > 1:
        return Guess(people)
    kept = [name for name in names if name not in spec.exclude]
    guess = guess_participants(kept)
    remedy = "say which with --participant, a regular expression such as '^[^_]+', or '.+' if each recording is its own"
    return Guess({name: guess.people.get(name, name) for name in names}, guess.doubt and f"{guess.doubt}; {remedy}")


def _folds(spec: DataSpec, home: Path, names: list[str]) -> dict[int, Split]:
    folders = [path for path in (Path(spec.root, "folds"), Path(spec.root, "splits")) if path.is_dir()]
    if len(folders) > 1:
        raise InputError("has both folds and splits; keep one", spec.root)
    if folders:
        return read_folds(folders[0], names)
    return cholec80_split(names) if home.name == "phase_annotations" and spec.folds is None else {}


def folder(spec: DataSpec) -> Catalog:
    modality, source_folder = _source_folder(spec)
    sources = _list_sources(spec, modality, source_folder)
    home, files = _annotation_files(spec, sources, source_folder)
    found: dict[str, list[tuple[str, Found]]] = defaultdict(list)
    excluded = set[str]()
    for path in files:
        for name, where, annotation in _by_recording(path, sources, spec):
            if annotation is None:
                excluded.add(name)
            else:
                found[name].append((where, annotation))
    if files and not found:
        raise InputError("has no annotation with a segment in it", home)
    if found.keys() - sources.keys():
        sources = _list_sources(spec, modality, source_folder, found.keys())
    tables = _Tables(sources, spec, found, split=not found or bool(found.keys() - sources.keys()))
    labels: dict[str, Callable[[], Annotation]] = {name: partial(_only, name, found[name], home) for name in found}
    labels = labels or tables.labelled()

    folds = _folds(spec, home, sorted(labels)) if labels else {}
    names = sorted({*labels, *(name for split in folds.values() for side in split for name in side)})
    people, doubt = _participants(spec, names, tables.people)
    missing = ".mp4" if modality == "video" else ".npy"
    entries = {
        name: Entry(
            people[name],
            tables.paths.get(name, source_folder / f"{name}{missing}"),
            labels.get(name, partial(_only, name, [], home)),
            tables.parts.get(name),
        )
        for name in names
    }
    return Catalog(
        modality,
        spec.rate,
        entries,
        folds,
        mappings={"": Path(spec.root, "mapping.txt")},  # for every track
        time_axis=0,
        other_names=excluded | tables.paths.keys(),
        notes=notes_on_source(spec, modality, source_folder),
        unlabelled={name: path for name, path in tables.paths.items() if name not in entries},
        doubt=doubt,
    )
