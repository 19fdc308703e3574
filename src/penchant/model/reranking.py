"""Lists with boosts, caps or diversity.

The ranker gives more candidates than a list needs, and the score of every boosted item.
`kernels.rerank` then chooses among them.
"""

from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, Indices, Mask, aligned
from penchant.kernels.rerank import Caps, extend_lists
from penchant.model.lists import Batch, Lists, Repeats
from penchant.model.similarity import Similarity
from penchant.model.state import ModelState
from penchant.scorers.base import Queries

_POOL = 4  # candidates for each place: more would allow more variety, and take longer
_POOL_ENTRIES = 1 << 22
_NO_VECTORS = aligned(0, 1), np.zeros(0, np.int32)


class Reranking(NamedTuple):
    """The rules that reorder a list, by dense index."""

    boosted: Indices
    """Ascending."""
    boosts: Doubles
    caps: Caps
    similarity: Similarity
    penalty: float
    """The log-odds that a copy of a listed item loses."""
    units: tuple[float, float]
    """The score that one unit of log-odds is worth: with a history, and for a stranger."""


class _Filtered(NamedTuple):
    """The boosts under one filter."""

    excluded: Mask | None
    others: Mask
    """The excluded and the boosted items."""
    boosted: Indices | None
    log_boosts: Floats


class RerankedLists(Lists):
    """Lists under one set of rules."""

    def __init__(self, state: ModelState, rules: Reranking) -> None:
        super().__init__(state)
        self.rules = rules
        self._last = self._filtered(None)

    def _filtered(self, excluded: Mask | None) -> _Filtered:
        boosted, boosts = self.rules.boosted, self.rules.boosts
        others = np.zeros(self._n_items, np.bool_) if excluded is None else excluded.copy()
        kept = ~others[boosted] & (boosts > 0)
        others[boosted] = True
        others.flags.writeable = False
        log_boosts = np.log(boosts[kept]).astype(np.float32)
        return _Filtered(excluded, others, boosted[kept] if kept.any() else None, log_boosts)

    def top(self, queries: Queries, n: int, excluded: Mask | None, repeats: Repeats) -> Batch:
        rules, n, filtered = self.rules, min(n, self._n_items), self._last
        if filtered.excluded is not excluded:
            self._last = filtered = self._filtered(excluded)
        width = min(n * (_POOL if rules.penalty or len(rules.caps.limits) else 1), self._n_items)
        step = max(1, _POOL_ENTRIES // (width + len(rules.boosted)))
        if len(queries.rows) > step:
            parts = np.split(queries.rows, range(step, len(queries.rows), step))
            found = [self.top(queries._replace(rows=rows), n, excluded, repeats) for rows in parts]
            return np.vstack([it[0] for it in found]), np.vstack([it[1] for it in found])
        unit = rules.units[not queries.known and not len(queries.log)]
        pool = self._top(queries, width, filtered.others, repeats, filtered.boosted)
        floors = pool[1][:, width - 1].copy()  # no other item beats it; -inf if there is no other
        if filtered.boosted is not None:
            pool[1][:, width:] += unit * filtered.log_boosts
        shape, penalty = (len(floors), n), unit * rules.penalty
        lists = np.full(shape, -1, np.int32), np.full(shape, -np.inf, np.float32)
        if self._extend(lists, pool, floors, penalty):
            for row in np.flatnonzero((lists[0][:, -1] < 0) & (floors > -np.inf)).tolist():
                one = queries._replace(rows=queries.rows[row : row + 1])
                self._finish(
                    one, _row(lists, row), _row(pool, row), filtered.others, repeats, penalty
                )
        return lists

    def _finish(
        self,
        query: Queries,
        listed: Batch,
        pool: Batch,
        excluded: Mask,
        repeats: Repeats,
        penalty: float,
    ) -> None:
        """Fill one list whose candidates ran out, from the items that its caps have room for."""
        while True:
            chosen = listed[0][listed[0] >= 0]
            spent = excluded | self.rules.caps.blocked(chosen)
            spent[chosen] = spent[pool[0][pool[0] >= 0]] = True
            items, scores = self._top(query, _POOL * listed[0].size, spent, repeats)
            pool = np.hstack([pool[0], items]), np.hstack([pool[1], scores])
            if not self._extend(listed, pool, scores[:, -1].copy(), penalty):
                return

    def _extend(self, lists: Batch, pool: Batch, floors: Floats, penalty: float) -> int:
        vectors = self.rules.similarity.directions(lists[0], pool[0]) if penalty else _NO_VECTORS
        return extend_lists(lists, pool, floors, self.rules.caps, vectors, penalty)


def _row(batch: Batch, row: int) -> Batch:
    return batch[0][row : row + 1], batch[1][row : row + 1]
