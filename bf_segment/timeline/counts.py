"""How often classes occur."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from bf_segment.timeline.model import Timeline


def class_frames(timelines: Iterable[Timeline], track: str) -> Counter[str]:
    """Frames of each class in one track."""
    return Counter({names[0]: frames for names, frames in combination_frames(timelines, [track]).items()})


def combination_frames(timelines: Iterable[Timeline], tracks: Sequence[str]) -> Counter[tuple[str, ...]]:
    """Frames of each combination of classes, one a track, where all those tracks are labelled."""
    counts = Counter[tuple[str, ...]]()
    for timeline in timelines:
        chosen = [timeline.tracks[name] for name in tracks]
        labels = np.stack([track.labels for track in chosen], 1)
        starts = np.flatnonzero(np.diff(labels, axis=0, prepend=-2).any(1))
        for row, frames in zip(labels[starts].tolist(), np.diff(starts, append=len(labels)).tolist(), strict=True):
            if min(row) >= 0:
                counts[tuple(track.classes[label] for track, label in zip(chosen, row, strict=True))] += frames
    return counts
