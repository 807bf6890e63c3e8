"""Training through mmengine's Runner, from features or from videos."""

import logging
from pathlib import Path

from mmengine.config import Config
from mmengine.dist import barrier, is_main_process
from mmengine.registry import OPTIMIZERS

from bf_segment.apis import pixels
from bf_segment.apis.config import load_config
from bf_segment.apis.extraction import DEFAULT_EXTRACTOR, Origin, load_extractor
from bf_segment.apis.frame_model import is_frame_model
from bf_segment.apis.resolve import check_model, data_spec, default_work_dir, resolve_config, stride_for
from bf_segment.apis.testing import test
from bf_segment.engine.checkpoint import BEST, LAST, read_checkpoint
from bf_segment.engine.runner import open_runner, process_group
from bf_segment.errors import InputError, require_count
from bf_segment.files import StrPath
from bf_segment.layouts import Corpus

logger = logging.getLogger(__name__)

_SHARED_WITH_FRAME_MODEL = ("data", "launcher", "randomness", "cache_dir")


def _run(cfg: Config, quiet: bool) -> Path:
    last = Path(cfg.work_dir, LAST)
    if cfg.get("resume") == "auto" or (cfg.get("resume") and not cfg.get("load_from")):
        cfg.resume, cfg.load_from = (True, str(last)) if last.exists() else (False, cfg.get("load_from"))
    if cfg.get("load_from"):
        read_checkpoint(cfg.load_from)
    require_count("train_cfg.max_epochs", cfg.train_cfg.get("max_epochs"), 1)
    if (optimizer := cfg.optim_wrapper.get("optimizer", {}).get("type")) and not OPTIMIZERS.get(optimizer):
        raise InputError(f"there is no optimizer called '{optimizer}'", cfg.filename)
    with open_runner(cfg, quiet) as runner:
        runner.train()
    barrier()
    return Path(cfg.work_dir, BEST)


def _extractor(cfg: Config, corpus: Corpus, quiet: bool) -> Origin:
    """Frozen as it comes, or fine-tuned on this fold's training side by the config in `fine_tune`."""
    settings = {"name": DEFAULT_EXTRACTOR, "size": 224, "pretrained": True, "fine_tune": False, "options": {}}
    for key in cfg.get("extractor", {}).keys() - settings.keys():
        raise InputError(f"extractor has no key '{key}'; it takes {', '.join(settings)}", cfg.filename)
    chosen = settings | cfg.get("extractor", {})
    fine_tune, options = chosen.pop("fine_tune"), chosen.pop("options")
    if not fine_tune:
        return load_extractor(**chosen)
    frame_cfg = load_config("frame_model" if fine_tune is True else fine_tune, {"extractor": chosen, **options})
    for key in filter(cfg.get, _SHARED_WITH_FRAME_MODEL):
        frame_cfg[key] = cfg[key]
    frame_cfg.work_dir, frame_cfg.resume = str(Path(cfg.work_dir, "extractor")), bool(cfg.get("resume"))
    best = _run(resolve_config(frame_cfg), quiet)
    if corpus.split.test:
        scores = test(frame_cfg, best, out=None if quiet else Path(frame_cfg.work_dir, "test"))
        logger.info(
            "The frame model alone, on test: accuracy %.1f, macro-F1 %.1f", scores["accuracy"], scores["macro_f1"]
        )
    return load_extractor(best)


def train(config: StrPath | Config, quiet: bool = False) -> Path:
    """Train, and return the chosen checkpoint. `resume="auto"` carries on from the work dir if it can."""
    cfg = load_config(config)
    cfg.setdefault("work_dir", default_work_dir(cfg))
    with process_group(cfg.get("launcher", "none")):
        corpus = Corpus(data_spec(cfg)).checked()
        if is_frame_model(cfg) or not pixels.needs_features(corpus):
            return _run(resolve_config(cfg), quiet)
        check_model(load_config(cfg), corpus.fps)  # before hours of extraction
        origin = _extractor(cfg, corpus, quiet)
        pixels.use_features(cfg, corpus, origin, stride_for(cfg, corpus.fps), Path(cfg.work_dir))
        best = _run(resolve_config(cfg), quiet)
        if is_main_process():
            pixels.bundle(best, origin)
        barrier()
        return best
