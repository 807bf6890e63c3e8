import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bf_segment.cli import options
from bf_segment.errors import InputError
from bf_segment.files import recording_name, visible
from bf_segment.video import is_video


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="IN", help="a video, a folder of frames, or a folder of either")
    parser.add_argument("target", type=Path, metavar="OUT", help="a folder, for NAME.npy and its note")
    parser.add_argument(
        "--extractor", metavar="NAME", help="a timm network (default: EfficientNetV2-M) or a checkpoint"
    )
    parser.add_argument(
        "--fps", type=options.positive, help="rows a second (default: the video's); a folder's share rate"
    )
    parser.add_argument("--stride", type=options.count, default=1, help="keep a row for every so many of those frames")
    parser.add_argument("--size", type=options.count, default=224, help="of the square that the network sees")
    options.add_precision(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    args.source.stat()
    paths = (
        [args.source]
        if is_video(args.source) or not args.source.is_dir()
        else list(filter(is_video, visible(args.source)))
    )
    videos = {recording_name(path): path for path in paths}
    if not paths or len(videos) < len(paths):
        raise InputError("holds two videos with one name" if paths else "holds no videos", args.source)

    from bf_segment.engine.extraction import DEFAULT_EXTRACTOR, extract, load_extractor
    from bf_segment.engine.runner import default_device, move_to

    origin = load_extractor(args.extractor or DEFAULT_EXTRACTOR, args.size, precision=args.precision)
    move_to(origin.extractor, args.device or default_device())
    shard = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))  # set by torchrun
    written = extract(videos, args.target, origin, args.fps, args.stride, shard)
    share = len(sorted(videos)[shard[0] :: shard[1]])
    print(
        f"Extracted {len(written)} of {share} videos to {args.target}"
        + ("; the rest were up to date." if share > len(written) else ".")
    )
