"""Predictions, their intervals and their probabilities, for known users and for visitors."""

from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from penchant.data.events import Events
from penchant.errors import SettingError
from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Indices, Offsets
from penchant.model.arrivals import Arrivals
from penchant.model.ordinal import MOST_LEVELS, Ordinal, levels_of
from penchant.model.state import ModelState
from penchant.model.timeline import Timeline
from penchant.model.variance import PredictiveVariance
from penchant.solvers.factors import RatingFactors
from penchant.solvers.fold_in import RatingFoldIn
from penchant.solvers.problem import ITEMS, USERS


class Pairs(NamedTuple):
    """Pairs of dense indices, where -1 is an unknown id."""

    users: Indices
    items: Indices
    visitor: Events | None = None
    """One history with no repeats, whose owner is user 0 in place of the model's users."""
    times: Offsets | None = None
    """The moment of each pair, on the history's clock. None is now."""


class Predictor:
    """Predictions of one model, by dense index."""

    def __init__(self, state: ModelState) -> None:
        self._state, self._model = state, state.rating_model()
        drift = self._model.drift
        self._timeline = None if drift is None else Timeline(self._model, drift, state.history)
        self._arrivals = Arrivals(state)

    @cached_property
    def fold(self) -> RatingFoldIn:
        """Solves visitors."""
        return RatingFoldIn(self._model, USERS)

    @cached_property
    def levels(self) -> Doubles | None:
        """The values of a short scale, if the model has one and can tell."""
        if self._model.link is not None:
            return np.array(self._model.link)
        return None if self._state.history is None else levels_of(self._state.history.cells.data)

    @cached_property
    def _variance(self) -> PredictiveVariance:
        return PredictiveVariance(self._model, self._state.histories().pairs, self._state.counts)

    @cached_property
    @threads.using(None)
    def _ordinal(self) -> Ordinal:
        self._state.histories()
        if self.levels is None:
            raise SettingError(
                f"Probabilities need a scale of at most {MOST_LEVELS} values, and this model's "
                "ratings have more. Use interval (--interval), or round the ratings and fit again."
            )
        return Ordinal.fit(self.levels, *self._variance.left_out())

    def predict(self, pairs: Pairs) -> Doubles:
        """The clipped predictions."""
        return self._clipped(self._means(pairs, self._model_for(pairs)))

    def interval(self, pairs: Pairs, level: float) -> tuple[Doubles, Doubles]:
        """The central interval that holds this share of the ratings, within the bounds."""
        model = self._model_for(pairs)
        means = self._clipped(self._means(pairs, model))
        if (link := model.link) is not None:  # it reaches each value that is not rare enough
            chances, tail = (means - link.low) / (link.high - link.low), (1 - level) / 2
            low = np.where(1 - chances > tail, link.low, means)
            return self._clipped(low), self._clipped(np.where(chances > tail, link.high, means))
        half_width = self._deviations(pairs, model) * NormalDist().inv_cdf(0.5 + level / 2)
        return self._clipped(means - half_width), self._clipped(means + half_width)

    def probabilities(self, pairs: Pairs) -> Doubles:
        """A row for each pair, and a column for each of `levels`."""
        model = self._model_for(pairs)
        means = self._means(pairs, model)
        if (link := model.link) is None:
            return self._ordinal.probabilities(means, self._deviations(pairs, model))
        chances = (means - link.low) / (link.high - link.low)
        return np.column_stack([1 - chances, chances])

    def _model_for(self, pairs: Pairs) -> RatingFactors:
        if pairs.visitor is None:
            return self._model
        return self._model.with_side(USERS, self.fold.solve(pairs.visitor.pairs))

    def _means(self, pairs: Pairs, model: RatingFactors) -> Doubles:
        users, items, visitor, times = pairs
        if (timeline := self._timeline) is None:
            return model.predictions(users, items)
        shifts = timeline.levels(ITEMS, items, times)
        if visitor is None:
            shifts += timeline.levels(USERS, users, times)
        else:
            shifts += timeline.visitor_levels(model, visitor, len(items), times)
        if times is not None:
            later = times > timeline.drift.now
            shifts[later] += self._arrivals.shifts(users[later], items[later])
        return model.predictions(users, items, shifts)

    def _deviations(self, pairs: Pairs, model: RatingFactors) -> Doubles:
        users, items = self._variance.rows
        if pairs.visitor is not None:
            users = self._variance.of_visitor(model.sides[USERS], pairs.visitor.pairs)
        deviations = self._variance.deviation(users.take(pairs.users), items.take(pairs.items))
        if self._timeline is not None and pairs.times is not None:
            observed = self._timeline.are_observed(pairs.times) & (pairs.users >= 0)
            deviations[observed] *= (1 - self._timeline.drift.explained) ** 0.5
        return deviations

    def _clipped(self, values: Doubles) -> Doubles:
        low, high = self._state.bounds
        return np.minimum(np.maximum(values, low, out=values), high, out=values)
