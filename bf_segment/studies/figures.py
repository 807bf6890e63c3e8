"""A study's figures."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from bf_segment.plots.delay import delay_axis
from bf_segment.plots.figures import class_colors, style
from bf_segment.studies.analysis import Outcome, Study
from bf_segment.studies.tables import TABLE_1

type Curves = Mapping[str, Mapping[tuple[float, float], Outcome]]
_MARKERS = "osD^vP*X"


def _lines(axes: Any, study: Study, points: Mapping[str, list[tuple[float, float]]]) -> None:
    colors = class_colors(study.methods)
    for method, line in points.items():
        if finite := [point for point in line if point[0] < math.inf]:
            marker = _MARKERS[study.methods.index(method) % len(_MARKERS)]
            axes.plot(*zip(*finite, strict=True), marker=marker, markersize=5, color=colors[method], label=method)
    delay_axis(axes, [delay for line in points.values() for delay, _ in line], bool(study.fps))


def _interval_bars(axes: Any, study: Study, curves: Curves, key: str) -> None:
    colors = class_colors(study.methods)
    for method, curve in curves.items():
        for outcome in curve.values():
            if outcome.delay_s < math.inf:
                interval = study.interval(outcome.values(key))
                axes.plot([outcome.delay_s] * 2, interval, marker="_", linewidth=1, alpha=0.5, color=colors[method])


def titled(study: Study, text: str) -> str:
    """A title, marked if the data is synthetic."""
    return text + " (synthetic)" * study.stored["data"]["synthetic"]


@style()
def curve_figure(study: Study, curves: Curves, keys: Sequence[str]) -> Figure:
    """Score against delay, a panel a metric, with 95% intervals."""
    columns = min(3, len(keys))
    rows, offline = -(-len(keys) // columns), study.offline()
    figure = Figure(figsize=(11, 3.1 * rows + 0.5) if columns > 1 else (7.5, 3.8), layout="constrained")
    for index, key in enumerate(keys, 1):
        axes = figure.add_subplot(rows, columns, index)
        _lines(
            axes,
            study,
            {method: [(o.delay_s, o.mean(key)) for o in curve.values()] for method, curve in curves.items()},
        )
        _interval_bars(axes, study, curves, key)
        axes.axhspan(*study.interval(offline.values(key)), color="black", alpha=0.05, linewidth=0)
        axes.axhline(offline.mean(key), color="black", linestyle=":", label=f"best {study.yardstick}")
        axes.set_ylabel(titled(study, f"{TABLE_1[key]} on test"))
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=min(5 if columns > 1 else 4, len(labels)))
    return figure


@style()
def ratio_figure(study: Study, ratios: Mapping[str, Mapping[str, list[tuple[float, float]]]]) -> Figure:
    figure = Figure(figsize=(5.5 * len(ratios), 3.6), layout="constrained")
    for index, (title, points) in enumerate(ratios.items(), 1):
        axes = figure.add_subplot(1, len(ratios), index)
        _lines(axes, study, points)
        axes.axhline(1, color="black", linestyle=":")
        axes.set(title=titled(study, title), ylabel="Ratio of F1@50")
        if axes.get_legend_handles_labels()[0]:
            axes.legend()
    return figure


@style()
def importance_figure(study: Study, method: str, importance: Mapping[str, Mapping[str, Any]]) -> Figure:
    figure = Figure(figsize=(11, 2.7), layout="constrained")
    bars, *panels = figure.subplots(1, len(importance) + 1)
    for axes in panels[1:]:
        axes.sharey(panels[0])
    bars.barh(list(importance)[::-1], [100 * setting["share"] for setting in importance.values()][::-1])
    bars.set(xlabel="Importance (%)", title=titled(study, method))
    for axes, (key, setting) in zip(panels, importance.items(), strict=True):
        levels, means = zip(*setting["marginal"], strict=True)
        if key == "delay":
            axes.plot(levels, means, "o", markersize=3)
            delay_axis(axes, levels, bool(study.fps))
            axes.set_xticks(axes.get_xticks()[::2])
        else:
            shown = range(0, len(levels), 1 + len(levels) // 9)
            axes.plot(means, marker="o")
            axes.set_xticks(shown, [str(levels[index]) for index in shown])
            axes.set_xlabel(key)
    panels[0].set_ylabel("Mean F1@50 on validation")
    return figure
