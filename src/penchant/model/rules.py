"""A shop's rules for its lists: filters, boosts, caps and diversity.

Filters go into the ranker as a mask. The other rules reorder its lists, in `model.reranking`.
"""

import os
from functools import cached_property, lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from penchant import limits
from penchant.data.features import FeatureTable
from penchant.errors import SettingError
from penchant.kernels.arrays import Floats, Mask
from penchant.limits import real, whole
from penchant.model.conditions import Conditions, caps_of, conditions_of, matching
from penchant.model.lists import Lists
from penchant.model.lookup import Lookup, find_items
from penchant.model.requests import excluded_items
from penchant.model.reranking import RerankedLists, Reranking
from penchant.model.similarity import Similarity
from penchant.model.state import ModelState
from penchant.solvers.problem import ITEMS, USERS

Entries: TypeAlias = tuple[tuple[Any, Any], ...]

_CACHED_RULES = 64
_COPY_PENALTY = 4.0  # the log-odds that a copy of a listed item loses, at a diversity of 0.5
_RANK_EXPONENT = 0.6  # the odds of a hit fall about as this power of the place in a list
_SAMPLE_USERS, _SAMPLE_LENGTH = 200, 100


class Rules:
    """Turns the rules of calls on one model into masks and `Lists`. It caches recent rules."""

    def __init__(self, state: ModelState, lists: Lists, similarity: Similarity) -> None:
        self._state, self._lists, self._similarity = state, lists, similarity
        table = state.features[ITEMS] or FeatureTable(len(state.counts[ITEMS]))
        self._unmatched = lru_cache(_CACHED_RULES)(partial(_unmatched, table))
        self._caps = lru_cache(_CACHED_RULES)(partial(caps_of, table))
        self._reranked = lru_cache(_CACHED_RULES)(self._reranked_lists)

    def excluded(self, lookup: Lookup, only: Any, exclude: Any, where: Any) -> Mask | None:
        """The items that the filters leave out, or None if there are no filters."""
        named = None
        if only is not None or exclude is not None:
            named = excluded_items(self._state, self._ids(only), self._ids(exclude), lookup)
        if where is None:
            return named
        unmatched = self._unmatched(conditions_of(where))
        return unmatched if named is None else named | unmatched

    def _ids(self, items: Any) -> Any:
        """The ids in a frame or a file. Text names a file only if it names no item."""
        if isinstance(items, str):
            is_unknown = find_items(self._state, [items])[0] < 0
            is_table = is_unknown and os.path.isfile(items)  # noqa: PTH113 - Path's can raise
        else:
            is_table = isinstance(items, os.PathLike) or hasattr(items, "columns")
        if not is_table:
            return items
        from penchant.io.id_lists import read_ids  # imports Polars

        return read_ids(items, "item")

    def lists(self, lookup: Lookup, boost: Any, cap: Any, diversity: Any) -> Lists:
        """What makes lists under these rules."""
        if boost is None and cap is None and diversity is None:
            return self._lists
        key = _entries("boost", boost, "{item: 2}"), _entries("cap", cap, "{'brand': 2}"), diversity
        try:
            lists, has_unknown = self._reranked(*key)
        except TypeError:  # a value that cannot be hashed, which the checks will name
            lists, has_unknown = self._reranked_lists(*key)
        if has_unknown:
            lookup.many(ITEMS, [item for item, _ in key[0]])
        return lists

    def _reranked_lists(self, boost: Entries, cap: Entries, diversity: Any) -> tuple[Lists, bool]:
        """The lists, and whether a boost names an unknown item."""
        items = Lookup(self._state, "ignore").many(ITEMS, [item for item, _ in boost])
        odds = np.array([real("A boost", factor, 0, 1e300) for _, factor in boost])
        caps = tuple((str(name), whole("A cap", it, 1, limits.LIST_LENGTH)) for name, it in cap)
        share = min(real("diversity", 0 if diversity is None else diversity, 0, 1), 0.999)
        if not (boost or caps or share):
            return self._lists, False
        boosted, firsts = np.unique(items[items >= 0], return_index=True)
        reranking = Reranking(
            boosted,
            odds[items >= 0][firsts],
            self._caps(caps),
            self._similarity,
            _COPY_PENALTY * share / (1 - share),
            self._units,
        )
        return RerankedLists(self._state, reranking), bool(np.any(items < 0))

    @cached_property
    def _units(self) -> tuple[float, float]:
        """The difference of scores that multiplies an item's odds by e: for users, for strangers.

        A fixed sum has no such unit, so it is read off how fast scores fall in sample lists.
        """
        state, lists = self._state, self._lists
        of_strangers = _unit_of(lists.top(lists.stranger(), _SAMPLE_LENGTH, None, True)[1])
        active = np.flatnonzero(state.counts[USERS]).astype(np.int32)
        of_users = 1.0 if state.ranker.network is not None else of_strangers
        if state.ranker.network is None and state.history is not None and len(active):
            sample = lists.users(active[:: -(-len(active) // _SAMPLE_USERS)])
            of_users = _unit_of(lists.top(sample, _SAMPLE_LENGTH, None, True)[1])
        by_log_counts = state.ranker.for_strangers is not state.ranker.fixed_sum
        return of_users, 1.0 if by_log_counts else of_strangers


def _unit_of(scores: Floats) -> float:
    falls = scores[:, 0] - scores[:, -1]
    fall = float(falls[np.isfinite(falls)].sum()) / len(falls)
    return fall / (_RANK_EXPONENT * float(np.log(scores.shape[1]))) if fall > 0 else 1.0


def _unmatched(table: FeatureTable, conditions: Conditions) -> Mask:
    mask = ~matching(table, conditions)
    mask.flags.writeable = False  # so that what is derived from it can be cached too
    return mask


def _entries(name: str, given: Any, example: str) -> Entries:
    if given is not None and not hasattr(given, "items"):
        raise SettingError(f"{name} must be like {example}, not {given!r:.60}.")
    return () if given is None else tuple(given.items())
