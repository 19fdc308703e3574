"""The table that a service exports of one person's ratings or events."""

from typing import Any

import numpy as np
import polars as pl

from penchant.data.events import TICKS, Kind, TimeKind
from penchant.data.report import Note
from penchant.errors import InputError
from penchant.io import times
from penchant.io.columns import ColumnOptions, ColumnPicker
from penchant.io.dialect import Hints
from penchant.io.history import Entries, Entry
from penchant.io.numbers import Numbers
from penchant.io.options import Blank, FileOptions
from penchant.io.sources import open_table
from penchant.io.table import LINE_NUMBER, Table
from penchant.io.values import NoRowsError


def read_export(
    data: Any,
    wanted: ColumnOptions,
    kind: Kind,
    blank: Blank,
    day_first: bool | None,
    options: FileOptions,
) -> Entries:
    """The rows of the table, oldest first."""
    try:
        with open_table(data, options, Hints(wanted.names(), listing=True)) as table:
            numbers = Numbers(table, blank)
            roles = _choose(table, wanted, kind, numbers)
            rows = table.whole([at for at in roles.values() if at is not None])
            entries = _entries(table, rows, roles, numbers)
            notes = [*table.notes, table.columns_used(roles)]
            return _in_order(table, rows, roles, entries, notes, kind, day_first)
    except NoRowsError:
        return Entries([])


def _choose(
    table: Table, wanted: ColumnOptions, kind: Kind, numbers: Numbers
) -> dict[str, int | None]:
    choice = ColumnPicker(table.names, table.source)
    item, value = choice.given("item", wanted.item), choice.given("rating", wanted.rating)
    time = choice.given("time", wanted.time)
    item = choice.named("item", "item") if item is None else item
    value = choice.value(kind) if wanted.rating is None else value
    time = next(iter(choice.candidates("time")), None) if wanted.time is None else time
    title, year = choice.named("item", "title"), next(iter(choice.candidates("year")), None)
    for user in choice.candidates("user"):
        if table.sample(user).n_unique() > 1:
            raise table.error(
                f"{table.label(user)} has several users, and a history is one person's."
            )
    free = [at for at in choice.free() if not times.is_times(table.sample(at))]
    if item is None and title is None:
        if not free or (table.header is None and len(free) > 2):
            raise table.error("it is not clear which column has the items. Name it with item=.")
        item = free.pop(0)
    if value is None and wanted.rating is None:
        text = [at for at in free if not numbers.is_numeric(table.sample(at))]
        value = choice.unnamed_value(free, False, text, ())
    return {"item": item, "value": value, "title": title, "year": year, "time": time}


def _entries(
    table: Table, rows: pl.DataFrame, roles: dict[str, int | None], numbers: Numbers
) -> list[Entry]:
    columns: dict[str, list[Any]] = {}
    for role, at in roles.items():
        if at is None or role == "time":
            continue
        cells = rows[str(at)]
        if role == "item":
            columns["id"] = [None if str(cell).strip() == "" else cell for cell in cells]
        elif role == "value":
            columns[role] = numbers.read(rows, at).tolist()
        elif role == "year":
            columns[role] = [int(it) if 0 < it < 1e4 else None for it in numbers.coerce(cells)]
        else:
            columns[role] = [(cell or "").strip() or None for cell in cells.cast(pl.String)]
    blanks = [None] * len(rows)
    entries = list(map(Entry, *(columns.get(name, blanks) for name in Entry._fields)))
    for line, entry in zip(rows[LINE_NUMBER], entries, strict=True):
        if entry.id is None and entry.title is None:
            raise table.error(f"{table.unit} {line} names no item. Fill it in, or remove the row.")
    return entries


def _in_order(
    table: Table,
    rows: pl.DataFrame,
    roles: dict[str, int | None],
    entries: list[Entry],
    notes: list[Note],
    kind: Kind,
    day_first: bool | None,
) -> Entries:
    """The entries with their times. A bare list of items is in order, as a Python list is."""
    time_kind: TimeKind = "order"
    if (column := roles["time"]) is not None:
        place = f"{table.source}, {table.label(column)}"
        try:
            when, time_kind = times.read_times(rows[str(column)], place, day_first)
        except InputError as error:
            repeats = len({(str(it.id), it.name) for it in entries}) < len(entries)
            if repeats and kind == "ratings" and roles["value"] is not None:
                raise  # the latest rating must win
            return Entries(entries, None, [*notes, f"Took no order from the times. {error}"])
    elif len(table.names) == 1:
        when = np.arange(len(entries)) * TICKS
    else:
        return Entries(entries, None, notes)
    order = np.argsort(when, kind="stable").tolist()
    return Entries([entries[at]._replace(time=int(when[at])) for at in order], time_kind, notes)
