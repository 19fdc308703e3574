"""What to expect of an unknown user or item at a moment after the newest rating.

Such an id has arrived since the fit. It is not, like an unknown id of the past, one that was so
rare that it left no rating.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from penchant.kernels.arrays import Floats, Indices, align
from penchant.model.state import ModelState
from penchant.scorers.rating_drift import mean_row
from penchant.solvers.problem import ITEMS, USERS

_SHRINKAGE = 20  # raters; from 5 to 30 it makes no difference


class Arrivals:
    """Standardized shifts from the scores that the priors' means give."""

    def __init__(self, state: ModelState) -> None:
        self._state, self._model = state, state.rating_model()

    def shifts(self, users: Indices, items: Indices) -> Floats:
        """The shift of each pair, where -1 is an unknown id."""
        shifts = np.zeros(len(users), np.float32)
        if (new_items := items < 0).any():
            shifts[new_items] = self._usual_item
        if (new_users := (users < 0) & ~new_items).any():
            shifts[new_users] = self._taste_of_raters[items[new_users]]
        return shifts

    @cached_property
    def _usual_item(self) -> float:
        """Items that go on to be rated often are met more often, as such users are."""
        users, items = self._model.sides
        usual = mean_row(items, self._model.rank, np.sqrt(self._state.counts[ITEMS]))
        return float((usual - items.prior.mean) @ np.append(users.prior.mean[:-1], 1))

    @cached_property
    def _taste_of_raters(self) -> Floats:
        """Whoever rates an item chose it, so their factors are like those of its other raters."""
        (users, items), counts = self._model.sides, self._state.counts[ITEMS]
        if self._state.history is None:
            return np.zeros(len(counts), np.float32)
        tastes = align(users.factors[:, : self._model.rank] - users.prior.mean[:-1].astype("f"))
        users = replace(users, factors=tastes, bias=np.zeros_like(users.bias))
        items, cells = replace(items, bias=np.zeros_like(items.bias)), self._state.history.cells
        scores = replace(self._model, sides=(users, items)).cell_scores(cells, USERS)
        sums = np.bincount(cells.indices, scores - scores.mean(), len(counts))
        return np.asarray(sums / (counts + _SHRINKAGE), np.float32)
