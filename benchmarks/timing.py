"""What the benchmarks share."""

import os
import subprocess
import tempfile
import time
from statistics import median

from bf_segment.metrics.text import text_table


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


def show(*rows):
    print(
        text_table(
            [[f"{cell:.3g}" if isinstance(cell, float) and cell < 1000 else cell for cell in row] for row in rows]
        )
        + "\n",
        flush=True,
    )
