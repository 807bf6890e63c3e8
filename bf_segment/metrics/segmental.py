"""Scores of one label sequence against another, segment by segment."""

from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from bf_segment.timeline.model import runs

OVERLAPS = (10, 25, 50)  # percent


class Segmental(NamedTuple):
    edit: float
    counts: np.ndarray  # (classes, 2 + len(OVERLAPS)): true segments, predicted ones, hits at each overlap
    lateness: np.ndarray  # frames from each true transition to the first right label, or -1 if none came


def segmental_scores(predicted: np.ndarray, true: np.ndarray, counted: np.ndarray) -> Segmental:
    """`counted[label]` is false for background, whose segments are left out of Edit and F1.

    >>> scores = segmental_scores(np.array([0, 0, 0, 1, 0, 1]), np.array([0, 0, 1, 1, 1, 1]), np.ones(2, bool))
    >>> scores.edit, scores.counts.sum(0).tolist(), scores.lateness.tolist()
    (50.0, [2, 4, 2, 2, 1], [1])
    """
    (p_start, p_end, p_label), (t_start, t_end, t_label) = runs(predicted), runs(true)
    sequences = p_label[counted[p_label]], t_label[counted[t_label]]
    edit = 100 * Levenshtein.normalized_similarity(*(sequence.tolist() for sequence in sequences))

    # Two segments that overlap share exactly one piece between neighbouring cuts, so this takes linear time.
    is_cut = np.zeros(len(true), bool)
    is_cut[p_start] = is_cut[t_start] = True
    cuts = np.flatnonzero(is_cut & (predicted == true))
    p, t = np.searchsorted(p_start, cuts, "right") - 1, np.searchsorted(t_start, cuts, "right") - 1
    shared = np.minimum(p_end[p], t_end[t]) - cuts
    union = np.maximum(p_end[p], t_end[t]) - np.minimum(p_start[p], t_start[t])

    order = np.lexsort((-shared / union, p))  # stable: of equal overlaps the earlier true segment wins
    best = order[np.diff(p[order], prepend=-1) > 0]
    # A true segment can be hit once, whichever of its claimants comes first.
    hits = [t_label[np.unique(t[best[100 * shared[best] >= k * union[best]]])] for k in OVERLAPS]
    counts = np.stack([np.bincount(labels, minlength=len(counted)) for labels in (t_label, p_label, *hits)], 1)

    lateness = np.full(len(t_start), -1)
    first = np.diff(t, prepend=-1) > 0
    lateness[t[first]] = cuts[first] - t_start[t[first]]
    return Segmental(edit, counts * counted[:, None], lateness[1:])
