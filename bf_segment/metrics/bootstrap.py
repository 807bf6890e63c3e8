"""Uncertainty from who took part: a participant's recordings are not independent."""

from collections.abc import Sequence

import numpy as np


def bootstrap_interval(values: Sequence[float], participants: Sequence[str]) -> tuple[float, float]:
    """A 95% interval for the mean over recordings. For a paired comparison, pass the differences.

    >>> bootstrap_interval([1.0, 1.0, 3.0, 3.0], ["a", "a", "b", "b"])
    (1.0, 3.0)
    """
    _, who = np.unique(participants, return_inverse=True)
    totals, counts = np.bincount(who, values), np.bincount(who)
    drawn = np.random.default_rng(0).integers(len(counts), size=(4000, len(counts)))
    low, high = np.percentile(totals[drawn].sum(1) / counts[drawn].sum(1), [2.5, 97.5])
    return float(low), float(high)
