"""Kernels of evaluation: top lists by sums over a sparse item graph, and their items' cosines."""

from typing import Literal

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, Indices, Offsets
from penchant.kernels.compiler import kernel
from penchant.kernels.heap import replace_worst, sort_heap, worse
from penchant.kernels.sparse import CSR

_SEEN, _SCORED = 1, 2  # bits of an item's mark
_STEP_COST = 100  # a scattered addition takes about as long as this many multiply-adds


def top_sums(
    weights: CSR, links: CSR, seen: CSR, order: Indices, n: int, repeats: bool | Literal["only"]
) -> tuple[Indices, Floats]:
    """The `n` best columns of each row of `weights @ links`, padded with -1, and their sums.

    `order` is a permutation of the columns. It breaks ties, and fills a list in which too few
    have a sum; those get minus infinity. `repeats` says whether the row's `seen` columns may, or
    must, be listed.
    """
    found, scores = np.empty((len(seen), n), np.int32), np.empty((len(seen), n), np.float32)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))

    def select(rows: slice) -> None:
        _top_sums(
            *(weights.indptr, weights.indices, weights.data),
            *(links.indptr, links.indices, links.data, seen.indptr, seen.indices),
            *(order, ranks, bool(repeats), repeats == "only", rows.start, rows.stop, found, scores),
            np.zeros(len(order), np.float32),
            np.zeros(len(order), np.uint8),
            np.empty(len(order) + 1, np.int32),
        )

    fan_out = 1 + len(links.indices) / max(1, len(links))
    threads.each(select, threads.row_ranges(weights.indptr, _STEP_COST * fan_out, _STEP_COST * n))
    return found, scores


def cosine_sums(lists: Indices, by_item: CSR) -> Doubles:
    """For each place of each list, the sum of its item's cosines with those above it.

    An item's vector is its row of `by_item`, taken as zeros and ones. An item out of range has
    the cosine 0 with all others.
    """
    sums = np.zeros(lists.shape)
    threads.each(
        lambda rows: _cosine_sums(
            lists[rows], by_item.indptr, by_item.indices, np.zeros(by_item.n_columns), sums[rows]
        ),
        threads.ranges(len(lists), _STEP_COST * lists.shape[1] * by_item.counts.max(initial=0) / 4),
    )
    return sums


@kernel
def _top_sums(
    indptr: Offsets,
    indices: Indices,
    weights: Floats,
    link_indptr: Offsets,
    link_indices: Indices,
    link_values: Floats,
    seen_indptr: Offsets,
    seen: Indices,
    order: Indices,
    ranks: Indices,
    lists_seen: bool,
    lists_only_seen: bool,
    first: int,
    stop: int,
    found: Indices,
    scores: Floats,
    sums: Floats,
    marks: np.ndarray,
    scored: Indices,
) -> None:
    n = found.shape[1]
    for row in range(first, stop):
        count = 0
        for cell in range(seen_indptr[row], seen_indptr[row + 1]):
            marks[seen[cell]] = _SEEN | _SCORED * lists_only_seen
            scored[count] = seen[cell]
            count += lists_only_seen
        for cell in range(indptr[row], indptr[row + 1]):
            source, weight = indices[cell], weights[cell]
            for link in range(np.uint64(link_indptr[source]), np.uint64(link_indptr[source + 1])):
                item = np.uint32(link_indices[link])
                sums[item] += weight * link_values[link]
                scored[np.uint64(count)] = item  # kept only if new, with no branch to mispredict
                count += marks[item] < _SCORED
                marks[item] |= _SCORED
        for place in range(n):
            found[row, place], scores[row, place] = -1, -np.inf
        size = 0
        for slot in range(count):  # the heap holds ranks in `order`, so that they break its ties
            item = np.uint32(scored[slot])
            score, sums[item] = sums[item], 0
            if lists_seen if marks[item] & _SEEN else not lists_only_seen:
                size += 1
                if score >= scores[row, 0] and worse(
                    scores[row, 0], found[row, 0], score, ranks[item]
                ):
                    replace_worst(found, scores, row, n, ranks[item], score)
        size = min(size, n)
        if size:
            sort_heap(found, scores, row)
        for place in range(size):
            found[row, place] = order[found[row, place]]
        for rank in range(0 if lists_only_seen else len(order)):
            if size == n:
                break
            if marks[order[rank]] <= _SEEN * lists_seen:
                found[row, size] = order[rank]
                size += 1
        for slot in range(count):
            marks[np.uint32(scored[slot])] = 0
        for cell in range(seen_indptr[row], seen_indptr[row + 1]):
            marks[seen[cell]] = 0


@kernel
def _cosine_sums(
    lists: Indices, indptr: Offsets, users: Indices, total: Doubles, sums: Doubles
) -> None:
    """`total` is zeros, and holds the sum of the unit vectors of a list's items so far."""
    for row in range(len(lists)):
        for place in range(lists.shape[1]):
            item = lists[row, place]
            if 0 <= item < len(indptr) - 1 and indptr[item + 1] > indptr[item]:
                entry, product = 1 / np.sqrt(indptr[item + 1] - indptr[item]), 0.0
                for cell in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
                    product += total[np.uint32(users[cell])]
                    total[np.uint32(users[cell])] += entry
                sums[row, place] = product * entry
        for place in range(lists.shape[1]):
            item = lists[row, place]
            if 0 <= item < len(indptr) - 1:
                for cell in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
                    total[np.uint32(users[cell])] = 0
