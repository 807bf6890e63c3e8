"""A study as one self-contained page, with its tables as CSV and its figures as PDF and PNG."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from bf_segment.errors import InputError
from bf_segment.files import write_text
from bf_segment.plots.figures import save_figure
from bf_segment.studies import figures, tables
from bf_segment.studies.analysis import KEY, Outcome, Study
from bf_segment.studies.results import compact, read_study
from bf_segment.timeline.write import csv_text

_SHARES = (0.9, 0.95)


def _ratios(study: Study, curves: figures.Curves) -> dict[str, dict[str, list[tuple[float, float]]]]:
    """Global: against the best offline model. Local: against RR, or the first method, in the same interval."""
    offline, rival = study.offline().mean(), "RR" if "RR" in curves else study.methods[0]
    overall = {
        method: [(o.delay_s, o.mean() / offline) for o in own.values() if offline] for method, own in curves.items()
    }
    local = {
        method: [
            (o.delay_s, o.mean() / theirs.mean())
            for within, o in own.items()
            if (theirs := curves[rival].get(within)) and theirs.mean()
        ]
        for method, own in curves.items()
        if method != rival
    }
    return {f"Global: against the best {study.yardstick} model": overall} | (
        {f"Local: against {rival}": local} if any(local.values()) else {}
    )


def _advice(study: Study, share: float, outcome: Outcome | None) -> dict[str, Any]:
    if outcome is None:
        return {"share": share, "delay_frames": None}
    chosen = study.configurations[outcome.favourite]
    keys = "".join(
        f"\n{key.split('.')[0]} = {value!r}" for key, value in _nested(chosen["fixed"] | chosen["options"]).items()
    )
    return {
        "share": share,
        "delay_frames": study.summary(outcome)["delay_frames"],
        "delay": tables.delay_text(study, outcome.delay_s),
        "f1_50": outcome.mean(),
        "configuration": outcome.favourite,
        "folds": f"{list(outcome.chosen.values()).count(outcome.favourite)} of {len(outcome.chosen)}",
        "config": f"_base_ = [{chosen['base']!r}]{keys}\n",
    }


def _nested(dotted: dict[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in dotted.items():
        *parents, leaf = key.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = value
    return tree


def _side_by_side(study: Study) -> list[tables.Rows]:
    """For a cross-validation at one delay, which has no curve to draw."""
    outcomes = {name: study.choose([name]) for name in study.configurations}
    found = tables.score_table(study, outcomes), tables.track_table(study, outcomes), tables.fold_table(outcomes, KEY)
    return [rows for rows in found if rows]


def _csv_row(study: Study, outcome: Outcome, **titles: Any) -> dict[str, Any]:
    summary = study.summary(outcome)
    flat = {key: value for key, value in summary.items() if not isinstance(value, dict)}
    spread = {f"{key}_deviation": value for key, value in summary["deviation"].items()}
    return titles | flat | spread | dict(zip(("f1_50_low", "f1_50_high"), summary["interval"]["f1_50"], strict=True))


def write_report(source: Path, out: Path) -> dict[str, Any]:
    """Returns the shortest delays that reach 90% and 95% of the offline score."""
    stored = read_study(source)
    try:
        study = Study(stored)
        curves, offline = study.curves(), study.offline()
    except InputError as error:
        raise InputError(error.cause, source) from None

    def picture(name: str, figure: Figure) -> str:
        for suffix in ".pdf", ".png":
            save_figure(figure, out / f"{name}{suffix}")
        return base64.b64encode((out / f"{name}.png").read_bytes()).decode()

    def table(name: str, rows: list[dict[str, Any]]) -> None:
        write_text(out / f"{name}.csv", csv_text(rows, list(dict.fromkeys(key for row in rows for key in row))))

    points = [(method, within, outcome) for method, own in curves.items() for within, outcome in own.items()]
    importance = {method: found for method in study.methods if (found := study.importance(method))}
    ratios, advice = (_ratios(study, curves), [_advice(study, share, study.shortest(share)) for share in _SHARES])
    table(
        "configurations", [_csv_row(study, study.choose([name]), configuration=name) for name in study.configurations]
    )
    table("intervals", [_csv_row(study, o, method=m, from_s=w[0], to_s=w[1], chosen=o.favourite) for m, w, o in points])
    table(
        "importance",
        [{"method": m, "setting": key, "share": v["share"]} for m, own in importance.items() for key, v in own.items()],
    )
    table(
        "ratios",
        [
            {"kind": kind, "method": m, "delay_s": x, "ratio": y}
            for kind, own in ratios.items()
            for m, line in own.items()
            for x, y in line
        ],
    )
    for entry in advice:
        if "config" in entry:
            write_text(out / f"reaches_{100 * entry['share']:.0f}_percent.py", entry["config"])
    write_text(out / "configurations.md", tables.markdown(tables.configuration_table(study)) + "\n")
    if source.is_dir():
        write_text(out / "results.json", compact(stored))

    intervals = [["Method", "Interval", "Delay", "Chosen most often", "F1@50", f"Less {study.yardstick}"]] + [
        [
            m,
            f"{w[0]:g} to {w[1]:g}",
            tables.delay_text(study, o.delay_s),
            o.favourite,
            f"{o.mean():.1f}",
            tables.gap(study.difference(o, offline)),
        ]
        for m, w, o in points
    ]
    page = Environment(loader=PackageLoader("bf_segment.studies", "."), autoescape=True).get_template(
        "report.html.jinja"
    )
    html = page.render(
        study=stored,
        unfinished=study.unfinished,
        yardstick=study.yardstick,
        alike=[] if study.compares_delays else _side_by_side(study),
        convention=tables.convention(study),
        baselines=tables.score_table(study, study.baselines(), intervals=False),
        curve=picture("curve", figures.curve_figure(study, curves, ["f1_50"])),
        curves=picture("curves", figures.curve_figure(study, curves, list(tables.TABLE_1))),
        intervals=intervals,
        importance=[
            picture(f"importance_{i}", figures.importance_figure(study, *own))
            for i, own in enumerate(importance.items(), 1)
        ],
        ratios=picture("ratios", figures.ratio_figure(study, ratios)),
        configurations=tables.configuration_table(study),
        offline={"f1_50": offline.mean(), "configuration": offline.favourite},
        advice=advice,
    )
    write_text(out / "report.html", html)
    return {
        "report": str(out / "report.html"),
        "yardstick": study.yardstick if study.compares_delays else None,
        "offline_f1_50": offline.mean(),
        "shortest": advice,
        "unfinished_jobs": study.unfinished,
    }
