"""Which recording a file of readings belongs to, going by its name."""

import glob
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.files import visible

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
POSE_SUFFIXES = (".h5", ".slp")
SIGNAL_SUFFIXES = (".npy", *TABLE_SUFFIXES, *POSE_SUFFIXES)
SEPARATORS = "_-. "
_NOT_READINGS = re.compile(r"readme|license|synthetic|mapping|metadata|info|tags|annotations?|labels", re.IGNORECASE)
_TRACKER_NAMES = (
    re.compile(r"(.+?)_?(?:DLC|DeepCut)_\w*?.*shuffle\d+.*"),  # clipDLC_resnet50_miceJan5shuffle1_50000
    re.compile(r"(.+?)_superanimal_.+"),  # clip_superanimal_topviewmouse_hrnet_w32
    re.compile(r".*?\.\d{3}_(.+)\.analysis"),  # labels.v001.000_clip.analysis
    re.compile(r"(.+?)(?:\.(?:mp4|avi|mov|mkv|m4v|mpg|webm|wmv))?(?:\.predictions|\.analysis)+", re.IGNORECASE),
)
# What tells apart the files of one run of a tracker: DeepLabCut's derived tables, and SLEAP's exports.
_FORM_OF_A_RUN = re.compile(r"(?:_?filtered)?(?:_skeleton)?$|(?:\.\d{3}_.+)?\.analysis$")


def recording_of(stem: str) -> str:
    """A file's name without what DeepLabCut and SLEAP add to the video's.

    >>> [recording_of(s) for s in ("m1DLC_resnet50_aJan5shuffle1_900", "labels.000_m1.analysis", "m1.mp4.predictions")]
    ['m1', 'm1', 'm1']
    """
    found = (pattern.fullmatch(stem) for pattern in _TRACKER_NAMES)
    return next((match[1] for match in found if match), stem)


def holds_readings(path: Path) -> bool:
    return path.suffix.lower() in SIGNAL_SUFFIXES and not _NOT_READINGS.fullmatch(path.stem) and not path.is_dir()


def part_files(path: Path) -> dict[str, Path]:
    """The files of a recording that has several, by the name of each part.

    They lie in the folder `path`, as in P1/acc.csv, or else start with its name, as P1_acc.csv does.
    """
    if path.is_dir():
        files = visible(path)
    else:
        files = sorted(path.parent.glob(f"{glob.escape(path.name)}[_. -]*"))
        files = [file for file in files if file.stem != path.name]
    prefix = re.compile(rf"^{re.escape(path.name)}[_. -]+")
    parts: dict[str, Path] = {}
    for file in filter(holds_readings, files):
        name = prefix.sub("", file.stem)
        if parts.setdefault(name, file) != file:
            raise InputError(f"has two files for one part, {parts[name].name} and {file.name}", path)
    return {name: file for name, file in parts.items() if not _NOT_READINGS.fullmatch(name)}


def _one_of(first: Path, second: Path) -> Path:
    """Of the forms that a tracker writes side by side, the table, and nothing that it has derived from the tracks.

    Filtered tracks have been smoothed by looking ahead.
    """
    runs = {_FORM_OF_A_RUN.sub("", path.stem) for path in (first, second)}
    suffixes = {first.suffix, second.suffix}
    if len(runs) > 1 or not (suffixes == {".csv", ".h5"} or first.stem != second.stem):
        raise InputError(f"has two files for one recording, {first.name} and {second.name}", first.parent)
    return min(first, second, key=lambda p: (p.stem.endswith("_skeleton"), p.stem.endswith("filtered"), p.suffix))


def is_one_recording(path: Path, columns: Sequence[str] | None) -> bool:
    """Whether a folder, or the start of some files' names, stands for the parts that a model's `columns` name."""
    parts = () if path.is_file() else part_files(path)
    return any(column.startswith(f"{part} ") for part in parts for column in columns or ())


def find_recordings(folder: Path, known: Collection[str] = (), columns: Sequence[str] | None = None) -> dict[str, Path]:
    """The recordings in a folder, each with the path that `open_signals` takes for it.

    Files such as P1_acc.csv and P1_gyro.csv are the parts of P1 if that name is `known`, as from its annotation,
    or if a model's `columns` name those parts.
    """
    parts = {column.partition(" ")[0] for column in columns or () if " " in column}
    stems = [path.stem for path in visible(folder) if holds_readings(path)] if parts else []
    owners = {
        stem[: -len(part) - 1] for stem in stems for part in parts if re.search(rf".[_. -]{re.escape(part)}$", stem)
    }
    return _with_parts_together(folder, _files_by_recording(folder, known), {*known, *owners}, bool(owners))


def _files_by_recording(folder: Path, known: Collection[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in visible(folder):
        if path.is_dir() and any(map(holds_readings, visible(path))):
            name = path.name
        elif holds_readings(path) or (path.stem in known and path.suffix.lower() in SIGNAL_SUFFIXES):
            name = path.stem if path.stem in known else recording_of(path.stem)
        else:
            continue
        found[name] = _one_of(found[name], path) if name in found else path
    return found


def _with_parts_together(folder: Path, found: dict[str, Path], known: set[str], surely_parts: bool) -> dict[str, Path]:
    parts: dict[str, list[str]] = {}
    for name in found:
        starts = [name[:end] for end, character in enumerate(name) if character in SEPARATORS]
        owner = next((start for start in reversed(starts) if start in known), None)
        if owner and name not in known and owner not in found and not found[name].is_dir():
            parts.setdefault(owner, []).append(name)
    # P1_imu.csv may be all there is of P1, but P1_2.csv alone is another recording.
    endings = {name[len(owner) + 1 :] for owner, names in parts.items() for name in names}
    is_whole = len(endings) == 1 and not surely_parts
    if is_whole and min(endings).isdecimal():
        return found
    for owner, names in parts.items():
        files = [found.pop(name) for name in names]
        found[owner] = files[0] if is_whole else folder / owner
        if not is_whole and set(part_files(folder / owner).values()) - set(files):
            raise InputError(f"the files of {owner} start like another recording's; give each a folder", folder)
    return found
