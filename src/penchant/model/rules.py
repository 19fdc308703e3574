"""A shop's rules for its lists: filters, boosts, caps and diversity.

Filters go into the ranker as a mask. For the other rules it gives more candidates than a list
needs, and `kernels.rerank` chooses among them.
"""

from collections.abc import Mapping
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from penchant import limits
from penchant.data.features import FeatureTable
from penchant.errors import SettingError
from penchant.kernels.arrays import Floats, Indices, Mask, aligned
from penchant.kernels.rerank import Caps, extend_lists
from penchant.limits import real, whole
from penchant.model.conditions import Conditions, caps_of, conditions_of, matching
from penchant.model.lists import Batch, Lists, Repeats
from penchant.model.lookup import Lookup
from penchant.model.requests import excluded_items
from penchant.model.similarity import Similarity
from penchant.model.state import ModelState
from penchant.scorers.base import Queries
from penchant.solvers.problem import ITEMS, USERS

_CACHED_RULES = 64
_POOL = 4  # candidates for each place: more would allow more variety, and take longer
_COPY_PENALTY = 4.0  # the log-odds that a copy of a listed item loses, at a diversity of 0.5
_RANK_EXPONENT = 0.6  # the odds of a hit fall about as this power of the place in a list
_POOL_ENTRIES = 1 << 23
_NO_VECTORS = aligned(0, 1)


class Reranking(NamedTuple):
    """The rules that reorder a list, by dense index and in the units of the model's scores."""

    boosted: Indices
    """Ascending."""
    bonuses: Floats
    caps: Caps
    vectors: Floats
    penalty: float


class Rules:
    """Turns the rules of calls on one model into masks and `Lists`. It caches recent rules."""

    def __init__(self, state: ModelState, lists: Lists, similarity: Similarity) -> None:
        self._state, self._lists, self._similarity = state, lists, similarity
        table = state.features[ITEMS] or FeatureTable(len(state.counts[ITEMS]))
        self._unmatched = lru_cache(_CACHED_RULES)(partial(_unmatched, table))
        self._caps = lru_cache(_CACHED_RULES)(partial(caps_of, table))

    def excluded(self, lookup: Lookup, only: Any, exclude: Any, where: Any) -> Mask | None:
        """The items that the filters leave out, or None if there are no filters."""
        named = excluded_items(self._state, only, exclude, lookup)
        if where is None:
            return named
        unmatched = self._unmatched(conditions_of(where))
        return unmatched if named is None else named | unmatched

    def lists(self, lookup: Lookup, boost: Any, cap: Any, diversity: Any) -> Lists:
        """What makes lists under these rules."""
        reranking = self.reranking(lookup, boost, cap, diversity)
        return self._lists if reranking is None else RerankedLists(self._state, reranking)

    def reranking(self, lookup: Lookup, boost: Any, cap: Any, diversity: Any) -> Reranking | None:
        """The rules that reorder lists, or None if there are none."""
        if boost is None and cap is None and diversity is None:
            return None
        factors = _entries("boost", boost, "{item: 2}")
        items = lookup.many(ITEMS, list(factors))
        boosted, firsts = np.unique(items, return_index=True)
        odds = np.array([real("A boost", factor, 0, 1e300) for factor in factors.values()])
        with np.errstate(divide="ignore"):
            bonuses = (np.log(odds[firsts]) * self._unit).astype(np.float32)
        most = _entries("cap", cap, "{'brand': 2}").items()
        caps = tuple((str(name), whole("A cap", it, 1, limits.LIST_LENGTH)) for name, it in most)
        share = min(real("diversity", 0 if diversity is None else diversity, 0, 1), 0.999)
        if not (factors or caps or share):
            return None
        return Reranking(
            boosted[boosted >= 0],
            bonuses[boosted >= 0],
            self._caps(caps),
            self._similarity.directions if share else _NO_VECTORS,
            _COPY_PENALTY * share / (1 - share) * self._unit,
        )

    @cached_property
    def _unit(self) -> float:
        """The difference of scores that multiplies an item's odds by e.

        A fixed sum has no such unit, so it is read off how fast scores fall in sample lists.
        """
        if self._state.ranker.network is not None:
            return 1.0
        lists, counts = self._lists, self._state.counts[USERS]
        queries = lists.stranger()
        if self._state.history is not None and counts.any():
            active = np.flatnonzero(counts).astype(np.int32)
            queries = lists.users(active[:: -(-len(active) // 200)])
        scores = lists.top(queries, 100, None, True)[1]
        falls = scores[:, 0] - scores[:, -1]
        fall = float(falls[np.isfinite(falls)].sum()) / len(falls)
        return fall / (_RANK_EXPONENT * float(np.log(scores.shape[1]))) if fall > 0 else 1.0


def _unmatched(table: FeatureTable, conditions: Conditions) -> Mask:
    return ~matching(table, conditions)


def _entries(name: str, given: Any, example: str) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise SettingError(f"{name} must be like {example}, not {given!r:.60}.")
    return given or {}


class RerankedLists(Lists):
    """Lists with boosts, caps or diversity."""

    def __init__(self, state: ModelState, reranking: Reranking) -> None:
        super().__init__(state)
        self._rules = reranking

    def top(self, queries: Queries, n: int, excluded: Mask | None, repeats: Repeats) -> Batch:
        rules, n = self._rules, min(n, self._n_items)
        width = n * (_POOL if rules.penalty or len(rules.caps.limits) else 1)
        shape = len(queries.rows), n
        items, scores = np.full(shape, -1, np.int32), np.full(shape, -np.inf, np.float32)
        others = np.zeros(self._n_items, np.bool_) if excluded is None else excluded.copy()
        allowed = ~others[rules.boosted] & (rules.bonuses > -np.inf)
        others[rules.boosted] = True
        step = max(1, _POOL_ENTRIES // (width + len(rules.boosted)))
        for start in range(0, len(items), step):
            part = slice(start, start + step)
            some, lists = queries._replace(rows=queries.rows[part]), (items[part], scores[part])
            pool, floors = self._candidates(some, width, others, repeats)
            if allowed.any():
                pool = _joined(pool, self._boosted(some, rules.boosted[allowed], repeats))
            if self._extend(lists, pool, floors):
                for row in np.flatnonzero((lists[0][:, -1] < 0) & (floors > -np.inf)).tolist():
                    one = some._replace(rows=some.rows[row : row + 1])
                    self._finish(one, _row(lists, row), _row(pool, row), others, repeats)
        return items, scores

    def _candidates(
        self, queries: Queries, width: int, excluded: Mask, repeats: Repeats
    ) -> tuple[Batch, Floats]:
        """The best items, and a score that no other item beats: -inf if there is no other."""
        pool = super().top(queries, width, excluded, repeats)
        return pool, pool[1][:, -1].copy()

    def _boosted(self, queries: Queries, wanted: Indices, repeats: Repeats) -> Batch:
        others = np.ones(self._n_items, np.bool_)
        others[wanted] = False
        items, scores = super().top(queries, len(wanted), others, repeats)
        return items, scores + self._rules.bonuses[self._rules.boosted.searchsorted(items)]

    def _extend(self, lists: Batch, pool: Batch, floors: Floats) -> int:
        rules = self._rules
        return extend_lists(lists, pool, floors, rules.caps, rules.vectors, rules.penalty)

    def _finish(
        self, query: Queries, listed: Batch, pool: Batch, excluded: Mask, repeats: Repeats
    ) -> None:
        """Fill one list whose candidates ran out, from the items that its caps have room for."""
        while True:
            chosen = listed[0][listed[0] >= 0]
            spent = excluded | self._rules.caps.blocked(chosen)
            spent[chosen] = spent[pool[0][pool[0] >= 0]] = True
            more, floors = self._candidates(query, _POOL * listed[0].size, spent, repeats)
            pool = _joined(pool, more)
            if not self._extend(listed, pool, floors):
                return


def _joined(left: Batch, right: Batch) -> Batch:
    return np.concatenate([left[0], right[0]], 1), np.concatenate([left[1], right[1]], 1)


def _row(batch: Batch, row: int) -> Batch:
    return batch[0][row : row + 1], batch[1][row : row + 1]
