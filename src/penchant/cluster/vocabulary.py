"""The global vocabularies, and the kind of the values, from all the chunks of a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from distributed import Future

from penchant.cluster.sources import Chunk, Plan
from penchant.cluster.workers import Workers
from penchant.data.events import Kind
from penchant.data.report import KindChosen
from penchant.io.values import infer_kind
from penchant.kernels.arrays import Indices, Offsets
from penchant.solvers.problem import ITEMS, USERS

_FAN_IN = 4  # counts merged at once, each of which may hold nearly every id
_SAMPLED_VALUES = 200_000


class IdCounts(NamedTuple):
    """The sorted ids of each side with their numbers of rows, and the rows that had no value."""

    ids: tuple[pl.Series, ...]
    counts: tuple[Offsets, ...]
    blanks: int


def count_ids(workers: Workers, parts: list[Future[Any]]) -> Future[Any]:
    """Start on the `IdCounts` of all the parts."""
    level = [workers.submit(_count_ids, part) for part in parts]
    while len(level) > 1:
        starts = range(0, len(level), _FAN_IN)
        level = [workers.submit(_merge, *level[start : start + _FAN_IN]) for start in starts]
    return level[0]


def infer_global_kind(
    workers: Workers, parts: list[Future[Any]], size: int, plan: Plan
) -> tuple[Kind, KindChosen]:
    """The kind of `size` values and a line that says why, from their ends and their quantiles."""
    samples = [workers.submit(_quantiles, part, size // _SAMPLED_VALUES + 1) for part in parts]
    inferred: tuple[Kind, KindChosen] = workers.result(workers.submit(_infer_kind, plan, *samples))
    return inferred


def places(everyone: pl.Series, ids: list[pl.Series]) -> list[Indices]:
    """The index in `everyone` of each id of some parts, or -1."""
    known, *own = (series.to_frame() for series in _alike([everyone, *ids]))
    joined = pl.concat(own).join(known.with_row_index(), "id", "left", maintain_order="left")
    found = joined["index"].cast(pl.Int32).fill_null(-1).to_numpy()
    return np.split(found, np.cumsum(list(map(len, ids)))[:-1])


def _alike(ids: list[pl.Series]) -> list[pl.Series]:
    """As in a `Vocabulary`, integers beside any text are text."""
    text = any(series.dtype == pl.String for series in ids)
    return [series.cast(pl.String) for series in ids] if text else ids


def _count_ids(part: Chunk) -> IdCounts:
    return IdCounts(part.ids, tuple(map(np.bincount, part.indices)), part.blanks)


def _merge(*counted: IdCounts) -> IdCounts:
    ids, counts = [], []
    for side in USERS, ITEMS:
        rows = pl.concat(_alike([each.ids[side] for each in counted])).to_frame()
        rows = rows.with_columns(count=np.concatenate([each.counts[side] for each in counted]))
        merged = rows.group_by("id").sum().sort("id")
        ids.append(merged["id"])
        counts.append(merged["count"].to_numpy())
    return IdCounts(tuple(ids), tuple(counts), sum(each.blanks for each in counted))


def _quantiles(part: Chunk, step: int) -> Sequence[np.ndarray]:
    ordered = np.sort(part.values)
    ends = ordered[[0, -1]] if len(ordered) else ordered
    return ordered[step // 2 :: step].copy(), ends


def _infer_kind(plan: Plan, *samples: Sequence[np.ndarray]) -> tuple[Kind, KindChosen]:
    values, ends = (np.concatenate(pieces) for pieces in zip(*samples, strict=True))
    if len(ends):
        values = np.append(values, [ends.min(), ends.max()])  # one on each side of the median
    return infer_kind(values, plan.name, plan.options.kind, plan.counts_because)[1:]
