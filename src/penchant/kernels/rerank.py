"""Greedy selection of a list from its candidates, under caps and for diversity.

Each place goes to the candidate with the highest `score - penalty * its largest cosine with an item
already chosen`, which is maximal marginal relevance (Carbonell and Goldstein, 1998). That value
only falls as the list grows, so cosines are computed only for candidates that could still win.
"""

from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Floats, Indices, Mask, Offsets
from penchant.kernels.compiler import inline, kernel
from penchant.kernels.rowwise import dot


class Caps(NamedTuple):
    """The groups that each item is in, as CSR arrays, and the most items of each in a list."""

    indptr: Offsets
    groups: Indices
    limits: Indices

    def full(self, listed: Indices) -> Offsets:
        """The groups that have reached their limit in one list, which may be padded with -1."""
        return np.flatnonzero(self._used(listed) >= self.limits)

    def blocked(self, listed: Indices) -> Mask:
        """The items that one list has no room for."""
        marks = np.empty(len(self.indptr) - 1, np.bool_)
        _block(*self, self._used(listed), marks)
        return marks

    def _used(self, listed: Indices) -> Indices:
        used = np.zeros(len(self.limits), np.int32)
        _tally(self.indptr, self.groups, listed, used)
        return used


def extend_lists(
    lists: tuple[Indices, Floats],
    candidates: tuple[Indices, Floats],
    floors: Floats,
    caps: Caps,
    vectors: tuple[Floats, Indices],
    penalty: float,
) -> int:
    """Fill the lists' free places, marked -1, and count the lists that their floor stopped.

    A candidate that is taken, or can no longer be, becomes -1. One that scores below its row's
    floor must wait, as better items may lie outside the candidates. `vectors` are aligned units,
    and the row among them of each item.
    """
    width = candidates[0].shape[1]
    order = np.negative(candidates[1]).argsort(1, "stable")
    scratch = np.zeros(len(caps.limits), "i"), np.empty(width, "i"), np.empty(width, "f")
    return _extend(*lists, *candidates, order, floors, *caps, *vectors, penalty, *scratch)


def appended(
    lists: tuple[Indices, Floats], also: Indices, scores: Floats, blocked: tuple[Offsets, Indices]
) -> tuple[Indices, Floats]:
    """The lists with a column for each of the ascending `also`: -1 where its row has it blocked."""
    shape = len(scores), lists[0].shape[1] + len(also)
    wider = np.empty(shape, np.int32), np.empty(shape, np.float32)
    _append(*lists, also, scores, *blocked, *wider)
    return wider


@kernel
def _append(
    items: Indices,
    scores: Floats,
    also: Indices,
    also_scores: Floats,
    indptr: Offsets,
    blocked: Indices,
    new_items: Indices,
    new_scores: Floats,
) -> None:
    n = items.shape[1]
    for row in range(len(items)):
        for k in range(n):
            new_items[row, k], new_scores[row, k] = items[row, k], scores[row, k]
        cell = indptr[row]
        for k in range(len(also)):
            while cell < indptr[row + 1] and blocked[cell] < also[k]:
                cell += 1
            is_blocked = cell < indptr[row + 1] and blocked[cell] == also[k]
            new_items[row, n + k] = -1 if is_blocked else also[k]
            new_scores[row, n + k] = -np.inf if is_blocked else also_scores[row, k]


@kernel
def take_firsts(indptr: Offsets, scores: Floats, taken: Floats) -> None:
    """Move the first scores of each run to a row of `taken`, and leave -inf in their place."""
    for row in range(len(taken)):
        for k in range(taken.shape[1]):
            taken[row, k], scores[indptr[row] + k] = scores[indptr[row] + k], -np.inf


@kernel
def _extend(
    items: Indices,
    scores: Floats,
    pool: Indices,
    pool_scores: Floats,
    order: Offsets,
    floors: Floats,
    indptr: Offsets,
    groups: Indices,
    limits: Indices,
    vectors: Floats,
    vector_rows: Indices,
    penalty: float,
    used: Indices,
    compared: Indices,
    closest: Floats,
) -> int:
    unfinished = 0
    for row in range(len(items)):
        for at in range(pool.shape[1]):
            compared[at], closest[at] = 0, 0
        size, first = 0, 0
        while size < items.shape[1]:
            if items[row, size] < 0:
                while first < pool.shape[1] and pool[row, order[row, first]] < 0:
                    first += 1
                best, best_value = -1, 0.0
                for rank in range(first, pool.shape[1]):
                    at = order[row, rank]
                    item, score = pool[row, at], pool_scores[row, at]
                    if score < floors[row] or (best >= 0 and score <= best_value):
                        break
                    if item < 0 or _is_blocked(indptr, groups, limits, used, item):
                        pool[row, at] = -1
                        continue
                    while penalty > 0 and compared[at] < size:
                        if best >= 0 and score - penalty * closest[at] <= best_value:
                            break
                        own, other = vector_rows[item], vector_rows[items[row, compared[at]]]
                        cosine = dot(vectors, own, vectors, other, vectors.shape[1])
                        closest[at] = max(closest[at], cosine)
                        compared[at] += 1
                    if best < 0 or score - penalty * closest[at] > best_value:
                        best, best_value = at, score - penalty * closest[at]
                if best < 0:
                    unfinished += floors[row] > -np.inf
                    break
                items[row, size], scores[row, size] = pool[row, best], pool_scores[row, best]
                pool[row, best] = -1
            _count(indptr, groups, used, items[row, size], 1)
            size += 1
        for place in range(size):
            _count(indptr, groups, used, items[row, place], -1)
    return unfinished


@kernel
def _tally(indptr: Offsets, groups: Indices, listed: Indices, used: Indices) -> None:
    for place in range(len(listed)):
        if listed[place] >= 0:
            _count(indptr, groups, used, listed[place], 1)


@kernel
def _block(indptr: Offsets, groups: Indices, limits: Indices, used: Indices, marks: Mask) -> None:
    for item in range(len(marks)):
        marks[item] = _is_blocked(indptr, groups, limits, used, item)


@inline
def _count(indptr: Offsets, groups: Indices, used: Indices, item: int, change: int) -> None:
    for cell in range(indptr[item], indptr[item + 1]):
        used[groups[cell]] += change


@inline
def _is_blocked(
    indptr: Offsets, groups: Indices, limits: Indices, used: Indices, item: int
) -> bool:
    blocked = False
    for cell in range(indptr[item], indptr[item + 1]):
        blocked |= used[groups[cell]] >= limits[groups[cell]]
    return blocked
