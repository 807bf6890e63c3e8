"""A study's figures."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from bf_segment.plots.figures import class_colors, style
from bf_segment.studies.analysis import Outcome, Study
from bf_segment.studies.tables import TABLE_1

Curves = Mapping[str, Mapping[tuple[float, float], Outcome]]
_MARKERS = "osD^vP*X"


def _delay_axis(axes: Any, study: Study, delays: Sequence[float]) -> None:
    """Logarithmic, but with a place for no delay at all."""
    positive = [delay for delay in delays if 0 < delay < math.inf] or [1]
    low, high = math.floor(math.log2(min(positive))), math.ceil(math.log2(max(positive)))
    axes.set_xscale("symlog", base=2, linthresh=2.0**low, linscale=0.6)
    axes.set_xticks([0, *(2.0**power for power in range(low, high + 1, 1 + (high - low) // 8))])
    axes.set_xlim(-0.25 * 2.0**low, 1.25 * max(positive))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("Delay (seconds)" if study.fps else "Delay (frames)")
    axes.grid(alpha=0.25)


def _lines(axes: Any, study: Study, points: Mapping[str, list[tuple[float, float]]]) -> None:
    colors = class_colors(study.methods)
    for method, own in points.items():
        if finite := [point for point in own if point[0] < math.inf]:
            marker = _MARKERS[study.methods.index(method) % len(_MARKERS)]
            axes.plot(*zip(*finite, strict=True), marker=marker, markersize=5, color=colors[method], label=method)
    _delay_axis(axes, study, [x for own in points.values() for x, _ in own])


def _title(study: Study, text: str) -> str:
    return text + " (synthetic)" * study.stored["data"]["synthetic"]


@style()
def curve_figure(study: Study, curves: Curves, keys: Sequence[str]) -> Figure:
    """Score against delay, a panel a metric."""
    columns = min(3, len(keys))
    rows, offline = -(-len(keys) // columns), study.offline()
    figure = Figure(figsize=(11, 3.1 * rows + 0.5) if columns > 1 else (7.5, 3.8), layout="constrained")
    for index, key in enumerate(keys, 1):
        axes = figure.add_subplot(rows, columns, index)
        _lines(
            axes, study, {method: [(o.delay_s, o.mean(key)) for o in own.values()] for method, own in curves.items()}
        )
        axes.axhline(offline.mean(key), color="black", linestyle=":", label=f"best {study.yardstick}")
        axes.set_ylabel(_title(study, f"{TABLE_1[key]} on test"))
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
        axes.set(title=_title(study, title), ylabel="Ratio of F1@50")
        if axes.get_legend_handles_labels()[0]:
            axes.legend()
    return figure


@style()
def importance_figure(study: Study, method: str, importance: Mapping[str, Mapping[str, Any]]) -> Figure:
    figure = Figure(figsize=(11, 2.7), layout="constrained")
    bars, *panels = figure.subplots(1, len(importance) + 1)
    for axes in panels[1:]:
        axes.sharey(panels[0])
    bars.barh(list(importance)[::-1], [100 * own["share"] for own in importance.values()][::-1])
    bars.set(xlabel="Importance (%)", title=_title(study, method))
    for axes, (key, own) in zip(panels, importance.items(), strict=True):
        levels, means = zip(*own["marginal"], strict=True)
        if key == "delay":
            axes.plot(levels, means, "o", markersize=3)
            _delay_axis(axes, study, levels)
            axes.set_xticks(axes.get_xticks()[::2])
        else:
            shown = range(0, len(levels), 1 + len(levels) // 9)
            axes.plot(means, marker="o")
            axes.set_xticks(shown, [str(levels[index]) for index in shown])
            axes.set_xlabel(key)
    panels[0].set_ylabel("Mean F1@50 on validation")
    return figure
