"""Which files are ours to replace.

Beside its output a command leaves a hidden folder, `.bf-segment`, with a receipt for each file: who wrote it, and a
digest of what was written. A receipt is a file of its own that is replaced atomically, so processes need no lock. It
holds no path and no date, so a folder can be copied or moved. Where a receipt is lost, the file counts as the user's.
"""

import hashlib
import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.files import before_replacing, partial_path, visible

RECEIPTS = ".bf-segment"


def _receipt(path: Path) -> Path:
    """Its name has no suffix, so that no search for data files finds it."""
    name = os.fsencode(unicodedata.normalize("NFC", path.name))
    return path.parent / RECEIPTS / hashlib.sha256(name).hexdigest()[:32]


def _entry(content: Path, maker: str) -> str:
    with content.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()} {maker}"


def _entries(path: Path) -> list[str]:
    try:
        return _receipt(path).read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return []


def _record(path: Path, content: Path, maker: str) -> None:
    """The entry before stays valid, since a kill may come between this and the file's replacement."""
    with suppress(OSError):  # without a receipt the next run asks for --overwrite, and nothing is lost
        entries = [_entry(content, maker), *_entries(path)[:1]]
        partial = partial_path(_receipt(path))
        partial.write_text("\n".join(entries) + "\n", encoding="utf-8")
        partial.replace(_receipt(path))


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    """The paths, with each folder replaced by the visible files below it."""
    for path in paths:
        if path.is_dir():
            yield from _files(child for child in visible(path) if not (child.is_dir() and child.is_symlink()))
        else:
            yield path


def _identity(path: Path) -> object:
    """Equal for two names of one file, whether or not it exists yet."""
    try:
        status = path.stat()
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def _located(path: Path) -> Path:
    """The absolute path. A link to a file is not followed, since writing replaces the link."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _version(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _objection(path: Path, maker: str) -> str | None:
    """Why an existing file is not this maker's to replace."""
    if not path.stat().st_size:  # as `mktemp` leaves it: there is nothing to lose
        return None
    entries = _entries(path)
    if not entries or entries[0].partition(" ")[2] != maker:
        return "exists, and this command did not write it"
    return None if _entry(path, maker) in entries else "has been changed since this command wrote it"


def is_ours(path: Path, *, maker: str = "") -> bool:
    """Whether a file is as we wrote it, so that replacing or deleting it loses nothing of the user's."""
    return path.is_file() and _objection(path, maker) is None


def is_edited(path: Path) -> bool:
    """Whether we wrote a file that has changed since. Of one without a receipt that cannot be known."""
    return bool(_entries(path)) and not is_ours(path)


def check_writable(
    targets: Iterable[Path], reads: Iterable[Path] = (), overwrite: bool = False, *, maker: str = ""
) -> None:
    """Raise `InputError` if writing the targets would cost the user a file.

    Args:
        targets: The files that the command will write. A folder stands for every file below it.
        reads: The files that the command reads.
        overwrite: Allow all but two targets that are one file, and a target that is a device or a pipe.
        maker: Files recorded under another maker count as the user's. It keeps predictions from replacing
            converted annotations, say.
    """
    inputs = {_identity(path) for path in reads}
    seen = set()
    for path in _files(targets):
        identity = _identity(path)
        if identity in seen:
            raise InputError("is named for two outputs; give each a name of its own", path)
        seen.add(identity)
        if not path.exists():
            continue
        if not path.is_file():
            raise InputError("is not an ordinary file; choose another name for the output", path)
        if overwrite:
            continue
        objection = "is an input of this command" if identity in inputs else _objection(path, maker)
        if objection:
            raise InputError(f"{objection}; choose another name for the output, or pass --overwrite", path)


def record_written(paths: Iterable[Path], *, maker: str = "") -> None:
    """Note that these files, as they are now, are ours. Those that do not exist are passed over."""
    for path in _files(paths):
        if path.is_file():
            _record(path, path, maker)


@contextmanager
def writing(
    targets: Iterable[Path], reads: Iterable[Path] = (), overwrite: bool = False, *, maker: str = ""
) -> Iterator[None]:
    """Check the targets as `check_writable` does, and record those that the block writes, even if it then fails.

    A file written through `files.atomic_path` is recorded as it takes its name, so it is known after a kill too.
    """
    targets = list(targets)
    check_writable(targets, reads, overwrite, maker=maker)
    wanted = {_located(target) for target in targets}
    before = {path: _version(path) for path in _files(wanted) if path.is_file()}
    recorded = set()

    def record(content: Path, target: Path) -> None:
        target = _located(target)
        if target in wanted or not wanted.isdisjoint(target.parents):
            _record(target, content, maker)
            recorded.add(target)

    before_replacing.append(record)
    try:
        yield
    finally:
        before_replacing.remove(record)
        others = (path for path in _files(wanted) if path not in recorded and path.is_file())
        record_written([path for path in others if _version(path) != before.get(path)], maker=maker)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold a work dir for one run, or raise `InputError` at once if another run holds it.

    The lock is the operating system's, so it ends with its process, however that ends.
    """
    from filelock import FileLock, Timeout

    (folder / RECEIPTS).mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / RECEIPTS / "lock", timeout=0))
        except Timeout:
            raise InputError("another run is using this folder; wait for it, or choose another", folder) from None
        yield
