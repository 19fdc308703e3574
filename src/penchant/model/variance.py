"""How far a rating may fall from its prediction.

The variance of a prediction's error is `noise * user's share * item's share * (1 + doubts)`. A
row's doubt is the variance that its uncertain factors add, and falls with its number of ratings.
The noise and the shares are measured on the history, whose errors are too small by the same doubts,
since each rating helped to fit its own prediction. Last, a check on left-out ratings corrects it.
"""

from typing import Any, NamedTuple

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, Indices, Offsets
from penchant.kernels.dense import cross
from penchant.kernels.sparse import CSR
from penchant.solvers.factors import RatingFactors, SideFactors
from penchant.solvers.fold_in import RatingFoldIn
from penchant.solvers.problem import ITEMS, USERS

# A row's share is drawn towards 1 as if by this many ordinary ratings. Fewer would follow chance,
# and more would give erratic users intervals that are too narrow.
_ORDINARY_RATINGS = 4
_CHECKED_RATINGS, _FOLDS, _CHECKS_TRUSTED = 300_000, 8, 20
_COUNTS = np.append(0, np.geomspace(1, 1e9, 61))  # doubts are solved here and interpolated


class RowSpread(NamedTuple):
    """What some rows bring to the variance."""

    share: Doubles
    doubt: Doubles

    def take(self, rows: Indices) -> "RowSpread":
        """The spread of the given rows."""
        return RowSpread(self.share[rows], self.doubt[rows])


class PredictiveVariance:
    """The error variances of one rating part, derived from its history."""

    @threads.using(None)
    def __init__(self, part: RatingFactors, history: CSR, counts: tuple[Offsets, Offsets]) -> None:
        self._part = part
        self._curves = [_doubt_curve(part, side, counts[1 - side]) for side in (USERS, ITEMS)]
        user_doubt, item_doubt = (self._doubt(side, counts[side]) for side in (USERS, ITEMS))
        errors = _squared_errors(part, history)
        by_item = (1 + user_doubt).astype(np.float32) @ errors
        self._noise = max(float(by_item.sum() / (counts[ITEMS] / (1 + item_doubt)).sum()), 1e-12)
        first_guess = self._rows(ITEMS, by_item, counts[ITEMS])
        self._item_gain = ((1 + item_doubt) / first_guess.share[:-1]).astype(np.float32)
        users = self._rows(USERS, errors @ self._item_gain, counts[USERS])
        by_item = ((1 + user_doubt) / users.share[:-1]).astype(np.float32) @ errors
        self.rows = users, self._rows(ITEMS, by_item, counts[ITEMS])
        """For each side, with a last entry for a row that has no ratings."""
        thinner = ITEMS if item_doubt @ counts[ITEMS] > user_doubt @ counts[USERS] else USERS
        self.rows[1 - thinner].share[:] *= self._corrections(history, thinner)

    def _corrections(self, history: CSR, side: int) -> Doubles:
        """For each row of the other side, how far its variance is off on ratings that are left out.

        Doubts are averages. Where columns differ, some lean on a row far more than others.
        """
        step, part = 1 + len(history.data) // _CHECKED_RATINGS, self._part
        if side == ITEMS:
            history = history.where(history.indices % step == 0).transposed()
        rows = np.arange(0, len(history), step)
        cells, fold = history.take(rows), RatingFoldIn(part, side)
        folds = np.random.default_rng(0).integers(_FOLDS, size=len(cells.data))
        sums = np.zeros(cells.n_columns + 1)
        for number in range(_FOLDS):
            kept, left_out = cells.where(folds != number), cells.where(folds == number)
            solved = fold.solve(
                kept, fold.anchors(rows, cells, kept.counts), part.sides[side].weight[rows]
            )
            errors = part.with_side(side, solved).residuals(left_out, side) ** 2
            owners, other = left_out.row_indices(), self.rows[1 - side].take(left_out.indices)
            known = 1 + self._doubt(side, kept.counts)[owners]
            shares = self._noise * self.rows[side].share[rows[owners]] * other.share
            ratios = errors * (known + other.doubt) / (shares * known**2)
            sums += np.bincount(left_out.indices, ratios, len(sums))
        checks = np.append(cells.column_counts(), 0)
        usual = (sums.sum() + _CHECKS_TRUSTED) / (checks.sum() + _CHECKS_TRUSTED)
        return np.asarray((sums + usual * _CHECKS_TRUSTED) / (checks + _CHECKS_TRUSTED))

    def _doubt(self, side: int, counts: Offsets) -> Doubles:
        return np.exp(np.interp(np.log1p(counts), np.log1p(_COUNTS), np.log(self._curves[side])))

    def _rows(self, side: int, errors: Floats, counts: Offsets) -> RowSpread:
        errors, counts = np.append(errors, 0), np.append(counts, 0)
        doubt = self._doubt(side, counts)
        freedom = _ORDINARY_RATINGS + counts / (1 + doubt)
        return RowSpread((_ORDINARY_RATINGS + errors / self._noise) / freedom, doubt)

    def of_visitor(self, visitor: SideFactors, row: CSR) -> RowSpread:
        """The spread of one folded-in user."""
        errors = _squared_errors(self._part.with_side(USERS, visitor), row)
        return self._rows(USERS, errors @ self._item_gain, row.counts)

    def deviation(self, users: RowSpread, items: RowSpread) -> Doubles:
        """The standard deviation of each pair's error, in the user's units."""
        variance = self._noise * users.share * items.share * (1 + users.doubt + items.doubt)
        return np.asarray(self._part.scale * np.sqrt(variance))


def _squared_errors(part: RatingFactors, rows: CSR) -> Any:
    from scipy.sparse import csr_array

    errors = part.residuals(rows)
    errors *= errors
    return csr_array(
        (errors, rows.indices, rows.indptr.astype(np.int32)), (len(rows), rows.n_columns)
    )


def _doubt_curve(part: RatingFactors, side: int, other_counts: Offsets) -> Doubles:
    """The doubt at each of `_COUNTS`, for a row whose ratings fall on typical columns.

    It solves `doubt = trace(inv(penalty + n * C / (1 + doubt)) @ C)`, with `C` the mean outer
    product of a column. Dividing by `1 + doubt` keeps a row from learning more than `n` directions.
    """
    fold, size = RatingFoldIn(part, side), part.rank + 1
    shares = other_counts * part.sides[1 - side].weight / max(1, other_counts.sum())
    typical = cross(fold.design, fold.design, shares.astype(np.float32))[:size, :size]
    slack = fold.penalties(_COUNTS) ** -0.5
    strengths = np.array([np.linalg.eigvalsh(typical * np.outer(row, row)) for row in slack])
    strengths = np.maximum(strengths, 1e-12)
    doubt = strengths.sum(axis=1)
    for _ in range(50):
        doubt = (strengths / (1 + (_COUNTS / (1 + doubt))[:, None] * strengths)).sum(axis=1)
    return np.asarray(doubt)
