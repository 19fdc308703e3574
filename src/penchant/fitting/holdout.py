"""The examples that a ranker learns from: histories, and the held-out events that follow them.

Scorers are fitted without the hold-out, because each has memorized its own training events. Most
examples are known users. The rest are visitors, whose events no scorer has seen, cut at a random
place: that is how a model meets a session or a basket. Some show only one item, often a rare one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from penchant.data.events import Events
from penchant.data.ratings import By
from penchant.data.splits import holdout, step_ranks
from penchant.kernels.arrays import Mask, Offsets
from penchant.kernels.sparse import CSR
from penchant.scorers.base import Queries

# More examples take more time and memory, and gain under 1%.
_KNOWN, _VISITORS, _GLIMPSES = 20_000, 10_000, 500
_SHARE = 0.12  # of the events; twice that where few users would have one
_VISITOR_SHARE = 0.08  # of the users
_NEW_ITEM_SHARE = 0.05
_FEW_USERS = 150
_MOST_LAST_STEPS, _MOST_CUTS = 4, 12


class Cases(NamedTuple):
    """Some queries, and a row of the items that each goes on to want."""

    queries: Queries
    labels: CSR
    is_goal: bool = True
    """If not, the labels are lesser events, such as views, of items that are new to the user. Most
    purchases follow a view, so they alone would not teach how to rank all the other items."""


class HoldOut(NamedTuple):
    """A log cut into the events to fit on, and examples from the rest."""

    train: Mask
    cases: list[Cases]


def hold_out(
    log: Events, relevant: Mask, by: By, new_items: bool, rng: np.random.Generator
) -> HoldOut:
    """Cut a log as `by` says. Only `relevant` events are labels.

    With `new_items`, some items are held out whole, unless time already makes some new.
    """
    cutter = _Cutter(log, relevant, rng)
    if by == "time":
        return cutter.by_time()
    withheld = np.zeros(len(log), np.bool_)
    if new_items:
        withheld = (rng.random(log.shape[1]) < _NEW_ITEM_SHARE)[log.cells.indices]
    return cutter.by_latest(withheld) if by == "latest" else cutter.at_random(withheld)


def lesser_events(log: Events) -> Mask:
    """Marks the events whose type speaks for their item, but is not the goal."""
    return log.has_weight(lambda weights: (weights > 0) & (weights < 1))


class _Cutter:
    def __init__(self, log: Events, relevant: Mask, rng: np.random.Generator) -> None:
        self._log, self._relevant, self._rng = log, relevant, rng
        self._users, self._n_users = log.cells.row_indices(), log.shape[0]
        self._lesser, self._item_counts = lesser_events(log), log.cells.column_counts()

    def by_time(self) -> HoldOut:
        for share in _SHARE, 2 * _SHARE:
            held = holdout(self._log, share, "time", self._rng)
            known = self._examples(~held, held, True, _KNOWN)
            if len(known[0].labels) >= _FEW_USERS:
                break
        ranks, sizes = step_ranks(self._log)
        visitors = *self._sessions(held, ranks, sizes, 3), *self._glimpses(held, ranks, 3)
        return HoldOut(~held, [*known, *visitors])

    def by_latest(self, withheld: Mask) -> HoldOut:
        """Where users are few and histories long, each of several last steps is an example."""
        ranks, sizes = step_ranks(self._log)
        visiting = self._some_users(sizes > 1, _VISITOR_SHARE, _VISITORS)
        chosen = self._some_users((sizes > 1) & ~visiting, 1, _KNOWN)
        count = int(
            np.clip(_KNOWN // max(1, len(np.unique(self._users[chosen]))), 1, _MOST_LAST_STEPS)
        )
        depths = np.clip(sizes // 12, 1, count) * chosen
        known = []
        for back in range(1, count + 1):
            held = (ranks == sizes - back) & (back <= depths)
            known += self._examples(ranks < sizes - back, held, True, _KNOWN)
        train = (ranks < sizes - depths) & ~visiting & ~withheld
        visitors = *self._sessions(visiting, ranks, sizes, 1), *self._glimpses(visiting, ranks, 1)
        return HoldOut(train, [*known, *visitors])

    def at_random(self, withheld: Mask) -> HoldOut:
        """With event types, the views of a held-out purchase stay, as they would come before it."""
        log, rng = self._log, self._rng
        several = (log.pairs.counts > 1)[self._users]
        visiting = self._some_users(several, _VISITOR_SHARE / 2, _VISITORS // 4)
        chosen = visiting | self._some_users(several & ~visiting, 1, 2 * _KNOWN)
        if len(set(log.type_weights)) > 1:
            held = holdout(log, 2 * _SHARE, "random", rng) & chosen & self._relevant
            reached = log.where(self._relevant).pairs.search(self._users, log.cells.indices)[1]
            held |= holdout(log, _SHARE / 3, "random", rng) & chosen & self._lesser & ~reached
        else:
            held = holdout(log, _SHARE, "random", rng) & chosen
        rest = ~held & ~withheld
        examples = self._examples(rest, ~rest & ~visiting, True, _KNOWN)
        lengths = log.cells.counts.astype(np.float64)
        for _ in range(self._cuts(visiting, 3)):
            # A visitor shows a few items about as often as many.
            shown = (np.maximum(lengths, 1) ** -rng.random(self._n_users))[self._users]
            history = rest & visiting & (rng.random(len(log)) < 1.5 * shown)
            examples += self._examples(history, ~rest & visiting, False, _VISITORS)
        for _ in range(self._cuts(visiting, 3)):
            history = self._rare_events(visiting & (self._relevant | self._lesser))
            examples += self._examples(history, ~rest & visiting & ~history, False, _GLIMPSES)
        return HoldOut(rest & ~visiting, examples)

    def _sessions(self, held: Mask, ranks: Offsets, sizes: Offsets, ahead: int) -> Iterator[Cases]:
        """Visitors whose history ends just before a held-out step, and their next steps."""
        held = held & (ranks > 0)
        first, steps = np.full(self._n_users, 2**62), np.zeros(self._n_users, np.int64)
        np.minimum.at(first, self._users[held], ranks[held])
        steps[self._users[held]] = sizes[held]
        choices = np.maximum(steps - first, 0)
        shifts, count = self._rng.random(self._n_users), self._cuts(held, _MOST_CUTS)
        for number in range(count):
            # A user's cuts are spread over the held-out steps, and none is taken twice.
            spread = np.minimum(choices, count)
            cuts = first + ((number + shifts) * choices / np.maximum(spread, 1)).astype(np.int64)
            # Half of the visitors show only their last few steps.
            shown = np.where(
                self._rng.random(self._n_users) < 0.5,
                2**61,
                self._rng.geometric(0.2, self._n_users),
            )
            offset = ranks - np.where(number < spread, cuts, 2**62)[self._users]
            history = (offset < 0) & (offset >= -shown[self._users])
            yield from self._examples(history, (offset >= 0) & (offset < ahead), False, _VISITORS)

    def _glimpses(self, held: Mask, ranks: Offsets, ahead: int) -> Iterator[Cases]:
        """Visitors who show one item, or a part of its basket, and want the rest of that basket.

        That is how a model is asked on a product's page, or at the checkout. Where the item was
        taken alone, they want the next steps.
        """
        for shows_more in False, True:
            first, cuts = self._rare_events(held), np.full(self._n_users, 2**62)
            cuts[self._users[first]] = ranks[first]
            offset = ranks - cuts[self._users]
            shares = self._rng.random(self._n_users) ** 2 * shows_more
            history = first | ((offset == 0) & (self._rng.random(len(held)) < shares[self._users]))
            is_alone = np.bincount(self._users[offset == 0], minlength=self._n_users) == 1
            wanted = (offset >= 0) & (offset <= ahead * is_alone[self._users]) & ~history
            yield from self._examples(history, wanted, False, _GLIMPSES)

    def _rare_events(self, among: Mask) -> Mask:
        """One event of each user, drawn so that rare items come up about as often as hits."""
        events = np.flatnonzero(among)
        keys = self._rng.exponential(self._item_counts[self._log.cells.indices[events]])
        least = np.full(self._n_users, np.inf)
        np.minimum.at(least, self._users[events], keys)
        marks = np.zeros(len(among), np.bool_)
        marks[events] = keys == least[self._users[events]]
        return marks

    def _cuts(self, events: Mask, most: int) -> int:
        """How many examples to make of each visitor."""
        users = len(np.unique(self._users[events]))
        wanted = min(_VISITORS, max(2000, 2 * users))
        return int(np.clip(round(wanted / max(users, 1)), 1, most))

    def _some_users(self, eligible: Mask, share: float, most: int) -> Mask:
        """Marks all the events of a random share of the users who have an eligible one."""
        users = np.flatnonzero(np.bincount(self._users[eligible], minlength=self._n_users))
        chosen = np.zeros(self._n_users, np.bool_)
        chosen[self._rng.permutation(users)[: min(most, round(share * len(users)))]] = True
        return chosen[self._users]

    def _examples(self, history: Mask, held: Mask, known: bool, most: int) -> list[Cases]:
        """Those of the goal, and then those of lesser events if there are any."""
        examples = [self._cases(history, held & self._relevant, known, most)]
        if self._lesser.any():
            lesser = self._cases(history, held & self._lesser, known, most // 4)
            examples.append(lesser._replace(is_goal=False))
        return examples

    def _cases(self, history: Mask, wanted: Mask, known: bool, most: int) -> Cases:
        labels = self._log.where(wanted).pairs
        log = self._log.where(history & (labels.counts > 0)[self._users])
        rows = np.sort(self._rng.permutation(np.flatnonzero(log.cells.counts))[:most]).astype("i")
        return Cases(Queries(log, rows, known), labels.take(rows))
