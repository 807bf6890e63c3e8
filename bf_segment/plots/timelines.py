"""Timelines as coloured lanes: for each track, truth above prediction."""

from collections.abc import Mapping

from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bf_segment.plots.figures import class_colors, style
from bf_segment.timeline.model import Timeline, Track, natural_order


def _stacked(track: Track) -> list[tuple[int, int, str, int]]:
    """Each action with the first row of its lane that is free, for actions that run at once."""
    ends: list[int] = []
    placed = []
    for start, end, label in track.spans():
        row = next((row for row, busy in enumerate(ends) if busy <= start), len(ends))
        ends[row : row + 1] = [end]
        placed.append((start, end, label, row))
    return placed


@style()
def timeline_figure(timelines: Mapping[str, Timeline], title: str = "") -> Figure:
    """`timelines` maps a caption, such as 'truth', to what is drawn under it."""
    first = next(iter(timelines.values()))
    lanes = [
        (f"{name}: {caption}" if len(first.tracks) > 1 else caption, timeline.tracks.get(name) or timeline.track)
        for name in first.tracks
        for caption, timeline in timelines.items()
    ]
    frames, fps = (max(1, *map(len, timelines.values())), next(filter(None, (t.fps for t in timelines.values())), None))
    units = [("hours", 3600), ("minutes", 60), ("seconds", 1)]
    unit, per_unit = next(((u, s * fps) for u, s in units if frames / fps >= 5 * s or s == 1)) if fps else ("frames", 1)
    placed = [_stacked(track) for _, track in lanes]
    known = {action for _, track in lanes for label in range(len(track.classes)) for action in track.actions(label)}
    colors = class_colors(sorted(known, key=natural_order))

    figure = Figure(figsize=(11, 0.6 + 0.45 * len(lanes)))
    axes = figure.add_subplot()
    for lane, spans in enumerate(placed):
        height = 0.8 / (1 + max((row for *_, row in spans), default=0))
        boxes = [
            [
                (x / per_unit, lane - 0.4 + y * height)
                for x, y in ((start, row), (end, row), (end, row + 1), (start, row + 1))
            ]
            for start, end, _, row in spans
        ]
        axes.add_collection(PolyCollection(boxes, facecolors=[colors[span[2]] for span in spans], linewidths=0))
    axes.set(xlim=(0, frames / per_unit), ylim=(len(lanes) - 0.5, -0.5), xlabel=f"Time ({unit})" if fps else "Frame")
    axes.set_yticks(range(len(lanes)), [caption for caption, _ in lanes])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set_title(title, loc="left")
    drawn = {span[2] for spans in placed for span in spans}
    if shown := [name for name in colors if name in drawn]:
        columns = min(len(shown), max(2, 130 // (8 + max(map(len, shown)))))
        below = -0.45 / (figure.get_figheight() * 0.77)
        handles = [Patch(color=colors[name]) for name in shown]
        axes.legend(handles, shown, ncols=columns, loc="upper center", bbox_to_anchor=(0.5, below))
    return figure
