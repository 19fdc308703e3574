"""Test rows lined up with a model's ids, and what counts as relevant among them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from penchant.data.events import Kind
from penchant.data.ratings import Ratings, counted
from penchant.errors import InputError
from penchant.kernels.arrays import Floats, Indices, Mask, Offsets
from penchant.kernels.sparse import CSR
from penchant.model.state import ModelState
from penchant.solvers.problem import ITEMS, USERS


class Targets(NamedTuple):
    """The users whose lists are scored: those with a training row and a relevant test row."""

    users: Indices
    items: CSR
    """Each one's relevant items that the model knows."""
    totals: Offsets
    """Each one's number of relevant items, known or not."""


class HeldOut:
    """Test rows by a model's dense indices, where -1 is an unknown id."""

    def __init__(
        self, state: ModelState, test: Ratings, kind: Kind, n: int, relevant: float | None
    ) -> None:
        self.state, self.kind, self.n, self._relevant = state, kind, n, relevant
        cells = test.pairs
        owners = cells.row_indices()
        users = state.vocabularies[USERS].find(test.users.ids)[owners]
        items = state.vocabularies[ITEMS].find(test.items.ids)[cells.indices]
        if users.max() < 0 and items.max() < 0:
            raise InputError(
                "The test data shares no user and no item with the model. Check that its columns "
                "are not swapped, or make both parts with `split`."
            )
        trained = _in_history(state, users, items)
        self.repeats = int(trained.sum())
        """How many of the test rows are pairs that the model was trained on."""
        self.all_repeats = self.repeats == len(test)
        keep = slice(None) if self.repeats in (0, len(test)) else ~trained
        self.users, self.items, self.values = users[keep], items[keep], cells.data[keep]
        self.starts = np.flatnonzero(np.diff(owners[keep], prepend=-1))
        """Where each user's rows start."""

    def __len__(self) -> int:
        return len(self.values)

    def training_counts(self, side: int) -> Offsets:
        """For each test row, how many training rows its user, or its item, has."""
        return np.append(self.state.counts[side], 0)[self.items if side else self.users]

    @cached_property
    def unseen(self) -> float:
        """The share of rows whose user or item has no training row."""
        return float(np.mean(np.minimum(*map(self.training_counts, (USERS, ITEMS))) == 0))

    @cached_property
    def relevant(self) -> float:
        """The lowest value that makes a test row relevant to a list."""
        if self._relevant is not None:
            return self._relevant
        history = self.state.history
        return (
            -np.inf if self.kind == "counts" or history is None else _threshold(history.pairs.data)
        )

    @cached_property
    def targets(self) -> Targets | None:
        """None if no list can be scored."""
        if self.state.history is None or self.all_repeats:
            return None
        liked = (self.values >= np.float32(self.relevant)) & (self.training_counts(USERS) > 0)
        if not liked.any():
            return None
        users, rows, wanted = np.unique(self.users[liked], return_inverse=True, return_counts=True)
        items = self.items[liked]
        known, shape = items >= 0, (len(users), self.state.history.shape[1])
        cells = rows[known].astype(np.int32), items[known], self.values[liked][known]
        return Targets(users, CSR.from_cells(*cells, shape), wanted)

    def problem(self) -> str | None:
        """A warning about these test rows, if they need one."""
        if self.all_repeats:
            return (
                "The model was trained on every test row, so these are training errors, and say "
                "nothing of new ratings. Hold some out with `split`."
            )
        if self.repeats:
            return f"Left out {counted(self.repeats, 'test row')} that the model was trained on."
        if self.state.history is None:
            return (
                "The model holds no histories, so its lists and intervals are not scored, and test "
                "rows that it was trained on cannot be found."
            )
        if self.users.max() < 0 or self.items.max() < 0:
            side = "user" if self.users.max() < 0 else "item"
            return f"The model knows no {side} of the test data. Check its columns."
        return None


def _in_history(state: ModelState, users: Indices, items: Indices) -> Mask:
    if state.history is None:
        return np.zeros(len(users), np.bool_)
    return state.history.cells.search(np.maximum(users, 0), items)[1] & (users >= 0)


def _threshold(values: Floats) -> float:
    """The rating at which the top third begins (4 on MovieLens), but never the lowest rating."""
    third, lowest = np.quantile(values, 2 / 3, method="lower"), values.min()
    if third == lowest < values.max():
        third = values[values > lowest].min()
    return float(str(third))
