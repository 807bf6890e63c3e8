from itertools import combinations, product
from types import FunctionType

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from bf_segment.chain import Chain, FixedLag, hold_labels, in_numpy, recursions
from bf_segment.chain.loopy import LoopyChains, LoopyFixedLag
from bf_segment.evaluation.fit import fit_smoothing
from bf_segment.timeline import Track

shapes = st.sampled_from([(1,), (2,), (5,), (7,), (2, 3), (2, 2, 2)])


def random_model(sizes, steps, seed, coupling=1.0):
    rng = np.random.default_rng(seed)
    transitions = [rng.normal(size=(size, size)) for size in sizes]
    couplings = {
        (i, j): coupling * rng.normal(size=(sizes[i], sizes[j])) for i, j in combinations(range(len(sizes)), 2)
    }
    return transitions, couplings, 2 * rng.normal(size=(steps, sum(sizes)))


def every_path(transitions, couplings, scores):
    """The score of each path, in an array with an axis a step."""
    sizes = [len(table) for table in transitions]
    states, starts = list(product(*map(range, sizes))), np.cumsum([0, *sizes])
    totals = np.zeros([len(states)] * len(scores))
    for path in np.ndindex(totals.shape):
        for t, now in enumerate(states[index] for index in path):
            totals[path] += sum(scores[t, starts[f] + label] for f, label in enumerate(now))
            totals[path] += sum(table[now[i], now[j]] for (i, j), table in couplings.items())
            if t:
                totals[path] += sum(
                    table[a, b] for table, a, b in zip(transitions, states[path[t - 1]], now, strict=True)
                )
    return totals


def marginal(totals, t, best=False):
    flat = np.moveaxis(totals, t, 0).reshape(totals.shape[t], -1)
    own = flat.max(1) if best else logsumexp(flat, 1)
    return own - own.max() if best else np.exp(own - logsumexp(own))


@given(shapes, st.integers(1, 4), st.integers(0, 99))
def test_marginals_best_path_and_partition_equal_brute_force(sizes, steps, seed):
    *tables, scores = model = random_model(sizes, steps, seed)
    chain, totals = Chain(*tables), every_path(*model)
    posterior = chain.posterior(scores)
    np.testing.assert_allclose(posterior.marginals, [marginal(totals, t) for t in range(steps)], atol=1e-12)
    assert posterior.log_partition == pytest.approx(logsumexp(totals))
    assert tuple(chain.best_path(scores)) == np.unravel_index(totals.argmax(), totals.shape)


@given(shapes, st.integers(0, 3), st.booleans(), st.integers(0, 4), st.integers(0, 99))
def test_fixed_lag_equals_brute_force_on_what_it_has_seen_for_any_cut(sizes, lag, best, cut, seed):
    *tables, scores = random_model(sizes, 4, seed)
    decoder = FixedLag(Chain(*tables), lag, best, {})
    got = np.concatenate([decoder.push(scores[:cut], last=False), decoder.push(scores[cut:], last=True)])
    np.testing.assert_array_equal(got, FixedLag(Chain(*tables), lag, best, {}).push(scores, last=True))
    wanted = [marginal(every_path(*tables, scores[: t + lag + 1]), t, best) for t in range(4)]
    np.testing.assert_allclose(got, wanted, atol=1e-12)


@given(shapes, st.sampled_from([1, 2, 9, 40, 500]), st.booleans(), st.integers(0, 99))
def test_reusing_a_windows_messages_changes_no_bit(sizes, lag, best, seed):
    *tables, scores = random_model(sizes, 120, seed)
    singly = FixedLag(Chain(*tables), lag, best, {})  # each push has one new window, and so nothing to reuse
    wanted = [singly.push(scores[t : t + 1], last=False) for t in range(120)]
    got = FixedLag(Chain(*tables), lag, best, {}).push(scores, last=False)
    np.testing.assert_array_equal(got, np.concatenate(wanted))


@pytest.mark.parametrize("states", [5, 8, 13])
def test_where_arrays_lie_in_memory_changes_no_bit(states):
    for values in np.random.default_rng(0).random((50, 2, states)):
        adjacent, apart = np.empty((3, states)), np.empty((3, 1000))[:, :states]
        for rows in adjacent, apart:
            rows[:2] = values
            recursions._combine(rows[0], rows[1], False, rows[2])
        np.testing.assert_array_equal(adjacent[2], apart[2])


def test_the_work_of_decoding_does_not_grow_with_the_lag(monkeypatch):
    calls = []
    counting = {"advance": lambda *arguments: calls.append(in_numpy.advance(*arguments))}
    counting |= {"_combine": in_numpy.combine, "_replace": in_numpy.replace}
    monkeypatch.setattr(
        recursions, "lagged", FunctionType(recursions.lagged.py_func.__code__, vars(recursions) | counting)
    )
    noisy = CLEAN[:1500] + np.random.default_rng(0).normal(size=(1500, 3))
    FixedLag(Chain.switching(3, cost=4), 1000, True, {}).push(noisy, last=False)
    assert 1000 < len(calls) < 10_000  # of 500,000 without the reuse


@given(st.integers(0, 99), st.sampled_from([0.1, 1, 8]))
def test_skipping_rows_that_cannot_win_changes_no_path(seed, stickiness):
    (moves,), _, scores = random_model((20,), 60, seed)
    moves, totals, pointers = moves + stickiness * np.eye(20), scores[0], []
    for row in scores[1:]:
        pointers.append((totals[:, None] + moves).argmax(0))
        totals = (totals[:, None] + moves).max(0) + row
    path = [totals.argmax()]
    for back in reversed(pointers):
        path.append(back[path[-1]])
    assert Chain([moves]).best_path(scores).tolist() == path[::-1]


def test_a_million_steps_do_not_underflow():
    labels = np.arange(1_000_000) // 1000 % 3
    scores, chain = 900 * np.eye(3)[labels] - 2000, Chain.switching(3, cost=80)
    posterior = chain.posterior(scores)
    assert np.isfinite(posterior.log_partition)
    np.testing.assert_array_equal(posterior.marginals.argmax(1), labels)
    np.testing.assert_array_equal(chain.best_path(scores), labels)


@pytest.mark.parametrize(("steps", "coupling", "tolerance"), [(1, 1.0, 2e-3), (30, 0.0, 1e-9), (30, 0.5, 0.03)])
def test_loopy_propagation_is_exact_on_a_tree_and_close_otherwise(steps, coupling, tolerance):
    *tables, scores = random_model((3, 4), steps, 0, coupling)
    exact, loopy = Chain(*tables), LoopyChains(*tables)
    got = np.hstack([posterior.marginals for posterior in loopy.posteriors(scores)])
    np.testing.assert_allclose(got, exact.by_class(exact.posterior(scores).marginals), atol=tolerance)
    lagged = LoopyFixedLag(loopy, 2, False, {}, "").push(scores, last=True)
    np.testing.assert_allclose(
        lagged, exact.by_class(FixedLag(exact, 2, False, {}).push(scores, True)), atol=3 * tolerance
    )


TRUTH = Track(("a", "b", "c"), np.arange(3000) // 100 % 3)
CLEAN = 1.5 * np.eye(3)[TRUTH.labels]


@pytest.mark.parametrize("fade", [np.inf, 100])
def test_the_fitted_decoder_removes_flicker(fade):
    noisy = CLEAN + np.random.default_rng(0).normal(size=(4, *CLEAN.shape))
    cost, hysteresis = fit_smoothing(noisy[:3], [TRUTH] * 3, TRUTH.classes, lag=5, fade=fade, stride=1)
    labels = hold_labels(FixedLag(Chain.switching(3, cost), 5, True, {}).push(noisy[3], True), hysteresis, fade)
    assert np.count_nonzero(np.diff(labels)) < 40 < 1000 < np.count_nonzero(np.diff(noisy[3].argmax(1)))
    assert (labels == TRUTH.labels).mean() > 0.95


def test_the_usual_settings_give_way_only_to_a_gain_on_most_recordings():
    def fitted(*logits, fade=10):
        return fit_smoothing(logits, [TRUTH] * len(logits), TRUTH.classes, lag=5, fade=fade, stride=1)

    noisy = CLEAN + np.random.default_rng(0).normal(size=CLEAN.shape)
    assert fitted(CLEAN, fade=None) == (0, 0)
    assert fitted(CLEAN, CLEAN, CLEAN) == fitted(CLEAN, CLEAN, noisy) == (2.5, 2.5) != fitted(noisy, noisy, noisy)


def test_a_fading_hysteresis_holds_a_new_label_and_lets_an_old_one_go():
    leads = np.array([1, 1, 1, 1, -0.1, 0.9, 0.7, 0.4, -0.5, -0.5, -0.5, -0.5])
    scores = np.stack([leads, np.zeros(12)], 1)
    assert hold_labels(scores, 1, fade=3).tolist() == [0, 0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 1]
    assert hold_labels(scores, 1).tolist() == [0] * 12
