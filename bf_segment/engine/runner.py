"""mmengine's Runner, started quietly, and on CPUs as well as GPUs when distributed."""

import gc
import logging
import os
import re
import sys
import traceback
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from typing import Any

import torch
from mmaction.registry import DATASETS, RUNNERS
from mmengine.config import Config
from mmengine.dist import init_dist, is_main_process
from mmengine.runner import Runner

from bf_segment.datasets.segmentation import lending
from bf_segment.errors import InputError
from bf_segment.models import ActionSegmentor
from bf_segment.planning.resolve import Run

# What mmengine and MMAction2 say of their own internals, which a user can do nothing about.
_CHATTER = re.compile("^Exp name|will be deprecated in future|^`resume_param_scheduler` is True")
_HARMLESS = "Fail to import ``MultiScaleDeformable|We do not initialize weights|Multi-processing start method"
_TIMEOUT_S = 24 * 3600


@RUNNERS.register_module()
class SegmentationRunner(Runner):
    """The `runner_type` of a resolved config. It differs from mmengine's Runner only in how it places the model."""

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> Any:
        """mmengine would choose the device by itself, and on a Mac choose one without float64.

        In a single process it would also search for mmcv's compiled layers, which fails on Python 3.14.
        """
        if self.distributed and torch.cuda.is_available():
            return super().wrap_model(model_wrapper_cfg, model)
        move_to(model, self.cfg.get("device") or default_device())
        return super().wrap_model(model_wrapper_cfg, model) if self.distributed else model


class _QuietRunner(SegmentationRunner):
    """The environment, config and hook order go to the log file alone."""

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        logger = super().build_logger(*args, **kwargs)
        self.console = logger.handlers[0]
        self.console.setStream(sys.stderr)
        self.console.setLevel(max(self.console.level, logging.WARNING))
        self.console.addFilter(lambda record: not _CHATTER.search(record.getMessage()))
        return logger

    @staticmethod
    def build_dataloader(dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        """To look a name up, the registry would first import MMAction2's data sets, with SciPy and pandas."""
        if isinstance(dataloader, dict) and isinstance(dataloader.get("dataset"), dict):
            name = dataloader["dataset"].get("type")
            dataloader = {
                **dataloader,
                "dataset": {**dataloader["dataset"], "type": DATASETS.module_dict.get(name, name)},
            }
        return Runner.build_dataloader(dataloader, *args, **kwargs)

    def dump_config(self) -> None:
        """Training does that itself, so that no file of the user's is replaced."""

    def resume(self, filename: str, **options: Any) -> None:
        """Through the CPU: mmengine would load onto the device of its own choice."""
        super().resume(filename, **{"map_location": "cpu"} | options)


def default_device() -> str:
    return f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"


def move_to(module: torch.nn.Module, device: str | torch.device) -> None:
    try:
        module.to(torch.device(device))
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"cannot use the device '{device}': {str(error)[:120]}") from None


@contextmanager
def process_group(cfg: Config) -> Iterator[None]:
    """Join the other ranks as `env_cfg.dist_cfg` says; on CPUs, through gloo.

    Its `timeout` is in seconds. By default it is long, since ranks wait for each other while videos are extracted.
    """
    launcher, settings = cfg.get("launcher", "none"), dict(cfg.get("env_cfg", {}).get("dist_cfg", {}))
    timeout_s = settings.pop("timeout", _TIMEOUT_S)
    if launcher == "none" or torch.distributed.is_initialized():
        yield
        return
    if torch.cuda.is_available():
        init_dist(launcher, timeout=timeout_s, **settings)
    else:
        if launcher == "slurm":
            os.environ.update(
                RANK=os.environ["SLURM_PROCID"],
                WORLD_SIZE=os.environ["SLURM_NTASKS"],
                LOCAL_RANK=os.environ["SLURM_LOCALID"],
            )
        torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=timeout_s))
    yield
    torch.distributed.barrier()
    gc.collect()  # a wrapper that outlives its group can abort the process at exit
    torch.distributed.destroy_process_group()


@contextmanager
def _naming_wrong_settings(cfg: Config) -> Iterator[None]:
    """A registry that cannot find a type, or call it with the config's keys, has met bad input."""
    try:
        yield
    except (KeyError, TypeError) as error:
        if traceback.extract_tb(error.__traceback__)[-1].name != "build_from_cfg":
            raise
        raise InputError(str(error.args[0]).partition(" Please check")[0], cfg.filename) from None


@contextmanager
def open_runner(run: Run, quiet: bool = False) -> Iterator[Any]:
    """A Runner for a run. Any number may come and go in one process."""
    # The Runner prints its config several times, and the formatter can take seconds over one long path.
    cfg = Config(run.config.to_dict(), cfg_text=" ", filename=run.config.filename, format_python_code=False)
    name = f"run-{uuid.uuid4().hex[:8]}"  # loggers and visualizers are kept by name for the life of a process
    cfg.experiment_name, cfg.visualizer = (name, {**cfg.get("visualizer", {"type": "Visualizer"}), "name": name})
    if cfg.get("launcher", "none") != "none" and not torch.cuda.is_available():
        cfg.model_wrapper_cfg = {"type": "MMDistributedDataParallel", "device_ids": None, "broadcast_buffers": False}
    warnings.filterwarnings("ignore", _HARMLESS)
    with _naming_wrong_settings(cfg):
        runner = _QuietRunner.from_cfg(cfg)
    if is_main_process() and not quiet:
        runner.console.setLevel(cfg.get("log_level", "INFO"))
    try:
        # Standard output is for results.
        with _naming_wrong_settings(cfg), lending(run.corpus, cfg.data), redirect_stdout(sys.stderr):
            yield runner
    finally:
        runner.visualizer.close()
        runner.logger.removeHandler(runner.console)
        for handler in list(runner.logger.handlers):
            runner.logger.removeHandler(handler)
            handler.close()
        for module in runner.model.modules():  # the Runner itself lives on in mmengine's own tables
            if isinstance(module, ActionSegmentor):
                module.release()
        runner.model = runner.optim_wrapper = None
