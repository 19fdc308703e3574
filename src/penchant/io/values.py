"""Whether values are ratings or counts, and whether they can be stored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.data import scale
from penchant.data.events import Kind
from penchant.data.report import KindChosen
from penchant.errors import InputError
from penchant.kernels.arrays import Floats

LARGEST = float(np.finfo(np.float32).max)
NO_VALUES = "since there is no value column"
BY_NAME = "by the column's name"
BY_TYPES = "since the rows have types of event"


class NoRowsError(InputError):
    """A source with nothing in it: an error for ratings, but not for a list."""


def infer_kind(
    values: NDArray[Any],
    source: str,
    kind: Kind | None,
    because: str | None = None,
    named_rating: bool = False,
) -> tuple[Floats, Kind, KindChosen]:
    """Values with no NaN, as 32-bit floats; their kind; and the reason for it.

    `because` is the reason, if there is one, why the columns alone make them counts.
    `named_rating` says that their column has a name such as "rating" or "stars".
    """
    if not len(values):
        raise InputError(f"{source} has no rows with a value.")
    low, high = float(values.min()), float(values.max())
    narrow = _as_float32(values, low, high, source)
    because = because or _why_counts(narrow, low, high, named_rating)
    inferred: Kind = "counts" if because else "ratings"
    reason = "as asked" if kind else because or f"from {low:g} to {high:g}"
    return narrow, kind or inferred, KindChosen(kind or inferred, reason, because)


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """The values in half the memory, where that loses nothing."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32, copy=False)
    return narrow if narrow is values or np.array_equal(narrow, values) else values


def _as_float32(values: NDArray[Any], low: float, high: float, source: str) -> Floats:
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
    return narrow


def _why_counts(values: Floats, low: float, high: float, named_rating: bool) -> str | None:
    """The reason, if there is one, why the distribution of these values makes them counts."""
    if low == high == 1:
        return "since every value is 1"
    if low < 0 or low == high:
        return None
    levels, counts = scale.histogram(values)
    inliers = levels <= scale.inlier_range(levels, counts)[1]
    ones, whole = counts[0] if low == 1 else 0, not np.any(levels % 1)
    # Stars can also be mostly ones, so a name such as "rating" takes more to overrule.
    if whole and ones > max(0.9 if named_rating else 0.4, 8 / counts.sum()) * counts.sum():
        first = counts[: max(2, np.count_nonzero(counts[:4] >= 5))]
        if np.all(np.diff(first) < 0) and ones > 1.3 * counts[1] and ones >= 4 * counts[-1]:
            return "since they are whole numbers that thin out from 1"
    is_scale = counts[inliers].sum() > 2 * inliers.sum()
    if is_scale or (named_rating and levels[inliers][-1] <= 10):  # stars, whatever a 999 suggests
        levels, counts = levels[inliers], counts[inliers]
    zeros = counts[0] if low == 0 else 0
    if zeros == counts.sum():
        return None
    median = levels[np.searchsorted(np.cumsum(counts), (counts.sum() + zeros) / 2)]
    if levels[-1] > 50 * median:
        return "since the largest value is over 50 times the median"
    if 2 * zeros > counts.sum() and len(levels) > 11 and levels[-1] > min(100, 10 * median):
        return "since most are zero, and the others are on no short scale"
    return None
