"""Tables with a row for each observation."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.events import Kind
from penchant.data.ratings import Ratings
from penchant.data.report import Note, Skipped
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io import arrays, names, times, title_column
from penchant.io.assembly import Observations, assemble
from penchant.io.columns import ColumnOptions, Columns, Profile, choose_columns
from penchant.io.id_column import IdColumn, LineNumbers, drain, lookalikes
from penchant.io.numbers import BLANK_WORDS, Numbers
from penchant.io.options import Blank
from penchant.io.table import LINE_NUMBER, Table, quoted
from penchant.io.values import LARGEST, narrowed
from penchant.kernels import threads
from penchant.kernels.arrays import Floats, Indices, Mask

_TYPES = 256  # an event's type is stored in a byte


def columns_of(
    table: Table, wanted: ColumnOptions, kind: Kind | None = None, blank: Blank = None
) -> Columns:
    """Choose a table's columns by their names and their first cells."""
    samples = dict(enumerate(map(table.sample, range(min(len(table.names), 100)))))
    samples = {at: cells.drop_nulls().head(1000) for at, cells in samples.items()}
    numbers = Numbers(table, blank)
    counts = {at: numbers.count(cells) for at, cells in samples.items()}
    text = [at for at, (found, invalid) in counts.items() if found < invalid or not found]
    dated = [at for at, cells in samples.items() if times.is_times(cells)]
    words = {at: _words(cells) for at, cells in samples.items() if at not in dated}
    profile = Profile(
        text,
        dated,
        [at for at, cells in words.items() if 0 < cells.n_unique() <= 100],
        [at for at, cells in words.items() if 2 * cells.is_in(names.FEEDBACK).sum() > len(cells)],
        table.partition_keys,
    )
    chosen = choose_columns(table.names, wanted, kind, profile, table.source)
    titles = names.titles_by_preference(table.names)
    titles = [
        at for at in titles if at in words and at in text and at not in chosen.roles().values()
    ]
    return replace(
        chosen,
        title=next((at for at in titles if title_column.follows_item(table, at, chosen)), None),
    )


def read_long(
    table: Table, wanted: ColumnOptions, kind: Kind | None, blank: Blank, day_first: bool | None
) -> Ratings:
    """The ratings in a long table."""
    rows = read_rows(table, columns_of(table, wanted, kind, blank), blank, day_first)
    users, items = rows.columns["users"][-1:].copy(), rows.columns["items"][-1:].copy()
    last = *rows.users.labels(users), *rows.items.labels(items)
    if any(map(names.names_totals, last)) and _ends_in_a_summary(rows.columns["values"]):
        raise table.error(
            f"the last row, {quoted(', '.join(map(str, last)))}, sums up the others. Remove it."
        )
    return assemble(rows, kind)


def read_rows(table: Table, chosen: Columns, blank: Blank, day_first: bool | None) -> Observations:
    """The chosen columns of every row that has a user, an item and a value."""
    reader = _RowReader(table, chosen, Numbers(table, blank))
    for batch in table.batches(reader.forms()):
        reader.add(batch)
    return reader.finish(day_first)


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

    def finish(self, day_first: bool | None) -> Observations:
        table, chosen, pieces = self._table, self._chosen, self._pieces
        stamps, titles = pieces.pop("times", None), pieces.pop("titles", None)
        columns = {name: np.concatenate(list(drain(piece))) for name, piece in pieces.items()}
        (users, columns["users"]), (items, columns["items"]) = threads.each(
            IdColumn.encode, tuple(self._ids.values())
        )
        if any(self._skipped.values()):  # text may have got its code before its row was skipped
            users, columns["users"] = arrays.in_use(users, columns["users"])
            items, columns["items"] = arrays.in_use(items, columns["items"])
        found: dict[str, Any] = {}
        if self._types:
            found["type_names"], columns["types"] = self._type_codes(
                *arrays.in_use(*self._types.encode())
            )
            if chosen.value is not None and chosen.counts_because:
                has_quantities = np.bincount(columns["types"], columns["values"] != 0) > 0
                columns["values"][~has_quantities[columns["types"]]] = 1
        if stamps and chosen.time is not None:
            cells = pl.concat(drain(stamps), how="vertical_relaxed", rechunk=False).to_series()
            try:
                place = f"{table.source}, {table.label(chosen.time)}"
                columns["times"], kind = times.read_times(cells, place, day_first)
                is_order = names.role_of(table.names[chosen.time]) == "order"
                is_order |= kind == "number" and times.restart(columns["times"], columns["users"])
                found["time_kind"] = "order" if is_order else kind
            except InputError as error:
                found["time_problem"] = str(error)
        rows = None
        if chosen.counts_because and (guests := _guests(users)) is not None:
            rows = np.flatnonzero(~guests[columns["users"]])
            self._skipped["user"] += len(columns["users"]) - len(rows)
            columns = {name: column[rows] for name, column in columns.items()}
            users, columns["users"] = Vocabulary.encode(users.series(columns["users"]))
            items, columns["items"] = arrays.in_use(items, columns["items"])
        notes: list[Note] = [
            *table.notes,
            table.columns_used(chosen.roles()),
            *["Decimals are written with a comma."] * (self._numbers.decimal == ","),
            *(Skipped(count, f"with no {role}") for role, count in self._skipped.items()),
            *lookalikes(users, "user"),
            *lookalikes(items, "item"),
            *[f"Took no times. {found.get('time_problem')}"] * ("time_problem" in found),
        ]
        value, lines = chosen.user if chosen.value is None else chosen.value, self._lines
        return Observations(
            table.source,
            users,
            items,
            columns,
            lambda row: table.place(lines[row if rows is None else rows[row]], value),
            notes,
            chosen.counts_because,
            names.role_of(table.names[value]) == "rating" and names.is_strong(table.names[value]),
            titles=title_column.commonest(pl.concat(titles), items) if titles else None,
            missing_id=self._missing_id,
            **found,
        )

    def _type_codes(self, types: Vocabulary, codes: Indices) -> tuple[tuple[str, ...], Any]:
        folded, merged = np.unique([str(it).casefold() for it in types.ids], return_inverse=True)
        if len(folded) > _TYPES:
            raise self._table.error(
                f"there are {len(folded):,} types of event, and the limit is {_TYPES}. Name "
                "another column with event= (--event), or none with event=False (--no-event)."
            )
        return tuple(folded.tolist()), merged.astype(np.uint8)[codes]

    def _bad_cell(self, batch: pl.DataFrame, column: int, bad: Mask, needed: str) -> InputError:
        row = batch.row(int(bad.argmax()), named=True)
        cell = "a blank" if row[str(column)] is None else quoted(row[str(column)])
        place = self._table.place(row[LINE_NUMBER], column)
        return InputError(f"{place}: {cell} is not {needed}. Correct it, or remove the row.")


def _words(cells: pl.Series) -> pl.Series:
    """Cells as lower-case letters and digits; none, if they are neither text nor integers."""
    if (
        cells.dtype.base_type() not in (pl.String, pl.Categorical, pl.Enum)
        and not cells.dtype.is_integer()
    ):
        return pl.Series(dtype=pl.String)
    return cells.cast(pl.String).str.to_lowercase().str.replace_all(r"[\s_-]", "")


def _guests(users: Vocabulary) -> Mask | None:
    """Marks ids such as NULL, as exports write a missing user, if all the others are numbers."""
    if not users.is_text or not users.ids[0][0].isdigit():
        return None
    ids = users.series(np.arange(len(users)))
    blank, numeric = ids.str.to_lowercase().is_in(BLANK_WORDS), ids.str.contains(r"^\d+(\.0)?$")
    return blank.to_numpy() if blank.any() and (blank | numeric).all() else None


def _ends_in_a_summary(values: Floats) -> bool:
    total, count = values[:-1].sum(dtype=np.float64), len(values) - 1
    return count > 2 and bool(np.isclose(values[-1], [total, total / count], rtol=0.005).any())
