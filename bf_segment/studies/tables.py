"""A study's tables, as rows of text for the terminal and the page alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bf_segment.metrics.text import (
    comparison_rows,
    explanation_lines,
    ladder_table,
    phases_text,
    text_table,
    verdict_lines,
)
from bf_segment.studies.analysis import Outcome, Study
from bf_segment.studies.explanation import explain

# In the order of the bounded-future paper's Table 1.
TABLE_1 = {
    "macro_f1": "F1-Macro",
    "accuracy": "Accuracy",
    "edit": "Edit",
    "f1_10": "F1@10",
    "f1_25": "F1@25",
    "f1_50": "F1@50",
}
type Rows = list[list[str]]


def number(value: float | None, form: str = ".1f") -> str:
    return "-" if value is None else format(value, form)


def span(interval: tuple[float, float]) -> str:
    return f"[{interval[0]:.1f}, {interval[1]:.1f}]"


def gap(difference: Mapping[str, Any]) -> str:
    return f"{difference['mean']:+.1f} {span(difference['interval'])}" if difference else "-"


def delay_text(study: Study, delay_s: float) -> str:
    return "unbounded" if delay_s == np.inf else f"{delay_s:.3g} s" if study.fps else f"{delay_s:.0f} frames"


def convention(study: Study) -> str:
    data = study.stored["data"]
    note = " The data is synthetic, so these scores are a check and not a result." if data["synthetic"] else ""
    return (
        "Test scores in percent: mean ± deviation over recordings, with seeds averaged first. "
        f"Brackets hold 95% bootstrap intervals over participants, paired for differences.{note}"
    )


def score_table(study: Study, outcomes: Mapping[str, Outcome], intervals: bool = True) -> Rows:
    """The paper's Table 1, and under each row its intervals, its cold start and its baselines."""
    rows = [["", "Delay", *TABLE_1.values()]]
    for title, outcome in outcomes.items():
        summary = study.summary(outcome)
        rows.append(
            [
                title,
                delay_text(study, outcome.delay_s),
                *(f"{summary[key]:.2f} ± {summary['deviation'][key]:.2f}" for key in TABLE_1),
            ]
        )
        if intervals:
            rows.append(["", "", *(span(summary["interval"][key]) for key in TABLE_1)])
            for name, scores in comparison_rows(explain(study, outcome)).items():
                rows.append([f"  {name}", "", *(number(scores.get(key), ".2f") for key in TABLE_1)])
    return rows


def track_table(study: Study, outcomes: Mapping[str, Outcome]) -> Rows:
    """Accuracy of each track and of all at once, where there are several."""
    summaries = {title: study.summary(outcome) for title, outcome in outcomes.items()}
    keys = list(
        dict.fromkeys(key for summary in summaries.values() for key in summary if key.startswith("accuracy of "))
    )
    rows = [["Accuracy", *(key.removeprefix("accuracy of ") for key in keys), "All tracks", "", "Commonest guess"]]
    for title, summary in summaries.items():
        if "joint_accuracy" in summary:
            joint = number(summary["joint_accuracy"]), span(summary["interval"]["joint_accuracy"])
            rows.append(
                [title, *(number(summary.get(key)) for key in keys), *joint, number(summary.get("majority_accuracy"))]
            )
    return rows if len(rows) > 1 else []


def fold_table(outcomes: Mapping[str, Outcome], key: str) -> Rows:
    """The concurrent-activity paper's Table II: a row a fold, with each model's score and inference time."""
    folds = list(next(iter(outcomes.values())).chosen)

    def cells(outcome: Outcome, fold: int) -> tuple[float, float]:
        runs = [run for run in outcome.runs if run["fold"] == fold]
        scores = [row.get(key, np.nan) for run in runs for row in run["test"].values()]
        return float(np.mean(scores or np.nan)), 1000 * float(
            np.mean([run["inference_s"] or np.nan for run in runs] or np.nan)
        )

    values = np.array([[cells(outcome, fold) for outcome in outcomes.values()] for fold in folds]).transpose(0, 2, 1)
    rows = [["Fold", *outcomes, *(f"{title} ms" for title in outcomes)]]
    for title, row in [*zip(map(str, folds), values, strict=True), ("Mean", values.mean(0))]:
        rows.append([title, *(number(None if np.isnan(value) else value) for value in row.ravel())])
    return rows


def configuration_table(study: Study) -> Rows:
    reference = study.offline()
    titles = [
        "Configuration",
        "Delay",
        "Seeds",
        "Accuracy",
        "Edit",
        "F1@50",
        f"F1@50 less {study.yardstick}",
        "F1@50, never validated on",
    ]
    rows = [[*titles, "Late, median s", "Late, p90 s", "Missed %"]]
    for name in sorted(study.configurations, key=study.delay_s):
        outcome = study.choose([name])
        summary = study.summary(outcome)
        scores = [number(summary[key]) for key in ("accuracy", "edit", "f1_50")]
        late = [
            number(summary["lateness_median_s"], ".2f"),
            number(summary["lateness_p90_s"], ".2f"),
            number(summary["missed_transitions"]),
        ]
        versus = gap(study.difference(outcome, reference)), number(summary["f1_50_never_validated"])
        rows.append([name, delay_text(study, outcome.delay_s), str(summary["seeds"]), *scores, *versus, *late])
    return rows


def markdown(rows: Rows) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def comparison(study: Study) -> tuple[dict[str, Any], str]:
    """What `crossval` prints: the first configuration's figures and every one's, and the same as text."""
    outcomes = {name: study.choose([name]) for name in study.configurations}
    (first_name, first), *others = outcomes.items()
    by_track = track_table(study, outcomes)
    key, title = ("joint_accuracy", "All tracks right") if by_track else ("f1_50", "F1@50")
    summaries = {name: study.summary(outcome) | explain(study, outcome) for name, outcome in outcomes.items()}
    notes = []
    for name, outcome in others:
        summaries[name]["difference"] = {key: study.difference(outcome, first, key)}
        notes.append(f"{title}, {name} less {first_name}: {gap(summaries[name]['difference'][key])}")
    leading = summaries[first_name]
    notes.append(f"Recordings: {leading['recordings']}; folds: {len(first.chosen)}; seeds: {leading['seeds']}.")
    parts = [
        text_table(score_table(study, outcomes)),
        text_table(by_track),
        f"{title} by fold, and the time to label that fold's test recordings:\n{text_table(fold_table(outcomes, key))}",
        "\n".join([*notes, convention(study)]),
    ]
    for name, summary in summaries.items():
        lines = [text_table(ladder_table(summary["ladder"]))] if len(summary.get("ladder", ())) > 1 else []
        lines += [phases_text(summary["phases"])] if "phases" in summary else []
        lines += [*explanation_lines(summary), *verdict_lines(summary)]
        parts.append("\n".join([f"{name}:", *lines] if lines and others else lines))
    facts = {"average": "per-video", "synthetic": study.stored["data"]["synthetic"], "configs": summaries}
    return leading | facts, "\n\n".join(filter(None, parts))
