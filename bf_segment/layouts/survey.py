"""What a data set holds and what is wrong with it, as plain data."""

from collections import defaultdict
from typing import Any

import numpy as np

from bf_segment.layouts.corpus import Corpus
from bf_segment.timeline.model import UNLABELLED


def _track(corpus: Corpus, name: str) -> dict[str, Any]:
    tracks = [example.timeline.tracks[name] for example in corpus.examples.values()]
    lengths: dict[str, list[int]] = defaultdict(
        list, {} if corpus.spec.concurrent else {c: [] for c in corpus.classes[name]}
    )
    for track in tracks:
        for start, end, label in track.spans():
            lengths[label].append(end - start)
    classes = {
        label: {"segments": len(own), "frames": sum(own), "median_frames": float(np.median(own)) if own else None}
        for label, own in lengths.items()
    }
    return {"classes": classes, "unlabelled_frames": sum(int((track.labels == UNLABELLED).sum()) for track in tracks)}


def survey(corpus: Corpus) -> dict[str, Any]:
    problems = [*corpus.problems, *(problem for fold in corpus.folds for problem in corpus.shared_participants(fold))]
    problems += [problem for fold in corpus.folds if fold != corpus.fold for problem in corpus.shared_recordings(fold)]
    return {
        "layout": corpus.layout,
        "modality": corpus.modality,
        "synthetic": corpus.synthetic,
        "fps": corpus.fps,
        "width": corpus.expected.width,
        "recordings": len(corpus.examples),
        "participants": len({example.participant for example in corpus.examples.values()}),
        "frames": sum(len(example.timeline) for example in corpus.examples.values()),
        "folds": {fold: dict(zip(split._fields, map(len, split), strict=True)) for fold, split in corpus.folds.items()},
        "tracks": {name: _track(corpus, name) for name in corpus.classes},
        "notes": corpus.notes,
        "problems": list(dict.fromkeys(map(str, problems))),
    }
