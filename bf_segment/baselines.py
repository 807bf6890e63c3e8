"""Two models that need no thought, against which a trained one is judged."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bf_segment.errors import InputError
from bf_segment.timeline.model import UNLABELLED, Timeline, Track, runs

type Training = Sequence[tuple[np.ndarray, Timeline]]

# What bounds the cost. A statistic is one number that the trees read.
_MAX_COLUMNS = 40
_MAX_TRAINING_WORK = 50_000_000  # values that pass through the windows; beyond it, recordings are left out
_MAX_TRAINING_ROWS = 24_000
_MAX_TRAINING_STATISTICS = 4_000_000
_MAX_PREDICTED_ROWS = 150_000
_MAX_PREDICTED_STATISTICS = 25_000_000
_SCALING_ROWS = 2_000
_TREES = 40
_STATISTICS_A_WINDOW = 3


def _on_common_classes(training: Training) -> dict[str, list[Track]]:
    """For each track its labels in every recording, as indices into one list of classes."""
    if not training:
        raise InputError("a baseline needs a recording to train on")
    found = {}
    for name in training[0][1].tracks:
        tracks = [timeline.tracks[name] for _, timeline in training]
        classes = tuple(dict.fromkeys(label for track in tracks for label in track.classes))
        found[name] = [track.recode(classes) for track in tracks]
    return found


def commonest_baseline(
    training: Training, recordings: Sequence[np.ndarray], delay_frames: int | None = None
) -> list[Timeline]:
    """Label every frame with the class that has most training frames, track by track.

    The arguments and the result are those of `window_baseline`. The delay changes nothing.
    """
    commonest = {}
    for name, tracks in _on_common_classes(training).items():
        labels = np.concatenate([track.labels for track in tracks])
        counts = np.bincount(labels[labels != UNLABELLED])
        commonest[name] = replace(tracks[0], labels=np.array([counts.argmax() if counts.size else UNLABELLED]))
    fps = training[0][1].fps
    return [
        Timeline({name: track[np.zeros(len(values), int)] for name, track in commonest.items()}, fps)
        for values in recordings
    ]


@dataclass(frozen=True)
class _Scaling:
    """Standardises the columns, and reduces many to their principal components."""

    mean: np.ndarray
    scale: np.ndarray
    components: np.ndarray | None = None

    @classmethod
    def fit(cls, recordings: Sequence[np.ndarray]) -> "_Scaling":
        from sklearn.utils.extmath import randomized_svd

        stride = math.ceil(sum(map(len, recordings)) / _SCALING_ROWS)
        sample = np.ma.masked_invalid(np.concatenate([values[::stride] for values in recordings]).astype(np.float64))
        deviation = sample.std(0).filled(0)
        scaling = cls(sample.mean(0).filled(0).astype("f4"), np.where(deviation > 0, deviation, 1).astype("f4"))
        if sample.shape[1] <= _MAX_COLUMNS:
            return scaling
        standardised = ((sample - scaling.mean) / scaling.scale).filled(0).astype(np.float32)
        return replace(scaling, components=randomized_svd(standardised, _MAX_COLUMNS, n_iter=2, random_state=0)[2])

    def columns(self, values: np.ndarray) -> np.ndarray:
        """(columns, T), with NaN for what is missing."""
        standardised = (values - self.mean) / self.scale
        if self.components is None:
            return np.ascontiguousarray(standardised.T)
        missing = np.isnan(standardised)
        standardised[missing] = 0
        return np.where(missing.all(1), np.float32("nan"), self.components @ standardised.T)


def _windows(tracks: Sequence[Track], delay_frames: int | None) -> np.ndarray:
    """The first and last frame of each window, relative to the frame that is labelled.

    Sizes run from a part of the briefest class's usual segment to beyond the longest class's. A window is as
    nearly centred as the delay allows. Two more, before and after the frame, tell on which side a change lies.
    """
    lengths: dict[str, Counter[int]] = {}
    for track in tracks:
        for start, end, label in zip(*(part.tolist() for part in runs(track.labels)), strict=True):
            if label != UNLABELLED:
                lengths.setdefault(track.classes[label], Counter())[end - start] += 1
    usual = [float(np.median(list(counts.elements()))) for counts in lengths.values()] or [1.0]
    sizes = np.geomspace(max(2, min(usual) / 8), max(4, 1.5 * max(usual)), 4).round().astype(int).tolist()
    reach = max(sizes) if delay_frames is None else delay_frames
    windows = {(0, 0), (-sizes[1], 0), (0, min(reach, sizes[1]))}
    for size in sizes:
        ahead = min(reach, size // 2)
        windows.add((ahead - size + 1, ahead))
    return np.array(sorted(windows))


def _statistics(columns: np.ndarray, frames: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """(frames, statistics): each column's mean, deviation and mean absolute change in each window."""
    starts = np.clip(frames + windows[:, :1], 0, columns.shape[1])
    ends = np.clip(frames + windows[:, 1:] + 1, 0, columns.shape[1])

    def sums(values: np.ndarray) -> np.ndarray:
        running = np.zeros(len(values) + 1)
        np.cumsum(values, dtype=np.float64, out=running[1:])
        return running[ends] - running[starts]

    found = np.empty((len(columns), _STATISTICS_A_WINDOW, len(windows), len(frames)), np.float32)
    for index, column in enumerate(columns):
        values = column.astype(np.float64)
        changes, present = np.abs(np.diff(values, prepend=values[:1])), ends - starts
        if (missing := np.isnan(values)).any():
            values[missing], changes[np.isnan(changes)], present = 0, 0, sums(~missing)
        count = np.maximum(present, 1)
        mean = sums(values) / count
        # No deviation is negative, so that value tells the trees that the window was empty.
        deviation = np.where(present > 0, np.sqrt(np.maximum(sums(values**2) / count - mean**2, 0)), -1)
        found[index] = mean, deviation, sums(changes) / count
    return found.reshape(math.prod(found.shape[:-1]), len(frames)).T


def window_baseline(training: Training, recordings: Sequence[np.ndarray], delay_frames: int | None) -> list[Timeline]:
    """Label recordings with scikit-learn's extra trees, on statistics of a few windows around each frame.

    Nothing is tuned. To bound the cost, the trees learn from a sample of the frames, and in long recordings
    they label every n-th frame and that label is held. The same input always gives the same result.

    Args:
        training: Pairs of (T, width) features, with NaN for missing values, and their labels.
        recordings: The features to label.
        delay_frames: How far past a frame a window may reach, or None for no limit.

    Returns:
        A timeline for each recording, with the tracks of the training labels.
    """
    from sklearn.ensemble import ExtraTreesClassifier

    timelines = commonest_baseline(training, recordings)  # the answer in a track that has nothing to learn from
    # Reducing a value to components costs about a tenth of what the windows do.
    work = sum(len(values) * min(values.shape[1], _MAX_COLUMNS) + values.size / 10 for values, _ in training)
    training = training[:: math.ceil(work / _MAX_TRAINING_WORK)]
    tracks = _on_common_classes(training)
    scaling = _Scaling.fit([values for values, _ in training])
    windows = _windows([track for same_name in tracks.values() for track in same_name], delay_frames)
    width = min(len(scaling.mean), _MAX_COLUMNS) * len(windows) * _STATISTICS_A_WINDOW

    labelled = [
        np.flatnonzero(np.any([track.labels != UNLABELLED for track in of_recording], axis=0))
        for of_recording in zip(*tracks.values(), strict=True)
    ]
    wanted_rows = min(_MAX_TRAINING_ROWS, _MAX_TRAINING_STATISTICS // width) / math.sqrt(len(tracks))
    share, rng = wanted_rows / max(1, sum(map(len, labelled))), np.random.default_rng(0)
    sampled = [frames[rng.random(len(frames)) < share] for frames in labelled]
    rows = np.concatenate(
        [
            _statistics(scaling.columns(values), frames, windows)
            for (values, _), frames in zip(training, sampled, strict=True)
        ]
    )
    stride = max(1, math.ceil(sum(map(len, recordings)) / min(_MAX_PREDICTED_ROWS, _MAX_PREDICTED_STATISTICS // width)))
    questions = [_statistics(scaling.columns(v), np.arange(0, len(v), stride), windows) for v in recordings]
    if not sum(map(len, questions)):
        return timelines
    edges = np.cumsum([len(question) for question in questions])[:-1]

    for name, same_name in tracks.items():
        labels = np.concatenate([track.labels[frames] for track, frames in zip(same_name, sampled, strict=True)])
        if (known := labels != UNLABELLED).any():
            trees = ExtraTreesClassifier(_TREES, min_samples_leaf=2, random_state=0).fit(rows[known], labels[known])
            answers = np.split(trees.predict(np.concatenate(questions)), edges)
            for timeline, values, answer in zip(timelines, recordings, answers, strict=True):
                timeline.tracks[name] = replace(same_name[0], labels=answer.repeat(stride)[: len(values)])
    return timelines
