"""Writing a timeline as segments (CSV, JSON, WebVTT), a label a frame, or probabilities."""

import csv
import html
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bf_segment.errors import InputError
from bf_segment.files import StrPath, atomic_path, write_text
from bf_segment.tables import as_text_cell
from bf_segment.timeline.model import DEFAULT_TRACK, UNLABELLED, Timeline
from bf_segment.timeline.plain_formats import RESULT_TITLE

SUFFIXES = {"csv": ".csv", "json": ".json", "vtt": ".vtt", "labels": ".txt", "mstcn": "", "npy": ".npy"}


def seconds(frame: int, fps: float | None) -> float | None:
    return None if fps is None else round(frame / fps, 6)


def _rows(timeline: Timeline) -> list[dict[str, Any]]:
    return [
        {
            "start_frame": segment.start_frame,
            "end_frame": segment.end_frame,
            "start_s": seconds(segment.start_frame, timeline.fps),
            "end_s": seconds(segment.end_frame, timeline.fps),
            "label": segment.label,
            "track": segment.track,
        }
        for segment in timeline.segments
    ]


def csv_text(rows: list[dict[str, Any]], columns: list[str]) -> str:
    """A CSV in which text stays text in a spreadsheet."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    table: list[list[Any]] = [columns, *([row.get(column) for column in columns] for row in rows)]
    for cells in table:
        writer.writerow([as_text_cell(cell) if isinstance(cell, str) else cell for cell in cells])
    return out.getvalue()


def _csv(timeline: Timeline) -> str:
    columns = ["start_frame", "end_frame", "start_s", "end_s", "label"]
    return csv_text(_rows(timeline), columns + ["track"] * (len(timeline.tracks) > 1))


def _json(timeline: Timeline) -> str:
    document = {"fps": timeline.fps, "frames": len(timeline), "segments": _rows(timeline)}
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def _vtt(timeline: Timeline) -> str:
    if timeline.fps is None:
        raise InputError("WebVTT needs a frame rate (--fps)")

    def clock(time: float) -> str:
        minutes, ms = divmod(round(time * 1000), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{ms / 1000:06.3f}"

    cues = ["WEBVTT"]
    for row in sorted(_rows(timeline), key=lambda row: row["start_frame"]):
        named = len(timeline.tracks) > 1 and row["track"] != DEFAULT_TRACK
        text = " ".join((f"{row['track']}: {row['label']}" if named else row["label"]).split())
        cues.append(f"{clock(row['start_s'])} --> {clock(row['end_s'])}\n{html.escape(text, quote=False)}")
    return "\n\n".join(cues) + "\n"


def _frame_names(timeline: Timeline) -> list[str]:
    if len(timeline.tracks) > 1:
        raise InputError(f"a label a frame cannot hold {len(timeline.tracks)} tracks; write CSV, or use --track")
    if (gaps := np.flatnonzero(timeline.labels == UNLABELLED)).size:
        raise InputError(f"frame {gaps[0]} is unlabelled; name a class for gaps with --gap")
    return [timeline.classes[label] for label in timeline.labels.tolist()]


def _labels(timeline: Timeline) -> str:
    return "".join(f"{name}\n" for name in _frame_names(timeline))


def _mstcn(timeline: Timeline) -> str:
    names = _frame_names(timeline)
    for name in set(names):
        if len(name.split()) > 1:
            raise InputError(f"MS-TCN's result format cannot hold the space in '{name}'")
    return f"{RESULT_TITLE}\n{' '.join(names)}"


_TEXT: dict[str, Callable[[Timeline], str]] = {
    "csv": _csv,
    "json": _json,
    "vtt": _vtt,
    "labels": _labels,
    "mstcn": _mstcn,
}


def timeline_text(timeline: Timeline, format: str) -> str:
    if format not in _TEXT:
        raise InputError(f"{format} is not text; name a file with --out")
    return _TEXT[format](timeline)


def format_for(path: StrPath, format: str | None = None) -> str:
    """The format asked for, or else the one that the suffix stands for."""
    format = format or {suffix: name for name, suffix in SUFFIXES.items()}.get(Path(path).suffix.lower())
    if format not in SUFFIXES:
        raise InputError("unknown output format; use .csv, .json, .vtt, .txt or .npy, or --format", path)
    return format


def write_timeline(timeline: Timeline, path: StrPath, format: str | None = None) -> None:
    """Write a file whole or not at all. `npy` holds (T, classes) probabilities, tracks side by side."""
    format = format_for(path, format)
    if format == "npy":
        known = [track.probabilities for track in timeline.tracks.values() if track.probabilities is not None]
        if not known:
            raise InputError("only predictions have probabilities", path)
        with atomic_path(path) as partial, partial.open("wb") as file:
            np.save(file, np.hstack(known))
        return
    try:
        write_text(path, timeline_text(timeline, format))
    except InputError as error:
        raise InputError(error.cause, path) from None
