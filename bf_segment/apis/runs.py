"""Training and scoring."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from bf_segment.engine.testing import score_checkpoint
from bf_segment.engine.training import train_config
from bf_segment.files import StrPath
from bf_segment.layouts import Corpus
from bf_segment.planning.config import load_config
from bf_segment.planning.resolve import data_spec, resolve


def train(config: StrPath | Config, quiet: bool = False) -> Path:
    """Train as a config says, and return the path of the checkpoint to use.

    Args:
        config: A file, the name of a shipped config, or what `load_config` gave. With `resume="auto"` it
            carries on from its work dir if it can.
        quiet: Write the training's progress to the log file alone.
    """
    return train_config(load_config(config), quiet)[0]


def test(
    config: StrPath | Config,
    checkpoint: StrPath,
    split: str = "test",
    out: StrPath | None = None,
    *,
    delay: object = None,
    average: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a checkpoint, with baselines and a cold start beside it. docs/metrics.md describes the result.

    Args:
        config: It gives the data. Where it is silent, the checkpoint's own data and fold are used.
        checkpoint: It gives the model.
        split: "test", "val" or "train".
        out: A folder for tables and pictures.
        delay: Such as "200ms" or 0: the best of the model's delays that fits. By default, its longest.
        average: "per-video" or "pooled", in place of the config's.
        overwrite: Replace files in `out` that you have edited.
    """
    cfg = load_config(config)
    return score_checkpoint(cfg, checkpoint, split, out, delay=delay, average=average, overwrite=overwrite).summary


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it wherever it is imported


def resolve_config(
    config: StrPath | Config,
    data_root: StrPath | None = None,
    fold: int | str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Config:
    """Read and check the data, and return a config of plain data that mmengine's `RUNNERS.build` takes.

    Args:
        config: As for `train`.
        data_root: The data set's folder, in place of the config's.
        fold: A number, or "all" to hold nothing out.
        options: Dotted keys to set first, such as `{"max_delay": "1s"}`.
    """
    chosen = {"data.root": data_root and str(data_root), "data.fold": fold}
    cfg = load_config(config, {**(options or {}), **{key: value for key, value in chosen.items() if value is not None}})
    return resolve(cfg, Corpus(data_spec(cfg)).checked()).config
