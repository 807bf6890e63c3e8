"""Resolving the config of a frame model: the paper's first stage, a classifier of single frames."""

from pathlib import Path

import torch
from mmengine.config import Config

from bf_segment.errors import InputError
from bf_segment.layouts import Corpus
from bf_segment.models.timm_backbone import Extractor, channels_last, create_network, size_arguments

_ROOM_TO_CROP = 8 / 7  # 256 pixels for crops of 224


def is_frame_model(cfg: Config) -> bool:
    return bool(cfg.get("model", {}).get("type") == "Recognizer2D")


def complete_frame_model(cfg: Config, corpus: Corpus, stride: int) -> None:
    """Write the network that `extractor` names, its own preprocessing and the classes into the config."""
    if corpus.modality != "video":
        raise InputError(f"a frame model needs video, not {corpus.modality}; use --modality video", corpus.spec.root)
    name, size = cfg.extractor.name, cfg.extractor.size
    network = create_network(name, False, size)
    mean, std = (list(network.pretrained_cfg[key]) for key in ("mean", "std"))
    extractor = Extractor(name, size, mean, std, mean_pool=True, network=network)
    if pretrained := cfg.extractor.get("pretrained", True):
        create_network(name, True, size)  # a download that fails should do so here, in one line
    cfg.extractor = extractor.settings
    cfg.model.backbone.update(type=f"timm.{name}", pretrained=pretrained, **size_arguments(name, size))
    if channels_last(network):
        cfg.model.backbone.feature_shape = "NHWC"
    width = extractor(torch.zeros(1, size, size, 3, dtype=torch.uint8)).shape[1]
    cfg.model.cls_head.update(in_channels=width, num_classes=len(next(iter(corpus.classes.values()))))
    cfg.model.data_preprocessor.update(mean=[255 * v for v in mean], std=[255 * v for v in std])
    cfg.find_unused_parameters = True  # the layers between pooling and timm's own classifier

    for loader in filter(None, (cfg.get(f"{side}_dataloader") for side in ("train", "val", "test"))):
        loader.dataset.update(stride=stride, size=round(size * _ROOM_TO_CROP))
        if any(step["type"] == "RawFrameDecode" for step in loader.dataset.pipeline):
            loader.dataset.setdefault("cache", str(Path(cfg.get("cache_dir") or cfg.work_dir, "frames")))
        for step in loader.dataset.pipeline:
            if step["type"] == "MultiScaleCrop":
                step.setdefault("input_size", size)
            elif step["type"] == "Resize":
                step.setdefault("scale", (size, size))
