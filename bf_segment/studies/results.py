"""A study's results on disk: a manifest, and a file for each finished job."""

import json
from pathlib import Path
from typing import Any

from bf_segment.errors import InputError
from bf_segment.metrics.summary import HEADLINE
from bf_segment.metrics.text import JOINT

FORMAT_VERSION = 1
MANIFEST = "study.json"
SCORES = HEADLINE | JOINT
LATENESS = ("lateness_median_s", "lateness_p90_s", "missed_transitions")


def result_path(folder: Path, job_id: str) -> Path:
    return folder / "results" / f"{job_id}.json"


def read_result(folder: Path, job_id: str) -> dict[str, Any] | None:
    """None if the job is not done, or its file is damaged."""
    try:
        result = json.loads(result_path(folder, job_id).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return result if isinstance(result, dict) and "test" in result else None


def read_study(path: Path) -> dict[str, Any]:
    """A sweep's folder, or the one `results.json` that a report makes of it, with results in its runs."""
    file = path / MANIFEST if path.is_dir() else path
    if not file.exists():
        raise InputError("holds no study; `sweep` or `crossval` makes one", path)
    try:
        study = json.loads(file.read_bytes())
        if study["format_version"] > FORMAT_VERSION:
            raise InputError("was written by a later bf-segment; upgrade to read it", file)
        for configuration in study["configurations"].values():
            for run in configuration["runs"]:
                run.update((read_result(path, run["id"]) or {}) if path.is_dir() else {})
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError):
        raise InputError("is damaged, or not a study's; run the sweep again to restore it", file) from None
    return dict(study)


def compact(study: dict[str, Any]) -> str:
    """The whole study as one small file, with scores to two decimals."""
    rounded = json.loads(json.dumps(study), parse_float=lambda text: round(float(text), 2 if float(text) >= 1 else 6))
    for name, configuration in rounded["configurations"].items():
        configuration |= {key: study["configurations"][name][key] for key in ("settings", "options", "fixed")}
    return json.dumps(rounded | {"data": study["data"]}, separators=(",", ":")) + "\n"
