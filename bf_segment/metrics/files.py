"""Pairing prediction files with truth files, and bringing each pair to one length."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from bf_segment.errors import InputError
from bf_segment.tables import misspelling
from bf_segment.timeline.annotation import LEAVE_UNLABELLED, Annotation, Recordings, notes_once
from bf_segment.timeline.model import (
    NO_ACTION,
    NO_DATA,
    UNLABELLED,
    Timeline,
    base_actions,
    natural_order,
    tolerance_frames,
)
from bf_segment.timeline.read import annotated_recording, annotation_files, read_annotations

logger = logging.getLogger(__name__)

type AnnotationPairs = dict[str, tuple[Annotation, Annotation]]  # prediction and truth by recording
_NUMBER = re.compile(r"[-+]?\d{1,15}(\.\d*)?([eE][-+]?\d\d?)?")


def _plain(name: str) -> str:
    return annotated_recording(Path(f"{name}.txt")) if "/" not in name else name


def _predictions(path: Path) -> dict[str, Annotation]:
    found: dict[str, Annotation] = {}
    for file in annotation_files(path) if path.is_dir() else [path]:
        recordings = read_annotations(file)
        for title, read in recordings.items():
            name = title if len(recordings) > 1 else file.stem
            if name in found:
                raise InputError(f"has two files for one recording, {found[name].path.name} and {file.name}", path)
            found[name] = read()
    return found


def _candidates(found: Recordings, names: Collection[str]) -> Iterator[tuple[str, Annotation]]:
    """Those of a file's recordings that go by these names, their own or else their videos'."""
    for title, read in found.items():
        try:
            annotation = read()
        except InputError:
            if title in names:
                raise
            continue  # a faulty observation says so only when it is asked for by name
        videos = {Path(name).stem for name in annotation.media}
        if title in names and (len(videos) < 2 or videos.isdisjoint(names)):
            yield title, annotation
        elif not videos.isdisjoint(names):
            parts = annotation.by_video()
            yield from ((name, parts[name]) for name in parts if name in names and (name == title or name not in found))


def _truths_in(files: Iterable[Recordings], names: Collection[str]) -> dict[str, Annotation]:
    truths: dict[str, Annotation] = {}
    for found in files:
        for name, annotation in _candidates(found, names):
            if truths.setdefault(name, annotation) is not annotation:
                cause = f"has two observations of {name}; name the prediction after one of them"
                raise InputError(cause, annotation.path)
    return truths


def _readable(paths: Iterable[Path]) -> Iterator[Recordings]:
    for path in paths:
        with suppress(InputError):  # no prediction is named after it
            yield read_annotations(path)


def _truths_in_folder(folder: Path, names: Collection[str]) -> dict[str, Annotation]:
    """From the files of these names. Only if that leaves some without are the other files searched."""
    files, truths = annotation_files(folder), dict[str, Annotation]()
    for path in files:
        name = path.stem if path.stem in names else annotated_recording(path)
        if name in truths:
            raise InputError(f"has two files for one recording, {truths[name].path.name} and {path.name}", folder)
        if name in names and len(found := read_annotations(path)) == 1:
            truths |= _truths_in([{name: next(iter(found.values()))}], [name])
    if unmatched := {name for name in names if _plain(name) not in truths} - truths.keys():
        truths |= _truths_in(_readable(files), unmatched)
    return truths


def annotation_of(name: str, path: Path) -> Annotation:
    """One recording's annotation, from a folder or a file. A file of one recording serves whatever its name."""
    names = {name, _plain(name)}
    found = {} if path.is_dir() else read_annotations(path)
    matched = _truths_in_folder(path, names) if path.is_dir() else _truths_in([found], names)
    if matched:
        return matched.get(name) or matched[_plain(name)]
    if len(found) == 1:
        return next(iter(found.values()))()
    others = list(found) or [file.stem for file in annotation_files(path)]
    raise InputError(
        f"has no annotation of {name}, only of {', '.join(others[:10])}{', ...' * (len(others) > 10)}", path
    )


def _respelt(predicted: Annotation, spellings: Mapping[float, str], known: Collection[str]) -> Annotation:
    """With classes that are whole numbers spelt as in the truth, since NumPy saves 1 as 1.000e+00."""

    def spelt(label: str) -> str:
        return spellings.get(float(label), label) if label not in known and _NUMBER.fullmatch(label) else label

    intervals = [interval._replace(label=spelt(interval.label)) for interval in predicted.intervals]
    return replace(predicted, intervals=intervals, points=[p._replace(label=spelt(p.label)) for p in predicted.points])


def _labels(annotations: Iterable[Annotation]) -> set[str]:
    labels = set[str]()
    for annotation in annotations:
        labels.update(interval.label for interval in annotation.intervals)
        labels.update(point.label for point in annotation.points)
    return labels


def read_annotation_pairs(predictions: Path, truth: Path) -> AnnotationPairs:
    """Each prediction with its truth. Either side is a folder, or a file of one or many recordings."""
    predicted = _predictions(predictions)
    names = {*predicted, *map(_plain, predicted)}
    if truth.is_dir():
        true, available = _truths_in_folder(truth, names), len(annotation_files(truth))
    else:
        found = read_annotations(truth)
        true, available = _truths_in([found], names), len(found)
        if len(found) == len(predicted) == 1 and not predictions.is_dir():  # two files pair whatever their names
            [guess], [read] = predicted.values(), found.values()
            predicted, true = {truth.stem: guess}, {truth.stem: next(iter(true.values()), None) or read()}
    known = _labels(true.values())
    spellings = {float(label): label for label in sorted(known) if _NUMBER.fullmatch(label) and float(label) % 1 == 0}
    pairs = {}
    for title, guess in predicted.items():
        name = title if title in true else _plain(title)
        if name not in true:
            place = None if title == guess.path.stem else title
            raise InputError(f"has no truth of the same name in {truth}", guess.path, place)
        if name in pairs:
            raise InputError(f"is the second prediction of {name}", guess.path)
        pairs[name] = _respelt(guess, spellings, known), true[name]
    if available > len(pairs):
        logger.info("Scoring the %d of %d recordings that have a prediction.", len(pairs), available)
    for note in notes_once(annotation for pair in pairs.values() for annotation in pair):
        logger.info("%s", note)
    return pairs


def _check_classes(pairs: AnnotationPairs, gap: str | None) -> None:
    guessed, known = (_labels(pair[side] for pair in pairs.values()) for side in (0, 1))
    for name, (_, true) in pairs.items():
        if twins := misspelling(guessed, _labels([true])):
            raise InputError("is '{1}' the predicted class '{0}'? Spell it one way".format(*twins), true.path, name)
    guessed_actions, known_actions = (
        {part for label in side for part in base_actions(label)} for side in (guessed, known)
    )
    strangers = sorted(guessed_actions - known_actions - {gap}, key=natural_order)
    predicted, true = next(iter(pairs.values()))
    if strangers and known_actions and guessed_actions.isdisjoint(known_actions):
        theirs = ", ".join(sorted(known_actions, key=natural_order)[:5])
        cause = f"has no class in common with the truth: {', '.join(strangers[:5])} against {theirs}"
        raise InputError(cause, predicted.path)
    if strangers and true.gap_class(gap) == NO_ACTION and NO_ACTION not in guessed:
        logger.info(
            "The truth's time between actions is %s; if that is '%s', say so with --gap.", NO_ACTION, strangers[0]
        )


def _frames(predicted: Annotation, true: Annotation, fps: float | None, tolerance_s: float) -> int:
    """A prediction may outlast a truth that leaves gaps; segments that stop early count as wrong."""
    given, wanted = predicted.recording_length(fps), true.length(fps)
    if not predicted.complete and predicted.duration is None and true.idle_gaps:
        given = max(given, true.recording_length(fps))  # a list of actions ends with its last one
    if given > wanted and not true.complete:
        return given
    if abs(given - wanted) <= tolerance_frames(tolerance_s, fps, wanted):
        return min(given, wanted)
    if given > wanted or predicted.complete:
        raise InputError(f"has {given} frames, but {true.path} has {wanted}", predicted.path)
    return wanted


def _where_there_is_data(true: Timeline, predicted: Annotation) -> Timeline:
    """Frames for which the prediction says that it had no data are not scored."""
    marks = [interval for interval in predicted.unlabelled if interval.label == NO_DATA]
    if not marks:
        return true
    marked = replace(predicted, intervals=marks, unlabelled=[]).timeline(true.fps, len(true), LEAVE_UNLABELLED)
    no_data = np.all([track.labels != UNLABELLED for track in marked.tracks.values()], axis=0)
    tracks = {name: replace(t, labels=np.where(no_data, UNLABELLED, t.labels)) for name, t in true.tracks.items()}
    return replace(true, tracks=tracks)


def timeline_pairs(
    pairs: AnnotationPairs,
    fps: float | None = None,
    gap: str | None = None,
    concurrent: bool = False,
    tolerance_s: float = 3.0,
) -> dict[str, tuple[Timeline, Timeline]]:
    """Each pair as two timelines of one length. The gaps of a prediction mean what those of its truth do."""
    _check_classes(pairs, gap)
    point_classes = {point.label for _, true in pairs.values() for point in true.points}
    point_classes -= {interval.label for _, true in pairs.values() for interval in true.intervals}
    all_tracks = {interval.track for _, true in pairs.values() for interval in true.intervals}
    timelines, trimmed = {}, 0
    for name, (predicted, true) in pairs.items():
        if true.idle_gaps and len(all_tracks) > 1:  # a subject without events in this recording is idle throughout
            idle = dict.fromkeys([track for track in predicted.tracks if track in all_tracks], true.path)
            true = replace(true, track_files=true.track_files | idle)
        rate = fps or predicted.fps or true.fps
        frames, joint = (
            _frames(predicted, true, rate, tolerance_s),
            concurrent or true.concurrent or predicted.concurrent,
        )
        trimmed += frames < true.length(rate) or frames < predicted.length(rate)
        tracks = true.tracks if len(true.tracks) > 1 or len(predicted.tracks) > 1 else None
        if tracks and not set(tracks) & set(predicted.tracks):
            cause = f"has none of the truth's tracks ({', '.join(tracks)}), only {', '.join(predicted.tracks)}"
            raise InputError(cause, predicted.path)
        states = replace(predicted, intervals=[i for i in predicted.intervals if i.label not in point_classes])
        labelled = _where_there_is_data(true.timeline(rate, frames, gap, joint), predicted)
        timelines[name] = states.timeline(rate, frames, true.gap_class(gap), joint, tracks), labelled
    if trimmed:
        logger.info("Trimmed %d recordings to the shorter of prediction and truth.", trimmed)
    return timelines


def read_pairs(
    predictions: Path,
    truth: Path,
    fps: float | None = None,
    gap: str | None = None,
    concurrent: bool = False,
    tolerance_s: float = 3.0,
) -> dict[str, tuple[Timeline, Timeline]]:
    """Prediction and truth by recording, from two files, or from folders or files of many matched by name."""
    return timeline_pairs(read_annotation_pairs(predictions, truth), fps, gap, concurrent, tolerance_s)
