"""The arrays of a model file, checked as they are taken out. Kernels check no bounds."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from penchant.kernels import threads
from penchant.kernels.arrays import LINE, Floats, align, padded

Arrays: TypeAlias = dict[str, NDArray[Any]]

SIDES = "users", "items"
LARGEST = 1e9  # of a standardized number: sums of products of these stay finite
FLOAT32_MAX = float(np.finfo(np.float32).max)
_CHUNK = 1 << 18  # numbers that stay in the cache from their minimum to their maximum


def require(holds: bool, otherwise: str) -> None:
    """Raise the plain error that `load` turns into a message about the file."""
    if not holds:
        raise ValueError(otherwise)


@dataclass(frozen=True)
class Saved:
    """The arrays of a model with these numbers of users and items."""

    arrays: Arrays
    shape: tuple[int, int]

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
