"""What a segmentor needs before and after the epochs."""

import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmaction.registry import HOOKS
from mmengine.dist import get_rank, is_main_process
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper

from bf_segment.engine.checkpoint import BEST, read_checkpoint, restore_model, write_checkpoint
from bf_segment.errors import InputError
from bf_segment.models.segmentor import ActionSegmentor
from bf_segment.models.tcn_head import BFMSTCNHead
from bf_segment.online.fit import fit_smoothing
from bf_segment.timeline.model import side_by_side


def bare_model(runner: Any) -> Any:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


@HOOKS.register_module()
class EpochSeedHook(Hook):
    """Seeds every epoch afresh, so that a resumed run draws what an unbroken one would."""

    priority = "LOWEST"

    def before_train_epoch(self, runner: Any) -> None:
        seed = int(np.random.SeedSequence([runner.seed, runner.epoch, get_rank()]).generate_state(1)[0])
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002 (mmcv's transforms draw from it)
        torch.manual_seed(seed)


def _class_names(tracks: dict[str, Any]) -> list[tuple[str, str]]:
    return [(track if len(tracks) > 1 else "", name) for track, classes in tracks.items() for name in classes]


@HOOKS.register_module()
class PrepareSegmentorHook(Hook):
    """Fits the input statistics, or with `load_from` adapts that checkpoint to this run's classes."""

    priority = "VERY_HIGH"

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        model = bare_model(runner)
        training = runner._train_loop is not None and not isinstance(runner._train_loop, dict)
        if runner._resume or not training or not isinstance(model, ActionSegmentor):
            return
        for key in "differences", "normalize", "stride":
            given = checkpoint["model"]["backbone"][key]
            if given != getattr(model.backbone, key):
                raise InputError(
                    f"was trained with backbone.{key}={given!r}; set the same to fine-tune it", runner._load_from
                )
        old, new = _class_names(checkpoint["model"]["tracks"]), _class_names(model.tracks)
        shared = [(index, old.index(name)) for index, name in enumerate(new) if name in old]
        axes = {f"head.{key}": axis for key, axis in model.head.class_axes().items()}
        given, state = (checkpoint["state_dict"], {key: value.clone() for key, value in model.state_dict().items()})
        for key, fresh in state.items():
            if key.startswith("decoder."):
                continue
            if key not in given or (key not in axes and given[key].shape != fresh.shape):
                raise InputError(f"does not fit this config's network at '{key}'", runner._load_from)
            for to, source in shared if key in axes else ():
                fresh.select(axes[key], to).copy_(given[key].select(axes[key], source))
            state[key] = fresh if key in axes else given[key]
        checkpoint["state_dict"] = state
        runner.logger.info(f"Fine-tuning: {len(shared)} of {len(new)} classes keep their weights")

    def before_train(self, runner: Any) -> None:
        model, examples = bare_model(runner), runner.train_dataloader.dataset.examples
        if not isinstance(model, ActionSegmentor):
            return
        if not model.backbone.fitted:
            dataset = runner.train_dataloader.dataset
            recordings = (dataset[index]["inputs"] for index in range(len(dataset)))
            model.backbone.fit(recordings, sum(len(example.timeline) for example in examples))
        if isinstance(model.head, BFMSTCNHead):
            parameters = sum(parameter.numel() for parameter in model.head.parameters())
            runner.logger.info(f"Network: {parameters:,} parameters, {model.head.network.active_backend()} back end")


def fit_decoder(model: ActionSegmentor, dataset: Any) -> None:
    """Set each track's switching cost and hysteresis from a validation data set."""
    assert model.decoder is not None
    items = (dataset[index] for index in range(len(dataset)))
    logits, truths = zip(*((model.scores([i["inputs"]])[0], i["data_samples"].gt_timeline) for i in items), strict=True)
    parts, background = side_by_side(map(len, model.tracks.values())), dataset.corpus.spec.background
    for index, (name, classes) in enumerate(model.tracks.items()):
        own = [scores[:, parts[index]] for scores in logits]
        true = [timeline.tracks[name] for timeline in truths]
        settings = fit_smoothing(
            own, true, classes, model.decoder.lag, model.decoder.fades[index], model.backbone.stride, background
        )
        model.decoder.settings[index] = model.decoder.settings.new_tensor(settings)


@HOOKS.register_module()
class FitDecoderHook(Hook):
    """When training ends, fits the decoder to the best epoch's validation scores and stores it there."""

    priority = "LOWEST"

    def after_train(self, runner: Any) -> None:
        trained = bare_model(runner)
        decoder = getattr(trained, "decoder", None)
        if not (is_main_process() and runner.val_loop and decoder and decoder.wants_fit and trained.head.fits_decoder):
            return
        path = Path(runner.work_dir, BEST)
        checkpoint = read_checkpoint(path)
        model = restore_model(checkpoint, path).to(trained.backbone.center.device)
        assert model.decoder is not None
        fit_decoder(model, runner.val_dataloader.dataset)
        write_checkpoint(checkpoint | {"state_dict": model.state_dict()}, path)
        for name, (cost, hysteresis) in zip(model.tracks, model.decoder.settings.tolist(), strict=True):
            runner.logger.info(f"Decoder for {name}: switch_cost={cost:g}, hysteresis={hysteresis:g}")
