"""Pairing prediction files with truth files, and bringing each pair to one length."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.tables import misspelling
from bf_segment.timeline.annotation import Annotation
from bf_segment.timeline.boris import Observations
from bf_segment.timeline.model import Timeline, tolerance_frames
from bf_segment.timeline.read import annotation_files, read_annotation, read_annotations

logger = logging.getLogger(__name__)


def _by_name(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in annotation_files(folder):
        if (other := files.setdefault(path.stem.removesuffix("-phase"), path)) != path:
            raise InputError(f"has two files for one recording, {other.name} and {path.name}", folder)
    return files


def _observations(found: Observations, names: Collection[str]) -> Observations:
    """A BORIS file's recordings under these names, which are those of observations or else of their videos."""
    matched = {name: found[name] for name in names if name in found}
    for title in sorted(found.keys() - matched.keys()) if len(matched) < len(names) else ():
        with suppress(InputError):  # a faulty observation says so when it is asked for by its own name
            for name, part in found[title]().by_video().items():
                if name in names and name not in found:
                    matched[name] = partial(_ambiguous, name, part) if name in matched else partial(replace, part)
    return matched


def _ambiguous(video: str, annotation: Annotation) -> Annotation:
    raise InputError(f"has two observations of {video}; name the prediction after one of them", annotation.path)


def _annotations(predictions: Path, truth: Path) -> Iterator[tuple[str, Annotation, Annotation]]:
    predicted = _by_name(predictions) if predictions.is_dir() else {predictions.stem: predictions}
    true: Mapping[str, Callable[[], Annotation]]
    if truth.is_dir():
        true = {name: partial(read_annotation, path) for name, path in _by_name(truth).items()}
        known = len(true)
    elif (known := len(found := read_annotations(truth))) == 1 and not predictions.is_dir():
        yield truth.stem, read_annotation(predictions), next(iter(found.values()))()
        return
    else:
        true = _observations(found, predicted)
    for name in predicted.keys() - true.keys():
        raise InputError(f"has no truth of the same name in {truth}", predicted[name])
    if known > len(predicted):
        logger.info("Scoring the %d of %d recordings that have a prediction.", len(predicted), known)
    yield from ((name, read_annotation(path), true[name]()) for name, path in predicted.items())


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
    """Prediction and truth by recording, from two files, or from folders or a BORIS file matched by name."""
    pairs, trimmed = {}, 0
    for name, predicted, true in _annotations(predictions, truth):
        rate = fps or predicted.fps or true.fps
        frames, joint = _frames(predicted, true, rate, tolerance_s), concurrent or true.concurrent
        trimmed += frames < true.length(rate) or frames < predicted.length(rate)
        tracks = true.tracks if len(true.tracks) > 1 or len(predicted.tracks) > 1 else None
        if tracks and not set(tracks) & set(predicted.tracks):
            cause = f"has none of the truth's tracks ({', '.join(tracks)}), only {', '.join(predicted.tracks)}"
            raise InputError(cause, predicted.path)
        pairs[name] = (predicted.timeline(rate, frames, gap, joint, tracks), true.timeline(rate, frames, gap, joint))
    guessed = {label for guess, _ in pairs.values() for track in guess.tracks.values() for label in track.classes}
    for name, (_, labelled) in pairs.items():
        if twins := misspelling(guessed, (label for track in labelled.tracks.values() for label in track.classes)):
            raise InputError("is '{1}' the predicted class '{0}'? Spell it one way".format(*twins), truth, name)
    if trimmed:
        logger.info("Trimmed %d recordings to the shorter of prediction and truth.", trimmed)
    return pairs
