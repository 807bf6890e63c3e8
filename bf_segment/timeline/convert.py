"""Annotation files from one format to another."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.files import safe_name
from bf_segment.ownership import writing
from bf_segment.timeline.annotation import Annotation, notes_once
from bf_segment.timeline.media import find_media, media_facts
from bf_segment.timeline.model import MAX_FRAMES
from bf_segment.timeline.read import annotated_recording, annotation_files, read_annotation, read_annotations
from bf_segment.timeline.write import LINKING_FORMATS, SUFFIXES, format_for, write_timeline

logger = logging.getLogger(__name__)

_FRAME_FORMATS = ("labels", "mstcn")  # the others hold segments, and so can hold overlaps as they are


@dataclass(frozen=True)
class Conversion:
    """How to convert. Each field is the `convert` command's option of that name."""

    source_format: str | None = None
    format: str | None = None
    observation: str | None = None
    track: str | None = None
    fps: float | None = None
    frames: int | None = None
    gap: str | None = None
    concurrent: bool | None = None
    media: Path | None = None
    overwrite: bool = False


type Job = tuple[Path, Callable[[], Annotation]]  # a file to write, and how to read what goes into it


def _media(annotation: Annotation, target: Path, given: Path | None) -> Path | None:
    """The file given, or else the video that the annotation links or shares its name with."""
    if given and not given.is_dir():
        return given
    if len(annotation.media) > 1:
        return None
    if not given and annotation.media_link and annotation.media_link.is_file():
        return annotation.media_link
    names = [*(Path(name).stem for name in annotation.media), annotated_recording(annotation.path), target.stem]
    home = annotation.path.resolve().parent
    found = find_media(names, [given] if given else [home, home / "videos", home.parent / "videos", home.parent])
    return found or (None if given else annotation.media_link)


def _write(annotation: Annotation, path: Path, format: str, how: Conversion) -> None:
    if how.track is not None:
        if how.track not in annotation.tracks:
            raise InputError(f"has no track '{how.track}', only {', '.join(annotation.tracks)}", annotation.path)
        annotation = annotation.only([how.track])
    if annotation.dated:
        annotation = annotation.window(min((interval.start for interval in annotation.intervals), default=0))
    media = _media(annotation, path, how.media) if format in LINKING_FORMATS else None
    rate = how.fps or annotation.fps
    if not rate and media and (facts := media_facts(media)):
        rate = facts.fps or None
    if how.frames is not None and annotation.length(rate) > how.frames:
        raise InputError(f"labels {annotation.length(rate)} frames, more than --frames", annotation.path)
    overlapping = format not in _FRAME_FORMATS and bool(annotation.overlaps(rate))
    timeline = annotation.timeline(rate, how.frames, how.gap, how.concurrent or annotation.concurrent or overlapping)
    write_timeline(timeline, path, format, media)
    if format in LINKING_FORMATS and media is None:
        logger.info("%s: no video is linked; name one with --media", path)
    if not (how.frames or annotation.duration) and any(interval.end == math.inf for interval in annotation.intervals):
        logger.info(
            "%s: the recording's length is unknown, so it ends with its last event; give it with --frames", path
        )
    if annotation.points:
        logger.info("%s: point events, which have no duration, are left out: %d", path, len(annotation.points))


def _jobs(files: list[Path], folder: Path, suffix: str, how: Conversion) -> Iterator[Job | InputError]:
    """A file in `folder` for each recording."""
    names = set()
    for path in files:
        try:
            found = read_annotations(path, how.source_format)
        except InputError as error:
            yield error
            continue
        if how.observation not in (None, *found):
            yield InputError(f"has no observation '{how.observation}'", path)
        for title in (title for title in found if how.observation in (None, title)):
            name = safe_name(title)
            if name.lower() in names:
                yield InputError(f"is the second recording called '{name}'", path)
            else:
                names.add(name.lower())
                yield folder / f"{name}{suffix}", found[title]


def convert(source: Path, target: Path, how: Conversion) -> list[Path | InputError]:
    """Each file written, or why it was not. A folder as `target` gets a file for each recording.

    If any file would replace one of the user's, `InputError` is raised and none is written.
    """
    if how.frames is not None and how.frames > MAX_FRAMES:
        raise InputError(f"--frames is over the limit of {MAX_FRAMES:,}")
    if how.media and not how.media.exists():
        raise InputError("does not exist (--media)", how.media)
    files = annotation_files(source) if source.is_dir() else [source]
    planned: list[Job | InputError]
    if not source.is_dir() and not target.is_dir() and (target.suffix or how.format in _FRAME_FORMATS):
        format = format_for(target, how.format)
        planned = [(target, lambda: read_annotation(source, how.source_format, how.observation))]
    else:
        if target.exists() and target.samefile(source) and not how.overwrite:
            raise InputError("is an input of this command; choose another folder, or pass --overwrite", target)
        format = how.format or "csv"
        planned = list(_jobs(files, target, SUFFIXES[format], how))
    outcomes: list[Path | InputError] = [job for job in planned if isinstance(job, InputError)]
    jobs = [job for job in planned if not isinstance(job, InputError)]
    if len(jobs) > 1 and how.media and not how.media.is_dir():
        raise InputError(f"is one file for {len(jobs)} recordings; give --media their folder", how.media)
    converted = []
    reads = [*files, *filter(None, [how.media])]
    with writing([path for path, _ in jobs], reads, how.overwrite, maker="convert"):
        for path, read in jobs:
            try:
                annotation = read()
                _write(annotation, path, format, how)
                converted.append(annotation)
                outcomes.append(path)
            except InputError as error:
                outcomes.append(error)
    for note in notes_once(converted):
        logger.info("%s", note)
    return outcomes
