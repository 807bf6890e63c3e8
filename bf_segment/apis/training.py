"""Training and testing through mmengine's Runner."""

import json
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import barrier, broadcast_object_list, is_main_process

from bf_segment.apis.config import load_config
from bf_segment.apis.resolve import attach_data, data_spec, resolve_config
from bf_segment.engine.checkpoint import read_checkpoint, restore_model
from bf_segment.engine.checkpoint_hook import BEST, LAST
from bf_segment.engine.hooks import bare_model
from bf_segment.engine.runner import open_runner, process_group
from bf_segment.errors import InputError
from bf_segment.evaluation.segmental_metric import SegmentalMetric
from bf_segment.files import StrPath, write_text
from bf_segment.layouts import Corpus


def run_training(cfg: Config, quiet: bool) -> Path:
    """Train a resolved config. `resume` without `load_from` carries on from the work dir, if it can."""
    last = Path(cfg.work_dir, LAST)
    if cfg.get("resume") == "auto" or (cfg.get("resume") and not cfg.get("load_from")):
        cfg.resume, cfg.load_from = (True, str(last)) if last.exists() else (False, cfg.get("load_from"))
    if cfg.get("load_from"):
        read_checkpoint(cfg.load_from)
    with open_runner(cfg, quiet) as runner:
        runner.train()
    barrier()
    return Path(cfg.work_dir, BEST)


def train(config: StrPath | Config, quiet: bool = False) -> Path:
    """Train, and return the chosen checkpoint."""
    cfg = load_config(config)
    with process_group(cfg.get("launcher", "none")):
        return run_training(resolve_config(cfg), quiet)


def test(
    config: StrPath | Config, checkpoint: StrPath, split: str = "test", quiet: bool = False
) -> dict[str, Any]:
    """Score a checkpoint on a config's data."""
    cfg, stored = load_config(config), read_checkpoint(checkpoint)
    model = restore_model(stored, checkpoint)
    corpus = Corpus(data_spec(cfg)).checked()
    attach_data(cfg, corpus)
    cfg.model, cfg.load_from, cfg.resume, cfg.custom_hooks = model.config, None, False, []
    cfg.default_hooks.pop("ema", None)
    cfg.test_dataloader.dataset.split = split
    with open_runner(cfg, quiet=True) as runner:
        bare_model(runner).load_state_dict(stored["state_dict"])
        runner.test()
        return runner.test_evaluator.metrics[0].summary
