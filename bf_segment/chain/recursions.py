"""The chain recursions, in Numba. Forward-backward and Viterbi are one code, told apart by `best`.

A state is one class of each of several factors, the last factor varying fastest. Beliefs are rescaled
at every step, so that no length underflows: probabilities that sum to 1, or with `best` log-scores
whose largest is 0. `moves[factor]` begins with that factor's table, in the same terms. NaN is passed on.
Callers allocate the large results: NumPy asks for huge pages, which halves the time of a long chain.
"""

import numpy as np

from bf_segment.chain import in_numpy
from bf_segment.compiled import compiler, without_numba

_compiled = compiler(nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
_inlined = compiler(error_model="numpy", fastmath={"contract", "reassoc"}, forceinline=True)


@_inlined
def _larger(a: float, b: float) -> float:
    return a if a > b else b


@_inlined
def _largest(values: np.ndarray) -> float:
    """Four running maxima, since one would wait for each comparison in turn."""
    a = b = c = d = -np.inf
    for i in range(len(values) // 4):
        a, b = _larger(values[4 * i], a), _larger(values[4 * i + 1], b)
        c, d = _larger(values[4 * i + 2], c), _larger(values[4 * i + 3], d)
    for i in range(len(values) // 4 * 4, len(values)):
        a = _larger(values[i], a)
    return _larger(_larger(a, b), _larger(c, d))


@without_numba(in_numpy.leader)
@_inlined
def _leader(beliefs: np.ndarray) -> int:
    top = _largest(beliefs)
    for state in range(len(beliefs)):
        if beliefs[state] == top:
            return state
    return -1


@_inlined
def _best_moves(source: np.ndarray, table: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    """`out[j] = max_i source[i] + table[i, j]`, exactly, though it skips the rows that cannot win.

    Each class can be reached by staying or from the leader. Few others can beat that anywhere.
    """
    staying, leaving, worst = bounds[: len(out)], bounds[len(out) :], bounds[2 * len(out) :]
    leader = max(0, _leader(source))
    lead, following = source[leader], table[leader]
    for j in range(len(out)):
        out[j] = _larger(lead + following[j], source[j] + staying[j])
    lowest = lead + worst[leader]
    for i in range(len(out)):
        if source[i] + leaving[i] > lowest and i != leader:
            score, row = source[i], table[i]
            for j in range(len(out)):
                out[j] = _larger(score + row[j], out[j])


@without_numba(in_numpy.advance)
@_compiled
def advance(
    belief: np.ndarray, moves: np.ndarray, sizes: np.ndarray, best: bool, out: np.ndarray, spare: np.ndarray
) -> None:
    """One transition, a factor at a time: states x the sum of sizes, not states squared.

    With `best`, each table is followed by each class's score for staying, its best for leaving, and its worst.
    """
    source = belief
    for factor, size in enumerate(sizes):
        target = out if (len(sizes) - factor) % 2 else spare
        rest, table = len(belief) // size, moves[factor, : size * size].reshape(size, size)
        # (size, rest) becomes (rest, size), so that after every factor has had its turn the order is back.
        if best and rest == 1:
            _best_moves(source, table, moves[factor, size * size :], target)
        elif best:
            for r in range(rest):
                _best_moves(source[r::rest], table, moves[factor, size * size :], target[r * size : (r + 1) * size])
        elif rest == 1:
            np.dot(source, table, target)
        else:
            np.dot(source.reshape(size, rest).T, table, target.reshape(rest, size))
        source = target


@without_numba(in_numpy.combine)
@_inlined
def _combine(a: np.ndarray, b: np.ndarray, best: bool, out: np.ndarray) -> float:
    """Two opinions on one step as one rescaled belief. Returns the sum that it had, or its largest score."""
    if best:
        for i in range(len(out)):
            out[i] = a[i] + b[i]
        total = _largest(out)
        for i in range(len(out)):
            out[i] -= total
        return total
    for i in range(len(out)):
        out[i] = a[i] * b[i]
    # Summed apart: a loop that also stores runs without vectors if its arrays lie close, and then rounds otherwise.
    total = 0.0
    for i in range(len(out)):
        total += out[i]
    scale = 1 / total
    for i in range(len(out)):
        out[i] *= scale
    return total


@without_numba(in_numpy.replace)
@_inlined
def _replace(old: np.ndarray, new: np.ndarray) -> bool:
    """Copies `new` over `old`, and says whether that changed anything."""
    changed = False
    for i in range(len(new)):
        changed |= old[i] != new[i]
        old[i] = new[i]
    return changed


@_compiled
def forward(
    evidence: np.ndarray, prior: np.ndarray, moves: np.ndarray, sizes: np.ndarray, best: bool, beliefs: np.ndarray
) -> float:
    """Fills in each step's belief given the steps so far, moves `prior` on, and returns the log of all rescaling."""
    spare, log_total = np.empty_like(prior), 0.0
    for t in range(len(evidence)):
        total = _combine(prior, evidence[t], best, beliefs[t])
        log_total += total if best else np.log(total)
        advance(beliefs[t], moves, sizes, best, prior, spare)
    return log_total


@_compiled
def backward(
    evidence: np.ndarray,
    forwards: np.ndarray,
    reverse: np.ndarray,
    sizes: np.ndarray,
    best: bool,
    marginals: np.ndarray,
    beliefs: np.ndarray,
) -> None:
    """Fills in the marginals, and each step's belief given the steps from it on."""
    message, spare = np.ones(evidence.shape[1]), np.empty(evidence.shape[1])  # level, in either terms
    for t in range(len(evidence) - 1, -1, -1):
        _combine(forwards[t], message, best, marginals[t])
        _combine(evidence[t], message, best, beliefs[t])
        advance(beliefs[t], reverse, sizes, best, message, spare)


@_compiled
def lagged(
    evidence: np.ndarray, forwards: np.ndarray, reverse: np.ndarray, sizes: np.ndarray, best: bool, lag: int, count: int
) -> np.ndarray:
    """The first `count` steps' marginals, each given the steps up to `lag` later.

    Going back from a window's end, its messages soon equal those of the window before. From there on all do,
    so the work does not grow with the lag.
    """
    steps, states = evidence.shape
    marginals, kept, end = np.empty((count, states)), min(lag + 1, steps), -1
    messages = np.full((kept, states), np.nan)  # a ring: to each step, from those after it in the latest window
    message, belief, spare = np.empty(states), np.empty(states), np.empty(states)
    for t in range(count):
        if end < steps - 1:
            end = min(t + lag, steps - 1)
            messages[end % kept] = 1.0
            for later in range(end, t, -1):
                _combine(evidence[later], messages[later % kept], best, belief)
                advance(belief, reverse, sizes, best, message, spare)
                if not _replace(messages[(later - 1) % kept], message):
                    break
        _combine(forwards[t], messages[t % kept], best, marginals[t])
    return marginals


@_compiled
def backtrack(forwards: np.ndarray, reverse: np.ndarray, sizes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The best path, from `best` forward beliefs. `classes[factor, state]` is that factor's class."""
    path, scores = np.full(len(forwards), -1, np.int32), np.empty(forwards.shape[1])
    path[-1] = _leader(forwards[-1])
    for t in range(len(path) - 2, -1, -1):
        if path[t + 1] < 0:
            break
        for factor, size in enumerate(sizes):
            own, before = classes[factor], scores if factor else forwards[t]
            into = reverse[factor, own[path[t + 1]] * size :]
            for state in range(len(scores)):
                scores[state] = before[state] + into[own[state]]
        path[t] = _leader(scores)
    return path


@_compiled
def hold(scores: np.ndarray, current: np.ndarray, age: np.ndarray, hysteresis: float, fade: float) -> np.ndarray:
    """Keep `current[0]`, which is `age[0]` steps old, until another state leads it by the margin. NaN gives -1."""
    labels, label, held = np.empty(len(scores), np.int32), int(current[0]), int(age[0])
    for t in range(len(scores)):
        leader = _leader(scores[t])
        if leader != label and (
            min(leader, label) < 0 or scores[t, leader] > scores[t, label] + hysteresis * max(0.0, 1.0 - held / fade)
        ):
            label, held = leader, 0
        else:
            held += 1
        labels[t] = label
    current[0], age[0] = label, held
    return labels
