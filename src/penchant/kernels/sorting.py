"""Sorting many cells by row and then by column: a radix sort that works within the cache.

One pass deals the cells into buckets of neighbouring rows. Each bucket is then sorted by itself,
by the digits of its columns and last by its rows. Every pass is stable.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from penchant.kernels import threads
from penchant.kernels.arrays import Floats, Indices, Offsets
from penchant.kernels.compiler import kernel

MANY = 2_000_000  # cells; with fewer, the time saved is not worth compiling for
_BUCKET = 150_000  # cells; smaller buckets stay in a nearer cache, but are slower to deal into
_DIGIT_BITS = 14
_CHUNK = 1 << 20  # cells


def sorted_cells(
    rows: Indices, columns: Indices, values: Floats, shape: tuple[int, int]
) -> tuple[Offsets, Indices, Floats]:
    """The `indptr`, `indices` and `data` of some cells whose indices are in range."""
    size, bits = len(rows), max(1, (shape[1] - 1).bit_length())
    shift = int(np.clip(np.log2(_BUCKET * shape[0] / size), 0, 16))
    chunks = [slice(start, start + _CHUNK) for start in range(0, size, _CHUNK)]
    tallies = np.zeros((len(chunks), (shape[0] - 1 >> shift) + 1), np.int64)
    threads.each(lambda at: _tally(rows[chunks[at]], shift, tallies[at]), range(len(chunks)))
    starts = np.append(0, tallies.sum(axis=0).cumsum())
    cursors = tallies.cumsum(axis=0) - tallies + starts[:-1]
    # A cell is the low bits of its row, its column and its value.
    cells = np.empty(size, np.uint16), np.empty(size, np.int32), np.empty(size, np.float32)

    def deal(at: int) -> None:
        part = chunks[at]
        _deal(rows[part], columns[part], values[part], shift, cursors[at], *cells)

    threads.each(deal, range(len(chunks)))
    indptr = np.zeros((tallies.shape[1] << shift) + 1, np.int64)
    digits = -(-bits // _DIGIT_BITS)
    width = -(-bits // digits)

    def finish(buckets: slice) -> None:
        spans = list(pairwise(starts[buckets.start : buckets.stop + 1].tolist()))
        longest, counts = max(b - a for a, b in spans), np.empty(1 << max(width, shift), np.int32)
        spare = [np.empty(longest, it.dtype) for it in cells]
        for bucket, (start, stop) in enumerate(spans, buckets.start):
            here, there = [it[start:stop] for it in cells], [it[: stop - start] for it in spare]
            for digit in range(digits):
                _by_digit(here[1], digit * width, counts[: 1 << width], *here, *there)
                here, there = there, here
            _by_digit(here[0], 0, counts[: 1 << shift], *here, *there)
            indptr[1 + (bucket << shift) :][: 1 << shift] = start + counts[: 1 << shift]
            if digits % 2 == 0:
                here[1][:], here[2][:] = there[1], there[2]

    threads.each(finish, threads.row_ranges(starts, 300, 50 << width))
    return indptr[: shape[0] + 1], cells[1], cells[2]


@kernel
def _tally(rows: Indices, shift: int, tally: Offsets) -> None:
    for cell in range(len(rows)):
        tally[np.uint32(rows[cell] >> shift)] += 1


@kernel
def _deal(
    rows: Indices,
    columns: Indices,
    values: Floats,
    shift: int,
    cursors: Offsets,
    new_rows: NDArray[np.uint16],
    new_columns: Indices,
    new_values: Floats,
) -> None:
    for cell in range(len(rows)):
        bucket = np.uint32(rows[cell] >> shift)
        place = np.uint64(cursors[bucket])
        cursors[bucket] += 1
        new_rows[place], new_columns[place] = rows[cell], columns[cell]
        new_values[place] = values[cell]


@kernel
def _by_digit(
    keys: Indices | NDArray[np.uint16],
    shift: int,
    ends: Indices,
    rows: NDArray[np.uint16],
    columns: Indices,
    values: Floats,
    new_rows: NDArray[np.uint16],
    new_columns: Indices,
    new_values: Floats,
) -> None:
    """A counting sort by `keys >> shift`, modulo the length of `ends`, which is a power of two."""
    mask, total = len(ends) - 1, 0
    for digit in range(len(ends)):
        ends[digit] = 0
    for cell in range(len(keys)):
        ends[np.uint32(keys[cell] >> shift & mask)] += 1
    for digit in range(len(ends)):
        ends[digit], total = total, total + ends[digit]
    for cell in range(len(keys)):
        own = np.uint32(keys[cell] >> shift & mask)
        place = np.uint32(ends[own])
        ends[own] += 1
        new_rows[place], new_columns[place] = rows[cell], columns[cell]
        new_values[place] = values[cell]
