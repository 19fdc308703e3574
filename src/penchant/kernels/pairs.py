"""Predictions for given pairs of rows."""

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Floats, Indices
from penchant.kernels.compiler import kernel
from penchant.kernels.rowwise import dot, fetch

_AHEAD = 8


def score_pairs(
    p: Floats, q: Floats, user_bias: Floats, item_bias: Floats, users: Indices, items: Indices
) -> Floats:
    """`user_bias[u] + item_bias[i] + p[u] @ q[i]` for each pair. Factors are aligned."""
    scores = np.empty(len(users), np.float32)
    threads.each(
        lambda part: _score(p, q, user_bias, item_bias, users[part], items[part], scores[part]),
        threads.ranges(len(users), 100 + 4 * p.shape[1]),
    )
    return scores


@kernel
def _score(
    p: Floats,
    q: Floats,
    user_bias: Floats,
    item_bias: Floats,
    users: Indices,
    items: Indices,
    scores: Floats,
) -> None:
    width = p.shape[1]
    for pair in range(len(users)):
        if pair + _AHEAD < len(users):
            fetch(p, users[pair + _AHEAD], width)
            fetch(q, items[pair + _AHEAD], width)
        u, i = users[pair], items[pair]
        scores[pair] = user_bias[u] + item_bias[i] + dot(p, u, q, i, width)
