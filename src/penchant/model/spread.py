"""How far a rating may fall from its prediction.

The variance of a prediction's error is `noise * user's share * item's share * (1 + doubts)`. A row's
doubt is the variance that its own uncertain factors add, and falls with its number of ratings. The
noise and the shares are measured on the history, whose errors are too small by the same doubts,
since each rating helped to fit its own prediction.
"""

import os
from typing import Any, NamedTuple

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, Indices, Offsets
from penchant.kernels.dense import cross
from penchant.kernels.sparse import Rows
from penchant.model.folding import RatingFold
from penchant.solvers.factors import RatingPart, Side
from penchant.solvers.problem import ITEMS, USERS

# A row's share is drawn towards 1 as if by this many ordinary ratings. Fewer would follow chance,
# and more would give erratic users intervals that are too narrow.
_ORDINARY_RATINGS = float(os.environ.get("ORD", 4))
_COUNTS = np.append(0, np.geomspace(1, 1e9, 61))  # doubts are solved here and interpolated


class RowSpread(NamedTuple):
    """What some rows bring to the variance."""

    share: Doubles
    doubt: Doubles

    def take(self, rows: Indices) -> "RowSpread":
        """The spread of the given rows."""
        return RowSpread(self.share[rows], self.doubt[rows])


class Spread:
    """The error variances of one rating part, derived from its history."""

    def __init__(self, part: RatingPart, history: Rows, counts: tuple[Offsets, Offsets]) -> None:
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

    def _doubt(self, side: int, counts: Offsets) -> Doubles:
        return np.exp(np.interp(np.log1p(counts), np.log1p(_COUNTS), np.log(self._curves[side])))

    def _rows(self, side: int, errors: Floats, counts: Offsets) -> RowSpread:
        errors, counts = np.append(errors, 0), np.append(counts, 0)
        doubt = self._doubt(side, counts)
        freedom = _ORDINARY_RATINGS + counts / (1 + doubt)
        return RowSpread((_ORDINARY_RATINGS + errors / self._noise) / freedom, doubt)

    def of_visitor(self, visitor: Side, row: Rows) -> RowSpread:
        """The spread of one folded-in user."""
        errors = _squared_errors(self._part.with_side(USERS, visitor), row)
        return self._rows(USERS, errors @ self._item_gain, row.counts)

    def deviation(self, users: RowSpread, items: RowSpread) -> Doubles:
        """The standard deviation of each pair's error, in the user's units."""
        variance = self._noise * users.share * items.share * (1 + users.doubt + items.doubt)
        return np.asarray(self._part.scale * np.sqrt(variance))


def _squared_errors(part: RatingPart, rows: Rows) -> Any:
    from scipy.sparse import csr_array

    errors = part.residuals(rows)
    errors *= errors
    return csr_array((errors, rows.columns, rows.starts.astype(np.int32)), (len(rows), rows.width))


def _doubt_curve(part: RatingPart, side: int, other_counts: Offsets) -> Doubles:
    """The doubt at each of `_COUNTS`, for a row whose ratings fall on typical columns.

    It solves `doubt = trace(inv(penalty + n * C / (1 + doubt)) @ C)`, with `C` the mean outer
    product of a column. Dividing by `1 + doubt` keeps a row from learning more than `n` directions.
    """
    fold, size = RatingFold(part, side), part.rank + 1
    shares = other_counts * part.sides[1 - side].weight / max(1, other_counts.sum())
    typical = cross(fold.design, fold.design, shares.astype(np.float32))[:size, :size]
    slack = fold.penalties(_COUNTS) ** -0.5
    strengths = np.array([np.linalg.eigvalsh(typical * np.outer(row, row)) for row in slack])
    strengths = np.maximum(strengths, 1e-12)
    doubt = strengths.sum(axis=1)
    for _ in range(50):
        doubt = (strengths / (1 + (_COUNTS / (1 + doubt))[:, None] * strengths)).sum(axis=1)
    return np.asarray(doubt)
