"""Choosing a model's decoder settings and calibrating its confidence, on people whom it did not train on."""

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from bf_segment.chain import Chain, FixedLag, hold_labels
from bf_segment.layouts import Example
from bf_segment.metrics import score_recording, summarize
from bf_segment.models import ActionSegmentor
from bf_segment.models.decoder import usual_settings
from bf_segment.models.preprocessor import encode_targets
from bf_segment.runtime.steps import frames_labelled, labelling_steps
from bf_segment.runtime.whole import Scored, label_scored
from bf_segment.timeline.model import UNLABELLED, Timeline, Track, side_by_side

_COSTS = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)  # nats
_HYSTERESES, _SHARES = (0.0, 1.0), (0.3, 0.6, 0.9)  # in nats, and as shares of the cost
_STANDARD_ERRORS = 2
_TEMPERATURES = np.geomspace(0.4, 5, 45)
_CALIBRATED_STEPS = 50_000
_FITTED_STEPS, _STRETCH_STEPS = 2**19, 2**14


def fit_smoothing(
    logits: Sequence[np.ndarray],
    truths: Sequence[Track],
    classes: tuple[str, ...],
    lag: int,
    fade: float | None,
    stride: int,
    background: Collection[str] = (),
    usual_hysteresis: float = 0.0,
) -> tuple[float, float]:
    """One track's cost and hysteresis: the usual ones, unless others clearly gain in accuracy + macro-F1 + F1@50.

    The plain best of so many choices on a dozen recordings does worse on new ones than not choosing at all.
    """
    pairs = [pair for pair in zip(logits, truths, strict=True) if (pair[1].labels != UNLABELLED).any()]
    usual = usual_settings(lag, fade, usual_hysteresis)
    if not pairs:
        return usual

    def by_recording(marginals: list[np.ndarray], hysteresis: float) -> np.ndarray:
        scores = []
        for index, (beliefs, (_, truth)) in enumerate(zip(marginals, pairs, strict=True)):
            labels = hold_labels(beliefs, hysteresis, fade or math.inf)[labelling_steps(0, len(truth.labels), stride)]
            guess, true = Timeline({"": Track(classes, labels)}), Timeline({"": truth})
            scores.append(score_recording(guess, true, str(index), background=background))
        return np.array(
            [row["accuracy"] + row["macro_f1"] + row["f1_50"] for row in summarize(scores)["recordings"].values()]
        )

    merits = {}
    for cost in dict.fromkeys([usual[0], *_COSTS]):
        chain = Chain.switching(len(classes), cost)
        marginals = [FixedLag(chain, lag, True, {}).push(scores, last=True) for scores, _ in pairs]
        for hysteresis in dict.fromkeys([usual[1], *_HYSTERESES, *(cost * share for share in _SHARES)]):
            merits[cost, hysteresis] = by_recording(marginals, hysteresis)

    def sure_gain(settings: tuple[float, float]) -> float:
        gains = merits[settings] - merits[usual]
        return float(gains.mean() - _STANDARD_ERRORS * gains.std() / math.sqrt(max(1, len(gains) - 1)))

    return max(merits, key=sure_gain)  # the usual ones come first, and so win a tie


def fit_temperature(logits: np.ndarray, emitted: np.ndarray, true: np.ndarray) -> float:
    """The temperature at which the emitted label's probability best foretells whether it is right (Brier's score).

    >>> logits, emitted = np.tile([4.0, 0], (100, 1)), np.zeros(100, int)
    >>> round(fit_temperature(logits, emitted, true=np.arange(100) // 88), 1)  # right 88% of the time
    2.0
    """
    usable = np.flatnonzero((true != UNLABELLED) & (emitted != UNLABELLED))
    usable = usable[:: len(usable) // _CALIBRATED_STEPS + 1]
    if not len(usable):
        return 1.0
    below_top = (logits[usable] - logits[usable].max(1, keepdims=True)).T.copy()
    right, of_emitted = emitted[usable] == true[usable], below_top[emitted[usable], np.arange(len(usable))]
    errors = [np.square(np.exp(of_emitted / t) / np.exp(below_top / t).sum(0) - right).mean() for t in _TEMPERATURES]
    return float(_TEMPERATURES[np.argmin(errors)])


def _stretches(lengths: Sequence[int], stride: int) -> list[tuple[int, slice]]:
    """Which frames of which recordings to fit on: all, or beyond `_FITTED_STEPS` stretches spread evenly over them."""
    every = math.ceil(sum(lengths) / (_FITTED_STEPS * stride))
    size = _STRETCH_STEPS * stride if every > 1 else max(lengths, default=1)
    starts = [(index, start) for index, length in enumerate(lengths) for start in range(0, length, size)]
    return [(index, slice(start, start + size)) for index, start in starts[:: max(1, every)]]


def _unseen(
    model: ActionSegmentor, training: Sequence[Example], validation: Sequence[Example]
) -> Iterator[tuple[Timeline, Scored]]:
    """True labels, with the scores of those members that did not train on them."""
    held_out = [(example, model.members) for example in validation]
    for example in training:
        members = [member for member in model.members if example.name in member.held_out]
        if members:
            held_out.append((example, members))
    for index, frames in _stretches([len(example.timeline) for example, _ in held_out], model.stride):
        example, members = held_out[index]
        yield example.timeline.crop(frames.start, frames.stop), model.score(example.features()[frames], members)


def fit_decoding(
    model: ActionSegmentor, training: Sequence[Example], validation: Sequence[Example], background: Collection[str]
) -> list[str]:
    """Set each rung's decoder and temperatures in the model, and say what they came to."""
    if not model.members[0].head.gives_logits:
        return []
    unseen = list(_unseen(model, training, validation))
    if not unseen:
        return ["No recording was held out, so the decoder has its usual settings and confidence is not calibrated."]
    # Where features are cleaner in training than they will be in use, held-out recordings flatter the model too.
    flattered = any(reader.augmentation.blend for member in model.members for reader in member.readers)
    parts, lines = side_by_side(map(len, model.tracks.values())), []
    for index, rung in enumerate(model.describe().rungs):
        first = rung.output * parts[-1].stop
        steps = [frames_labelled(len(truth), model.stride, model.stride // 2) for truth, _ in unseen]
        logits = [
            scored.scores[rung.label_delay :, first:][: len(frames)]
            for (_, scored), frames in zip(unseen, steps, strict=True)
        ]
        for track, (name, classes) in enumerate(model.tracks.items()):
            if model.decoder and model.decoder.wants_fit and not flattered:
                of_track = [scores[:, parts[track]] for scores in logits]
                truths = [truth.tracks[name] for truth, _ in unseen]
                fade = model.decoder.fades[track]
                settings = fit_smoothing(
                    of_track, truths, classes, rung.lag or 0, fade, model.stride, background, model.decoder.hysteresis
                )
                model.decoder.choose(index, track, *settings)
        description = model.describe()
        emitted, true = [], []
        for (truth, scored), frames in zip(unseen, steps, strict=True):
            timeline = label_scored(description, scored, description.rungs[index])
            emitted.append(np.stack([track.labels[frames] for track in timeline.tracks.values()], 1))
            true.append(encode_targets(truth, model.tracks)[frames])
        columns = zip(model.tracks, parts, np.concatenate(emitted).T, np.concatenate(true).T, strict=True)
        for track, (name, part, guesses, labels) in enumerate(columns):
            temperature = fit_temperature(np.concatenate(logits)[:, part], guesses, labels)
            model.temperatures[index, track] = temperature = max(temperature, 1.0) if flattered else temperature
            cost, hysteresis, *_ = description.rungs[index].tracks[track]
            settings_text = f"switch_cost={cost:g}, hysteresis={hysteresis:g}, temperature={temperature:.2f}"
            lines.append(f"Decoder for {name} at {description.delay(rung).length_text(model.fps)}: {settings_text}")
    return lines
