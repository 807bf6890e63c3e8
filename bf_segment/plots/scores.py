"""Everything that an evaluation leaves in a folder."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bf_segment.files import write_text
from bf_segment.metrics.summary import worst_recordings
from bf_segment.metrics.text import summary_text
from bf_segment.ownership import is_ours, writing
from bf_segment.plots.confusion import confusion_figure
from bf_segment.plots.delay import ladder_figure
from bf_segment.plots.figures import save_figure
from bf_segment.plots.timelines import action_colors, timeline_figure, timelines_figure
from bf_segment.timeline.model import Timeline

type Pairs = Mapping[str, tuple[Timeline, Timeline]]
_PICTURES = "confusion*.png", "delay.png", "worst.png", "timelines/*.png"


def _lanes(pair: tuple[Timeline, Timeline]) -> dict[str, Timeline]:
    return {"truth": pair[1], "prediction": pair[0]}


def _title(name: str, scores: Mapping[str, Any] | None, mark: str) -> str:
    return name + mark + (f": accuracy {scores['accuracy']:.1f}, F1@50 {scores['f1_50']:.1f}" if scores else "")


def worst_figure(timelines: Pairs, scores: Mapping[str, Mapping[str, Any]], mark: str = "") -> Figure:
    """The worst of these recordings, each under its name and scores."""
    worst = worst_recordings({name: row for name, row in scores.items() if name in timelines})
    colors = action_colors(timeline for pair in timelines.values() for timeline in pair)
    return timelines_figure({_title(name, scores[name], mark): _lanes(timelines[name]) for name in worst}, colors)


def _pictures(summary: Mapping[str, Any], timelines: Pairs) -> dict[str, Callable[[], Figure]]:
    mark = " (synthetic)" if summary.get("synthetic") else ""
    pictures: dict[str, Callable[[], Figure]] = {}
    for number, (name, track) in enumerate(summary["tracks"].items(), 1):
        stem = "confusion_" + re.sub(r"[^\w-]", "_", name) if len(summary["tracks"]) > 1 else "confusion"
        stem += f"_{number}" if f"{stem}.png".casefold() in map(str.casefold, pictures) else ""
        pictures[f"{stem}.png"] = partial(confusion_figure, track["classes"], track["confusion"], name + mark)
    if len(summary.get("ladder") or ()) > 1:
        pictures["delay.png"] = partial(ladder_figure, {"model": summary["ladder"]}, f"What delay buys{mark}")
    if len(timelines.keys() & summary["recordings"]) > 1:
        pictures["worst.png"] = partial(worst_figure, timelines, summary["recordings"], mark)
    colors = action_colors(timeline for pair in timelines.values() for timeline in pair)
    for name, pair in timelines.items():
        title, stem = _title(name, summary["recordings"].get(name), mark), re.sub(r"[/\\]", "_", name)
        pictures[f"timelines/{stem}.png"] = partial(timeline_figure, _lanes(pair), title, colors)
    return pictures


def write_scores(summary: dict[str, Any], timelines: Pairs, folder: Path, overwrite: bool = False) -> None:
    """Write `scores.txt`, `scores.json` and the pictures that explain them.

    Those are a confusion matrix for each track, a timeline for each recording, the worst recordings together,
    and score against delay. Pictures that an earlier call wrote and this one does not are removed.

    Args:
        summary: From `summarize`, with any of its optional keys.
        timelines: Prediction and truth by recording.
        folder: Where to write.
        overwrite: Also replace files that are the user's, or that the user has changed.
    """
    texts = {"scores.txt": summary_text(summary), "scores.json": json.dumps(summary, ensure_ascii=False)}
    pictures = _pictures(summary, timelines)
    targets = {folder / name for name in (*texts, *pictures)}
    with writing(sorted(targets), overwrite=overwrite):
        for name, text in texts.items():
            write_text(folder / name, text + "\n")
        for name, draw in pictures.items():
            save_figure(draw(), folder / name)
    for path in {path for pattern in _PICTURES for path in folder.glob(pattern)} - targets:
        if is_ours(path):
            path.unlink()
