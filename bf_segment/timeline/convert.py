"""Annotation files from one format to another."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.files import refuse_to_overwrite
from bf_segment.timeline.annotation import Annotation
from bf_segment.timeline.model import MAX_FRAMES
from bf_segment.timeline.read import annotation_files, read_annotation, read_annotations
from bf_segment.timeline.write import SUFFIXES, format_for, write_timeline

logger = logging.getLogger(__name__)


def convert(
    source: Path,
    target: Path,
    *,
    source_format: str | None = None,
    format: str | None = None,
    observation: str | None = None,
    track: str | None = None,
    fps: float | None = None,
    frames: int | None = None,
    gap: str | None = None,
    concurrent: bool | None = None,
) -> Iterator[Path | InputError]:
    """Yield each file written, or why it was not. A folder as `target` gets a file for each recording."""
    if frames is not None and frames > MAX_FRAMES:
        raise InputError(f"--frames is over the limit of {MAX_FRAMES:,}")

    def write(annotation: Annotation, path: Path, format: str) -> Path:
        refuse_to_overwrite(path, annotation.path)
        if track is not None:
            if track not in annotation.tracks:
                raise InputError(f"has no track '{track}', only {', '.join(annotation.tracks)}", annotation.path)
            annotation = replace(annotation, intervals=[i for i in annotation.intervals if i.track == track])
        if annotation.dated:
            annotation = annotation.window(min(interval.start for interval in annotation.intervals))
        rate = fps or annotation.fps
        if frames is not None and annotation.length(rate) > frames:
            raise InputError(f"labels {annotation.length(rate)} frames, more than --frames", annotation.path)
        # Formats of segments can hold overlaps as they are.
        overlapping = format in ("csv", "json", "vtt") and bool(annotation.overlaps(rate))
        write_timeline(annotation.timeline(rate, frames, gap, bool(concurrent) or overlapping), path, format)
        if annotation.point_events:
            logger.info("%s: point events, which have no duration, are left out: %d", path, annotation.point_events)
        return path

    if not source.is_dir() and not target.is_dir() and (target.suffix or format in ("mstcn", "labels")):
        yield write(read_annotation(source, source_format, observation), target, format_for(target, format))
        return
    refuse_to_overwrite(target, source)
    format, names = format or "csv", set()
    for path in annotation_files(source) if source.is_dir() else [source]:
        try:
            found = read_annotations(path, source_format)
        except InputError as error:
            yield error
            continue
        if observation not in (None, *found):
            yield InputError(f"has no observation '{observation}'", path)
        for title in (title for title in found if observation in (None, title)):
            name = re.sub(r'^\.|[\\/:*?"<>|\0]', "_", title)
            try:
                if name.lower() in names:
                    raise InputError(f"is the second recording called '{name}'", path)
                names.add(name.lower())
                yield write(found[title](), target / f"{name}{SUFFIXES[format]}", format)
            except InputError as error:
                yield error
