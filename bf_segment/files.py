"""Writing files so that a kill or a full disk never leaves half of one under its real name."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from bf_segment.errors import InputError

StrPath = str | os.PathLike[str]


def _remove_abandoned(target: Path) -> None:
    """What a killed process left of this file."""
    for partial in target.parent.glob(f".{glob.escape(target.stem)}.*.partial{glob.escape(target.suffix)}"):
        writer = partial.name[len(target.stem) + 2 :].partition(".")[0]
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            partial.unlink(missing_ok=True)


@contextmanager
def atomic_path(target: StrPath) -> Iterator[Path]:
    """Yield a hidden path, with the same suffix, that becomes `target` if the block succeeds."""
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.stem}.{os.getpid()}.partial{target.suffix}")
    _remove_abandoned(target)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(target)) from error
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(target: StrPath, text: str) -> None:
    """Write UTF-8 text atomically, with its line ends as given."""
    with atomic_path(target) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def refuse_to_overwrite(target: StrPath, *inputs: StrPath) -> None:
    """An output must never replace what it is made from."""
    if Path(target).exists() and any(
        Path(given).exists() and Path(target).samefile(given) for given in inputs
    ):
        raise InputError("is an input of this command; choose another name for the output", target)


def visible(folder: Path) -> list[Path]:
    """What a folder holds, without hidden files and Office's lock files."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
