"""What a score needs beside it to be judged: baselines, a cold start, the other delays, and calibration."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bf_segment.baselines import commonest_baseline, window_baseline
from bf_segment.evaluation.segmental_metric import SegmentalMetric
from bf_segment.layouts import Corpus, Example
from bf_segment.metrics import calibration, headline_scores, score_recording, summarize
from bf_segment.models import ActionSegmentor
from bf_segment.runtime.whole import label_scored
from bf_segment.timeline.model import UNLABELLED, Timeline, concatenate, runs

_SEGMENTS_A_PIECE, _MOST_PIECES = 2, 200


def cold_piece_frames(model: ActionSegmentor, examples: Sequence[Example]) -> int:
    """Short enough to lose the script, but of some use to a model that waits."""
    wait_frames = min(model.delay.wait_frames or 0, 60 * model.stride)
    frames = sum(len(example.timeline) for example in examples)
    tracks = [track for example in examples for track in example.timeline.tracks.values()]
    labelled = sum(int((track.labels != UNLABELLED).sum()) for track in tracks)
    segments = sum(int((runs(track.labels)[2] != UNLABELLED).sum()) for track in tracks)
    return round(max(_SEGMENTS_A_PIECE * labelled / max(1, segments), frames / _MOST_PIECES, 2 * wait_frames, 1))


def from_cold_starts(model: ActionSegmentor, frames: np.ndarray, piece_frames: int, delay: object = None) -> Timeline:
    """A recording's labels, if the model were switched on anew every so many frames."""
    pieces = [frames[start : start + piece_frames] for start in range(0, len(frames), piece_frames)]
    return concatenate(model.segment(pieces, delay))


def _revised_share(first_guesses: Sequence[Timeline], final: Sequence[Timeline]) -> float:
    changed = [
        guess.tracks[name].labels != track.labels
        for guess, timeline in zip(first_guesses, final, strict=True)
        for name, track in timeline.tracks.items()
    ]
    return 100 * float(np.concatenate(changed).mean())


def score_context(
    model: ActionSegmentor, corpus: Corpus, split: str, delay: object, metric: SegmentalMetric
) -> dict[str, Any]:
    """More keys for the summary that `metric` has made of this side of the corpus."""
    examples, description = corpus.side(split), model.describe()
    rung, truths = description.rung(delay), [example.timeline for example in examples]

    def headline(predictions: Sequence[Timeline]) -> dict[str, Any]:
        pairs = zip(predictions, examples, strict=True)
        scores = [score_recording(guess, e.timeline, e.name, e.participant, metric.background) for guess, e in pairs]
        return headline_scores(summarize(scores, metric.average, metric.background))

    context: dict[str, Any] = {"calibration": calibration(metric.timelines.values())}
    if len(description.rungs) > 1:
        scored = [model.score(example.features()) for example in examples]
        by_rung = {each: [label_scored(description, scores, each) for scores in scored] for each in description.rungs}
        delays = [description.delay(each).frames or 0 for each in by_rung]
        context["ladder"] = [
            {"delay_frames": frames, "delay_s": frames / model.fps if model.fps else None, **headline(predictions)}
            for frames, predictions in zip(delays, by_rung.values(), strict=True)
        ][::-1]
        context["revised_share"] = _revised_share(by_rung[description.rungs[-1]], by_rung[rung])

    wait_frames = description.delay(rung).wait_frames
    piece_frames = cold_piece_frames(model, examples)
    cold = [from_cold_starts(model, example.features(), piece_frames, delay) for example in examples]
    context["cold_start"] = headline(cold) | {
        "piece_s": piece_frames / model.fps if model.fps else None,
        "calibration": calibration(list(zip(cold, truths, strict=True))),
    }

    known = corpus.side("train") + (corpus.side("val") if split == "test" else [])
    if split != "train":
        training, recordings = [(e.features(), e.timeline) for e in known], [example.features() for example in examples]
        baselines = {"commonest": commonest_baseline, "window_trees": window_baseline}
        context["baselines"] = {
            name: headline(run(training, recordings, wait_frames)) for name, run in baselines.items()
        }
    return context
