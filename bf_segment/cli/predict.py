import importlib
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bf_segment.cli import data_options, models, options
from bf_segment.errors import InputError
from bf_segment.files import recording_name, safe_name, visible
from bf_segment.ownership import check_writable, writing
from bf_segment.signals import find_recordings, recordings_in
from bf_segment.signals.naming import is_one_recording
from bf_segment.timeline.write import SUFFIXES, format_for, timeline_text, write_timeline, written_files
from bf_segment.video import is_video

if TYPE_CHECKING:
    from bf_segment.runtime import Model

_EXTRAS = {"probabilities": ".probabilities.npy", "plot": ".png", "overlay": ".overlay.mp4"}


def add_arguments(parser: ArgumentParser) -> None:
    models.add_model(parser)
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="features, sensors or a video, or a folder of them; for a model of several sources, SOURCE=INPUT for each",
    )
    parser.add_argument(
        "--out", type=Path, help=".csv, .json, .vtt, .txt, .boris, .eaf or .npy, or a folder (default: print CSV)"
    )
    parser.add_argument("--format", choices=SUFFIXES, help="default: by suffix, or csv; mstcn is MS-TCN's results")
    extra: dict[str, Any] = {"nargs": "?", "const": True, "type": Path, "metavar": "FILE"}
    for name, what in (
        ("probabilities", "probabilities as .npy"),
        ("plot", "a timeline picture"),
        ("overlay", "the video with labels drawn in"),
    ):
        parser.add_argument(f"--{name}", help=f"also write {what} (default name: after the output's)", **extra)
    options.add_overwrite(parser)
    options.add_backend(parser)
    models.add_running_options(parser)


class _Recording(NamedTuple):
    name: str
    files: dict[str, Path]  # by source
    part: str | None = None  # its name in a table of several

    @property
    def media(self) -> Path:
        """Its video, if it has one."""
        return next(filter(is_video, self.files.values()), next(iter(self.files.values())))


def _in_folder(folder: Path, columns: Sequence[str] | None) -> dict[str, Path]:
    videos = [path for path in visible(folder) if is_video(path)]
    found = {name: path for name, path in find_recordings(folder, columns=columns).items() if path not in videos}
    for video in videos:
        if found.setdefault(recording_name(video), video) != video:
            raise InputError("holds two inputs with one name, whose results would overwrite each other", folder)
    if not found:
        raise InputError("holds no features, sensor tables or videos", folder)
    return found


def _recordings(model: "Model", args: Namespace) -> tuple[list[_Recording], bool]:
    """The recordings to label, and whether they were given as a collection."""
    given = {source: Path(path) for source, path in models.named_inputs(model, args.inputs).items()}
    columns = {source.name: source.columns for source in model.description.sources}
    whole = [path for source, path in given.items() if not is_one_recording(path, columns[source])]
    folders = [path for path in whole if path.stat() and path.is_dir() and not is_video(path)]
    if folders and len(folders) < len(given):
        raise InputError("is a folder of recordings, so each other source must be one too", folders[0])
    if folders:
        if not args.out or args.out.resolve() in (folder.resolve() for folder in folders):
            raise InputError("is a folder, so --out must name another folder", folders[0])
        listed = {source: _in_folder(folder, columns[source]) for source, folder in given.items()}
        names = sorted({name for found in listed.values() for name in found})
        return [
            _Recording(n, {source: found[n] for source, found in listed.items() if n in found}) for n in names
        ], True
    first = next(source for source in model.description.sources if source.name in given)
    path, expected = given[first.name], model.description.expected(first, data_options.reading_keys(args))
    parts = [] if is_video(path) else recordings_in(path, expected)
    if len(parts) > 1 and not args.out:
        raise InputError(f"holds {len(parts)} recordings, so --out must name a folder", path)
    if len(parts) > 1:
        return [_Recording(safe_name(part), given, part) for part in parts], True
    return [_Recording(recording_name(path), given, *parts)], False


def _targets(args: Namespace, recording: _Recording, many: bool) -> dict[str, Path]:
    """Where each output of one recording goes. Wrong names are refused before any work."""
    name, targets = recording.name, {}
    in_folder = args.out and (many or args.out.is_dir())
    if args.out:
        targets["out"] = args.out / f"{name}{SUFFIXES[args.format or 'csv']}" if in_folder else args.out
    stem = Path(name) if not args.out else args.out / name if in_folder else args.out.parent / args.out.stem
    for key, ending in _EXTRAS.items():
        if given := getattr(args, key):
            targets[key] = Path(f"{stem}{ending}") if given is True else given / f"{name}{ending}" if many else given
    if targets.keys() & {"plot", "overlay"}:
        importlib.import_module("matplotlib")  # a light install lacks it, which is better known before predicting
    if "overlay" in targets:
        from bf_segment.video.writer import check_video_name

        check_video_name(targets["overlay"])
        if not is_video(recording.media):
            raise InputError("is not a video, so --overlay has nothing to draw on", recording.media)
    return targets


def _files(args: Namespace, targets: dict[str, Path]) -> list[Path]:
    formats = {"probabilities": "npy"} | ({"out": format_for(targets["out"], args.format)} if "out" in targets else {})
    return [
        file
        for key, path in targets.items()
        for file in (written_files(path, formats[key]) if key in formats else [path])
    ]


def _predict(model: "Model", args: Namespace, recording: _Recording, targets: dict[str, Path]) -> None:
    timeline = model.predict(recording.files, args.fps, args.delay, data_options.reading_keys(args), recording.part)
    if "out" in targets:
        write_timeline(timeline, targets["out"], args.format, recording.media)
    else:
        print(timeline_text(timeline, args.format or "csv", recording.media), end="")
    if "probabilities" in targets:
        write_timeline(timeline, targets["probabilities"], "npy")
    if "plot" in targets:
        from bf_segment.plots.figures import save_figure
        from bf_segment.plots.timelines import timeline_figure

        save_figure(timeline_figure({"prediction": timeline}, recording.name), targets["plot"])
    if "overlay" in targets:
        from bf_segment.plots.overlay import write_overlay
        from bf_segment.video.reader import Video

        write_overlay(Video(recording.media, args.fps or model.fps), timeline, targets["overlay"])
    if targets:
        print(
            f"{recording.media}: {len(timeline):,} frames, to {', '.join(map(str, targets.values()))}", file=sys.stderr
        )


def run(args: Namespace) -> int:
    model, status = models.open_model(args), 0
    model.description.rung(args.delay)
    recordings, many = _recordings(model, args)
    jobs = [(recording, _targets(args, recording, many)) for recording in recordings]
    reads = [args.checkpoint, *(path for recording in recordings for path in recording.files.values())]
    check_writable([file for _, targets in jobs for file in _files(args, targets)], reads, args.overwrite)
    for recording, targets in jobs:
        try:
            with writing(_files(args, targets), overwrite=True):
                _predict(model, args, recording, targets)
        except InputError as error:  # one bad input must not cost the others
            print(
                f"error: {error if error.file else InputError(error.cause, recording.media, error.place)}",
                file=sys.stderr,
            )
            status = 2
    return status
