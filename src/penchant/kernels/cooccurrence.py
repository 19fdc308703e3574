"""Items that occur in the same sequences, found one row of the item-item matrix at a time.

The whole matrix is never held. A row is summed into a dense scratch vector from the item's own
occurrences, and only its largest entries are kept.
"""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import LINE, Floats, Indices, Offsets, aligned, padded
from penchant.kernels.cholesky import FIRST, VECTORS, factor_in_place, substitute_back
from penchant.kernels.compiler import helper, inline, kernel
from penchant.kernels.heap import replace_worst
from penchant.kernels.simd import prefetch
from penchant.kernels.sparse import CSR, group

# A row is estimated from an even sample of at most this many occurrences, which bounds its cost.
_MOST_OCCURRENCES = 4096
_GRAM_FLOATS = 1 << 25  # of the small Gram matrices that are held at once
_AHEAD = 6  # occurrences whose events are fetched early
_FREE_CELLS = 8_000_000  # of a matrix; it may have two more for each event
_COST = 150  # of adding to a random entry, in multiply-adds


class Occurrences(NamedTuple):
    """Sequences of items, newest first, and where each item occurs in them."""

    indptr: Offsets
    items: Indices
    steps: Indices
    gains: Floats
    item_indptr: Offsets
    owners: Indices
    """The sequence of each occurrence, item by item."""
    positions: Indices

    @classmethod
    def of(cls, sequences: CSR, steps: Indices | None = None) -> Self:
        """Index sequences whose values are gains. Only a window needs `steps`."""
        positions = np.arange(len(sequences.indices), dtype=np.int32).view(np.float32)
        by_item = group(sequences.indices, sequences.n_columns, sequences.row_indices(), positions)
        steps = np.empty(0, np.int32) if steps is None else steps
        own = sequences.indptr, sequences.indices, steps, sequences.data
        return cls(*own, by_item[0], by_item[1], by_item[2].view(np.int32))

    def strongest(self, rows: Indices, k: int, scales: Floats, window: int = 0) -> CSR:
        """For each of `rows`, its `k` largest positive entries `sum * scales[column]`.

        With no `window`, a sum is that of `gain * gain` over the sequences that hold both items.
        Otherwise it covers that many newer events, or older ones if negative, and as many of the
        same step, each divided by its distance in steps. An item is not its own neighbour.
        In a huge catalogue, rare items get fewer than `k`.
        """
        n_items, lengths = len(scales), self._row_lengths(k)[rows]

        def select(part: slice) -> tuple[Any, ...]:
            found = np.full((part.stop - part.start, lengths[part].max(initial=1)), -1, np.int32)
            values, scratch = np.zeros(found.shape, np.float32), _scratch(n_items)
            _select(self, rows[part], lengths[part], window, scales, found, values, *scratch)
            cells = np.flatnonzero(found >= 0)
            owners = cells // found.shape[1]
            cells = cells[np.argsort((owners << 32) + found.take(cells))]
            return np.bincount(owners, minlength=len(found)), found.take(cells), values.take(cells)

        parts = threads.each(select, self._chunks(rows, window, 40 * k) or [slice(0, 0)])
        counts, indices, values = (np.concatenate(it) for it in zip(*parts, strict=True))
        return CSR(np.append(0, np.cumsum(counts)), indices, values, n_items)

    def _row_lengths(self, k: int) -> Offsets:
        """Up to `k` entries for each item, and few enough for each occurrence to fit the budget."""
        counts, each = np.diff(self.item_indptr), k
        while each > 1 and np.minimum(each * counts, k).sum() > _FREE_CELLS + 2 * len(self.items):
            each //= 2
        return np.asarray(np.minimum(each * counts, k))

    def regress(self, neighbours: CSR, penalty: float) -> Floats:
        """The coefficients of each row's ridge regression on its neighbours' columns of gains.

        The values of `neighbours` are their sums with the row's own item.
        """
        owners, frequency = neighbours.row_indices(), np.diff(self.item_indptr)
        # Rare items come first in a row, so that each entry is summed from the rarer item's side.
        order = np.argsort(
            (owners.astype(np.int64) << 32) + frequency[neighbours.indices], stable=True
        )
        members, solution = neighbours.indices[order], neighbours.data[order]
        sizes = np.append(0, np.cumsum(neighbours.counts * (neighbours.counts + 1) // 2))
        cuts = np.unique(
            [*np.searchsorted(sizes, range(0, sizes[-1], _GRAM_FLOATS)), len(neighbours)]
        )
        for first, stop in pairwise(cuts):
            cells = slice(neighbours.indptr[first], neighbours.indptr[stop])
            indptr = neighbours.indptr[first : stop + 1] - cells.start
            block = CSR(indptr, members[cells], solution[cells], neighbours.n_columns)
            self._solve_block(block, sizes[first : stop + 1] - sizes[first], penalty)
        coefficients = np.empty_like(solution)
        coefficients[order] = solution
        return coefficients

    def _solve_block(self, block: CSR, offsets: Offsets, penalty: float) -> None:
        """Replace the block's values. `offsets` cut the packed triangles of its Gram matrices."""
        grams, cells = np.empty(offsets[-1], np.float32), np.arange(len(block.data), dtype=np.int32)
        starts, owners, uses = group(
            block.indices, block.n_columns, block.row_indices(), cells.view("f")
        )
        needed = np.flatnonzero(np.diff(starts)).astype(np.int32)
        layout = block.indptr, block.indices, offsets, grams

        def gather(part: slice) -> None:
            users = starts, owners, uses.view(np.int32)
            _gather(self, needed[part], *users, *layout, *_scratch(block.n_columns))

        def solve(part: slice) -> None:
            width = padded(int(block.counts.max()))
            scratch = aligned(width, width), aligned(VECTORS, width)
            _solve(part.start, part.stop, *layout, block.data, np.float32(penalty), *scratch)

        threads.each(gather, self._chunks(needed, 0, 2000))
        threads.each(solve, threads.row_ranges(offsets, 200, 0))

    def _chunks(self, rows: Indices, window: int, row_cost: float) -> list[slice]:
        lengths = np.diff(self.indptr)
        length = abs(window) or float(lengths @ lengths) / max(1, len(self.items))
        work = np.minimum(np.diff(self.item_indptr)[rows], _MOST_OCCURRENCES)
        return threads.row_ranges(np.append(0, np.cumsum(work)), _COST * length, _COST * row_cost)


def largest_in_rows(matrix: CSR, k: int) -> CSR:
    """The matrix with only the `k` entries of largest magnitude in each row."""
    keep = np.ones(len(matrix.data), np.bool_)
    for row in np.flatnonzero(matrix.counts > k):
        cells = slice(matrix.indptr[row], matrix.indptr[row + 1])
        keep[cells][np.argsort(-np.abs(matrix.data[cells]), stable=True)[k:]] = False
    return matrix.where(keep)


def _scratch(n_items: int) -> tuple[Floats, Indices]:
    return np.zeros(n_items, np.float32), np.empty(n_items + 1, np.int32)


@helper
def _sum_row(log: Occurrences, item: int, window: int, sums: Floats, touched: Indices) -> int:
    """Add the item's row to `sums`, which was zero. Gives how many entries `touched` lists."""
    first, count = log.item_indptr[item], log.item_indptr[item + 1] - log.item_indptr[item]
    taken, size = min(count, _MOST_OCCURRENCES), 0
    spacing, way = count / max(taken, 1), -1 if window > 0 else 1
    # Where most entries will be touched, listing them all is cheaper than watching for new ones.
    reach = abs(window) if window else len(log.items) // len(log.indptr)
    is_dense = taken * reach > 2 * len(sums)
    for column in range(len(sums) if is_dense else 0):
        touched[column], size = column, size + 1
    for k in range(taken):
        coming = first + int(min(k + _AHEAD, taken - 1) * spacing)
        _fetch(log, log.positions[coming] if window else log.indptr[log.owners[coming]], window)
        occurrence = first + int(k * spacing)
        position, owner = log.positions[occurrence], log.owners[occurrence]
        low, high = log.indptr[owner], log.indptr[owner + 1]
        gain = log.gains[position] * np.float32(spacing)
        if window == 0:
            for other in range(np.uint64(low), np.uint64(high)):
                term = gain * log.gains[other]
                size = _add(log.items[other], term, is_dense, sums, touched, size)
            continue
        tied, apart, at, step = 0, 0, position + way, log.steps[position]
        while low <= at < high and apart < abs(window):
            distance = abs(log.steps[np.uint64(at)] - step)
            tied, apart = tied + (distance == 0), apart + (distance > 0)
            if distance > 0 or tied <= abs(window):
                term = gain * log.gains[np.uint64(at)] / np.float32(max(distance, 1))
                size = _add(log.items[np.uint64(at)], term, is_dense, sums, touched, size)
            elif tied > 8 * abs(window):  # the next step is too far to walk to
                break
            at += way
    return size


@inline
def _add(
    item: int, term: np.float32, is_listed: bool, sums: Floats, touched: Indices, size: int
) -> int:
    column = np.uint32(item)
    if not is_listed:
        touched[np.uint64(size)] = column
        size += (sums[column] == 0) & (term > 0)
    sums[column] += term
    return size


@inline
def _fetch(log: Occurrences, position: int, window: int) -> None:
    """Start bringing the events at both ends of a window into the cache."""
    for at in (position + 0, position - window):
        prefetch(log.items, (at,))
        prefetch(log.gains, (at,))
        prefetch(log.steps, (at,))


@kernel
def _select(
    log: Occurrences,
    rows: Indices,
    lengths: Offsets,
    window: int,
    scales: Floats,
    found: Indices,
    values: Floats,
    sums: Floats,
    touched: Indices,
) -> None:
    for row in range(len(rows)):
        for k in range(_sum_row(log, rows[row], window, sums, touched)):
            column = touched[k]
            value, sums[column] = sums[column] * scales[column], 0
            if value > values[row, 0] and column != rows[row]:
                replace_worst(found, values, row, lengths[row], column, value)


@kernel
def _gather(
    log: Occurrences,
    needed: Indices,
    starts: Offsets,
    owners: Indices,
    uses: Indices,
    indptr: Offsets,
    members: Indices,
    offsets: Offsets,
    grams: Floats,
    sums: Floats,
    touched: Indices,
) -> None:
    """Write each needed item's row of the upper triangle of every Gram matrix that it is in."""
    for item in needed:
        size = _sum_row(log, item, np.int64(0), sums, touched)
        for use in range(starts[item], starts[item + 1]):
            owner, cell = owners[use], uses[use]
            left = indptr[owner + 1] - cell
            at = offsets[owner + 1] - left * (left + 1) // 2
            for k in range(np.uint64(left)):
                grams[np.uint64(at + k)] = sums[np.uint32(members[np.uint64(cell + k)])]
        for k in range(size):
            sums[touched[k]] = 0


@kernel
def _solve(
    first: int,
    stop: int,
    indptr: Offsets,
    members: Indices,
    offsets: Offsets,
    grams: Floats,
    values: Floats,
    penalty: np.float32,
    gram: Floats,
    vectors: Floats,
) -> None:
    for row in range(first, stop):
        size, at = indptr[row + 1] - indptr[row], offsets[row]
        width = (size + LINE - 1) & -LINE
        for i in range(width):
            for j in range(width):
                gram[i, j] = 0
            for j in range(VECTORS):
                vectors[j, i] = 0
        for i in range(size):
            for j in range(np.uint64(size - i)):
                gram[i, np.uint64(i + j)] = grams[np.uint64(at + j)]
            gram[i, i] += penalty
            vectors[FIRST, i], at = values[indptr[row] + i], at + size - i
        factor_in_place(gram, size, vectors)
        substitute_back(gram, size, vectors)
        for i in range(size):
            values[indptr[row] + i] = vectors[FIRST, i]
