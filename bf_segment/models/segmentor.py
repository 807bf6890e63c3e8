"""Sources, members, ladder and decoder as one model."""

import copy
import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from mmaction.registry import MODELS
from mmengine.model import BaseModel
from torch import Tensor, nn

from bf_segment.errors import InputError, require_count, require_positive
from bf_segment.models import running
from bf_segment.models.batches import Batch, training_batch
from bf_segment.models.committee import build_member, committee_graph
from bf_segment.models.decoder import FixedLagDecoder
from bf_segment.models.extractor import Extractor
from bf_segment.models.late_loss import LateLoss
from bf_segment.models.loss import SegmentationLoss
from bf_segment.models.member import Member, Settings
from bf_segment.models.parts import build_part, weights_digest
from bf_segment.models.piecewise import Place, piecewise
from bf_segment.models.preprocessor import SegmentationPreprocessor
from bf_segment.models.replay import HeadLoss, ReplayedLoss, can_replay
from bf_segment.runtime import Model, Stream
from bf_segment.runtime.decoder import Rung, TrackDecoding
from bf_segment.runtime.delay import Delay
from bf_segment.runtime.description import Description, source_from
from bf_segment.runtime.model import CANNOT_STREAM
from bf_segment.runtime.steps import Stage
from bf_segment.runtime.stored_states import Identity
from bf_segment.runtime.whole import Scored, label_scored, score_whole
from bf_segment.signals.sources import Source
from bf_segment.tcn.backends import DEFAULT_BACKEND
from bf_segment.tcn.network import Network
from bf_segment.tcn.precision import allowing_rounding, computing_in, require_precision
from bf_segment.timeline.model import Timeline


class Shared(NamedTuple):
    """What a config states beside its backbone and head, but the segmentor keeps for all parts."""

    stride: int
    label_delay: int
    loss: Settings
    in_channels: int | None


def _take_shared(backbone: Settings, head: Settings) -> tuple[Shared, dict[str, Any], dict[str, Any]]:
    backbone, head = dict(backbone), dict(head)
    shared = Shared(
        require_count("stride", backbone.pop("stride", 1), 1),
        require_count("label_delay", head.pop("label_delay", 0), 0, 2**20),
        {"type": "SegmentationLoss", **(head.pop("loss", None) or {})},
        backbone.pop("in_channels", None),
    )
    return shared, backbone, head


@MODELS.register_module()
class ActionSegmentor(BaseModel):
    """Labels every frame: transforms and backbone (a vector a step), head (scores), decoder (labels).

    docs/configs.md describes the settings up to `training_precision`. `resolve_config` fills in the rest from the data.

    Args:
        ladder: Pairs of label delay and decoder lag, in steps, for the delays below the top one.
        flags: Tell the network what is missing.
        tracks: Each track's classes. With `joint`, those are sets of concurrent actions.
        sources: The fields of each `Source`. Without them, there is one of `backbone.in_channels` values.
        max_delay_frames: A model that would wait longer, or that cannot stream, is refused.
        former_digest: Of the weights as an older checkpoint held them, which is how its streams' states name it.
    """

    ranges: Tensor  # (3, width): each input's low, typical and high value in training
    temperatures: Tensor  # (rungs, tracks)

    def __init__(
        self,
        backbone: Settings,
        head: Settings,
        decoder: Settings | None = None,
        *,
        transforms: Sequence[Settings] = (),
        per_source: Mapping[str, Settings] | None = None,
        members: Sequence[Settings] | None = None,
        ladder: Sequence[Sequence[int]] = (),
        flags: bool = False,
        augmentation: Settings | None = None,
        training_precision: str = "auto",
        tracks: Mapping[str, Sequence[str]] | Sequence[tuple[str, Sequence[str]]],
        joint: bool = False,
        fps: float | None = None,
        sources: Sequence[Settings] | None = None,
        reading: Settings | None = None,
        source_lookahead_frames: int = 0,
        max_delay_frames: int | None = None,
        extractor: Settings | None = None,
        former_digest: str | None = None,
    ) -> None:
        self.tracks = {name: tuple(classes) for name, classes in dict(tracks).items()}
        super().__init__(SegmentationPreprocessor(self.tracks))
        shared, backbone, head = _take_shared(backbone, head)
        self.fps = None if fps is None else require_positive("fps", fps)
        self.stride, self.joint, self.flags, self.reading = shared.stride, joint, flags, dict(reading or {}) or None
        self.source_lookahead_frames = require_count("source_lookahead_frames", source_lookahead_frames)
        lone = Source("features", shared.in_channels or 0, fps=self.fps, every=self.stride)
        self.sources = tuple(map(source_from, sources)) if sources else (lone,)
        self.precision, self._former_digest = "float32", former_digest
        self.training_precision = require_precision(training_precision, "training_precision", ("auto", "float32"))
        self.evaluated_delay: object = None  # at which a Runner's loops score it
        self._replayed: dict[Member, ReplayedLoss] = {}
        self._late_loss = LateLoss()
        self._trained_as: Description | None = None

        lower = [require_count("a rung's label delay", delay, 0, shared.label_delay) for delay, _ in ladder]
        self.label_delays = [shared.label_delay, *lower]
        self.output_delays = list(dict.fromkeys(self.label_delays))  # the network has a set of scores for each
        class_counts = [len(classes) for classes in self.tracks.values()]

        parts = {"transforms": transforms, "backbone": backbone, "head": head, "augmentation": augmentation}
        config = self._build_members(parts | {"per_source": per_source}, members, class_counts)
        self.criterion, loss = build_part(shared.loss, SegmentationLoss, class_counts=class_counts)
        self.criterion.backend = config["head"].get("backend", DEFAULT_BACKEND)
        self.decoder: FixedLagDecoder | None = None
        if decoder:
            lags = [lag for _, lag in ladder]
            self.decoder, decoder = build_part(decoder, FixedLagDecoder, tracks=len(self.tracks), shorter_lags=lags)
        self.extractor = Extractor(**extractor) if extractor else None
        self.register_buffer("ranges", torch.zeros(3, sum(source.width for source in self.sources)))
        self.register_buffer("temperatures", torch.ones(len(self.label_delays), len(self.tracks)))
        self._check(max_delay_frames)

        config |= {
            "type": type(self).__name__,
            "backbone": config["backbone"] | {"stride": self.stride},
            "head": config["head"] | {"label_delay": shared.label_delay, "loss": loss},
            "decoder": decoder,
            "ladder": ladder,
            "flags": flags,
            "tracks": self.tracks,
            "joint": joint,
            "fps": fps,
            "sources": [source._asdict() for source in self.sources],
            "reading": reading,
            "source_lookahead_frames": source_lookahead_frames,
            "extractor": extractor,
        }
        self.config: dict[str, Any] = json.loads(json.dumps(config))  # plain data, for checkpoints

    def _build_members(
        self, parts: Settings, members: Sequence[Settings] | None, class_counts: list[int]
    ) -> dict[str, Any]:
        """Returns their config. A lone network on one source has its parts where MMAction2's users look for them."""
        softmaxes = class_counts * len(self.output_delays)
        outputs = {"out_channels": sum(softmaxes), "class_counts": softmaxes, "tracks": self.tracks}
        self.members = [
            build_member(parts, changes, self.sources, self.flags, self.stride, outputs) for changes in members or [{}]
        ]
        if members or len(self.sources) > 1:
            self.committee = nn.ModuleList(self.members)
            return {**parts, "members": [member.config for member in self.members]}
        (member,), (reader,) = self.members, self.members[0].readers
        self.transforms, self.backbone, self.head = reader.transforms, reader.backbone, member.head
        return reader.config | {"head": member.config["head"]}

    def _check(self, max_delay_frames: int | None) -> None:
        if not all(member.head.gives_logits for member in self.members) and (self.members[1:] or self.label_delays[0]):
            raise InputError("a head that decodes by itself takes no label_delay, and cannot be in a committee")
        if len(self.label_delays) > 1 and self.decoder is None:
            raise InputError("a ladder needs a decoder")
        if max_delay_frames is None:
            return
        if self.delay_frames is None or self.delay_frames > max_delay_frames:
            cause = self.delay.text(self.fps).removeprefix("Delay: ")
            raise InputError(f"max_delay allows {max_delay_frames} frames, but this model's delay is {cause}")
        self.require_streaming()

    def require_streaming(self) -> None:
        """Raise `InputError`, with the reason, if it cannot stream."""
        if self.delay_frames is None:
            raise InputError(CANNOT_STREAM)
        piecewise(self.graph(), Place("check"))

    def init_weights(self) -> None:
        """The parts draw their weights when built; mmengine's pass would only list them in the log."""

    def graph(self, members: Sequence[Member] | None = None) -> Any:
        """From steps to scores, by all members or by these."""
        return committee_graph(members or self.members, self.label_delays[0], self.flags)

    def _rung(self, index: int) -> Rung:
        decodings = self.decoder.decodings(index) if self.decoder else [TrackDecoding()] * len(self.tracks)
        pairs = zip(decodings, self.temperatures[index].tolist(), strict=True)
        lag = self.decoder.lags[index] if self.decoder else 0 if self.members[0].head.gives_logits else None
        label_delay = self.label_delays[index]
        tracks = tuple(decoding._replace(temperature=temperature) for decoding, temperature in pairs)
        return Rung(label_delay, lag, self.output_delays.index(label_delay), tracks)

    def describe(self) -> Description:
        """All that is known of it but its network, as it stands now."""
        return Description(
            self.tracks,
            self.joint,
            self.fps,
            self.sources,
            self.reading,
            self.ranges.cpu().numpy().copy(),
            self.flags,
            self.stride,
            self.source_lookahead_frames,
            self.graph().lookahead,
            self.members[0].outputs,
            self.label_delays[0],
            tuple(map(self._rung, range(len(self.label_delays)))),
            self.members[0].head.crf(),
        )

    @property
    def delay(self) -> Delay:
        """The top rung's, part by part."""
        rung = self._rung(0)
        return Delay(self.source_lookahead_frames, self.stride, self.graph().lookahead, rung.label_delay, rung.lag)

    @property
    def delay_frames(self) -> int | None:
        """No input after frame `t + delay_frames` can change the output for frame `t`. None if unbounded."""
        return self.delay.frames

    @property
    def step_width(self) -> int:
        """The values in one row of the graph's input."""
        return self.stride * self.members[0].readers[0].columns.width

    def identity(self) -> Identity:
        return Identity(weights_digest(self.state_dict()), self._former_digest)

    def forward(self, inputs: Sequence[Tensor], data_samples: Any = None, mode: str = "tensor") -> Any:
        """(T, width) recordings to a loss, to samples that hold `pred_timeline`, or to scores."""
        if mode == "loss":
            losses = [self.loss(member, *self.batch(member, inputs, data_samples)) for member in self.members]
            return {"loss": sum(losses[1:], losses[0]) / len(losses)}
        if mode == "predict":
            for sample, timeline in zip(data_samples, self.segment(inputs, self.evaluated_delay), strict=True):
                sample.pred_timeline = timeline
            return data_samples
        return [torch.from_numpy(self.score(frames).scores) for frames in inputs]

    def batch(self, member: Member, inputs: Sequence[Tensor], samples: Sequence[Any]) -> Batch:
        if not member.head.gives_logits:
            raise InputError(f"{type(member.head).__name__} is not trained by gradients; set train_cfg to its own loop")
        self._trained_as = self._trained_as or self.describe()  # once, since reading buffers waits for a GPU
        return training_batch(member, inputs, samples, self._trained_as, self.output_delays, self.data_preprocessor)

    def loss(self, member: Member, rows: Tensor, targets: Tensor, packing: Any) -> Tensor:
        with allowing_rounding() if self.training_precision == "auto" else nullcontext():
            return self._loss_of(member, rows)(rows, targets, packing)

    def _loss_of(self, member: Member, rows: Tensor) -> HeadLoss | ReplayedLoss:
        in_windows = bool(member.readers[0].augmentation.window_frames)
        if not can_replay(member.head, self.criterion, in_windows, rows):
            return HeadLoss(member.head, self.criterion)
        if member not in self._replayed:
            self._replayed[member] = ReplayedLoss(HeadLoss(member.head, self.criterion), in_windows)
        return self._replayed[member]

    def train_step(self, data: Any, optim_wrapper: Any) -> dict[str, Any]:
        logged = super().train_step(data, optim_wrapper)
        return logged | {"loss": self._late_loss(logged["loss"])} if logged["loss"].is_cuda else logged

    def release(self) -> None:
        """Let go of the graphs and recordings that training kept on a GPU."""
        self._replayed, self._trained_as = {}, None
        self.data_preprocessor.forget()

    def compute_with(self, backend: str | None, precision: str) -> None:
        """Choose how it is computed from now on."""
        self.precision = require_precision(precision)
        if self.extractor:
            self.extractor.precision = precision
        for module in self.modules():
            if backend and isinstance(module, Network | SegmentationLoss):
                module.backend = backend

    def bulk_network(self, members: Sequence[Member] | None = None) -> Stage:
        device = self.ranges.device
        precision = partial(computing_in, self.precision, device)
        return running.in_bulk(self.graph(members), self.step_width, self.members[0].outputs, device, precision)

    def _live_network(self) -> Stage:
        """On the CPU, where a step's many small operations are quickest."""
        members = self.members if self.ranges.is_cpu else [copy.deepcopy(member).cpu() for member in self.members]
        return running.in_pieces(self.graph(members), Place("live"), self.step_width)

    def runtime(self) -> Model:
        """The model as `bf_segment.runtime` runs it. This puts it into evaluation mode."""
        if self.training:
            self.eval()
        return Model(self.describe(), self._live_network, self.bulk_network, self.identity, self.extractor)

    def stream(self, delay: object = None) -> Stream:
        """A new, independent stream, at the best of its delays that fits in `delay`; by default the longest."""
        return self.runtime().stream(delay)

    def score(self, frames: Tensor | np.ndarray, members: Sequence[Member] | None = None) -> Scored:
        """A whole recording of all sources side by side, unchecked, through the network."""
        return score_whole(self.runtime().description, self.bulk_network(members), np.asarray(frames))

    def segment(self, inputs: Sequence[Tensor | np.ndarray], delay: object = None) -> list[Timeline]:
        """Whole recordings' labels. `inference_segmentor` also checks its input, and reads files."""
        description = self.runtime().description
        scored = (score_whole(description, self.bulk_network(), np.asarray(frames)) for frames in inputs)
        return [label_scored(description, recording, description.rung(delay)) for recording in scored]
