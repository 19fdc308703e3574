"""The lists of one model, by dense index: for its users, for visitors and for strangers."""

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
        n = min(n, self._n_items)
        if repeats == "only":
            return self._own_items(queries, n, excluded)
        return self._combination.top(queries, n, excluded, repeats)

    def for_users(
        self, users: Indices, n: int, excluded: Mask | None, repeats: Repeats = False
    ) -> Iterator[Batch]:
        """The lists of many users, in batches. The index -1 is a stranger."""
        log = self.users(users).log

        def batch(part: Indices) -> Batch:
            lists = self.top(Queries(log, part[part >= 0], True), n, excluded, repeats)
            if part.min(initial=0) >= 0:
                return lists
            rows = np.where(part >= 0, np.cumsum(part >= 0), 0)
            both = zip(self.top(self.stranger(), n, excluded, repeats), lists, strict=True)
            items, scores = (np.concatenate(pair)[rows] for pair in both)
            return items, scores

        return map(batch, self._batches(users, n))

    def for_visitors(
        self, log: Events, n: int, excluded: Mask | None, repeats: Repeats = False
    ) -> Iterator[Batch]:
        """The list for each row of a log of visitors, in batches."""
        batches = self._batches(Queries.visitors(log).rows, max(n, 512))
        return (self.top(Queries(log, rows, False), n, excluded, repeats) for rows in batches)

    def score(self, queries: Queries, positions: Indices, items: Indices) -> Floats:
        """The list score of each item for the query at the matching position. Positions ascend."""
        return self._combination.score(queries, positions, items)

    def reasons(self, query: Queries, item: int) -> tuple[Indices, Floats]:
        """The items of one history that raise an item's score, with their shares, largest first."""
        found = (scorer.contributions(query, item) for scorer in self._state.ranker.scorers)
        parts, items = next(it for it in found if it is not None), query.pairs().indices
        parts[items == item] = 0
        order = np.argsort(-parts, kind="stable")[: np.count_nonzero(parts > 0)]
        return items[order], parts[order] / parts[order].sum()

    def _batches(self, rows: Indices, n: int) -> Iterator[Indices]:
        size = max(1, _BATCH_ENTRIES // max(64, min(n, self._n_items)))
        return (rows[start : start + size] for start in range(0, max(1, len(rows)), size))

    def _own_items(self, queries: Queries, n: int, excluded: Mask | None) -> Batch:
        own = queries.pairs()
        own = own if excluded is None else own.where(~excluded[own.indices])
        positions = own.row_indices()
        scores = self.score(queries, positions, own.indices)
        order = np.lexsort((-scores, positions))
        ranks = np.arange(len(scores)) - own.indptr[positions]
        batch = np.full((len(own), n), -1, np.int32), np.full((len(own), n), -np.inf, np.float32)
        for out, values in zip(batch, (own.indices, scores), strict=True):
            out[positions[ranks < n], ranks[ranks < n]] = values[order[ranks < n]]
        return batch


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
