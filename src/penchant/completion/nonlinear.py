"""Nonlinear relations between columns, by random Fourier features (Rahimi and Recht, 2007).

Each column is hidden in turn and filled by the factors. The errors are then regressed on random
features of the filled rows, which approximates a Gaussian process without keeping any rows.
Leave-one-out error chooses each column's penalty, so one with nothing to learn is left as it is.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from penchant.completion.factors import ColumnFactors
from penchant.kernels import threads
from penchant.kernels.arrays import Doubles

_FEATURES = 256  # half as many lose a third of the gain
_FREQUENCY = 0.8  # radians over a typical row's length; higher bends more, and needs more rows
_LEAST_VALUES = 50
_MOST_VALUES = 4000
_PENALTIES = np.geomspace(1e-2, 1e3, 12)


@dataclass(frozen=True)
class NonlinearCorrection:
    """Corrections to the fills of a standardized table."""

    frequencies: Doubles
    """(columns, features)."""
    weights: Doubles
    """(2 * features, columns)."""

    @classmethod
    def fit(cls, table: Doubles, factors: ColumnFactors, rng: np.random.Generator) -> Self:
        """Learn from a table whose rows are in random order."""
        width = table.shape[1]
        frequencies = rng.normal(0, _FREQUENCY * width**-0.5, (width, _FEATURES // 2))
        correction = cls(frequencies, np.zeros((_FEATURES, width)))
        present = ~np.isnan(table)

        def learn(column: int) -> None:
            rows = table[np.flatnonzero(present[:, column])[:_MOST_VALUES]]
            values, rows[:, column] = rows[:, column].copy(), np.nan
            filled = factors.filled(rows)
            correction.weights[:, column] = _ridge(
                correction._features(filled), values - filled[:, column]
            )

        threads.each(learn, np.flatnonzero(present.sum(axis=0) >= _LEAST_VALUES).tolist())
        return correction

    def corrections(self, filled: Doubles) -> Doubles:
        """What to add to each fill."""
        return self._features(filled) @ self.weights

    def _features(self, filled: Doubles) -> Doubles:
        phases = filled @ self.frequencies
        return np.asarray(np.hstack([np.cos(phases), np.sin(phases)]) / math.sqrt(phases.shape[1]))


def _ridge(features: Doubles, targets: Doubles) -> Doubles:
    """Ridge regression at the penalty with the least leave-one-out error."""
    eigenvalues, eigenvectors = np.linalg.eigh(features.T @ features)
    rotated = features @ eigenvectors
    shrinkage = 1 / (np.maximum(eigenvalues, 0)[:, None] + _PENALTIES)
    weights = (targets @ rotated)[:, None] * shrinkage
    residuals = (targets[:, None] - rotated @ weights) / (1 - rotated**2 @ shrinkage)
    return np.asarray(eigenvectors @ weights[:, np.sum(residuals**2, axis=0).argmin()])
