import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from bf_segment.cli import options
from bf_segment.errors import InputError
from bf_segment.files import recording_name, refuse_to_overwrite, visible
from bf_segment.signals import SIGNAL_SUFFIXES
from bf_segment.timeline.write import SUFFIXES, format_for, timeline_text, write_timeline
from bf_segment.video import is_video


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("source", type=Path, metavar="INPUT", help="features, sensors or a video, or a folder of them")
    parser.add_argument("--out", type=Path, help=".csv, .json, .vtt, .txt or .npy, or a folder (default: print CSV)")
    parser.add_argument("--format", choices=SUFFIXES, help="default: by suffix, or csv; mstcn is MS-TCN's results")
    extra: dict[str, Any] = {"nargs": "?", "const": True, "type": Path, "metavar": "FILE"}
    for name, what in (
        ("probabilities", "probabilities as .npy"),
        ("plot", "a timeline picture"),
        ("overlay", "the video with labels drawn in"),
    ):
        parser.add_argument(f"--{name}", help=f"also write {what} (default name: after the output's)", **extra)
    parser.add_argument(
        "--fps", type=options.positive, help="the input's rate, to have it checked, or that of a folder of frames"
    )
    options.add_device(parser)
    options.add_backend(parser)


_EXTRAS = {"probabilities": ".probabilities.npy", "plot": ".png", "overlay": ".overlay.mp4"}


def _targets(args: Namespace, source: Path, many: bool) -> dict[str, Path]:
    """Where each output of one input goes. Wrong names are refused before any work."""
    name, targets = recording_name(source), {}
    if args.out and (many or args.out.is_dir()):
        targets["out"] = args.out / f"{name}{SUFFIXES[args.format or 'csv']}"
    elif args.out:
        targets["out"] = args.out
        format_for(args.out, args.format)
    stem = targets["out"].parent / (name if many or args.out.is_dir() else args.out.stem) if targets else Path(name)
    for key, ending in _EXTRAS.items():
        if given := getattr(args, key):
            targets[key] = Path(f"{stem}{ending}") if given is True else given / f"{name}{ending}" if many else given
    if "overlay" in targets:
        from bf_segment.video.writer import check_video_name

        check_video_name(targets["overlay"])
        if not is_video(source):
            raise InputError("is not a video, so --overlay has nothing to draw on", source)
    for target in targets.values():
        refuse_to_overwrite(target, source, args.checkpoint)
    return targets


def _predict(model: Any, args: Namespace, source: Path, targets: dict[str, Path]) -> None:
    from bf_segment.apis import inference_segmentor

    timeline = inference_segmentor(model, source, args.fps)
    if "out" in targets:
        write_timeline(timeline, targets["out"], args.format)
    else:
        print(timeline_text(timeline, args.format or "csv"), end="")
    if "probabilities" in targets:
        write_timeline(timeline, targets["probabilities"], "npy")
    if "plot" in targets:
        from bf_segment.plots.figures import save_figure
        from bf_segment.plots.timelines import timeline_figure

        save_figure(timeline_figure({"prediction": timeline}, source.name), targets["plot"])
    if "overlay" in targets:
        from bf_segment.plots.overlay import write_overlay
        from bf_segment.video.reader import Video

        write_overlay(Video(source, args.fps or model.fps), timeline, targets["overlay"])
    if targets:
        print(f"{source}: {len(timeline):,} frames, to {', '.join(map(str, targets.values()))}", file=sys.stderr)


def run(args: Namespace) -> int:
    args.source.stat()
    many = args.source.is_dir() and not is_video(args.source)
    sources = (
        [p for p in visible(args.source) if is_video(p) or p.suffix.lower() in SIGNAL_SUFFIXES]
        if many
        else [args.source]
    )
    if not sources:
        raise InputError("holds no features, sensor tables or videos", args.source)
    if many and (not args.out or args.out.resolve() == args.source.resolve()):
        raise InputError("is a folder, so --out must name another folder", args.source)
    jobs = {source: _targets(args, source, many) for source in sources}
    if len({targets.get("out") for targets in jobs.values()}) < len(jobs):
        raise InputError("holds two inputs with one name, whose results would overwrite each other", args.source)

    from bf_segment.apis import init_segmentor
    from bf_segment.apis.extraction import default_device

    model, status = init_segmentor(args.checkpoint, args.device or default_device(), args.backend), 0
    for source, targets in jobs.items():
        try:
            _predict(model, args, source, targets)
        except InputError as error:  # one bad input must not cost the others
            print(f"error: {error if error.file else InputError(error.cause, source, error.place)}", file=sys.stderr)
            status = 2
    return status
