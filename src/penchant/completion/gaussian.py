"""A multivariate normal model of standardized columns, fitted by EM (Dempster et al., 1977).

Each M-step shrinks the covariance's eigenvalues by quadratic-inverse shrinkage (Ledoit and Wolf,
2022). That has no setting to tune, and keeps the tiny eigenvalues that exact relations give.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Doubles
from penchant.kernels.gaussian import condition_rows
from penchant.solvers.training import Progress

MIN_SHARE = 0.02
"""A column with values in a smaller share of the rows would need more iterations."""

_ITERATIONS = 200
_TOLERANCE = 1e-3  # on a correlation, were each iteration to go the whole way
_MIN_EIGENVALUE = 1e-6
_CHUNK = 1024


@dataclass(frozen=True)
class Gaussian:
    """The columns' mean and covariance."""

    mean: Doubles
    covariance: Doubles
    precision: Doubles

    @classmethod
    def of(cls, mean: Doubles, covariance: Doubles) -> Self:
        """The distribution with these moments."""
        return cls(mean, covariance, np.asarray(np.linalg.inv(covariance), np.float64))

    @classmethod
    def fit(cls, table: Doubles, progress: Progress | None = None) -> Self:
        """Fit a table with NaN for blanks."""
        height, width = table.shape
        shares, pairs = np.mean(~np.isnan(table), axis=0).clip(MIN_SHARE), paired_rows(table)
        model = cls.of(np.zeros(width), np.eye(width))
        for iteration in range(_ITERATIONS):
            filled, _, unseen = model._conditioned(table)
            mean = filled.mean(axis=0)
            filled -= mean
            eigenvalues, axes = np.linalg.eigh((filled.T @ filled + unseen) / height)
            eigenvalues = _shrunk(np.maximum(eigenvalues, _MIN_EIGENVALUE), pairs)
            last, model = model, cls(mean, axes * eigenvalues @ axes.T, axes / eigenvalues @ axes.T)
            # An iteration moves a column by the share of its cells that have values.
            change = np.abs(model.covariance - last.covariance) / shares
            settled = change.max() < _TOLERANCE
            if progress is not None:
                progress("EM", _ITERATIONS if settled else iteration + 1, _ITERATIONS)
            if settled:
                break
        return model

    def filled(self, table: Doubles) -> Doubles:
        """The table with every blank at its mean given the rest of its row."""
        return self._conditioned(table)[0]

    def deviations(self, table: Doubles) -> Doubles:
        """Each blank's standard deviation, as a share of that in an empty row."""
        return np.sqrt(self._conditioned(table)[1] / np.diag(self.covariance))

    def as_gaussian(self) -> Self:
        """The distribution of a row."""
        return self

    def _conditioned(self, table: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        """The filled table, each cell's variance, and the sum of the rows' covariances."""
        filled, variances, width = np.empty(table.shape), np.zeros(table.shape), table.shape[1]

        def condition(start: int) -> Doubles:
            rows = slice(start, start + _CHUNK)
            blanks = np.ascontiguousarray(np.isnan(table[rows]))
            filled[rows] = np.where(blanks, 0, table[rows] - self.mean)
            total, products = np.zeros((width, width)), filled[rows] @ self.precision
            scratch = np.empty(width, np.int32), np.empty((width, width))
            condition_rows(
                self.precision, blanks, products, filled[rows], variances[rows], total, *scratch
            )
            filled[rows] += self.mean
            return total

        totals = threads.each(condition, range(0, len(table), _CHUNK))
        return filled, variances, np.sum(totals, axis=0)


def paired_rows(table: Doubles) -> float:
    """In about how many rows two given columns both have a value."""
    return float(np.sum(np.mean(~np.isnan(table), axis=1) ** 2))


def _shrunk(eigenvalues: Doubles, rows: float) -> Doubles:
    """Estimates of the true variances along a sample covariance's eigenvectors."""
    ratio, inverse = min(len(eigenvalues) / rows, 0.9), 1 / eigenvalues
    bandwidth = ratio**0.5  # wider than the paper's, with which the iterations can oscillate
    gaps = inverse[:, None] - inverse
    kernel = inverse[:, None] / (gaps**2 + (bandwidth * inverse[:, None]) ** 2)
    real = np.mean(kernel * gaps, axis=0)
    imaginary = np.mean(kernel * bandwidth * inverse[:, None], axis=0)
    shrunk = eigenvalues / ((1 - ratio + ratio * real) ** 2 + (ratio * imaginary) ** 2)
    return np.asarray(shrunk * eigenvalues.sum() / shrunk.sum())
