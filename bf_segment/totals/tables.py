"""Tidy tables of bouts: a row for each combination, with zeros where nothing happened."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise, product
from typing import Any

import numpy as np

from bf_segment.errors import InputError
from bf_segment.timeline.model import NO_ACTION, natural_order
from bf_segment.totals.bouts import TOUCHING_S, Bouts

type Row = dict[str, Any]

MAX_ROWS = 1_000_000  # a spreadsheet holds few more
MEASURES = "bouts", "total_s", "share", "mean_bout_s", "median_bout_s", "latency_s"
TOTAL_COLUMNS = ["recording", "track", "label", *MEASURES, "recording_s"]
BINNED_COLUMNS = ["recording", "track", "label", "bin_start_s", "bin_end_s", *MEASURES]
TRANSITION_COLUMNS = ["recording", "track", "from", "to", "count", "share"]
_NO_SPANS = np.empty((0, 2))


def rounded(value: float) -> float:
    return round(float(value), 6)


def _labels_by_track(recordings: Mapping[str, Bouts], points: bool = True) -> dict[str, list[str]]:
    """Every label that any recording has, track by track."""
    found: dict[str, set[str]] = {}
    for bouts in recordings.values():
        for track, by_label in (bouts.labels if points else bouts.spans).items():
            found.setdefault(track, set()).update(by_label)
    return {track: sorted(found[track], key=natural_order) for track in found}


def _refuse_too_many(rows: float, remedy: str) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"the table would have over {MAX_ROWS:,} rows; {remedy}")


def _measures(spans: np.ndarray, points: list[float], edges: np.ndarray) -> Iterator[Row]:
    """A row for each bin. A bout counts where it starts, and its time is shared among the bins that it covers."""
    starts, lengths = spans[:, 0], spans[:, 1] - spans[:, 0]
    elapsed = np.concatenate([[0], np.cumsum(lengths)])
    elapsed_at_ends = np.column_stack([elapsed[:-1], elapsed[1:]])
    totals = np.diff(np.interp(edges, spans.ravel(), elapsed_at_ends.ravel()) if len(spans) else 0 * edges)
    cuts, onsets = edges[1:-1] - TOUCHING_S, np.sort([*starts, *points])
    lengths_by_bin = np.split(lengths, np.searchsorted(starts, cuts))
    onsets_by_bin = np.split(onsets, np.searchsorted(onsets, cuts))
    for (start, end), total, lasted, began in zip(pairwise(edges), totals, lengths_by_bin, onsets_by_bin, strict=True):
        yield {
            "bin_start_s": rounded(start),
            "bin_end_s": rounded(end),
            "bouts": len(began),
            "total_s": rounded(total),
            "share": rounded(total / (end - start)) if end > start else None,
            "mean_bout_s": rounded(lasted.mean()) if len(lasted) else None,
            "median_bout_s": rounded(np.median(lasted)) if len(lasted) else None,
            "latency_s": rounded(max(0, began[0] - start)) if len(began) else None,
        }


def total_rows(recordings: Mapping[str, Bouts], bin_s: float | None = None) -> list[Row]:
    """A row for each recording, track and label, and with `bin_s` for each bin of that many seconds.

    >>> bouts = Bouts(10, {"action": {"groom": np.array([[2, 3], [5, 8]])}})
    >>> [total_rows({"mouse": bouts})[0][key] for key in ("bouts", "total_s", "share", "latency_s")]
    [2, 4.0, 0.4, 2.0]
    """
    labels = _labels_by_track(recordings)
    bins = sum(bouts.length_s / bin_s + 1 for bouts in recordings.values()) if bin_s else len(recordings)
    _refuse_too_many(bins * sum(map(len, labels.values())), "take longer bins, or fewer recordings at a time")
    rows = []
    for name, bouts in recordings.items():
        count = max(1, math.ceil((bouts.length_s - TOUCHING_S) / bin_s)) if bin_s else 1
        edges = np.append(np.arange(count) * (bin_s or 0), bouts.length_s).astype(float)
        for track in bouts.labels:  # zeros for a subject who is not in this recording would be made up
            for label in labels[track]:
                spans = bouts.spans.get(track, {}).get(label, _NO_SPANS)
                titles = {"recording": name, "track": track, "label": label, "recording_s": rounded(bouts.length_s)}
                rows += [titles | row for row in _measures(spans, bouts.points.get(track, {}).get(label, []), edges)]
    return [{column: row[column] for column in (BINNED_COLUMNS if bin_s else TOTAL_COLUMNS)} for row in rows]


def transition_rows(recordings: Mapping[str, Bouts]) -> list[Row]:
    """How often a bout of one label is the next to start after a bout of another, and its share of those after it.

    Time in which nothing is under way is passed over, so a label can follow itself. Point events take no part.
    """
    labels = {
        track: [label for label in found if label != NO_ACTION]
        for track, found in _labels_by_track(recordings, points=False).items()
    }
    _refuse_too_many(len(recordings) * sum(len(found) ** 2 for found in labels.values()), "take fewer recordings")
    rows = []
    tracks = [(name, track, spans) for name, bouts in recordings.items() for track, spans in bouts.spans.items()]
    for name, track, spans in tracks:
        found = labels[track]
        onsets = sorted((start, label) for label in found for start, _ in spans.get(label, _NO_SPANS).tolist())
        order = [label for _, label in onsets]
        counts, leaving = Counter(pairwise(order)), Counter(order[:-1])
        for before, after in product(found, found):
            share = rounded(counts[before, after] / leaving[before]) if leaving[before] else None
            values = name, track, before, after, counts[before, after], share
            rows.append(dict(zip(TRANSITION_COLUMNS, values, strict=True)))
    return rows
