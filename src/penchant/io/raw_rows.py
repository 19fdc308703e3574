"""The first step in reading a long table: all that each row can tell without the others."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io import arrays, times, title_column
from penchant.io.columns import Columns
from penchant.io.id_column import IdColumn, LineNumbers, drain
from penchant.io.numbers import Numbers
from penchant.io.options import Blank
from penchant.io.table import LINE_NUMBER, Table, quoted
from penchant.io.values import LARGEST, narrowed
from penchant.kernels import threads
from penchant.kernels.arrays import Indices, Mask

_TYPES = 256  # an event's type is stored in a byte


class RawRows(NamedTuple):
    """The rows that have a user, an item and a value, with their times not yet read."""

    users: Vocabulary
    items: Vocabulary
    columns: dict[str, NDArray[Any]]
    """Aligned arrays: "users", "items", "values", and any of "weights" and "types"."""
    type_names: tuple[str, ...]
    time_cells: pl.Series | None
    titles: pl.DataFrame | None
    """As `title_column.tally` gives them."""
    lines: LineNumbers
    skipped: dict[str, int]
    """The numbers of rows with no user, no item and no value."""
    missing_id: str | None
    decimal: str | None

    def types_with_quantities(self) -> set[str]:
        """The types of event that have a value other than 0."""
        if not self.type_names:
            return set()
        counts = np.bincount(self.columns["types"], self.columns["values"] != 0)
        return {self.type_names[at] for at in np.flatnonzero(counts)}


def read_raw_rows(table: Table, chosen: Columns, blank: Blank) -> RawRows:
    """The chosen columns of a table, or of a part of one."""
    reader = _RowReader(table, chosen, Numbers(table, blank))
    for batch in table.batches(reader.forms()):
        reader.add(batch)
    return reader.finish()


def quantities(
    columns: dict[str, NDArray[Any]], type_names: tuple[str, ...], with_quantities: Collection[str]
) -> NDArray[Any]:
    """The values, with 1 for each event of a type that never has a quantity, such as a view."""
    has_quantities = np.array([name in with_quantities for name in type_names], np.bool_)
    return np.where(has_quantities[columns["types"]], columns["values"], 1)


def check_type_count(source: str, count: int) -> None:
    """Refuse more types of event than can be stored."""
    if count > _TYPES:
        raise InputError(
            f"{source}: there are {count:,} types of event, and the limit is {_TYPES}. Name "
            "another column with event= (--event), or none with event=False (--no-event)."
        )


class _RowReader:
    """Gathers batches as compact columns."""

    def __init__(self, table: Table, chosen: Columns, numbers: Numbers) -> None:
        self._table, self._chosen, self._numbers = table, chosen, numbers
        self._ids = {"user": IdColumn(table, chosen.user), "item": IdColumn(table, chosen.item)}
        self._types = None if chosen.event is None else IdColumn(table, chosen.event)
        self._pieces: dict[str, list[Any]] = defaultdict(list)
        self._lines = LineNumbers()
        self._skipped = dict.fromkeys(("user", "item", "value"), 0)
        self._missing_id: str | None = None

    def forms(self) -> dict[int, Any]:
        chosen = self._chosen
        forms: dict[int, Any] = dict.fromkeys(chosen.roles().values())
        forms |= {
            at: self._numbers.form(at) for at in (chosen.value, chosen.weight) if at is not None
        }
        if (
            chosen.time is not None
            and times.compact(self._table.sample(chosen.time)).dtype == pl.Int64
        ):
            forms[chosen.time] = pl.Int64
        if chosen.title is not None:  # titles are grouped by the item's text, and not its code
            return forms | {ids.column: ids.form for ids in self._ids.values()}
        coded = [*self._ids.values(), self._types]
        return forms | {ids.column: ids.request for ids in coded if ids}

    def add(self, batch: pl.DataFrame) -> None:
        chosen = self._chosen
        for role, ids in self._ids.items():
            if (missing := ids.missing(batch)) is not None:
                self._missing_id = self._missing_id or ids.error_at(batch, missing)
                self._skipped[role] += int(missing.sum())
                batch = batch.filter(~missing)
        values: NDArray[Any] = np.ones(len(batch), np.float32)
        if chosen.value is not None:
            values = self._numbers.read(batch, chosen.value)
            absent = np.isnan(values)
            if self._types and chosen.counts_because:
                values = np.where(absent, 1, values)  # a view has no quantity, and is one event
            elif absent.any():
                batch, values = batch.filter(~absent), values[~absent]
                self._skipped["value"] += int(absent.sum())
        self._pieces["values"].append(narrowed(values))
        self._lines.add(batch)
        for ids in self._ids.values():
            ids.add(batch)
        if self._types:
            if (missing := self._types.missing(batch)) is not None:
                raise self._bad_cell(
                    batch, self._types.column, missing.to_numpy(), "a type of event"
                )
            self._types.add(batch)
        if chosen.weight is not None:
            weights = self._numbers.read(batch, chosen.weight)
            if (bad := ~((weights >= 0) & (weights <= LARGEST))).any():
                raise self._bad_cell(batch, chosen.weight, bad, "a weight of 0 or more")
            self._pieces["weights"].append(weights.astype(np.float32))
        if chosen.time is not None:
            self._pieces["times"].append(times.compact(batch[str(chosen.time)]).to_frame())
        if chosen.title is not None:
            self._pieces["titles"].append(title_column.tally(batch, chosen))

    def finish(self) -> RawRows:
        pieces = self._pieces
        stamps, titles = pieces.pop("times", None), pieces.pop("titles", None)
        columns = {name: np.concatenate(list(drain(piece))) for name, piece in pieces.items()}
        (users, columns["users"]), (items, columns["items"]) = threads.each(
            IdColumn.encode, tuple(self._ids.values())
        )
        if any(self._skipped.values()):  # text may have got its code before its row was skipped
            users, columns["users"] = arrays.in_use(users, columns["users"])
            items, columns["items"] = arrays.in_use(items, columns["items"])
        type_names: tuple[str, ...] = ()
        if self._types:
            type_names, columns["types"] = self._type_codes(*arrays.in_use(*self._types.encode()))
        cells = None
        if stamps:
            cells = pl.concat(drain(stamps), how="vertical_relaxed", rechunk=False).to_series()
        return RawRows(
            users, items, columns, type_names, cells, pl.concat(titles) if titles else None,
            self._lines, self._skipped, self._missing_id, self._numbers.decimal,
        )  # fmt: skip

    def _type_codes(self, types: Vocabulary, codes: Indices) -> tuple[tuple[str, ...], Any]:
        folded, merged = np.unique([str(it).casefold() for it in types.ids], return_inverse=True)
        check_type_count(self._table.source, len(folded))
        return tuple(folded.tolist()), merged.astype(np.uint8)[codes]

    def _bad_cell(self, batch: pl.DataFrame, column: int, bad: Mask, needed: str) -> InputError:
        row = batch.row(int(bad.argmax()), named=True)
        cell = "a blank" if row[str(column)] is None else quoted(row[str(column)])
        place = self._table.place(row[LINE_NUMBER], column)
        return InputError(f"{place}: {cell} is not {needed}. Correct it, or remove the row.")
