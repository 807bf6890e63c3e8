"""Choosing the decoder's settings: its fade from training labels, its cost and hysteresis on validation."""

import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from bf_segment.chain import Chain, FixedLag, hold_labels
from bf_segment.metrics import score_recording, summarize
from bf_segment.timeline.model import UNLABELLED, Timeline, Track, runs

_COSTS = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)  # nats
_SHARES = (0.0, 0.3, 0.6, 0.9)  # of the cost, as hysteresis
_COST_A_STEP, _HYSTERESIS = 0.5, 2.5  # nats, if the hysteresis fades
_STANDARD_ERRORS = 2


def usual_fade(timelines: Iterable[Timeline], track: str, stride: int) -> int:
    """The steps that three in four of a track's segments outlast."""
    found = (runs(timeline.tracks[track].labels) for timeline in timelines)
    lengths = [length for starts, ends, labels in found for length in (ends - starts)[labels != UNLABELLED]]
    return max(1, round(float(np.percentile(lengths, 25)) / stride)) if lengths else 1


def usual_settings(lag: int, fade: float) -> tuple[float, float]:
    """The cost and hysteresis until validation shows better ones, and where there is no validation.

    Without a cost, the steps ahead have no say and the lag is wasted. With too much, short segments are lost.

    >>> [usual_settings(lag, fade=12) for lag in (0, 2, 50)]
    [(0.0, 2.5), (1.0, 2.5), (3.0, 2.5)]
    """
    if fade == math.inf:
        return 0.0, 0.0
    return min(_COST_A_STEP * min(lag, fade / 2), _COSTS[-1]), _HYSTERESIS


def fit_smoothing(
    logits: Sequence[np.ndarray],
    truths: Sequence[Track],
    classes: tuple[str, ...],
    lag: int,
    fade: float,
    stride: int,
    background: Collection[str] = (),
) -> tuple[float, float]:
    """One track's cost and hysteresis: the usual ones, unless others clearly gain in accuracy + F1@50.

    The plain best of so many choices on a dozen recordings does worse on new ones than not choosing at all.
    """
    pairs = [(own, truth) for own, truth in zip(logits, truths, strict=True) if (truth.labels != UNLABELLED).any()]
    usual = usual_settings(lag, fade)
    if not pairs:
        return usual

    def by_recording(marginals: list[np.ndarray], hysteresis: float) -> np.ndarray:
        scores = []
        for index, (own, (_, truth)) in enumerate(zip(marginals, pairs, strict=True)):
            labels = hold_labels(own, hysteresis, fade).repeat(stride)[: len(truth.labels)]
            guess, true = Timeline({"": Track(classes, labels)}), Timeline({"": truth})
            scores.append(score_recording(guess, true, str(index), background=background))
        return np.array([row["accuracy"] + row["f1_50"] for row in summarize(scores)["recordings"].values()])

    merits = {}
    for cost in dict.fromkeys([usual[0], *_COSTS]):
        chain = Chain.switching(len(classes), cost)
        marginals = [FixedLag(chain, lag, True, {}).push(own, last=True) for own, _ in pairs]
        for hysteresis in dict.fromkeys([usual[1], *(cost * share for share in _SHARES)]):
            merits[cost, hysteresis] = by_recording(marginals, hysteresis)

    def sure_gain(settings: tuple[float, float]) -> float:
        gains = merits[settings] - merits[usual]
        return float(gains.mean() - _STANDARD_ERRORS * gains.std() / math.sqrt(max(1, len(gains) - 1)))

    return max(merits, key=sure_gain)  # the usual ones come first, and so win a tie
