"""The chain recursions, in Numba. Sum-product and max-product are one code, told apart by `best`.

A state is one class of each of several factors, the last factor varying fastest. Beliefs are
probabilities scaled to sum to 1 at every step, so that no length underflows. NaN is passed on.
"""

import numpy as np
from numba import njit

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


@_compiled
def advance(
    belief: np.ndarray, moves: np.ndarray, sizes: np.ndarray, best: bool, out: np.ndarray, spare: np.ndarray
) -> None:
    """One transition, a factor at a time: states x the sum of sizes, not states squared."""
    source = belief
    for factor, size in enumerate(sizes):
        target = out if (len(sizes) - factor) % 2 else spare
        rest, table = len(belief) // size, moves[factor]
        target[:] = 0.0
        # (size, rest) becomes (rest, size), so that after every factor has had its turn the order is back.
        for r in range(rest):
            row = target[r * size : (r + 1) * size]
            for i in range(0, size, 4):  # four sources a pass; past the end the last one is given no weight
                i1, i2, i3 = min(i + 1, size - 1), min(i + 2, size - 1), min(i + 3, size - 1)
                a, b = source[i * rest + r], source[i1 * rest + r] * (i1 > i)
                c, d = source[i2 * rest + r] * (i2 > i1), source[i3 * rest + r] * (i3 > i2)
                from_a, from_b, from_c, from_d = table[i], table[i1], table[i2], table[i3]
                if best:
                    for j in range(size):
                        row[j] = _larger(
                            _larger(
                                _larger(a * from_a[j], b * from_b[j]), _larger(c * from_c[j], d * from_d[j])
                            ),
                            row[j],
                        )
                else:
                    for j in range(size):
                        row[j] += a * from_a[j] + b * from_b[j] + c * from_c[j] + d * from_d[j]
        source = target


@_compiled
def _larger(a: float, b: float) -> float:
    return a if a > b else b


@_compiled
def _weigh(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> float:
    """`out = a * b`, scaled to sum to 1. Returns the sum that it had."""
    total = 0.0
    for i in range(len(out)):
        out[i] = a[i] * b[i]
        total += out[i]
    scale = 1 / total
    for i in range(len(out)):
        out[i] *= scale
    return total


@_compiled
def forward(
    evidence: np.ndarray, prior: np.ndarray, moves: np.ndarray, sizes: np.ndarray, best: bool
) -> tuple[np.ndarray, float]:
    """Each step's belief given the steps so far, and their log-likelihood. `prior` is moved on in place."""
    beliefs, spare, log_total = np.empty_like(evidence), np.empty_like(prior), 0.0
    for t in range(len(evidence)):
        log_total += np.log(_weigh(prior, evidence[t], beliefs[t]))
        advance(beliefs[t], moves, sizes, best, prior, spare)
    return beliefs, log_total


@_compiled
def backward(
    evidence: np.ndarray, forwards: np.ndarray, reverse: np.ndarray, sizes: np.ndarray, best: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Marginals, and each step's belief given the steps from it on."""
    steps, states = evidence.shape
    marginals, beliefs = np.empty_like(evidence), np.empty_like(evidence)
    message, spare = np.ones(states), np.empty(states)
    for t in range(steps - 1, -1, -1):
        _weigh(forwards[t], message, marginals[t])
        _weigh(evidence[t], message, beliefs[t])
        advance(beliefs[t], reverse, sizes, best, message, spare)
    return marginals, beliefs


@_compiled
def lagged(
    evidence: np.ndarray,
    forwards: np.ndarray,
    reverse: np.ndarray,
    sizes: np.ndarray,
    best: bool,
    lag: int,
    count: int,
) -> np.ndarray:
    """The first `count` steps' marginals, each given the steps up to `lag` later."""
    steps, states = evidence.shape
    marginals = np.empty((count, states))
    message, belief, spare = np.empty(states), np.empty(states), np.empty(states)
    for t in range(count):
        message[:] = 1.0
        for later in range(min(t + lag, steps - 1), t, -1):
            _weigh(evidence[later], message, belief)
            advance(belief, reverse, sizes, best, message, spare)
        _weigh(forwards[t], message, marginals[t])
    return marginals


@_compiled
def backtrack(forwards: np.ndarray, reverse: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The best path, from max-product forward beliefs. `classes[factor, state]` is that factor's class."""
    path, weight = np.empty(len(forwards), np.int32), np.empty(forwards.shape[1])
    for t in range(len(path) - 1, -1, -1):
        for state in range(len(weight)):
            weight[state] = forwards[t, state]
        if t < len(path) - 1 and path[t + 1] < 0:
            path[t] = -1
            continue
        for factor in range(len(classes) if t < len(path) - 1 else 0):
            into, own = reverse[factor, classes[factor, path[t + 1]]], classes[factor]
            for state in range(len(weight)):
                weight[state] *= into[own[state]]
        path[t] = _leader(weight)
    return path


@_compiled
def _leader(weights: np.ndarray) -> int:
    leader, top = -1, -1.0
    for state in range(len(weights)):
        if weights[state] > top:
            leader, top = state, weights[state]
    return leader


@_compiled
def hold(marginals: np.ndarray, current: np.ndarray, ratio: float) -> np.ndarray:
    """Keep `current[0]` until another state leads it by `ratio`. NaN gives -1."""
    labels = np.empty(len(marginals), np.int32)
    for t in range(len(marginals)):
        leader = _leader(marginals[t])
        if leader < 0 or current[0] < 0 or marginals[t, leader] > marginals[t, current[0]] * ratio:
            current[0] = leader
        labels[t] = current[0]
    return labels
