"""The vocabularies of a whole table, from those of its chunks."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from distributed import Future

from penchant.cluster.chunks import Chunk
from penchant.cluster.workers import Workers
from penchant.kernels.arrays import Indices, Offsets
from penchant.solvers.problem import ITEMS, USERS

_FAN_IN = 4  # counts merged at once, each of which may hold nearly every id


class IdCounts(NamedTuple):
    """The sorted ids of each side, with their numbers of rows."""

    ids: tuple[pl.Series, ...]
    counts: tuple[Offsets, ...]


def count_ids(workers: Workers, chunks: list[Future[Chunk]]) -> Future[Any]:
    """Start merging the chunks' `IdCounts`, in a tree of tasks."""
    level = [workers.submit(_count_ids, chunk) for chunk in chunks]
    while len(level) > 1:
        starts = range(0, len(level), _FAN_IN)
        level = [workers.submit(_merge, *level[start : start + _FAN_IN]) for start in starts]
    return level[0]


def indices_in(vocabulary: pl.Series, ids: list[pl.Series]) -> list[Indices]:
    """The index in `vocabulary` of each id of some chunks, or -1."""
    known, *own = (series.to_frame() for series in _same_type([vocabulary, *ids]))
    joined = pl.concat(own).join(known.with_row_index(), "id", "left", maintain_order="left")
    found = joined["index"].cast(pl.Int32).fill_null(-1).to_numpy()
    return np.split(found, np.cumsum(list(map(len, ids)))[:-1])


def _same_type(ids: list[pl.Series]) -> list[pl.Series]:
    """As in a `Vocabulary`, if any id is text then the integers become text too."""
    text = any(series.dtype == pl.String and len(series) for series in ids)
    return [series.cast(pl.String if text else pl.Int64) for series in ids]


def _count_ids(chunk: Chunk) -> IdCounts:
    return IdCounts(chunk.ids, chunk.id_counts())


def _merge(*counted: IdCounts) -> IdCounts:
    ids, counts = [], []
    for side in USERS, ITEMS:
        rows = pl.concat(_same_type([each.ids[side] for each in counted])).to_frame()
        rows = rows.with_columns(count=np.concatenate([each.counts[side] for each in counted]))
        merged = rows.group_by("id").sum().sort("id")
        ids.append(merged["id"])
        counts.append(merged["count"].to_numpy())
    return IdCounts(tuple(ids), tuple(counts))
