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
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import init_dist, is_main_process
from mmengine.runner import Runner

from bf_segment.errors import InputError

# What mmengine and MMAction2 say of their own internals, which a user can do nothing about.
_CHATTER = re.compile("^Exp name|will be deprecated in future|^`resume_param_scheduler` is True")
_HARMLESS = "Fail to import ``MultiScaleDeformable|We do not initialize weights|Multi-processing start method"


class _QuietRunner(Runner):
    """The environment, config and hook order go to the log file alone."""

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        logger = super().build_logger(*args, **kwargs)
        self.console = logger.handlers[0]
        self.console.setStream(sys.stderr)
        self.console.setLevel(max(self.console.level, logging.WARNING))
        self.console.addFilter(lambda record: not _CHATTER.search(record.getMessage()))
        return logger


class _GuestRunner(_QuietRunner):
    """Leaves the config that a training run dumped in the work dir as it is."""

    def dump_config(self) -> None:
        pass


@contextmanager
def process_group(launcher: str) -> Iterator[None]:
    """Join the other ranks: NCCL on GPUs, gloo on CPUs."""
    if launcher == "none" or torch.distributed.is_initialized():
        yield
        return
    if torch.cuda.is_available():
        init_dist(launcher, backend="nccl")
    else:
        if launcher == "slurm":
            os.environ.update(
                RANK=os.environ["SLURM_PROCID"],
                WORLD_SIZE=os.environ["SLURM_NTASKS"],
                LOCAL_RANK=os.environ["SLURM_LOCALID"],
            )
        torch.distributed.init_process_group("gloo")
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
def open_runner(cfg: Config, quiet: bool = False, dump: bool = True) -> Iterator[Any]:
    """A Runner for a resolved config. Any number may come and go in one process."""
    # The Runner prints its config several times, and the formatter can take seconds over one long path.
    cfg = Config(cfg.to_dict(), cfg_text=" ", filename=cfg.filename, format_python_code=False)
    name = f"run-{uuid.uuid4().hex[:8]}"  # loggers and visualizers are kept by name for the life of a process
    cfg.experiment_name, cfg.visualizer = (name, {**cfg.get("visualizer", {"type": "Visualizer"}), "name": name})
    if cfg.get("launcher", "none") != "none" and not torch.cuda.is_available():
        cfg.model_wrapper_cfg = {"type": "MMDistributedDataParallel", "device_ids": None, "broadcast_buffers": False}
    warnings.filterwarnings("ignore", _HARMLESS)
    with _naming_wrong_settings(cfg):
        runner = (_QuietRunner if dump else _GuestRunner).from_cfg(cfg)
    if is_main_process() and not quiet:
        runner.console.setLevel(cfg.get("log_level", "INFO"))
    try:
        with _naming_wrong_settings(cfg), redirect_stdout(sys.stderr):  # standard output is for results
            yield runner
    finally:
        runner.visualizer.close()
        runner.logger.removeHandler(runner.console)
        for handler in list(runner.logger.handlers):
            runner.logger.removeHandler(handler)
            handler.close()
        runner.model = runner.optim_wrapper = None
