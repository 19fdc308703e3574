"""UV decomposition by cyclic coordinate descent: CCD++ (Yu, Hsieh, Si and Dhillon, 2012)."""

from dataclasses import dataclass

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, align
from penchant.kernels.coordinate import LAST, NEW, OLD, refit_factor
from penchant.kernels.weights import relative_weights
from penchant.solvers.factors import RatingFactors, Start
from penchant.solvers.penalized import PenalizedTrainer
from penchant.solvers.problem import ITEMS, USERS, LocalProblem
from penchant.solvers.settings import Settings

_FIXED = np.array([np.inf, 0.0])


@dataclass(frozen=True, repr=False)
class CoordinateDescent(Settings):
    """UV decomposition: each entry of U or V in turn is set to its best value. It has no rate.

    For one factor after another, with `r` the residual without that factor and sums over the
    observed cells only, every user and then every item takes

        u = sum(r * v) / (sum(v * v) + penalty)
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
        self.residuals = [self._residuals(side) for side in (USERS, ITEMS)]
        unit = problem.moments.unit_weight
        self.weights = [relative_weights(rows.weights, unit) for rows in self.rows]
        self.chunks = [threads.row_ranges(rows.indptr, 30, 300) for rows in self.rows]
        self.tables = [np.zeros((size, 4), np.float32) for size in problem.shape]
        self.by_factor = [factors[:, : self.rank].T.copy() for factors in self.factors]
        self.factors = []

    def _residuals(self, side: int) -> Floats:
        rows = self.rows[side]
        residuals = rows.data - np.float32(self.offset)
        residuals /= np.float32(self.scale)
        if self.start is not None:
            pairs = rows.row_indices(), rows.indices
            residuals -= super().result().scores(pairs[side], pairs[1 - side])
        return residuals

    def step(self, epoch: int) -> float:
        ridge = self.ridge(epoch).T.copy()
        if self.biases:
            ones = [np.ones_like(bias) for bias in self.bias]
            self._refit((ones[USERS], self.bias[ITEMS]), (_FIXED, ridge[-1]), -np.inf)
            self._refit((self.bias[USERS], ones[ITEMS]), (ridge[-1], _FIXED), -np.inf)
        floor = 0.0 if self.nonnegative else -np.inf
        for pair in zip(*self.by_factor, strict=True):
            squares = self._refit(pair, (ridge[0], ridge[0]), floor)
        return self.rmse(squares)

    def _refit(
        self, pair: tuple[Floats, ...], ridges: tuple[Doubles, Doubles], floor: float
    ) -> float:
        """Refit one factor's users and then its items, in place."""
        for table, values in zip(self.tables, pair, strict=True):
            table[:, LAST] = table[:, NEW]
            table[:, OLD] = table[:, NEW] = values
        for side in (USERS, ITEMS):
            squares = self._pass(side, ridges[side], floor)
            pair[side][:] = self.tables[side][:, NEW]
        return squares

    def _pass(self, side: int, ridge: Doubles, floor: float) -> float:
        cells = (
            self.rows[side].indptr,
            self.rows[side].indices.view(np.uint32),
            self.residuals[side],
            self.weights[side],
        )
        rest = self.tables[side], self.tables[1 - side], ridge, floor
        chunks = self.chunks[side]
        errors = threads.each(lambda at: refit_factor(*cells, at.start, at.stop, *rest), chunks)
        return sum(errors)

    def result(self) -> RatingFactors:
        return self.part([align(factors.T) for factors in self.by_factor], self.bias)
