"""A study's results on disk: a manifest, and a file for each finished job."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bf_segment.errors import InputError
from bf_segment.metrics.summary import HEADLINE, JOINT, worst_recordings
from bf_segment.timeline.model import Timeline, Track, runs

FORMAT_VERSION = 1
MANIFEST = "study.json"
SCORES = HEADLINE | JOINT
LATENESS = ("lateness_median_s", "lateness_p90_s", "missed_transitions")
# What a summary may hold beside its scores. Results stored by earlier releases have none of these.
_EXPLANATIONS = (
    "baselines",
    "cold_start",
    "calibration",
    "ladder",
    "revised_share",
    "unlabelled_share",
    "joint_counts",
    "phases",
    "notes",
)
MAX_EXPLAINED = 8  # configurations; a larger study's page does not go into each


def recording_scores(row: Mapping[str, Any]) -> dict[str, float]:
    """The scores that a study keeps of a summary, or of one of its recordings."""
    scores = {key: row[key] for key in SCORES if row.get(key) is not None}
    tracks = row["tracks"] if len(row["tracks"]) > 1 else {}
    return scores | {f"accuracy of {name}": track["accuracy"] for name, track in tracks.items()}


def _stored_timeline(timeline: Timeline) -> dict[str, Any]:
    stored = {}
    for name, track in timeline.tracks.items():
        starts, ends, labels = runs(track.labels)
        segments = {"lengths": (ends - starts).tolist(), "labels": labels.tolist()}
        stored[name] = {"classes": list(track.classes), "joint": track.joint} | segments
    return stored


def restored_timeline(stored: Mapping[str, Any], fps: float | None) -> Timeline:
    """A truth or a prediction from a result's `worst`."""
    tracks = {
        name: Track(tuple(track["classes"]), np.repeat(track["labels"], track["lengths"]), joint=track["joint"])
        for name, track in stored.items()
    }
    return Timeline(tracks, fps)


def job_scores(summary: Mapping[str, Any], timelines: Mapping[str, tuple[Timeline, Timeline]]) -> dict[str, Any]:
    """What a job stores of its test: plain data, from which the study's tables and pages are made.

    Args:
        summary: The test's summary, averaged recording by recording.
        timelines: Prediction and truth by recording. Only those of the worst recordings are kept.
    """
    return {
        "test": {name: recording_scores(row) for name, row in summary["recordings"].items()},
        "lateness": {key: summary[key] for key in LATENESS},
        "tracks": summary["tracks"],
        "worst": {
            name: {"prediction": _stored_timeline(timelines[name][0]), "truth": _stored_timeline(timelines[name][1])}
            for name in worst_recordings(summary["recordings"])
        },
    } | {key: summary[key] for key in _EXPLANATIONS if summary.get(key) is not None}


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
        raise InputError("is damaged, or not a study's; move it away, and a sweep will write a new one", file) from None
    return dict(study)


def compact(study: dict[str, Any]) -> str:
    """The whole study as one small file, with scores to two decimals."""
    rounded = json.loads(json.dumps(study), parse_float=lambda text: round(float(text), 2 if float(text) >= 1 else 6))
    for name, configuration in rounded["configurations"].items():
        configuration |= {key: study["configurations"][name][key] for key in ("settings", "options", "fixed")}
        if len(study["configurations"]) > MAX_EXPLAINED:
            for run in configuration["runs"]:
                run.pop("worst", None)
    return json.dumps(rounded | {"data": study["data"]}, separators=(",", ":")) + "\n"
