"""Putting new events into a log, so that it is what sorting all the events at once would give.

All of it costs in proportion to the new events, apart from one copy of the log.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.data.events import TICKS, Events
from penchant.kernels.arrays import Mask, Offsets
from penchant.kernels.runs import spliced
from penchant.kernels.sparse import CSR
from penchant.kernels.weights import unit_weight


def distinct_pairs(log: Events) -> CSR:
    """A cell for each pair that has events. Its value is that of the pair's last event."""
    return log.latest().cells


def spans(log: Events, pairs: CSR) -> tuple[Offsets, Offsets]:
    """Where the events of each pair start and stop in a log, or would if it had any."""
    users = pairs.row_indices()
    return log.cells.search(users, pairs.indices)[0], log.cells.search(users, pairs.indices + 1)[0]


def positions_in(starts: Offsets, stops: Offsets) -> Offsets:
    """Every position in these spans."""
    lengths = stops - starts
    return np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


def at(log: Events, positions: Offsets) -> Events:
    """The events at ascending positions, with the same users and items."""
    cells, indptr = log.cells, np.searchsorted(positions, log.cells.indptr)
    columns = {name: column[positions] for name, column in log.columns().items()}
    chosen = CSR(indptr, cells.indices[positions], cells.data[positions], cells.n_columns)
    return replace(log, cells=chosen, **columns)


def of_pairs(log: Events, pairs: CSR) -> Events:
    """The events of these pairs."""
    return at(log, positions_in(*spans(log, pairs)))


def in_pairs(log: Events, pairs: CSR) -> Mask:
    """Marks the events of these pairs."""
    return pairs.search(log.cells.row_indices(), log.cells.indices)[1]


def with_pairs_replaced(log: Events, pairs: CSR, events: Events) -> Events:
    """The log in which these pairs have only `events`, which have its columns."""
    starts, stops = spans(log, pairs)
    cuts = np.append(spans(events, pairs)[0], len(events))

    def splice(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
        return spliced(old, starts, stops, new, cuts)

    removed = np.append(0, np.cumsum(stops - starts))[pairs.indptr]
    old, new = log.cells, events.cells
    cells = splice(old.indices, new.indices), splice(old.data, new.data)
    columns: Any = {name: splice(it, getattr(events, name)) for name, it in log.columns().items()}
    indptr = old.indptr - removed + new.indptr
    return replace(log, cells=CSR(indptr, *cells, old.n_columns), **columns)


def with_weights_if(log: Events, other: Events) -> Events:
    """The log with a weight of 1 for each event, if only the other log has weights."""
    if log.weights is not None or other.weights is None:
        return log
    return replace(log, weights=np.ones(len(log), np.float32))


def following(events: Events, log: Events, comparable: bool) -> Events:
    """New events with the columns of a log that has the same rows, and with their own weights.

    Unless their times are `comparable` with the log's, they come after their user's events in it.
    """
    times = None
    if log.times is not None:
        times = events.times if comparable else _times_after(events, log, log.times)
    weights = events.weights
    if weights is None and log.weights is not None:
        weights = np.full(len(events), unit_weight(log.weights), np.float32)
    return replace(log, cells=events.cells, times=times, weights=weights, types=events.types)


def _times_after(events: Events, log: Events, held: Offsets) -> Offsets:
    own = np.zeros(len(events), np.int64) if events.times is None else events.times
    steps = np.unique(own, return_inverse=True)[1]
    if log.has_clock or not len(events):
        return np.asarray((held.max() if len(held) else 0) + 1 + steps)
    users = np.flatnonzero(events.cells.counts)
    firsts, lengths = events.cells.indptr[users], events.cells.counts[users]
    steps -= np.repeat(np.minimum.reduceat(steps, firsts), lengths)
    last = _by_user(log.take(users), np.maximum)
    return np.asarray(np.repeat(last, lengths) + (1 + steps) * TICKS)


def _by_user(log: Events, extreme: np.ufunc) -> Offsets:
    """The first or the last time of each user, or 0 for one with no events."""
    found, has_events = np.zeros(log.shape[0], np.int64), log.cells.counts > 0
    found[has_events] = extreme.reduceat(_times(log), log.cells.indptr[:-1][has_events])
    return found


def are_new(events: Events, held: Events) -> Mask:
    """Marks the timed events that would add something to `held`.

    A rating does unless a later one is held. Other events are matched one to one with held events
    of the same pair, time, type and value, so a third of two equal ones is new.
    """
    if events.kind == "counts":
        return _unmatched(events, held)
    starts, stops = spans(held, events.cells)
    latest = np.append(0, _times(held))[stops]
    return np.asarray((starts == stops) | (_times(events) >= latest))


def restarts(events: Events, log: Events) -> bool:
    """Whether an order, such as a column of positions, starts again instead of going on.

    It does if most returning users start at their old first step and put other events at steps
    that are taken. Users whose events share steps may just be adding to a basket.
    """
    users = np.flatnonzero((events.cells.counts > 0) & (log.cells.counts > 0))
    if not len(users):
        return False
    sent, held = events.take(users), log.take(users)
    other = sent.where(_unmatched(sent, held))
    owners = np.append(held.cells.row_indices(), other.cells.row_indices())
    steps = _groups([owners, np.append(_times(held), _times(other))])
    sizes = np.bincount(steps[: len(held)], minlength=len(steps))[steps]
    collides = np.bincount(owners[len(held) :], sizes[len(held) :], len(users)) > 0
    has_baskets = np.bincount(owners, sizes > 1, len(users)) > 0
    same_start = _by_user(sent, np.minimum) == _by_user(held, np.minimum)
    return bool(np.mean(collides & same_start & ~has_baskets) > 0.5)


def _unmatched(events: Events, held: Events) -> Mask:
    shared = np.flatnonzero(in_pairs(events, held.cells))

    def keys(log: Events) -> list[NDArray[Any]]:
        types = [] if events.types is None or log.types is None else [log.types]
        return [log.cells.row_indices(), log.cells.indices, log.cells.data, _times(log), *types]

    columns = zip(keys(held), keys(at(events, shared)), strict=False)
    groups = _groups([np.append(*pair) for pair in columns])
    sizes, own = np.bincount(groups[: len(held)], minlength=len(groups)), groups[len(held) :]
    order = np.argsort(own, kind="stable")
    earlier_equals = np.arange(len(own)) - np.searchsorted(own[order], own[order])
    unmatched = np.ones(len(events), np.bool_)
    unmatched[shared[order]] = earlier_equals >= sizes[own[order]]
    return unmatched


def _groups(columns: list[NDArray[Any]]) -> Offsets:
    """A number for each row of some columns, which only equal rows share."""
    order = np.lexsort(columns[::-1])
    differs = np.any([column[order][1:] != column[order][:-1] for column in columns], axis=0)
    groups = np.zeros(len(order), np.int64)
    groups[order[1:]] = np.cumsum(differs)
    return groups


def _times(log: Events) -> Offsets:
    return np.zeros(len(log), np.int64) if log.times is None else log.times
