"""One picture of the totals: by label, over time if they are binned, and against the truth if it is known."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bf_segment.plots.figures import Color, class_colors, style
from bf_segment.plots.timelines import time_unit
from bf_segment.totals.agreement import Comparison
from bf_segment.totals.tables import Row

_TITLES = {"total_s": "Total time (seconds)", "bouts": "Bouts"}
_MAX_LABELS = 40
type Key = tuple[str, str]  # track and label


def _grouped(rows: Sequence[Row]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row["track"], row["label"]].append(row)
    return groups


def _by_label(
    panel: Any, groups: Mapping[Key, list[Row]], names: Mapping[Key, str], colors: Mapping[Key, Color]
) -> None:
    both = panel.subplots(1, 2, sharey=True)
    for axes, (measure, title) in zip(both, _TITLES.items(), strict=True):
        for place, key in enumerate(names):
            values = [row[measure] for row in groups[key]]
            axes.barh(place, np.mean(values), color=colors[key])
            if len(values) > 1:
                spread = np.linspace(-0.25, 0.25, len(values))
                axes.plot(values, place + spread, "o", color="black", markersize=2.5, alpha=0.55, clip_on=False)
        axes.set_xlabel(title)
    both[0].set_yticks(range(len(names)), list(names.values()))
    both[0].set_ylim(max(1, len(names)) - 0.5, -0.5)
    count = max(map(len, groups.values()), default=0)
    both[0].set_title(f"A dot for each of {count} recordings, and their mean" if count > 1 else "", loc="left")


def _over_time(panel: Any, binned: Sequence[Row], colors: Mapping[Key, Color]) -> None:
    groups, tracks = _grouped(binned), list(dict.fromkeys(track for track, _ in colors))
    end_s = max(row["bin_end_s"] for row in binned)
    title, per_unit = time_unit(int(end_s), 1)
    starts = np.unique([row["bin_start_s"] for row in binned])
    edges = np.append(starts, end_s) / per_unit
    by_track = dict(zip(tracks, panel.subplots(len(tracks), sharex=True, squeeze=False).ravel(), strict=True))
    stacked = dict.fromkeys(tracks, np.zeros(len(starts)))
    for (track, label), color in colors.items():
        rows = groups[track, label]
        index = np.searchsorted(starts, [row["bin_start_s"] for row in rows])
        summed = np.bincount(index, [row["share"] or 0 for row in rows], len(starts))
        above = stacked[track] + 100 * summed / np.maximum(1, np.bincount(index, minlength=len(starts)))
        by_track[track].stairs(above, edges, baseline=stacked[track], fill=True, color=color)
        by_track[track].set_ylabel(f"{track} (%)" if len(tracks) > 1 else "Share of the time (%)")
        stacked[track] = above
    by_track[tracks[0]].set_title("Over time, stacked: the mean of the recordings that last that long", loc="left")
    by_track[tracks[-1]].set(xlabel=title, xlim=(0, edges[-1] or 1))


def _against_truth(panel: Any, comparisons: Sequence[Comparison], colors: Mapping[Key, Color]) -> None:
    by_label = {label: color for (_, label), color in colors.items()}
    for axes, (measure, title) in zip(panel.subplots(1, 2), _TITLES.items(), strict=True):
        for comparison in comparisons:
            if comparison.measure == measure:
                color = by_label.get(comparison.label, "black")
                axes.plot(comparison.true, comparison.predicted, "o", color=color, markersize=4)
        axes.axline((0, 0), slope=1, color="black", linewidth=0.8, linestyle=":")
        axes.set(xlabel="True", ylabel="Predicted")
        axes.set_title(f"{title}; on the dotted line they agree", loc="left")


@style()
def totals_figure(totals: Sequence[Row], binned: Sequence[Row] = (), comparisons: Sequence[Comparison] = ()) -> Figure:
    """Of more than 40 labels, those with most time are drawn.

    Args:
        totals: From `total_rows`, without bins.
        binned: The same with bins.
        comparisons: From `agreement`.
    """
    groups = _grouped(totals)
    longest = sorted(groups, key=lambda key: -sum(row["total_s"] for row in groups[key]))[:_MAX_LABELS]
    tracks = len({track for track, _ in longest})
    several = tracks > 1
    names = {key: ": ".join(key) if several else key[1] for key in groups if key in longest}
    by_label = class_colors(label for _, label in names)
    colors = {key: by_label[key[1]] for key in names}

    heights = [1 + 0.26 * len(names), *[1.6 + 1.2 * tracks] * bool(binned), *[3.6] * bool(comparisons)]
    figure = Figure(figsize=(10, sum(heights)), layout="constrained")
    panels = iter(figure.subfigures(len(heights), squeeze=False, height_ratios=heights).ravel())
    _by_label(next(panels), groups, names, colors)
    if binned:
        _over_time(next(panels), binned, colors)
    if comparisons:
        _against_truth(next(panels), comparisons, colors)
    if binned or comparisons:
        handles = [Patch(color=color) for color in by_label.values()]
        figure.legend(handles, by_label, ncols=4, loc="upper center", bbox_to_anchor=(0.5, 0))
    return figure
