"""The checks and decisions about values that every source goes through."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.data.events import Kind
from penchant.data.report import KindChosen
from penchant.errors import InputError
from penchant.kernels.arrays import Floats

LARGEST = float(np.finfo(np.float32).max)


class NoRowsError(InputError):
    """A source with nothing in it: an error for ratings, but not for a list."""


def infer_kind(
    values: NDArray[Any], source: str, kind: Kind | None, because: str | None = None
) -> tuple[Floats, Kind, KindChosen]:
    """Values with no NaN, as 32-bit floats; their kind; and a line that says why.

    `because` is the reason, if there is one, why the columns alone make them counts.
    """
    if not len(values):
        raise InputError(f"{source} has no rows with a value.")
    low, high = float(values.min()), float(values.max())
    if max(-low, high) > LARGEST:
        raise InputError(
            f"{source}: the value {low if -low > high else high:g} is beyond {LARGEST:.1e}, the "
            "largest that can be stored. Correct it, or scale the values down."
        )
    narrow: Floats = np.require(values, np.float32, ["C", "W"])
    coarse = np.spacing(np.float32(min(max(-low, high), LARGEST / 2))) > (high - low) / 1000 > 0
    if coarse and np.abs(narrow - values.astype(np.float64)).max() > (high - low) / 1000:
        raise InputError(
            f"{source}: the values, from {low!r} to {high!r}, are too close together for the "
            "seven digits that are stored. Subtract their mean, or scale them up."
        )
    if kind is not None:
        because = "as asked"
    elif because is not None:
        kind = "counts"
    elif low == high == 1:
        kind, because = "counts", "since every value is 1"
    elif low >= 0 and _has_long_tail(narrow, low, high):
        kind, because = "counts", "since the largest value is over 50 times the median"
    else:
        kind, because = "ratings", f"from {low:g} to {high:g}"
    if kind == "counts" and low < 0:
        raise InputError(
            f"{source}: the values are taken as counts, {because}, and {low:g} is negative. Remove "
            "such rows, or read the values with kind='ratings' (--kind ratings)."
        )
    return narrow, kind, KindChosen(kind, because)


def _has_long_tail(values: Floats, low: float, high: float) -> bool:
    if high <= 50 * low or 2 * np.count_nonzero(values < high / 50) < len(values):
        return False
    return bool(0 < 50 * float(np.median(values)) < high)
