"""Writing files so that a kill or a full disk never leaves half of one under its real name."""

import os
import platform
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

type StrPath = str | os.PathLike[str]

# Each is called with a finished file and the name that it is about to take.
before_replacing: list[Callable[[Path, Path], None]] = []
_HOST = f"{zlib.crc32(platform.node().encode()):08x}"


def _has_ended(pid: int) -> bool:
    if os.name != "posix":  # Windows has no harmless signal to ask with
        return False
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return not isinstance(error, PermissionError)
    return False


@cache
def _remove_abandoned(folder: Path) -> None:
    """What killed processes of this machine left half-written."""
    for path in folder.iterdir():
        match = re.match(rf"\..*\.{_HOST}-(\d+)\.partial", path.name)
        if match and _has_ended(int(match[1])):
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


def partial_path(target: Path) -> Path:
    """A hidden name beside `target`, with its suffix, that no other process uses."""
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(target.parent.resolve())
    return target.with_name(f".{target.stem[:60]}.{_HOST}-{os.getpid()}.partial{target.suffix}")


def write_error(error: OSError, target: Path) -> OSError:
    """The same failure, under the name that the user knows. NumPy's has no cause, only two byte counts."""
    cause = error.strerror or f"could not be written whole; is the disk full? ({error})"
    return OSError(error.errno, cause, str(target))


@contextmanager
def atomic_path(target: StrPath) -> Iterator[Path]:
    """Yield a path that becomes `target` if the block succeeds."""
    partial = partial_path(target := Path(target))
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        for listener in list(before_replacing):
            listener(partial, target)
        partial.replace(target)
    except OSError as error:
        if error.filename in (None, str(partial)):
            raise write_error(error, target) from error
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(target: StrPath, text: str) -> None:
    """Write UTF-8 text atomically, with its line ends as given."""
    with atomic_path(target) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def safe_name(title: str) -> str:
    """A title from a user's file, as the name of a file in a folder.

    >>> safe_name("../day 1: a")
    '_._day 1_ a'
    """
    return re.sub(r'^\.|^$|[\\/:*?"<>|\0]', "_", title)


def recording_name(path: Path) -> str:
    """A file's name without its suffix, or the whole name of a folder of frames."""
    return path.name if path.is_dir() else path.stem


def visible(folder: Path) -> list[Path]:
    """What a folder holds, without hidden files and Office's lock files."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
