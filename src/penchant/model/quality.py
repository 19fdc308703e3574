"""Ranking metrics of top-n lists, user by user."""

from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Doubles, Indices, Offsets
from penchant.kernels.sparse import CSR


class ListQuality(NamedTuple):
    """One number for each user."""

    ndcg: Doubles
    recall: Doubles
    precision: Doubles


def list_quality(found: Indices, relevant: CSR, totals: Offsets, n: int) -> ListQuality:
    """Score lists of up to `n` items, padded with -1, against each user's row of relevant items.

    `totals` is each user's number of relevant items, at least 1. It also counts those that the
    model does not know, which are misses.
    """
    owners = np.repeat(np.arange(len(found), dtype=np.int32), found.shape[1])
    hits = relevant.search(owners, found.ravel())[1].reshape(found.shape)
    gains = 1 / np.log2(np.arange(n) + 2)
    best = np.cumsum(gains)[np.minimum(totals, n) - 1]
    count = hits.sum(axis=1)
    return ListQuality(hits @ gains[: found.shape[1]] / best, count / totals, count / n)
