"""The updates of SGD, for use inside kernels: of one rating, and of a quad of four.

A quad is four ratings of one item. Their errors are found together and the item's row is written
once, which saves over a third of the loads and stores that limit the speed.

`cells` holds each rating's user and then its item, in one flat array.
"""

from typing import Any, NamedTuple

import numpy as np

from penchant.kernels.arrays import LINE, Floats, Indices
from penchant.kernels.compiler import inline
from penchant.kernels.rowwise import dot
from penchant.kernels.simd import (
    REGISTER,
    at_least,
    lane,
    load,
    prefetch,
    store,
    total,
    totals,
    vector_of,
    zeros,
)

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
    u, i = user_at(cells, at, 0), item_at(cells, at)
    error = values[at] - user_bias[u] - item_bias[i] - dot(p, u, q, i, width)
    square, count = error * error, np.float32(1)
    if weights is not None:
        count = min(weights[at], count)
        error *= min(weights[at], rates.heaviest)
    decay, bias_decay = _decay(count, rates.shrink), _decay(count, rates.bias_shrink)
    user_bias[u] = bias_decay * user_bias[u] + rates.bias_step * error
    item_bias[i] = bias_decay * item_bias[i] + rates.bias_step * error
    gain = rates.step * error
    for k in range(0, width, LINE):
        user, item = load(p, (u, k), LINE), load(q, (i, k), LINE)
        store(p, (u, k), _floored(decay * user + gain * item, floor))
        store(q, (i, k), _floored(decay * item + gain * user, floor))
    return np.float32(count * square)


@inline
def quad_products(cells: Indices, at: int, p: Floats, q: Floats, width: int) -> Any:
    """The four dot products of the quad that starts at `at`, as a vector."""
    a, b, c, d, i = _quad(cells, at)
    first, second = dot(p, a, q, i, width), dot(p, b, q, i, width)
    return vector_of(first, second, dot(p, c, q, i, width), dot(p, d, q, i, width))


@inline
def update_quad(
    cells: Indices,
    values: Floats,
    weights: Floats | None,
    places: tuple[int, int, int],
    products: Any,
    parameters: tuple[Floats, ...],
    rates: Rates,
    width: int,
    floor: float | None,
) -> Any:
    """Learn from a quad, given its `products`. Gives its squared errors and the next's products.

    `places` has the starts of this quad, of the next, and of one whose item to fetch. One loop does
    all three, so that the arithmetic of the update hides the wait for the other rows. The next
    products therefore do not see this update.
    """
    at, following, later = places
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
    (e, f, g, h, j), fetched = _quad(cells, following), item_at(cells, later)
    first = second = third = fourth = zeros(REGISTER)
    for k in range(0, width, REGISTER):
        prefetch(q, (fetched, k))
        item = load(q, (j, k), REGISTER)
        first = first + item * load(p, (e, k), REGISTER)
        second = second + item * load(p, (f, k), REGISTER)
        third = third + item * load(p, (g, k), REGISTER)
        fourth = fourth + item * load(p, (h, k), REGISTER)
        item = load(q, (i, k), REGISTER)
        w, x = load(p, (a, k), REGISTER), load(p, (b, k), REGISTER)
        y, z = load(p, (c, k), REGISTER), load(p, (d, k), REGISTER)
        new = item_decay * item + lane(gains, 0) * w + lane(gains, 1) * x
        store(q, (i, k), _floored(new + lane(gains, 2) * y + lane(gains, 3) * z, floor))
        store(p, (a, k), _floored(lane(decays, 0) * w + lane(gains, 0) * item, floor))
        store(p, (b, k), _floored(lane(decays, 1) * x + lane(gains, 1) * item, floor))
        store(p, (c, k), _floored(lane(decays, 2) * y + lane(gains, 2) * item, floor))
        store(p, (d, k), _floored(lane(decays, 3) * z + lane(gains, 3) * item, floor))
    return counts * squares, totals(first, second, third, fourth)


@inline
def user_at(cells: Indices, at: int, offset: int) -> Any:
    """The user of the rating `offset` after the one at `at`."""
    return np.uint32(cells[np.uint64(2) * at + np.uint64(2 * offset)])


@inline
def item_at(cells: Indices, at: int) -> Any:
    """The item of the rating at `at`."""
    return np.uint32(cells[np.uint64(2) * at + np.uint64(1)])


@inline
def _quad(cells: Indices, at: int) -> tuple[Any, ...]:
    """Its four users and its item."""
    a, b = user_at(cells, at, 0), user_at(cells, at, 1)
    return a, b, user_at(cells, at, 2), user_at(cells, at, 3), item_at(cells, at)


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
