"""The E-step for a multivariate normal distribution: each row's blanks, given its other cells."""

import numpy as np

from penchant.kernels.arrays import Doubles, Indices, Mask
from penchant.kernels.compiler import inline, kernel


@kernel
def condition_rows(
    precision: Doubles,
    blanks: Mask,
    products: Doubles,
    means: Doubles,
    variances: Doubles,
    covariance_sum: Doubles,
    columns: Indices,
    system: Doubles,
) -> None:
    """Write the blanks' conditional `means` and `variances`, and sum their covariances.

    `products` is the centred rows, with zeros for blanks, times the precision matrix. `columns`
    and `system` are scratch space, shaped like a row and like the precision matrix.
    """
    for row in range(len(blanks)):
        size = 0
        for column in range(blanks.shape[1]):
            columns[size] = column
            size += blanks[row, column]
        for i in range(size):
            for j in range(size):
                system[i, j] = precision[columns[i], columns[j]]
        _invert(system, size)
        for i in range(size):
            mean = 0.0
            for j in range(size):
                mean -= system[i, j] * products[row, columns[j]]
                covariance_sum[columns[i], columns[j]] += system[i, j]
            means[row, columns[i]], variances[row, columns[i]] = mean, system[i, i]


@inline
def _invert(matrix: Doubles, size: int) -> None:
    """Gauss-Jordan elimination in place. A positive definite matrix needs no pivoting."""
    for pivot in range(np.uint64(size)):
        inverse, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1
        for j in range(np.uint64(size)):
            matrix[pivot, j] *= inverse
        for i in range(np.uint64(size)):
            if i != pivot:
                factor, matrix[i, pivot] = matrix[i, pivot], 0
                for j in range(np.uint64(size)):
                    matrix[i, j] -= factor * matrix[pivot, j]
