"""A recording that is all in memory: through the network once, and then labelled at any of the model's delays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bf_segment.runtime.decoder import Rung
from bf_segment.runtime.description import Description
from bf_segment.runtime.steps import Stage, Stepper, labelling_steps
from bf_segment.signals.missing import longest_bridged_gap
from bf_segment.signals.model import PIECE_VALUES
from bf_segment.timeline.model import UNLABELLED, Timeline

_PIECE_FRAMES = 2**14  # at most: each is copied to fill its gaps, and the network takes all that has gathered


class Scored(NamedTuple):
    scores: np.ndarray  # a row for each step, and for each of the longest label delay
    no_data: np.ndarray  # (frames,) booleans


def score_whole(description: Description, network: Stage, frames: np.ndarray, fill: bool = True) -> Scored:
    """Without `fill`, NaN goes into the network as it is."""
    filler, size = description.gap_filler(), max(1, min(_PIECE_FRAMES, 8 * PIECE_VALUES // description.width))
    stepper, scores, no_data = Stepper(description.stride, filler.width), [], np.zeros(len(frames), bool)
    for start in range(0, len(frames), size):
        piece, last = frames[start : start + size], start + size >= len(frames)
        piece = filler.push(piece) if fill else filler.flagged(piece, None)
        if filler.silences is not None:
            no_data[start : start + size] = filler.silences > longest_bridged_gap(description.fps)
        scores.append(network.push(stepper.push(piece, last), last))
    return Scored(np.concatenate(scores), no_data)


def label_scored(description: Description, scored: Scored, rung: Rung) -> Timeline:
    labeller = description.labeller(rung)
    labeller.take(scored.scores, last=True)
    rows = labeller.rows_from(0).take(labelling_steps(0, len(scored.no_data), description.stride), axis=0)
    rows[scored.no_data, -len(description.tracks) :] = UNLABELLED
    return description.timeline(rows)


def trace_nan(description: Description, new_network: Callable[[], Stage], rung: Rung) -> int | None:
    """The delay in frames, from how far back a NaN in the input reaches in the output; None if that shows no bound.

    Changing a value would not do: the furthest tap's effect rounds to nothing, while NaN passes any weight.
    """
    stride, room = description.stride, 2 * (description.delay(rung).wait_frames or 0) + 64 * description.stride
    start, reach = (room // stride + 1) * stride, 0
    for first in range(start, start + min(stride, 2)):  # the last frame of a step, and the first of the next
        frames = np.zeros((start + 2 * stride + 1, description.width), np.float32)
        frames[first:] = np.nan
        scored = score_whole(description, new_network(), frames, fill=False)
        for track in label_scored(description, scored, rung).tracks.values():
            assert track.probabilities is not None
            touched = np.flatnonzero((track.labels == UNLABELLED) | np.isnan(track.probabilities).any(1))
            if not len(touched):  # some part has put a number in its place
                return None
            reach = max(reach, first - int(touched[0]))
    return None if reach > room else description.source_lookahead_frames + reach
