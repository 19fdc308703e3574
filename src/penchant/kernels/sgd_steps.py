"""The updates of SGD, for use inside kernels: of one rating, and of a quad of four.

A quad is four ratings of one item. Their errors are found together and the item's row is written
once, which saves over a third of the loads and stores that limit the speed.
"""

from typing import Any, NamedTuple

import numpy as np

from penchant.kernels.arrays import LINE, Floats, Indices
from penchant.kernels.compiler import inline
from penchant.kernels.rowwise import dot
from penchant.kernels.simd import at_least, lane, load, store, total, totals, vector_of, zeros

QUAD = 4


class Rates(NamedTuple):
    """The sizes of one update, as 32-bit floats."""

    step: np.float32
    shrink: np.float32
    """The share of a row that the penalty takes."""
    bias_step: np.float32
    bias_shrink: np.float32
    heaviest: np.float32
    """The largest weight that lengthens a step."""


@inline
def update_single(
    cells: Indices,
    values: Floats,
    weights: Floats | None,
    at: int,
    parameters: tuple[Floats, ...],
    rates: Rates,
    width: int,
    floor: float | None,
) -> np.float32:
    """Learn from the rating at `at`. Gives its squared error."""
    p, q, user_bias, item_bias = parameters
    u, i = np.uint32(cells[at, 0]), np.uint32(cells[at, 1])
    error = values[at] - user_bias[u] - item_bias[i] - dot(p, u, q, i, width)
    square, count = error * error, np.float32(1)
    if weights is not None:
        count = min(weights[at], count)
        error *= min(weights[at], rates.heaviest)
    decay, bias_decay = _decay(count, rates.shrink), _decay(count, rates.bias_shrink)
    user_bias[u] = bias_decay * user_bias[u] + rates.bias_step * error
    item_bias[i] = bias_decay * item_bias[i] + rates.bias_step * error
    for k in range(0, width, LINE):
        item = load(q, (i, k), LINE)
        item = _move_user(p, u, k, item, decay * item, rates.step * error, decay, floor)
        store(q, (i, k), _floored(item, floor))
    return np.float32(count * square)


@inline
def quad_products(cells: Indices, at: int, p: Floats, q: Floats, width: int) -> Any:
    """The four dot products of the quad that starts at `at`, as a vector."""
    a, b, c, d, i = _quad(cells, at)
    first = second = third = fourth = zeros(LINE)
    for k in range(0, width, LINE):
        item = load(q, (i, k), LINE)
        first = first + item * load(p, (a, k), LINE)
        second = second + item * load(p, (b, k), LINE)
        third = third + item * load(p, (c, k), LINE)
        fourth = fourth + item * load(p, (d, k), LINE)
    return totals(first, second, third, fourth)


@inline
def update_quad(
    cells: Indices,
    values: Floats,
    weights: Floats | None,
    at: int,
    products: Any,
    parameters: tuple[Floats, ...],
    rates: Rates,
    width: int,
    floor: float | None,
) -> Any:
    """Learn from the quad at `at`, given its `products`. Gives a vector of its squared errors."""
    p, q, user_bias, item_bias = parameters
    a, b, c, d, i = _quad(cells, at)
    biases = vector_of(user_bias[a], user_bias[b], user_bias[c], user_bias[d])
    errors = load(values, (at,), QUAD) - biases - item_bias[i] - products
    squares, counts = errors * errors, zeros(QUAD) + 1
    if weights is not None:
        negated = 0 - load(weights, (at,), QUAD)
        counts = 0 - at_least(negated, -1)
        errors = errors * (0 - at_least(negated, -rates.heaviest))
    decays, bias_decays = 1 - counts * rates.shrink, 1 - counts * rates.bias_shrink
    biases = bias_decays * biases + rates.bias_step * errors
    user_bias[a], user_bias[b] = lane(biases, 0), lane(biases, 1)
    user_bias[c], user_bias[d] = lane(biases, 2), lane(biases, 3)
    item_bias[i] = _product(bias_decays) * item_bias[i] + rates.bias_step * total(errors)
    gains, item_decay = rates.step * errors, _product(decays)
    for k in range(0, width, LINE):
        item = load(q, (i, k), LINE)
        new = _move_user(p, a, k, item, item_decay * item, lane(gains, 0), lane(decays, 0), floor)
        new = _move_user(p, b, k, item, new, lane(gains, 1), lane(decays, 1), floor)
        new = _move_user(p, c, k, item, new, lane(gains, 2), lane(decays, 2), floor)
        new = _move_user(p, d, k, item, new, lane(gains, 3), lane(decays, 3), floor)
        store(q, (i, k), _floored(new, floor))
    return counts * squares


@inline
def _quad(cells: Indices, at: int) -> tuple[Any, ...]:
    """Its four users and its item."""
    a, b = np.uint32(cells[at, 0]), np.uint32(cells[at + np.uint64(1), 0])
    c, d = np.uint32(cells[at + np.uint64(2), 0]), np.uint32(cells[at + np.uint64(3), 0])
    return a, b, c, d, np.uint32(cells[at, 1])


@inline
def _move_user(
    p: Floats, u: int, k: int, item: Any, new: Any, gain: Any, decay: Any, floor: float | None
) -> Any:
    """Update one cache line of a user's row. Gives the item's `new` line with this user's step."""
    user = load(p, (u, k), LINE)
    store(p, (u, k), _floored(decay * user + gain * item, floor))
    return new + gain * user


@inline
def _floored(vector: Any, floor: float | None) -> Any:
    if floor is not None:
        return at_least(vector, floor)
    return vector


@inline
def _decay(count: np.float32, shrink: np.float32) -> np.float32:
    return np.float32(1) - count * shrink


@inline
def _product(vector: Any) -> Any:
    return lane(vector, 0) * lane(vector, 1) * lane(vector, 2) * lane(vector, 3)
