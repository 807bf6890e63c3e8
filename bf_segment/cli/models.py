"""Opening the model that a command is given, and matching its inputs to the model's sources."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bf_segment.cli import data_options, options
from bf_segment.errors import InputError

if TYPE_CHECKING:
    from bf_segment.runtime import Model


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, metavar="MODEL", help="a checkpoint, or an .onnx file from `export`")


def add_running_options(parser: ArgumentParser) -> None:
    options.add_delay(parser)
    parser.add_argument(
        "--fps", type=options.positive, help="the input's rate, to have it checked, or that of a folder of frames"
    )
    options.add_device(parser)
    options.add_precision(parser)
    data_options.add_reading_options(parser)


def is_exported(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def open_model(args: Namespace) -> "Model":
    """An exported model is opened without PyTorch."""
    if is_exported(args.checkpoint):
        from bf_segment.runtime import load

        if args.device not in (None, "cpu") or args.precision != "float32":
            raise InputError(
                "runs on the CPU in float32; --device and --precision are for checkpoints", args.checkpoint
            )
        return load(args.checkpoint)
    from bf_segment.apis import init_segmentor
    from bf_segment.engine.runner import default_device

    backend = getattr(args, "backend", None)
    return init_segmentor(args.checkpoint, args.device or default_device(), backend, args.precision).runtime()


def named_inputs(model: "Model", inputs: Sequence[str]) -> dict[str, str]:
    """`SOURCE=INPUT` pairs by source. Without names, there must be one for each of the model's sources, in order."""
    names = [source.name for source in model.description.sources]
    pairs = [given.partition("=") for given in inputs]
    if all(name in names and equals for name, equals, _ in pairs):
        named = {name: given for name, _, given in pairs}
        if len(named) == len(inputs):
            return named
    elif len(inputs) == len(names):
        return dict(zip(names, inputs, strict=True))
    if len(names) == 1:
        raise InputError("this model reads one source; to label many recordings, give their folder")
    raise InputError(f"say which input is which source, as in: {' '.join(f'{name}=FILE' for name in names)}")
