"""Summaries as text tables."""

from collections.abc import Sequence
from typing import Any

from bf_segment.metrics.summary import HEADLINE

JOINT = {"joint_accuracy": "All tracks right", "majority_accuracy": "Commonest guess"}


def text_table(rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns, the first to the left.

    >>> print(text_table([["", "F1"], ["cut", 7.25], ["tie", None]]))
          F1
    cut  7.2
    tie    -
    """
    cells = [["-" if c is None else f"{c:.1f}" if isinstance(c, float) else str(c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if i else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    )


def lateness_line(summary: dict[str, Any]) -> str:
    if summary["lateness_median_frames"] is None:
        return "Transitions: none found."
    unit = "frames" if summary["lateness_median_s"] is None else "s"
    median, p90 = summary[f"lateness_median_{unit}"], summary[f"lateness_p90_{unit}"]
    return (
        f"Transitions are labelled {median:.2f} {unit} late (median), {p90:.2f} {unit} (90th percentile), "
        f"on top of any delay; {summary['missed_transitions']:.1f}% are missed."
    )


def summary_text(summary: dict[str, Any]) -> str:
    """The score table, its convention, and the scores of each class."""
    several, deviation = len(summary["tracks"]) > 1, summary.get("deviation")

    def overall(key: str) -> str:
        return f"{summary[key]:.1f}" + (f" ± {deviation[key]:.1f}" if deviation else "")

    rows: list[list[object]] = [["", *HEADLINE.values()]]
    rows += [[name, *(track[key] for key in HEADLINE)] for name, track in summary["tracks"].items() if several]
    rows.append(["mean of tracks" if several else next(iter(summary["tracks"])), *map(overall, HEADLINE)])
    how = "Mean ± deviation over" if deviation else "Counts pooled over"
    notes = [f"{title}: {overall(key)}" for key, title in JOINT.items() if summary.get(key) is not None]
    count, background = len(summary["recordings"]), ", ".join(summary["background"]) or "none"
    notes.append(f"{how} {count} recording{'s' * (count > 1)}; background: {background}.")
    if summary.get("synthetic"):
        notes.append("The data is synthetic, so these scores are a check and not a result.")
    parts = [text_table(rows), "\n".join([*notes, lateness_line(summary)])]
    for name, track in summary["tracks"].items():
        by_class = track.get("per_action") or track["per_class"]
        titles = [name if several else "Class", "Frames", "Precision", "Recall", "F1", "F1@50"]
        body = [[label, *scores.values()] for label, scores in by_class.items()]
        parts.append(text_table([titles[: len(body[0])], *body]))
    return "\n\n".join(parts)
