"""Running configurations over folds and seeds, doing only what has not been done."""

import json
import logging
import platform
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from distributed import as_completed
from tqdm import tqdm

from bf_segment import __version__
from bf_segment.errors import InputError
from bf_segment.files import write_text
from bf_segment.studies.cluster import open_client
from bf_segment.studies.job import run_job
from bf_segment.studies.plan import MAX_JOBS, Configuration, Job, Planner
from bf_segment.studies.results import FORMAT_VERSION, MANIFEST, read_result, read_study, result_path

logger = logging.getLogger(__name__)


def _hardware() -> str:
    return torch.cuda.get_device_name() if torch.cuda.is_available() else f"{platform.machine()} CPU, one thread a job"


def _prepare(configurations: Sequence[Configuration], folder: Path, folds: Sequence[int] | None) -> list[Job]:
    if (folder / MANIFEST).exists():
        read_study(folder / MANIFEST)  # which refuses a file of the user's that merely has this name
    planner, jobs, described = Planner(folds), list[Job](), {}
    for configuration in configurations:
        facts, planned = planner.plan(configuration)
        planned = [
            replace(job, id=job.id_in_0_1) if result_path(folder, job.id_in_0_1).exists() else job for job in planned
        ]
        described[configuration.name] = facts | {
            "runs": [{"id": job.id, "fold": job.fold, "seed": job.seed} for job in planned]
        }
        jobs += planned
        if len(jobs) > MAX_JOBS:
            raise InputError(f"has more than {MAX_JOBS:,} jobs", configuration.base.filename)
    corpora = [corpus for by_fold in planner.corpora.values() for corpus, _ in by_fold.values()]
    first = corpora[0]
    manifest: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "config": Path(configurations[0].base.filename or "config").name,
        "hardware": _hardware(),
        "data": {"layout": first.layout, "modality": first.modality, "fps": first.fps, "synthetic": first.synthetic},
        "participants": {name: example.participant for corpus in corpora for name, example in corpus.examples.items()},
        "validated_on": sorted({name for corpus in corpora for name in corpus.split.val}),
        "configurations": described,
    }
    write_text(folder / MANIFEST, json.dumps(manifest))
    return list({job.id: job for job in jobs}.values())


def sweep(
    configurations: Sequence[Configuration],
    folder: Path,
    folds: Sequence[int] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    imports: Sequence[str] = (),
) -> list[str]:
    """Run every job that has no result in `folder`. Returns a line for each that failed.

    The workers import the modules in `imports` first.
    """
    started, folder = time.perf_counter(), folder.resolve()
    jobs = _prepare(configurations, folder, folds)
    waiting = [job for job in jobs if read_result(folder, job.id) is None]
    logger.info("Jobs: %d, of which %d already done", len(jobs), len(jobs) - len(waiting))
    if not waiting:
        return []
    failures, training_s = [], 0.0
    modules = [str(Path(name).resolve()) if name.endswith(".py") else name for name in imports]
    with open_client(scheduler, workers, len(waiting)) as client:
        futures = {}
        for order, job in enumerate(waiting):
            result_path(folder, job.id).unlink(missing_ok=True)  # it can only be a damaged one
            futures[client.submit(run_job, job, folder, modules, pure=False, priority=-order)] = job
        # With no terminal to redraw on, a line a job serves as the progress bar.
        with tqdm(total=len(waiting), unit="job", disable=None, smoothing=0) as progress:
            for done, future in enumerate(as_completed(futures), 1):
                job, error = futures[future], future.exception()
                title = f"{job.name}, fold {job.fold}, seed {job.seed}"
                if error is not None or (result := read_result(folder, job.id)) is None:
                    cause = error or InputError(
                        "the worker's result is not here; all machines must share this folder", folder
                    )
                    failures.append(f"{title}: {InputError(str(cause) or type(cause).__name__)}")
                    logger.warning("Failed: %s", failures[-1])
                else:
                    training_s += result["train_s"]
                progress.update()
                if progress.disable:
                    left = (time.perf_counter() - started) / done * (len(waiting) - done)
                    logger.info("[%d/%d] %s; about %s left", done, len(waiting), title, tqdm.format_interval(left))
        worker_s = (time.perf_counter() - started) * max(1, len(client.nthreads()))
    logger.info("The workers were training for %.0f%% of the time", 100 * min(1, training_s / worker_s))
    return failures
