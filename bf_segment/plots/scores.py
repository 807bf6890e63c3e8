"""Everything that an evaluation leaves in a folder."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bf_segment.files import write_text
from bf_segment.metrics.text import summary_text
from bf_segment.plots.confusion import confusion_figure
from bf_segment.plots.figures import save_figure
from bf_segment.plots.timelines import timeline_figure
from bf_segment.timeline.model import Timeline


def write_scores(summary: dict[str, Any], timelines: Mapping[str, tuple[Timeline, Timeline]], folder: Path) -> None:
    """`scores.txt`, `scores.json`, a confusion matrix a track and a timeline a recording."""
    mark = " (synthetic)" if summary.get("synthetic") else ""
    write_text(folder / "scores.txt", summary_text(summary) + "\n")
    write_text(folder / "scores.json", json.dumps(summary, ensure_ascii=False) + "\n")
    for name, track in summary["tracks"].items():
        suffix = "_" + re.sub(r"[^\w-]", "_", name) if len(summary["tracks"]) > 1 else ""
        save_figure(
            confusion_figure(track["classes"], track["confusion"], name + mark), folder / f"confusion{suffix}.png"
        )
    for name, (predicted, true) in timelines.items():
        figure = timeline_figure({"truth": true, "prediction": predicted}, name + mark)
        save_figure(figure, folder / "timelines" / f"{name}.png")
