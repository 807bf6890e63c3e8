"""The way from videos to a temporal model: features first, and the extractor into the checkpoint after."""

import hashlib
from pathlib import Path

from filelock import FileLock
from mmengine.config import Config
from mmengine.dist import barrier, get_dist_info, get_rank

from bf_segment.apis.extraction import Origin, default_device, extract
from bf_segment.engine.checkpoint import read_checkpoint, write_checkpoint
from bf_segment.layouts import Corpus


def needs_features(corpus: Corpus) -> bool:
    return corpus.modality == "video" and corpus.spec.features is None


def use_features(cfg: Config, corpus: Corpus, origin: Origin, stride: int, home: Path) -> None:
    """Extract what is missing, over all ranks, and point the config's data at it."""
    key = hashlib.sha256(repr((origin.describe(), corpus.fps, stride)).encode()).hexdigest()[:12]
    folder = Path(cfg.get("cache_dir") or home, "features", key).resolve()
    videos = {name: example.source for name, example in corpus.examples.items()}
    origin.extractor.to(default_device())
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f".lock{get_rank()}"):  # the folds of a study share their features
        extract(videos, folder, origin, corpus.fps, stride, get_dist_info())
    origin.extractor.cpu()
    barrier()
    cfg.data.update(modality="video", features=str(folder), fps=corpus.fps)


def bundle(path: Path, origin: Origin) -> None:
    """Make a temporal model's checkpoint read pixels."""
    checkpoint = read_checkpoint(path)
    checkpoint["model"]["backbone"] |= {"type": "TimmBackbone", "extractor": origin.extractor.settings}
    checkpoint["state_dict"] |= origin.extractor.state_dict(prefix="backbone.extractor.")
    checkpoint["data"]["trained_on"] |= origin.trained_on
    checkpoint["data"]["extractor_trained_on"] = origin.trained_on
    write_checkpoint(checkpoint, path)
