"""Ridge regression that chooses its own penalty (Golub, Heath and Wahba, 1979)."""

from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Doubles, Floats
from penchant.kernels.dense import cross

_PENALTIES = np.geomspace(0.1, 1e5, 13)  # for features of about unit size


class LinearModel(NamedTuple):
    """Predicts `intercept + features @ coefficients`."""

    coefficients: Doubles
    intercept: Doubles

    def predict(self, features: Floats | Doubles) -> Doubles:
        """A row of predictions for each row of features."""
        return np.asarray(self.intercept + features @ self.coefficients)


def fit_ridge(features: Floats, targets: Floats, weights: Floats) -> LinearModel:
    """Fit all the columns of `targets` at the one penalty best by generalized cross-validation."""
    centre, mean = (np.average(side, axis=0, weights=weights) for side in (features, targets))
    features, targets = features - centre, targets - mean
    eigenvalues, basis = np.linalg.eigh(cross(features, features, weights))
    moments = basis.T @ cross(features, targets, weights)
    inverse = 1 / (np.maximum(eigenvalues, 0) + _PENALTIES[:, None])
    explained = (2 * inverse - eigenvalues * inverse**2) @ np.sum(moments**2, axis=1)
    residual = weights @ np.sum(targets**2, axis=1, dtype=np.float64) - explained
    effective_rows = weights.sum() ** 2 / (weights @ weights)
    freedom = np.maximum(effective_rows - 1 - inverse @ eigenvalues, 1e-9)
    coefficients = basis @ (inverse[np.argmin(residual / freedom**2), :, None] * moments)
    return LinearModel(coefficients, mean - centre @ coefficients)
