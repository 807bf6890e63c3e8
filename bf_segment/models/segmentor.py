"""Backbone, head and decoder as one model."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from mmaction.registry import MODELS
from mmengine.model import BaseModel
from torch import Tensor

from bf_segment.errors import InputError, require_count, require_positive
from bf_segment.models.decoder import FixedLagDecoder
from bf_segment.models.feature_backbone import FeatureBackbone
from bf_segment.models.gpu_step import GpuStep
from bf_segment.models.parts import Head, build_part, weights_digest, with_defaults
from bf_segment.models.preprocessor import SegmentationPreprocessor
from bf_segment.models.tcn_head import BFMSTCNHead
from bf_segment.online.delay import Delay, trace_lookahead
from bf_segment.online.steps import ScalingStep, Step
from bf_segment.online.stream import Outputs, Stream
from bf_segment.signals import Expected
from bf_segment.timeline.model import Timeline

Settings = Mapping[str, Any]


@MODELS.register_module()
class ActionSegmentor(BaseModel):
    """Labels every frame: backbone (a vector a step), head (scores), decoder (labels).

    `resolve_config` fills in the keyword arguments from the data: each track's classes, whether those
    are sets of concurrent actions, the frame rate, the sensors' names, what stored features foresaw, and
    the digest of the extractor that made them.
    """

    def __init__(
        self,
        backbone: Settings,
        head: Settings,
        decoder: Settings | None = None,
        *,
        tracks: Mapping[str, Sequence[str]] | Sequence[tuple[str, Sequence[str]]],
        joint: bool = False,
        fps: float | None = None,
        columns: Sequence[str] | None = None,
        source_lookahead_frames: int = 0,
        made_by: str | None = None,
        augmentation: Settings | None = None,
    ) -> None:
        self.tracks = {name: tuple(classes) for name, classes in dict(tracks).items()}
        super().__init__(SegmentationPreprocessor(self.tracks, fps, augmentation))
        self.backbone = build_part(backbone, FeatureBackbone)
        self.head = build_part(head, Head, in_channels=self.backbone.in_channels, tracks=self.tracks)
        self.decoder = build_part(decoder, FixedLagDecoder, tracks=len(tracks)) if decoder else None
        self.fps = None if fps is None else require_positive("fps", fps)
        self.expected = Expected(self.backbone.in_channels, tuple(columns) if columns else None, self.fps)
        self.outputs = Outputs(self.tracks, self.fps, joint)
        lag = self.decoder.lag if self.decoder else None if self.head.needs_whole_recording else 0
        source = require_count("source_lookahead_frames", source_lookahead_frames)
        self.delay = Delay(source, self.backbone.stride, self.head.network_steps, self.head.label_steps, lag)
        self._gpu_step: GpuStep | None = None

        parts = {"backbone": (backbone, self.backbone), "head": (head, self.head), "decoder": (decoder, self.decoder)}
        config: dict[str, Any] = {name: given and with_defaults(given, part) for name, (given, part) in parts.items()}
        if isinstance(self.head, BFMSTCNHead):
            config["head"]["loss"] = with_defaults(head.get("loss") or {}, self.head.criterion)
        config |= {"type": type(self).__name__, "tracks": self.tracks, "joint": joint, "fps": fps, "columns": columns}
        config |= {"source_lookahead_frames": source, "made_by": made_by, "augmentation": augmentation}
        self.config: dict[str, Any] = json.loads(json.dumps(config))  # plain data, for checkpoints

    @property
    def delay_frames(self) -> int | None:
        """No input after frame `t + delay_frames` can change the output for frame `t`. None if unbounded."""
        return self.delay.frames

    def init_weights(self) -> None:
        """The parts draw their weights when built; mmengine's pass would only list them in the log."""

    def forward(
        self, inputs: Sequence[Tensor], data_samples: Any = None, targets: Any = None, mode: str = "tensor"
    ) -> Any:
        """(T, width) recordings to a loss, to samples that hold `pred_timeline`, or to scores."""
        if mode == "loss":
            return {"loss": self.head.loss(*self.training_steps(inputs, targets))}
        if mode == "predict":
            for sample, timeline in zip(data_samples, self.segment(inputs), strict=True):
                sample.pred_timeline = timeline
            return data_samples
        return [torch.from_numpy(scores) for scores in self.scores(inputs)]

    def training_steps(self, inputs: Sequence[Tensor], targets: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        return [self.backbone(frames) for frames in inputs], [own[:: self.backbone.stride] for own in targets]

    def train_step(self, data: Any, optim_wrapper: Any) -> dict[str, Any]:
        if self.data_preprocessor.device.type != "cuda":
            return dict(super().train_step(data, optim_wrapper))
        if self._gpu_step is None or self._gpu_step.optim_wrapper is not optim_wrapper:
            self._gpu_step = GpuStep(self.head, optim_wrapper, self.data_preprocessor.device)
        data = self.data_preprocessor(data, True)
        return {"loss": self._gpu_step(*self.training_steps(data["inputs"], data["targets"]))}

    def scores(self, inputs: Sequence[Tensor]) -> list[np.ndarray]:
        return self.head.scores([self.backbone(frames.to(self.backbone.center.device)) for frames in inputs])

    def _readout(self) -> Step:
        return self.head.readout(self.decoder.smoothing() if self.decoder else None)

    def segment(self, inputs: Sequence[Tensor]) -> list[Timeline]:
        """Whole recordings at once, unchecked. `inference_segmentor` checks its input and bounds memory."""
        return [
            self.outputs.timeline(self._readout().push(scores, True).repeat(self.backbone.stride, 0)[: len(frames)])
            for frames, scores in zip(inputs, self.scores(inputs), strict=True)
        ]

    def measure_delay(self) -> int | None:
        """The look-ahead found by sending NaN through the whole-recording pipeline; None if unbounded."""
        room = 2 * (self.delay.wait_frames or 0) + 64 * self.backbone.stride
        traced = trace_lookahead(
            lambda frames: self.segment([torch.from_numpy(frames)])[0],
            self.backbone.in_channels,
            self.backbone.stride,
            room,
        )
        return None if traced is None else self.delay.source_frames + traced

    def _stream(self, live: bool, model_id: str = "") -> Stream:
        steps = [ScalingStep(self.backbone.scaling()), self.head.score_step(live), self._readout()]
        return Stream(steps, self.delay, self.backbone.in_channels, self.outputs, model_id, self.backbone.encode)

    def pieces(self) -> Stream:
        """A stream that answers late and in bulk: the fastest way through a long recording."""
        return self._stream(live=False)

    def stream(self) -> Stream:
        """A new, independent stream, compiled and ready for its first frame."""
        if self.delay_frames is None:
            raise InputError("this model reads the whole recording, so it cannot stream; train it with --max-delay")
        stream = self._stream(live=True, model_id=f"{weights_digest(self)} {self.delay}")
        stream.push(np.zeros((1, self.backbone.in_channels), np.float32))
        stream.reset()
        return stream
