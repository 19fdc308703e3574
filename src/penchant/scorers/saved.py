"""The arrays of a model file, checked as they are taken out. Kernels check no bounds."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Arrays: TypeAlias = dict[str, NDArray[Any]]

SIDES = "users", "items"
LARGEST = 1e9  # of a standardized number: sums of products of these stay finite
FLOAT32_MAX = float(np.finfo(np.float32).max)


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
        in_range = not array.size or low <= array.min() <= array.max() <= high
        require(in_range, f"{name} is out of range")
        return np.require(array, requirements=["C", "W", "A"])
