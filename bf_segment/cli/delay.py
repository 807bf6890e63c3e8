from argparse import ArgumentParser, Namespace
from pathlib import Path

from bf_segment.cli import options

_ASSUMED_FPS = 30.0


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="CONFIG|CHECKPOINT")
    parser.add_argument(
        "--verify", action="store_true", help="send NaN through the pipeline and see how far it reaches"
    )
    parser.add_argument("--fps", type=options.positive, help="for a config that names none (default: 30)")
    options.add_config_options(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    from bf_segment.apis import init_segmentor, load_config
    from bf_segment.apis.resolve import check_model
    from bf_segment.errors import InputError
    from bf_segment.metrics.text import text_table

    path = Path(args.model)
    if path.suffix in (".pth", ".pt") or (path.is_file() and path.suffix != ".py"):
        if options.config_keys(args):
            raise InputError("a checkpoint's delay and rate are fixed; those options are for configs", path)
        model = init_segmentor(path)
    else:
        cfg = load_config(args.model, options.config_keys(args))
        model = check_model(cfg, cfg.get("data", {}).get("fps") or _ASSUMED_FPS)
    fps, frames = model.fps, model.delay_frames
    parts = model.delay.parts()
    figures = {"delay_frames": frames, "delay_s": frames / fps if fps and frames is not None else None, "fps": fps}
    figures |= {"stride": model.delay.stride, **{f"{name}_frames": part for name, part in parts.items()}}
    shown = {name.replace("_", " ").capitalize(): part for name, part in parts.items()} | {"Delay": frames}
    if args.verify:
        shown["Measured"] = figures["measured_delay_frames"] = model.measure_delay()
    rows = [
        [name, "unbounded" if part is None else part, f"{part / fps:.2f}" if fps and part is not None else None]
        for name, part in shown.items()
    ]
    options.show(args, figures, text_table([["", "Frames", f"Seconds at {fps:.6g} fps" if fps else "Seconds"], *rows]))
    return int(args.verify and figures["measured_delay_frames"] != frames)
