"""An event log that stays on a cluster's workers, with a range of users in each shard."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from penchant import limits
from penchant.cluster import shards
from penchant.cluster.buffers import Buffer, unpack
from penchant.cluster.reading import read_table
from penchant.cluster.shards import LogShard
from penchant.cluster.sources import Source
from penchant.cluster.workers import Workers, connected
from penchant.data.events import Events, Kind
from penchant.data.ratings import Ratings
from penchant.data.report import Merged, Report, Size
from penchant.errors import LimitError, SettingError
from penchant.io.assembly import Tally, weightless_note
from penchant.kernels.arrays import Indices, Offsets
from penchant.kernels.sparse import CSR
from penchant.solvers.als import ALS
from penchant.solvers.bayesian import Bayesian
from penchant.solvers.implicit import ImplicitALS
from penchant.solvers.problem import ITEMS, USERS, chosen_users
from penchant.solvers.registry import Solver

SAMPLE = 10_000_000
"""About the most events that the client gathers for a model without histories."""

_log = logging.getLogger("penchant")


@contextmanager
def on_cluster(
    data: Any, client: Any, solver: Solver | None, kind: Kind | None
) -> Iterator["ShardedLog"]:
    """Read and shard the data for a fit, and free the workers' memory after it."""
    if solver is not None and not isinstance(solver, ALS | Bayesian | ImplicitALS):
        raise SettingError(
            f"{type(solver).__name__} cannot run on a cluster. Use Bayesian, ALS or ImplicitALS "
            "there, or fit on one machine by leaving out client= (--cluster)."
        )
    source = data if isinstance(data, Source) else Source(data)
    with connected(client) as workers:
        log = ShardedLog(workers, replace(source, kind=source.kind or kind))
        for line in log.report:
            _log.info(line)
        yield log


class _Summary(NamedTuple):
    user_counts: Offsets
    items: Indices
    """Those with an event."""
    pairs: int
    tally: Tally
    weightless: int
    merged: Merged | None


class ShardedLog:
    """What `penchant.read` gives, with the events left on the workers."""

    def __init__(self, workers: Workers, source: Source) -> None:
        self.workers, table = workers, read_table(workers, source)
        self._facts, self._chosen, self._outliers = table.facts, table.chosen, table.outliers
        users, items = table.facts.users, table.facts.items
        size = int(table.counts[USERS].sum())
        cuts = shards.even_cuts(table.counts[USERS], workers.divide(size, shards.SHARD_CELLS))
        self._cuts = cuts
        self.shards = shards.by_user(workers, table, table.id_counts, cuts, len(items))
        for shard in self.shards:
            workers.keep(shard)
        del table  # lets the workers drop each chunk once it is shuffled
        summaries: list[_Summary] = workers.map(_summarize, self.shards)
        self._counts = np.concatenate([it.user_counts for it in summaries])
        self._tally = Tally.pooled([it.tally for it in summaries])
        self._tally.check(self._chosen, self._facts.source)
        merged = [it.merged for it in summaries if it.merged]
        self.report = Report([
            Size(self._chosen.kind, sum(it.pairs for it in summaries), len(users), len(items)),
            *self._facts.notes,
            weightless_note(sum(it.weightless for it in summaries)),
            self._chosen,
            *self._tally.notes(),
            *(replace(it, repeats=sum(each.repeats for each in merged)) for it in merged[:1]),
        ])  # fmt: skip

        in_use = self._counts > 0, np.zeros(len(items), np.bool_)
        for summary in summaries:
            in_use[ITEMS][summary.items] = True
        self.vocabularies = (
            users.take(np.flatnonzero(in_use[USERS])),
            items.take(np.flatnonzero(in_use[ITEMS])),
        )
        """The ids that have events. Others had only zeros, or returned all that they bought."""
        self._numbers = [np.where(it, np.cumsum(it) - 1, -1).astype(np.int32) for it in in_use]

    def __len__(self) -> int:
        return int(self._counts.sum())

    def gathered(self, whole: bool, seed: int) -> Ratings:
        """The log in this process. Unless `whole`, a large one has only some users' events."""
        facts, users = self._facts, np.flatnonzero(self._counts)
        if whole:
            self._check_size()
        elif len(self) > SAMPLE:
            rng = np.random.default_rng(seed)
            users = users[chosen_users(self._counts[users], SAMPLE / len(self), rng)]
        wanted = np.split(users, np.searchsorted(users, self._cuts[1:-1]))
        tasks = [
            self.workers.submit(_events_of, *it) for it in zip(self.shards, wanted, strict=True)
        ]
        returned = None
        if whole and self._tally.negatives:
            returned = _stacked(self.workers.map(_returned, self.shards))
        return Ratings(
            facts.users,
            facts.items,
            _stacked(self.workers.gather(tasks)),
            self.report,
            facts.time_problem,
            titles=facts.titles,
            counts_because=self._chosen.counts_because,
            outliers=self._outliers,
            as_read=returned,
        )

    def without_empty_rows(self, gathered: Ratings) -> Ratings:
        """The gathered log, with only the ids that have events here or on the workers."""
        (users, items), events = self.vocabularies, gathered.events
        if (shape := (len(users), len(items))) != events.shape:
            events = events.renumbered(self._numbers[USERS], self._numbers[ITEMS], shape)
        return Ratings(users, items, events)

    def submit(
        self, function: Callable[..., Any], event_weights: Mapping[str, float], *arguments: Any
    ) -> list[Any]:
        """Start `function(events, first, *arguments)` on each shard that has events.

        The events are numbered by `vocabularies`, and `first` is the number of their first user.
        """
        firsts = np.append(0, np.cumsum(self._counts > 0))[self._cuts].tolist()
        numbering = self._numbers[ITEMS], len(self.vocabularies[ITEMS]), event_weights
        return [
            self.workers.submit(_call, function, shard, first, numbering, *arguments, on=home)
            for shard, first, stop, home in zip(
                self.shards, firsts, firsts[1:], self.workers.homes(), strict=False
            )
            if first < stop
        ]

    def each_shard(
        self, event_weights: Mapping[str, float], function: Callable[..., Any], *arguments: Any
    ) -> Iterator[Any]:
        """With the weights given, an `EachShard`. The results come here one at a time."""
        tasks = self.submit(_on_history, event_weights, function, self.workers.share(arguments))
        while tasks:
            yield self.workers.result(tasks.pop(0))

    def _check_size(self) -> None:
        remedy = "Leave the histories out of the model with histories=False (--no-histories)."
        if len(self) > limits.ROWS:
            raise LimitError(
                f"A model holds at most {limits.ROWS:,} events, and there are {len(self):,}. "
                + remedy
            )
        # Eight bytes an event and eight for its time, and as much again while they arrive.
        needed = (32 if self._facts.time_kind else 16) * len(self)
        limits.check_memory(f"Keeping {len(self):,} events in the model", needed, remedy)


def _summarize(shard: LogShard) -> _Summary:
    cells = shard.events.cells
    items = np.flatnonzero(cells.column_counts()).astype(np.int32)
    notes = shard.tally, shard.weightless, shard.merged
    return _Summary(cells.counts, items, shard.events.pair_count, *notes)


def _events_of(shard: LogShard, users: Offsets) -> Events:
    """A shard's events with only these users' rows filled, and without its cached arrays."""
    events, wanted = shard.events, np.zeros(shard.events.shape[USERS], np.bool_)
    wanted[users - shard.first] = True
    if events.cells.counts[~wanted].any():
        return events.where(np.repeat(wanted, events.cells.counts))
    return replace(events)


def _returned(shard: LogShard) -> Events:
    if shard.returned is None:
        return shard.events.where(np.zeros(len(shard.events), np.bool_))
    return shard.returned


def _call(
    function: Callable[..., Any],
    shard: LogShard,
    first: int,
    numbering: tuple[Indices, int, Mapping[str, float]],
    *arguments: Any,
) -> Any:
    items, width, event_weights = numbering
    events, in_use = shard.events.with_event_weights(event_weights), shard.events.cells.counts > 0
    if (shape := (int(in_use.sum()), width)) != events.shape:
        users = np.where(in_use, np.cumsum(in_use) - 1, -1).astype(np.int32)
        events = events.renumbered(users, items, shape)
    return function(events, first, *arguments)


def _on_history(
    events: Events, first: int, function: Callable[..., Any], arguments: list[Buffer]
) -> Any:
    return function(events.compacted(), first, *unpack(arguments))


def stacked_rows(parts: list[CSR]) -> CSR:
    """Matrices of one width, one below the other."""
    indptr = np.append(0, np.cumsum(np.concatenate([part.counts for part in parts])))
    indices, data = (np.concatenate([getattr(it, n) for it in parts]) for n in ("indices", "data"))
    weights = [part.weights for part in parts if part.weights is not None]
    return CSR(
        indptr, indices, data, parts[0].n_columns, np.concatenate(weights) if weights else None
    )


def _stacked(parts: list[Events]) -> Events:
    columns: Any = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].columns()
    }
    return replace(parts[0], cells=stacked_rows([part.cells for part in parts]), **columns)
