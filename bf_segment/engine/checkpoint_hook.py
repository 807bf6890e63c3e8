"""Saving and loading during a run, such that a kill at any moment loses at most the epoch under way."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmaction.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import Hook

from bf_segment.engine.checkpoint import BEST, LAST, plain, restore_model, write_checkpoint
from bf_segment.engine.hooks import bare_model
from bf_segment.errors import InputError
from bf_segment.files import write_text

_GPU_INTERVAL_S = 10.0  # an epoch there can take less time than a save


def _description(runner: Any) -> dict[str, Any]:
    """What a checkpoint says of its model and data, and what a resumed run must share with it."""
    corpus = runner.train_dataloader.dataset.corpus
    model = getattr(bare_model(runner), "config", None) or plain(runner.cfg.model)
    trained_on = {example.digest: example.name for example in corpus.side("train")}
    data = {"spec": plain(vars(corpus.spec)), "fingerprint": corpus.fingerprint(), "trained_on": trained_on}
    description = {"model": model, "data": data | {"synthetic": corpus.synthetic}}
    description["data"]["spec"] |= {
        "layout": corpus.layout,
        "fold": corpus.fold,
        "modality": corpus.modality,
        "fps": corpus.fps,
    }
    return description | ({"extractor": plain(runner.cfg.extractor)} if model["type"] == "Recognizer2D" else {})


@HOOKS.register_module()
class SafeCheckpointHook(Hook):
    """Writes `last.pth` every `interval` epochs, and `best.pth` by the validation score `save_best`.

    Of a list of scores, the first that validation gives is used. Without validation the best is the last.
    `last.pth` holds the best weights too, so a run can be resumed in another folder.
    """

    priority = "VERY_LOW"

    def __init__(self, interval: int = 1, save_best: str | Sequence[str] | None = "f1_50") -> None:
        self.interval, self.save_best = interval, [save_best] if isinstance(save_best, str) else save_best
        self.best: dict[str, Any] | None = None
        self._best_is_written, self._saved_at, self._first_epoch = False, time.monotonic(), 0
        self._description: dict[str, Any] = {}
        self._inherited: dict[str, str] = {}

    def _snapshot(self, runner: Any, **training_state: Any) -> dict[str, Any]:
        meta = {"epoch": runner.epoch, "iter": runner.iter, "seed": runner.seed}
        meta["dataset_meta"] = runner.train_dataloader.dataset.metainfo
        checkpoint = {
            **self._description,
            "state_dict": bare_model(runner).state_dict(),
            "meta": meta,
            **training_state,
        }
        runner.call_hook("before_save_checkpoint", checkpoint=checkpoint)  # swaps in averaged weights
        return checkpoint

    def _remember(self, runner: Any, scores: dict[str, float]) -> None:
        weights = self._snapshot(runner)["state_dict"]
        meta = {"epoch": runner.epoch, "validation": scores}
        self.best = {"state_dict": {key: value.clone() for key, value in weights.items()}, "meta": meta}
        self._best_is_written = False

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint.get("meta", {}).pop("config", None)  # the Runner would execute it
        self._inherited = checkpoint.get("data", {}).get("trained_on", {})
        if not runner._resume:
            return
        if "best" not in checkpoint:
            raise InputError(f"has no training state; resume from a run's {LAST}", runner._load_from)
        now, then = _description(runner), checkpoint["model"]
        if "extractor" not in checkpoint:  # with the defaults of settings that its format lacked
            then = restore_model(checkpoint, runner._load_from or runner.work_dir).config
        changed = [key for key, own in now["model"].items() if _without_backend(own) != _without_backend(then.get(key))]
        if changed or now["data"]["fingerprint"] != checkpoint["data"]["fingerprint"]:
            what = f"model.{changed[0]}" if changed else "data or fold"
            raise InputError(
                f"cannot be resumed, as it was trained with other {what}", runner._load_from or runner.work_dir
            )
        self.best = checkpoint["best"]

    def before_train(self, runner: Any) -> None:
        self._description, self._first_epoch = _description(runner), runner.epoch
        self._description["data"]["trained_on"] |= self._inherited
        old = [path for name in (BEST, LAST) if (path := Path(runner.work_dir, name)).exists()]
        resumed_here = (
            runner.epoch and Path(runner._load_from or old[0]).resolve().parent == Path(runner.work_dir).resolve()
        )
        if old and is_main_process() and not resumed_here:
            shelf = Path(runner.work_dir, "previous", runner.timestamp)
            shelf.mkdir(parents=True, exist_ok=True)
            Path(runner.work_dir, "last_checkpoint").unlink(missing_ok=True)
            for path in old:
                path.rename(shelf / path.name)
            runner.logger.info(f"Moved an earlier run's checkpoints to {shelf}")

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        if not self._description or not self.save_best or not metrics:
            return
        if (key := next((key for key in self.save_best if key in metrics), None)) is None:
            raise InputError(f"save_best is '{self.save_best[0]}', but validation gives {', '.join(metrics)}")
        before = self.best["meta"]["validation"] if self.best else {}
        # Segment counts often tie on a few recordings; accuracy then decides.
        if (metrics[key], metrics.get("accuracy", 0)) >= (before.get(key, -1), before.get("accuracy", 0)):
            self._remember(runner, dict(metrics))

    def before_train_epoch(self, runner: Any) -> None:
        """Saving here, and not after the epoch, includes that epoch's validation."""
        too_soon = torch.cuda.is_initialized() and time.monotonic() - self._saved_at < _GPU_INTERVAL_S
        if runner.epoch > self._first_epoch and runner.epoch % self.interval == 0 and not too_soon:
            self._save(runner)

    def after_train(self, runner: Any) -> None:
        self._save(runner)
        assert self.best is not None
        runner.logger.info(f"Kept epoch {self.best['meta']['epoch']} as {Path(runner.work_dir, BEST)}")

    def _save(self, runner: Any) -> None:
        if self.best is None or not self.best["meta"]["validation"]:
            self._remember(runner, {})
        if not all(weight.isfinite().all() for weight in bare_model(runner).parameters()):
            raise InputError(f"training diverged in epoch {runner.epoch}; lower the learning rate", runner.work_dir)
        self._saved_at = time.monotonic()
        if not is_main_process():
            return
        last = self._snapshot(
            runner,
            best=self.best,
            optimizer=runner.optim_wrapper.state_dict(),
            param_schedulers=[scheduler.state_dict() for scheduler in runner.param_schedulers or []],
            message_hub={"log_scalars": {}, "runtime_info": {}, "resumed_keys": {}},
        )
        if not last["param_schedulers"]:
            del last["param_schedulers"]
        write_checkpoint(last, Path(runner.work_dir, LAST))
        write_text(Path(runner.work_dir, "last_checkpoint"), str(Path(runner.work_dir, LAST).resolve()))
        if not self._best_is_written:
            write_checkpoint(self._description | (self.best or {}), Path(runner.work_dir, BEST))
            self._best_is_written = True


def _without_backend(settings: Any) -> Any:
    return {k: v for k, v in settings.items() if k != "backend"} if isinstance(settings, dict) else settings
