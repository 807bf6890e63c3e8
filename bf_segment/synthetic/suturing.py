"""Suturing-like recordings in the paper's layout.

Features follow a change of gesture only after some frames, so look-ahead helps. Their noise is slow,
and two gestures look almost alike, so the order of gestures helps too.
"""

from pathlib import Path

import numpy as np

from bf_segment.files import write_text
from bf_segment.layouts.splits import grouped_folds
from bf_segment.timeline.model import runs

_PARTICIPANTS, _TRIALS, _WIDTH, _FOLDS = 10, 3, 32, 5
_MEAN_FRAMES = (36, 44, 28, 30, 24, 26)  # of G0 to G5
_TOOLS = {"left": (0, 2, 0, 0, 0, 0), "right": (0, 1, 1, 1, 1, 3)}  # in each hand, for each gesture
_CUE_FRAMES = 12


def gestures(rng: np.random.Generator, pace: float) -> np.ndarray:
    """A gesture a frame: two sutures, each a pass, a pull, two or three knots and a cut."""
    order = [0]
    for _ in range(2):
        order += [1, 2, *[3, 4] * int(rng.integers(2, 4)), 5, 0]
    frames = pace * np.take(_MEAN_FRAMES, order) * rng.lognormal(0, 0.25, len(order))
    return np.repeat(order, np.maximum(4, frames.astype(int)))


def _smoothed(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return np.stack([np.convolve(column, kernel)[: len(values)] for column in values.T], 1)


def _features(rng: np.random.Generator, labels: np.ndarray, looks: np.ndarray) -> np.ndarray:
    cue = _smoothed(looks[labels], np.hanning(_CUE_FRAMES + 2) / np.hanning(_CUE_FRAMES + 2).sum())
    slow = _smoothed(rng.normal(size=cue.shape), 0.45 * 0.8 ** np.arange(20))
    return (cue + slow + rng.normal(0, 0.8, cue.shape)).astype(np.float32)


def _intervals(labels: np.ndarray, prefix: str) -> str:
    return "".join(f"{start} {end - 1} {prefix}{label}\n" for start, end, label in zip(*runs(labels), strict=True))


def write_suturing(root: Path, rng: np.random.Generator) -> None:
    looks = rng.normal(0, 0.55, (len(_MEAN_FRAMES), _WIDTH))
    looks[4] = 0.8 * looks[2] + 0.2 * looks[4]  # laying a knot looks like pulling the suture
    people = {}
    for number in range(_PARTICIPANTS):
        own_looks, pace = looks + rng.normal(0, 0.12, looks.shape), rng.uniform(0.8, 1.15)
        for trial in range(1, _TRIALS + 1):
            name = f"S{number + 1:03}_synthetic{trial}"
            people[name] = name[:4]
            labels = gestures(rng, pace)
            write_text(root / "transcriptions_gestures" / f"{name}.txt", _intervals(labels, "G"))
            for hand, tools in _TOOLS.items():
                write_text(
                    root / f"transcriptions_tools_{hand}" / f"{name}.txt", _intervals(np.take(tools, labels), "T")
                )
            features = _features(rng, labels, own_looks)
            for fold in range(_FOLDS):
                (root / "features" / f"fold {fold}").mkdir(parents=True, exist_ok=True)
                np.save(root / "features" / f"fold {fold}" / f"{name}.npy", features.T)
    for fold, split in grouped_folds(people, _FOLDS).items():
        for side, names in ("valid", split.val[:_TRIALS]), ("test", split.test):
            write_text(root / "folds" / f"{side} {fold}.txt", "".join(f"{name}.csv\n" for name in names))
    for file, prefix, count in ("gestures", "G", 6), ("tools", "T", 4):
        write_text(root / f"mapping_{file}.txt", "".join(f"{i} {prefix}{i}\n" for i in range(count)))
