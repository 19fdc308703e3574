"""Baselines: the global mean, biases alone, and the most popular items."""

from typing import Any

import numpy as np

from penchant.evaluation.heldout import HeldOut
from penchant.evaluation.scores import FoldScores, Method
from penchant.kernels.arrays import Doubles, Indices, align
from penchant.kernels.top import InnerProductIndex
from penchant.solvers.problem import ITEMS, USERS

_PENALTY = 4  # a bias is halved at this many ratings
_PASSES = 10


def baselines(test: HeldOut) -> list[FoldScores]:
    """Those that apply to these test rows, each made from the model's own training rows."""
    if test.state.history is None:
        return []
    popular = Method("most popular", lists=lambda users: _most_popular(test, users))
    mean = Method("global mean", lambda: np.full(len(test), _mean(test)))
    biases = Method("biases only", lambda: _biases_only(test))
    chosen = [popular] if test.kind == "counts" else [mean, biases, popular]
    return [FoldScores(method, test) for method in chosen]


def _mean(test: HeldOut) -> float:
    return float(test.state.histories().pairs.data.mean(dtype=np.float64))


def _biases_only(test: HeldOut) -> Doubles:
    """The mean plus a user's and an item's bias, by alternating ridge regressions."""
    from scipy.sparse import csr_array

    history, counts, mean = test.state.histories().pairs, test.state.counts, _mean(test)
    cells, shape = (
        (history.indices, history.indptr.astype(np.int32)),
        (len(history), history.n_columns),
    )
    centred: Any = csr_array((np.subtract(history.data, mean, dtype=np.float64), *cells), shape)
    user_sums, item_sums = centred @ np.ones(shape[1]), np.ones(shape[0]) @ centred
    rated: Any = csr_array((np.ones(len(history.data)), *cells), shape)
    user_bias = np.zeros(shape[0])
    for _ in range(_PASSES):
        item_bias = (item_sums - user_bias @ rated) / (counts[ITEMS] + _PENALTY)
        user_bias = (user_sums - rated @ item_bias) / (counts[USERS] + _PENALTY)
    sums = mean + np.append(user_bias, 0)[test.users] + np.append(item_bias, 0)[test.items]
    return np.asarray(sums.clip(*test.state.bounds))


def _most_popular(test: HeldOut, users: Indices) -> list[Indices]:
    """The items with the most training rows, except each user's own."""
    counts, seen = test.state.counts[ITEMS], test.state.histories().pairs.take(users)
    candidates = InnerProductIndex.pack(counts.astype(np.float32)[:, None])
    queries, n = align(np.ones((len(users), 1))), min(test.n, len(counts))
    return [candidates.best(queries, seen.indptr, seen.indices, candidates.padding, n)[0]]
