"""The one rule for values far off a scale, such as a 999 or a -1 among stars.

A few distinct values are outliers if a gap parts them from all the others. How wide that gap must
be depends on the tail below it: a scale of evenly spaced levels ends sharply, whereas the largest
of many prices may well be ten times the next. A tail's weight is Hill's estimate ("A simple general
approach to inference about the tail of a distribution", 1975).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from penchant.errors import InputError, SettingError
from penchant.kernels.arrays import Doubles, Mask, Offsets
from penchant.limits import real

Bounds: TypeAlias = tuple[float, float] | None

_CODES = 5  # more distinct values than this beyond a gap are usually a second cluster
_SAMPLE = 20_000
_TAIL = 20  # values from which a tail's weight is estimated
_MARGIN = 0.25  # of its range, by which a known scale may grow: a 6 on 1 to 5, but not a 7
_ENOUGH = 10  # values just off a known scale, to tell that they are on another
_GIVE_BOUNDS = "give the whole scale with bounds= (--bounds)"


@dataclass(frozen=True)
class Outliers:
    """Values far off a scale: their extremes, and the message about the first of them."""

    low: float
    high: float
    message: str

    def check(self, bounds: Bounds = None) -> None:
        """Raise, unless the user gave bounds that include the values."""
        if bounds is None or self.low < bounds[0] or self.high > bounds[1]:
            raise InputError(self.message)


@dataclass(frozen=True)
class Scale:
    """The range of some ratings, and the wider range outside which a new value is an outlier."""

    low: float
    high: float
    floor: float
    ceiling: float

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self:
        """The scale of finite values, all of which are taken to be on it."""
        levels, counts = histogram(values)
        low, high = float(levels[0]), float(levels[-1])
        floor, ceiling = -_fence(-levels[::-1], counts[::-1], True), _fence(levels, counts, True)
        if _is_near_zero(levels) and _is_even(levels) and len(levels) > 2 and counts.max() > 1:
            floor = min(low, 1e-9)  # below positive levels, 0 and -1 usually mean "not rated"
        return cls(low, high, floor, ceiling)

    @classmethod
    def between(cls, low: float, high: float) -> Self | None:
        """The scale of a model that holds only its bounds, if it has both."""
        return cls.of(np.linspace(low, high, 5).repeat(100)) if high - low < np.inf else None

    def outliers(self, values: NDArray[Any]) -> Mask:
        """Which new values are far off this scale. NaN is not."""
        return (values < self.floor) | (values > self.ceiling)

    def check(
        self,
        values: NDArray[Any],
        place: Callable[[int], str],
        bounds: Bounds = None,
        remedy: str = _GIVE_BOUNDS,
    ) -> None:
        """Raise if new values are far off this scale, or mostly off it, and not within `bounds`.

        `place` names the value at a position, such as "batch.csv, line 7".
        """
        off = (values < self.low) | (values > self.high)
        if np.count_nonzero(off) < max(_ENOUGH, len(values) / 2):
            off = self.outliers(values)
        if off.any():
            scale = f"the model's scale, {self.low:g} to {self.high:g}"
            _describe(values, off, place, scale, remedy).check(bounds)


def checked_bounds(bounds: Any) -> Bounds:
    """`(low, high)` as floats, with infinity for an end that is None."""
    if bounds is None:
        return None
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise SettingError(
            f"bounds must be (low, high), with None for an open end, not {bounds!r}."
        )
    low = -math.inf if bounds[0] is None else real("The low bound", bounds[0], -math.inf, 1e308)
    high = math.inf if bounds[1] is None else real("The high bound", bounds[1], -1e308, math.inf)
    if low > high:
        raise SettingError(f"bounds must be (low, high), and {low:g} is above {high:g}.")
    return low, high


def outliers(values: NDArray[Any]) -> Mask:
    """Which values of one column are far off the scale of the others. NaN is not."""
    low, high = inlier_range(*histogram(values[~np.isnan(values)]))
    return (values < low) | (values > high)


def find_outliers(values: NDArray[Any], place: Callable[[int], str]) -> Outliers | None:
    """The outliers among finite values, if any. `place` names the value at a position."""
    inliers = inlier_range(*histogram(values))
    return None if np.isinf(inliers).all() else outliers_beyond(values, inliers, place)


def outliers_beyond(
    values: NDArray[Any], inliers: tuple[float, float], place: Callable[[int], str]
) -> Outliers | None:
    """As `find_outliers`, given the result of `inlier_range`."""
    if not (off := (values < inliers[0]) | (values > inliers[1])).any():
        return None
    scale = f"the scale of the others, {values[~off].min():g} to {values[~off].max():g}"
    return _describe(values, off, place, scale)


def _describe(
    values: NDArray[Any],
    off: Mask,
    place: Callable[[int], str],
    scale: str,
    remedy: str = _GIVE_BOUNDS,
) -> Outliers:
    first, more = int(off.argmax()), int(off.sum()) - 1
    value = np.format_float_positional(values[first], trim="-")
    message = (
        f"{place(first)}: the value {value} is far off {scale}"
        + f", as {'is' if more == 1 else 'are'} {more:,} more" * (more > 0)
        + f". Correct it; or if it stands for no value, read the data with blank={value} "
        f"(--blank={value}); or if it is real, {remedy}."
    )
    return Outliers(float(values[off].min()), float(values[off].max()), message)


def histogram(values: NDArray[Any]) -> tuple[Doubles, Offsets]:
    """The distinct values, with counts, of a sample and of everything outside its range."""
    sample = values
    if len(values) > _SAMPLE:
        sample = values[np.random.default_rng(0).integers(len(values), size=_SAMPLE)]
        if values.min() < sample.min() or values.max() > sample.max():
            sample = np.append(sample, values[(values < sample.min()) | (values > sample.max())])
    return np.unique(sample.astype(np.float64), return_counts=True)


def inlier_range(levels: Doubles, counts: Offsets) -> tuple[float, float]:
    """The lowest and highest values that are not outliers; infinite at an end that has none."""
    low, high = -_last_inlier(-levels[::-1], counts[::-1]), _last_inlier(levels, counts)
    kept = (levels >= 0) & (levels <= high)
    scale = levels[kept]
    if len(scale) and _is_near_zero(scale) and low > 0:
        low = float(scale[0]) if levels[0] < 0 else -np.inf  # a low rating is never an outlier
    negative = levels[(levels < 0) & (levels >= low)]
    is_scale = len(scale) > 3 and _is_even(scale) and counts[kept].sum() > 2 * len(scale)
    if is_scale and len(negative) == 1 and negative[0] % 1 == 0:
        low = float(scale[0])  # a lone negative level is a code, as -1 is for "not rated"
    return low, high


def _last_inlier(levels: Doubles, counts: Offsets) -> float:
    """The level below the innermost wide gap near the top, or infinity if there is no such gap."""
    first_code, total = max(len(levels) - _CODES, len(levels) // 2 + 1, 2), counts.sum()
    # Many distinct values count too, if nearly all the rows are on a short scale below them.
    short = [size for size in range(3, min(first_code, 22)) if counts[:size].sum() > 0.9 * total]
    for size in [*short, *range(first_code, len(levels))]:
        gap = _fence(levels[:size], counts[:size]) - levels[size - 1]
        may_be_real = size < first_code or 4 * counts[size:].sum() > total
        if levels[size] - levels[size - 1] >= gap * (3 if may_be_real else 1):
            return float(levels[size - 1])
    return np.inf


def _fence(levels: Doubles, counts: Offsets, known: bool = False) -> float:
    """How high a further value must be to count as an outlier. A `known` scale allows less."""
    if len(levels) < 2:
        return float(levels[0] + 10 * max(abs(levels[0]), 1))
    upper, size = levels[(len(levels) - 1) // 2 :], counts.sum()
    distances = upper[1:] - upper[0]
    ends_sharply = counts[-1] >= max(2, counts.max() / 50)
    if _is_even(upper):
        ratio, step = 2.0 if ends_sharply else 10.0, float(np.diff(upper).min())
    else:
        tail = np.log(distances[-min(_TAIL, len(distances) // 2 + 2) :])
        weight = float(np.mean(tail[1:] - tail[0]))
        ratio, step = float(np.exp(np.clip(10 * weight, np.log(4), np.log(300)))), 0.0
    if known and ends_sharply and ratio <= 4:
        margin = max(step, _MARGIN * (levels[-1] - levels[0]))
        return float(levels[-1] + margin * (1.01 + 20 / size))
    ratio += 200 / size  # a few values leave wide gaps by chance
    return float(max(upper[0] + ratio * distances[-1], levels[-1] + 4 * step))


def _is_even(levels: Doubles) -> bool:
    """Whether levels are evenly spaced, perhaps with a few missing or added."""
    steps = np.diff(levels)
    return len(steps) > 0 and bool(steps.max() <= 2.01 * np.median(steps))


def _is_near_zero(levels: Doubles) -> bool:
    """Whether levels are not negative, and start near enough to 0 to be part of such a scale."""
    return bool(0 <= levels[0] <= 10 * (levels[-1] - levels[0]))
