"""The changes that a scorer must follow: a new numbering of ids, and a batch of new events."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from penchant.data.events import Events
from penchant.data.merging import at, of_pairs
from penchant.kernels.arrays import Floats, Indices, Mask, Offsets
from penchant.kernels.ids import translated
from penchant.kernels.runs import positions_of_columns
from penchant.kernels.sparse import CSR
from penchant.solvers.problem import USERS

# A row whose new events are a smaller share of its old ones has settled after one pass.
_UNSETTLED_SHARE = 0.05
# An update reads this many old pairs on each side, and more for each pair that it changes.
_FREE_PAIRS, _PAIRS_PER_CHANGE = 500_000, 25
_SURE_RATIO = 20  # a row with up to this many old pairs for each change is always solved again


class Renumbering(NamedTuple):
    """A new numbering of the users, or of the items."""

    indices: Indices
    """The new index of each old row, or -1 for one that is dropped."""
    size: int
    estimate: Callable[[Floats, bool], None] | None = None
    """Fills in the rows of a matrix that have no events, from attributes. Its second argument says
    whether the matrix predicts ratings, or else only ranks."""

    def sources(self) -> Indices:
        """The old index of each new row, or -1 for one that is added."""
        old = np.arange(len(self.indices), dtype=np.int32)
        return self.move(old, np.full(self.size, -1, np.int32))

    def move(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Copy the rows that stay to their new indices in `new`."""
        if np.array_equal(self.indices, np.arange(len(old))):
            new[: len(old)] = old
        else:
            kept = self.indices >= 0
            new[self.indices[kept]] = old if kept.all() else old[kept]
        return new


class Touched(NamedTuple):
    """Rows of one side that a batch has events for, with all their pairs."""

    side: int
    rows: Offsets
    columns: Indices
    """The rows of the other side that they have pairs with. The pairs use places in this list."""
    before: CSR
    after: CSR
    unsettled: Mask
    """Which of them change enough to be solved more than once."""

    def where(self, keep: Mask) -> Self:
        """Some of these rows."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        used, before, after = _narrowed(self.before.take(kept), self.after.take(kept))
        return type(self)(
            self.side, self.rows[kept], self.columns[used], before, after, self.unsettled[kept]
        )


class SmallChanges(NamedTuple):
    """Rows of one side that a batch changes little, with only the pairs that it changes."""

    side: int
    rows: Offsets
    before: CSR
    after: CSR


@dataclass(frozen=True)
class Update:
    """A batch of new events. The logs use the new numbering."""

    users: Renumbering
    items: Renumbering
    before: Events
    """The history without the batch."""
    batch: Events
    after: Events
    """The history with it."""
    changed: CSR
    """A cell for each pair that the batch adds to, or that one of its returns takes from."""
    counts_before: tuple[Offsets, Offsets]
    counts: tuple[Offsets, Offsets]
    """The number of pairs of each user, and of each item, with the batch."""

    @cached_property
    def touched(self) -> list[Touched]:
        """The users, and then the items, that are worth solving again from their whole history."""
        sides = []
        for side, chosen in enumerate(self._chosen):
            rows = np.flatnonzero(chosen)
            before, after = (_rows_of(log, side, chosen) for log in (self.before, self.after))
            unsettled = self._changes[side][rows] > _UNSETTLED_SHARE * before.counts
            sides.append(Touched(side, rows, *_narrowed(before, after), unsettled))
        return sides

    @cached_property
    def small_changes(self) -> list[SmallChanges]:
        """The other users and items that have changes, for each side that has any."""
        logs, sides = [of_pairs(log, self.changed) for log in (self.before, self.after)], []
        for side, chosen in enumerate(self._chosen):
            if (others := (self._changes[side] > 0) & ~chosen).any():
                before, after = (_rows_of(log, side, others) for log in logs)
                sides.append(SmallChanges(side, np.flatnonzero(others), before, after))
        return sides

    @cached_property
    def _changes(self) -> tuple[Offsets, Offsets]:
        return self.changed.counts, self.changed.column_counts()

    @cached_property
    def _chosen(self) -> list[Mask]:
        """For each side, the rows whose histories fit a budget that grows with the batch alone.

        A row's chance is in proportion to the share by which it changes (priority sampling), so
        that one which only ever grows a little is still solved now and then.
        """
        rng = np.random.default_rng([len(self.before), len(self.after), len(self.batch)])
        budget, sides = _FREE_PAIRS + _PAIRS_PER_CHANGE * len(self.changed.indices), []
        for changes, counts in zip(self._changes, self.counts_before, strict=True):
            rows = np.flatnonzero(changes)
            ratios = counts[rows] / changes[rows]
            keys = np.where(ratios <= _SURE_RATIO, 0, ratios * rng.random(len(rows)))
            rows, chosen = rows[np.argsort(keys, kind="stable")], np.zeros(len(counts), np.bool_)
            chosen[rows[np.cumsum(counts[rows]) <= budget]] = True
            sides.append(chosen)
        return sides


def _rows_of(log: Events, side: int, wanted: Mask) -> CSR:
    """The merged pairs of the wanted users or items, with a row for each."""
    rows = np.flatnonzero(wanted)
    if side == USERS:
        return log.take(rows).pairs
    by_item = at(log, positions_of_columns(log.cells, wanted)).pairs.transposed()
    return replace(by_item, indptr=np.append(by_item.indptr[rows], len(by_item.data)))


def _narrowed(before: CSR, after: CSR) -> tuple[Indices, CSR, CSR]:
    """The columns that either matrix uses, and both with only those."""
    used = before.column_counts() + after.column_counts() > 0
    places, columns = np.cumsum(used, dtype=np.int32) - 1, np.flatnonzero(used).astype(np.int32)
    before, after = (
        replace(it, indices=translated(places, it.indices), n_columns=len(columns))
        for it in (before, after)
    )
    return columns, before, after
