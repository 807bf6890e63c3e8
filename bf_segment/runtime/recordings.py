"""Stored recordings as pieces to push: arrays, tables and videos, of one source or of several."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bf_segment.errors import InputError
from bf_segment.runtime.description import Description
from bf_segment.runtime.pictures import VIDEO, Encoder, encode_videos
from bf_segment.signals import Expected, Signals, open_signals
from bf_segment.signals.arrays import read_note
from bf_segment.signals.joining import lined_up
from bf_segment.signals.model import PIECE_VALUES
from bf_segment.signals.sources import Source
from bf_segment.timeline.model import Timeline, rates_differ
from bf_segment.video import is_video

type Feed = Iterator[np.ndarray]


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def by_source(description: Description, given: Any) -> dict[str, Any]:
    """What was given, under the names of the model's sources."""
    names = [source.name for source in description.sources]
    if not isinstance(given, Mapping):
        if len(names) > 1:
            raise InputError(f"this model reads several sources; say which each input is: {', '.join(names)}")
        return {names[0]: given}
    unknown = given.keys() - set(names)
    if unknown or not given:
        raise InputError(f"this model has no source '{min(unknown, default='')}', only {', '.join(names)}")
    return dict(given)


def title(given: Mapping[str, Any]) -> str:
    """What messages call a recording."""
    return " and ".join(str(part) for part in given.values() if _is_path(part)) or "The input"


def require_encoder(encoder: Encoder | None, source: Source, video: Any) -> Encoder:
    if encoder is None or source.name != VIDEO:
        remedy = "`extract` first, or train on the videos to the end (--resume finishes a run)"
        raise InputError(f"is video, but this model reads features; {remedy}", video)
    return encoder


def check_rate(source: Source, fps: float | None) -> None:
    if rates_differ(fps, source.fps):
        raise InputError(f"the frames come at {fps:g} fps, but the model was trained at {source.fps:g}")


def _open_file(source: Source, path: Path, expected: Expected) -> Signals:
    """A feature or sensor file at the source's rate."""
    note = read_note(path) if path.suffix.lower() == ".npy" else None
    if note and source.made_by and note["extractor"]["weights"] != source.made_by:
        raise InputError("was not made by the extractor that this model was trained on", path)
    if note and source.every % note["stride"]:
        cause = f"has a row every {note['stride']} frames, but the model reads one every {source.every}"
        raise InputError(cause, path)
    return open_signals(path, expected)


def _video_feed(encoder: Encoder, source: Source, path: Path, fps: float | None) -> Feed:
    from bf_segment.video.reader import Video

    video = Video(path, fps or source.fps)
    for rows, frames in encode_videos(encoder, [(video, source.fps or video.fps)], source.every):
        if frames:
            yield rows.repeat(source.every, 0)[:frames]


def _array_feed(source: Source, frames: Any) -> Feed:
    if np.ndim(frames) < 2 or not len(frames):
        raise InputError(f"expected shape (frames, {source.width}), not {np.shape(frames)}")
    size = max(1, PIECE_VALUES // source.width)
    return (frames[start : start + size] for start in range(0, len(frames), size))


def stored_feeds(
    description: Description,
    encoder: Encoder | None,
    given: Mapping[str, Any],
    fps: float | None,
    reading: dict[str, Any] | None,
    recording: str | None = None,
) -> dict[str, Feed]:
    feeds, files = {}, {}
    for source in description.sources:
        if source.name not in given:
            continue
        part = given[source.name]
        if _is_path(part) and is_video(Path(part)):
            feeds[source.name] = _video_feed(require_encoder(encoder, source, part), source, Path(part), fps)
            continue
        check_rate(source, fps if len(given) == 1 else None)
        if _is_path(part):
            expected = description.expected(source, reading)._replace(recording=recording)
            files[source.name] = _open_file(source, Path(part), expected)
        else:
            feeds[source.name] = _array_feed(source, part)
    return feeds | {name: signals.pieces for name, signals in (lined_up(files) if len(files) > 1 else files).items()}


def in_turn(feeds: Mapping[str, Feed], description: Description) -> Iterator[dict[str, Any]]:
    """What to push: each time a piece of the source that is furthest behind. One that has ended is left out."""
    rates = {source.name: source.fps or 1.0 for source in description.sources}
    reached_s = dict.fromkeys(feeds, 0.0)
    while reached_s:
        name = min(reached_s, key=reached_s.__getitem__)
        piece = next(feeds[name], None)
        if piece is None:
            del reached_s[name]
        else:
            reached_s[name] += len(piece) / rates[name]
            yield dict.fromkeys(reached_s, ()) | {name: piece}


def at_own_rate(timeline: Timeline, given: Mapping[str, Any], fps: float | None) -> Timeline:
    """The labels of a lone video, frame by frame at that video's rate, whatever the model's is."""
    path, *others = given.values()
    if others or not _is_path(path) or not is_video(Path(path)):
        return timeline
    from bf_segment.video.reader import SLACK_S, Video

    video = Video(path, fps or timeline.fps)
    if timeline.fps is None or math.isclose(timeline.fps, video.fps):
        return timeline
    ticks = (np.arange(video.count(video.fps)) / video.fps + SLACK_S) * timeline.fps
    shown = np.minimum(ticks.astype(int), len(timeline) - 1)
    return replace(timeline, tracks={name: track[shown] for name, track in timeline.tracks.items()}, fps=video.fps)
