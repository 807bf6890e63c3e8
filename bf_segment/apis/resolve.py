"""Writing what the data determines into a config, since the Runner builds the model before any data set."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.dist import is_main_process

from bf_segment.apis.config import load_config
from bf_segment.apis.frame_model import complete_frame_model, is_frame_model
from bf_segment.apis.recipe import apply_recipe, plan_delay
from bf_segment.crf.joint_actions import DEFAULT_MIN_SUPPORT, frequent_combinations, mine, training_labels
from bf_segment.errors import InputError, require_positive
from bf_segment.files import StrPath
from bf_segment.layouts import Corpus, DataSpec
from bf_segment.models.parts import build_part
from bf_segment.models.preprocessor import encode_targets
from bf_segment.models.segmentor import ActionSegmentor
from bf_segment.online.fit import usual_fade
from bf_segment.timeline.counts import class_frames, combination_frames
from bf_segment.timeline.model import Timeline

logger = logging.getLogger(__name__)


def default_work_dir(cfg: Config) -> str:
    return str(Path("work_dirs", Path(cfg.filename or "run").stem))


def data_spec(cfg: Config) -> DataSpec:
    if not cfg.get("data") or not cfg.data.get("root"):
        raise InputError("names no data; give --data-root, or inherit one of the shipped configs", cfg.filename)
    return DataSpec.from_config(cfg.data)


def model_tracks(corpus: Corpus, support: float) -> dict[str, list[str]]:
    """Each track's classes. Joint actions are mined on the training side alone."""
    if not corpus.spec.concurrent:
        return {name: list(classes) for name, classes in corpus.classes.items()}
    return {name: list(mine(class_frames(corpus.training_timelines(), name), support)) for name in corpus.classes}


def complete_model(
    cfg: Config, facts: Mapping[str, Any], width: int, modality: str | None, training: Sequence[Timeline]
) -> ActionSegmentor:
    """Fill in the model's config, and build it once so that a wrong setting stops the run here."""
    if cfg.get("model", {}).get("type") != "ActionSegmentor":
        raise InputError("has no model of type ActionSegmentor", cfg.filename)
    # As pairs: mmengine dumps a dict's keys unescaped, and tracks are named by users.
    facts = {**facts, "tracks": [list(pair) for pair in dict(facts["tracks"]).items()]}
    cfg.model.update(facts, source_lookahead_frames=cfg.get("data", {}).get("source_lookahead_frames", 0))
    backbone = cfg.model.backbone
    backbone.in_channels = width
    backbone.setdefault("differences", modality == "kinematics")
    backbone.setdefault("stride", stride_for(cfg, cfg.model.fps))
    apply_recipe(cfg)
    plan_delay(cfg)
    try:
        model = build_part(cfg.model, ActionSegmentor)
    except (TypeError, ValueError) as error:
        raise InputError(str(error), cfg.filename, "model") from None
    if model.decoder and model.decoder.wants_fit and model.head.fits_decoder:
        cfg.model.decoder.setdefault("fade", [usual_fade(training, name, backbone.stride) for name in model.tracks])
    return model


def check_model(cfg: Config, fps: float | None) -> ActionSegmentor:
    """A config's model without its data: the right delay, but not the right inputs or classes."""
    tracks = cfg.get("model", {}).get("tracks") or {"action": ["a", "b"]}
    if (loss := cfg.get("model", {}).get("head", {}).get("loss")) is not None:
        loss["class_weight"] = None
    return complete_model(cfg, {"tracks": tracks, "fps": fps}, 4, None, [])


def stride_for(cfg: Config, fps: float | None) -> int:
    """`step_s`, the seconds between the frames that the model reads, in whole frames."""
    if (stride := cfg.model.backbone.get("stride")) or cfg.get("step_s") is None:
        return int(stride or 1)
    if fps is None:
        raise InputError("step_s needs the data's frame rate (--fps)", cfg.filename)
    return max(1, round(require_positive("step_s", cfg.step_s) * fps))


def _class_weights(setting: Any, tracks: dict[str, list[str]], corpus: Corpus) -> Any:
    names = [name for classes in tracks.values() for name in classes]
    if isinstance(setting, Mapping):
        for name in setting.keys() - set(names):
            raise InputError(f"class_weight names '{name}', which is none of {', '.join(names)}")
        return [float(setting.get(name, 1)) for name in names]
    if not isinstance(setting, str):
        return setting
    if setting != "balanced":
        raise InputError(f"class_weight must be 'balanced', or numbers by class name, not '{setting}'")
    weights = []
    for track, classes in tracks.items():
        labels = [training_labels(timeline.tracks[track], classes) for timeline in corpus.training_timelines()]
        counts = [sum(int((own == index).sum()) for own in labels) for index in range(len(classes))]
        weights += [sum(counts) / sum(map(bool, counts)) / count if count else 1.0 for count in counts]
    return weights


def attach_data(cfg: Config, corpus: Corpus) -> None:
    """Point every loader at the corpus. A side without recordings is switched off."""
    fixed = {"layout": corpus.layout, "modality": corpus.modality, "fold": corpus.fold, "fps": corpus.fps}
    cfg.data = {**cfg.data, **fixed, "root": str(Path(corpus.spec.root).resolve()), "tracks": list(corpus.classes)}
    together = combination_frames(corpus.training_timelines(), list(corpus.classes))
    commonest = max(together, key=together.__getitem__, default=())
    majority = [list(pair) for pair in zip(corpus.classes, commonest, strict=False)]
    for side in "train", "val", "test":
        loader = cfg.get(f"{side}_dataloader")
        if not loader or not getattr(corpus.split, side):
            cfg[f"{side}_dataloader"] = cfg[f"{side}_cfg"] = None
            if side != "train":
                cfg[f"{side}_evaluator"] = None
            continue
        loader.dataset.setdefault("type", "SuturingDataset" if corpus.layout == "suturing" else "SegmentationDataset")
        loader.dataset.data = dict(cfg.data)
        evaluators = cfg.get(f"{side}_evaluator") or []
        for evaluator in evaluators if isinstance(evaluators, list) else [evaluators]:
            if evaluator.get("type") == "SegmentalMetric":
                evaluator.update(majority=majority)
                evaluator.setdefault("background", list(corpus.spec.background))


def describe(corpus: Corpus) -> list[str]:
    rate = f"{corpus.fps:.6g} fps" if corpus.fps else "no stated frame rate"
    kind = f"{'synthetic ' * corpus.synthetic}{corpus.modality}"
    train, val, test = map(len, corpus.split)
    lines = [
        f"Data: {corpus.spec.root} ({corpus.layout} layout, {kind}, {corpus.expected.width} values a frame, {rate})",
        f"Fold {corpus.fold}: {train} recordings to train on, {val} to validate, {test} to test",
        *corpus.notes,
    ]
    if isinstance(corpus.fold, int) and (people := corpus.shared_participants(corpus.fold)):
        lines.append(f"Scores will flatter, because {people[0].cause}.")
    return lines


def resolve_config(
    config: StrPath | Config,
    data_root: StrPath | None = None,
    fold: int | str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Config:
    """Read and check the data, and return a config of plain data that any mmengine Runner can run."""
    chosen = {"data.root": data_root and str(data_root), "data.fold": fold}
    cfg = load_config(config, {**(options or {}), **{key: value for key, value in chosen.items() if value is not None}})
    corpus = Corpus(data_spec(cfg)).checked()
    cfg.setdefault("work_dir", default_work_dir(cfg))
    if is_frame_model(cfg):
        complete_frame_model(cfg, corpus, stride_for(cfg, corpus.fps))
        attach_data(cfg, corpus)
        return cfg
    if corpus.expected.width is None:
        raise InputError("holds video; `bf-segment train` extracts its features first", corpus.spec.root)
    training, support = corpus.training_timelines(), cfg.get("min_support", DEFAULT_MIN_SUPPORT)
    tracks = model_tracks(corpus, support)
    for name in set(corpus.spec.background).difference(*tracks.values()):
        raise InputError(f"the background class '{name}' is not in the data", corpus.spec.root)
    loss = cfg.get("model", {}).get("head", {}).get("loss") or {}
    if loss.get("class_weight") is not None:
        loss["class_weight"] = _class_weights(loss["class_weight"], tracks, corpus)
    columns = corpus.expected.columns
    facts = {
        "tracks": tracks,
        "joint": bool(corpus.spec.concurrent),
        "fps": corpus.fps,
        "columns": columns and list(columns),
    }
    facts["made_by"] = corpus.extractor and corpus.extractor["weights"]
    if (head := cfg.get("model", {}).get("head", {})).get("type") == "CRFHead" and head.get("model") == "A":
        labels = np.concatenate([encode_targets(timeline, tracks) for timeline in training])
        head.combinations = frequent_combinations(labels, support)
    model = complete_model(cfg, facts, corpus.expected.width, corpus.modality, training)
    attach_data(cfg, corpus)
    if is_main_process():
        classes = [
            f"Track {name}: {', '.join(own) if len(own) < 13 else f'{len(own)} classes'}"
            for name, own in tracks.items()
        ]
        logger.info("\n".join([*describe(corpus), *classes, model.delay.text(corpus.fps)]))
    return cfg
