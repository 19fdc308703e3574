"""The time effects of given pairs at given moments.

From the newest rating on, a row's level follows from the sums that the model keeps. For an earlier
moment, the row's ratings on both sides of it are read from the history.
"""

from functools import cached_property

import numpy as np

from penchant.data.events import Events
from penchant.kernels.arrays import Floats, Indices, Offsets
from penchant.kernels.sparse import CSR
from penchant.solvers.drift import Drift
from penchant.solvers.factors import RatingFactors
from penchant.solvers.problem import USERS


class Timeline:
    """The standardized levels of one model's users and items."""

    def __init__(self, model: RatingFactors, drift: Drift, history: Events | None) -> None:
        self._model, self.drift, self._history = model, drift, history

    def levels(self, side: int, rows: Indices, times: Offsets | None) -> Floats:
        """Each row's level at its time, or now. An unknown row has none."""
        if times is None:
            return self.drift.levels_now[side][rows]
        trend, levels = self.drift.sides[side], np.zeros(len(rows), np.float32)
        later = np.flatnonzero((rows >= 0) & (times >= self.drift.now))
        levels[later] = trend.levels(trend.later(rows[later], times[later] - self.drift.now))
        earlier = np.flatnonzero((rows >= 0) & self.are_observed(times))
        if len(earlier):
            asked, places = np.unique(rows[earlier], return_inverse=True)
            cells, moments = self._ratings_of(side, asked)
            residuals = self._model.working_residuals(cells, side, asked)
            levels[earlier] = trend.levels_among(
                residuals, moments, places.astype(np.int32), times[earlier]
            )
        return levels

    def are_observed(self, times: Offsets) -> np.ndarray:
        """Which moments fall within a history that the model holds."""
        return np.asarray((times < self.drift.now) & (self._history is not None))

    def visitor_levels(
        self, model: RatingFactors, log: Events, size: int, times: Offsets | None
    ) -> Floats:
        """The levels of a visitor, who is user 0 of `model`. Without a clock they are zero."""
        if log.times is None or not log.has_clock:
            return np.zeros(size, np.float32)
        at = np.array([log.times.max(initial=self.drift.now)]) if times is None else times
        residuals, rows = model.working_residuals(log.pairs), np.zeros(len(at), np.int32)
        levels = self.drift.sides[USERS].levels_among(residuals, log.times, rows, at)
        return np.broadcast_to(levels, size)

    def _ratings_of(self, side: int, rows: Indices) -> tuple[CSR, Offsets]:
        log = self._history
        assert log is not None
        if side == USERS:
            log = log.take(rows)
            return log.pairs, np.asarray(log.times)
        cells = self._positions_by_item.take(rows)
        at = cells.data.view(np.int32)
        weights = None if log.weights is None else log.weights[at]
        by_item = CSR(cells.indptr, cells.indices, log.cells.data[at], cells.n_columns, weights)
        return by_item, np.asarray(log.times)[at]

    @cached_property
    def _positions_by_item(self) -> CSR:
        assert self._history is not None
        positions = np.arange(len(self._history), dtype=np.int32).view(np.float32)
        return self._history.cells.with_values(positions).transposed()
