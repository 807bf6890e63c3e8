"""One job, as a worker runs it: train, score, and write the result."""

import json
import logging
import threading
import time
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from mmengine.config import Config

from bf_segment.apis import init_segmentor, test, train
from bf_segment.apis.extraction import default_device
from bf_segment.apis.resolve import data_spec
from bf_segment.engine.checkpoint import LAST, read_checkpoint
from bf_segment.files import write_text
from bf_segment.layouts import Corpus
from bf_segment.studies.plan import Job
from bf_segment.studies.results import LATENESS, SCORES, result_path

_ONE_AT_A_TIME = threading.Lock()  # seeds and mmengine's current logger belong to the whole process


def _inference_s(best: Path, corpus: Corpus) -> float | None:
    if corpus.expected.width is None:
        return None
    model, recordings = (
        init_segmentor(best, default_device()),
        [torch.from_numpy(e.features()) for e in corpus.side("test")],
    )
    model.segment([recordings[0][:8]])  # compiled code is loaded on its first use
    started = time.perf_counter()
    for recording in recordings:
        model.segment([recording])
    return time.perf_counter() - started


def _scores(row: dict[str, Any]) -> dict[str, float]:
    scores = {key: row[key] for key in SCORES if row.get(key) is not None}
    tracks = row["tracks"] if len(row["tracks"]) > 1 else {}
    return scores | {f"accuracy of {name}": track["accuracy"] for name, track in tracks.items()}


def _train_and_score(job: Job, folder: Path) -> dict[str, Any]:
    cfg, started = Config(job.config), time.perf_counter()
    cfg.work_dir, cfg.resume = str(folder / "runs" / job.id), "auto"
    cfg.setdefault("cache_dir", str(folder / "cache"))
    best = train(cfg, quiet=True)
    train_s, corpus, stored = time.perf_counter() - started, Corpus(data_spec(cfg)), read_checkpoint(best)
    validation = stored["meta"]["validation"]
    if corpus.split.val and (not validation or stored["model"].get("decoder")):  # the decoder came after
        validation = _scores(test(cfg, best, "val"))
    summary = test(cfg, best)
    return {
        "epoch": stored["meta"]["epoch"],
        "validation": validation,
        "test": {name: _scores(row) for name, row in summary["recordings"].items()},
        "lateness": {key: summary[key] for key in LATENESS},
        "train_s": train_s,
        "inference_s": _inference_s(best, corpus),
    }


def run_job(job: Job, folder: Path) -> None:
    """Safe to call twice: a second call waits for the first, and an interrupted one resumes."""
    work_dir, target = folder / "runs" / job.id, result_path(folder, job.id)
    work_dir.mkdir(parents=True, exist_ok=True)
    logging.getLogger("bf_segment").setLevel(logging.WARNING)
    with _ONE_AT_A_TIME, FileLock(work_dir / ".lock"):
        if not target.exists():
            write_text(target, json.dumps(_train_and_score(job, folder)))
            (work_dir / LAST).unlink(missing_ok=True)
