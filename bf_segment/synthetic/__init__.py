"""Seeded synthetic data sets, to try the tools on. Scores on them are checks, never results."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bf_segment.errors import InputError, require_count
from bf_segment.files import write_error
from bf_segment.layouts.corpus import SYNTHETIC_MARK

type Writer = Callable[[Path, np.random.Generator], None]


def write_demo(root: Path, kind: str, write: Writer, seed: int) -> None:
    """Fill a new or empty folder, whole or not at all. The same set is left as it is."""
    mark = f"This {kind} data set is synthetic: `bf-segment demo` generated it from seed {seed}.\n"
    if (root / SYNTHETIC_MARK).exists() and (root / SYNTHETIC_MARK).read_text(encoding="utf-8") == mark:
        return
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise InputError("already holds something else; choose a new folder", root)
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{root.resolve().name}.", dir=root.resolve().parent) as scratch:
        try:
            write(Path(scratch), np.random.default_rng(require_count("the seed", seed)))
        except OSError as error:
            raise write_error(error, root) from error
        (root / SYNTHETIC_MARK).write_text("This data set is synthetic, and incomplete.\n", encoding="utf-8")
        for part in Path(scratch).iterdir():
            shutil.move(part, root)
    (root / SYNTHETIC_MARK).write_text(mark, encoding="utf-8")
