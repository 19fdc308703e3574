"""The things that are scored: a model, another tool's lists, and (in `baselines`) simple rules."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from penchant.data.report import counted
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.evaluation.cases import Group, ListCases, cases_of
from penchant.evaluation.heldout import HeldOut, counted_under
from penchant.kernels.arrays import Doubles, Indices
from penchant.model.attributes import state_of
from penchant.model.lists import Lists
from penchant.model.model import Model
from penchant.model.predictor import Pairs, Predictor
from penchant.solvers.problem import ITEMS

_BATCH_ENTRIES = 1 << 21  # list entries held in memory at a time


class Task:
    """A test set with its cases, which all the methods scored on it share."""

    def __init__(self, test: HeldOut) -> None:
        self.test = test

    @cached_property
    def cases(self) -> dict[Group, ListCases]:
        """The lists to make, by group."""
        return cases_of(self.test)


class Method:
    """Answers the questions of one test set. What it cannot answer is None."""

    name: str

    def __init__(self, task: Task) -> None:
        self.task, self.test, self.training = task, task.test, task.test.training
        self.n = min(max(self.test.options.cutoffs), self.training.n_items)
        """The length of its lists."""

    def predictions(self) -> Doubles | None:
        """The rating of each test row."""
        return None

    def intervals(self, level: float) -> tuple[Doubles, Doubles] | None:
        """The prediction interval of each test row."""
        return None

    def lists(self, cases: ListCases) -> Iterator[Indices] | None:
        """The cases' lists in batches, padded with -1."""
        return None

    def notes(self) -> list[str]:
        """What a reader of its figures should know."""
        return []

    def batches(self, cases: ListCases) -> list[slice]:
        """Ranges of cases whose lists are few enough to hold."""
        size = max(1, _BATCH_ENTRIES // self.n)
        return [slice(start, start + size) for start in range(0, len(cases), size)]


class FittedModel(Method):
    """A model."""

    def __init__(self, task: Task, name: str, model: Model) -> None:
        super().__init__(task)
        self.name, self.model = name, model

    def predictions(self) -> Doubles | None:
        if not self.model.predicts:
            return None
        return Predictor(state_of(self.model)).predict(self._pairs())

    def intervals(self, level: float) -> tuple[Doubles, Doubles] | None:
        if not self.model.predicts or self.training.histories is None:
            return None
        return Predictor(state_of(self.model)).interval(self._pairs(), level)

    def lists(self, cases: ListCases) -> Iterator[Indices]:
        lists, repeats = Lists(state_of(self.model)), self.test.options.repeats
        if cases.users is None:
            batches = lists.for_visitors(cases.histories.events, self.n, None, repeats=repeats)
        else:
            batches = lists.for_users(cases.users, self.n, None, repeats=repeats)
        return (items for items, _ in batches)

    def _pairs(self) -> Pairs:
        drift, events = state_of(self.model).rating_model().drift, self.test.data.events
        timed = drift is not None and events.time_kind == ("date" if drift.dated else "number")
        return Pairs(self.test.users, self.test.items, None, self.test.times if timed else None)


class GivenLists(Method):
    """Another tool's lists, less repeated entries and those that `repeats` rules out."""

    name = "lists"

    def __init__(self, task: Task, users: Any, items: Any) -> None:
        super().__init__(task)
        if not len(users):
            raise InputError("The lists have no rows. Give a row for each user and listed item.")
        test, (ids, codes) = self.test, Vocabulary.encode(items)
        owners = test.data.users.find(users)
        known, tested = (
            it.find(ids.ids) for it in (self.training.vocabularies[ITEMS], test.data.items)
        )
        if owners.max() < 0 or max(known.max(), tested.max()) < 0:
            raise InputError(
                f"The lists share no {'user' if owners.max() < 0 else 'item'} with the test data. "
                "Check their columns, and that they hold your ids and not a tool's own indices."
            )
        # An item that is in neither part still takes up a place.
        elsewhere = test.n_list_indices + np.arange(len(ids), dtype=np.int32)
        indices = np.where(
            known >= 0, known, np.where(tested >= 0, test.list_indices[tested], elsewhere)
        )
        owners, listed = owners[owners >= 0], indices[codes[owners >= 0]]
        self._has_list = np.bincount(owners, minlength=len(test.data.users)) > 0
        keys = owners.astype(np.int64) * (test.n_list_indices + len(ids)) + listed
        firsts = np.sort(np.unique(keys, return_index=True)[1])
        rows = test.user_indices[owners[firsts]]
        seen = self.training.log.seen.search(np.maximum(rows, 0), listed[firsts])[1] & (rows >= 0)
        kept = firsts[counted_under(seen, test.options.repeats)]
        self._dropped = len(owners) - len(kept)
        self._items = np.append(listed[kept[np.argsort(owners[kept], kind="stable")]], np.int32(-1))
        self._lengths = np.bincount(owners[kept], minlength=len(test.data.users))
        self._starts = np.cumsum(self._lengths) - self._lengths
        self.n = max(1, min(max(test.options.cutoffs), int(self._lengths.max())))

    def lists(self, cases: ListCases) -> Iterator[Indices] | None:
        is_for_new_users = cases is not self.task.cases.get("known")
        if cases.users is None or (is_for_new_users and not self._has_list[cases.owners].any()):
            return None
        places = np.arange(self.n)
        return (
            self._items[np.where(places < self._lengths[owners], self._starts[owners] + places, -1)]
            for owners in (cases.owners[batch, None] for batch in self.batches(cases))
        )

    def notes(self) -> list[str]:
        lines, longest = [], max(self.test.options.cutoffs)
        if self._dropped:
            lines.append(
                f"Took {counted(self._dropped, 'item')} out of the lists, as listed twice or by "
                "the rule on repeats. Those below moved up."
            )
        if (cases := self.task.cases.get("known")) is not None:
            has_list = self._has_list[cases.owners]
            if missing := int(np.sum(~has_list)):
                lines.append(f"No list was given for {counted(missing, 'user')}, scored as 0.")
            if short := int(np.sum(has_list & (self._lengths[cases.owners] < longest))):
                lines.append(f"Fewer than {longest:,} items are in {counted(short, 'list')}.")
        return lines
