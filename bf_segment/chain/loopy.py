"""Loopy belief propagation, for coupled chains whose joint states are too many to hold."""

from collections.abc import Mapping, Sequence

import numpy as np

from bf_segment.chain import recursions
from bf_segment.chain.model import Chain, Posterior, weights

_SWEEPS, _TOLERANCE, _DAMPING = 20, 1e-3, 0.3


def _as_scores(beliefs: np.ndarray, best: bool) -> np.ndarray:
    return beliefs if best else np.log(beliefs + 1e-300)


class LoopyChains:
    """Exact along each chain, with damped messages between the chains at every step."""

    def __init__(self, transitions: Sequence[np.ndarray], couplings: Mapping[tuple[int, int], np.ndarray]) -> None:
        self.chains = [Chain([table]) for table in transitions]
        self.sizes = np.array([len(table) for table in transitions])
        self._tables = dict(couplings)
        self._tables |= {(second, first): table.T for (first, second), table in self._tables.items()}

    def posteriors(self, scores: np.ndarray, best: bool = False) -> list[Posterior]:
        """Each chain's beliefs, from (T, all chains' classes) scores."""
        own = np.split(scores.astype(np.float64), np.cumsum(self.sizes)[:-1], axis=1)
        messages = {(sender, to): np.zeros_like(own[to]) for sender, to in self._tables}
        for _ in range(_SWEEPS):
            found, change = [], 0.0
            for index, chain in enumerate(self.chains):
                heard = {sender: message for (sender, to), message in messages.items() if to == index}
                found.append(chain.posterior(own[index] + sum(heard.values()), best))
                for other, message in heard.items():
                    without, table = (_as_scores(found[-1].marginals, best) - message, self._tables[index, other])
                    if best:
                        said = (without[:, :, None] + table).max(1)
                    else:
                        said = np.log(weights(without) @ weights(table, table.max()))
                    step = said - said.max(1, keepdims=True) - messages[index, other]
                    messages[index, other] += (1 - _DAMPING) * step
                    change = max(change, float(abs(step).max()))
            if change < _TOLERANCE:
                break
        return found


class LoopyFixedLag:
    """`FixedLag` for loopy chains: propagation over each step's window, from the beliefs before it."""

    def __init__(self, model: LoopyChains, lag: int, best: bool, state: dict[str, np.ndarray], name: str) -> None:
        self.model, self.lag, self.best, self.state = model, lag, best, state
        self._prior, self._window = f"{name} prior", f"{name} window"
        state[self._prior], state[self._window] = (np.zeros(model.sizes.sum()), np.empty((0, model.sizes.sum())))

    def push(self, scores: np.ndarray, last: bool) -> np.ndarray:
        """(n, classes) scores to (m, classes) marginals, chain beside chain."""
        scores = np.concatenate([self.state[self._window], scores])
        marginals = np.empty((len(scores) if last else max(0, len(scores) - self.lag), scores.shape[1]))
        for t in range(len(marginals)):
            window = scores[t : t + self.lag + 1].copy()
            window[0] += self.state[self._prior]
            found, priors = self.model.posteriors(window, self.best), []
            for chain, posterior in zip(self.model.chains, found, strict=True):
                priors.append(np.empty(chain.states))
                recursions.advance(
                    posterior.forwards[0],
                    chain.moves[self.best],
                    chain.sizes,
                    self.best,
                    priors[-1],
                    np.empty(chain.states),
                )
            marginals[t] = np.concatenate([posterior.marginals[0] for posterior in found])
            self.state[self._prior] = _as_scores(np.concatenate(priors), self.best)
        self.state[self._window] = scores[len(marginals) :].copy()
        return marginals
