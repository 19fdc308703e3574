"""The changes that a scorer must follow: a new numbering of ids, and a batch of new events."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from penchant.data.events import Events
from penchant.kernels.arrays import Floats, Indices, Mask, Offsets
from penchant.kernels.sparse import CSR
from penchant.solvers.problem import USERS

# A row whose new events are a smaller share of its old ones has settled after one pass.
_UNSETTLED_SHARE = 0.01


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
    """The rows of one side that a batch has events for."""

    side: int
    rows: Offsets
    before: CSR
    """Their pairs before the batch."""
    after: CSR
    unsettled: Mask
    """Which of them change enough to be solved more than once."""

    def where(self, keep: Mask) -> Self:
        """Some of these rows."""
        at = np.flatnonzero(keep)
        cells = self.before.take(at), self.after.take(at)
        return type(self)(self.side, self.rows[at], *cells, self.unsettled[at])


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

    @cached_property
    def touched(self) -> list[Touched]:
        """The users, and then the items."""
        sides = []
        for side, added in enumerate((self.batch.pairs, self.batch.pairs.transposed())):
            rows = np.flatnonzero(added.counts)
            before, after = (_rows_of(log.pairs, side, rows) for log in (self.before, self.after))
            unsettled = added.counts[rows] > _UNSETTLED_SHARE * before.counts
            sides.append(Touched(side, rows, before, after, unsettled))
        return sides


def _rows_of(pairs: CSR, side: int, rows: Offsets) -> CSR:
    if side == USERS:
        return pairs.take(rows)
    wanted = np.zeros(pairs.n_columns, np.bool_)
    wanted[rows] = True
    by_item = pairs.where(wanted[pairs.indices]).transposed()
    return replace(by_item, indptr=np.append(by_item.indptr[rows], len(by_item.data)))
