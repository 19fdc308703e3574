"""The lists of one model, by dense index: for its users, for visitors and for strangers.

A visitor is someone given by a history alone, and a stranger is someone with no history.
"""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from penchant.data.events import Events
from penchant.kernels.arrays import Floats, Indices, Mask
from penchant.limits import check_choice
from penchant.model.state import ModelState
from penchant.scorers.base import Queries
from penchant.solvers.problem import ITEMS

Repeats: TypeAlias = bool | Literal["only"]
Batch: TypeAlias = tuple[Indices, Floats]
"""Items and their scores, with a row for each list. A list that is not full is padded with -1."""

_BATCH_ENTRIES = 1 << 21


class Lists:
    """`excluded` marks the items that no list may hold, and `repeats` is as in `recommend`."""

    def __init__(self, state: ModelState) -> None:
        self._state, self._combination = state, state.ranker.combination
        self._n_items = len(state.counts[ITEMS])

    def users(self, users: Indices) -> Queries:
        """Known users as queries."""
        log = self._state.histories("Give this user's: history={item: value}.")
        return Queries(log, users, True)

    def stranger(self) -> Queries:
        """One query with no history."""
        return Queries.visitors(Events.empty((1, self._n_items), self._state.kind))

    def top(self, queries: Queries, n: int, excluded: Mask | None, repeats: Repeats) -> Batch:
        """The lists of some queries."""
        return self._top(queries, n, excluded, repeats)

    def _top(
        self,
        queries: Queries,
        n: int,
        excluded: Mask | None,
        repeats: Repeats,
        also: Indices | None = None,
    ) -> Batch:
        """`also` are some of the excluded items, in ascending order.

        Each gets a column after the lists, with its score, or -1 if the query may not have it.
        """
        n = min(n, self._n_items)
        if repeats == "only":
            return self._own_items(queries, n, excluded, also)
        log, ranker = queries.log, self._state.ranker
        if queries.known or (has_history := log.cells.counts.take(queries.rows) > 0).all():
            return self._combination.top(queries, n, excluded, repeats, also)
        lists = ranker.for_strangers.top(self.stranger(), n, excluded, repeats, also)
        if has_history.any():
            others = queries._replace(rows=queries.rows[has_history])
            return _mixed(
                lists, self._combination.top(others, n, excluded, repeats, also), has_history
            )
        return lists[0].repeat(len(has_history), 0), lists[1].repeat(len(has_history), 0)

    def for_users(
        self, users: Indices, n: int, excluded: Mask | None, repeats: Repeats = False
    ) -> Iterator[Batch]:
        """The lists of many users, in batches. The index -1 is a stranger."""
        log = self.users(users).log

        def batch(part: Indices) -> Batch:
            lists = self.top(Queries(log, part[part >= 0], True), n, excluded, repeats)
            if part.min(initial=0) >= 0:
                return lists
            return _mixed(self.top(self.stranger(), n, excluded, repeats), lists, part >= 0)

        return map(batch, self._batches(users, n))

    def for_visitors(
        self, log: Events, n: int, excluded: Mask | None, repeats: Repeats = False
    ) -> Iterator[Batch]:
        """The list for each row of a log of visitors, in batches."""
        batches = self._batches(Queries.visitors(log).rows, max(n, 512))
        return (self.top(Queries(log, rows, False), n, excluded, repeats) for rows in batches)

    def score(self, queries: Queries, positions: Indices, items: Indices) -> Floats:
        """The list score of each item for the query at the matching position. Positions ascend."""
        if not queries.known and not len(queries.log):
            return self._state.ranker.for_strangers.score(queries, positions, items)
        return self._combination.score(queries, positions, items)

    def _batches(self, rows: Indices, n: int) -> Iterator[Indices]:
        size = max(1, _BATCH_ENTRIES // max(64, min(n, self._n_items)))
        return (rows[start : start + size] for start in range(0, max(1, len(rows)), size))

    def _own_items(
        self, queries: Queries, n: int, excluded: Mask | None, also: Indices | None
    ) -> Batch:
        log = queries.log.take(queries.rows)
        own = Events(log.of_weight(lambda weights: weights == 1), log.kind).latest().cells
        disliked = log.of_weight(lambda weights: weights < 0)
        own = own.where(~disliked.search(own.row_indices(), own.indices)[1])
        scores = self.score(queries, own.row_indices(), own.indices)
        scored = own = own.with_values(scores)
        own = own if excluded is None else own.where(~excluded[own.indices])
        positions, scores = own.row_indices(), own.data
        order = np.lexsort((-scores, positions))
        ranks = np.arange(len(scores)) - own.indptr[positions]
        batch = np.full((len(own), n), -1, np.int32), np.full((len(own), n), -np.inf, np.float32)
        for out, values in zip(batch, (own.indices, scores), strict=True):
            out[positions[ranks < n], ranks[ranks < n]] = values[order[ranks < n]]
        if also is None:
            return batch
        rows = np.arange(len(own), dtype=np.int32).repeat(len(also))
        places, found = (
            it.reshape(len(own), -1) for it in scored.search(rows, np.tile(also, len(own)))
        )
        extra = np.where(found, np.append(scored.data, np.float32(0))[places], np.float32(-np.inf))
        return np.hstack([batch[0], np.where(found, also, -1)]), np.hstack([batch[1], extra])


def _mixed(stranger: Batch, others: Batch, is_other: Mask) -> Batch:
    """The others' lists where `is_other` says, and the one of a stranger in the remaining rows."""
    rows = np.where(is_other, np.cumsum(is_other), 0)
    items, scores = (np.concatenate(pair)[rows] for pair in zip(stranger, others, strict=True))
    return items, scores


def checked_repeats(repeats: Any) -> Repeats:
    """Refuse anything but False, True or "only"."""
    if repeats is not False:
        check_choice("repeats", "None" if repeats is None else repeats, [False, True, "only"])
    return "only" if repeats == "only" else bool(repeats)


def single(batch: Batch) -> tuple[Indices, Floats]:
    """The one list of a batch, without its padding."""
    items, scores = batch
    size = items.shape[1] if items[0, -1] >= 0 else int(np.argmax(items[0] < 0))
    return items[0, :size], scores[0, :size]
