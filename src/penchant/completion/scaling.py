"""Each column's centre, scale and bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from penchant.data.scale import Scale, checked_bounds, outliers
from penchant.errors import SettingError
from penchant.kernels.arrays import Doubles, Mask, Offsets

THIN = 20  # with fewer values than this, a column says little of its own scale
_BEYOND_CHANCE = 10  # this many values seldom share a sign, or a value, by chance
_ALIKE = 4  # columns on one scale differ in centre and in spread by less than this many spreads
_MOSTLY = 0.9
_FARTHEST = 1e6  # standard deviations; a new row beyond it would overflow 32-bit sums


@dataclass(frozen=True)
class ColumnScaler:
    """How the numeric columns, which come first in a table, are standardized."""

    centre: Doubles
    """NaN for an empty column whose units cannot be known."""
    scale: Doubles
    """Zero for a column with one value throughout."""
    low: Doubles
    high: Doubles
    fences: Doubles
    """(2, columns): a value outside these is far off its column's scale."""

    @classmethod
    def of(cls, values: Doubles, bounds: Doubles) -> Self:
        """Measure a table. `bounds` has given lows and highs, and NaN where none was given.

        Thin columns borrow from the rest of the table if all are on one scale, as ratings are.
        """
        fences = np.reshape([_fences(column) for column in values.T], (-1, 2)).T
        given = np.where(np.isfinite(bounds), bounds, np.nan)
        fences = np.array([np.fmin(fences[0], given[0]), np.fmax(fences[1], given[1])])
        values = np.where((values < fences[0]) | (values > fences[1]), np.nan, values)
        own = _Summary.of(np.ascontiguousarray(values))  # sums round alike in any layout
        centre, scale, low, high = own.centre, own.spread, own.low, own.high
        thin = own.count < THIN
        if thin.any() and (shared := _on_one_scale(own)).any():
            pool = _Summary.of(values[:, shared].reshape(-1, 1))
            centre, scale = np.where(shared, pool.centre, centre), scale.copy()
            scale[shared] = pool.spread
            low[shared] = np.maximum(np.where(thin, -np.inf, low)[shared], pool.low)
            high[shared] = np.minimum(np.where(thin, np.inf, high)[shared], pool.high)
        low, high = np.where(np.isnan(bounds), [low, high], bounds)
        return cls(centre, scale, low, high, fences)

    def outliers(self, values: Doubles) -> Mask:
        """Which cells of a table's numeric columns are far off their column's scale."""
        numbers = values[:, : len(self.scale)]
        return np.asarray((numbers < self.fences[0]) | (numbers > self.fences[1]))

    def standardized(self, values: Doubles) -> Doubles:
        """The table with its numbers in standard deviations.

        Outliers, and columns that do not vary, say nothing about other cells and become blank.
        """
        numbers, categories = np.hsplit(values, [len(self.scale)])
        with np.errstate(over="ignore"):
            scaled = (numbers - self.centre) / np.where(self.scale > 0, self.scale, np.nan)
        scaled[self.outliers(values)] = np.nan
        return np.hstack([scaled.clip(-_FARTHEST, _FARTHEST), categories])

    def restored(self, standardized: Doubles) -> Doubles:
        """In the columns' own units, and within their bounds."""
        return self.clipped(self.centre + self.scale * standardized)

    def clipped(self, values: Doubles) -> Doubles:
        """Within the columns' bounds."""
        return np.asarray(values.clip(self.low, self.high))


def given_bounds(bounds: Any, names: Sequence[Any]) -> Doubles:
    """The lows and the highs, from `(low, high)` or `{column: (low, high)}`. NaN is not given."""
    ends = np.full((2, len(names)), np.nan)
    if not isinstance(bounds, Mapping):
        ends.T[:] = checked_bounds(bounds) or np.nan
        return ends
    for name, pair in bounds.items():
        columns = [at for at, other in enumerate(names) if str(other) == str(name)]
        if not columns:
            shown = ", ".join(map(repr, names[:8])) + ", ..." * (len(names) > 8)
            raise SettingError(f"bounds names {name!r}, and the columns to fill are {shown}.")
        ends.T[columns] = checked_bounds(pair) or np.nan
    return ends


class _Summary(NamedTuple):
    count: Offsets  # type: ignore[assignment]
    centre: Doubles
    spread: Doubles
    low: Doubles
    high: Doubles
    """An end that occurs more than once is a bound, as the ends of a scale are."""

    @classmethod
    def of(cls, values: Doubles) -> Self:
        count = np.count_nonzero(~np.isnan(values), axis=0)
        lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
        low, high = (
            np.where(np.count_nonzero(values == end, axis=0) > 1, end, none)
            for end, none in ((lowest, -np.inf), (highest, np.inf))
        )
        positive = (lowest >= 0) & (count >= _BEYOND_CHANCE)  # an income is never filled negative
        low = np.where(positive, np.maximum(low, 0), low)
        # As shares of the range, so that squares neither overflow nor vanish.
        width = np.where(highest > lowest, highest - lowest, 1)
        shares = (values - lowest) / width
        mean = np.nansum(shares, axis=0) / np.maximum(count, 1)
        variance = np.nansum((shares - mean) ** 2, axis=0) / np.maximum(count, 1)
        return cls(count, lowest + mean * width, variance**0.5 * width, low, high)


def _fences(column: Doubles) -> tuple[float, float]:
    """The range beyond which a value, of this column or a new one, is an outlier."""
    known = column[~np.isnan(column)]
    if not len(known):
        return -np.inf, np.inf
    with np.errstate(over="ignore"):
        scale = Scale.of(known[~outliers(known)])
    below, above = known[known < scale.low], known[known > scale.high]
    return (
        np.nextafter(below, np.inf).max(initial=scale.floor),
        np.nextafter(above, -np.inf).min(initial=scale.ceiling),
    )


def _on_one_scale(columns: _Summary) -> Mask:
    """The columns that are like the typical one, empty ones too, if nearly all are."""
    filled, varied = columns.count > 0, columns.spread > 0
    if not filled.any():
        return filled
    if not varied.any():
        return np.full(len(filled), np.ptp(columns.centre[filled]) == 0)
    centre, spread = np.median(columns.centre[filled]), np.median(columns.spread[varied])
    alike = ~(np.abs(columns.centre - centre) > _ALIKE * spread)
    alike &= columns.spread < _ALIKE * spread
    # A few equal ratings happen by chance; a few that differ by a hair are in another unit.
    by_chance = (columns.count < _BEYOND_CHANCE) & ~varied
    alike &= by_chance | (columns.spread > spread / _ALIKE)
    return np.asarray(alike & (alike[filled].mean() >= _MOSTLY))
