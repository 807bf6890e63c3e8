"""The one reader of annotation files, which recognises each format by something that it has."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from bf_segment.errors import InputError, require_positive
from bf_segment.files import StrPath, visible
from bf_segment.tables import Row, Table, find_table, iter_lines, split_rows
from bf_segment.timeline import (
    boris,
    casas,
    elan_export,
    frame_tables,
    label_studio,
    plain_formats,
    praat,
    table_formats,
)
from bf_segment.timeline.annotation import Annotation, Recordings
from bf_segment.timeline.model import Timeline

# Headerless formats can be named, where content leaves doubt.
NAMED_FORMATS = ("labels", "intervals", "jigsaws", "audacity")
SUFFIXES = ("", ".txt", ".csv", ".tsv", ".xlsx", ".json", ".boris", ".eaf", ".textgrid")  # in lower case
CLASSES_SUFFIX = ".classes.json"  # of the file that names the columns of saved probabilities
MAX_BYTES = 2**30
_NOT_ANNOTATIONS = ("mapping", "readme", "license", "synthetic")
_UNREADABLE = {
    r"\AWEBVTT": "is WebVTT, which can be written but not read; use CSV or JSON",
    r"^[\d:,.]+ --> [\d:,.]+": "is a subtitle file, which cannot be read; use a table of start_s,end_s,label",
}
_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!DOCTYPE|ANNOTATION_DOCUMENT)")


def annotation_files(folder: Path) -> list[Path]:
    """The files of a folder that may hold annotations."""
    files = [path for path in visible(folder) if path.is_file() and path.suffix.lower() in SUFFIXES]
    files = [p for p in files if p.stem.lower() not in _NOT_ANNOTATIONS and not p.name.endswith(CLASSES_SUFFIX)]
    if not files:
        raise InputError(f"holds no annotation files ({', '.join(filter(None, SUFFIXES))})", folder)
    return files


def annotated_recording(path: Path) -> str:
    """The recording that an annotation file is named after, without what Cholec80 and DeepEthogram add.

    >>> annotated_recording(Path("video01-phase.txt")), annotated_recording(Path("mouse_labels.csv"))
    ('video01', 'mouse')
    """
    return re.sub(r"(?<=.)(-phase|_labels|_predictions)$", "", path.stem)


def read_annotations(path: StrPath, format: str | None = None) -> Recordings:
    """A file's recordings by name, each a function that reads it.

    A BORIS file, a Label Studio export and a table with a column such as `video` may hold several.
    `format` is one of `NAMED_FORMATS`, for a file without a header whose content leaves doubt.
    """
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError("is over 1 GiB, the limit for an annotation file", path)
    with path.open("rb") as file:
        head = file.read(1000)
    found: Annotation | Recordings
    if praat.is_praat(head):
        found = praat.read_textgrid(path)
    elif _XML.match(head) or path.suffix.lower() in (".eaf", ".xml"):
        from bf_segment.timeline.elan import read_eaf

        found = read_eaf(path)
    else:
        found = read_lines(path, list(iter_lines(path)), format)
    return {path.stem: partial(replace, found)} if isinstance(found, Annotation) else found


def read_lines(path: Path, lines: Sequence[str], format: str | None = None) -> Annotation | Recordings:
    """The formats that are lines of text."""
    if not any(plain_formats.filled([line]) for line in lines):
        raise InputError("is empty", path)
    if format == "labels":
        return plain_formats.read_label_lines(path, lines, named=True)
    if format == "audacity":
        return plain_formats.read_audacity(path, lines)
    if format is not None:
        return plain_formats.read_intervals(path, lines, first_frame=int(format == "jigsaws"))
    head = "".join(lines[:50]).strip()
    if re.match(r"\{|\[\s*[\[\]{]", head) or path.suffix.lower() in (".json", ".boris"):
        return _read_json(path, lines)
    if any(casas.EVENT.fullmatch(line.strip()) for line in lines[:50]) and casas.has_marks(lines):
        return casas.read_marks(path, lines)
    if table := find_table(path, lines, _is_header):
        return _read_table(table, lines)
    if one_hot := frame_tables.find_one_hot(path, lines):
        return table_formats.by_recording(one_hot[0], partial(frame_tables.read_one_hot, classes=one_hot[1]))
    if plain_formats.is_audacity(lines):
        return plain_formats.read_audacity(path, lines)
    if re.search(r"[\t,;](STATE|POINT|START|STOP)([\t,;]|$)", head, re.MULTILINE):
        raise InputError("looks like a BORIS export without its header row; export it again", path, "line 1")
    if plain_formats.has_intervals(lines):
        return plain_formats.read_intervals(path, lines)
    if table := frame_tables.find_frame_rows(path, lines):
        return frame_tables.read_frame_rows(table)
    if exported := elan_export.read_rows(path, lines):
        return exported
    for pattern, cause in _UNREADABLE.items():
        if re.search(pattern, head, re.MULTILINE):
            raise InputError(cause, path)
    return plain_formats.read_label_lines(path, lines)


def _is_header(columns: set[str]) -> bool:
    tests = (
        boris.is_export_header,
        elan_export.is_tier_columns_header,
        table_formats.is_segments_header,
        frame_tables.is_frames_header,
    )
    return len(columns) > 1 and any(test(columns) for test in tests)


def _read_table(table: Table, lines: Sequence[str]) -> Recordings:
    columns = set(table.columns)
    if boris.is_export_header(columns):
        return boris.read_export(table)
    if elan_export.is_tier_columns_header(columns):
        header = next(islice(split_rows(table.path, lines, table.delimiter), len(table.preamble), None))
        return elan_export.read_tier_columns(table, header.cells)
    if table_formats.is_segments_header(columns):
        return table_formats.read_segments(table)
    return table_formats.by_recording(table, frame_tables.read_frame_rows)


def _read_json(path: Path, lines: Sequence[str]) -> Annotation | Recordings:
    try:
        document = json.loads("".join(lines))
    except json.JSONDecodeError as error:
        raise InputError(f"is not valid JSON: {error.msg}", path, f"line {error.lineno}") from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"is JSON that cannot be read: {error}", path) from None
    items = document if isinstance(document, list) else [document]
    if any(map(label_studio.is_task, items)):
        return label_studio.read_tasks(path, items)
    if isinstance(document, dict) and "observations" in document:
        return boris.read_project(path, document)
    segments = document.get("segments") if isinstance(document, dict) else None
    if not isinstance(segments, list) or not all(isinstance(segment, dict) for segment in segments):
        raise InputError("is JSON, but neither a BORIS project, a Label Studio export nor a list of 'segments'", path)
    try:
        return _read_json_segments(path, document)
    except InputError as error:
        raise InputError(error.cause, path, error.place and error.place.replace("line", "segment")) from None


def _read_json_segments(path: Path, document: dict[str, Any]) -> Annotation:
    segments, columns = document["segments"], ["start_frame", "end_frame", "label", "confidence"]
    if any("track" in segment for segment in segments):
        columns.append("track")
    rows = [Row(n, [str(segment.get(key, "")) for key in columns]) for n, segment in enumerate(segments, 1)]
    annotation = table_formats.read_segments(Table(path, "", columns, rows, []))[path.stem]()
    fps, frames, tracks = (document.get(key) for key in ("fps", "frames", "tracks"))
    return replace(
        annotation,
        fps=None if fps is None else require_positive("fps", fps),
        duration=frames if isinstance(frames, int) else None,
        concurrent=document.get("concurrent") is True,
        track_files=dict.fromkeys(map(str, tracks), path) if isinstance(tracks, list) else {},
    )


def read_annotation(path: StrPath, format: str | None = None, observation: str | None = None) -> Annotation:
    """A file's only recording, or the one of that name."""
    found = read_annotations(path, format)
    if observation is None and len(found) == 1:
        return next(iter(found.values()))()
    if observation not in found:
        raise InputError(f"holds {len(found)} recordings; choose one (--observation): {', '.join(found)}", path)
    return found[observation]()


def read_timeline(
    path: StrPath,
    fps: float | None = None,
    *,
    gap: str | None = None,
    concurrent: bool = False,
    observation: str | None = None,
) -> Timeline:
    """Any supported annotation or prediction file as one label a frame.

    Args:
        path: The file.
        fps: The timeline's rate. It is needed where the file counts in seconds and states no rate.
        gap: The class of the time between actions, or "unlabelled". By default that time is `(none)` in files of
            BORIS, ELAN and the like, and unlabelled in others.
        concurrent: Make actions that overlap one joint class, where otherwise they are an error.
        observation: Which recording, if the file holds several.
    """
    annotation = read_annotation(path, observation=observation)
    return annotation.timeline(fps, gap=gap, concurrent=concurrent or annotation.concurrent)
