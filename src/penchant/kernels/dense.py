"""Products of tall matrices: BLAS on chunks of rows, so that the thread count changes nothing."""

import numpy as np
from numpy.typing import NDArray

from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, aligned, padded

_MIN_ROWS = 512  # BLAS repacks the small matrix for every chunk


def _chunks(rows: int, cost: int) -> list[slice]:
    chunks = threads.ranges(-(-rows // _MIN_ROWS), 2 * _MIN_ROWS * cost)
    return [slice(part.start * _MIN_ROWS, part.stop * _MIN_ROWS) for part in chunks]


def multiply(tall: Floats, small: NDArray[np.floating], out: Floats | None = None) -> Floats:
    """`tall @ small`, aligned. `small` is padded with zeros to fit. `out` may be `tall`."""
    result = aligned(len(tall), small.shape[1]) if out is None else out
    full = np.zeros((tall.shape[1], padded(small.shape[1]) if out is None else out.shape[1]), "f")
    full[: small.shape[0], : small.shape[1]] = small
    threads.each(
        lambda part: np.matmul(tall[part], full, result[part]), _chunks(len(tall), full.size)
    )
    return result


def cross(left: Floats, right: Floats, weights: Floats | None = None) -> Doubles:
    """`left.T @ diag(weights) @ right`."""
    chunks = _chunks(len(left), left.shape[1] * right.shape[1])

    def product(part: slice) -> Floats:
        if weights is None:
            return left[part].T @ right[part]
        if left is right:  # BLAS computes half of a symmetric product
            scaled = left[part] * np.sqrt(weights[part, None])
            return scaled.T @ scaled
        return left[part].T @ (right[part] * weights[part, None])

    total = np.zeros((left.shape[1], right.shape[1]))
    wave = 4 * threads.count()  # bounds the memory held in partial sums
    for first in range(0, len(chunks), wave):
        for partial in threads.each(product, chunks[first : first + wave]):
            total += partial
    return total
