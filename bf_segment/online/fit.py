"""Choosing the decoder's switching cost and hysteresis on validation recordings."""

from collections.abc import Collection, Sequence

import numpy as np

from bf_segment.chain import Chain, FixedLag, hold_labels
from bf_segment.metrics import score_recording, summarize
from bf_segment.timeline.model import UNLABELLED, Timeline, Track

_COSTS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)  # nats
_SHARES = (0.0, 0.3, 0.6, 0.9)  # of the cost, as hysteresis


def fit_smoothing(
    logits: Sequence[np.ndarray],
    truths: Sequence[Track],
    classes: tuple[str, ...],
    lag: int,
    stride: int,
    background: Collection[str] = (),
) -> tuple[float, float]:
    """The cost and hysteresis with the best accuracy + F1@50 on one track; (0, 0), which is off, if none helps."""
    pairs = [(own, truth) for own, truth in zip(logits, truths, strict=True) if (truth.labels != UNLABELLED).any()]
    if not pairs:
        return 0.0, 0.0

    def merit(marginals: list[np.ndarray], hysteresis: float) -> float:
        scores = []
        for index, (own, (_, truth)) in enumerate(zip(marginals, pairs, strict=True)):
            labels = hold_labels(own, hysteresis).repeat(stride)[: len(truth.labels)]
            guess, true = Timeline({"": Track(classes, labels)}), Timeline({"": truth})
            scores.append(score_recording(guess, true, str(index), background=background))
        summary = summarize(scores)
        return float(summary["accuracy"] + summary["f1_50"])

    merits = {}
    for cost in (0.0, *_COSTS):
        chain = Chain.switching(len(classes), cost)
        marginals = [FixedLag(chain, lag, True, {}).push(own, last=True) for own, _ in pairs]
        for hysteresis in sorted({cost * share for share in _SHARES}):
            merits[cost, hysteresis] = merit(marginals, hysteresis)
    return max(merits, key=merits.__getitem__)
