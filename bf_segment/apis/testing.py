"""Scoring a checkpoint on a data set through mmengine's Runner."""

from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import broadcast_object_list, is_main_process

from bf_segment.apis import pixels
from bf_segment.apis.config import load_config
from bf_segment.apis.extraction import load_extractor
from bf_segment.apis.frame_model import is_frame_model
from bf_segment.apis.resolve import attach_data, data_spec, resolve_config
from bf_segment.engine.checkpoint import read_checkpoint, restore_model
from bf_segment.engine.hooks import bare_model
from bf_segment.engine.runner import open_runner, process_group
from bf_segment.errors import InputError
from bf_segment.evaluation.segmental_metric import SegmentalMetric
from bf_segment.files import StrPath
from bf_segment.layouts import Corpus, DataSpec
from bf_segment.layouts.detect import detect_layout
from bf_segment.models.segmentor import ActionSegmentor
from bf_segment.tables import misspelling
from bf_segment.timeline.model import rates_differ


def _inherit_data(cfg: Config, stored: dict[str, Any]) -> None:
    """Where the config is silent, test on the data and the fold that the checkpoint was trained with."""
    spec, given = stored.get("data", {}).get("spec"), dict(cfg.get("data") or {})
    if spec is None:
        return
    given = {key: value for key, value in given.items() if value is not None}
    if Path(given.get("root", spec["root"])).resolve() == Path(spec["root"]).resolve():
        bundled = "extractor_trained_on" in stored["data"]  # its features are made again if they are gone
        given = spec | ({"features": None} if bundled else {}) | given
    elif isinstance(spec["fold"], int) and detect_layout(DataSpec.from_config(given)) == spec["layout"]:
        given.setdefault("fold", spec["fold"])
    cfg.data = given


def _check_fit(model: ActionSegmentor, corpus: Corpus, checkpoint: StrPath) -> None:
    width, _, fps, _ = model.expected
    if corpus.expected.width != width:
        raise InputError(
            f"reads {width} values a frame, but {corpus.spec.root} has {corpus.expected.width}", checkpoint
        )
    if rates_differ(corpus.fps, fps):
        raise InputError(f"was trained at {fps:g} fps, but {corpus.spec.root} has {corpus.fps:g}", checkpoint)
    if corpus.extractor and model.config["made_by"] not in (None, corpus.extractor["weights"]):
        raise InputError(f"was trained on another extractor's features than those in {corpus.spec.root}", checkpoint)
    known, present = (set().union(*tracks.values()) for tracks in (model.tracks, corpus.classes))
    if twins := misspelling(known, present):
        raise InputError("is '{1}' the model's class '{0}'? Spell it one way".format(*twins), corpus.spec.root)
    if not known & present:
        raise InputError(f"has none of the data's classes, such as '{min(present)}'", checkpoint)


def _segmentor_config(cfg: Config, stored: dict[str, Any], checkpoint: StrPath) -> tuple[Corpus, ActionSegmentor]:
    model = restore_model(stored, checkpoint)
    if len(model.tracks) > 1:
        cfg.data.tracks = list(model.tracks)
    cfg.data.columns = model.config["columns"]
    if model.backbone.encode is not None:
        cfg.data.fps = model.fps
    corpus = Corpus(data_spec(cfg)).checked()
    if pixels.needs_features(corpus):
        pixels.use_features(cfg, corpus, load_extractor(checkpoint), model.backbone.stride, Path(checkpoint).parent)
        corpus = Corpus(data_spec(cfg)).checked()
    _check_fit(model, corpus, checkpoint)
    if "backend" in model.config["head"] and (backend := cfg.model.get("head", {}).get("backend")):
        model.config["head"]["backend"] = backend
    cfg.model = model.config | {"tracks": [[name, list(classes)] for name, classes in model.tracks.items()]}
    attach_data(cfg, corpus)
    return corpus, model


def test(
    config: StrPath | Config, checkpoint: StrPath, split: str = "test", out: StrPath | None = None
) -> dict[str, Any]:
    """Score the checkpoint's model on the config's data. With `out`, leave tables and pictures there."""
    cfg, stored = load_config(config), read_checkpoint(checkpoint)
    _inherit_data(cfg, stored)
    data_spec(cfg)
    cfg.setdefault("work_dir", str(Path(checkpoint).parent))
    cfg.load_from, cfg.resume, cfg.custom_hooks, delay_frames = None, False, [], 0
    cfg.get("default_hooks", {}).pop("ema", None)
    cfg[f"{split}_evaluator"] = cfg.get("test_evaluator") or cfg.get("val_evaluator") or {"type": "SegmentalMetric"}
    with process_group(cfg.get("launcher", "none")):
        if is_frame_model(cfg) != ("extractor" in stored):
            raise InputError("and the config are not both of a frame model, or both of a segmentor", checkpoint)
        if is_frame_model(cfg):
            cfg.extractor = {
                "name": stored["extractor"]["name"],
                "size": stored["extractor"]["size"],
                "pretrained": False,
            }
            cfg = resolve_config(cfg)
            corpus = Corpus(data_spec(cfg))
        else:
            corpus, model = _segmentor_config(cfg, stored, checkpoint)
            delay_frames = model.delay_frames  # type: ignore[assignment]
        if not corpus.side(split):
            raise InputError(f"fold {corpus.fold} has no {split} recordings", corpus.spec.root)
        for example in corpus.side(split) if split != "train" else ():
            if example.digest in stored.get("data", {}).get("trained_on", {}):
                cause = f"was trained on {example.name}, which fold {corpus.fold} holds out; give its own --fold"
                raise InputError(cause, checkpoint)
        if split != "test":
            cfg.test_dataloader, cfg.test_evaluator = cfg[f"{split}_dataloader"], cfg[f"{split}_evaluator"]
            cfg.test_cfg = {"type": "TestLoop"}

        with open_runner(cfg, quiet=True, dump=False) as runner:
            bare_model(runner).load_state_dict(stored["state_dict"])
            runner.test()
            metric = next(metric for metric in runner.test_evaluator.metrics if isinstance(metric, SegmentalMetric))
        facts = {"delay_frames": delay_frames, "fps": corpus.fps, "fold": corpus.fold, "split": split}
        shared = [metric.summary | facts | {"synthetic": corpus.synthetic}]
        broadcast_object_list(shared)
        if out is not None and is_main_process():
            from bf_segment.plots.scores import write_scores

            write_scores(shared[0], metric.timelines, Path(out))
        return shared[0]


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it wherever it is imported
