"""A boosted CRF in words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bf_segment.crf.model import Weights


def explain_chain(
    weights: Weights, chain: int, features: Sequence[str], classes: Sequence[str], top: int
) -> dict[str, Any]:
    """The strongest rules of one chain, and each class's bonus for staying. Weights are in nats."""
    part = weights.parts[chain]
    jumps = np.diff(weights.tables[..., part], axis=1)  # what exceeding each threshold adds
    strength = np.where(weights.thresholds < np.finfo(np.float32).max, np.ptp(jumps, axis=2), 0)
    rules = []
    for index in np.argsort(-strength, axis=None, kind="stable")[:top]:
        feature, cut = divmod(int(index), strength.shape[1])
        if strength[feature, cut] > 1e-9:
            jump = jumps[feature, cut]
            rules.append(
                {
                    "feature": features[feature],
                    "above": float(weights.thresholds[feature, cut]),
                    "favours": classes[int(jump.argmax())],
                    "by": float(jump.max()),
                    "counts_against": classes[int(jump.argmin())],
                    "against_by": float(-jump.min()),
                }
            )
    transitions = weights.pairs[part, part]
    stay = transitions.diagonal() - (transitions.sum(1) - transitions.diagonal()) / max(1, len(classes) - 1)
    return {"rules": rules, "stay_bonus": dict(zip(classes, stay.tolist(), strict=True))}
