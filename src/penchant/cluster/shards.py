"""Shuffling a table's rows, so that each shard holds a range of users, or a range of items."""

from dataclasses import dataclass, replace
from itertools import pairwise
from operator import getitem
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from distributed import Future
from numpy.typing import NDArray

from penchant.cluster.chunks import Chunk
from penchant.cluster.reading import ChunkedTable
from penchant.cluster.vocabulary import IdCounts, indices_in
from penchant.cluster.workers import Workers
from penchant.data import journal
from penchant.data.events import Events
from penchant.data.ratings import merged_note
from penchant.data.report import KindChosen, Merged
from penchant.data.vocabulary import Vocabulary
from penchant.io.assembly import Observations, Tally, sorted_events
from penchant.kernels.arrays import Offsets
from penchant.kernels.sparse import CSR, group
from penchant.solvers.problem import ITEMS, USERS

SHARD_CELLS = 100_000_000  # bounds the memory of a sort; smaller shards make more tasks
_ROW_COST = 12  # solving a row takes about as long as this many more of its cells

_Columns: TypeAlias = dict[str, NDArray[Any]]


@dataclass(frozen=True, repr=False)
class LogShard:
    """The events of a range of users, the first of whom is user number `first`."""

    events: Events
    first: int
    tally: Tally = Tally()  # noqa: RUF009 (immutable)
    weightless: int = 0
    merged: Merged | None = None
    returned: Events | None = None
    """The events, as they were read, of the pairs that have a return."""

    def __sizeof__(self) -> int:
        return _size(self.events.cells) + sum(it.nbytes for it in self.events.columns().values())


@dataclass(frozen=True, repr=False)
class PairShard:
    """A range of one side's rows of the matrix of pairs, from row number `first`."""

    rows: CSR
    first: int

    def __sizeof__(self) -> int:
        return _size(self.rows)


class _Layout(NamedTuple):
    """What the shards' rows and columns are."""

    cuts: list[int]
    width: int
    has_times: bool


def even_cuts(counts: Offsets, shards: int) -> list[int]:
    """The first row of each shard, and the end. Shards are about equal in work, and not empty."""
    spent = np.cumsum(counts + _ROW_COST)
    marks = np.linspace(0, spent[-1], shards + 1)[1:-1]
    return sorted({0, *np.searchsorted(spent, marks).tolist(), len(counts)})


def by_user(
    workers: Workers, table: ChunkedTable, id_counts: Future[IdCounts], cuts: list[int], width: int
) -> list[Future[LogShard]]:
    """Start on the users' shards, over the ids of `id_counts`. Other ids are left out."""
    homes, chunks = workers.homes()[: len(cuts) - 1], table.chunks
    layout = _Layout(cuts, width, table.facts.time_kind is not None)
    # Partitioning many chunks in one task keeps the number of tasks to the shards' number squared.
    ends = sorted(set(np.linspace(0, len(chunks), len(homes) + 1, dtype=int).tolist()))
    partitioned = [
        workers.submit(_partition_chunks, id_counts, layout, *chunks[start:stop], on=home)
        for (start, stop), home in zip(pairwise(ends), homes, strict=False)
    ]
    no_ids = Vocabulary.range(0)
    facts = replace(table.facts, users=no_ids, items=no_ids, titles=None)
    return [
        workers.submit(
            _log_shard,
            *(*span, width, facts, table.chosen, *_pieces_of(workers, partitioned, at)),
            on=home,
        )
        for at, (span, home) in enumerate(zip(pairwise(cuts), homes, strict=True))
    ]


def by_item(
    workers: Workers, users: list[Future[PairShard]], cuts: list[int], width: int
) -> list[Future[PairShard]]:
    """Start on the items' shards, from the users'."""
    partitioned = [workers.submit(_partition_pairs, shard, cuts) for shard in users]
    homes = workers.homes()[: len(cuts) - 1]
    return [
        workers.submit(_item_shard, *span, width, *_pieces_of(workers, partitioned, at), on=home)
        for at, (span, home) in enumerate(zip(pairwise(cuts), homes, strict=True))
    ]


def _pieces_of(workers: Workers, partitioned: list[Future[Any]], shard: int) -> list[Future[Any]]:
    """One shard's cells, picked out where they were partitioned so that only they travel."""
    return workers.tracked(workers.client.map(getitem, partitioned, [shard] * len(partitioned)))


def _partition(columns: _Columns, key: str, cuts: list[int]) -> list[_Columns]:
    """Each shard's cells in their given order, with the `key` column counted from its first row."""
    shards = len(cuts) - 1
    owners = np.repeat(np.arange(shards, dtype=np.int32), np.diff(cuts))[columns[key]]
    positions = np.arange(len(owners), dtype=np.int32)
    starts, order, values = group(owners, shards, positions, columns["values"])
    pieces = []
    for first, (start, stop) in zip(cuts, pairwise(starts), strict=False):
        at = order[start:stop]
        piece = {name: it.take(at) for name, it in columns.items() if name != "values"}
        piece[key] -= np.int32(first)
        pieces.append(piece | {"values": values[start:stop]})
    return pieces


def _partition_chunks(id_counts: IdCounts, layout: _Layout, *chunks: Chunk) -> list[list[_Columns]]:
    found = (
        indices_in(id_counts.ids[side], [chunk.ids[side] for chunk in chunks])
        for side in (USERS, ITEMS)
    )
    partitioned = []
    for chunk, users, items in zip(chunks, *found, strict=True):
        columns = chunk.columns | {
            "users": users.take(chunk.columns["users"]),
            "items": items.take(chunk.columns["items"]),
            "values": np.require(chunk.columns["values"], np.float32, ["C", "W"]),
        }
        if not layout.has_times:
            columns.pop("times", None)
        if min(users.min(initial=0), items.min(initial=0)) < 0:
            known = (columns["users"] >= 0) & (columns["items"] >= 0)
            columns = {name: column[known] for name, column in columns.items()}
        partitioned.append(_partition(columns, "users", layout.cuts))
    return [list(pieces) for pieces in zip(*partitioned, strict=True)]


def _partition_pairs(shard: PairShard, cuts: list[int]) -> list[_Columns]:
    rows = shard.rows
    users = rows.row_indices() + np.int32(shard.first)
    columns: _Columns = {"users": users, "items": rows.indices, "values": rows.data}
    weights = {} if rows.weights is None else {"weights": rows.weights}
    return _partition(columns | weights, "items", cuts)


def _concatenated(pieces: list[_Columns]) -> _Columns:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _log_shard(
    first: int,
    stop: int,
    width: int,
    facts: Observations,
    chosen: KindChosen,
    *pieces: list[_Columns],
) -> LogShard:
    """All the rows of a pair meet here, so repeats and returns are settled as on one machine."""
    columns = _concatenated([columns for piece in pieces for columns in piece])
    rows = replace(facts, columns=columns)
    read, weightless = sorted_events(rows, chosen.kind, (stop - first, width))
    events, _, tally = Tally.of(read).applied(read)
    merged = merged_note(events, facts.time_problem)
    returned = journal.journal_of(read).get("returned") if tally.negatives else None
    return LogShard(events, first, tally, weightless, merged, returned)


def _item_shard(first: int, stop: int, width: int, *pieces: _Columns) -> PairShard:
    columns = _concatenated(list(pieces))
    keys = columns["items"], stop - first, columns["users"]
    weights = group(*keys, columns["weights"])[2] if "weights" in columns else None
    return PairShard(CSR(*group(*keys, columns["values"]), width, weights), first)


def _size(rows: CSR) -> int:
    return rows.indptr.nbytes + (8 if rows.weights is None else 12) * len(rows.indices)
