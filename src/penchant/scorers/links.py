"""What scorers that are sparse item-item matrices share: storage, renumbering and refreshing."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from penchant.kernels.arrays import Floats, Indices, Offsets
from penchant.kernels.candidates import LONGEST
from penchant.kernels.cooccurrence import largest_in_rows
from penchant.kernels.sparse import CSR
from penchant.limits import whole
from penchant.scorers.base import Scorer, Training
from penchant.scorers.changes import Renumbering
from penchant.scorers.saved import FLOAT32_MAX, Arrays, Saved, csr_arrays, require
from penchant.scorers.signals import Link, Signals, checked_lanes
from penchant.solvers.problem import ITEMS

# An item is fitted again once its changes reach this share of its count. With a much smaller
# one, a batch of 1% would refit the whole catalogue.
_STALE_SHARE = 0.1
_MOST_EVENTS = 25_000_000  # summing takes about 50 bytes for each


@dataclass(frozen=True, eq=False)
class LinkScorer(Scorer):
    """Its matrices can be fitted for some items, and left as they are for the rest."""

    links: tuple[Link, ...]
    pending: Floats
    """How many events of each item have come or gone since it was last fitted."""

    @classmethod
    def fitted(cls, training: Training, *links: Link) -> Self:
        """A scorer with these links' lanes, fitted for every item."""
        size = training.log.shape[ITEMS]
        empty = tuple(link._replace(matrix=CSR.empty(size, size)) for link in links)
        blank = cls(empty, np.zeros(size, np.float32))
        return blank._refitted(training, np.flatnonzero(training.counts).astype(np.int32))

    @abstractmethod
    def _matrices(self, training: Training, items: Indices) -> list[CSR]:
        """The matrix of each link after these items are fitted again."""

    def _refitted(self, training: Training, items: Indices) -> Self:
        pairs = zip(self.links, self._matrices(training, items), strict=True)
        return replace(self, links=tuple(link._replace(matrix=matrix) for link, matrix in pairs))

    def signals(self) -> Signals:
        return Signals(self.links)

    def refreshed(self, training: Training, changes: Floats) -> Self:
        pending = self.pending + changes
        stale = pending > _STALE_SHARE * training.counts
        if not stale.any() or not training.is_worth_a_pass(float(pending[stale].sum())):
            return replace(self, pending=pending)
        pending[stale] = 0
        items = np.flatnonzero(stale).astype(np.int32)
        return replace(self._refitted(training, items), pending=pending)

    def of_shard(self, training: Training) -> tuple[list[CSR], Offsets]:
        own = self.fitted(training, *self.links)
        return [it.matrix for it in own.links if it.matrix is not None], training.counts

    def pooled(self, shards: Iterable[tuple[list[CSR], Offsets]]) -> Self:
        """An item's row is the mean of the shards' rows, by their numbers of its users."""
        means, total = next(shards := iter(shards))
        for matrices, counts in shards:
            total = total + counts
            shares = (counts / np.maximum(total, 1)).astype(np.float32)
            means = [_mixed(*pair, shares) for pair in zip(means, matrices, strict=True)]
        pairs = zip(self.links, means, strict=True)
        return replace(self, links=tuple(link._replace(matrix=matrix) for link, matrix in pairs))

    def renumbered(self, users: Renumbering, items: Renumbering) -> Self:
        links = (link._replace(matrix=_renumbered(link.matrix, items)) for link in self.links)
        pending = items.move(self.pending, np.zeros(items.size, np.float32))
        return type(self)(tuple(links), pending)

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        arrays: Arrays = {f"items.{self.name}.pending": self.pending}
        for number, link in enumerate(self.links):
            arrays |= csr_arrays(f"{self.name}.{number}", link.matrix)
        return {"links": [{"lanes": it.lanes, "reach": it.reach} for it in self.links]}, arrays

    @classmethod
    def from_arrays(cls, settings: dict[str, Any], saved: Saved) -> Self:
        size = saved.shape[ITEMS]
        require(len(settings["links"]) > 0, f"{cls.name} has no matrix")
        links = tuple(
            Link(
                saved.csr(f"{cls.name}.{number}", (size, size)),
                checked_lanes(link["lanes"]),
                whole("reach", link["reach"], 1, LONGEST),
            )
            for number, link in enumerate(settings["links"])
        )
        pending = saved.array(f"items.{cls.name}.pending", np.float32, (size,), 0, FLOAT32_MAX)
        return cls(links, pending)


def sampled_users(training: Training) -> Indices:
    """The users that item-item matrices are summed over: of a huge log, an even sample."""
    return training.users[:: -(-max(1, len(training.log)) // _MOST_EVENTS)].copy()


def with_cells(old: CSR | None, rows: Indices, columns: Indices, values: Floats, drop: Any) -> CSR:
    """A matrix without the cells that `drop` marks, and with these."""
    assert old is not None
    return old.where(~drop).joined(CSR.from_cells(rows, columns, values, (len(old), old.n_columns)))


def _mixed(old: CSR, new: CSR, shares: Floats) -> CSR:
    """The weighted mean of two matrices, with rows no longer than their longest.

    `shares` has the weight of each row of `new`.
    """
    rows, kept = new.row_indices(), old.data * (1 - shares)[old.row_indices()]
    added, (places, found) = new.data * shares[rows], old.search(rows, new.indices)
    kept[places[found]] += added[found]
    cells = rows[~found], new.indices[~found], added[~found]
    longest = max(old.counts.max(), new.counts.max())
    return largest_in_rows(with_cells(old.with_values(kept), *cells, kept == 0), longest)


def _renumbered(matrix: CSR | None, items: Renumbering) -> CSR:
    assert matrix is not None
    return matrix.renumbered(items.indices, items.indices, (items.size, items.size))
