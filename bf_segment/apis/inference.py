"""Using a checkpoint on whole recordings."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bf_segment.apis.extraction import encode_videos
from bf_segment.engine.checkpoint import read_checkpoint, restore_model
from bf_segment.errors import InputError
from bf_segment.files import StrPath
from bf_segment.models.segmentor import ActionSegmentor
from bf_segment.models.tcn_head import BFMSTCNHead
from bf_segment.models.timm_backbone import TimmBackbone
from bf_segment.signals import open_signals
from bf_segment.signals.arrays import read_note
from bf_segment.signals.model import PIECE_VALUES
from bf_segment.timeline.model import Timeline, concatenate
from bf_segment.video import is_video


def init_segmentor(
    checkpoint: StrPath, device: str | torch.device = "cpu", backend: str | None = None
) -> ActionSegmentor:
    """The model in a checkpoint, ready to use. `backend` overrides the one that it was trained with."""
    model = restore_model(read_checkpoint(checkpoint), checkpoint)
    if backend is not None and isinstance(model.head, BFMSTCNHead):
        model.head.network.backend = backend
    move_to(model, device)
    return model


def move_to(module: torch.nn.Module, device: str | torch.device) -> None:
    try:
        module.to(torch.device(device))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"cannot use the device '{device}': {str(error)[:120]}") from None


def pixel_backbone(model: ActionSegmentor, source: StrPath) -> TimmBackbone:
    if not isinstance(model.backbone, TimmBackbone):
        remedy = "`extract` first, or train on the videos to the end (--resume finishes a run)"
        raise InputError(f"is video, but this model reads features; {remedy}", source)
    return model.backbone


def feature_pieces(model: ActionSegmentor, path: Path) -> Iterator[np.ndarray]:
    """A feature or sensor file at the model's rate."""
    note = read_note(path) if path.suffix.lower() == ".npy" else None
    wanted = model.config.get("made_by")
    if note and wanted and note["extractor"]["weights"] != wanted:
        raise InputError("was not made by the extractor that this model was trained on", path)
    if note and model.backbone.stride % note["stride"]:
        raise InputError(
            f"has a row every {note['stride']} frames, but the model reads one every {model.backbone.stride}", path
        )
    return open_signals(path, model.expected).pieces


def _video_timeline(model: ActionSegmentor, path: Path, fps: float | None) -> Timeline:
    from bf_segment.video.reader import SLACK_S, Video

    backbone, stream, video = pixel_backbone(model, path), model.pieces(), Video(path, fps or model.fps)
    rate, results = model.fps or video.fps, []
    for rows, frames in encode_videos(backbone.extractor, [(video, rate)], backbone.stride):
        if frames:
            results.append(stream.push(rows.repeat(backbone.stride, 0)[:frames]))
    timeline = concatenate([*filter(len, results), stream.flush()])
    if math.isclose(rate, video.fps):
        return timeline
    ticks = (np.arange(video.count(video.fps)) / video.fps + SLACK_S) * rate
    shown = np.minimum(ticks.astype(int), len(timeline) - 1)
    return replace(timeline, tracks={name: track[shown] for name, track in timeline.tracks.items()}, fps=video.fps)


def inference_segmentor(model: ActionSegmentor, source: Any, fps: float | None = None) -> Timeline:
    """Label a file, a folder of frames, or a (T, width) array, in pieces and so in bounded memory.

    Videos and rows with time stamps are sampled at the model's rate; for others `fps` is checked.
    """
    if isinstance(source, str | Path) or hasattr(source, "__fspath__"):
        if is_video(path := Path(source)):
            return _video_timeline(model, path, fps)
        pieces = feature_pieces(model, path)
    else:
        if np.ndim(source) < 2 or not len(source):
            raise InputError(f"expected shape (frames, {model.backbone.in_channels}), not {np.shape(source)}")
        size = max(1, PIECE_VALUES // model.backbone.in_channels)
        pieces = (source[start : start + size] for start in range(0, len(source), size))
    stream = model.pieces()
    return concatenate([*(stream.push(piece, fps) for piece in pieces), stream.flush()])
