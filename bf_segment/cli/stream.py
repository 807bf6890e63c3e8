import json
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from bf_segment.cli import options
from bf_segment.errors import InputError
from bf_segment.video import is_live, is_video


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument(
        "source", nargs="?", default="-", help="a file, a camera, a URL, or - for rows on standard input"
    )
    parser.add_argument("--realtime", action="store_true", help="replay a file at the speed it was recorded")
    parser.add_argument(
        "--fps", type=options.positive, help="the input's rate, to have it checked, or that of a folder of frames"
    )
    parser.add_argument(
        "--input-format", metavar="NAME", help="FFmpeg's name for a camera's driver: v4l2, dshow, avfoundation"
    )
    options.add_device(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    from bf_segment.apis import init_segmentor, live
    from bf_segment.apis.extraction import default_device
    from bf_segment.timeline import SegmentEvents, Timeline

    model = init_segmentor(args.checkpoint, args.device or default_device())
    stream, meter, events, refused = model.stream(), live.Meter(), SegmentEvents(), list[InputError]()

    def refuse(error: InputError) -> None:
        refused[:] = [error]
        print(f"error: {error}; skipped", file=sys.stderr, flush=True)

    def tell(result: Timeline, last: bool = False) -> None:
        for event in events.push(result, last) if not args.json and (last or len(result)) else ():
            print(json.dumps(event), flush=True)

    path, fps = Path(args.source), args.fps
    arriving = args.source == "-" or is_live(args.source, args.input_format)
    if args.source == "-":
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")  # type: ignore[union-attr]
        source = live.rows_from(model, sys.stdin, refuse)
    elif arriving or is_video(path):
        source, fps = live.frames_from(model, args.source, fps, args.input_format), None
    else:
        source = live.replay(model, path, singly=args.realtime)
    try:
        with suppress(KeyboardInterrupt):  # the usual way to end a live stream
            for result in live.run_stream(stream, source, meter, args.realtime, arriving, fps):
                tell(result)
    finally:
        tell(stream.flush(), last=True)

    figures: dict[str, Any] = {"delay_frames": model.delay_frames, "fps": model.fps, **meter.summary()}
    if args.json:
        print(json.dumps(figures | {"measured_delay_frames": model.measure_delay()}))
    elif meter.frames:
        computing = "{compute_ms_per_frame:.3g} ms a frame (99th percentile {compute_ms_p99:.3g})".format(**figures)
        print(f"{meter.frames:,} frames. {model.delay.text(model.fps)}. Computing: {computing}.", file=sys.stderr)
    return 2 if refused else 0
