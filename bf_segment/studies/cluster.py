"""Where jobs run: dask workers on this machine, or behind a scheduler that is already running."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.system
import torch
from distributed import Client, Nanny, Scheduler, SpecCluster

from bf_segment.errors import InputError

_LOOPBACK = "127.0.0.1"
_SETTINGS = {
    "distributed.worker.daemon": False,  # data loaders start processes
    # Dask's default returns freed memory to the system at once, and every tensor then faults it in anew.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # Jobs last minutes; at the default pace, watching over them costs a few percent of a core.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.scheduler.work-stealing-interval": "2s",
}


def _worker_environments(workers: int | None, jobs: int) -> list[dict[str, str]]:
    """One worker a GPU, or else a core."""
    gpus = torch.cuda.device_count()
    names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
    count = min(jobs, workers or gpus or dask.system.CPU_COUNT)
    return [{"CUDA_VISIBLE_DEVICES": names[index % gpus]} if gpus else {} for index in range(count)]


@contextmanager
def open_client(scheduler: str | None, workers: int | None, jobs: int) -> Iterator[Any]:
    if scheduler is not None:
        try:
            client = Client(scheduler, timeout=15)
        except (OSError, ValueError):
            raise InputError("no dask scheduler answers there", scheduler) from None
        with client:
            yield client
        return
    local = {"host": _LOOPBACK, "dashboard_address": f"{_LOOPBACK}:0"}
    nanny = {**local, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.ERROR}
    specs = {
        i: {"cls": Nanny, "options": nanny | {"env": env}} for i, env in enumerate(_worker_environments(workers, jobs))
    }
    head = {"cls": Scheduler, "options": {**local, "port": 0, "dashboard": False}}
    with (
        dask.config.set(_SETTINGS),
        SpecCluster(specs, head, silence_logs=logging.ERROR) as cluster,
        Client(cluster) as client,
    ):
        yield client
