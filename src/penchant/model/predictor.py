"""Predictions and their intervals, for known users and for visitors."""

from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Doubles, Indices
from penchant.kernels.sparse import CSR
from penchant.model.state import ModelState
from penchant.model.variance import PredictiveVariance
from penchant.solvers.factors import SideFactors
from penchant.solvers.fold_in import RatingFoldIn
from penchant.solvers.problem import ITEMS, USERS


class Pairs(NamedTuple):
    """Pairs of dense indices, where -1 is an unknown id."""

    users: Indices
    items: Indices
    visitor: CSR | None = None
    """One history, whose owner is user 0 in place of the model's users."""


class Predictor:
    """Predictions of one model, by dense index."""

    def __init__(self, state: ModelState) -> None:
        self._state, self._model = state, state.rating_model()

    @cached_property
    def fold(self) -> RatingFoldIn:
        """Solves visitors."""
        return RatingFoldIn(self._model, USERS)

    @cached_property
    def _variance(self) -> PredictiveVariance:
        return PredictiveVariance(self._model, self._state.histories().pairs, self._state.counts)

    def predict(self, pairs: Pairs) -> Doubles:
        """The clipped predictions."""
        return self._clipped(self._centres(pairs)[0])

    def interval(self, pairs: Pairs, level: float) -> tuple[Doubles, Doubles]:
        """The central interval that holds this share of the ratings, within the bounds."""
        centres, visitor = self._centres(pairs)
        users, items = self._variance.rows[USERS], self._variance.rows[ITEMS]
        if visitor is not None and pairs.visitor is not None:
            users = self._variance.of_visitor(visitor, pairs.visitor)
        half_width = self._variance.deviation(users.take(pairs.users), items.take(pairs.items))
        half_width *= NormalDist().inv_cdf(0.5 + level / 2)
        centres = self._clipped(centres)
        return self._clipped(centres - half_width), self._clipped(centres + half_width)

    def _centres(self, pairs: Pairs) -> tuple[Doubles, SideFactors | None]:
        visitor = None if pairs.visitor is None else self.fold.solve(pairs.visitor)
        model = self._model if visitor is None else self._model.with_side(USERS, visitor)
        return model.predictions(pairs.users, pairs.items), visitor

    def _clipped(self, values: Doubles) -> Doubles:
        low, high = self._state.bounds
        return np.minimum(np.maximum(values, low, out=values), high, out=values)
