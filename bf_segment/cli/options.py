"""Options that several commands share."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any


def positive(text: str) -> float:
    """A number above zero; a rate may be a fraction, such as 30000/1001."""
    try:
        top, _, bottom = text.partition("/")
        value = float(top) / float(bottom or 1)
    except (ValueError, ZeroDivisionError):
        value = 0
    if not 0 < value < float("inf"):
        raise ArgumentTypeError(f"'{text}' is not a number above 0")
    return value


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")


def show(args: Namespace, figures: dict[str, Any], text: str) -> None:
    print(json.dumps(figures) if args.json else text)


def add_config_options(parser: ArgumentParser, delay: bool = True) -> None:
    if delay:
        parser.add_argument(
            "--max-delay", metavar="TIME", help="the longest wait for a label, such as 1.5s, 45f, 0 or offline"
        )
    add_backend(parser)
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE", help="override the config")


def config_keys(args: Namespace) -> dict[str, Any]:
    """What the command line sets, as dotted config keys."""
    from mmengine.config import DictAction

    from bf_segment.cli.data_options import data_keys
    from bf_segment.errors import InputError

    for pair in args.cfg_options:
        if "=" not in pair:
            raise InputError(f"--cfg-options takes KEY=VALUE, not '{pair}'")
    parsed = Namespace()
    try:
        DictAction(["--cfg-options"], "keys")(None, parsed, args.cfg_options)
    except AssertionError as error:
        raise InputError(f"--cfg-options: {error}") from None
    flags = {
        key: value
        for key in ("max_delay", "work_dir", "launcher", "device", "effort")
        if (value := getattr(args, key, None)) is not None
    }
    flags |= {"model.head.backend": args.backend} if args.backend else {}
    return {f"data.{key}": value for key, value in data_keys(args).items()} | flags | parsed.keys


def add_precision(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--precision",
        choices=["float32", "int16", "bfloat16"],
        default="float32",
        help="int16 is faster on x86 processors, and bfloat16 where the hardware has it (default: float32)",
    )


def add_launcher(parser: ArgumentParser) -> None:
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], help="for several processes")
    parser.add_argument("--local-rank", "--local_rank", type=int, help="ignored; torchrun sets LOCAL_RANK")


def add_backend(parser: ArgumentParser) -> None:
    parser.add_argument("--backend", choices=["torch", "triton"], help="for the network; triton needs an NVIDIA GPU")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace files that are yours or that you have edited")


def add_delay(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--delay",
        metavar="TIME",
        help="use the model's best delay within this, such as 200ms or 0 (default: its longest)",
    )
