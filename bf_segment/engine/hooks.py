"""What a segmentor needs before and after the epochs."""

import random
from typing import Any

import numpy as np
import torch
from mmaction.registry import HOOKS
from mmengine.dist import broadcast, get_rank
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper

from bf_segment.datasets.segmentation import SegmentationDataset, SuturingDataset, unwrapped
from bf_segment.engine.fine_tuning import adapted_weights, score_names
from bf_segment.engine.migration import migrated
from bf_segment.errors import InputError
from bf_segment.evaluation.fit import fit_decoding
from bf_segment.models import ActionSegmentor
from bf_segment.models.statistics import fit_statistics
from bf_segment.tcn.network import Network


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


@HOOKS.register_module()
class PrepareSegmentorHook(Hook):
    """Fits the input statistics, or with `load_from` adapts that checkpoint to this run's classes."""

    priority = "VERY_HIGH"

    def __init__(self) -> None:
        self._loaded = False

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        model, self._loaded = bare_model(runner), True
        if not isinstance(model, ActionSegmentor) or "format_version" not in checkpoint:
            return
        checkpoint.update(migrated(checkpoint))  # the Runner has read the file itself
        training = runner._train_loop is not None and not isinstance(runner._train_loop, dict)
        if training and not runner._resume:
            checkpoint["state_dict"] = adapted_weights(model, checkpoint, runner._load_from)
            known = {name[1:] for name in score_names(checkpoint["model"])}
            wanted = {name[1:] for name in score_names(model.config)}
            runner.logger.info(f"Fine-tuning: {len(known & wanted)} of {len(wanted)} classes keep their weights")

    def before_train(self, runner: Any) -> None:
        model, dataset = bare_model(runner), unwrapped(runner.train_dataloader.dataset)
        if not isinstance(model, ActionSegmentor):
            return
        if not self._loaded:
            recordings = (np.asarray(dataset[index]["inputs"]) for index in range(len(dataset)))
            fit_statistics(model, recordings, sum(len(example.timeline) for example in dataset.examples))
            broadcast_buffers(model)
        parameters = sum(parameter.numel() for parameter in model.parameters())
        backends = {module.active_backend() for module in model.modules() if isinstance(module, Network)}
        runner.logger.info(f"Network: {parameters:,} parameters" + "".join(f", {name} back end" for name in backends))

    def before_val(self, runner: Any) -> None:
        _require_unchanged(runner.val_dataloader.dataset)

    def before_test(self, runner: Any) -> None:
        _require_unchanged(runner.test_dataloader.dataset)


def broadcast_buffers(model: ActionSegmentor) -> None:
    """A training pipeline may draw random numbers, and so give each rank other statistics."""
    for buffer in model.buffers():
        if buffer.is_floating_point():
            broadcast(buffer)


def _require_unchanged(dataset: Any) -> None:
    """What is scored must be what `predict` would read from the same file."""
    if not isinstance(dataset, SegmentationDataset):
        return
    if type(dataset) in (SegmentationDataset, SuturingDataset) and not dataset.pipeline.transforms:
        return  # these change nothing, and comparing would copy a whole recording
    if not np.array_equal(np.asarray(dataset[0]["inputs"]), dataset.examples[0].features(), equal_nan=True):
        cause = "changes the recordings that it gives for scoring, which predict would not do"
        raise InputError(f"{type(dataset).__name__} {cause}; make that change a part in model.transforms")


@HOOKS.register_module()
class FitDecoderHook(Hook):
    """Fits the decoder and the confidence of the model that is kept, on recordings that it did not train on."""

    def finish_model(self, runner: Any, model: ActionSegmentor) -> None:
        """`SafeCheckpointHook` calls this, before it writes the model for the last time."""
        corpus = unwrapped(runner.train_dataloader.dataset).corpus
        for line in fit_decoding(
            model, corpus.side("train"), corpus.side("val") if runner.val_loop else [], corpus.spec.background
        ):
            runner.logger.info(line)
