"""Ratings that stay on a cluster's workers, as a `Problem` that the solvers run on."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from penchant import limits
from penchant.cluster import shards, vocabulary
from penchant.cluster.buffers import Buffer, pack, unpack
from penchant.cluster.shards import Shard
from penchant.cluster.sources import Source, read_parts
from penchant.cluster.workers import Workers, connected
from penchant.data.events import Kind
from penchant.data.report import Report, counted
from penchant.data.vocabulary import Vocabulary
from penchant.errors import LimitError, SettingError
from penchant.io.arrays import skipped
from penchant.kernels.arrays import Floats, Offsets
from penchant.kernels.sparse import CSR
from penchant.solvers.als import ALS
from penchant.solvers.implicit import ImplicitALS
from penchant.solvers.moments import Moments
from penchant.solvers.problem import ITEMS, USERS, HalfStep, Problem, chosen_users, map_rows
from penchant.solvers.registry import Solver

_log = logging.getLogger("penchant")


@contextmanager
def on_cluster(
    data: Any, client: Any, solver: Solver | None, kind: Kind | None, histories: bool
) -> Iterator["ClusterProblem"]:
    """Read and shard the data for a fit, and free the workers' memory after it."""
    if solver is not None and not isinstance(solver, ALS | ImplicitALS):
        raise SettingError(
            f"{type(solver).__name__} cannot run on a cluster. Use ALS or ImplicitALS there, or "
            "fit on one machine by leaving out client= (--cluster)."
        )
    source = data if isinstance(data, Source) else Source(data)
    with connected(client) as workers:
        problem = ClusterProblem(workers, replace(source, kind=source.kind or kind))
        for line in problem.report:
            _log.info(line)
        if histories:
            problem.check_history()
        if solver is None:
            rates = "ALS in place of Bayesian, and " * (problem.kind == "ratings")
            _log.info(f"On a cluster the default is {rates}ImplicitALS tuned on a sample of users.")
        yield problem


class _ShardHandle(NamedTuple):
    """A shard on the workers, and what is known of it here."""

    future: Future[Shard]
    span: slice
    counts: Offsets
    moments: Moments
    notes: tuple[str, ...]
    checksum: int


class ClusterProblem(Problem):
    """Each worker holds a range of users with their ratings, and a range of items with theirs."""

    def __init__(self, workers: Workers, source: Source) -> None:
        self._workers = workers
        plan, parts = read_parts(workers, source)
        counting = workers.keep(vocabulary.count_ids(workers, parts))
        id_counts: vocabulary.IdCounts = workers.result(counting)
        users, items = (Vocabulary(ids.to_numpy(writable=True)) for ids in id_counts.ids)
        self.vocabularies = users, items
        size = int(id_counts.counts[USERS].sum())
        self.kind, why = vocabulary.infer_global_kind(workers, parts, size, plan)

        count = workers.divide(size, shards.SHARD_CELLS)
        cuts = [shards.even_cuts(counts, count) for counts in id_counts.counts]
        by_user = shards.by_user(workers, parts, counting, cuts[USERS], len(items), self.kind, plan)
        del parts  # lets the workers drop each part once it is shuffled
        by_item = shards.by_item(workers, by_user, cuts[ITEMS], len(users))
        self._shards = _handles(workers, by_user), _handles(workers, by_item)
        of_users, of_items = (np.concatenate([it.counts for it in side]) for side in self._shards)
        self.counts = of_users, of_items
        self.moments = Moments.pooled([shard.moments for shard in self._shards[USERS]])

        held = counted(self.moments.size, self.kind[:-1])
        merged = counted(size - self.moments.size, "repeat")
        rules = [note.partition(": ")[2] for it in self._shards[USERS] for note in it.notes]
        self.report = Report([
            f"{held} from {counted(len(users), 'user')} on {counted(len(items), 'item')}",
            plan.took, skipped(id_counts.blanks), why,
            *(f"Merged {merged} of a pair: {rule}" for rule in rules[:1]),
        ])  # fmt: skip

    def solve(self, side: int, step: HalfStep, *blocks: Floats) -> None:
        workers, shared = self._workers, self._workers.share(step)
        hosted: dict[str, list[_ShardHandle]] = defaultdict(list)
        for shard, home in zip(self._shards[side], workers.homes(), strict=False):
            hosted[home].append(shard)
        tasks = []
        for home, own in hosted.items():
            jobs = [(it.checksum, [_outgoing(block[it.span]) for block in blocks]) for it in own]
            futures = (shard.future for shard in own)
            tasks.append(workers.submit(_solve, shared, pack(jobs), *futures, on=home))
        for own, results in zip(hosted.values(), workers.gather(tasks), strict=True):
            for shard, solved in zip(own, results, strict=True):
                for block, rows in zip(blocks, solved, strict=True):
                    block[shard.span] = rows

    def sample(self, share: float, rng: np.random.Generator) -> CSR:
        if share >= 1:
            return self.history()
        return self._gather(chosen_users(self.counts[USERS], share, rng))

    def history(self) -> CSR:
        """All the ratings, user by user, brought here."""
        return self._gather(np.arange(self.shape[USERS]))

    def check_history(self) -> None:
        """Refuse a fit whose histories could not be gathered at its end."""
        remedy = "Leave the histories out of the model with histories=False (--no-histories)."
        size = self.moments.size
        if size > limits.ROWS:
            raise LimitError(
                f"A model holds at most {limits.ROWS:,} ratings, and there are {size:,}. {remedy}"
            )
        # Eight bytes a rating, and as much again while they arrive or are saved.
        limits.check_memory(f"Keeping {size:,} ratings in the model", 16 * size, remedy)

    def _gather(self, users: Offsets) -> CSR:
        starts = np.concatenate([[0], np.cumsum(self.counts[USERS][users])])
        columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        tasks = []
        for shard in self._shards[USERS]:
            low, high = np.searchsorted(users, [shard.span.start, shard.span.stop])
            task = self._workers.submit(_take, shard.future, shard.checksum, users[low:high])
            tasks.append((slice(starts[low], starts[high]), task))
        for cells, task in tasks:
            columns[cells], values[cells] = self._workers.result(task)
        return CSR(starts, columns, values, self.shape[ITEMS])


def _handles(workers: Workers, futures: list[Future[Shard]]) -> list[_ShardHandle]:
    summaries = workers.gather([workers.submit(_summarize, shard) for shard in futures])
    return [
        _ShardHandle(workers.keep(it), *facts) for it, facts in zip(futures, summaries, strict=True)
    ]


def _summarize(shard: Shard) -> tuple[Any, ...]:
    rows, span = shard.rows, slice(shard.first, shard.first + len(shard.rows))
    return span, rows.counts, Moments.of(rows.data), shard.notes, shard.checksum


class _Zeros(NamedTuple):
    """Stands for a block that holds nothing yet, which need not travel."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def _outgoing(block: Floats) -> Floats | _Zeros:
    return block if block.any() else _Zeros(block.shape, block.dtype)


def _solve(shared: list[Buffer], jobs: list[Buffer], *own: Shard) -> list[list[Floats]]:
    step, results = unpack(shared), []
    for shard, (checksum, given) in zip(own, unpack(jobs), strict=True):
        blocks = [np.zeros(*block) if isinstance(block, _Zeros) else block for block in given]
        map_rows(step, shard.verified(checksum), *blocks, first=shard.first)
        results.append(blocks)
    return results


def _take(shard: Shard, checksum: int, users: Offsets) -> tuple[np.ndarray, np.ndarray]:
    rows = shard.verified(checksum)
    if len(users) < len(rows):
        rows = rows.take(users - shard.first)
    return rows.indices, rows.data
