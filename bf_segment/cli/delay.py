import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from bf_segment.cli import options
from bf_segment.cli.models import is_exported
from bf_segment.errors import InputError

_ASSUMED_FPS = 30.0


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="CONFIG|MODEL", help="a config, a checkpoint or an .onnx file")
    parser.add_argument(
        "--verify", action="store_true", help="measure the delay, and compare a stream with the whole-recording result"
    )
    parser.add_argument("--fps", type=options.positive, help="for a config that names none (default: 30)")
    options.add_delay(parser)
    options.add_config_options(parser)
    options.add_json(parser)


def _stored_model(path: Path, args: Namespace) -> Any:
    if options.config_keys(args):
        raise InputError("a trained model's delays and rate are fixed; choose among its delays with --delay", path)
    if is_exported(path):
        if args.verify:
            raise InputError("--verify takes the checkpoint; `export` has checked that this file agrees with it", path)
        from bf_segment.runtime import load

        return load(path)
    from bf_segment.apis import init_segmentor

    return init_segmentor(path)


def _model(args: Namespace) -> Any:
    path = Path(args.model)
    if path.suffix in (".pth", ".pt", ".onnx") or (path.is_file() and path.suffix != ".py"):
        return _stored_model(path, args)
    from bf_segment.apis import load_config
    from bf_segment.planning.resolve import preview

    cfg = load_config(args.model, options.config_keys(args))
    rates = cfg.get("data", {}).get("fps") or _ASSUMED_FPS
    return preview(cfg, max(rates.values()) if isinstance(rates, dict) else rates)[1]


def run(args: Namespace) -> int:
    from bf_segment.metrics.text import text_table

    model = _model(args)
    description, fps = model.description if is_exported(Path(args.model)) else model.describe(), model.fps
    delay = description.delay(description.rung(args.delay))
    frames, parts = delay.frames, delay.parts()
    figures = {"delay_frames": frames, "delay_s": frames / fps if fps and frames is not None else None, "fps": fps}
    figures |= {"stride": delay.stride, **{f"{name}_frames": part for name, part in parts.items()}}
    figures["ladder_frames"] = [description.delay(rung).frames for rung in reversed(description.rungs)]
    shown = {name.replace("_", " ").capitalize(): part for name, part in parts.items()} | {"Delay": frames}
    problem = None
    if args.verify:
        from bf_segment.models.proofs import deployment_difference, measure_delay

        measured = shown["Measured"] = figures["measured_delay_frames"] = measure_delay(model, args.delay)
        problem = deployment_difference(model.runtime(), model, delay=args.delay)
        figures["stream_agrees"] = problem is None
        if frames is not None and (measured is None or measured > frames):
            problem = "it reads further ahead than it says"
    rows = [
        [name, "unbounded" if part is None else part, f"{part / fps:.2f}" if fps and part is not None else None]
        for name, part in shown.items()
    ]
    text = text_table([["", "Frames", f"Seconds at {fps:.6g} fps" if fps else "Seconds"], *rows])
    if len(description.rungs) > 1:
        ladder = (description.delay(rung).length_text(fps) for rung in reversed(description.rungs))
        text += f"\n\n--delay chooses among {', '.join(ladder)}."
    options.show(args, figures, text)
    if problem:
        print(f"error: this model breaks the contract in use: {problem}", file=sys.stderr)
    return int(problem is not None)
