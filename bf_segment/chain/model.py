"""A chain's fixed parts, and exact inference over a whole recording."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bf_segment.chain import recursions

# Scores further than this below the best count as this far, so that some path always keeps a weight.
FLOOR = -230.0


def weights(scores: np.ndarray, axis: int | None = -1) -> np.ndarray:
    """`exp(scores)` in float64, scaled so that the largest is 1."""
    shifted = np.subtract(scores, scores.max(axis, keepdims=True), dtype=np.float64)
    return np.exp(np.maximum(shifted, FLOOR, out=shifted), out=shifted)


class Posterior(NamedTuple):
    """Beliefs are (T, states). A neighbour's belief without a step's own message is its virtual evidence."""

    marginals: np.ndarray
    forwards: np.ndarray
    backwards: np.ndarray
    log_partition: float


class Chain:
    """`sum_t U_t(y_t) + sum_t A[y_{t-1}, y_t]` for each factor, plus `C[y1_t, y2_t]` for coupled pairs.

    >>> Chain.switching(2, cost=3).best_path(np.array([[2.0, 0], [0, 1], [2, 0]])).tolist()
    [0, 0, 0]
    """

    def __init__(
        self, transitions: Sequence[np.ndarray], couplings: Mapping[tuple[int, int], np.ndarray] | None = None
    ) -> None:
        self.sizes = np.array([len(table) for table in transitions])
        self.classes = np.indices(tuple(self.sizes), np.uint32).reshape(
            len(self.sizes), -1
        )  # (factors, states)
        self.states = self.classes.shape[1]
        self.moves = np.zeros((len(self.sizes), max(self.sizes), max(self.sizes)))
        for moves, table in zip(self.moves, transitions, strict=True):
            moves[: len(table), : len(table)] = weights(table, None)
        self.reverse = np.ascontiguousarray(self.moves.transpose(0, 2, 1))
        self._members = np.hstack(
            [np.eye(size)[own] for size, own in zip(self.sizes, self.classes, strict=True)]
        )
        coupled = np.zeros(self.states)
        for (first, second), table in (couplings or {}).items():
            coupled += table[self.classes[first], self.classes[second]]
        self._coupling = weights(coupled)
        self._log_scales = float(coupled.max()), sum(float(table.max()) for table in transitions)

    @classmethod
    def switching(cls, classes: int, cost: float) -> "Chain":
        """One factor in which every change of class costs the same."""
        return cls([cost * (np.eye(classes) - 1)])

    def split(self, scores: np.ndarray) -> list[np.ndarray]:
        return np.split(scores, np.cumsum(self.sizes)[:-1], axis=1)

    def evidence(self, scores: np.ndarray) -> np.ndarray:
        """(T, states) weights from (T, all factors' classes) scores."""
        if len(self.sizes) == 1:
            return weights(scores)
        product, *others = map(weights, self.split(scores))
        for factor in others:
            product = (product[:, :, None] * factor[:, None]).reshape(
                len(scores), product.shape[1] * factor.shape[1]
            )
        return np.multiply(product, self._coupling, out=product)

    def by_class(self, beliefs: np.ndarray) -> np.ndarray:
        """Sum (T, states) beliefs down to each factor's classes, side by side."""
        return beliefs if len(self.sizes) == 1 else beliefs @ self._members

    def posterior(self, scores: np.ndarray, best: bool = False) -> Posterior:
        """Forward-backward. With `best`, the marginals are those of the best path through each state."""
        evidence = self.evidence(scores)
        forwards, log_total = recursions.forward(evidence, np.ones(self.states), self.moves, self.sizes, best)
        marginals, backwards = recursions.backward(evidence, forwards, self.reverse, self.sizes, best)
        log_total += sum(float(part.max(1).sum(dtype=np.float64)) for part in self.split(scores))
        log_total += len(scores) * self._log_scales[0] + (len(scores) - 1) * self._log_scales[1]
        return Posterior(marginals, forwards, backwards, log_total)

    def best_path(self, scores: np.ndarray) -> np.ndarray:
        """Viterbi: (T,) states."""
        forwards, _ = recursions.forward(
            self.evidence(scores), np.ones(self.states), self.moves, self.sizes, True
        )
        return recursions.backtrack(forwards, self.reverse, self.classes)
