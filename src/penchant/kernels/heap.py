"""A bounded heap of items and scores in one row of two matrices, with its worst at the root."""

import numpy as np

from penchant.kernels.arrays import Floats, Indices
from penchant.kernels.compiler import helper, inline


@inline
def worse(score: np.float32, item: int, other_score: np.float32, other_item: int) -> bool:
    """Whether the first comes after the second in a list. Ties go to the lower index."""
    return bool((score < other_score) | ((score == other_score) & (item > other_item)))


@inline
def sort_heap(found: Indices, scores: Floats, query: int) -> None:
    """Heapsort a query's row, so that its best item is first."""
    for end in range(found.shape[1] - 1, 0, -1):
        item, score = found[query, end], scores[query, end]
        found[query, end], scores[query, end] = found[query, 0], scores[query, 0]
        replace_worst(found, scores, query, end, item, score)


@helper
def replace_worst(
    found: Indices, scores: Floats, query: int, size: int, item: int, score: np.float32
) -> None:
    """Put an item in place of the root of a query's heap, which is its worst."""
    row, node, one = np.uint64(query), np.uint64(0), np.uint64(1)
    while 2 * np.int64(node) + 1 < size:
        child = np.uint64(2 * np.int64(node) + 1)
        other = min(child + one, np.uint64(size - 1))
        if worse(scores[row, other], found[row, other], scores[row, child], found[row, child]):
            child = other
        if not worse(scores[row, child], found[row, child], score, item):
            break
        found[row, node], scores[row, node] = found[row, child], scores[row, child]
        node = child
    found[row, node], scores[row, node] = item, score
