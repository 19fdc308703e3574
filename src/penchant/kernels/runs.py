"""Single passes over a sorted log, in which the repeats of a pair form a run of cells."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant.kernels import threads
from penchant.kernels.arrays import Floats, Indices, Mask, Offsets
from penchant.kernels.compiler import kernel
from penchant.kernels.sparse import CSR

_CELL_COST = 30
_CHUNK = 1 << 17  # cells whose temporaries stay in the cache


class Survey(NamedTuple):
    """What a matrix would hold if the repeats of each cell were summed."""

    counts: tuple[Offsets, Offsets]
    """The number of distinct cells in each row, and in each column."""
    extremes: Floats
    """The two lowest and the two highest values, or all if there are fewer."""


def survey(cells: CSR) -> Survey:
    """Raises ValueError if a row's columns are out of order or out of range."""
    pieces = max(1, min(threads.count(), len(cells.data) // max(cells.n_columns, _CHUNK)))
    marks = np.linspace(0, len(cells.data), pieces + 1)[1:-1]
    spans = list(pairwise([0, *np.searchsorted(cells.indptr, marks).tolist(), len(cells)]))
    rows, columns = np.zeros(len(cells), np.int64), np.zeros((pieces, cells.n_columns), np.int32)
    ends = np.full((pieces, 4), np.inf, np.float32)
    arrays = cells.indptr, cells.indices, cells.data, rows
    if not all(
        threads.each(lambda at: _survey(*arrays, *spans[at], columns[at], ends[at]), range(pieces))
    ):
        raise ValueError("a history is out of order or out of range")
    lowest, highest = np.sort(ends[:, :2], None)[:2], -np.sort(ends[:, 2:], None)[:2]
    extremes = np.append(lowest, highest[: max(0, rows.sum() - 2)])[: rows.sum()]
    return Survey((rows, columns.sum(axis=0, dtype=np.int64)), extremes)


def positions_of_columns(cells: CSR, wanted: Mask) -> Offsets:
    """The positions of the cells that are in the wanted columns."""

    def find(start: int) -> Offsets:
        indices, found = cells.indices[start : start + _CHUNK], np.empty(_CHUNK, np.int32)
        return found[: _find(indices, wanted, found)] + np.int64(start)

    return np.concatenate(threads.each(find, range(0, max(1, len(cells.indices)), _CHUNK)))


def spliced(
    old: NDArray[Any], starts: Offsets, stops: Offsets, new: NDArray[Any], cuts: Offsets
) -> NDArray[Any]:
    """A copy of `old` with each `old[starts[k]:stops[k]]` as `new[cuts[k]:cuts[k + 1]]`."""
    sources = np.append(0, stops)
    kept = np.append(starts, len(old)) - sources
    places = np.cumsum(kept) - kept + cuts
    result = np.empty(kept.sum() + len(new), old.dtype)
    bits = f"u{old.itemsize}"  # one compiled kernel for each size

    def copy(array: NDArray[Any], *runs: Offsets) -> None:
        threads.each(
            lambda at: _copy(array.view(bits), *(it[at] for it in runs), result.view(bits)),
            threads.row_ranges(np.append(0, np.cumsum(runs[1])), _CELL_COST, _CELL_COST),
        )

    copy(old, sources, kept, places)
    if len(new):
        copy(new, cuts[:-1], np.diff(cuts), (places + kept)[:-1])
    return result


@kernel
def _find(indices: Indices, wanted: Mask, found: Indices) -> int:
    count = np.uint64(0)
    for cell in range(len(indices)):  # with no branch to mispredict
        found[count] = cell
        count += np.uint64(wanted[np.uint64(indices[cell])])
    return int(count)


@kernel
def _copy(
    array: NDArray[Any], sources: Offsets, lengths: Offsets, places: Offsets, result: NDArray[Any]
) -> None:
    for run in range(len(sources)):
        source, place = np.uint64(sources[run]), np.uint64(places[run])
        for step in range(np.uint64(lengths[run])):
            result[place + step] = array[source + step]


@kernel
def _survey(
    indptr: Offsets,
    indices: Indices,
    data: Floats,
    rows: Offsets,
    first: int,
    stop: int,
    columns: Indices,
    ends: Floats,
) -> bool:
    """`ends` gets the two lowest sums, and the two highest negated."""
    low, next_low, high, next_high = ends[0], ends[1], -ends[2], -ends[3]
    one = np.uint64(1)
    for row in range(first, stop):
        end, total, count = np.uint64(indptr[row + 1]), 0.0, 0
        for cell in range(np.uint64(indptr[row]), end):
            column, total = indices[cell], total + data[cell]
            following = indices[cell + one] if cell + one < end else len(columns)
            if following == column and cell + one < end:
                continue
            if column < 0 or following <= column or column >= len(columns):
                return False
            value, total, count = np.float32(total), 0.0, count + 1
            columns[np.uint64(column)] += 1
            if value < next_low:
                low, next_low = min(low, value), max(low, value)
            if value > next_high:
                high, next_high = max(high, value), min(high, value)
        rows[row] = count
    ends[0], ends[1], ends[2], ends[3] = low, next_low, -high, -next_high
    return True
