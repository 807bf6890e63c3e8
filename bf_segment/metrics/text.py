"""Summaries as text tables."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bf_segment.metrics.phases import CONVENTIONS, MEASURES, RELAXED_S
from bf_segment.metrics.summary import HEADLINE, JOINT, worst_recordings

type Summary = Mapping[str, Any]
type Rows = list[list[Any]]

BASELINES = {"window_trees": "window trees", "commonest": "commonest guess"}


def _width(text: str) -> int:
    """Columns of a terminal, in which a Chinese character takes two."""
    return len(text) + sum(unicodedata.east_asian_width(character) in "WF" for character in text)


def cell_text(value: object) -> str:
    return "-" if value is None else f"{value:.1f}" if isinstance(value, float) else str(value)


def text_table(rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns, the first to the left.

    >>> print(text_table([["", "F1"], ["cut", 7.25], ["tie", None]]))
          F1
    cut  7.2
    tie    -
    """
    cells = [[cell_text(value) for value in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def line(row: list[str]) -> str:
        padding = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        return "  ".join([row[0] + padding[0], *map(str.__add__, padding[1:], row[1:])]).rstrip()

    return "\n".join(map(line, cells))


def lateness_line(summary: Summary) -> str:
    if summary["lateness_median_frames"] is None:
        return "Transitions: none found."
    unit = "frames" if summary["lateness_median_s"] is None else "s"
    median, p90 = summary[f"lateness_median_{unit}"], summary[f"lateness_p90_{unit}"]
    return (
        f"Transitions are labelled {median:.2f} {unit} late (median), {p90:.2f} {unit} (90th percentile), "
        f"on top of any delay; {summary['missed_transitions']:.1f}% are missed."
    )


def delay_name(rung: Summary) -> str:
    """A rung's delay in seconds, or in frames if the data has no rate."""
    if rung["delay_frames"] is None:
        return "offline"
    return f"{rung['delay_frames']} frames" if rung.get("delay_s") is None else f"{rung['delay_s']:.3g} s"


def comparison_rows(summary: Summary) -> dict[str, Summary]:
    """What the model's scores are to be read against, by title: its own from a cold start, and the baselines'."""
    rows = {}
    if cold := summary.get("cold_start"):
        rows["from a cold start"] = cold
    baselines = summary.get("baselines") or {}
    return rows | {title: baselines[key] for key, title in BASELINES.items() if baselines.get(key)}


def headline_table(title: str, scores: Mapping[str, Summary]) -> Rows:
    """A row for each set of headline scores, with all tracks at once where they have that."""
    columns = dict(HEADLINE)
    if any("joint_accuracy" in row for row in scores.values()):
        columns["joint_accuracy"] = JOINT["joint_accuracy"]
    return [[title, *columns.values()], *([name, *map(row.get, columns)] for name, row in scores.items())]


def ladder_table(ladder: Sequence[Summary]) -> Rows:
    return headline_table("Delay", {delay_name(rung): rung for rung in ladder})


def class_table(title: str, track: Summary) -> Rows:
    """Each class's scores, or in a track of overlapping actions each action's."""
    body = [[label, *scores.values()] for label, scores in (track.get("per_action") or track["per_class"]).items()]
    return [[title, "Frames", "Precision", "Recall", "F1", "F1@50"][: len(body[0])], *body]


def confusions_line(track: Summary, count: int = 3) -> str:
    """The mistakes that cost most frames, or nothing if there are none."""
    errors = np.array(track["confusion"])
    np.fill_diagonal(errors, 0)
    names = [*(f"'{name}'" for name in track["classes"]), "no label"]
    largest = zip(*np.unravel_index(np.argsort(-errors, axis=None, kind="stable")[:count], errors.shape), strict=True)
    found = [f"{names[i]} taken for {names[j]} {errors[i, j] / errors.sum():.0%}" for i, j in largest if errors[i, j]]
    return f"Of the wrong frames: {', '.join(found)}." if found else ""


PHASES_NOTE = (
    "Each phase is averaged over the recordings that have it, and ± is over phases (for accuracy, recordings). "
    f"Relaxed scores forgive {RELAXED_S} s at boundaries, and compare only with those of the same convention."
)


def phase_tables(title: str, conventions: Summary) -> list[Rows]:
    """The overall scores under each convention, and each phase's: strict, and relaxed as papers report them."""
    keys = "accuracy", *MEASURES
    overall: Rows = [[title, *map(str.capitalize, keys)]]
    for name, scores in conventions.items():
        spread = {key: "" if value is None else f" ± {value:.1f}" for key, value in scores["deviation"].items()}
        overall.append([CONVENTIONS[name], *(cell_text(scores[key]) + spread[key] for key in keys)])
    shown = ["strict", *[name for name in ("script", "relaxed") if name in conventions][:1]]
    by_phase: Rows = [["Phase", *(f"{key.capitalize()}, {name}" for name in shown for key in MEASURES)]]
    for phase in conventions["strict"]["per_phase"]:
        by_phase.append([phase, *(conventions[name]["per_phase"][phase][key] for name in shown for key in MEASURES)])
    return [overall, by_phase]


def phases_text(phases: Summary) -> str:
    """What `phase_scores` gives, as tables."""
    tables = [table for name, track in phases.items() for table in phase_tables(f"Phases of {name}", track)]
    return "\n\n".join(map(text_table, tables)) + f"\n{PHASES_NOTE}" if tables else ""


def points_text(points: Summary) -> str:
    """What `point_scores` gives, as a table."""
    columns = {"true": "True", "predicted": "Predicted", "precision": "Precision", "recall": "Recall", "f1": "F1"}
    rows: Rows = [[f"Point events, within {points['tolerance_s']:g} s", *columns.values()]]
    rows += [[label, *map(scores.get, columns)] for label, scores in [*points["per_class"].items(), ("all", points)]]
    return text_table(rows)


def _calibration_words(scores: Summary) -> str:
    share = scores.get("errors_in_least_confident_fifth")
    errors = "" if share is None else f", and the least confident fifth of the frames holds {share:.0f}% of the errors"
    return f"is off by {scores['ece']:.1f} points{errors}."


def explanation_lines(summary: Summary) -> list[str]:
    """A sentence for each of the optional measurements that the summary has."""
    lines, cold = [], summary.get("cold_start") or {}
    if (summary.get("unlabelled_share") or 0) >= 0.05:
        lines.append(f"{summary['unlabelled_share']:.1f}% of the frames have no true label and are not scored.")
    if (summary.get("baselines") or {}).get("window_trees"):
        lines.append("The window trees are untuned extra trees on the same inputs, with the same delay.")
    if cold:
        length = f" of {cold['piece_s']:.3g} s" if cold.get("piece_s") else ""
        lines.append(f"For the cold start, recordings are cut into pieces{length} that the model labels one by one.")
    for opening, scores in (
        ("Confidence", summary.get("calibration")),
        ("From a cold start it", cold.get("calibration")),
    ):
        if scores and scores.get("ece") is not None:
            lines.append(f"{opening} {_calibration_words(scores)}")
    if summary.get("revised_share") is not None:
        lines.append(
            f"The first, provisional guess is later revised for {summary['revised_share']:.1f}% of the frames."
        )
    return [*lines, *summary.get("notes", ())]


def verdict_lines(summary: Summary) -> list[str]:
    return [f"Warning: {verdict}" for verdict in summary.get("verdicts", ())]


def _overall(summary: Summary, key: str) -> str:
    deviation = summary.get("deviation")
    return f"{summary[key]:.1f}" + (f" ± {deviation[key]:.1f}" if deviation else "")


def _score_table(summary: Summary) -> Rows:
    tracks = summary["tracks"]
    several = len(tracks) > 1
    rows: Rows = [["", *HEADLINE.values()]]
    rows += [[name, *(track[key] for key in HEADLINE)] for name, track in tracks.items() if several]
    rows.append(["mean of tracks" if several else next(iter(tracks)), *(_overall(summary, key) for key in HEADLINE)])
    return rows + [[title, *map(scores.get, HEADLINE)] for title, scores in comparison_rows(summary).items()]


def _convention_lines(summary: Summary) -> list[str]:
    lines = [f"{title}: {_overall(summary, key)}" for key, title in JOINT.items() if summary.get(key) is not None]
    how = "Mean ± deviation over" if summary.get("deviation") else "Counts pooled over"
    count, background = len(summary["recordings"]), ", ".join(summary["background"]) or "none"
    lines.append(f"{how} {count} recording{'s' * (count > 1)}; background: {background}.")
    if summary.get("synthetic"):
        lines.append("The data is synthetic, so these scores are a check and not a result.")
    return lines


def summary_text(summary: Summary) -> str:
    """The scores with their convention, what explains them, and last any verdict against the model."""
    parts = [
        text_table(_score_table(summary)),
        "\n".join([*_convention_lines(summary), lateness_line(summary), *explanation_lines(summary)]),
    ]
    if len(summary.get("ladder") or ()) > 1:
        parts.append(text_table(ladder_table(summary["ladder"])))
    for name, track in summary["tracks"].items():
        table = text_table(class_table(name if len(summary["tracks"]) > 1 else "Class", track))
        parts.append(f"{table}\n{confusions_line(track)}".rstrip())
    parts.append(phases_text(summary.get("phases") or {}))
    if summary.get("points"):
        parts.append(points_text(summary["points"]))
    recordings = summary["recordings"]
    if len(worst := worst_recordings(recordings)) < len(recordings):
        parts.append(text_table(headline_table("Worst recordings", {name: recordings[name] for name in worst})))
    parts.append("\n".join(verdict_lines(summary)))
    return "\n\n".join(filter(None, parts))
