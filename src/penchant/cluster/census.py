"""What only all the parts together can tell: the ids, and the kind of the values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from penchant.cluster.sources import Part, Plan
from penchant.cluster.workers import Workers
from penchant.data.ratings import Kind
from penchant.data.values import judge
from penchant.data.vocabulary import Vocabulary
from penchant.kernels.arrays import Offsets

_FAN_IN = 4  # tallies merged at once, each of which may hold nearly every id
_JUDGED_VALUES = 200_000


class Tally(NamedTuple):
    """The sorted ids of each side with their numbers of rows, and the rows that had no value."""

    ids: tuple[np.ndarray, ...]
    counts: tuple[Offsets, ...]
    blanks: int


def tally(workers: Workers, parts: list[Future[Any]]) -> Future[Any]:
    """Start on the `Tally` of all the parts."""
    level = [workers.submit(_tally, part) for part in parts]
    while len(level) > 1:
        starts = range(0, len(level), _FAN_IN)
        level = [workers.submit(_merge, *level[start : start + _FAN_IN]) for start in starts]
    return level[0]


def judge_kind(
    workers: Workers, parts: list[Future[Any]], size: int, plan: Plan
) -> tuple[Kind, str]:
    """The kind of `size` values and a line that says why, from their ends and their quantiles."""
    samples = [workers.submit(_quantiles, part, size // _JUDGED_VALUES + 1) for part in parts]
    verdict: tuple[Kind, str] = workers.submit(_judge, plan, *samples).result()
    return verdict


def _tally(part: Part) -> Tally:
    ids = tuple(side.ids for side in part.vocabularies)
    return Tally(ids, tuple(map(np.bincount, part.indices)), part.blanks)


def _merge(*tallies: Tally) -> Tally:
    ids, counts = [], []
    for side in range(2):
        merged, places = Vocabulary.encode(np.concatenate([each.ids[side] for each in tallies]))
        weights = np.concatenate([each.counts[side] for each in tallies])
        ids.append(merged.ids)
        counts.append(np.bincount(places, weights).astype(np.int64))
    return Tally(tuple(ids), tuple(counts), sum(each.blanks for each in tallies))


def _quantiles(part: Part, step: int) -> Sequence[np.ndarray]:
    ordered = np.sort(part.values)
    ends = ordered[[0, -1]] if len(ordered) else ordered
    return ordered[step // 2 :: step].copy(), ends


def _judge(plan: Plan, *samples: Sequence[np.ndarray]) -> tuple[Kind, str]:
    values, ends = (np.concatenate(pieces) for pieces in zip(*samples, strict=True))
    if len(ends):
        values = np.append(values, [ends.min(), ends.max()])  # one on each side of the median
    return judge(values, plan.name, plan.options.kind, plan.counts_because)[1:]
