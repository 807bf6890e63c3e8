"""What the training side of a data set is like. Every rule that sets a run up reads this, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from bf_segment.crf.joint_actions import mine
from bf_segment.layouts import Corpus, Example
from bf_segment.models.preprocessor import encode_targets
from bf_segment.signals.sources import Source
from bf_segment.timeline.counts import class_frames
from bf_segment.timeline.model import UNLABELLED, natural_order, runs, side_by_side

_ASSUMED_FPS, _ASSUMED_SEGMENT_S = 30.0, 2.0
_PROBE_FRAMES = 6000


class _Sample(NamedTuple):
    """Frames from all over the training side."""

    frames: np.ndarray
    labels: np.ndarray  # in the first track
    held_out: np.ndarray  # a third of the people, or of the only one's time


@dataclass(frozen=True)
class Facts:
    tracks: dict[str, list[str]]
    fps: float | None
    sources: Sequence[Source]
    examples: Sequence[Example] = ()  # none, if a config is looked at without its data
    background: Sequence[str] = ()
    frozen_extractor: bool = False  # the features say that theirs was never fine-tuned
    _accuracies: dict[Source, float] = field(default_factory=dict)

    @classmethod
    def of(cls, corpus: Corpus, min_support: float) -> "Facts":
        """Joint actions are mined on the training side alone."""
        timelines = corpus.training_timelines()
        if corpus.spec.concurrent:
            tracks = {name: list(mine(class_frames(timelines, name), min_support)) for name in corpus.classes}
        else:
            tracks = {name: list(classes) for name, classes in corpus.classes.items()}
        frozen = bool(corpus.extractor) and not (corpus.extractor or {}).get("trained_on")
        return cls(tracks, corpus.fps, corpus.sources, corpus.side("train"), corpus.spec.background, frozen)

    @property
    def rate(self) -> float:
        """For rules that speak of seconds, where the data states no rate."""
        return self.fps or _ASSUMED_FPS

    @cached_property
    def frames(self) -> int:
        return sum(len(example.timeline) for example in self.examples)

    @cached_property
    def people(self) -> list[str]:
        return sorted({example.participant for example in self.examples}, key=natural_order)

    def labels(self) -> np.ndarray:
        """(all frames, tracks) classes."""
        each = [encode_targets(example.timeline, self.tracks) for example in self.examples]
        return np.concatenate(each or [np.zeros((1, len(self.tracks)), int)])

    @cached_property
    def _segments(self) -> dict[str, list[tuple[np.ndarray, list[str]]]]:
        """For each track and recording, the lengths and classes of the segments that count."""
        found: dict[str, list[tuple[np.ndarray, list[str]]]] = {name: [] for name in self.tracks}
        for name, segments in found.items():
            for track in (example.timeline.tracks[name] for example in self.examples):
                starts, ends, labels = runs(track.labels)
                counts = np.array([*(name not in self.background for name in track.classes), False])
                known = counts[labels]
                segments.append(((ends - starts)[known], [track.classes[label] for label in labels[known]]))
        return found

    def segment_frames(self, track: str | None = None) -> np.ndarray:
        """The lengths of one track's segments, or of all."""
        each = [lengths for name in self.tracks if track in (None, name) for lengths, _ in self._segments[name]]
        lengths = np.concatenate([np.empty(0), *each])
        return lengths if len(lengths) else np.array([_ASSUMED_SEGMENT_S * self.rate])

    def short_segment_frames(self, track: str | None = None) -> float:
        """The length that three in four of a track's segments outlast; without a track, the least of those."""
        return min(float(np.percentile(self.segment_frames(name), 25)) for name in self.tracks if track in (None, name))

    @cached_property
    def likeness_of_order(self) -> float:
        """The median Edit score between two recordings: 100 if all go through one script."""
        pairs = (pair for segments in self._segments.values() for pair in islice(combinations(segments, 2), 300))
        scores = [100 * Levenshtein.normalized_similarity(first[1], second[1]) for first, second in pairs]
        return float(np.median(scores)) if scores else 0.0

    @cached_property
    def _sample(self) -> _Sample:
        every = max(1, self.frames // _PROBE_FRAMES) | 1
        frames = [example.sampled_features(every) for example in self.examples]
        labels = [encode_targets(example.timeline, self.tracks)[::every, 0].copy() for example in self.examples]
        held_out = [
            np.full(len(part), example.participant in self.people[1::3])
            if len(self.people) > 1
            else np.arange(len(part)) >= 2 * len(part) / 3
            for example, part in zip(self.examples, labels, strict=True)
        ]
        return _Sample(*map(np.concatenate, (frames, labels, held_out)))

    def _values(self, source: Source) -> np.ndarray:
        return self._sample.frames[:, side_by_side(other.width for other in self.sources)[self.sources.index(source)]]

    def is_on_or_off(self, source: Source) -> bool:
        """Whether all its values are 0 or 1."""
        return bool(self.examples) and bool(np.isin(np.nan_to_num(self._values(source)), (0, 1)).all())

    def linear_accuracy(self, source: Source) -> float:
        """The percent of other people's frames that a linear classifier gets right from one frame alone."""
        if source not in self._accuracies:
            self._accuracies[source] = self._probe(source)
        return self._accuracies[source]

    def _probe(self, source: Source) -> float:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        values, (_, labels, held_out) = self._values(source), self._sample
        usable = (labels != UNLABELLED) & ~np.isnan(values).any(1)
        fitted, scored = usable & ~held_out, usable & held_out
        fitted &= np.bincount(labels[fitted], minlength=labels.max() + 2)[labels] > 1  # a class needs a spread
        if len(set(labels[fitted].tolist())) < 2 or not scored.any() or not values[fitted].std(0).any():
            return 0.0
        values = (values - values[fitted].mean(0)) / (values[fitted].std(0) + 1e-6)
        with np.errstate(all="ignore"):
            probe = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.05).fit(values[fitted], labels[fitted])
        return 100 * float(probe.score(values[scored], labels[scored]))
