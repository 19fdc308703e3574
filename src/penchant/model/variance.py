"""The predictive variance of a rating, for the model of any solver.

It is `noise * user's noise scale * item's noise scale * (1 + both posterior variances)`. A row's
posterior variance is what its uncertain factors add, relative to the noise. Noise and scales
come from residuals, inflated as in leave-one-out, then calibrated by cross-validation.
"""

from typing import Any, NamedTuple

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, Indices, Offsets
from penchant.kernels.dense import cross
from penchant.kernels.sparse import CSR
from penchant.kernels.weights import effective_counts
from penchant.solvers.factors import RatingFactors, SideFactors
from penchant.solvers.fold_in import RatingFoldIn
from penchant.solvers.problem import ITEMS, USERS

# A row's noise scale is shrunk towards 1 as if by this many ratings. Fewer would follow chance,
# and more would give erratic users intervals that are too narrow.
_PSEUDO_COUNT = 4
_CHECKED_RATINGS, _FOLDS, _PSEUDO_CHECKS = 300_000, 8, 20
_COUNTS = np.append(0, np.geomspace(1, 1e9, 61))  # variances are interpolated between these
_LEFT_OUT = 30_000  # cross-validated predictions that are kept
_SMALL_SYSTEM = 256  # larger ones are solved at every sixth count only


class RowVariance(NamedTuple):
    """Some rows' terms of the predictive variance."""

    scale: Doubles
    posterior: Doubles

    def take(self, rows: Indices) -> "RowVariance":
        """The terms of the given rows."""
        return RowVariance(self.scale[rows], self.posterior[rows])


class PredictiveVariance:
    """The error variances of one rating part, derived from its history."""

    @threads.using(None)
    def __init__(self, part: RatingFactors, history: CSR, counts: tuple[Offsets, Offsets]) -> None:
        self._part, unit = part, part.unit_weight
        if history.weights is not None:
            counts = effective_counts(history, unit), effective_counts(history.transposed(), unit)
        self._curves = [_posterior_curve(part, side, counts[1 - side]) for side in (USERS, ITEMS)]
        user_var, item_var = (self._posterior(side, counts[side]) for side in (USERS, ITEMS))
        errors = _squared_errors(part, history)
        by_item = (1 + user_var).astype(np.float32) @ errors
        self._noise = max(
            float(by_item.sum() / max((counts[ITEMS] / (1 + item_var)).sum(), 1e-9)), 1e-12
        )
        first_guess = self._rows(ITEMS, by_item, counts[ITEMS])
        self._item_gain = ((1 + item_var) / first_guess.scale[:-1]).astype(np.float32)
        users = self._rows(USERS, errors @ self._item_gain, counts[USERS])
        by_item = ((1 + user_var) / users.scale[:-1]).astype(np.float32) @ errors
        self.rows = users, self._rows(ITEMS, by_item, counts[ITEMS])
        """For each side, with a last entry for a row that has no ratings."""
        sparser = ITEMS if item_var @ counts[ITEMS] > user_var @ counts[USERS] else USERS
        self.rows[1 - sparser].scale[:] *= self._corrections(history, sparser)

    def _corrections(self, history: CSR, side: int) -> Doubles:
        """For each row of the other side, the ratio of cross-validated to predicted variance.

        Posterior variances assume a typical column, and understate those with long factors.
        """
        step, part = 1 + len(history.data) // _CHECKED_RATINGS, self._part
        if side == ITEMS:
            history = history.where(history.indices % step == 0).transposed()
        rows = np.arange(0, len(history), step)
        cells, fold = history.take(rows), RatingFoldIn(part, side)
        folds = np.random.default_rng(0).integers(_FOLDS, size=len(cells.data))
        sums, checked = np.zeros(cells.n_columns + 1), []
        for number in range(_FOLDS):
            kept, left_out = cells.where(folds != number), cells.where(folds == number)
            anchors = fold.anchors(rows, cells, fold.counts(kept))
            solved = fold.solve(kept, anchors, part.sides[side].weight[rows])
            residuals = part.with_side(side, solved).working_residuals(left_out, side)
            errors, weights = residuals.data, residuals.weights
            weights = np.ones_like(errors) if weights is None else weights
            owners, other = left_out.row_indices(), self.rows[1 - side].take(left_out.indices)
            inflation = 1 + self._posterior(side, fold.counts(kept))[owners]
            noise = self._noise * self.rows[side].scale[rows[owners]] * other.scale
            ratios = weights * errors**2 * (inflation + other.posterior) / (noise * inflation**2)
            sums += np.bincount(left_out.indices, ratios, len(sums))
            # The other side was fitted to these ratings, and has moved towards them.
            means = left_out.data - part.scale * errors * (1 + other.posterior / inflation)
            pairs = (rows[owners], left_out.indices)[:: 1 - 2 * side]
            checked.append((*pairs, left_out.data, means, weights))
        columns = [np.concatenate(column) for column in zip(*checked, strict=True)]
        self._checked = [column[:: 1 + len(column) // _LEFT_OUT].copy() for column in columns]
        checks = np.bincount(columns[1 - side], columns[-1], len(sums))
        overall = (sums.sum() + _PSEUDO_CHECKS) / (checks.sum() + _PSEUDO_CHECKS)
        return np.asarray((sums + overall * _PSEUDO_CHECKS) / (checks + _PSEUDO_CHECKS))

    def left_out(self) -> tuple[Floats, Doubles, Doubles, Doubles]:
        """Some ratings, with their cross-validated predictions, deviations and weights."""
        users, items, values, means, weights = self._checked
        deviations = self.deviation(self.rows[USERS].take(users), self.rows[ITEMS].take(items))
        return values, means, deviations, weights.astype(np.float64)

    def _posterior(self, side: int, counts: Offsets) -> Doubles:
        return np.exp(np.interp(np.log1p(counts), np.log1p(_COUNTS), np.log(self._curves[side])))

    def _rows(self, side: int, errors: Floats, counts: Offsets) -> RowVariance:
        errors, counts = np.append(errors, 0), np.append(counts, 0)
        posterior = self._posterior(side, counts)
        freedom = _PSEUDO_COUNT + counts / (1 + posterior)
        return RowVariance((_PSEUDO_COUNT + errors / self._noise) / freedom, posterior)

    def of_visitor(self, visitor: SideFactors, row: CSR) -> RowVariance:
        """The terms of one folded-in user."""
        errors = _squared_errors(self._part.with_side(USERS, visitor), row)
        return self._rows(
            USERS, errors @ self._item_gain, effective_counts(row, self._part.unit_weight)
        )

    def deviation(self, users: RowVariance, items: RowVariance) -> Doubles:
        """The standard deviation of each pair's error, in the user's units."""
        variance = self._noise * users.scale * items.scale * (1 + users.posterior + items.posterior)
        return np.asarray(self._part.scale * np.sqrt(variance))


def _squared_errors(part: RatingFactors, rows: CSR) -> Any:
    from scipy.sparse import csr_array

    residuals = part.working_residuals(rows)
    errors = np.square(residuals.data, out=residuals.data)
    if residuals.weights is not None:
        errors *= residuals.weights
    return csr_array(
        (errors, rows.indices, rows.indptr.astype(np.int32)), (len(rows), rows.n_columns)
    )


def _posterior_curve(part: RatingFactors, side: int, other_counts: Offsets) -> Doubles:
    """The posterior variance `v` at each of `_COUNTS`, for a row that rated typical columns.

    It solves `v = trace(inv(penalty + n * C / (1 + v)) @ C)`, with `C` the mean outer
    product of a column. Dividing by `1 + v` keeps a row from learning more than `n` directions.
    """
    fold, size = RatingFoldIn(part, side), part.rank + 1
    weights = other_counts * part.sides[1 - side].weight / max(1, other_counts.sum())
    stride = 1 if min(size, len(weights)) <= _SMALL_SYSTEM else 6
    counts = _COUNTS[: np.searchsorted(_COUNTS, len(weights)) + stride : stride]
    deviations = fold.penalties(counts) ** -0.5
    if len(weights) < size:  # the columns' own Gram matrix is smaller, with the same eigenvalues
        design = fold.design[:, :size] * np.sqrt(weights)[:, None]
        systems = ((design * row**2) @ design.T for row in deviations)
    else:
        typical = cross(fold.design, fold.design, weights.astype(np.float32))[:size, :size]
        systems = (typical * np.outer(row, row) for row in deviations)
    spectra = np.maximum([np.linalg.eigvalsh(system) for system in systems], 1e-12)
    posterior = spectra.sum(axis=1)
    for _ in range(50):
        posterior = (spectra / (1 + (counts / (1 + posterior))[:, None] * spectra)).sum(axis=1)
    return np.asarray(np.exp(np.interp(np.log1p(_COUNTS), np.log1p(counts), np.log(posterior))))
