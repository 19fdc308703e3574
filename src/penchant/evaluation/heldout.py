"""Test rows lined up with the training data's ids, and what counts as relevant among them."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from penchant import limits
from penchant.data.events import Events
from penchant.data.ratings import Ratings
from penchant.data.report import counted
from penchant.errors import InputError, SettingError
from penchant.evaluation.training import TrainingData, goal_mask, subset
from penchant.kernels.arrays import Indices, Mask, Offsets
from penchant.kernels.sparse import CSR
from penchant.limits import confidence_level, real, whole
from penchant.model.lists import Repeats, checked_repeats
from penchant.solvers.problem import ITEMS, USERS

_MOST_CUTOFFS = 100


class Options(NamedTuple):
    """The settings of an evaluation."""

    cutoffs: tuple[int, ...]
    repeats: Repeats
    relevant: float | None
    level: float

    @classmethod
    def checked(
        cls, n: Any, repeats: Any = False, relevant: Any = None, level: Any = 0.9
    ) -> "Options":
        """The options as a user gives them, or an error for one that is out of range."""
        lengths = list(n) if isinstance(n, list | tuple | range) or np.ndim(n) else [n]
        if not 1 <= len(lengths) <= _MOST_CUTOFFS:
            raise SettingError(f"n must be 1 to {_MOST_CUTOFFS} lengths, not {len(lengths):,}.")
        return cls(
            tuple(dict.fromkeys(whole("n", length, 1, limits.LIST_LENGTH) for length in lengths)),
            checked_repeats(repeats),
            None if relevant is None else real("relevant", relevant, -np.inf, 1e38),
            confidence_level(level),
        )


class HeldOut:
    """The test rows that are scored: a row for each pair, user by user.

    `users` and `items` are the training data's indices, with -1 for an unknown id. `owners` and
    `columns` are the test data's own.
    """

    def __init__(self, training: TrainingData, data: Ratings, options: Options) -> None:
        data = replace(data, events=training.typed(data.events))
        self.training, self.data, self.options = training, data, options
        self.user_indices = training.vocabularies[USERS].find(data.users.ids)
        self.item_indices = training.vocabularies[ITEMS].find(data.items.ids)
        if self.user_indices.max() < 0 and self.item_indices.max() < 0:
            raise InputError(
                "The test data shares no user and no item with the training data. Check that its "
                "columns are not swapped, or make both parts with `split`."
            )
        events = subset(data.events, goal_mask(data.events))
        if not len(events):
            raise InputError(
                "No test row can be a hit: each has a count of zero, or a type of event that is "
                "not the heaviest. Check the test data's columns and the names of its events."
            )
        leaked = self._trained_on(events)
        self.leaked = int(leaked.sum())
        """How many test events are training events too."""
        self.all_leaked = self.leaked == len(events)
        events = events if self.all_leaked else subset(events, ~leaked)
        rows, repeated = events.pairs, self._are_seen(events.pairs)
        left_out = 0 if self._has_times or self.all_leaked else self.leaked
        self.repeated, self.pairs = int(repeated.sum()) + left_out, len(repeated) + left_out
        """How many test pairs are a user's own training items, and of how many."""
        keep = (
            np.full(len(repeated), True)
            if self.all_leaked
            else counted_under(repeated, options.repeats)
        )
        if not keep.any():
            raise InputError(
                f"With repeats={options.repeats!r} no test row is left: {self.repeated:,} of "
                f"{self.pairs:,} repeat a user's training item. Use repeats=True (--repeats)."
            )
        self.owners, self.columns = rows.row_indices()[keep], rows.indices[keep]
        self.users, self.items = self.user_indices[self.owners], self.item_indices[self.columns]
        self.values, times = rows.data[keep], events.latest().times
        self.times = None if times is None else times[keep]

    def __len__(self) -> int:
        return len(self.values)

    def training_counts(self, side: int) -> Offsets:
        """For each test row, how many training rows its user, or its item, has."""
        return np.append(self.training.counts[side], 0)[self.items if side else self.users]

    @cached_property
    def unseen(self) -> float:
        """The share of rows whose user or item has no training row."""
        return float(np.mean(np.minimum(*map(self.training_counts, (USERS, ITEMS))) == 0))

    @cached_property
    def list_indices(self) -> Indices:
        """The index that each test item has in a list. Unknown items follow the catalogue."""
        unknown = self.item_indices < 0
        beyond = self.training.n_items + np.cumsum(unknown, dtype=np.int32) - 1
        return np.where(unknown, beyond, self.item_indices)

    @property
    def n_list_indices(self) -> int:
        """The number of items in the catalogue and the test data together."""
        return max(self.training.n_items, int(self.list_indices.max()) + 1)

    @property
    def relevant(self) -> float:
        """The lowest value that makes a test row relevant to a list."""
        if self.options.relevant is not None:
            return self.options.relevant
        if self.data.kind == "counts" or self.training.histories is None:
            return -np.inf
        return self.training.top_third

    @cached_property
    def positive(self) -> Mask | None:
        """For two-valued ratings, whether each row has the higher value."""
        levels = self.training.two_levels
        if levels is None or not np.isin(self.values, levels).all():
            return None
        return np.asarray(self.values == levels[1])

    def problem(self) -> str | None:
        """A warning about these test rows, if they need one."""
        if self.all_leaked or self.leaked:
            hint = (
                ""
                if self._has_times or self.options.repeats or self.data.kind == "ratings"
                else (" If they are later events, score them with repeats=True (--repeats).")
            )
            if not self.all_leaked:
                rows = counted(self.leaked, "test row")
                return f"Left out {rows} that the model was trained on.{hint}"
            return (
                "The model was trained on every test row, so these are training errors, and say "
                f"nothing of new ratings. Hold some out with `split`.{hint}"
            )
        if self.training.histories is None:
            return (
                "The model holds no histories, so its lists and intervals are not scored, and test "
                "rows that it was trained on cannot be found."
            )
        if self.items.max() < 0 or (self.users.max() < 0 and self.times is None):
            side = "item" if self.items.max() < 0 else "user"
            return f"The model knows no {side} of the test data. Check its columns."
        return None

    @property
    def _has_times(self) -> bool:
        histories = self.training.histories
        return histories is not None and not (
            histories.events.times is None or self.data.events.times is None
        )

    def _are_seen(self, cells: CSR) -> Mask:
        if self.training.histories is None:
            return np.zeros(len(cells.indices), np.bool_)
        users, items = self.user_indices[cells.row_indices()], self.item_indices[cells.indices]
        return self.training.log.seen.search(np.maximum(users, 0), items)[1] & (users >= 0)

    def _trained_on(self, events: Events) -> Mask:
        """Marks the test events that are in the training data, and not just repeats of its pairs.

        Only times can tell the two apart. Without them, the caller's `repeats` is believed, unless
        the test data is the training data.
        """
        marks = self._are_seen(events.cells)
        if not marks.any():
            return marks
        if self._has_times:
            assert events.times is not None
            users = self.user_indices[events.cells.row_indices()[marks]]
            items = self.item_indices[events.cells.indices[marks]]
            marks[marks.copy()] = _holds(self.training.log.goals, users, items, events.times[marks])
        elif self.options.repeats:
            marks &= marks.all() and np.array_equal(events.pairs.data, self.training.log.seen.data)
        return marks


def counted_under(repeated: Mask, repeats: Repeats) -> Mask:
    """Marks the rows that count under a setting of `repeats`."""
    return repeated if repeats == "only" else ~repeated | repeats


def _holds(log: Events, users: Indices, items: Indices, times: Offsets) -> Mask:
    """Whether the log has each event, by a binary search among those of its pair, which it has."""
    assert log.times is not None
    low, high = log.cells.search(users, items)[0], log.cells.search(users, items + 1)[0] - 1
    while np.any(low < high):
        middle = (low + high) // 2
        is_later = (log.times[middle] < times) & (low < high)
        low, high = np.where(is_later, middle + 1, low), np.where(is_later, high, middle)
    return np.asarray(log.times[low] == times)
