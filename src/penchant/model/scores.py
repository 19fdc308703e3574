"""The list scores of given pairs of users and items."""

from typing import Any

import numpy as np

from penchant.kernels.arrays import Floats, Indices
from penchant.model.lists import Lists
from penchant.model.lookup import Lookup
from penchant.model.requests import pairs_of, visitor_log
from penchant.model.state import ModelState
from penchant.scorers.base import Queries
from penchant.solvers.problem import ITEMS

_RARE_ITEMS = 8  # whose mean score stands in for an unknown item's
_PAIRS_AT_ONCE = 1 << 16


def list_scores(
    state: ModelState, lists: Lists, users: Any, items: Any, history: Any, lookup: Lookup
) -> Floats:
    """A score for each pair. One id on either side goes with every id on the other."""
    if history is None and users is not None:
        rows, columns = pairs_of(state, users, items, None, lookup)[:2]
        visitor = lists.stranger()
    else:
        log = visitor_log(state, users, () if history is None else history, lookup)
        visitor = Queries.visitors(log)
        columns = lookup.many(ITEMS, items)
        rows = np.full(len(columns), -1, np.int32)
    scores, is_known = np.empty(len(rows), np.float32), columns >= 0
    scores[is_known] = _scores(lists, visitor, rows[is_known], columns[is_known])
    if not is_known.all():
        rare = np.argsort(state.counts[ITEMS], kind="stable")[:_RARE_ITEMS].astype(np.int32)
        distinct, places = np.unique(rows[~is_known], return_inverse=True)
        found = _scores(lists, visitor, distinct.repeat(len(rare)), np.tile(rare, len(distinct)))
        scores[~is_known] = found.reshape(-1, len(rare)).mean(axis=1)[places]
    return scores


def _scores(lists: Lists, visitor: Queries, users: Indices, items: Indices) -> Floats:
    """The scores of pairs in any order, in which the user -1 is the visitor."""
    order, scores = np.argsort(users, kind="stable"), np.empty(len(users), np.float32)
    for group in np.split(order, [np.count_nonzero(users < 0)]):
        for start in range(0, len(group), _PAIRS_AT_ONCE):
            part = group[start : start + _PAIRS_AT_ONCE]
            distinct, positions = np.unique(users[part], return_inverse=True)
            queries = visitor if distinct[0] < 0 else lists.users(distinct)
            scores[part] = lists.score(queries, positions.astype(np.int32), items[part])
    return scores
