"""Label Studio's exports, JSON or JSON-MIN, of video timelines, audio regions and time series."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bf_segment.errors import InputError
from bf_segment.tables import is_date, parse_seconds
from bf_segment.timeline.annotation import Annotation, Interval, Recordings
from bf_segment.timeline.media import linked_recording
from bf_segment.timeline.model import DEFAULT_TRACK

type Regions = list[tuple[str, dict[str, Any]]]  # the name of the control that drew each, and its value
_KINDS = ("timelinelabels", "timeserieslabels", "labels")
_UNIX_S = 1e9  # a later time is a date, in seconds or in a thousandth of that
_NOTES = {
    "timelinelabels": "Label Studio counts frames at its frameRate, 24 unless set, which must be the video's rate",
    "timeserieslabels": "Label Studio does not state the unit of a time series, so plain numbers are taken as seconds",
}


def is_task(item: Any) -> bool:
    """A full task, or a task of JSON-MIN."""
    full = isinstance(item, dict) and isinstance(item.get("data"), dict) and "annotations" in item
    return full or (isinstance(item, dict) and ("annotation_id" in item or bool(_minimal_regions(item))))


def _kind(value: Any) -> str | None:
    """Which of `_KINDS` a region is. Those of texts and pictures have no time."""
    if not isinstance(value, dict) or "text" in value or not {"ranges", "start"} & value.keys():
        return None
    return next((kind for kind in _KINDS if kind in value), None)


def _minimal_regions(task: dict[str, Any]) -> Regions:
    lists = {control: values for control, values in task.items() if isinstance(values, list)}
    return [(control, value) for control, values in lists.items() for value in values if _kind(value)]


def _versions(task: dict[str, Any]) -> list[Regions]:
    """Each annotator's regions, or those marked as the ground truth."""
    if "annotations" not in task:
        return [_minimal_regions(task)]
    done = [version for version in task["annotations"] if not version.get("was_cancelled")]
    return [
        [(result.get("from_name", ""), result["value"]) for result in version["result"] if _kind(result.get("value"))]
        for version in [version for version in done if version.get("ground_truth")] or done
    ]


def _name(task: dict[str, Any]) -> str:
    """After the task's file, without the prefix that an upload adds."""
    for link in task.get("data", task).values():
        if isinstance(link, str):
            address = unquote(link.partition("?d=")[2] or link.partition("?")[0])
            if (name := linked_recording(address)) != address:
                return re.sub(r"^[0-9a-f]{8}-", "", name) if "upload/" in address else name
    return f"task {task['id']}"


def _bounds(value: dict[str, Any]) -> Iterator[tuple[float, float, bool]]:
    """Start, end, and whether they are dates."""
    if _kind(value) == "timelinelabels":  # from 1, the end included
        yield from ((max(0, int(span["start"]) - 1), int(span["end"]), False) for span in value["ranges"])
        return
    start, end = (parse_seconds(str(value[key])) for key in ("start", "end"))
    scale = 1000 if start > 1000 * _UNIX_S else 1
    yield start / scale, end / scale, is_date(str(value["start"])) or start > _UNIX_S


def _annotation(path: Path, name: str, versions: list[Regions], by_control: bool) -> Annotation:
    if len(versions) > 1:
        cause = f"has {len(versions)} annotations of {name}; in Label Studio, keep one or mark it as the ground truth"
        raise InputError(cause, path)
    kinds, intervals, dated = {_kind(value) for _, value in versions[0]}, [], False
    if len(kinds) > 1 and "timelinelabels" in kinds:
        raise InputError("has regions in frames and regions in seconds; export one kind", path, name)
    for number, (control, value) in enumerate(versions[0], 1):
        place, track = f"{name}, region {number}", control if by_control else DEFAULT_TRACK
        try:
            for start, end, is_dated in _bounds(value):
                intervals += [Interval(start, end, label.strip(), track, place) for label in value[str(_kind(value))]]
                dated |= is_dated
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"is not as Label Studio writes it ({error!r})", path, place) from None
    if kinds == {"timeserieslabels"} and not dated and all(i.start % 1 == i.end % 1 == 0 for i in intervals):
        cause = "whole numbers could be rows, seconds or milliseconds; write a table of start_frame,end_frame,label"
        raise InputError(cause, path, name)
    notes = [note for kind, note in _NOTES.items() if kind in kinds and not dated]
    in_seconds = "timelinelabels" not in kinds
    return Annotation(path, intervals, in_seconds, dated=dated, idle_gaps=True, notes=notes).sorted_out()


def read_tasks(path: Path, tasks: list[dict[str, Any]]) -> Recordings:
    """A recording for each task that has been annotated. Several controls become tracks."""
    found: dict[str, list[Regions]] = defaultdict(list)
    for number, task in enumerate(tasks, 1):
        try:
            if versions := _versions(task):
                found[_name(task)] += versions
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"is not as Label Studio writes it ({error!r})", path, f"task {number}") from None
    controls = {control for versions in found.values() for regions in versions for control, _ in regions}
    if not controls:
        raise InputError("is a Label Studio export without regions on a video timeline, audio or a time series", path)
    return {name: partial(_annotation, path, name, versions, len(controls) > 1) for name, versions in found.items()}
