"""One pass of CCD++ over a group of factors: their best values, for every row of one side.

A group is a `(rows, GROUP)` matrix for each side. One pass over the ratings gives each row's
gradient and Gram matrix for the whole group, from which its entries are set one after another.
"""

from typing import Any

import numpy as np

from penchant.kernels.arrays import Floats, Offsets
from penchant.kernels.compiler import inline, kernel
from penchant.kernels.simd import (
    at_least,
    gather_columns,
    lane,
    load,
    store,
    total,
    totals,
    vector_of,
    zeros,
)

GROUP = 4
LANES = 8
"""Ratings that are taken at a time. Arrays of ratings need this much padding at their end."""

# The rows of `limits`, which has a column for each entry: its fixed penalty, its penalty for each
# rating, 1 if it may change or else 0, and its lowest value.
FIXED_PENALTY, PENALTY, FREE, FLOOR = range(4)

_MASKS = np.repeat(np.array([1, 0], np.float32), LANES)


@kernel
def refit_group(
    indptr: Offsets,
    columns: np.ndarray,
    residuals: Floats,
    weights: Floats | None,
    first: int,
    stop: int,
    own_last: Floats,
    own_old: Floats,
    own_new: Floats,
    other_last: Floats,
    other_old: Floats | None,
    other_new: Floats,
    limits: Floats,
) -> float:
    """Write `own_new` for rows `first` to `stop`, and give their squared error.

    The same pass takes the `last` group out of the residuals and puts this group's `old` values
    back, which halves the memory traffic. `other_old` is None where it equals `other_new`, and
    `columns` is unsigned.
    """
    error_sum = 0.0
    for row in range(first, stop):
        end, zero = np.uint64(indptr[row + 1]), zeros(LANES)
        gradient = diagonal = with_next = (zero, zero, zero, zero)
        across, squares, counts = (zero, zero), zero, zero
        for at in range(np.uint64(indptr[row]), end, np.uint64(LANES)):
            size = min(end - at, np.uint64(LANES))
            residual = load(residuals, (at,), LANES)
            residual = residual - _scores(own_last, row, gather_columns(other_last, columns, at))
            new = gather_columns(other_new, columns, at)
            part = _scores(own_old, row, new)
            if other_old is None:
                error, residual = residual, residual + part
            else:
                residual = residual + _scores(own_old, row, gather_columns(other_old, columns, at))
                error = residual - part
            if size == LANES:
                store(residuals, (at,), residual)
            else:  # the cells past these are another row's, and perhaps another thread's
                for k in range(size):
                    residuals[at + k] = lane(residual, k)
            weight = load(_MASKS, (np.uint64(LANES) - size,), LANES)
            if weights is not None:
                weight = weight * load(weights, (at,), LANES)
                counts = counts - at_least(0 - weight, -1)
            squares = squares + weight * error * error
            weighted = weight * new[0], weight * new[1], weight * new[2], weight * new[3]
            gradient = _add_products(gradient, weighted, (error, error, error, error))
            diagonal = _add_products(diagonal, weighted, new)
            with_next = _add_products(with_next, weighted, (new[1], new[2], new[3], new[0]))
            across = across[0] + weighted[0] * new[2], across[1] + weighted[1] * new[3]
        rest = totals(across[0], across[1], squares, counts)
        gram = totals(*diagonal), totals(*with_next), rest
        count = np.float32(indptr[row + 1] - indptr[row]) if weights is None else lane(rest, 3)
        store(own_new, (row, 0), load(own_old, (row, 0), GROUP))
        error_sum += lane(rest, 2) + _descend(own_new, row, totals(*gradient), gram, limits, count)
    return error_sum


@inline
def _scores(own: Floats, row: int, other: Any) -> Any:
    """A row's products with the columns of a tile."""
    first = own[row, 0] * other[0] + own[row, 1] * other[1]
    return first + own[row, 2] * other[2] + own[row, 3] * other[3]


@inline
def _add_products(sums: Any, left: Any, right: Any) -> Any:
    return (
        sums[0] + left[0] * right[0],
        sums[1] + left[1] * right[1],
        sums[2] + left[2] * right[2],
        sums[3] + left[3] * right[3],
    )


@inline
def _descend(
    own: Floats, row: int, gradient: Any, gram: Any, limits: Floats, count: float
) -> np.float32:
    """Set each of a row's entries in turn to its best value. Gives the change in squared error.

    `gram` has the Gram matrix's entries `(k, k)`, `(k, k + 1)` and `(k, k + 2)`, modulo 4.
    """
    diagonal, with_next, across = gram
    penalty = load(limits, (FIXED_PENALTY, 0), GROUP) + count * load(limits, (PENALTY, 0), GROUP)
    values = load(own, (row, 0), GROUP)
    slopes, curvatures = gradient - penalty * values, diagonal + penalty
    ab, bc, cd, ad = lane(with_next, 0), lane(with_next, 1), lane(with_next, 2), lane(with_next, 3)
    ac, bd = lane(across, 0), lane(across, 1)
    a = _change(0, np.float32(0), values, slopes, curvatures, limits)
    b = _change(1, a * ab, values, slopes, curvatures, limits)
    c = _change(2, a * ac + b * bc, values, slopes, curvatures, limits)
    d = _change(3, a * ad + b * bd + c * cd, values, slopes, curvatures, limits)
    changes = vector_of(a, b, c, d)
    store(own, (row, 0), values + changes)
    crossed = a * (b * ab + c * ac + d * ad) + b * (c * bc + d * bd) + c * d * cd
    return np.float32(total(changes * (changes * diagonal - 2 * gradient)) + crossed + crossed)


@inline
def _change(k: int, taken: float, values: Any, slopes: Any, curvatures: Any, limits: Floats) -> Any:
    """The best change to entry `k`, after the earlier entries have `taken` some of its slope."""
    best = (lane(slopes, k) - taken) * (limits[FREE, k] / lane(curvatures, k))
    return max(best, limits[FLOOR, k] - lane(values, k))
