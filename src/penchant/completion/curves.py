"""What factors miss: the curved relations between a table's columns.

Each column is hidden in turn and filled by the factors. The errors are then regressed on random
waves of the filled rows, which is a Gaussian process that keeps no rows. Leave-one-out error
chooses each column's penalty, so a column with nothing more to learn is left as it is.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from penchant.completion.factors import ColumnFactors
from penchant.kernels import threads
from penchant.kernels.arrays import Doubles

_WAVES = 256  # half as many lose a third of the gain
_FREQUENCY = 0.8  # radians over a typical row's length; higher bends more, and needs more rows
_LEAST_VALUES = 50
_MOST_VALUES = 4000
_PENALTIES = np.geomspace(1e-2, 1e3, 12)


@dataclass(frozen=True)
class Curves:
    """Corrections to the fills of a standardized table."""

    frequencies: Doubles
    """(columns, waves)."""
    weights: Doubles
    """(2 * waves, columns)."""

    @classmethod
    def fit(cls, table: Doubles, factors: ColumnFactors, rng: np.random.Generator) -> Self:
        """Learn from a table whose rows are in random order."""
        width = table.shape[1]
        frequencies = rng.normal(0, _FREQUENCY * width**-0.5, (width, _WAVES // 2))
        curves = cls(frequencies, np.zeros((_WAVES, width)))
        present = ~np.isnan(table)

        def learn(column: int) -> None:
            rows = table[np.flatnonzero(present[:, column])[:_MOST_VALUES]]
            values, rows[:, column] = rows[:, column].copy(), np.nan
            filled = factors.filled(rows)
            curves.weights[:, column] = _ridge(curves._waves(filled), values - filled[:, column])

        threads.each(learn, np.flatnonzero(present.sum(axis=0) >= _LEAST_VALUES).tolist())
        return curves

    def corrections(self, filled: Doubles) -> Doubles:
        """What to add to each fill."""
        return self._waves(filled) @ self.weights

    def _waves(self, filled: Doubles) -> Doubles:
        phases = filled @ self.frequencies
        return np.asarray(np.hstack([np.cos(phases), np.sin(phases)]) / math.sqrt(phases.shape[1]))


def _ridge(features: Doubles, targets: Doubles) -> Doubles:
    """Ridge regression at the penalty with the least leave-one-out error."""
    strengths, axes = np.linalg.eigh(features.T @ features)
    turned = features @ axes
    shrinkage = 1 / (np.maximum(strengths, 0)[:, None] + _PENALTIES)
    weights = (targets @ turned)[:, None] * shrinkage
    misses = (targets[:, None] - turned @ weights) / (1 - turned**2 @ shrinkage)
    return np.asarray(axes @ weights[:, np.sum(misses**2, axis=0).argmin()])
