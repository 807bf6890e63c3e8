"""What the benchmarks share."""

import os
import subprocess
import tempfile
import time
from statistics import median
from typing import NamedTuple

import psutil

from bf_segment.metrics.text import text_table

_SAMPLING_S = 0.005


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float
    anonymous_mib: float  # the peak without pages of libraries and mapped files, which the system can take back


def seconds(work, clock=time.process_time):
    """By default CPU time, of all threads, which other jobs on the machine disturb least."""
    started = clock()
    work()
    return clock() - started


def side_by_side(*works, repeats=3, warm_up=1, clock=time.process_time):
    """Median seconds of each, taken in turns so that a busy spell hits all alike."""
    rounds = [[seconds(work, clock) for work in works] for _ in range(warm_up + repeats)]
    return [median(times) for times in zip(*rounds[warm_up:], strict=True)]


def with_ratios(times):
    """The peer's time, and then each of ours with how many times as fast that is."""
    theirs, *ours = times
    return [theirs, *(figure for time_s in ours for figure in (time_s, theirs / time_s))]


def ratio_titles(names):
    return ["plain", *(title for name in names for title in (name, "ratio"))]


def run_process(command, **options):
    """What a command costs, start-up included."""
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=errors, **options)
        watched, anonymous = psutil.Process(process.pid), 0
        while watched.status() != psutil.STATUS_ZOMBIE:  # the system keeps no record of this peak
            memory = watched.memory_info()
            anonymous = max(anonymous, memory.rss - memory.shared)
            time.sleep(_SAMPLING_S)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            raise RuntimeError(f"{command}: {errors.read()[-2000:]}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - started, cpu_s, usage.ru_maxrss / 1024, anonymous / 2**20)


def show(*rows):
    def cell_text(cell):
        if not isinstance(cell, float):
            return cell
        return f"{cell:.3g}" if cell < 1000 else f"{cell:,.0f}"

    print(text_table([list(map(cell_text, row)) for row in rows]) + "\n", flush=True)
