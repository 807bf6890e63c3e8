"""Timelines as coloured lanes: for each track, truth above prediction."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, StepPatch

from bf_segment.plots.figures import Color, class_colors, style
from bf_segment.timeline.model import Timeline, Track, natural_order

_CONFIDENCE_POINTS = 1500
_LANE_INCHES, _ABOVE_INCHES, _BELOW_INCHES = 0.36, 0.3, 0.48


def action_colors(timelines: Iterable[Timeline]) -> dict[str, Color]:
    """A colour for each action that any of these timelines knows."""
    tracks = [track for timeline in timelines for track in timeline.tracks.values()]
    known = {action for track in tracks for label in range(len(track.classes)) for action in track.actions(label)}
    return class_colors(sorted(known, key=natural_order))


def time_unit(frames: int, fps: float | None) -> tuple[str, float]:
    """The title of a time axis that suits this length, and the frames in one of its units."""
    if not fps:
        return "Frame", 1
    for unit, seconds in ("hours", 3600), ("minutes", 60):
        if frames / fps >= 5 * seconds:
            return f"Time ({unit})", seconds * fps
    return "Time (seconds)", fps


def _stacked(track: Track) -> list[tuple[int, int, str, int]]:
    """Each action with the first row of its lane that is free, for actions that run at once."""
    ends: list[int] = []
    placed = []
    for start, end, label in track.spans():
        row = next((row for row, busy in enumerate(ends) if busy <= start), len(ends))
        ends[row : row + 1] = [end]
        placed.append((start, end, label, row))
    return placed


def _lanes(timelines: Mapping[str, Timeline]) -> list[tuple[str, Track | np.ndarray]]:
    """Captions with their tracks, and under a prediction its confidence."""
    names = next(iter(timelines.values())).tracks
    lanes: list[tuple[str, Track | np.ndarray]] = []
    for name in names:
        prefix = f"{name}: " if len(names) > 1 else ""
        for caption, timeline in timelines.items():
            track = timeline.tracks.get(name) or timeline.track
            lanes.append((prefix + caption, track))
            if (confidence := track.confidence) is not None and len(confidence):
                lanes.append((f"{prefix}confidence", confidence))
    return lanes


def _draw_confidence(axes: Any, lane: int, confidence: np.ndarray, per_unit: float) -> None:
    edges = np.unique(np.linspace(0, len(confidence), _CONFIDENCE_POINTS).astype(int))
    means = np.add.reduceat(np.nan_to_num(confidence), edges[:-1]) / np.diff(edges)
    axes.axhspan(lane - 0.4, lane + 0.4, color="0.95", linewidth=0, zorder=0)
    stairs = StepPatch(lane + 0.4 - 0.8 * means, edges / per_unit, baseline=lane + 0.4, facecolor="0.55", linewidth=0)
    stairs.set_in_layout(False)
    axes.add_artist(stairs)  # `axes.stairs` would go through every step in Python, for limits that are set anyway


def _draw_actions(axes: Any, lane: int, track: Track, per_unit: float, colors: Mapping[str, Color]) -> set[str]:
    spans = _stacked(track)
    height = 0.8 / (1 + max((row for *_, row in spans), default=0))
    boxes = []
    for start, end, _, row in spans:
        left, right, top = start / per_unit, end / per_unit, lane - 0.4 + row * height
        boxes.append([(left, top), (right, top), (right, top + height), (left, top + height)])
    actions = [action for _, _, action, _ in spans]
    axes.add_collection(PolyCollection(boxes, facecolors=[colors[action] for action in actions], linewidths=0))
    return set(actions)


@style()
def timelines_figure(panels: Mapping[str, Mapping[str, Timeline]], colors: Mapping[str, Color] | None = None) -> Figure:
    """Recordings one below another, with one legend. Each title maps to timelines as `timeline_figure` takes them."""
    colors = colors or action_colors(timeline for panel in panels.values() for timeline in panel.values())
    lanes = {title: _lanes(panel) for title, panel in panels.items()}
    counts = [len(of_panel) for of_panel in lanes.values()]
    height = _LANE_INCHES * sum(counts) + (_ABOVE_INCHES + _BELOW_INCHES) * len(panels)
    figure = Figure(figsize=(11, height))
    # Margins are set by hand, since a layout engine would draw each of many pictures once more.
    between = (_ABOVE_INCHES + _BELOW_INCHES) / (_LANE_INCHES * float(np.mean(counts)))
    figure.subplots_adjust(0.1, _BELOW_INCHES / height, 0.99, 1 - _ABOVE_INCHES / height, hspace=between)
    drawn: set[str] = set()
    for (axes,), (title, panel) in zip(
        figure.subplots(len(panels), squeeze=False, height_ratios=counts), panels.items(), strict=True
    ):
        frames = max(1, *map(len, panel.values()))
        axis_title, per_unit = time_unit(frames, next((t.fps for t in panel.values() if t.fps), None))
        for lane, (_, content) in enumerate(lanes[title]):
            if isinstance(content, Track):
                drawn |= _draw_actions(axes, lane, content, per_unit, colors)
            else:
                _draw_confidence(axes, lane, content, per_unit)
        axes.set(xlim=(0, frames / per_unit), ylim=(len(lanes[title]) - 0.5, -0.5), xlabel=axis_title)
        axes.set_yticks(range(len(lanes[title])), [caption for caption, _ in lanes[title]])
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.set_title(title, loc="left")
    if shown := [name for name in colors if name in drawn]:
        columns = min(len(shown), max(2, 130 // (8 + max(map(len, shown)))))
        handles = [Patch(color=colors[name]) for name in shown]
        figure.legend(handles, shown, ncols=columns, loc="upper center", bbox_to_anchor=(0.5, 0))
    return figure


def timeline_figure(
    timelines: Mapping[str, Timeline], title: str = "", colors: Mapping[str, Color] | None = None
) -> Figure:
    """`timelines` maps a caption, such as 'truth', to what is drawn beside it."""
    return timelines_figure({title: timelines}, colors)
