"""Tables with a row for each observation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.events import Kind, TimeKind
from penchant.data.ratings import Ratings
from penchant.data.report import Note, Skipped
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io import arrays, names, times, title_column
from penchant.io.assembly import Observations, assemble
from penchant.io.columns import ColumnOptions, Columns, Profile, choose_columns
from penchant.io.id_column import lookalikes
from penchant.io.numbers import BLANK_WORDS, Numbers
from penchant.io.options import Blank
from penchant.io.raw_rows import quantities, read_raw_rows
from penchant.io.table import Table, quoted
from penchant.kernels.arrays import Indices, Mask, Offsets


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
        [at for at, cells in words.items() if at in text and _is_feedback(cells)],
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
    users, items, values = (rows.columns[name] for name in ("users", "items", "values"))
    last = [*rows.users.labels(users[-1:]), *rows.items.labels(items[-1:])]
    if any(map(names.names_totals, last)):
        check_last_row(table.source, last, values[-1], values.sum(dtype=float), len(values))
    del users, items, values  # so that `assemble` can free them
    return assemble(rows, kind)


def read_rows(table: Table, chosen: Columns, blank: Blank, day_first: bool | None) -> Observations:
    """The chosen columns of every row that has a user, an item and a value."""
    raw = read_raw_rows(table, chosen, blank)
    users, items, columns, lines = raw.users, raw.items, raw.columns, raw.lines
    if raw.type_names and chosen.value is not None and chosen.counts_because:
        columns["values"] = quantities(columns, raw.type_names, raw.types_with_quantities())
    found: dict[str, Any] = {}
    if raw.time_cells is not None and chosen.time is not None:
        try:
            place = f"{table.source}, {table.label(chosen.time)}"
            columns["times"], kind = times.read_times(raw.time_cells, place, day_first)
            name = table.names[chosen.time]
            found["time_kind"] = time_kind(name, kind, columns["times"], columns["users"])
        except InputError as error:
            found["time_problem"] = str(error)
    rows = None
    if chosen.counts_because and (guests := guests_among(users)) is not None:
        rows = np.flatnonzero(~guests[columns["users"]])
        raw.skipped["user"] += len(columns["users"]) - len(rows)
        users, items, columns = only_rows(users, items, columns, rows)
    notes = notes_on(users, items, raw.skipped, raw.decimal, found.get("time_problem"))
    value = chosen.user if chosen.value is None else chosen.value
    return Observations(
        table.source,
        users,
        items,
        columns,
        lambda row: table.place(lines[row if rows is None else rows[row]], value),
        [*table.notes, table.columns_used(chosen.roles()), *notes],
        chosen.counts_because,
        is_named_rating(table.names[value]),
        type_names=raw.type_names,
        titles=None if raw.titles is None else title_column.commonest(raw.titles, items),
        missing_id=raw.missing_id,
        **found,
    )


def is_named_rating(name: str) -> bool:
    """Whether a column has a name such as "rating" or "stars"."""
    return names.role_of(name) == "rating" and names.is_strong(name)


def time_kind(name: str, read_as: TimeKind, ticks: Offsets, users: Indices) -> TimeKind:
    """A column is an order if its name says so, or if its numbers restart for each user."""
    restarts = read_as == "number" and times.restart(ticks, users)
    return "order" if restarts or names.role_of(name) == "order" else read_as


def only_rows(
    users: Vocabulary, items: Vocabulary, columns: dict[str, NDArray[Any]], rows: Offsets
) -> tuple[Vocabulary, Vocabulary, dict[str, NDArray[Any]]]:
    """Some of the rows, with only their ids. The users become integers if they now can."""
    columns = {name: column[rows] for name, column in columns.items()}
    users, columns["users"] = Vocabulary.encode(users.series(columns["users"]))
    items, columns["items"] = arrays.in_use(items, columns["items"])
    return users, items, columns


def notes_on(
    users: Vocabulary,
    items: Vocabulary,
    skipped: Mapping[str, int],
    decimal: str | None,
    time_problem: str | None,
) -> list[Note]:
    """The report's notes on how the rows were read."""
    return [
        *["Decimals are written with a comma."] * (decimal == ","),
        *(Skipped(count, f"with no {role}") for role, count in skipped.items()),
        *lookalikes(users, "user"),
        *lookalikes(items, "item"),
        *[f"Took no times. {time_problem}"] * (time_problem is not None),
    ]


def check_last_row(source: str, ids: list[Any], value: float, total: float, count: int) -> None:
    """Refuse a last row that is named like a total, and has the others' sum or mean.

    `total` and `count` are those of all the values, the last included.
    """
    if count > 3 and any(map(names.names_totals, ids)):
        others = total - float(value)
        if np.isclose(value, [others, others / (count - 1)], rtol=0.005).any():
            shown = quoted(", ".join(map(str, ids)))
            raise InputError(f"{source}: the last row, {shown}, sums up the others. Remove it.")


def _words(cells: pl.Series) -> pl.Series:
    """Cells as lower-case letters and digits; none, if they are neither text nor integers."""
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    if cells.dtype.base_type() not in (pl.String, pl.Categorical, pl.Enum):
        return pl.Series(dtype=pl.String)
    return cells.cast(pl.String).str.to_lowercase().str.replace_all(r"[\s_-]", "")


def _is_feedback(words: pl.Series) -> bool:
    return 2 * words.is_in(names.FEEDBACK).sum() > len(words)


def guests_among(users: Vocabulary) -> Mask | None:
    """Marks ids such as NULL, as exports write a missing user, if all the others are numbers."""
    if not users.is_text or not users.ids[0][0].isdigit():
        return None
    ids = users.series(np.arange(len(users)))
    blank, numeric = ids.str.to_lowercase().is_in(BLANK_WORDS), ids.str.contains(r"^\d+(\.0)?$")
    return blank.to_numpy() if blank.any() and (blank | numeric).all() else None
