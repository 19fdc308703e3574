"""The probability of each level of a short scale, for the model of any solver.

A multinomial logistic regression maps a prediction and its variance to the levels. Its features
contain the rounded normal as a special case, which is also its prior. It is fitted on
cross-validated predictions of the history, so it follows a skewed or U-shaped scale.
"""

from typing import NamedTuple, Self

import numpy as np

from penchant.kernels.arrays import Doubles, Floats

MOST_LEVELS = 32

_SAMPLE = 10_000
_PRIOR = 2.0  # the precision of each coefficient around that of the rounded normal
_STEPS = 25


def levels_of(values: Floats) -> Doubles | None:
    """The distinct values, ascending, by their shortest decimals. None if they are many."""
    levels = np.unique(values[:: 1 + len(values) // _SAMPLE])
    if len(levels) <= MOST_LEVELS:
        levels = np.union1d(levels, values[~np.isin(values, levels)])
    return np.array([float(str(level)) for level in levels]) if len(levels) <= MOST_LEVELS else None


class Ordinal(NamedTuple):
    """The fitted map. Means and variances are standardized inside it."""

    levels: Doubles
    """Standardized."""
    centre: float
    spread: float
    coefficients: Doubles
    """(features, levels)."""
    floor: float
    """The part of each row that is spread evenly, since no level can be ruled out."""

    @classmethod
    def fit(
        cls, levels: Doubles, values: Floats, means: Doubles, deviations: Doubles, weights: Doubles
    ) -> Self:
        """Fit by Newton's method, with the steps halved until they improve the fit."""
        centre, spread = float(values.mean()), float(values.std()) or 1.0
        x = (levels - centre) / spread
        start = np.array([0 * x, 0 * x, -(x**2) / 2, x])
        model = cls(x, centre, spread, start, 0.5 / (weights.sum() + len(x)))
        features = model._features(means, deviations)
        observed = np.eye(len(x))[np.abs(values[:, None] - levels).argmin(axis=1)]

        def loss(point: Doubles) -> float:
            likelihoods = np.sum(_softmax(features @ point) * observed, axis=1) + 1e-300
            return float(_PRIOR * np.sum((point - start) ** 2) / 2 - weights @ np.log(likelihoods))

        point, best = start, loss(start)
        for _ in range(_STEPS):
            chances = _softmax(features @ point)
            gradient = features.T @ (weights[:, None] * (chances - observed))
            gradient += _PRIOR * (point - start)
            step = np.linalg.solve(_hessian(features, chances, weights), gradient.ravel())
            trials = (point - step.reshape(point.shape) / 2**halved for halved in range(20))
            point = next((trial for trial in trials if loss(trial) < best), point)
            gain, best = best - loss(point), loss(point)
            if gain < 0.01:
                break
        return model._replace(coefficients=point)

    def probabilities(self, means: Doubles, deviations: Doubles) -> Doubles:
        """A row for each prediction, and a column for each level."""
        chances = _softmax(self._features(means, deviations) @ self.coefficients)
        return np.asarray((1 - self.floor) * chances + self.floor / len(self.levels))

    def _features(self, means: Doubles, deviations: Doubles) -> Doubles:
        gap = np.ptp(self.levels) / max(1, len(self.levels) - 1) or 1.0
        ends = self.levels[0] - gap / 2, self.levels[-1] + gap / 2
        mean = np.clip((means - self.centre) / self.spread, *ends)
        precision = 1 / ((deviations / self.spread) ** 2 + gap**2 / 12)
        return np.column_stack([np.ones_like(mean), mean, precision, mean * precision])


def _softmax(logits: Doubles) -> Doubles:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _hessian(features: Doubles, chances: Doubles, weights: Doubles) -> Doubles:
    size, count = features.shape[1], chances.shape[1]
    terms = (features[:, :, None] * chances[:, None, :]).reshape(len(features), -1)
    weighted = terms * weights[:, None]
    diagonal = (weighted.T @ features).reshape(size, count, size)
    hessian = np.einsum("akb,kl->akbl", diagonal, np.eye(count)).reshape(size * count, -1)
    return np.asarray(hessian - weighted.T @ terms + _PRIOR * np.eye(size * count))
