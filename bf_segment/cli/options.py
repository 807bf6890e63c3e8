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


def _fold(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")


def show(args: Namespace, figures: dict[str, Any], text: str) -> None:
    print(json.dumps(figures) if args.json else text)


def add_label_options(parser: Any) -> None:
    parser.add_argument("--fps", type=positive, help="frames a second, where the files do not say")
    parser.add_argument("--gap", metavar="NAME", help="the class of frames without a label (default: unlabelled)")
    parser.add_argument("--concurrent", action="store_true", default=None, help="actions in a track may overlap")


def add_data_options(parser: ArgumentParser, root: bool = True, fold: bool = True) -> None:
    group = parser.add_argument_group("data", "each sets the key of its name in the config's `data`")
    if root:
        group.add_argument("--data-root", dest="root", metavar="DIR", help="the data set's folder")
    if fold:
        group.add_argument("--fold", type=_fold, help="a number, or 'all' to hold nothing out")
    group.add_argument("--layout", help="suturing, jigsaws, mstcn, aras or folder, if the folder leaves doubt")
    group.add_argument("--modality", help="features, kinematics, sensors or video, if there are several")
    group.add_argument("--features", metavar="FOLDER", help="a folder of features, inside the root; may hold {fold}")
    group.add_argument("--tracks", nargs="+", metavar="NAME", help="the tracks to use, or 'all'")
    group.add_argument("--exclude", nargs="+", metavar="NAME", help="recordings to leave out")
    add_label_options(group)


def data_keys(args: Namespace) -> dict[str, Any]:
    keys = "root", "fold", "layout", "modality", "features", "tracks", "exclude", "fps", "gap", "concurrent"
    return {key: value for key in keys if (value := getattr(args, key, None)) is not None}


def add_config_options(parser: ArgumentParser, delay: bool = True) -> None:
    if delay:
        parser.add_argument("--max-delay", metavar="TIME", help="the longest wait for a label, such as 1.5s, 45f or 0")
    add_backend(parser)
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE", help="override the config")


def config_keys(args: Namespace) -> dict[str, Any]:
    """What the command line sets, as dotted config keys."""
    from mmengine.config import DictAction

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
        key: value for key in ("max_delay", "work_dir", "launcher") if (value := getattr(args, key, None)) is not None
    }
    flags |= {"model.head.backend": args.backend} if args.backend else {}
    return {f"data.{key}": value for key, value in data_keys(args).items()} | flags | parsed.keys


def add_launcher(parser: ArgumentParser) -> None:
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], help="for several processes")
    parser.add_argument("--local-rank", "--local_rank", type=int, help="ignored; torchrun sets LOCAL_RANK")


def add_backend(parser: ArgumentParser) -> None:
    parser.add_argument("--backend", choices=["torch", "triton"], help="for the network; triton needs an NVIDIA GPU")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
