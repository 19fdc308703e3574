"""Masks that cut an event log into a training part and a test part.

Random splits draw pairs, so all the events of a pair fall on one side. Splits in time never
separate events of one moment: of anyone for "time", and of one user (a basket) for "latest".
"""

from collections.abc import Iterator
from numbers import Integral

import numpy as np

from penchant.data.events import Events
from penchant.data.ratings import By
from penchant.kernels.arrays import Mask, Offsets


def default_by(events: Events) -> By:
    """The split that is nearest to real use: "time" with a clock, "latest" with an order."""
    if events.times is None or not len(events) or events.times.min() == events.times.max():
        return "random"
    return "time" if events.has_clock else "latest"


def holdout(events: Events, test: float, by: By, rng: np.random.Generator) -> Mask:
    """Marks the test events. There may be none, and the splits in time need `events.times`.

    `test` is a share, or if an integer a number: of pairs for "random", of each user's pairs for
    "user", of events for "time", and of each user's steps for "latest".
    """
    is_count = isinstance(test, Integral)
    if by == "time":
        assert events.times is not None
        wanted = min(test, len(events)) if is_count else test * len(events)
        return events.times >= _nearest_cut(events.times, len(events) - wanted)
    ranks, sizes = step_ranks(events) if by == "latest" else _pair_ranks(events, by, rng)
    held = np.full_like(sizes, min(test, len(events))) if is_count else np.floor(sizes * test + 0.5)
    is_test: Mask = ranks >= sizes - (held if by == "random" else np.minimum(held, sizes - 1))
    return is_test if by == "latest" else _by_event(events, is_test)


def fold_masks(
    events: Events, k: int, by: By, rng: np.random.Generator
) -> Iterator[tuple[Mask, Mask]]:
    """The training and the test events of each of `k` folds.

    Random folds test every pair once. Folds in time have an expanding window: there are `k + 1`
    periods, and each but the first is tested after training on those before it.
    """
    if by in ("random", "user"):
        ranks = _pair_ranks(events, by, rng)[0]
        if by == "user":  # each user starts at the fold where the last ended, to even their sizes
            ranks = ranks + events.pairs.indptr[events.pairs.row_indices()]
        folds = _by_event(events, ranks % k)
        return ((folds != fold, folds == fold) for fold in range(k))
    periods = _time_periods(events, k + 1) if by == "time" else _step_periods(events, k + 1)
    return ((periods < fold, periods == fold) for fold in range(1, k + 1))


def step_ranks(events: Events) -> tuple[Offsets, Offsets]:
    """For each event, the number of its user's steps before it, and of that user's steps in all."""
    assert events.times is not None
    order, users = events.chronological(), events.cells.row_indices()
    times, starts_step = events.times[order], np.ones(len(events), np.bool_)
    starts_step[1:] = (times[1:] != times[:-1]) | (users[1:] != users[:-1])
    steps_so_far = np.append(0, np.cumsum(starts_step))
    firsts = steps_so_far[events.cells.indptr]
    ranks = np.empty(len(events), np.int64)
    ranks[order] = steps_so_far[1:] - 1 - firsts[users]
    return ranks, np.diff(firsts)[users]


def _nearest_cut(times: Offsets, before: float) -> int:
    """The time with the nearest to this many events before it, and at least one."""
    position = min(int(before), len(times) - 1)
    moment = int(np.partition(times, position)[position])
    later, earlier = times[times > moment], np.count_nonzero(times < moment)
    if earlier and (not len(later) or before - earlier <= len(times) - len(later) - before):
        return moment
    return int(later.min()) if len(later) else moment + 1


def _time_periods(events: Events, count: int) -> Offsets:
    """Each event's period. They are of about equal size, and none is empty if that can be."""
    assert events.times is not None
    moments, sizes = np.unique(events.times, return_counts=True)
    middles, steps = np.cumsum(sizes) - sizes / 2, np.arange(1, count)
    cuts = np.searchsorted(middles, steps * len(events) / count)
    cuts = np.maximum.accumulate(np.clip(cuts - steps, 0, max(0, len(moments) - count))) + steps
    return np.searchsorted(moments[cuts[cuts < len(moments)]], events.times, side="right")


def _step_periods(events: Events, count: int) -> Offsets:
    """Each event's period in its user's history. A user's oldest step is always in the first."""
    ranks, sizes = step_ranks(events)
    return np.where(ranks == 0, 0, ((ranks + 1) * count - 1) // sizes)


def _pair_ranks(events: Events, by: By, rng: np.random.Generator) -> tuple[Offsets, Offsets]:
    """Each pair's random rank in its group, and the group's size: a user's pairs, or all."""
    ranks = rng.permutation(events.pair_count)
    if by == "random":
        return ranks, np.array([len(ranks)])
    pairs, positions = events.pairs, np.empty_like(ranks)
    users = pairs.row_indices()
    positions[np.argsort(users.astype(np.int64) * len(ranks) + ranks)] = np.arange(len(ranks))
    return positions - pairs.indptr[users], pairs.counts[users]


def _by_event(events: Events, of_pairs: np.ndarray) -> np.ndarray:
    """A value of each pair, repeated for each of its events."""
    if events.superseded is None:
        return of_pairs
    return np.repeat(of_pairs, np.diff(np.flatnonzero(~events.superseded), prepend=-1))
