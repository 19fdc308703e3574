"""The array types that kernels take, and aligned storage for rows of factors."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int32]
Offsets: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

LINE = 16  # floats in a cache line


def padded(width: int, multiple: int = LINE) -> int:
    """The width rounded up to whole cache lines."""
    return -(-width // multiple) * multiple


def aligned(rows: int, width: int) -> Floats:
    """A matrix of zeros whose rows are padded to cache lines and start on one."""
    size = rows * padded(width)
    storage = np.zeros(size + LINE, np.float32)
    skip = -storage.ctypes.data // 4 % LINE
    return storage[skip : skip + size].reshape(rows, padded(width))


def align(matrix: NDArray[np.floating], width: int = 0) -> Floats:
    """An aligned copy of a matrix, at least `width` wide."""
    copy = aligned(len(matrix), max(width, matrix.shape[1]))
    copy[:, : matrix.shape[1]] = matrix
    return copy
