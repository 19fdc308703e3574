"""Metrics with standard errors, in which a user's rows count as one sample.

Each metric keeps its users' influences: how far each one moves it, to first order. Their spread is
its standard error, and the spread of their differences is that of a paired comparison.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant.errors import InputError
from penchant.kernels.arrays import Doubles, Indices, Mask, Offsets


class Estimate(NamedTuple):
    """A measured value."""

    value: float
    standard_error: float | None = None


class Difference(NamedTuple):
    """One row's metric less another's on the same users, with its confidence interval."""

    value: float
    low: float
    high: float
    standard_error: float


class Measurement(NamedTuple):
    """A value, and the influence on it of each independent sample: a user, or a fold."""

    value: float
    samples: NDArray[Any]
    """Their indices or ids, ascending."""
    influences: Doubles

    @classmethod
    def mean(cls, terms: Doubles, owners: Indices | Offsets | None = None) -> "Measurement":
        """The mean of terms. Those of one owner form one sample; `owners` must ascend."""
        mean = float(terms.mean())
        owners = np.arange(len(terms)) if owners is None else owners
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        return cls(mean, owners[starts], np.add.reduceat(terms - mean, starts) / len(terms))

    @classmethod
    def auc(cls, scores: Doubles, positive: Mask, owners: Indices) -> "Measurement":
        """The area under the ROC curve, with ties as halves, by the placements of DeLong (1988)."""
        placements = np.empty(len(scores))
        for side in (positive, ~positive):
            others = np.sort(scores[~side])
            twice_below = others.searchsorted(scores[side]) + others.searchsorted(
                scores[side], "right"
            )
            placements[side] = twice_below / (2 * len(others))
        area, share = float(placements[positive].mean()), positive.mean()
        terms = np.where(
            positive, (placements - area) / share, (1 - placements - area) / (1 - share)
        )
        return cls.mean(terms, owners)._replace(value=area)

    def root(self) -> "Measurement":
        """The square root, by the delta method."""
        root = math.sqrt(self.value)
        return self._replace(value=root, influences=self.influences / (2 * root or 1))

    def estimate(self) -> Estimate:
        """The value and its standard error, which one sample does not have."""
        if (size := len(self.influences)) < 2:
            return Estimate(self.value)
        return Estimate(self.value, math.sqrt(np.sum(self.influences**2) * size / (size - 1)))

    def minus(self, other: "Measurement", level: float) -> Difference:
        """The paired difference, with Student's interval. It is unbounded for one sample."""
        from scipy.special import stdtrit

        if np.array_equal(self.samples, other.samples):
            influences = self.influences - other.influences
        else:
            both = np.concatenate([self.samples.astype(str), other.samples.astype(str)])
            samples, places = np.unique(both, return_inverse=True)
            if len(samples) == len(both):
                raise InputError("These results share no user. Score both on one test set.")
            influences = np.bincount(places, np.append(self.influences, -other.influences)).astype(
                float
            )
        value, error = self._replace(
            value=self.value - other.value, influences=influences
        ).estimate()
        if error is None:
            return Difference(value, -math.inf, math.inf, math.inf)
        margin = error * float(stdtrit(len(influences) - 1, 0.5 + level / 2))
        return Difference(value, value - margin, value + margin, error)
