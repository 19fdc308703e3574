"""The arrays of a model file, checked as they are taken out. Kernels check no bounds."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from penchant.kernels import threads
from penchant.kernels.arrays import LINE, Floats, align, padded
from penchant.kernels.sparse import CSR

Arrays: TypeAlias = dict[str, NDArray[Any]]

SIDES = "users", "items"
LARGEST = 1e9  # of a standardized number: sums of products of these stay finite
FLOAT32_MAX = float(np.finfo(np.float32).max)
_CHUNK = 1 << 18  # numbers that stay in the cache from their minimum to their maximum


def require(holds: bool, otherwise: str) -> None:
    """Raise the plain error that `load` turns into a message about the file."""
    if not holds:
        raise ValueError(otherwise)


def csr_arrays(name: str, matrix: CSR | None) -> Arrays:
    """A sparse matrix as arrays for the model file."""
    assert matrix is not None
    parts = {
        "counts": matrix.counts.astype(np.int32),
        "indices": matrix.indices,
        "data": matrix.data,
    }
    return {f"{name}.{key}": array for key, array in parts.items()}


@dataclass(frozen=True)
class Saved:
    """The arrays of a model with these numbers of users and items."""

    arrays: Arrays
    shape: tuple[int, int]

    def csr(self, name: str, shape: tuple[int, int]) -> CSR:
        """A sparse matrix that `csr_arrays` wrote."""
        counts = self.array(f"{name}.counts", np.int32, shape[:1], 0, shape[1])
        indptr = np.append(0, np.cumsum(counts, dtype=np.int64))
        indices = self.array(f"{name}.indices", np.int32, (indptr[-1],), 0, shape[1] - 1)
        return CSR(indptr, indices, self.array(f"{name}.data", np.float32, (indptr[-1],)), shape[1])

    def array(
        self,
        name: str,
        dtype: type,
        shape: tuple[int, ...],
        low: float = -LARGEST,
        high: float = LARGEST,
    ) -> NDArray[Any]:
        """An array that must have this type and shape, and values within this range."""
        array = self.arrays[name]
        require(
            array.dtype == dtype and array.shape == shape, f"{name} has the wrong type or shape"
        )
        flat = array.reshape(-1)

        def in_range(start: int) -> bool:
            part = flat[start : start + _CHUNK]
            return bool(low <= part.min() <= part.max() <= high)

        if array.dtype.kind == "f" or low > -math.inf or high < math.inf:
            chunks = range(0, len(flat), _CHUNK)
            require(all(threads.each(in_range, chunks)), f"{name} is out of range")
        return np.require(array, requirements=["C", "W", "A"])

    def factors(self, name: str, rows: int, rank: int) -> Floats:
        """Aligned rows. Those that were saved with their padding are not copied."""
        if self.arrays[name].shape != (rows, padded(rank)):
            return align(self.array(name, np.float32, (rows, rank)))
        array = self.array(name, np.float32, (rows, padded(rank)))
        require(not array[:, rank:].any(), f"the padding of {name} is not zero")
        return align(array) if array.ctypes.data % (4 * LINE) else array
