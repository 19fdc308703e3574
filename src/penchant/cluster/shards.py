"""Shuffling the cells, so that each shard holds a range of one side's rows."""

import zlib
from dataclasses import dataclass
from itertools import pairwise
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from distributed import Future

from penchant.cluster.sources import Chunk, Plan
from penchant.cluster.vocabulary import IdCounts, places
from penchant.cluster.workers import Workers
from penchant.data.events import Events, Kind
from penchant.data.ratings import Ratings
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io.times import read_times
from penchant.kernels.arrays import Floats, Indices, Offsets
from penchant.kernels.sparse import CSR, group
from penchant.solvers.problem import ITEMS, USERS

SHARD_CELLS = 100_000_000  # bounds the memory of a sort; smaller shards make more tasks
_ROW_COST = 12  # solving a row takes about as long as this many more of its cells


@dataclass(frozen=True, repr=False)
class Shard:
    """A range of rows of one side."""

    rows: CSR
    first: int
    notes: tuple[str, ...] = ()
    checksum: int = 0

    @classmethod
    def of(cls, rows: CSR, first: int, notes: tuple[str, ...] = ()) -> "Shard":
        """A shard with its checksum."""
        checksum = 0
        for array in rows.indptr, rows.indices, rows.data:
            checksum = zlib.crc32(array.data, checksum)
        return cls(rows, first, notes, checksum)

    def verified(self, checksum: int) -> CSR:
        """The rows, which must be what they were even if a worker had to read them again."""
        if checksum != self.checksum:
            raise InputError(
                "A worker was lost, and the data had changed when its share was read again. Fit "
                "on files that stay as they are."
            )
        return self.rows

    def __sizeof__(self) -> int:
        return self.rows.indptr.nbytes + 8 * len(self.rows.indices)


class _Cells(NamedTuple):
    rows: Indices
    columns: Indices
    values: Floats
    times: pl.Series | None = None


def even_cuts(counts: Offsets, shards: int) -> list[int]:
    """The first row of each shard, and the end. Shards are about equal in work, and not empty."""
    spent = np.cumsum(counts + _ROW_COST)
    marks = np.linspace(0, spent[-1], shards + 1)[1:-1]
    return sorted({0, *np.searchsorted(spent, marks).tolist(), len(counts)})


def by_user(
    workers: Workers,
    parts: list[Future[Any]],
    id_counts: Future[Any],
    cuts: list[int],
    width: int,
    kind: Kind,
    plan: Plan,
) -> list[Future[Any]]:
    """Start on the users' shards, over the ids of `id_counts`. Other ids are left out."""
    homes = workers.homes()[: len(cuts) - 1]
    # Partitioning many parts in one task keeps the number of tasks to the square of that of shards.
    ends = sorted(set(np.linspace(0, len(parts), len(homes) + 1, dtype=int).tolist()))
    partitioned = [
        workers.submit(_shuffle_parts, id_counts, cuts, width, kind, *parts[start:stop], on=home)
        for (start, stop), home in zip(pairwise(ends), homes, strict=False)
    ]
    return [
        workers.submit(
            _user_shard, *span, width, kind, plan, *_pieces_of(workers, partitioned, at), on=home
        )
        for at, (span, home) in enumerate(zip(pairwise(cuts), homes, strict=True))
    ]


def by_item(
    workers: Workers, users: list[Future[Any]], cuts: list[int], width: int
) -> list[Future[Any]]:
    """Start on the items' shards, from the users'."""
    partitioned = [workers.submit(_shuffle_shard, shard, cuts) for shard in users]
    homes = workers.homes()[: len(cuts) - 1]
    return [
        workers.submit(_item_shard, *span, width, *_pieces_of(workers, partitioned, at), on=home)
        for at, (span, home) in enumerate(zip(pairwise(cuts), homes, strict=True))
    ]


def _pieces_of(workers: Workers, partitioned: list[Future[Any]], shard: int) -> list[Future[Any]]:
    """One shard's cells, picked out where they were partitioned so that only they travel."""
    return workers.client.map(getitem, partitioned, [shard] * len(partitioned))  # type: ignore[no-any-return]


def _partition(cells: _Cells, cuts: list[int]) -> list[_Cells]:
    """The cells of each shard in their given order, with rows counted from the shard's first."""
    shards = len(cuts) - 1
    owners = np.repeat(np.arange(shards, dtype=np.int32), np.diff(cuts))[cells.rows]
    starts, order, values = group(owners, shards, np.arange(len(owners), dtype="i"), cells.values)
    pieces = []
    for first, (start, stop) in zip(cuts, pairwise(starts), strict=False):
        at = order[start:stop]
        times = None if cells.times is None else cells.times.gather(at)
        rows = cells.rows.take(at) - np.int32(first)
        pieces.append(_Cells(rows, cells.columns.take(at), values[start:stop], times))
    return pieces


def _shuffle_parts(
    id_counts: IdCounts, cuts: list[int], width: int, kind: Kind, *parts: Chunk
) -> list[list[_Cells]]:
    # Counts that were made again, from changed data, must not take the kernels out of bounds.
    ids = id_counts.ids[USERS].head(cuts[-1]), id_counts.ids[ITEMS].head(width)
    found = (places(ids[side], [part.ids[side] for part in parts]) for side in (USERS, ITEMS))
    partitioned = []
    for part, users, items in zip(parts, *found, strict=True):
        rows, columns = users.take(part.indices[USERS]), items.take(part.indices[ITEMS])
        values = np.require(part.values, np.float32, ["C", "W"])
        times = part.times if kind == "ratings" else None  # counts add up in any order
        if min(rows.min(initial=0), columns.min(initial=0)) < 0:
            known = (rows | columns) >= 0
            rows, columns, values = rows[known], columns[known], values[known]
            times = None if times is None else times.filter(known)
        partitioned.append(_partition(_Cells(rows, columns, values, times), cuts))
    return [list(pieces) for pieces in zip(*partitioned, strict=True)]


def _shuffle_shard(shard: Shard, cuts: list[int]) -> list[_Cells]:
    users = shard.rows.row_indices() + np.int32(shard.first)
    return _partition(_Cells(shard.rows.indices, users, shard.rows.data), cuts)


def _user_shard(
    first: int, stop: int, width: int, kind: Kind, plan: Plan, *pieces: list[_Cells]
) -> Shard:
    rows, columns, values, stamps = zip(
        *(cells for piece in pieces for cells in piece), strict=True
    )
    times = problem = None
    if stamps[0] is not None:
        # Read here, where all the rows of a pair meet, so that they are read in one way.
        column = pl.concat([piece.to_frame("time") for piece in stamps], how="vertical_relaxed")
        try:
            place = f"{plan.name}, column {plan.columns['time']!r}"
            times = read_times(column.to_series(), place, plan.options.day_first).times
        except InputError as error:
            problem = str(error)
    shape, cells = (stop - first, width), map(np.concatenate, (rows, columns, values))
    events = Events.from_columns(next(cells), next(cells), next(cells), shape, kind, times=times)
    ratings = Ratings.of(Vocabulary.range(shape[0]), Vocabulary.range(width), events, (), problem)
    return Shard.of(ratings.pairs, first, ratings.report[1:])


def _item_shard(first: int, stop: int, width: int, *pieces: _Cells) -> Shard:
    rows, columns, values = (np.concatenate([cells[at] for cells in pieces]) for at in range(3))
    return Shard.of(CSR(*group(rows, stop - first, columns, values), width), first)
