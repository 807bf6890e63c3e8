"""Memory in training, by the length of the recordings: python -m benchmarks.long_recordings"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import run_process, show

HOUR, WIDTH = 108_000, 36
ONE_EPOCH = "--fps 30 --cfg-options train_cfg.max_epochs=1"
# The arguments of `train`, the number of recordings, and their lengths in hours.
CASES = [
    # The paper's 40 layers, but narrow, for two updates.
    (f"bf_mstcn_wmax3 {ONE_EPOCH} model.head.channels=16 updates_per_epoch=2", 3, (1, 10)),
    # Enough people to fit the decoder on, and enough data for one plan to serve both lengths.
    (f"auto --effort 0.1 {ONE_EPOCH} updates_per_epoch=30", 7, (5, 20)),
]


def write_recordings(root, count, frames):
    """Synthetic noise, with a change of label every 130 frames."""
    rng = np.random.default_rng(0)
    for folder in "features", "annotations":
        (root / folder).mkdir()
    for name in (f"P{person}" for person in range(count)):
        values = np.lib.format.open_memmap(root / "features" / f"{name}.npy", "w+", np.float32, (frames, WIDTH))
        rng.standard_normal(dtype=np.float32, out=values)
        values.flush()
        rows = (f"{start} {min(start + 130, frames) - 1} G{start // 130 % 6}\n" for start in range(0, frames, 130))
        (root / "annotations" / f"{name}.txt").write_text("".join(rows))


def measure(arguments, recordings, hours):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
    with tempfile.TemporaryDirectory() as scratch:
        (root := Path(scratch, "data")).mkdir()
        write_recordings(root, recordings, hours * HOUR)
        command = "train", *arguments.split(), "--data-root", root
        cost = run_process([sys.executable, "-m", "bf_segment", *command], cwd=scratch, env=environment)
    data_mib = recordings * hours * HOUR * WIDTH * 4 / 2**20
    return [arguments.split()[0], recordings, hours, data_mib, cost.anonymous_mib, cost.peak_mib, cost.cpu_s]


if __name__ == "__main__":
    rows = [measure(arguments, recordings, hours) for arguments, recordings, lengths in CASES for hours in lengths]
    show(["Config", "recordings", "hours each", "the data, MiB", "anonymous MiB", "peak MiB", "CPU seconds"], *rows)
