"""Pairing prediction files with truth files, and bringing each pair to one length."""

import logging
from collections.abc import Iterator
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.timeline.annotation import Annotation
from bf_segment.timeline.model import Timeline, tolerance_frames
from bf_segment.timeline.read import annotation_files, read_annotation

logger = logging.getLogger(__name__)


def _by_name(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in annotation_files(folder):
        if (other := files.setdefault(path.stem.removesuffix("-phase"), path)) != path:
            raise InputError(f"has two files for one recording, {other.name} and {path.name}", folder)
    return files


def _paths(predictions: Path, truth: Path) -> Iterator[tuple[str, Path, Path]]:
    if not predictions.is_dir() and not truth.is_dir():
        yield truth.stem, predictions, truth
        return
    if not truth.is_dir():
        raise InputError("must be a folder, as the predictions are one" if truth.exists() else "no such folder", truth)
    predicted, true = (
        _by_name(predictions) if predictions.is_dir() else {predictions.stem: predictions},
        _by_name(truth),
    )
    for name in predicted.keys() - true.keys():
        raise InputError(f"has no truth of the same name in {truth}", predicted[name])
    if len(true) > len(predicted):
        logger.info("Scoring the %d of %d recordings that have a prediction.", len(predicted), len(true))
    yield from ((name, path, true[name]) for name, path in predicted.items())


def _frames(predicted: Annotation, true: Annotation, fps: float | None, tolerance_s: float) -> int:
    """A prediction may outlast a truth that leaves gaps; segments that stop early count as wrong."""
    given, wanted = predicted.length(fps), true.length(fps)
    if given > wanted and not true.complete:
        return given
    if abs(given - wanted) <= tolerance_frames(tolerance_s, fps, wanted):
        return min(given, wanted)
    if given > wanted or predicted.complete:
        raise InputError(f"has {given} frames, but {true.path} has {wanted}", predicted.path)
    return wanted


def read_pairs(
    predictions: Path,
    truth: Path,
    fps: float | None = None,
    gap: str | None = None,
    concurrent: bool = False,
    tolerance_s: float = 3.0,
) -> dict[str, tuple[Timeline, Timeline]]:
    """Prediction and truth by recording, from two files or two folders."""
    pairs, trimmed = {}, 0
    for name, *paths in _paths(predictions, truth):
        predicted, true = map(read_annotation, paths)
        rate = fps or predicted.fps or true.fps
        frames, joint = _frames(predicted, true, rate, tolerance_s), concurrent or true.concurrent
        trimmed += frames < true.length(rate) or frames < predicted.length(rate)
        tracks = true.tracks if len(true.tracks) > 1 or len(predicted.tracks) > 1 else None
        if tracks and not set(tracks) & set(predicted.tracks):
            cause = f"has none of the truth's tracks ({', '.join(tracks)}), only {', '.join(predicted.tracks)}"
            raise InputError(cause, predicted.path)
        pairs[name] = (predicted.timeline(rate, frames, gap, joint, tracks), true.timeline(rate, frames, gap, joint))
    if trimmed:
        logger.info("Trimmed %d recordings to the shorter of prediction and truth.", trimmed)
    return pairs
