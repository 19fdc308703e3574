"""A normal model of the logarithms of skewed columns, in which products and powers are linear."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from penchant.completion.gaussian import Gaussian
from penchant.kernels.arrays import Doubles, Offsets

_SKEWED = 0.5
_MARGIN = 0.3  # between the logarithm's origin and the lowest value, as a share of mean - lowest


@dataclass(frozen=True)
class LogNormal:
    """Fills an encoded table by way of the logarithms of its right-skewed `columns`."""

    columns: Offsets
    lowest: Doubles
    highest: Doubles
    origin: Doubles
    centre: Doubles
    scale: Doubles
    model: Gaussian

    @classmethod
    def fit(cls, table: Doubles, numeric: int) -> Self | None:
        """None if none of the first `numeric` columns, which are standardized, is skewed."""
        numbers = table[:, :numeric]
        skew = np.nansum(numbers**3, axis=0) / np.maximum(np.sum(~np.isnan(numbers), axis=0), 1)
        varied = np.fmax.reduce(numbers) > np.fmin.reduce(numbers)
        if not len(columns := np.flatnonzero(varied & (skew > _SKEWED))):
            return None
        skewed, table = table[:, columns], table.copy()
        lowest, highest = np.nanmin(skewed, axis=0), np.nanmax(skewed, axis=0)
        origin = lowest - _MARGIN * (np.nanmean(skewed, axis=0) - lowest)
        logs = np.log(skewed - origin)
        centre, scale = np.nanmean(logs, axis=0), np.nanstd(logs, axis=0)
        table[:, columns] = (logs - centre) / scale
        return cls(columns, lowest, highest, origin, centre, scale, Gaussian.fit(table))

    def filled(self, table: Doubles) -> Doubles:
        """The table with each blank at its conditional median."""
        table, columns = table.copy(), self.columns
        logs = np.log(np.maximum(table[:, columns], self.lowest) - self.origin)
        table[:, columns] = (logs - self.centre) / self.scale
        filled = self.model.filled(table)
        # The exponential of an extrapolation could be huge, so it stops at twice the range.
        top = np.log(2 * (self.highest - self.origin))
        logs = np.minimum(self.centre + self.scale * filled[:, columns], top)
        filled[:, columns] = self.origin + np.exp(logs)
        return filled
