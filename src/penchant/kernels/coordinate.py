"""One pass of CCD++: the best value of one factor, for every row of one side."""

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, Offsets
from penchant.kernels.compiler import kernel

# The columns of a side's `(rows, 4)` table. One cache line serves a cell's three look-ups.
LAST, OLD, NEW = 0, 1, 2


@kernel
def refit_factor(
    indptr: Offsets,
    columns: np.ndarray,
    residuals: Floats,
    weights: Floats | None,
    first: int,
    stop: int,
    own: Floats,
    other: Floats,
    ridge: Doubles,
    floor: float,
) -> float:
    """Write `own[:, NEW]` for rows `first` to `stop`, and give their squared error.

    The same pass takes the last factor out of the residuals and puts this factor's old value back,
    which halves the memory traffic. An effective count of `n` pays `ridge[0] + n * ridge[1]`;
    with an infinite penalty, a row keeps its old value. `columns` is unsigned.
    """
    total = 0.0
    for row in range(first, stop):
        last, old = own[row, LAST], own[row, OLD]
        gradient = curvature = squares = light = np.float32(0)
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = columns[cell]
            residual = residuals[cell] - last * other[column, LAST] + old * other[column, OLD]
            residuals[cell] = residual
            error = residual - old * other[column, NEW]
            weight = np.float32(1)
            if weights is not None:
                weight = weights[cell]
                light += max(np.float32(1) - weight, np.float32(0))
            gradient += weight * error * other[column, NEW]
            curvature += weight * other[column, NEW] * other[column, NEW]
            squares += weight * error * error
        penalty = ridge[0] + (indptr[row + 1] - indptr[row] - light) * ridge[1]
        optimum = (gradient + np.float64(old) * curvature) / (curvature + penalty)
        own[row, NEW] = old if penalty == np.inf else max(floor, optimum)
        change = np.float64(own[row, NEW] - old)
        total += squares - 2 * change * gradient + change * change * curvature
    return total
