"""Choosing each query's candidates, and scoring them through sparse item-item matrices.

Every item that a query touches gets the next row of a small table, which has four lanes for each
matrix. One pass over the history fills the table. One pass over the table finds the best rows of
every lane that proposes candidates.
"""

from typing import NamedTuple, Self

import numpy as np

from penchant.kernels.arrays import LINE, Floats, Indices, Mask, Offsets, aligned
from penchant.kernels.compiler import helper, inline, kernel
from penchant.kernels.heap import replace_worst, sort_heap, worse
from penchant.kernels.rowwise import add_scaled, clear, dot, fetch
from penchant.kernels.sequences import Sequences
from penchant.kernels.simd import load, lowest_bit, reaching, store

LANES = 4
MOST_LINKS = 8  # tuples of matrices are padded to this length, so that they compile once
QUERY_FEATURES = 7
LONGEST = 1024  # the most events of a history that are read

# The columns of a table of lanes, which has a row for each lane.
DECAY, HALF_AGE, EVENT_TYPE, PROPOSALS = range(4)
DISLIKES = -2  # as a lane's event type: the events of negative gain, which no other lane reads
_NEGLIGIBLE = np.float32(0.01)  # beside the newest event's weight
_LEAST = np.float32(1e-30)


class Links(NamedTuple):
    """Item-item matrices. One with no `indptr` is the identity."""

    indptr: tuple[Offsets, ...]
    indices: tuple[Indices, ...]
    data: tuple[Floats, ...]
    reach: Offsets
    """How many of the newest events each is applied to. It has an entry for each real matrix."""
    lanes: Floats


class Workspace(NamedTuple):
    """Scratch for one thread. Kernels leave `slots`, `table` and `chosen` as zeros."""

    slots: Indices
    """Each item's row of the table, or 0."""
    touched: Indices
    """Each row's item."""
    chosen: Mask
    table: Floats
    weights: Floats
    floors: Floats
    best: Indices
    best_values: Floats

    @classmethod
    def of(cls, rows: int, lanes: Floats) -> Self:
        """For up to `rows` distinct items or tags. Only the rows in use take up memory."""
        heaps = max(len(lanes), 1), max(int(lanes[:, PROPOSALS].max(initial=0)), 1)
        return cls(
            *(np.zeros(rows + 2, np.int32), np.zeros(rows + 2, np.int32)),
            *(np.zeros(rows + 2, np.bool_), aligned(rows + 2, max(len(lanes), 1))),
            *(np.empty((LONGEST, LANES), np.float32), aligned(1, max(len(lanes), 1))),
            *(np.empty(heaps, np.int32), np.empty(heaps, np.float32)),
        )


@helper
def weigh_history(
    history: Sequences, query: int, reach: int, lanes: Floats, first: int, weights: Floats
) -> int:
    """Write each event's weight in four lanes. Gives how many events have any.

    A weight is `gain * decay ** steps / (1 + age / half_age) ** 2`, over the root of the sum of
    `decay ** steps`. Events past that count have a negligible weight in every lane.
    """
    start, used = history.indptr[query], 0
    size = min(history.indptr[query + 1] - start, reach)
    for lane in range(LANES):
        decay, half_age = lanes[first + lane, DECAY], lanes[first + lane, HALF_AGE]
        wanted = np.int32(lanes[first + lane, EVENT_TYPE])
        power, total, step = np.float32(decay >= 0), np.float32(0), 0
        for k in range(size):
            if history.steps[start + k] != step:
                power, step = power * decay, step + 1
            if power < _NEGLIGIBLE:
                weights[k, lane] = 0
                continue
            gain, slowing = history.gains[start + k], 1 + history.ages[start + k] / half_age
            if wanted >= 0:
                gain = np.float32((history.types[start + k] == wanted) & (gain >= 0))
            gain = max(-gain if wanted == DISLIKES else gain, np.float32(0))
            weights[k, lane] = gain * power / (slowing * slowing)
            total, used = total + power * (history.gains[start + k] >= 0), max(used, k + 1)
        scale = np.float32(1) / np.sqrt(max(total, np.float32(1)))
        for k in range(size):
            weights[k, lane] *= scale
    return used


@inline
def _slot_of(item: int, size: int, slots: Indices, touched: Indices) -> tuple[int, int]:
    """The item's row, which is the next one if it is new, and the number of rows now in use."""
    slot = int(slots[np.uint32(item)])
    is_new = slot == 0
    slot = size if is_new else slot
    slots[np.uint32(item)], touched[np.uint64(size)] = slot, item
    return slot, size + is_new


@inline
def _add_row(
    indices: Indices,
    data: Floats,
    start: int,
    stop: int,
    event: int,
    column: int,
    size: int,
    work: Workspace,
) -> int:
    """Add a sparse row, times an event's weights, to four lanes of the table."""
    slots, touched, table = work.slots, work.touched, work.table
    weights = load(work.weights, (event, 0), LANES)
    for cell in range(np.uint64(start), np.uint64(stop)):
        slot, size = _slot_of(indices[cell], size, slots, touched)
        store(table, (slot, column), load(table, (slot, column), LANES) + data[cell] * weights)
    return size


@inline
def _add_known_row(
    indices: Indices, data: Floats, start: int, stop: int, event: int, column: int, work: Workspace
) -> None:
    """`_add_row` where every item has a row already, at a third of the cost."""
    slots, table, weights = work.slots, work.table, load(work.weights, (event, 0), LANES)
    for cell in range(np.uint64(start), np.uint64(stop)):
        slot = np.uint32(slots[np.uint32(indices[cell])])
        store(table, (slot, column), load(table, (slot, column), LANES) + data[cell] * weights)


@helper
def _release(size: int, work: Workspace) -> None:
    for slot in range(1, size):
        work.slots[work.touched[slot]], work.chosen[slot] = 0, False
        clear(work.table, slot, work.table.shape[1])


@helper
def _propagate(history: Sequences, query: int, links: Links, size: int, work: Workspace) -> int:
    for link in range(len(links.reach)):
        indptr, indices, data = links.indptr[link], links.indices[link], links.data[link]
        start, column = history.indptr[query], LANES * link
        used = weigh_history(history, query, links.reach[link], links.lanes, column, work.weights)
        n_items = len(indptr) - 1
        if size <= n_items and used * len(indices) > n_items * n_items:  # most will be touched
            for other in range(n_items):
                size = _slot_of(other, size, work.slots, work.touched)[1]
        for k in range(used):
            item = history.items[start + k]
            if len(indptr) and size > n_items:
                _add_known_row(indices, data, indptr[item], indptr[item + 1], k, column, work)
            elif len(indptr):
                size = _add_row(
                    indices, data, indptr[item], indptr[item + 1], k, column, size, work
                )
            else:
                slot, size = _slot_of(item, size, work.slots, work.touched)
                for lane in range(LANES):
                    work.table[slot, column + lane] += work.weights[k, lane]
    return size


@helper
def _find_best(first: int, size: int, excluded: Mask, lanes: Floats, work: Workspace) -> None:
    """Fill each lane's heap with its best rows, of those from `first` on."""
    table, floors, best, values = work.table, work.floors, work.best, work.best_values
    for lane in range(floors.shape[1]):
        floors[0, lane] = _LEAST if lane < len(lanes) and lanes[lane, PROPOSALS] else np.inf
    for lane in range(len(lanes)):
        for k in range(int(lanes[lane, PROPOSALS])):
            best[lane, k], values[lane, k] = 0, 0
    for slot in range(first, size):
        for column in range(0, table.shape[1], LINE):
            hits = reaching(load(table, (slot, column), LINE), load(floors, (0, column), LINE))
            if hits and len(excluded) and excluded[work.touched[slot]]:
                break
            while hits:
                lane = column + int(np.int64(lowest_bit(hits)))
                hits &= hits - 1
                replace_worst(
                    best,
                    values,
                    lane,
                    int(lanes[lane, PROPOSALS]),
                    np.int32(slot),
                    table[slot, lane],
                )
                floors[0, lane] = max(values[lane, 0] * np.float32(1.000001), _LEAST)


@helper
def _describe(history: Sequences, query: int, known: bool, size: int, work: Workspace) -> int:
    """Write the query's own features to the first column of `work.weights`.

    They are 1; whether it is a visitor; and its history's numbers of events and of steps, the ages
    of its two ends, and its share of repeats. Dislikes do not count.
    """
    start, stop, out = history.indptr[query], history.indptr[query + 1], work.weights
    for k in range(QUERY_FEATURES):
        out[k, 0] = 0
    count = repeats = 0
    for event in range(start, stop):
        slot, size = _slot_of(history.items[event], size, work.slots, work.touched)
        if history.gains[event] >= 0:
            out[4, 0] = out[4, 0] if count else history.ages[event]
            out[3, 0], out[5, 0] = history.steps[event] + 1, history.ages[event]
            count, repeats, work.chosen[slot] = count + 1, repeats + work.chosen[slot], True
    for event in range(start, stop):
        work.chosen[work.slots[history.items[event]]] = False
    out[0, 0], out[1, 0], out[2, 0], out[6, 0] = 1, not known, count, repeats / max(count, 1)
    return size


@kernel
def propose(
    history: Sequences,
    known: bool,
    links: Links,
    blocked_indptr: Offsets,
    blocked: Indices,
    excluded: Mask,
    given_indptr: Offsets,
    given: Indices,
    shortlists: Indices,
    quotas: Offsets,
    item_values: Floats,
    work: Workspace,
    indptr: Offsets,
    items: Indices,
    features: Floats,
) -> None:
    """Write each query's candidates to `indptr` and `items`, and their first features.

    They are the given items but -1, in their order. Unless `quotas` is empty, the best items of
    the lanes and the first `quotas` of the `shortlists` follow, but for blocked and excluded ones.
    A row of features holds the lanes, the item's values, the query's own features, and zeros.
    """
    count, lanes = 0, len(links.lanes)
    for query in range(len(indptr) - 1):
        size, indptr[query] = 1, count
        for cell in range(blocked_indptr[query], blocked_indptr[query + 1]):
            size = _slot_of(blocked[cell], size, work.slots, work.touched)[1]
        first_allowed, size = size, _propagate(history, query, links, size, work)
        size = _describe(history, query, known, size, work)
        if len(quotas):
            _find_best(first_allowed, size, excluded, links.lanes, work)
        for cell in range(given_indptr[query], given_indptr[query + 1]):
            if given[cell] >= 0:
                slot, size = _slot_of(given[cell], size, work.slots, work.touched)
                work.chosen[slot], items[count], count = True, given[cell], count + 1
        for lane in range(lanes if len(quotas) else 0):
            for k in range(int(links.lanes[lane, PROPOSALS])):
                slot = work.best[lane, k]
                if slot and not work.chosen[slot]:
                    work.chosen[slot], items[count], count = True, work.touched[slot], count + 1
        for shortlist in range(len(quotas)):
            taken = 0
            for k in range(shortlists.shape[1]):
                item = shortlists[shortlist, k]
                if taken == quotas[shortlist] or item < 0:
                    break
                slot, size = _slot_of(item, size, work.slots, work.touched)
                if slot >= first_allowed and not (len(excluded) and excluded[item]):
                    taken += 1
                    if not work.chosen[slot]:
                        work.chosen[slot], items[count], count = True, item, count + 1
        for row in range(indptr[query], count):
            clear(features, row, features.shape[1])
            for k in range(0, lanes, LANES):
                store(features, (row, k), load(work.table, (work.slots[items[row]], k), LANES))
            for k in range(item_values.shape[1]):
                features[row, lanes + k] = item_values[items[row], k]
            for k in range(QUERY_FEATURES):
                features[row, lanes + item_values.shape[1] + k] = work.weights[k, 0]
        _release(size, work)
    indptr[-1] = count


@kernel
def score_by_vectors(
    history: Sequences,
    lanes: Floats,
    users: Floats,
    vectors: Floats,
    indptr: Offsets,
    items: Indices,
    features: Floats,
    column: int,
    weights: Floats,
    sums: Floats,
) -> None:
    """Write each candidate's product with its query's row of `users`, from `column` on.

    Then, for each row of `sums`, its product with the history's vectors, summed by a lane.
    """
    width = vectors.shape[1]
    for query in range(len(indptr) - 1):
        used = (
            weigh_history(history, query, LONGEST, lanes, np.int64(0), weights) if len(sums) else 0
        )
        for lane in range(len(sums)):
            clear(sums, lane, width)
            for k in range(used):
                if weights[k, lane]:
                    item = history.items[history.indptr[query] + k]
                    add_scaled(sums, lane, weights[k, lane], vectors, item, width)
        for row in range(indptr[query], indptr[query + 1]):
            fetch(vectors, items[min(row + 4, indptr[-1] - 1)], min(width, 128))
            features[row, column] = dot(users, query, vectors, items[row], width)
            for lane in range(len(sums)):
                features[row, column + 1 + lane] = dot(sums, lane, vectors, items[row], width)


@kernel
def score_by_tags(
    history: Sequences,
    lanes: Floats,
    reach: int,
    tag_indptr: Offsets,
    tags: Indices,
    data: Floats,
    indptr: Offsets,
    items: Indices,
    features: Floats,
    column: int,
    work: Workspace,
) -> None:
    """Write four lanes of each candidate's sparse product with the sum of the history's rows."""
    for query in range(len(indptr) - 1):
        size = 1
        for k in range(weigh_history(history, query, reach, lanes, np.int64(0), work.weights)):
            item = history.items[history.indptr[query] + k]
            size = _add_row(tags, data, tag_indptr[item], tag_indptr[item + 1], k, 0, size, work)
        for row in range(indptr[query], indptr[query + 1]):
            total = load(work.table, (0, 0), LANES)
            for cell in range(
                np.uint64(tag_indptr[items[row]]), np.uint64(tag_indptr[items[row] + 1])
            ):
                total = total + data[cell] * load(
                    work.table, (work.slots[np.uint32(tags[cell])], 0), LANES
                )
            store(features, (row, column), total)
        _release(size, work)


@kernel
def keep_best(
    indptr: Offsets, items: Indices, scores: Floats, found: Indices, best: Floats
) -> None:
    """Write each query's best candidates in order, padded with -1. Ties go to the first item."""
    n = found.shape[1]
    for query in range(len(found)):
        for k in range(n):
            found[query, k], best[query, k] = -1, -np.inf
        for row in range(indptr[query], indptr[query + 1]):
            if worse(best[query, 0], found[query, 0], scores[row], items[row]):
                replace_worst(found, best, query, n, items[row], scores[row])
        sort_heap(found, best, query)
