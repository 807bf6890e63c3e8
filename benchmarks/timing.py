"""What the benchmarks share."""

import os
import subprocess
import tempfile
import time
from statistics import median

from bf_segment.metrics.text import text_table
from bf_segment.models.segmentor import ActionSegmentor
from bf_segment.tcn.foreign import import_state
from tests.plain_network import PlainNetwork


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def side_by_side(*works, repeats=3, warm_up=1):
    """Median seconds of each, taken in turns so that a busy spell hits all alike."""
    rounds = [[seconds(work) for work in works] for _ in range(warm_up + repeats)]
    return [median(own) for own in zip(*rounds[warm_up:], strict=True)]


def run_process(command, **options):
    """Seconds and peak MiB of a command."""
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=errors, **options)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            raise RuntimeError(f"{command}: {errors.read()[-2000:]}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def twins(width=1280, channels=128, w_max=3, backend="torch"):
    """The paper's network the usual way, and our whole model with the same weights."""
    plain = PlainNetwork(width, [6], channels=channels, w_max=w_max)
    ours = ActionSegmentor(
        {"type": "FeatureBackbone", "in_channels": width, "normalize": None},
        {"type": "BFMSTCNHead", "channels": channels, "w_max": w_max, "backend": backend},
        tracks={"gesture": [f"G{i}" for i in range(6)]},
        fps=30,
    )
    ours.head.network.load_state_dict(import_state(plain.state_dict()).state)
    return plain, ours


def show(*rows):
    print(
        text_table(
            [[f"{cell:.3g}" if isinstance(cell, float) and cell < 1000 else cell for cell in row] for row in rows]
        )
        + "\n",
        flush=True,
    )
