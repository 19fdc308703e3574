"""A factor model of standardized columns, which solves any row from the cells that it has."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from penchant.completion.gaussian import Gaussian
from penchant.data.events import Events
from penchant.data.ratings import Ratings
from penchant.data.vocabulary import Vocabulary
from penchant.fitting.fit import fit
from penchant.kernels.arrays import Doubles, align
from penchant.kernels.sparse import CSR
from penchant.model.attributes import state_of
from penchant.solvers.bayesian import Bayesian
from penchant.solvers.factors import RatingFactors
from penchant.solvers.fold_in import RatingFoldIn
from penchant.solvers.problem import ITEMS, USERS
from penchant.solvers.registry import Solver

NARROW = 63
"""Up to this many columns each gets a factor, so that any covariance can be learned."""

# Only the columns' side is kept, and it settles in few sweeps when it has many values to go by.
_SWEPT_VALUES, _SWEEPS = 12_000_000, (40, 400)
_ENTRIES = 1 << 21  # of the rows' covariances, held at a time


@dataclass(frozen=True)
class ColumnFactors:
    """The columns' side of a fit, and the rows' prior. It holds nothing of any one row."""

    part: RatingFactors

    @classmethod
    def fit(cls, table: Doubles, solver: Solver | None, options: dict[str, Any]) -> Self:
        """Fit a table that has at least one value."""
        table = _without_thin_rows(table)
        height, width = table.shape
        ids = Vocabulary.range(height), Vocabulary.range(width)
        ratings = Ratings(*ids, Events(_cells(table), "ratings"))
        solver = solver or _default_solver(height, width, len(ratings))
        part = state_of(fit(ratings, solver, **options)).rating_model()
        rows = part.newcomers(USERS, 1)
        if isinstance(solver, Bayesian):
            # Its prior suits a new user, who is like those with few ratings; a blank row of a table
            # is like the average row. Its penalty for each value stands for the variance of thinly
            # rated items, and would drown the small, exact relations between columns.
            fitted = part.sides[USERS]
            mean = np.column_stack([fitted.factors[:, : part.rank], fitted.bias]).mean(0, float)
            ridge = rows.prior.ridge * [[1], [0]]
            rows = replace(rows, prior=rows.prior._replace(mean=mean, ridge=ridge))
        return cls(part.with_side(USERS, rows))

    def filled(self, table: Doubles) -> Doubles:
        """The table with every blank predicted from the rest of its row."""
        part, columns = self.part, self.part.sides[ITEMS]
        rows = self._fold().solve(_cells(table))
        scores = rows.factors[:, : part.rank].astype(np.float64) @ columns.factors[:, : part.rank].T
        scores += rows.bias[:, None]
        scores += columns.bias
        return np.where(np.isnan(table), part.expected(scores), table)

    def deviations(self, table: Doubles) -> Doubles:
        """How uncertain each blank is, as a share of how uncertain it is in an empty row."""
        empty = np.full((1, table.shape[1]), np.nan)
        return np.sqrt(self._variances(table) / self._variances(empty))

    def as_gaussian(self) -> Gaussian:
        """The distribution of a row that the factors imply, scaled to a mean variance of 1."""
        fold, weights = self._fold(), self.part.sides[ITEMS].weight
        design = fold.design[:, : self.part.rank + 1].astype(np.float64)
        covariance = design / fold.penalties(np.array([len(design)])) @ design.T
        covariance += np.diag(1 / weights)
        mean = self.filled(np.full((1, len(design)), np.nan))[0]
        return Gaussian.of(mean, covariance / np.diag(covariance).mean())

    def _variances(self, table: Doubles) -> Doubles:
        fold, size = self._fold(), self.part.rank + 1
        design, weights = fold.design[:, :size].astype(np.float64), self.part.sides[ITEMS].weight
        variances = np.empty(table.shape)
        step = max(1, _ENTRIES // (size * max(size, table.shape[1])))
        for start in range(0, len(table), step):
            present = ~np.isnan(table[start : start + step])
            precisions = (design.T * (present * weights)[:, None, :]) @ design
            precisions += fold.penalties(present.sum(axis=1))[:, :, None] * np.eye(size)
            reach = design @ np.linalg.inv(precisions)
            variances[start : start + step] = np.einsum("rck,ck->rc", reach, design)
        return np.maximum(variances, 0) + 1 / weights

    def _fold(self) -> RatingFoldIn:
        columns = self.part.sides[ITEMS]
        columns = replace(columns, factors=align(columns.factors))  # a pickle loses the alignment
        return RatingFoldIn(self.part.with_side(ITEMS, columns), USERS)


def _without_thin_rows(table: Doubles) -> Doubles:
    """Drop nearly empty rows, unless a column depends on them.

    The sampler regresses a row's prior on which cells it has, and extrapolates wildly to such rows.
    """
    present = ~np.isnan(table)
    counts = present.sum(axis=1)
    kept = 4 * counts >= np.median(counts)
    kept |= present[:, 2 * present[kept].sum(axis=0) < present.sum(axis=0)].any(axis=1)
    return np.asarray(table[kept])


def _default_solver(height: int, width: int, size: int) -> Bayesian:
    """A wide table gets the larger rank only if rows and columns have two values for a factor."""
    rank = width if width <= NARROW else 63 if size >= 2 * 63 * max(height, width) else 31
    return Bayesian(rank=rank, epochs=int(np.clip(_SWEPT_VALUES / size, *_SWEEPS)))


def _cells(table: Doubles) -> CSR:
    present = ~np.isnan(table)
    starts = np.append(0, np.cumsum(present.sum(axis=1)))
    columns = np.broadcast_to(np.arange(table.shape[1], dtype=np.int32), table.shape)[present]
    return CSR(starts, columns, table[present].astype(np.float32), table.shape[1])
