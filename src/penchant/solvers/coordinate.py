"""UV decomposition by cyclic coordinate descent: CCD++ (Yu, Hsieh, Si and Dhillon, 2012)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, Offsets, align
from penchant.kernels.coordinate import (
    FIXED_PENALTY,
    FLOOR,
    FREE,
    GROUP,
    LANES,
    PENALTY,
    refit_group,
)
from penchant.kernels.weights import relative_weights
from penchant.solvers.factors import RatingFactors, Start
from penchant.solvers.penalized import PenalizedTrainer
from penchant.solvers.problem import ITEMS, USERS, LocalProblem
from penchant.solvers.settings import Settings

_RECYCLED, _RANDOM = 0.6, 0.06  # a little of the random start keeps the factors distinct
_BIAS = {USERS: -1, ITEMS: -2}  # their columns


class _Group(NamedTuple):
    """Some of the columns of both sides, padded with zeros."""

    columns: Offsets
    sides: list[Floats]


@dataclass(frozen=True, repr=False)
class CoordinateDescent(Settings):
    """UV decomposition: each entry of U or V in turn is set to its best value. It has no rate.

    With `r` the residual without one factor, and sums over the observed cells only, an entry takes

        u = sum(r * v) / (sum(v * v) + penalty)

    Factors go in groups of up to four: every user's entries in a group, and then every item's.
    Given a `start` of a rank below four, they go one at a time, as in a worked example.
    """

    rank: int | None = None
    """The number of factors: 32, or that of the starting factors."""
    epochs: int | None = None
    """Passes over all the factors: 10, or up to 1,000 with a `tolerance`."""
    regularization: float | None = None
    """The penalty on a row's factors, for each of its ratings. The default grows with sparsity."""
    biases: bool = True
    """False gives plain `U @ V`, with no mean and no biases."""
    nonnegative: bool = False
    """Keep the factors at or above zero."""
    tolerance: float | None = None
    """Stop when the training error changes by less than this share, three epochs running."""


class CoordinateTrainer(PenalizedTrainer):
    """Keeps the residuals in both orders. A bias is a factor whose other side is fixed at 1."""

    default_rank, default_epochs = 32, 10
    start_length = 2.0

    def __init__(
        self,
        settings: CoordinateDescent,
        problem: LocalProblem,
        start: Start | None,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(settings, problem, start, rng)
        if start is None:
            self.factors[USERS][:] = 0  # so each factor first fits the earlier ones' residual
        self.rows = problem.by_user, problem.by_item
        self.cells = [self._cells(side) for side in (USERS, ITEMS)]
        self.chunks = [threads.row_ranges(rows.indptr, 60, 1500) for rows in self.rows]
        # The columns are the item bias and the user bias, if there are any, and then the factors.
        columns = np.arange(-2 * self.biases, self.rank)
        size = 1 if start is not None and self.rank < GROUP else GROUP
        self.groups = [self._group(it) for it in np.array_split(columns, -(-len(columns) // size))]
        self.last = self._group(columns[:0]).sides
        self.spare = self._group(columns[:0]).sides
        self.factors = []

    def _group(self, columns: Offsets) -> _Group:
        sides = [np.zeros((size, GROUP), np.float32) for size in self.problem.shape]
        for side, values in enumerate(sides):
            for at, column in enumerate(columns):
                own_bias = self.bias[side] if column == _BIAS[side] else 1
                values[:, at] = self.factors[side][:, column] if column >= 0 else own_bias
        return _Group(columns, sides)

    def _cells(self, side: int) -> tuple[Any, ...]:
        """One side's row starts, and its padded columns, residuals and weights."""
        rows = self.rows[side]
        padded = np.pad(rows.data, (0, LANES))
        residuals = padded[:-LANES]
        residuals -= np.float32(self.offset)
        residuals /= np.float32(self.scale)
        if self.start is not None:
            pairs = rows.row_indices(), rows.indices
            residuals -= super().result().scores(pairs[side], pairs[1 - side])
        weights = relative_weights(rows.weights, self.problem.moments.unit_weight)
        weights = None if weights is None else np.pad(weights, (0, LANES))
        return rows.indptr, np.pad(rows.indices, (0, LANES)).view(np.uint32), padded, weights

    def step(self, epoch: int) -> float:
        ridge = self.ridge(epoch)
        for group in self.groups:
            old, new = group.sides.copy(), self.spare
            if epoch == 0 and self.start is None and not self.nonnegative:
                self._warm_start(group)
            self._pass(USERS, group.columns, ridge, old, [new[USERS], old[ITEMS]])
            squares = self._pass(ITEMS, group.columns, ridge, old, new)
            group.sides[:], self.last, self.spare = new, new, old
        return self.rmse(squares)

    def _warm_start(self, group: _Group) -> None:
        """Start a group's item factors from those just fitted, as a block Lanczos step would.

        Random ones would spend two epochs on finding the leading directions. The users' factors are
        still zero, so no residual changes.
        """
        items, found = group.sides[ITEMS], self.last[ITEMS]
        for at in np.flatnonzero(group.columns >= 0):
            if (spread := found[:, at].std()) > 1e-6:
                recycled = found[:, at] * min(items[:, at].std() / spread, 1)
                items[:, at] = _RANDOM * items[:, at] + _RECYCLED * recycled

    def _pass(
        self, side: int, columns: Offsets, ridge: Doubles, old: list[Floats], new: list[Floats]
    ) -> float:
        """Write one side's `new` values of a group, given the other side's."""
        free = np.flatnonzero(columns != _BIAS[1 - side])
        limits = np.zeros((4, GROUP), np.float32)
        limits[FIXED_PENALTY], limits[FREE, free], limits[FLOOR] = 1, 1, -np.inf
        limits[FIXED_PENALTY, free], limits[PENALTY, free] = ridge[:, np.maximum(columns[free], -1)]
        if self.nonnegative:
            limits[FLOOR, np.flatnonzero(columns >= 0)] = 0
        cells, other = self.cells[side], 1 - side
        values = self.last[side], old[side], new[side], self.last[other]
        rest = None if old[other] is new[other] else old[other], new[other], limits

        def refit(chunk: slice) -> float:
            return refit_group(*cells, chunk.start, chunk.stop, *values, *rest)

        return sum(threads.each(refit, self.chunks[side]))

    def result(self) -> RatingFactors:
        factors, biases = [], []
        for side in (USERS, ITEMS):
            values = np.hstack([it.sides[side][:, : len(it.columns)] for it in self.groups])
            factors.append(align(values[:, -self.rank :]))
            biases.append(values[:, 2 + _BIAS[side]].copy() if self.biases else self.bias[side])
        return self.part(factors, biases)
