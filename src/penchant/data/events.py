"""The event log: one type for training data, a model's history, a visitor and an update batch.

Events are stored by user, then by item, then by time. The repeats of a pair are therefore adjacent,
and a log in which no pair repeats is itself the matrix of pairs.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from penchant import limits
from penchant.errors import InputError
from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, Indices, Mask, Offsets
from penchant.kernels.sparse import CSR

Kind: TypeAlias = Literal["ratings", "counts"]
TimeKind: TypeAlias = Literal["date", "number", "order"]
"""Dates and numbers are a clock that all users share. An order restarts for each user."""

TICKS = 1_000_000
"""Times are stored in millionths: of a second since 1970 for dates, or of the number given."""

_SHARD_EVENTS = 1 << 22
OPTIONAL_COLUMNS = "times", "weights", "types"
_SORTED_AT_ONCE = 1 << 15  # events, and at most as many users, whose numbers then fit in 16 bits

EachShard: TypeAlias = Callable[..., Iterable[Any]]
"""Given a function and arguments, it gives `function(events, first, *arguments)` for each shard of
a history in turn. A shard holds a range of users, the first of whom is user number `first`."""


@dataclass(frozen=True, eq=False)
class Events:
    """Every user's events, by dense index. The optional columns are aligned with `cells`."""

    cells: CSR
    """A row for each user, with a cell for each event: its item and its value."""
    kind: Kind
    valued: bool = True
    """False if the source had no values, so that every value is 1."""
    times: Offsets | None = None
    time_kind: TimeKind | None = None
    weights: Floats | None = None
    types: NDArray[np.uint8] | None = None
    """Each event's index in `type_names`."""
    type_names: tuple[str, ...] = ()
    type_weights: tuple[float, ...] = ()
    """What each type is worth, once a model has said so: 1 for the goal, below 0 for a dislike."""

    @classmethod
    def from_columns(
        cls,
        users: Indices,
        items: Indices,
        values: Floats,
        shape: tuple[int, int],
        kind: Kind,
        **optional: Any,
    ) -> Self:
        """Sort events with indices in range. `optional` holds any of the fields after `kind`."""
        limits.check_limit("The number of rows", len(values), limits.ROWS)
        has_columns = any(optional.get(name) is not None for name in OPTIONAL_COLUMNS)
        data = _positions(len(values)) if has_columns else values
        cells = CSR.from_cells(users, items, data, shape)
        if not has_columns:
            return cls(cells, kind, **optional)
        del users, items, data  # frees them, if the caller kept none
        return cls(cells.with_values(values), kind, **optional)._gathered(cells)._sorted_by_time()

    @classmethod
    def empty(cls, shape: tuple[int, int], kind: Kind) -> Self:
        """A log with no events."""
        return cls(CSR.empty(*shape), kind)

    def __len__(self) -> int:
        return len(self.cells.indices)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return len(self.cells), self.cells.n_columns

    @property
    def has_clock(self) -> bool:
        """Whether the times of different users can be compared."""
        return self.time_kind in ("date", "number")

    @cached_property
    def superseded(self) -> Mask | None:
        """Marks each event whose pair has a later event. None if no pair repeats."""
        items, marks = self.cells.indices, np.zeros(len(self) + 1, np.bool_)
        np.equal(items[1:], items[:-1], out=marks[1:-1])
        marks[self.cells.indptr] = False
        return marks[1:] if marks.any() else None

    @property
    def pair_count(self) -> int:
        """The number of distinct pairs."""
        return len(self) - (
            0 if self.superseded is None else int(np.count_nonzero(self.superseded))
        )

    @cached_property
    def pairs(self) -> CSR:
        """The matrix of merged pairs: counts are summed, and of ratings the latest is kept.

        The weight of a summed count is the mean of its events' weights, by their counts.
        """
        cells = self.cells if self.weights is None else replace(self.cells, weights=self.weights)
        if self.type_weights and self.kind == "counts":
            return self._typed_pairs()
        if self.superseded is None:
            return cells
        merged = cells.where(~self.superseded)
        if self.kind == "ratings":
            return merged
        sums = self.sum_by_pair(self.cells.data)
        if sums.max() > np.finfo(np.float32).max:
            raise InputError(f"Counts add up to {sums.max():g}, too large. Scale them down.")
        if self.weights is not None:
            weighted = self.sum_by_pair(self.weights * cells.data.astype(np.float64))
            merged = replace(merged, weights=(weighted / np.where(sums, sums, 1)).astype("f"))
        return merged.with_values(sums.astype(np.float32))

    def _typed_pairs(self) -> CSR:
        """A pair has the weight of its heaviest event, or else of a dislike if it has one."""
        weights = np.array(self.type_weights, np.float32)[self.types]
        weights *= 1 if self.weights is None else self.weights
        if self.superseded is not None:
            firsts = np.flatnonzero(~np.append(False, self.superseded[:-1]))
            low, high = np.minimum.reduceat(weights, firsts), np.maximum.reduceat(weights, firsts)
            weights = np.where(low < 0, low, high)
        return replace(Events(self.cells, self.kind).pairs, weights=weights)

    def with_event_weights(self, weights: Mapping[str, float]) -> Self:
        """The log with its types numbered as in `weights`. Events with no type get the goal's."""
        if not weights:
            return replace(self, types=None, type_names=(), type_weights=())
        names, goal = tuple(weights), max(weights, key=weights.__getitem__)
        types = np.full(len(self), names.index(goal), np.uint8)
        if self.types is not None:
            types = np.array([names.index(it) for it in self.type_names], np.uint8)[self.types]
        relative = tuple(max(weight / weights[goal], -1.0) for weight in weights.values())
        return replace(self, types=types, type_names=names, type_weights=relative)

    def has_weight(self, test: Callable[[Doubles], Mask]) -> Mask:
        """Marks the events whose type's weight passes a test. Without types, all weigh 1."""
        passes = test(np.array(self.type_weights or [1.0]))
        return passes[self.types] if self.type_weights else np.full(len(self), passes[0])

    def of_weight(self, test: Callable[[Doubles], Mask]) -> CSR:
        """The cells of those events."""
        passes = test(np.array(self.type_weights or [1.0]))
        if passes.all():
            return self.cells
        return self.cells.where(passes[self.types]) if passes.any() else CSR.empty(*self.shape)

    def sum_by_pair(self, column: NDArray[Any]) -> NDArray[Any]:
        """The sum of an aligned column over the events of each pair."""
        if self.superseded is None:
            return column
        firsts = np.flatnonzero(~np.append(False, self.superseded[:-1]))
        return np.add.reduceat(column, firsts, dtype=np.float64)

    def latest(self) -> Self:
        """The log with only the last event of each pair."""
        return self if self.superseded is None else self.where(~self.superseded)

    def chronological(self) -> Offsets:
        """The positions of the events, user by user and oldest first. Ties are in item order."""
        if self.times is None:
            return np.arange(len(self))
        times, order = self.times, np.empty(len(self), np.int64)

        def sort(users: slice) -> None:  # a few at a time, which the cache holds
            part, start = self.cells[users], self.cells.indptr[users.start]
            span = slice(start, start + len(part.data))
            order[span] = start + np.lexsort((times[span], part.row_indices().astype(np.uint16)))

        cuts = self.cells.indptr.searchsorted(range(0, len(self), _SORTED_AT_ONCE), "right") - 1
        cuts = np.union1d(cuts, [*range(0, len(self.cells), _SORTED_AT_ONCE), len(self.cells)])
        threads.each(sort, [slice(*ends) for ends in pairwise(cuts.tolist())])
        return order

    def where(self, keep: Mask) -> Self:
        """The events marked in `keep`, with the same users and items."""
        columns = {name: column[keep] for name, column in self.columns().items()}
        return replace(self, cells=self.cells.where(keep), **columns)

    def take(self, users: Indices | Offsets) -> Self:
        """The events of these users, with a row for each in the given order."""
        cells = self.cells.take(users)
        if not self.columns():
            return replace(self, cells=cells)
        positions = np.repeat(self.cells.indptr[users] - cells.indptr[:-1], cells.counts)
        positions += np.arange(len(positions))
        columns = {name: column[positions] for name, column in self.columns().items()}
        return replace(self, cells=cells, **columns)

    def __getitem__(self, users: slice) -> Self:
        """The events of a range of users, sharing this log's memory."""
        span = slice(self.cells.indptr[users.start], self.cells.indptr[users.stop])
        columns = {name: column[span] for name, column in self.columns().items()}
        return replace(self, cells=self.cells[users], **columns)

    def renumbered(self, users: Indices, items: Indices, shape: tuple[int, int]) -> Self:
        """The log with a new index for each user and item. Those given -1 lose their events."""
        keeps_order = all(
            it.min(initial=0) >= 0 and np.all(np.diff(it) > 0) for it in (users, items)
        )
        if keeps_order or not self.columns():
            return replace(self, cells=self.cells.renumbered(users, items, shape))
        return self._gathered(
            self.cells.with_values(_positions(len(self))).renumbered(users, items, shape)
        )

    def appended(self, batch: Self) -> Self:
        """This log and a batch with the same shape and columns. The batch is later in a tie."""
        ours, theirs = self.cells, batch.cells
        positions = ours.search(theirs.row_indices(), theirs.indices + np.int32(1))[0]
        indices = np.insert(ours.indices, positions, theirs.indices)
        data = np.insert(ours.data, positions, theirs.data)
        columns: dict[str, Any] = {
            name: np.insert(column, positions, getattr(batch, name))
            for name, column in self.columns().items()
        }
        cells = CSR(ours.indptr + theirs.indptr, indices, data, ours.n_columns)
        return replace(self, cells=cells, **columns)._sorted_by_time()

    def compacted(self) -> Self:
        """The log without the repeats that say nothing more than their merged pair does."""
        if self.kind == "ratings":
            return self.latest()
        return self if self.columns() else replace(self, cells=self.pairs)

    def each_shard(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        """The `EachShard` of a history that is all in this process, in ranges that bound memory."""
        marks = self.cells.indptr.searchsorted(range(_SHARD_EVENTS, len(self), _SHARD_EVENTS))
        for start, stop in pairwise([0, *sorted({*marks.tolist(), self.shape[0]})]):
            yield function(self[start:stop], start, *arguments)

    def columns(self) -> dict[str, Any]:
        """The optional columns that this log has, by field name."""
        return {name: it for name in OPTIONAL_COLUMNS if (it := getattr(self, name)) is not None}

    def _gathered(self, order: CSR) -> Self:
        """The events at the positions that `order` holds, in its rows and columns."""
        positions = order.data.view(np.int32)
        columns: Any = {name: column.take(positions) for name, column in self.columns().items()}
        return replace(self, cells=order.with_values(self.cells.data.take(positions)), **columns)

    def _sorted_by_time(self) -> Self:
        """Put the repeats of each pair in time order, keeping the given order in a tie."""
        times, superseded = self.times, self.superseded
        if times is None or superseded is None:
            return self
        if not np.any(superseded[:-1] & (times[:-1] > times[1:])):
            return self
        follows = np.append(False, superseded[:-1])
        repeats, order = np.flatnonzero(superseded | follows), _positions(len(self))
        order[repeats] = order[repeats[np.lexsort((times[repeats], np.cumsum(~follows[repeats])))]]
        return self._gathered(self.cells.with_values(order))


def _positions(count: int) -> Floats:
    """0, 1, 2, ... as the bits of floats, so that sorting them as values gives the permutation."""
    return np.arange(count, dtype=np.int32).view(np.float32)
