"""Ratings that stay on a cluster's workers, as a `Problem` that the solvers run on."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from penchant.cluster import shards
from penchant.cluster.buffers import Buffer, pack, unpack
from penchant.cluster.log import ShardedLog, stacked_rows
from penchant.cluster.shards import PairShard
from penchant.cluster.workers import Workers
from penchant.data.events import Events
from penchant.kernels.arrays import Floats, Offsets
from penchant.kernels.sparse import CSR
from penchant.kernels.weights import unit_weight, weight_stride
from penchant.solvers.moments import Moments
from penchant.solvers.problem import ITEMS, USERS, HalfStep, Problem, chosen_users, map_rows


class _ShardHandle(NamedTuple):
    """A shard on the workers, and what is known of it here."""

    future: Future[PairShard]
    span: slice
    counts: Offsets
    positive_weights: int


class ClusterProblem(Problem):
    """Each worker holds a range of users with their ratings, and a range of items with theirs."""

    def __init__(
        self,
        log: ShardedLog,
        event_weights: Mapping[str, float],
        attributes: tuple[Floats | None, Floats | None] = (None, None),
    ) -> None:
        self._workers = workers = log.workers
        self.attributes = attributes
        by_user = log.submit(_pair_shard, event_weights)
        item_counts = np.zeros(len(log.vocabularies[ITEMS]), np.int64)
        for shard in by_user:  # one at a time, since each has an entry for every item
            item_counts += workers.result(workers.submit(_column_counts, shard))
        cuts = shards.even_cuts(item_counts, len(workers.homes()))
        by_item = shards.by_item(workers, by_user, cuts, len(log.vocabularies[USERS]))
        self._shards = _handles(workers, by_user), _handles(workers, by_item)
        self.counts = np.concatenate([it.counts for it in self._shards[USERS]]), item_counts
        self.moments = Moments.pooled(workers.map(_moments, by_user, self._unit_weight()))

    def solve(self, side: int, step: HalfStep, *blocks: Floats) -> None:
        workers, shared = self._workers, self._workers.share(step)
        hosted: dict[str, list[_ShardHandle]] = defaultdict(list)
        for shard, home in zip(self._shards[side], workers.homes(), strict=False):
            hosted[home].append(shard)
        tasks = []
        for home, own in hosted.items():
            jobs = [[_outgoing(block[it.span]) for block in blocks] for it in own]
            futures = (shard.future for shard in own)
            tasks.append(workers.submit(_solve, shared, pack(jobs), *futures, on=home))
        for own, results in zip(hosted.values(), workers.gather(tasks), strict=True):
            for shard, solved in zip(own, results, strict=True):
                for block, rows in zip(blocks, solved, strict=True):
                    block[shard.span] = rows

    def sample(self, share: float, rng: np.random.Generator) -> CSR:
        counts = self.counts[USERS]
        users = np.arange(len(counts)) if share >= 1 else chosen_users(counts, share, rng)
        starts = np.searchsorted(users, [shard.span.start for shard in self._shards[USERS][1:]])
        tasks = [
            self._workers.submit(_take, shard.future, own)
            for shard, own in zip(self._shards[USERS], np.split(users, starts), strict=True)
        ]
        return stacked_rows(self._workers.gather(tasks))

    def _unit_weight(self) -> float:
        """The unit that one machine would find, from the same sample of the weights."""
        before = np.cumsum([0, *(shard.positive_weights for shard in self._shards[USERS])])
        if not before[-1]:
            return unit_weight(None)
        stride = weight_stride(int(before[-1]))
        tasks = [
            self._workers.submit(_weights, shard.future, slice(-earlier % stride, None, stride))
            for shard, earlier in zip(self._shards[USERS], before.tolist(), strict=False)
        ]
        return unit_weight(np.concatenate(self._workers.gather(tasks)))


def _pair_shard(events: Events, first: int) -> PairShard:
    return PairShard(events.pairs, first)


def _column_counts(shard: PairShard) -> Offsets:
    return shard.rows.column_counts()


def _handles(workers: Workers, futures: list[Future[PairShard]]) -> list[_ShardHandle]:
    summaries = workers.map(_summarize, futures)
    return [
        _ShardHandle(workers.keep(it), *facts) for it, facts in zip(futures, summaries, strict=True)
    ]


def _summarize(shard: PairShard) -> tuple[Any, ...]:
    rows, span = shard.rows, slice(shard.first, shard.first + len(shard.rows))
    return span, rows.counts, 0 if rows.weights is None else np.count_nonzero(rows.weights > 0)


def _weights(shard: PairShard, sample: slice) -> Floats:
    assert shard.rows.weights is not None
    return shard.rows.weights[shard.rows.weights > 0][sample].copy()


def _moments(shard: PairShard, unit: float) -> Moments:
    return Moments.of(shard.rows.data, shard.rows.weights, unit)


class _Zeros(NamedTuple):
    """Stands for a block that holds nothing yet, which need not travel."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def _outgoing(block: Floats) -> Floats | _Zeros:
    return block if block.any() else _Zeros(block.shape, block.dtype)


def _solve(shared: list[Buffer], jobs: list[Buffer], *own: PairShard) -> list[list[Floats]]:
    step, results = unpack(shared), []
    for shard, given in zip(own, unpack(jobs), strict=True):
        blocks = [np.zeros(*block) if isinstance(block, _Zeros) else block for block in given]
        map_rows(step, shard.rows, *blocks, first=shard.first)
        results.append(blocks)
    return results


def _take(shard: PairShard, users: Offsets) -> CSR:
    return shard.rows if len(users) == len(shard.rows) else shard.rows.take(users - shard.first)
