"""Parallel SGD with the result of one thread: a pipelined DSGD (Gemulla et al., 2011).

Ratings are bucketed into a grid: stripes of users by bands of items. A thread takes a whole stripe,
whose user rows then stay in its cache, and crosses the bands in order, entering each once the
stripe before has left it. No two threads ever hold the same row, and each row meets its ratings in
the same order as on one thread.
"""

import threading
import time
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import LINE, Doubles, Floats, Indices, Offsets
from penchant.kernels.atomics import acquire, release
from penchant.kernels.compiler import inline, kernel
from penchant.kernels.rowwise import Lines, dot, fetch, lines_of, width_of
from penchant.kernels.simd import at_least, load, prefetch, store
from penchant.kernels.sparse import CSR

# A step waits about 50 cycles for the last step on the same user, so a block takes this many
# users in turn and the processor overlaps them.
_INTERLEAVED = 8
# Rows are fetched this many floats ahead, within these numbers of ratings: far enough for those
# from memory or another core, and near enough for the first-level cache to hold them.
_AHEAD, _NEAREST, _FURTHEST = 3072, 16, 48
_SPINS = 200_000  # before a waiting thread offers its core to others
_LONGEST_STEP = 0.2  # caps rate * weight, so that a heavy rating cannot overshoot
_UNROLLED = (16, 32, 64, 128)
# Long stripes reuse each cached item row more often; short ones balance the threads better.
_STRIPE, _STRIPES = 100_000, (16, 100)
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


@dataclass(frozen=True)
class BlockedRatings:
    """Ratings in the order that descent visits them."""

    cells: Indices
    """One (user, item) pair a row."""
    values: Floats
    weights: Floats | None
    blocks: Offsets
    """Band `b` of stripe `s` is the cells from `blocks[s, b]` up to `blocks[s, b + 1]`."""

    @classmethod
    def bucket(cls, by_user: CSR, item_counts: Offsets, offset: float, scale: float) -> Self:
        """Lay out `(value - offset) / scale` in blocks of about equal size."""
        size = len(by_user.data)
        stripe_count = int(np.clip(size // _STRIPE, *_STRIPES))
        band_count = int(np.clip(size // stripe_count // _BLOCK, *_BANDS))
        stripes = np.searchsorted(by_user.indptr, np.linspace(0, size, stripe_count + 1))
        bands = ((np.cumsum(item_counts) - item_counts) * band_count // (size + 1)).astype(np.uint8)
        blocked = cls(
            np.empty((size, 2), np.int32),
            np.empty(size, np.float32),
            None if by_user.weights is None else np.empty(size, np.float32),
            np.zeros((stripe_count, band_count + 1), np.int64),
        )

        def fill(stripe: int) -> None:
            users = stripes[stripe], stripes[stripe + 1]
            columns = (
                (by_user.data, blocked.values, offset, 1 / scale),
                (by_user.weights, blocked.weights, 0.0, 1.0),
            )
            for given, out, shift, gain in columns:
                if given is not None:
                    source = by_user.indptr, by_user.indices, given, *users, bands, shift, gain
                    _bucket(
                        *source,
                        blocked.cells,
                        out,
                        blocked.blocks[stripe],
                        np.zeros((256, 2), np.int64),
                    )

        threads.each(fill, range(stripe_count))
        return blocked

    def descend(
        self, parameters: Parameters, step: Step, nonnegative: bool, rng: np.random.Generator
    ) -> float:
        """Run one epoch. Gives the sum of the squared errors that it met."""
        stripes = rng.permutation(len(self.blocks))
        bands = rng.permutation(self.blocks.shape[1] - 1)
        crossed = np.zeros(8 * len(bands), np.int64)  # one cache line a band
        errors = np.zeros(len(stripes))
        variant = lines_of(parameters.user_factors, _UNROLLED), 0.0 if nonnegative else None
        queue, abandoned = iter(range(len(stripes))), threading.Event()

        def work(_: int) -> None:
            try:
                for turn in queue:
                    blocks, done = self.blocks[stripes[turn]], 0
                    place = (
                        self.cells,
                        self.values,
                        self.weights,
                        blocks,
                        bands,
                        crossed,
                        turn,
                        errors,
                    )
                    while (done := _sweep(*place, done, *parameters, *step, *variant)) < len(bands):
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
    blocks, first = np.array([0, len(values)]), np.zeros(1, np.int64)
    place = cells, values, None, blocks, first, first.copy(), 0, np.zeros(1)
    _sweep(*place, 0, *parameters, *step, lines_of(parameters.user_factors, _UNROLLED), None)


@kernel
def _bucket(
    indptr: Offsets,
    items: Indices,
    ratings: Floats,
    first: int,
    stop: int,
    bands: np.ndarray,
    offset: float,
    gain: float,
    cells: Indices,
    values: Floats,
    blocks: Offsets,
    cursors: Offsets,
) -> None:
    for cell in range(indptr[first], indptr[stop]):
        cursors[bands[items[cell]], cell & 1] += 1
    blocks[0] = indptr[first]
    for band in range(len(blocks) - 1):
        blocks[band + 1] = blocks[band] + cursors[band, 0] + cursors[band, 1]
        cursors[band, 0] = cursors[band, 1] = blocks[band]
    for user in range(first, stop):
        for cell in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
            item = items[cell]
            band = bands[np.uint32(item)]
            place = np.uint64(cursors[band, 0])
            cells[place, 0], cells[place, 1] = user, item
            values[place] = (ratings[cell] - offset) * gain
            cursors[band, 0] += _INTERLEAVED
            if cursors[band, 0] >= blocks[band + 1]:  # go round again, one place later
                cursors[band, 1] += 1
                cursors[band, 0] = cursors[band, 1]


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
    rate: float,
    penalty: float,
    bias_rate: float,
    bias_penalty: float,
    lines: Lines,
    floor: float | None,
) -> int:
    """Take one stripe across the bands, from the `done`th on. Gives how many it has crossed.

    `p` is (users, width) and `q` is (items, width).
    """
    width = width_of(p, lines)
    ahead = np.uint64(min(max(_AHEAD // width, _NEAREST), _FURTHEST))
    step, decay = np.float32(rate), np.float32(1 - rate * penalty)
    bias_step, bias_decay = np.float32(bias_rate), np.float32(1 - bias_rate * bias_penalty)
    heaviest = np.float32(max(1.0, _LONGEST_STEP / rate))
    for position in range(done, len(bands)):
        band, spins = bands[position], 0
        while acquire(crossed, 8 * band) != turn:
            spins += 1
            if spins > _SPINS:
                return position
        squares, last = np.float32(0), np.uint64(len(values) - 1)
        for cell in range(np.uint64(blocks[band]), np.uint64(blocks[band + 1])):
            soon = min(cell + ahead, last)
            fetch(q, cells[soon, 1], width)
            prefetch(item_bias, (cells[soon, 1],))
            fetch(p, cells[soon, 0], width)
            u, i = np.uint32(cells[cell, 0]), np.uint32(cells[cell, 1])
            error = values[cell] - user_bias[u] - item_bias[i] - dot(p, u, q, i, width)
            if weights is None:
                squares += error * error
            else:
                count = min(weights[cell], np.float32(1))
                squares += count * error * error
                error *= min(weights[cell], heaviest)
                decay = np.float32(1) - count * np.float32(rate * penalty)
                bias_decay = np.float32(1) - count * np.float32(bias_rate * bias_penalty)
            user_bias[u] = bias_decay * user_bias[u] + bias_step * error
            item_bias[i] = bias_decay * item_bias[i] + bias_step * error
            _update(p, u, q, i, width, step * error, decay, floor)
        errors[turn] += squares
        release(crossed, 8 * band, turn + 1)
    return len(bands)


@inline
def _update(
    p: Floats, u: int, q: Floats, i: int, width: int, gain: float, decay: float, floor: float | None
) -> None:
    for k in range(0, width, LINE):
        user, item = load(p, (u, k), LINE), load(q, (i, k), LINE)
        user, item = decay * user + gain * item, decay * item + gain * user
        if floor is not None:
            user, item = at_least(user, floor), at_least(item, floor)
        store(p, (u, k), user)
        store(q, (i, k), item)
