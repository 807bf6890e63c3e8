"""The one place where a run's config is made. Nothing that it is given is changed.

A setting comes from the first of these that has it: what the data determines, `max_delay`, the user's config,
the checkpoint that is fine-tuned, `auto`'s plan or the recipe, and the part's own default.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config

from bf_segment.crf.joint_actions import DEFAULT_MIN_SUPPORT
from bf_segment.errors import InputError, require_count
from bf_segment.layouts import Corpus, DataSpec
from bf_segment.models.committee import overridden
from bf_segment.models.parts import Head, Part, build_part, part_class, settings_of
from bf_segment.models.segmentor import ActionSegmentor
from bf_segment.planning import auto, budget, rules
from bf_segment.planning.config import as_config, filled, nested
from bf_segment.planning.facts import Facts
from bf_segment.planning.frame_model import frame_model_settings, is_frame_model
from bf_segment.planning.loaders import loader_settings, pipeline_parts
from bf_segment.planning.recipe import recipe_name, recommended
from bf_segment.signals.sources import Source
from bf_segment.timeline.model import UNLABELLED, natural_order

type Settings = dict[str, Any]
_FROM_THE_DATA = ("columns", "made_by", "sources", "max_delay_frames")  # which a dumped config has from its last run
_LEAST_UPDATES = 30  # an epoch
_LONGEST_RECORDING = 2**15  # steps that are trained on at once; the paper's network then needs 2 GB for each


@dataclass(frozen=True)
class Run:
    """All that a Runner needs. `plan` has `auto`'s choices by their dotted keys."""

    config: Config
    corpus: Corpus
    model: ActionSegmentor | None = None  # untrained; built so that a wrong setting stops the run at once
    plan: dict[str, rules.Choice] = field(default_factory=dict)


def default_work_dir(cfg: Config) -> str:
    return str(cfg.get("work_dir") or Path("work_dirs", Path(cfg.filename or "run").stem))


def data_spec(cfg: Config) -> DataSpec:
    if not cfg.get("data") or not cfg.data.get("root"):
        raise InputError("names no data; give --data-root, or inherit one of the shipped configs", cfg.filename)
    return DataSpec.from_config(cfg.to_dict()["data"])


def measure(cfg: Config, corpus: Corpus) -> Facts:
    return Facts.of(corpus, cfg.get("min_support", DEFAULT_MIN_SUPPORT))


@contextmanager
def naming(cfg: Config) -> Iterator[None]:
    """Say which config a wrong setting is in."""
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, error.file or cfg.filename, error.place) from None


def build_segmentor(model: Mapping[str, Any]) -> ActionSegmentor:
    try:
        with torch.random.fork_rng(devices=[]):
            return build_part(model, ActionSegmentor)[0]
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(str(error)[:300], place="model") from None


def _with_source_defaults(config: Settings, per_source: Mapping[str, Settings]) -> Settings:
    """They give way to what the config says for all sources, and apply only to a backbone that takes them."""
    model = config["model"]
    for name, defaults in per_source.items():
        stated = overridden(model, (model.get("per_source") or {}).get(name, {}))
        accepted = settings_of(part_class(stated["backbone"], Part))
        wanted = (
            {"transforms": defaults["transforms"]} if "transforms" in defaults and "transforms" not in stated else {}
        )
        for key in ("backbone", "augmentation"):
            unset = {k: v for k, v in defaults.get(key, {}).items() if k not in (stated.get(key) or {})}
            usable = {k: v for k, v in unset.items() if key != "backbone" or k in accepted}
            wanted |= {key: usable} if usable else {}
        model = filled(model, wanted if len(per_source) == 1 else {"per_source": {name: wanted}})
    return config | {"model": model}


def _with_recipe(config: Settings, facts: Facts) -> tuple[Settings, dict[str, rules.Choice]]:
    learns = part_class(config["model"]["head"], Head).gives_logits
    recipe, plan = recipe_name(config) if learns else None, {}
    if recipe == "auto":
        plan = auto.plan(config, facts)
        config = overridden(config, nested({key: choice.value for key, choice in plan.items()}))
    stride = require_count("stride", rules.stride_for(config, facts), 1)
    config = filled(config, {"model": {"backbone": {"stride": stride}}}) | ({"recipe": recipe} if recipe else {})
    per_source: dict[str, Settings] = {}
    for source in facts.sources:
        reads_all = {"summary": rules.summary(source, config)} if learns and stride > 1 else {}
        per_source[source.name] = {"backbone": {"differences": source.name == "kinematics", **reads_all}}
    if recipe == "recommended":
        defaults, for_sources = recommended(config, facts)
        scaling = {"backbone": defaults["model"].pop("backbone")}
        per_source = {name: filled(filled(per_source[name], scaling), for_sources[name]) for name in per_source}
        config = filled(config, defaults)
    return _with_source_defaults(config, per_source), plan


def _class_weights(setting: Any, facts: Facts) -> Any:
    names = [name for classes in facts.tracks.values() for name in classes]
    if isinstance(setting, Mapping):
        unknown = setting.keys() - set(names)
        if unknown:
            raise InputError(f"class_weight names '{min(unknown)}', which is none of {', '.join(names)}")
        return [float(setting.get(name, 1)) for name in names]
    if not isinstance(setting, str):
        return setting
    if setting != "balanced":
        raise InputError(f"class_weight must be 'balanced', or numbers by class name, not '{setting}'")
    weights = []
    for labels, classes in zip(facts.labels().T, facts.tracks.values(), strict=True):
        counts = np.bincount(labels[labels != UNLABELLED], minlength=len(classes)).tolist()
        weights += [sum(counts) / sum(map(bool, counts)) / count if count else 1.0 for count in counts]
    return weights


def _held_out(group: Any, facts: Facts) -> list[str]:
    """A member's `held_out` is a list of recordings, or `dict(every=7, first=0)` for every seventh participant's."""
    if not isinstance(group, Mapping):
        return list(group or ())
    people = facts.people[group.get("first", 0) :: require_count("held_out.every", group.get("every"), 2)]
    return sorted((example.name for example in facts.examples if example.participant in people), key=natural_order)


def _with_data(config: Settings, facts: Facts) -> Settings:
    """The model's settings, with classes, rate and all else that the training side determines."""
    model = {key: value for key, value in config["model"].items() if key not in _FROM_THE_DATA}
    model["tracks"] = [list(pair) for pair in facts.tracks.items()]  # mmengine dumps a dict's keys unescaped
    model |= {"fps": facts.fps, "source_lookahead_frames": config.get("data", {}).get("source_lookahead_frames", 0)}
    head, backbone = dict(model["head"]), model["backbone"]
    if facts.examples or facts.sources[1:]:
        picks = not facts.sources[1:] and backbone.get("summary", "last") == "last"
        sources = [source._replace(every=backbone["stride"]) if picks else source for source in facts.sources]
        model["sources"] = [
            source._asdict() | {"columns": source.columns and list(source.columns)} for source in sources
        ]
    else:
        model["backbone"] = {**backbone, "in_channels": facts.sources[0].width}
    if head.get("loss") is not None and (not facts.examples or "class_weight" in head["loss"]):
        weights = _class_weights(head["loss"]["class_weight"], facts) if facts.examples else None
        head["loss"] = {**head["loss"], "class_weight": weights}
    if facts.examples:
        support = config.get("min_support", DEFAULT_MIN_SUPPORT)
        head |= part_class(head, Head).settings_from_labels(head, facts.labels, support)
    if model.get("members"):
        model["members"] = [{**m, "held_out": _held_out(m.get("held_out"), facts)} for m in model["members"]]
    return model | {"head": head}


def _within_budget(config: Settings, facts: Facts) -> Settings:
    """The model's settings with `max_delay` spent. The parts are built first, to learn how far they read."""
    model = config["model"]
    if config.get("max_delay") is None:
        return dict(model)
    model = overridden(model, {"head": budget.head_settings(config, model["head"])})
    for index, member in enumerate(model.get("members") or ()):
        head = budget.head_settings(config, overridden(model["head"], member.get("head", {})))
        members = [*model["members"][:index], overridden(member, {"head": head}), *model["members"][index + 1 :]]
        model = model | {"members": members}
    parts = build_segmentor(overridden(model, {"head": {"label_delay": 0}, "ladder": [], "decoder": None}))
    spent = budget.spend(config, facts.fps, facts.rate / parts.stride, parts.stride, parts.delay.network_steps)
    return overridden(model, spent)


def _with_fade(model: Settings, facts: Facts) -> Settings:
    """A decoder's hysteresis fades over the steps that three in four of a track's segments outlast."""
    decoder = model.get("decoder")
    if not decoder or decoder.get("switch_cost") is not None or not part_class(model["head"], Head).gives_logits:
        return model
    stride = model["backbone"]["stride"]
    fades = [max(1, round(facts.short_segment_frames(track) / stride)) for track in facts.tracks]
    return filled(model, {"decoder": {"fade": fades}})


def _complete(config: Settings, facts: Facts) -> tuple[Settings, dict[str, rules.Choice]]:
    if config.get("model", {}).get("type") != "ActionSegmentor":
        raise InputError("has no model of type ActionSegmentor")
    for part in "backbone", "head":
        if not isinstance(config["model"].get(part), Mapping):
            raise InputError(f"model.{part} must be a dict with a type")
    piped, stated = pipeline_parts(config), list(config["model"].get("transforms") or ())
    if [part["type"] for part in piped] != [part.get("type") for part in stated[: len(piped)]]:  # as when resuming
        config = overridden(config, {"model": {"transforms": [*piped, *stated]}})
    config, plan = _with_recipe(config, facts)
    config = config | {"model": _with_data(config, facts)}
    return config | {"model": _with_fade(_within_budget(config, facts), facts)}, plan


def preview(cfg: Config, fps: float | None, facts: Facts | None = None) -> tuple[Settings, ActionSegmentor]:
    """A config and its model without its data: the right delay, but made-up inputs and classes.

    `facts` serve to choose a step that is left to the data.
    """
    config = cfg.to_dict()
    names = DataSpec(root="", modality=config.get("data", {}).get("modality")).modalities
    sources = [Source(name, 4, fps=fps) for name in (names if names[1:] else ["features"])]
    with naming(cfg):
        if facts and config.get("step_s") == "auto":
            config = filled(config, {"model": {"backbone": {"stride": rules.stride_for(config, facts)}}})
        tracks = dict(config.get("model", {}).get("tracks") or {"action": ["a", "b"]})
        config, _ = _complete(config, Facts(tracks, fps, sources))
        return config, build_segmentor(config["model"])


def _with_windows(config: Settings, facts: Facts) -> Settings:
    """An epoch of windows is `updates_per_epoch` batches, or else as many as cover the data."""
    longest = _LONGEST_RECORDING * config["model"]["backbone"]["stride"]
    window = (config["model"].get("augmentation") or {}).get("window_frames")
    if not window and max(len(example.timeline) for example in facts.examples) > longest:
        window = longest if part_class(config["model"]["head"], Head).gives_logits else None
        config = overridden(config, {"model": {"augmentation": {"window_frames": window}}}) if window else config
    loader = config.get("train_dataloader")
    if not window or not loader or loader.get("sampler", {}).get("type") not in ("DefaultSampler", "WindowSampler"):
        return config
    batch = require_count("batch_size", loader.get("batch_size", 1), 1)
    covering = max(math.ceil(facts.frames / window / batch), 1 if window == longest else _LEAST_UPDATES)
    updates = require_count("updates_per_epoch", config.get("updates_per_epoch") or covering, 1)
    sampler = {"type": "WindowSampler", "windows": updates * batch, "least": min(updates, _LEAST_UPDATES) * batch}
    return config | {"train_dataloader": {**loader, "sampler": sampler}}


def _with_engine(config: Settings) -> Settings:
    """Our Runner and parameter groups, where the config names no others: mmengine's fail on Python 3.14."""
    wrapper = config.get("optim_wrapper") or {}
    if wrapper.get("paramwise_cfg") and wrapper.get("constructor") in (None, "DefaultOptimWrapperConstructor"):
        config = config | {"optim_wrapper": wrapper | {"constructor": "ParameterGroupsConstructor"}}
    return filled(config, {"runner_type": "mmaction.SegmentationRunner"})


def resolve(cfg: Config, corpus: Corpus, trained_model: Mapping[str, Any] | None = None) -> Run:
    """A run of this config on this corpus, as plain data that mmengine's `RUNNERS.build` takes.

    With `trained_model`, the run is of that model as it is, and the config gives all else.
    """
    config = _with_engine(cfg.to_dict() | {"work_dir": default_work_dir(cfg)})
    with naming(cfg):
        if is_frame_model(cfg):
            config |= loader_settings(config, corpus)
            stride = rules.stride_for(config, measure(cfg, corpus))
            return Run(as_config(config | frame_model_settings(config, corpus, stride), cfg.filename), corpus)
        if corpus.expected.width is None:
            raise InputError("holds video; `bf-segment train` extracts its features first", corpus.spec.root)
        facts, plan = measure(cfg, corpus), dict[str, rules.Choice]()
        unknown = set(corpus.spec.background).difference(*facts.tracks.values())
        if unknown:
            raise InputError(f"the background class '{min(unknown)}' is not in the data", corpus.spec.root)
        if trained_model is None:
            config, plan = _complete(config, facts)
            read = {"joint": bool(corpus.spec.concurrent), "reading": corpus.expected.reading}
            config = _with_windows(config | {"model": config["model"] | read}, facts)
        else:
            pipeline_parts(config)
            config["model"] = {**trained_model, "tracks": [list(pair) for pair in trained_model["tracks"].items()]}
        model = build_segmentor(config["model"])
        return Run(as_config(config | loader_settings(config, corpus), cfg.filename), corpus, model, plan)
