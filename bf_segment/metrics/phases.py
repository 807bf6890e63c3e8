"""Precision, recall and Jaccard for each phase, under the conventions of papers on surgical phases."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bf_segment.errors import InputError
from bf_segment.metrics.recording import paired_tracks
from bf_segment.timeline.model import UNLABELLED, Timeline, Track, natural_order, runs

RELAXED_S = 10
_FAR = 3  # more places from the true phase than the script ever forgives
MEASURES = "precision", "recall", "jaccard"
CONVENTIONS = {
    "strict": "strict",
    "relaxed": "relaxed, to the true neighbour",
    "script": "relaxed, M2CAI script as published",
    "script_mended": "relaxed, M2CAI script mended",
}
CHOLEC80 = (
    "Preparation",
    "CalotTriangleDissection",
    "ClippingCutting",
    "GallbladderDissection",
    "GallbladderPackaging",
    "CleaningCoagulation",
    "GallbladderRetraction",
)
M2CAI16 = ("TrocarPlacement", *CHOLEC80)

type Row = dict[str, Any]  # one recording's `accuracy`, and `phases` with the `MEASURES` of each


def _to_neighbours(guess: np.ndarray, truth: np.ndarray, margin: int) -> np.ndarray:
    """The prediction, put right where it gives the true phase on the other side of a boundary close by."""
    mended = guess.copy()
    for start, end, label in zip(*runs(truth), strict=True):
        reach = min(margin, end - start)
        for near, neighbour in (slice(start, start + reach), start - 1), (slice(end - reach, end), end):
            if 0 <= neighbour < len(truth):
                mended[near][guess[near] == truth[neighbour]] = label
    return mended


def _right_by_script(guess: np.ndarray, truth: np.ndarray, margin: int, phases: int, mended: bool) -> np.ndarray:
    """Which frames the script of the M2CAI 2016 challenge accepts. Labels are places in the phases' order.

    It accepts the phase before at a segment's start, and means to accept the phase after at its end. In the
    last phases, whose order varies, it accepts a phase two places away as well.
    """
    ahead = np.where((guess == UNLABELLED) | (guess >= phases), _FAR, guess - truth)
    right = ahead == 0
    for start, end, label in zip(*runs(truth), strict=True):
        reach, from_last = min(margin, end - start), phases - label
        varies = phases in (len(CHOLEC80), len(M2CAI16))
        back, forward = (2 if varies and from_last <= last else 1 for last in (2, 4))
        head, tail = slice(start, start + reach), slice(end - reach, end)
        right[head] |= (-back <= ahead[head]) & (ahead[head] < 0)
        # As published, what it finds at the end is applied to the same places counted from the start.
        right[tail if mended else head] |= (ahead[tail] > 0) & (ahead[tail] <= forward)
    return right


def _row(guess: np.ndarray, truth: np.ndarray, right: np.ndarray, classes: Sequence[str]) -> Row:
    """A phase's hits are the accepted frames that either side gives it. Under the script they can outnumber both."""
    phases = {}
    for label in np.unique(truth):
        predicted, true = guess == label, truth == label
        either = predicted | true
        hits, totals = int((right & either).sum()), [int(frames.sum()) for frames in (predicted, true, either)]
        phases[classes[label]] = [100 * hits / max(total, hits) if total or hits else None for total in totals]
    return {"accuracy": 100 * float(right.mean()), "phases": phases}


def _rows(predicted: Track, true: Track, fps: float | None, order: Sequence[str] | None) -> dict[str, Row]:
    classes = tuple(dict.fromkeys([*(order or ()), *true.classes, *predicted.classes]))
    guess, truth = (track.recode(classes).labels[true.labels != UNLABELLED] for track in (predicted, true))
    rows = {"strict": _row(guess, truth, guess == truth, classes)}
    if fps is None:
        return rows
    margin = round(RELAXED_S * fps)
    relaxed = _to_neighbours(guess, truth, margin)
    rows["relaxed"] = _row(relaxed, truth, relaxed == truth, classes)
    if order:
        for key, mended in ("script", False), ("script_mended", True):
            rows[key] = _row(guess, truth, _right_by_script(guess, truth, margin, len(order), mended), classes)
    return rows


def _look_like_phases(truths: Sequence[Track], fps: float | None) -> bool:
    """Three or more classes, most of which come once in a recording and last well beyond the relaxed margin."""
    lengths, classes = [], 0
    for truth in truths:
        starts, ends, labels = runs(truth.labels[truth.labels != UNLABELLED])
        lengths += (ends - starts).tolist()
        classes += len(set(labels.tolist()))
    few_returns = classes >= 3 * len(truths) and len(lengths) <= 2 * classes
    return bool(fps and few_returns and np.median(lengths) >= 3 * RELAXED_S * fps)


def _mean_and_deviation(values: Iterable[float | None]) -> tuple[float | None, float | None]:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None, float(np.std(known, ddof=1)) if len(known) > 1 else None


def average_phases(rows: Sequence[Row], order: Sequence[str] | None = None) -> dict[str, Any]:
    """Each phase's mean over the recordings that have it, then the mean and deviation over phases."""
    by_phase = defaultdict(list)
    for row in rows:
        for phase, values in row["phases"].items():
            by_phase[phase].append(values)
    per_phase = {
        phase: {key: _mean_and_deviation(row[i] for row in by_phase[phase])[0] for i, key in enumerate(MEASURES)}
        for phase in order or sorted(by_phase, key=natural_order)
        if phase in by_phase
    }
    overall = {"accuracy": _mean_and_deviation(row["accuracy"] for row in rows)}
    overall |= {key: _mean_and_deviation(scores[key] for scores in per_phase.values()) for key in MEASURES}
    return {key: mean for key, (mean, _) in overall.items()} | {
        "deviation": {key: deviation for key, (_, deviation) in overall.items()},
        "per_phase": per_phase,
        "recordings": list(rows),
    }


def phase_scores(
    pairs: Mapping[str, tuple[Timeline, Timeline]], order: Sequence[str] | None = None
) -> dict[str, dict[str, Any]]:
    """Phase scores by track and convention, for the tracks to which they apply. docs/metrics.md has the rules.

    Args:
        pairs: Prediction and truth by recording.
        order: The phases in their usual order, which the M2CAI script needs. Those of Cholec80 and M2CAI16 are
            known by their names. None scores only the tracks that look like phases; an empty order scores all.
    """
    by_track = defaultdict(list)
    for name, (predicted, true) in pairs.items():
        for key, (guess, truth) in paired_tracks(predicted, true, name).items():
            if not truth.joint and (truth.labels != UNLABELLED).any():
                by_track[key].append((guess, truth))
    fps = next((timeline.fps for pair in pairs.values() for timeline in reversed(pair) if timeline.fps), None)
    found, unlisted = {}, set()
    for key, tracks in by_track.items():
        present = {truth.classes[label] for _, truth in tracks for label in np.unique(truth.labels) if label >= 0}
        listed = next((names for names in ([order] if order else [CHOLEC80, M2CAI16]) if present <= {*names}), None)
        if order and not listed:
            unlisted |= present - {*order}
        elif listed or order is not None or _look_like_phases([truth for _, truth in tracks], fps):
            rows = [_rows(guess, truth, fps, listed) for guess, truth in tracks]
            found[key] = {name: average_phases([row[name] for row in rows], listed) for name in rows[0]}
    if unlisted and not found:
        raise InputError(f"the order of phases lacks '{min(unlisted)}', which the truth has")
    if order and len({*order}) < len(order):
        raise InputError("the order of phases names one of them twice")
    return found
