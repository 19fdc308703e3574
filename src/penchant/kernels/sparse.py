"""A sparse matrix stored row by row, and the parallel counting sort that builds one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from penchant.kernels import sorting, threads
from penchant.kernels.arrays import Doubles, Floats, Indices, Mask, Offsets, aligned
from penchant.kernels.compiler import kernel
from penchant.kernels.ids import translated
from penchant.kernels.rowwise import add_scaled, fetch
from penchant.kernels.simd import prefetch

_CELL_COST = 60  # moving one cell takes about as long as this many multiply-adds
_AHEAD = 16


@dataclass(frozen=True, eq=False)
class CSR:
    """A compressed sparse row matrix, with its cells sorted by row and then by column."""

    indptr: Offsets
    """Row `r` is the cells from `indptr[r]` up to `indptr[r + 1]`."""
    indices: Indices
    data: Floats
    n_columns: int
    weights: Floats | None = None
    """A weight for each cell, which every selection of cells carries along. None means all 1."""

    @classmethod
    def from_cells(
        cls, rows: Indices, columns: Indices, values: Floats, shape: tuple[int, int]
    ) -> Self:
        """Sort cells whose indices are in range. Repeats of a cell stay, in their given order.

        Values are moved bit for bit, so 32-bit positions viewed as floats give the permutation.
        """
        if len(rows) >= sorting.MANY:
            return cls(*sorting.sorted_cells(rows, columns, values, shape), shape[1])
        by_column = group(columns, shape[1], rows, values)
        return cls(*by_column, shape[0]).transposed()

    @classmethod
    def empty(cls, height: int, width: int) -> Self:
        """A matrix with no cells."""
        return cls(np.zeros(height + 1, np.int64), np.empty(0, np.int32), np.empty(0, "f"), width)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, rows: slice) -> Self:
        """A range of rows, sharing this matrix's cells."""
        indptr = self.indptr[rows.start : rows.stop + 1]
        cells = slice(indptr[0], indptr[-1])
        part = indptr - indptr[0], self.indices[cells], self.data[cells], self.n_columns
        return type(self)(*part, None if self.weights is None else self.weights[cells])

    @cached_property
    def counts(self) -> Offsets:
        """The number of cells in each row."""
        return np.diff(self.indptr)

    def row_indices(self) -> Indices:
        """The row of each cell."""
        rows = np.empty(len(self.indices), np.int32)
        self._each(lambda part: _label(self.indptr, part.start, part.stop, rows))
        return rows

    def column_counts(self) -> Offsets:
        """The number of cells in each column."""
        return np.asarray(_tallies(self.indices, self.n_columns)[1].sum(axis=0))

    def transposed(self) -> Self:
        """The same cells, column by column."""
        by_column = group(self.indices, self.n_columns, self.row_indices(), self.data)
        return self._weighted(type(self)(*by_column, len(self)), CSR.transposed)

    def with_values(self, values: Floats) -> Self:
        """The same cells with other values."""
        return replace(self, data=values)

    def where(self, keep: Mask) -> Self:
        """The cells marked in `keep`, in a matrix of the same shape."""
        counts, keep = np.empty(len(self), np.int64), np.require(keep, np.bool_, ["C", "W"])
        self._each(lambda rows: _count_kept(self.indptr, keep, rows.start, rows.stop, counts))
        kept = self._with_room(counts)
        cells = self.indptr, self.indices, self.data, keep, kept.indptr, kept.indices, kept.data
        self._each(lambda rows: _keep(*cells, rows.start, rows.stop))
        return self._weighted(kept, lambda weights: weights.where(keep))

    def take(self, rows: Indices | Offsets) -> Self:
        """A copy of the given rows, in the given order."""
        taken = self._with_room(self.counts[rows])
        _copy_runs(self, self.indptr[rows], taken.counts, taken, taken.indptr)
        return self._weighted(taken, lambda weights: weights.take(rows))

    def joined(self, other: Self) -> Self:
        """The cells of two matrices of one shape, without weights. This one has no repeats."""
        if not len(self.data):
            return other
        places = np.add(*self.search(other.row_indices(), other.indices))
        # Our cells go in runs, each of which ends where one of the other's comes between.
        starts, steps = np.append(0, places), np.arange(len(places) + 1)
        joined = self._with_room(self.counts + other.counts)
        _copy_runs(self, starts, np.diff(starts, append=len(self.data)), joined, starts + steps)
        places += steps[:-1]
        joined.indices[places], joined.data[places] = other.indices, other.data
        return joined

    def renumbered(self, rows: Indices, columns: Indices, shape: tuple[int, int]) -> Self:
        """The matrix with a new index for each row and column. Those given -1 lose their cells."""
        kept = self
        if min(rows.min(initial=0), columns.min(initial=0)) < 0:
            kept = self.where(np.repeat(rows >= 0, self.counts) & (columns >= 0)[self.indices])
        unmoved = np.array_equal(columns, np.arange(len(columns)))
        indices = kept.indices if unmoved else translated(columns, kept.indices)
        if not all(np.all(np.diff(new[new >= 0]) > 0) for new in (rows, columns)):
            return self.from_cells(rows[kept.row_indices()], indices, kept.data, shape)
        indptr = np.zeros(shape[0] + 1, np.int64)
        indptr[rows[rows >= 0] + 1] = kept.counts[rows >= 0]
        return type(self)(np.cumsum(indptr), indices, kept.data, shape[1])

    def search(self, rows: Indices, columns: Indices) -> tuple[Offsets, Mask]:
        """Where each cell is or would go, and whether it is there. Rows must be in range."""
        places, found = np.empty(len(rows), np.int64), np.empty(len(rows), np.bool_)
        threads.each(
            lambda at: _search(
                self.indptr, self.indices, rows[at], columns[at], places[at], found[at]
            ),
            threads.ranges(len(rows), 10 * _CELL_COST),
        )
        return places, found

    def sums(self, dense: Floats, weighted: bool = False) -> Floats:
        """Each row's sum of an aligned matrix's rows at its columns, by value if `weighted`."""
        product = aligned(len(self), dense.shape[1])
        cells = self.indices, self.data if weighted else self.data[:0], dense
        threads.each(
            lambda part: _sums(self.indptr[part.start : part.stop + 1], *cells, product[part]),
            threads.row_ranges(self.indptr, 8 * dense.shape[1], dense.shape[1]),
        )
        return product

    def row_totals(self, values: Floats | Doubles) -> Doubles:
        """Each row's sum of a number for each cell."""
        totals, filled = np.zeros(len(self)), self.counts > 0
        totals[filled] = np.add.reduceat(values, self.indptr[:-1][filled], dtype=np.float64)
        return totals

    def _weighted(self, result: Self, select: Callable[["CSR"], "CSR"]) -> Self:
        """A selection of these cells with its weights, which `select` picks like the values."""
        if self.weights is None:
            return result
        return replace(result, weights=select(replace(self, data=self.weights, weights=None)).data)

    def _each(self, work: Callable[[slice], None]) -> None:
        threads.each(
            work, threads.ranges(len(self), _CELL_COST * len(self.data) / max(1, len(self)))
        )

    def _with_room(self, counts: Offsets) -> Self:
        indptr = np.zeros(len(counts) + 1, np.int64)
        np.cumsum(counts, out=indptr[1:])
        return type(self)(
            indptr, np.empty(indptr[-1], "i"), np.empty(indptr[-1], "f"), self.n_columns
        )


def _copy_runs(old: CSR, sources: Offsets, lengths: Offsets, new: CSR, targets: Offsets) -> None:
    cells = old.indices, old.data, new.indices, new.data
    threads.each(
        lambda runs: _copy(sources[runs], lengths[runs], targets[runs], *cells),
        threads.ranges(len(sources), _CELL_COST * len(new.data) / max(1, len(sources))),
    )


def group(
    keys: Indices, key_count: int, labels: Indices, values: Floats
) -> tuple[Offsets, Indices, Floats]:
    """Sort labels and values stably by key. Also gives where each key's run starts."""
    chunks, tallies = _tallies(keys, key_count)
    indptr = np.zeros(key_count + 1, np.int64)
    np.cumsum(tallies.sum(axis=0), out=indptr[1:])
    cursors = np.cumsum(tallies, axis=0, dtype=np.int32) - tallies + indptr[:-1].astype(np.int32)
    sorted_labels, sorted_values = np.empty(len(keys), np.int32), np.empty(len(keys), np.float32)

    def scatter(number: int) -> None:
        part = chunks[number]
        _scatter(
            keys[part], labels[part], values[part], cursors[number], sorted_labels, sorted_values
        )

    threads.each(scatter, range(len(chunks)))
    return indptr, sorted_labels, sorted_values


def _tallies(keys: Indices, key_count: int) -> tuple[list[slice], Indices]:
    """Cut the keys into chunks, and count each key in each chunk."""
    # A stable sort does not depend on the cuts. Every chunk has a counter a key, so make few.
    wanted = max(threads.count(), len(keys) >> 23)
    pieces = max(1, min(wanted, len(keys) // max(2 * key_count, 1 << 16)))
    cuts = np.linspace(0, len(keys), pieces + 1).astype(np.int64).tolist()
    chunks = [slice(start, stop) for start, stop in pairwise(cuts)]
    tallies = np.zeros((pieces, key_count), np.int32)
    threads.each(lambda number: _tally(keys[chunks[number]], tallies[number]), range(pieces))
    return chunks, tallies


@kernel
def _tally(keys: Indices, tally: Indices) -> None:
    for cell in range(len(keys)):
        tally[keys[cell]] += 1


@kernel
def _label(indptr: Offsets, first: int, stop: int, rows: Indices) -> None:
    for row in range(first, stop):
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            rows[cell] = row


@kernel
def _count_kept(indptr: Offsets, keep: Mask, first: int, stop: int, counts: Offsets) -> None:
    for row in range(first, stop):
        count = 0
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            count += keep[cell]
        counts[row] = count


@kernel
def _keep(
    indptr: Offsets,
    columns: Indices,
    values: Floats,
    keep: Mask,
    new_indptr: Offsets,
    new_columns: Indices,
    new_values: Floats,
    first: int,
    stop: int,
) -> None:
    cell, place = np.uint64(indptr[first]), np.uint64(new_indptr[first])
    while place < np.uint64(new_indptr[stop]):  # with no branch to mispredict
        new_columns[place], new_values[place] = columns[cell], values[cell]
        place += np.uint64(keep[cell])
        cell += np.uint64(1)


@kernel
def _copy(
    sources: Offsets,
    lengths: Offsets,
    targets: Offsets,
    columns: Indices,
    values: Floats,
    new_columns: Indices,
    new_values: Floats,
) -> None:
    for run in range(len(sources)):
        source, target = np.uint64(sources[run]), np.uint64(targets[run])
        for step in range(np.uint64(lengths[run])):
            new_columns[target + step] = columns[source + step]
            new_values[target + step] = values[source + step]


@kernel
def _scatter(
    keys: Indices,
    labels: Indices,
    values: Floats,
    cursor: Indices,
    sorted_labels: Indices,
    sorted_values: Floats,
) -> None:
    for cell in range(len(keys)):
        if cell + 2 * _AHEAD < len(keys):
            prefetch(cursor, (keys[cell + 2 * _AHEAD],))
            soon = cursor[keys[cell + _AHEAD]]
            prefetch(sorted_labels, (soon,))
            prefetch(sorted_values, (soon,))
        place = cursor[keys[cell]]
        cursor[keys[cell]] = place + 1
        sorted_labels[place] = labels[cell]
        sorted_values[place] = values[cell]


@kernel
def _sums(indptr: Offsets, columns: Indices, values: Floats, dense: Floats, out: Floats) -> None:
    width = dense.shape[1]
    for row in range(len(out)):
        for cell in range(indptr[row], indptr[row + 1]):
            fetch(dense, columns[min(cell + _AHEAD, len(columns) - 1)], width)
            weight = values[cell] if len(values) else np.float32(1)
            add_scaled(out, row, weight, dense, columns[cell], width)


@kernel
def _search(
    indptr: Offsets, held: Indices, rows: Indices, columns: Indices, places: Offsets, found: Mask
) -> None:
    for cell in range(len(rows)):
        low, stop = indptr[rows[cell]], indptr[rows[cell] + 1]
        high = stop
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if held[middle] < columns[cell] else (low, middle)
        places[cell], found[cell] = low, low < stop and held[low] == columns[cell]
