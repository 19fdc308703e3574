"""Summary statistics of the values, which can be computed in shards and pooled."""

import math
from typing import NamedTuple

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Floats
from penchant.kernels.weights import unit_weight

_CHUNK = 1 << 16  # stays in the cache over the passes


class Moments(NamedTuple):
    """The count, mean, variance and extremes of some values."""

    size: int
    mean: float
    variance: float
    lowest: float
    highest: float
    at_lowest: int
    at_highest: int
    effective_size: float
    """The count, where a light value is a fraction of one. So it is in the mean and variance."""
    unit_weight: float

    @classmethod
    def of(cls, values: Floats, weights: Floats | None = None, given_unit: float = 0) -> "Moments":
        """Measure at least one value. A shard is given the unit weight of all the ratings."""
        unit = given_unit or unit_weight(weights)

        def measure(start: int) -> Moments:
            part = values[start : start + _CHUNK]
            low, high = part.min(), part.max()
            at_ends = int(np.count_nonzero(part == low)), int(np.count_nonzero(part == high))
            wide, fractions, size = part.astype(np.float64), None, float(len(part))
            if weights is not None:
                fractions = np.clip(weights[start : start + _CHUNK] / unit, 1e-9, 1, dtype=float)
                size = float(fractions.sum())
            mean = float(np.average(wide, weights=fractions))
            wide -= mean
            variance = float(wide @ (wide if fractions is None else wide * fractions)) / size
            return cls(len(part), mean, variance, float(low), float(high), *at_ends, size, unit)

        return cls.pooled(threads.each(measure, range(0, len(values), _CHUNK)))

    @classmethod
    def pooled(cls, parts: list["Moments"]) -> "Moments":
        """The moments of all the parts together."""
        sizes, means, variances, lows, highs, at_lows, at_highs, effective, units = np.array(
            parts
        ).T
        mean = float(np.average(means, weights=effective))
        variance = float(np.average(variances + (means - mean) ** 2, weights=effective))
        low, high = float(lows.min()), float(highs.max())
        at_ends = int(at_lows[lows == low].sum()), int(at_highs[highs == high].sum())
        weighting = float(effective.sum()), float(np.median(units))
        return cls(int(sizes.sum()), mean, variance, low, high, *at_ends, *weighting)

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest value, each only if it repeats, as the ends of a scale do."""
        low = float(str(np.float32(self.lowest))) if self.at_lowest > 1 else -math.inf
        return low, float(str(np.float32(self.highest))) if self.at_highest > 1 else math.inf

    @property
    def two_valued(self) -> bool:
        """Whether there are exactly two values, and each of them repeats."""
        at_ends = self.at_lowest, self.at_highest
        return self.lowest < self.highest and sum(at_ends) == self.size and min(at_ends) > 1

    def units(self, centred: bool = True) -> tuple[float, float]:
        """The offset and the scale that standardize the values. The scale is never zero."""
        offset = self.mean if centred else 0.0
        scale = math.sqrt(self.variance + (self.mean - offset) ** 2)
        if self.lowest == self.highest:
            scale = abs(self.mean) or 1.0
        return offset, max(scale, 1e-30)
