"""Parallel SGD with the result of one thread: a pipelined DSGD (Gemulla et al., 2011).

Ratings are bucketed into a grid: stripes of users by bands of items. A thread takes a whole stripe,
whose user rows then stay in its cache, and crosses the bands in order, entering each once the
stripe before has left it. No two threads ever hold the same row, and each row meets its ratings in
the same order as on one thread.

Within a block, each item's ratings form quads, and the up to three left over are singles.
"""

import threading
import time
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, Indices, Offsets
from penchant.kernels.atomics import acquire, release
from penchant.kernels.compiler import kernel
from penchant.kernels.rowwise import Lines, fetch, lines_of, width_of
from penchant.kernels.sgd_steps import (
    QUAD,
    Rates,
    item_at,
    quad_products,
    update_quad,
    update_single,
    user_at,
)
from penchant.kernels.simd import prefetch, total, zeros
from penchant.kernels.sparse import CSR

# Rows are fetched this many floats ahead, within these numbers of ratings: far enough for those
# from memory or another core, and near enough for the first-level cache to hold them.
_AHEAD, _NEAREST, _FURTHEST = 3072, 16, 48
_SPINS = 200_000  # before a waiting thread offers its core to others
_LONGEST_STEP = 0.2  # caps rate * weight, so that a heavy rating cannot overshoot
_UNROLLED = (16, 32, 64, 128)
# Long stripes reuse each cached item row more often; short ones balance the threads better.
_STRIPE, _STRIPES = 200_000, (16, 100)
_STRIPE_BYTES = 480 << 10  # of its users' rows, which should fit in a second-level cache
_BLOCK, _BANDS = 4000, (16, 128)  # there can be a thread for every two bands


class Parameters(NamedTuple):
    """What descent changes. Factors are aligned."""

    user_factors: Floats
    item_factors: Floats
    user_bias: Floats
    item_bias: Floats


class Step(NamedTuple):
    """The sizes of one update."""

    rate: float
    penalty: float
    bias_rate: float
    bias_penalty: float

    def rates(self) -> Rates:
        """The same sizes as the kernel takes them."""
        heaviest = max(1.0, _LONGEST_STEP / max(self.rate, 1e-30))
        sizes = self.rate, self.rate * self.penalty, self.bias_rate
        return Rates(*np.array([*sizes, self.bias_rate * self.bias_penalty, heaviest], np.float32))


@dataclass(frozen=True)
class BlockedRatings:
    """Ratings in the order that descent visits them."""

    cells: Indices
    """One (user, item) pair a row."""
    values: Floats
    weights: Floats | None
    blocks: Offsets
    """In stripe `s`, band `b` has quads from `blocks[s, 2 * b]`, and then singles from
    `blocks[s, 2 * b + 1]` up to `blocks[s, 2 * b + 2]`."""

    @classmethod
    def bucket(
        cls, by_user: CSR, item_counts: Offsets, offset: float, scale: float, width: int
    ) -> Self:
        """Lay out `(value - offset) / scale` in blocks of about equal size, for rows this wide."""
        size, items = len(by_user.data), len(item_counts)
        cached = min(4 * width * len(by_user) // _STRIPE_BYTES, size // (QUAD * max(items, 2000)))
        stripe_count = max(cached, int(np.clip(size // _STRIPE, *_STRIPES)))
        band_count = int(np.clip(size // stripe_count // _BLOCK, *_BANDS))
        stripes = np.searchsorted(by_user.indptr, np.linspace(0, size, stripe_count + 1))
        bands = np.searchsorted(np.cumsum(item_counts), np.linspace(0, size, band_count + 1))
        bands[-1] = items
        blocked = cls(
            np.empty((size, 2), np.int32),
            np.empty(size, np.float32),
            None if by_user.weights is None else np.empty(size, np.float32),
            np.zeros((stripe_count, 2 * band_count + 1), np.int64),
        )

        def fill(stripe: int) -> None:
            source = by_user.indptr, by_user.indices, by_user.data, by_user.weights
            target = blocked.cells, blocked.values, blocked.weights, blocked.blocks[stripe]
            users, cursors = stripes[stripe : stripe + 2], np.zeros((items, 4), np.uint32)
            _bucket(*source, *users, bands, offset, 1 / scale, *target, cursors)

        threads.each(fill, range(stripe_count))
        return blocked

    def descend(
        self, parameters: Parameters, step: Step, nonnegative: bool, rng: np.random.Generator
    ) -> float:
        """Run one epoch. Gives the sum of the squared errors that it met."""
        stripes = rng.permutation(len(self.blocks))
        bands = rng.permutation(self.blocks.shape[1] // 2)
        crossed = np.zeros(8 * len(bands), np.int64)  # one cache line a band
        errors, ratings = np.zeros(len(stripes)), (self.cells.ravel(), self.values, self.weights)
        lines, floor = lines_of(parameters.user_factors, _UNROLLED), 0.0 if nonnegative else None
        rest = *parameters, *step.rates(), lines, floor
        queue, abandoned = iter(range(len(stripes))), threading.Event()

        def work(_: int) -> None:
            try:
                for turn in queue:
                    place, done = (self.blocks[stripes[turn]], bands, crossed, turn, errors), 0
                    while (done := _sweep(*ratings, *place, done, *rest)) < len(bands):
                        if abandoned.is_set():
                            return
                        time.sleep(0)
            except BaseException:  # the stripes behind this one would wait forever
                abandoned.set()
                raise

        threads.each(work, range(min(threads.count(), len(bands) // 2)))
        return float(errors.sum())


def descend_in_order(cells: Indices, values: Floats, parameters: Parameters, step: Step) -> None:
    """Run one epoch over the cells as they are given, on one thread."""
    blocks, first = np.array([0, 0, len(values)]), np.zeros(1, np.int64)
    place = cells.ravel(), values, None, blocks, first, first.copy(), 0, np.zeros(1), 0
    _sweep(*place, *parameters, *step.rates(), lines_of(parameters[0], _UNROLLED), None)


@kernel
def _bucket(
    indptr: Offsets,
    items: Indices,
    ratings: Floats,
    given_weights: Floats | None,
    first: int,
    stop: int,
    bands: Offsets,
    offset: float,
    gain: float,
    cells: Indices,
    values: Floats,
    weights: Floats | None,
    blocks: Offsets,
    cursors: np.ndarray,
) -> None:
    """A counting sort of one stripe by item.

    An item's `cursors` are its next place, the end of its quads, and the start of its singles.
    """
    for cell in range(np.uint64(indptr[first]), np.uint64(indptr[stop])):
        cursors[np.uint32(items[cell]), 3] += 1
    end = blocks[0] = indptr[first]
    for band in range(len(bands) - 1):
        for item in range(bands[band], bands[band + 1]):
            cursors[item, 0] = end
            end += cursors[item, 3] & -QUAD
            cursors[item, 1] = end
        blocks[2 * band + 1] = end
        for item in range(bands[band], bands[band + 1]):
            cursors[item, 2] = end
            end += cursors[item, 3] % QUAD
        blocks[2 * band + 2] = end
    for user in range(first, stop):
        for cell in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
            own = np.uint32(items[cell])
            place, limit, singles = cursors[own, 0], cursors[own, 1], cursors[own, 2]
            is_single = place == limit
            cursors[own, 0], cursors[own, 2] = place + (not is_single), singles + is_single
            place = singles if is_single else place
            cells[place, 0], cells[place, 1] = user, own
            values[place] = (ratings[cell] - offset) * gain
            if weights is not None and given_weights is not None:
                weights[place] = given_weights[cell]


@kernel
def _sweep(
    cells: Indices,
    values: Floats,
    weights: Floats | None,
    blocks: Offsets,
    bands: Offsets,
    crossed: Offsets,
    turn: int,
    errors: Doubles,
    done: int,
    p: Floats,
    q: Floats,
    user_bias: Floats,
    item_bias: Floats,
    step: np.float32,
    shrink: np.float32,
    bias_step: np.float32,
    bias_shrink: np.float32,
    heaviest: np.float32,
    lines: Lines,
    floor: float | None,
) -> int:
    """Take one stripe across the bands, from the `done`th on. Gives how many it has crossed.

    `p` is (users, width) and `q` is (items, width).
    """
    width, quad, last = width_of(p, lines), np.uint64(QUAD), np.uint64(len(values) - 1)
    ahead = np.uint64(min(max(_AHEAD // width, _NEAREST), _FURTHEST))
    parameters = p, q, user_bias, item_bias
    rates = Rates(step, shrink, bias_step, bias_shrink, heaviest)
    for position in range(done, len(bands)):
        band, spins = bands[position], 0
        while acquire(crossed, 8 * band) != turn:
            spins += 1
            if spins > _SPINS:
                return position
        start, middle = np.uint64(blocks[2 * band]), np.uint64(blocks[2 * band + 1])
        squares = zeros(QUAD)
        products = quad_products(cells, start, p, q, width) if start < middle else squares
        for at in range(start, middle, quad):
            soon = min(at + np.uint64(3 * QUAD), last - np.uint64(QUAD - 1))
            for offset in range(QUAD):  # the processor fetches the rest of each row
                prefetch(p, (user_at(cells, soon, offset), 0))
            places = at, min(at + quad, middle - quad), min(at + ahead, last)
            found, products = update_quad(
                cells, values, weights, places, products, parameters, rates, width, floor
            )
            squares = squares + found
        error = total(squares)
        for at in range(middle, np.uint64(blocks[2 * band + 2])):
            later = min(at + ahead, last)
            user, item = user_at(cells, later, 0), item_at(cells, later)
            fetch(q, item, width)
            prefetch(user_bias, (user,))
            fetch(p, user, width)
            error += update_single(cells, values, weights, at, parameters, rates, width, floor)
        errors[turn] += error
        release(crossed, 8 * band, turn + 1)
    return len(bands)
