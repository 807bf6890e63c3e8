"""The `bf-segment` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import atexit
import gc
import importlib
import io
import logging
import sys
from collections.abc import Sequence
from typing import NoReturn

from bf_segment import __version__
from bf_segment.errors import InputError
from bf_segment.imports import import_modules

COMMANDS = {
    "demo": "write a synthetic data set to try everything on",
    "check": "show what a data set holds, and every problem in it",
    "convert": "convert annotations from one format to another",
    "extract": "turn videos or frame folders into features",
    "train": "train a model",
    "test": "score a checkpoint on a data set",
    "evaluate": "score prediction files against the truth",
    "delay": "show a model's delay, part by part",
    "predict": "segment whole recordings",
    "stream": "segment a recording as it arrives",
    "summarize": "total up bouts, durations and transitions for your statistics",
    "review": "write a page on which to check and correct one recording's labels",
    "export": "write the streaming step as ONNX",
    "import-weights": "make a checkpoint from the published code's weights",
    "crossval": "train and test on every fold",
    "sweep": "run a study of many configurations",
    "report": "turn a study's results into a page, tables and figures",
    "explain": "print the features that a boosted CRF chose",
}
# These build models, which may have parts of the user's own.
_TAKE_IMPORTS = ("train", "test", "predict", "stream", "export", "delay", "explain", "crossval", "sweep", "review")
_YOUNG_COLLECTIONS_TO_A_FULL_ONE = 200  # training's imports take about 40; Python's own number is 10


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="bf-segment", description="Label every frame of a recording within a delay that you choose.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if argv[:1] == [name]:  # importing only this one keeps the start quick
            module = importlib.import_module(f"bf_segment.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run, imports=[])
            if name in _TAKE_IMPORTS:
                command.add_argument(
                    "--import",
                    dest="imports",
                    action="append",
                    metavar="MODULE",
                    help="first import this module or .py file, which registers parts of your own; may be repeated",
                )
    return parser.parse_args(argv)


def _spare_the_collector() -> None:
    """The libraries' modules make 400,000 objects that never become garbage, so searching them is waste.

    Python would do that several times while they are imported, and again at exit. Young garbage is collected as usual.
    """
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS_TO_A_FULL_ONE)
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # its bindings would print every object that is left as a leak
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 0, or 2 after one line about bad input."""
    _spare_the_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.raiseExceptions = False  # on a full disk, every line of the log would print a traceback
    notes = logging.StreamHandler(sys.stderr)
    logger = logging.getLogger("bf_segment")
    logger.setLevel(logging.INFO)
    logger.addHandler(notes)
    try:
        args = parse(list(sys.argv[1:] if argv is None else argv))  # which imports the command
        import_modules(args.imports)
        return int(args.run(args) or 0)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
    except ModuleNotFoundError as error:  # as in an install that is meant for exported models alone
        print(f"error: {error}; install it, or install bf-segment with all its requirements", file=sys.stderr)
    except BrokenPipeError:
        sys.stdout = None  # the reader has gone; a flush at exit would fail again
        return 141
    except OSError as error:
        print(f"error: {InputError(error.strerror or str(error), error.filename)}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    finally:
        logger.removeHandler(notes)
    return 2
