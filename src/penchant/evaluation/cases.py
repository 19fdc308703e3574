"""The lists that a test set asks for: of known users, of new users, and of new users' sessions."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from penchant.data.events import Events
from penchant.data.splits import step_ranks
from penchant.evaluation.heldout import HeldOut, counted_under
from penchant.evaluation.training import Histories, goal_mask, subset
from penchant.kernels.arrays import Indices, Offsets
from penchant.kernels.sparse import CSR
from penchant.solvers.problem import USERS

Group: TypeAlias = Literal["known", "new", "sessions"]

# A session of k steps gives k - 1 cases with about k² / 2 events. Past either limit, a sample.
_MOST_SESSION_CASES = 10_000
_MOST_SESSION_EVENTS = 1_000_000


@dataclass(frozen=True, eq=False)
class ListCases:
    """Lists to make, each with at least one relevant item."""

    owners: Indices
    """Each case's user, by the test data's index. They ascend."""
    users: Indices | None
    """The same by the training data's index, or None if they come as visitors with a history."""
    histories: Histories
    rows: Indices
    """Each case's row of `histories`."""
    relevant: CSR
    """Each case's relevant items, by `HeldOut.list_indices`."""

    def __len__(self) -> int:
        return len(self.owners)


def cases_of(test: HeldOut) -> dict[Group, ListCases]:
    """The groups that have a list to score."""
    if test.training.histories is None or test.all_leaked:
        return {}
    relevant, known = test.values >= np.float32(test.relevant), test.training_counts(USERS) > 0
    groups: dict[Group, ListCases | None] = {
        "known": _whole_users(test, np.flatnonzero(relevant & known), True),
        "new": _whole_users(test, np.flatnonzero(relevant & ~known), False),
        "sessions": _sessions(test),
    }
    return {group: cases for group, cases in groups.items() if cases is not None}


def _whole_users(test: HeldOut, rows: Offsets, are_known: bool) -> ListCases | None:
    """A case for each user of these test rows."""
    if not len(rows):
        return None
    is_first = np.diff(test.owners[rows], prepend=-1) > 0
    owners, users = test.owners[rows[is_first]], test.users[rows[is_first]]
    relevant = _relevant(test, np.cumsum(is_first) - 1, test.columns[rows])
    if are_known:
        return ListCases(owners, users, test.training.log, users, relevant)
    nothing = Histories(Events.empty((1, test.training.n_items), test.data.kind))
    return ListCases(owners, users, nothing, np.zeros_like(users), relevant)


def _sessions(test: HeldOut) -> ListCases | None:
    """A case for each step but the first of each new user, whose history is the steps before."""
    is_new = np.append(test.training.counts[USERS], 0)[test.user_indices] == 0
    if test.data.events.times is None or not is_new.any():
        return None
    owners = np.flatnonzero(is_new).astype(np.int32)
    events = test.data.events.take(owners)
    users, ranks = events.cells.row_indices(), step_ranks(events)[0]
    steps = events.cells.indptr[users] + ranks  # ascend with the user, and then with the time
    is_goal = goal_mask(events)
    goals = subset(events, is_goal).cells
    goal_ranks, goal_steps = ranks[is_goal], steps[is_goal]
    repeated = goal_ranks > goal_ranks[goals.search(goals.row_indices(), goals.indices)[0]]
    is_target = (goal_ranks > 0) & (goals.data >= np.float32(test.relevant))
    is_target &= counted_under(repeated, test.options.repeats)
    if not is_target.any():
        return None
    order, targets = np.argsort(steps, kind="stable"), np.unique(goal_steps[is_target])
    stops = np.searchsorted(steps[order], targets)
    case_users = users[order[stops]]
    starts = events.cells.indptr[case_users]
    chosen = _sample(stops - starts)
    is_target &= np.isin(goal_steps, targets[chosen])
    cases = np.searchsorted(targets[chosen], goal_steps[is_target])
    prefixes = _prefixes(test, events, order, starts[chosen], stops[chosen])
    return ListCases(
        owners[case_users[chosen]],
        None,
        Histories(test.training.as_history(prefixes)),
        np.arange(len(chosen), dtype=np.int32),
        _relevant(test, cases, goals.indices[is_target]),
    )


def _sample(lengths: Offsets) -> Offsets:
    """Which of the cases with histories of these lengths to score: the same on every run."""
    drawn = np.random.default_rng(0).permutation(len(lengths))[:_MOST_SESSION_CASES]
    affordable = np.searchsorted(np.cumsum(lengths[drawn]), _MOST_SESSION_EVENTS, side="right")
    return np.sort(drawn[: max(1, int(affordable))])


def _prefixes(
    test: HeldOut, events: Events, order: Offsets, starts: Offsets, stops: Offsets
) -> Events:
    """A log with a row for each `order[start:stop]`, less the items that the model lacks."""
    lengths = stops - starts
    cases = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    positions = order[np.arange(len(cases)) + (stops - np.cumsum(lengths))[cases]]
    items = test.item_indices[events.cells.indices[positions]]
    cases, positions, items = (column[items >= 0] for column in (cases, positions, items))
    return Events.from_columns(
        cases,
        items,
        events.cells.data[positions],
        (len(lengths), test.training.n_items),
        test.training.log.events.kind,
        valued=events.valued,
        time_kind=events.time_kind,
        type_names=events.type_names,
        type_weights=events.type_weights,
        **{name: column[positions] for name, column in events.columns().items()},
    )


def _relevant(test: HeldOut, cases: Offsets, columns: Indices) -> CSR:
    """A row for each case, with each of its items once."""
    items, shape = test.list_indices[columns], (int(cases.max()) + 1, test.n_list_indices)
    ones = np.ones(len(items), np.float32)
    return Events.from_columns(cases.astype(np.int32), items, ones, shape, "counts").pairs
