"""Plain words for a model that is worse than its score suggests."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bf_segment.metrics.summary import HEADLINE

type Summary = Mapping[str, Any]

_MARGIN = 2  # points; a smaller difference from a baseline may be chance
_NEARLY_PERFECT = 98
_COLLAPSE = 10  # points of accuracy
_POOR_CALIBRATION = 10  # points
_RARE = 0.02  # of the labelled frames
_NAMED = 5  # classes in one sentence


def verdicts(summary: Summary) -> list[str]:
    """What is wrong with a model, each with its likely cause. The list is empty if nothing stands out.

    Args:
        summary: From `summarize`, with `baselines`, `cold_start` and `calibration` where they were measured.
    """
    return [*_against_baselines(summary), *_never_predicted(summary), *_cold_start(summary), *_confidence(summary)]


def _segment_cause(summary: Summary) -> str | None:
    counts = [pair for track in summary["tracks"].values() for pair in track.get("segments", {}).values()]
    true, predicted = (sum(pair[side] for pair in counts) for side in ("true", "predicted"))
    if predicted > 2 * true > 0:
        return f"Its labels flicker ({predicted:,} segments for {true:,} true ones): allow more delay, or a decoder."
    if true > 2 * predicted:
        return (
            f"It finds {predicted:,} segments where there are {true:,}, so it probably had too few updates, "
            "or its step or decoder is too slow for these actions."
        )
    return None


def _against_baselines(summary: Summary) -> Iterator[str]:
    baselines = summary.get("baselines") or {}
    commonest, trees = baselines.get("commonest"), baselines.get("window_trees")

    def compared(baseline: Summary, keys: list[str]) -> str:
        return ", ".join(f"{HEADLINE[key]} {summary[key]:.1f} against {baseline[key]:.1f}" for key in keys)

    def no_better(scores: Summary, key: str) -> bool:
        return bool(commonest and scores[key] <= commonest[key] + _MARGIN)

    frame_keys = ["accuracy", "macro_f1"]
    if commonest and summary["macro_f1"] < _NEARLY_PERFECT:
        # Where one class fills nearly every frame, no model can be much more accurate than the guess.
        less_accurate = summary["accuracy"] < commonest["accuracy"] - _MARGIN
        if no_better(summary, "macro_f1") or (less_accurate and not no_better(trees or summary, "accuracy")):
            if trees is None:
                cause = "It probably had too few updates, or the labels do not line up with the inputs."
            elif no_better(trees, "macro_f1"):
                cause = "Nor do the trees, so the inputs may not show these actions, or the labels may be out of step."
            else:
                cause = (
                    "The trees learn more from the same inputs, so it probably had too few updates or too long a step."
                )
            yield f"The model does not beat the commonest guess ({compared(commonest, frame_keys)}). {cause}"
            return
        if less_accurate:
            yield (
                f"The model does not beat the commonest guess in accuracy ({compared(commonest, frame_keys)}). "
                "The inputs may say little about these actions, or there may be too few training recordings."
            )
    if trees is None:
        return
    behind = [key for key in (*frame_keys, "f1_50") if summary[key] < trees[key] - _MARGIN]
    level = [key for key in (*frame_keys, "f1_50") if summary[key] <= trees[key] and summary[key] < _NEARLY_PERFECT]
    if keys := level if len(level) == len(frame_keys) + 1 else behind:
        cause = _segment_cause(summary) or "It probably needs more training recordings or updates, or a shorter step."
        yield f"The model does not beat the window trees ({compared(trees, keys)}). {cause}"


def _never_predicted(summary: Summary) -> Iterator[str]:
    for name, track in summary["tracks"].items():
        confusion = np.array(track["confusion"])
        true, predicted = confusion.sum(1), confusion.sum(0)[:-1]
        missed = [index for index in np.argsort(-true, kind="stable") if true[index] and not predicted[index]]
        if not missed:
            continue
        names = ", ".join(f"'{track['classes'][index]}'" for index in missed[:_NAMED])
        names += f" and {len(missed) - _NAMED} more" if len(missed) > _NAMED else ""
        where = f" in track '{name}'" if len(summary["tracks"]) > 1 else ""
        share = true[missed].sum() / true.sum()
        if true[missed[0]] < _RARE * true.sum():
            cause = "Rare or brief actions need more examples, or a step shorter than they are."
        else:
            cause = "Either the training recordings lack them, or training was too short, or the step is too long."
        yield f"The model never predicts {names}{where} ({share:.1%} of the labelled frames). {cause}"


def _cold_start(summary: Summary) -> Iterator[str]:
    cold = summary.get("cold_start")
    if cold and cold["accuracy"] < summary["accuracy"] - _COLLAPSE:
        yield (
            f"From a cold start, accuracy falls from {summary['accuracy']:.1f} to {cold['accuracy']:.1f}. The model "
            "probably leans on the time since the start or on the order of actions, so it will fail where those "
            "differ. Train it on windows that begin anywhere."
        )


def _confidence(summary: Summary) -> Iterator[str]:
    error = (summary.get("calibration") or {}).get("ece")
    if error is not None and error > _POOR_CALIBRATION:
        yield (
            f"Confidence is off by {error:.1f} points on average, so do not read it as a chance of being right. "
            "These recordings probably differ from those that it was calibrated on, or those were too few."
        )
