"""A pose tracker gives every point a place, and says beside it how likely that is. An unlikely point is missing."""

import re
from collections.abc import Sequence

import numpy as np

from bf_segment.signals.model import Expected

# The defaults of DeepLabCut's `pcutoff` and SLEAP's `peak_threshold`, by what each calls its column.
_CUT_OFFS = {"_likelihood": 0.6, ".score": 0.2}


class Likelihoods:
    """Of the columns `names`, those that are needed for the `inputs`, and the masking of their values."""

    def __init__(self, names: Sequence[str], inputs: Sequence[int], expected: Expected) -> None:
        self.width, self.columns = len(inputs), list(inputs)
        places = {name: column for column, name in enumerate(names)}
        given = expected.settings.min_likelihood
        coordinates, likelihoods, cut_offs = [], [], []
        for index, column in enumerate(inputs):
            point = re.fullmatch(r"(.+)([_.])[xyz]", names[column])
            for ending, cut_off in _CUT_OFFS.items():
                if point and point[2] == ending[0] and point[1] + ending in places and given != 0:
                    if places[point[1] + ending] not in self.columns:
                        self.columns.append(places[point[1] + ending])
                    coordinates.append(index)
                    likelihoods.append(self.columns.index(places[point[1] + ending]))
                    cut_offs.append(cut_off if given is None else given)
        self._coordinates, self._likelihoods, self._cut_offs = coordinates, likelihoods, np.array(cut_offs)

    def trust_only_if_plausible(self, head: np.ndarray) -> None:
        """A score that can be negative is no likelihood. But DeepLabCut writes -1 for an animal that is absent."""
        scores = head[:, self._likelihoods]
        if ((scores < 0) & (scores != -1)).any():
            self._coordinates, self._likelihoods = [], []

    @property
    def notes(self) -> tuple[str, ...]:
        if not self._coordinates:
            return ()
        return (f"A point with a likelihood under {self._cut_offs[0]:g} is missing (--min-likelihood).",)

    def inputs(self, values: np.ndarray) -> np.ndarray:
        """The inputs, from rows that start with `columns`."""
        if not self._coordinates:
            return values[:, : self.width]
        inputs = values[:, : self.width].copy()
        unlikely = values[:, self._likelihoods] < self._cut_offs
        inputs[:, self._coordinates] = np.where(unlikely, np.nan, inputs[:, self._coordinates])
        return inputs
