"""Consecutive rows of a table on one worker, and what the client needs to know about them."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.events import TICKS
from penchant.data.scale import Outliers, outliers_beyond
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io import dtypes, long, raw_rows, times
from penchant.io.columns import Columns
from penchant.io.id_column import LineNumbers
from penchant.io.options import Blank
from penchant.io.table import Table
from penchant.solvers.problem import ITEMS, USERS

_SAMPLED_TIMES = 200
_EXTREMES = 20  # distinct values at each end, which is more than can be outliers


class Summary(NamedTuple):
    """What a chunk adds to the decisions about the whole table."""

    size: int
    checksum: int
    skipped: dict[str, int]
    missing_id: str | None
    type_names: tuple[str, ...]
    types_with_quantities: set[str]
    decimal: str | None
    has_fractions: bool
    total: float
    last_row: tuple[Any, ...]
    """The ids and the value."""
    titles: pl.DataFrame | None
    time_cells: pl.Series | None
    """A few of them."""


class TimeRange(NamedTuple):
    """How a chunk read the sample of time cells that all chunks share, and its own extremes."""

    sample: times.Times
    first: int
    last: int
    starters: pl.Series
    """The users with an event at the first time, if that could be the start of an order."""


@dataclass(frozen=True, repr=False)
class Chunk:
    """Some rows of the table, in their order, with vocabularies of their own."""

    ids: tuple[pl.Series, pl.Series]
    columns: dict[str, NDArray[Any]]
    """As in `Observations`."""
    summary: Summary
    header: Table
    """The table without its rows, which with `lines` and `value_column` names a value's place."""
    lines: LineNumbers
    value_column: int
    time_cells: pl.Series | None
    time_range: TimeRange | InputError | None = None

    @classmethod
    def read(cls, table: Table, chosen: Columns, blank: Blank) -> Self:
        """Read as much as can be read without seeing the other chunks."""
        rows = raw_rows.read_raw_rows(table, chosen, blank)
        columns, cells, values = rows.columns, rows.time_cells, rows.columns["values"]
        ids = id_series(rows.users), id_series(rows.items)
        hashes = [series.hash().to_numpy() for series in (*ids, cells) if series is not None]
        summary = Summary(
            len(values),
            checksum_of([*columns.values(), *hashes, np.array(rows.type_names, str)]),
            rows.skipped,
            rows.missing_id,
            rows.type_names,
            rows.types_with_quantities(),
            rows.decimal,
            bool(np.any(values % 1)),
            float(values.sum(dtype=np.float64)),
            (*rows.users.labels(columns["users"][-1:]), *rows.items.labels(columns["items"][-1:]),
             *values[-1:].tolist()),
            rows.titles,
            None if cells is None else cells.gather_every(len(cells) // _SAMPLED_TIMES + 1),
        )  # fmt: skip
        header = replace(table, head=table.head.clear(), rest=no_more_batches)
        value_column = chosen.user if chosen.value is None else chosen.value
        return cls(ids, columns, summary, header, rows.lines, value_column, cells)

    def __sizeof__(self) -> int:
        series = (it.estimated_size() for it in (*self.ids, self.time_cells) if it is not None)
        return int(sum(series)) + sum(array.nbytes for array in self.columns.values())

    def summarized(self) -> Summary:
        """The summary, as the result of a task."""
        return self.summary

    def verified(self, checksum: int) -> Self:
        """The chunk, which must be what it was even if a worker had to read it again."""
        if checksum != self.summary.checksum:
            raise InputError(
                "A worker was lost, and the data had changed when its share was read again. Fit "
                "on files that stay as they are."
            )
        return self

    def with_types(self, names: tuple[str, ...], with_quantities: set[str] | None) -> Self:
        """The chunk with the whole table's numbers for its event types."""
        numbers = np.array([names.index(name) for name in self.summary.type_names], np.uint8)
        columns = self.columns | {"types": numbers[self.columns["types"]]}
        if with_quantities is not None:
            columns["values"] = raw_rows.quantities(columns, names, with_quantities)
        return replace(self, columns=columns)

    def with_times(self, sample: pl.Series, place: str, day_first: bool | None) -> Self:
        """Read the time cells together with a sample of every chunk's, to find the same form."""
        assert self.time_cells is not None
        size = len(self.time_cells)
        try:
            ticks, kind = times.read_times(joined([self.time_cells, sample]), place, day_first)
        except InputError as error:
            return replace(self, time_cells=None, time_range=error.with_traceback(None))
        own, known = ticks[:size], ticks[:size] if size else ticks
        first, last = int(known.min()), int(known.max())
        starters = self.columns["users"][(own == first) & (0 <= first <= TICKS)]
        shared = times.Times(ticks[size:].copy(), kind)
        found = TimeRange(shared, first, last, self.ids[USERS].gather(np.unique(starters)))
        columns = self.columns | {"times": own}
        return replace(self, columns=columns, time_cells=None, time_range=found)

    def times_found(self) -> TimeRange | InputError | None:
        """The outcome of `with_times`, as the result of a task."""
        return self.time_range

    def without_guests(self, guests: list[str]) -> Self:
        """The chunk without the rows of these users."""
        marks = self.ids[USERS].cast(pl.String).is_in(guests).to_numpy()
        if not len(marks):
            return self
        users, items = (vocabulary_of(ids) for ids in self.ids)
        rows = np.flatnonzero(~marks[self.columns["users"]])
        users, items, columns = long.only_rows(users, items, self.columns, rows)
        return replace(self, ids=(id_series(users), id_series(items)), columns=columns)

    def sampled_values(self, share: float) -> tuple[NDArray[Any], NDArray[Any]]:
        """A random share of the values, and the most extreme of the distinct ones."""
        values, rng = self.columns["values"], np.random.default_rng(self.summary.checksum)
        if share >= 1 or not len(values):
            return values, values[:0]
        levels = np.unique(values)
        sample = values[rng.integers(len(values), size=round(share * len(values)))]
        return sample, np.union1d(levels[:_EXTREMES], levels[-_EXTREMES:])

    def outliers(self, low: float, high: float, inliers: NDArray[Any]) -> Outliers | None:
        """The values beyond a range. `inliers` are the table's extremes within that range."""
        return outliers_beyond(
            np.append(self.columns["values"], inliers).astype(np.float32),
            (low, high),
            lambda row: self.header.place(self.lines[row], self.value_column),
        )

    def id_counts(self) -> tuple[NDArray[Any], ...]:
        """The number of rows of each user, and of each item."""
        return tuple(
            np.bincount(self.columns[name], minlength=len(self.ids[side]))
            for side, name in ((USERS, "users"), (ITEMS, "items"))
        )


def no_more_batches(forms: Mapping[str, Any]) -> Any:
    """The `rest` of a table whose rows are all in its head."""
    return iter(())


def id_series(vocabulary: Vocabulary) -> pl.Series:
    """All the ids, in a form that travels and joins far faster than Python's strings do."""
    return vocabulary.series(np.arange(len(vocabulary))).alias("id")


def vocabulary_of(ids: pl.Series) -> Vocabulary:
    """The reverse of `id_series`."""
    return Vocabulary(ids.to_numpy(writable=True))


def joined(pieces: Iterable[pl.Series]) -> pl.Series:
    """Pieces of one column, whose types may differ from file to file."""
    return dtypes.common([piece.to_frame("cell").lazy() for piece in pieces]).collect().to_series()


def checksum_of(arrays: Iterable[NDArray[Any]]) -> int:
    """The CRC-32 of some arrays."""
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(np.ascontiguousarray(array).view(np.uint8).data, checksum)
    return checksum
