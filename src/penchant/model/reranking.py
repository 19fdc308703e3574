"""Lists with boosts, caps or diversity.

The ranker gives more candidates than a list needs, and the score of every boosted item.
`kernels.rerank` then chooses among them.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, Indices, Mask, Offsets, aligned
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
        if not self._extend(lists, pool, floors, penalty):
            return lists
        # Where candidates ran out, the next come only from the items that the caps have room for.
        while len(short := np.flatnonzero((lists[0][:, -1] < 0) & (floors > -np.inf))):
            for rows in self._with_same_full_groups(lists[0], short):
                listed, some = _rows(lists, rows), queries._replace(rows=queries.rows[rows])
                blocked = filtered.others | rules.caps.blocked(listed[0][0])
                items, scores = self._top(some, width, blocked, repeats)
                floors[rows] = scores[:, -1]
                items[_within_rows(items, listed[0])] = -1
                more = _rows(pool, rows)
                more[0][:, :width], more[1][:, :width] = items, scores
                self._extend(listed, more, floors[rows], penalty)
                (lists[0][rows], lists[1][rows]), pool[0][rows] = listed, more[0]
        return lists

    def _with_same_full_groups(self, lists: Indices, rows: Offsets) -> Iterable[list[int]]:
        """Some rows, gathered so that those which can share a mask ask the ranker together."""
        gathered = defaultdict(list)
        for row in rows.tolist():
            gathered[self.rules.caps.full(lists[row]).tobytes()].append(row)
        return gathered.values()

    def _extend(self, lists: Batch, pool: Batch, floors: Floats, penalty: float) -> int:
        vectors = self.rules.similarity.directions(lists[0], pool[0]) if penalty else _NO_VECTORS
        return extend_lists(lists, pool, floors, self.rules.caps, vectors, penalty)


def _rows(batch: Batch, rows: list[int]) -> Batch:
    return batch[0][rows], batch[1][rows]


def _within_rows(items: Indices, others: Indices) -> Mask:
    """Whether each item is in the same row of `others`."""
    offsets = np.arange(len(items), dtype=np.int64)[:, None] << 32
    keys, wanted = np.sort(others + offsets, axis=None), items + offsets
    return np.asarray(keys.take(keys.searchsorted(wanted), mode="clip") == wanted)
