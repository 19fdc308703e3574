"""Ranking metrics of top-n lists with binary relevance, user by user, as trec_eval defines them."""

from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, Indices, Offsets
from penchant.kernels.sparse import CSR


class ListQuality(NamedTuple):
    """One number for each user."""

    ndcg: Doubles
    recall: Doubles
    precision: Doubles
    map: Doubles
    mrr: Doubles
    hit_rate: Doubles


def well_liked(ratings: Floats) -> float:
    """The rating at which the top third begins, and above the lowest: 4 of MovieLens's 5 stars."""
    third, lowest = np.quantile(ratings, 2 / 3, method="lower"), ratings.min()
    if third == lowest < ratings.max():
        third = ratings[ratings > lowest].min()
    return float(str(third))


def list_quality(found: Indices, relevant: CSR, totals: Offsets, n: int) -> ListQuality:
    """Score lists of up to `n` items, padded with -1, against each user's row of relevant items.

    `totals` is each user's number of relevant items, at least 1. It may also count some that
    `relevant` lacks, which are misses.
    """
    owners = np.repeat(np.arange(len(found), dtype=np.int32), found.shape[1])
    hits = np.flatnonzero(relevant.search(owners, found.ravel())[1])
    users, places = np.divmod(hits, max(1, found.shape[1]))
    counts = np.bincount(users, minlength=len(found))
    hits_so_far = np.arange(1, len(users) + 1) - (np.cumsum(counts) - counts)[users]
    discounts = 1 / np.log2(np.arange(n) + 2)
    dcg, precisions, reciprocal_rank = (
        np.bincount(users, terms, len(found)).astype(np.float64)
        for terms in (
            discounts[places],
            hits_so_far / (places + 1),
            (hits_so_far == 1) / (places + 1),
        )
    )
    return ListQuality(
        ndcg=dcg / np.cumsum(discounts)[np.minimum(totals, n) - 1],
        recall=counts / totals,
        precision=counts / n,
        map=precisions / totals,
        mrr=reciprocal_rank,
        hit_rate=(counts > 0).astype(np.float64),
    )
