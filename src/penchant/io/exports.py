"""The table that a service exports of one person's ratings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from penchant.data.events import Kind
from penchant.data.report import Note
from penchant.io import times
from penchant.io.columns import ColumnOptions, ColumnPicker
from penchant.io.dialect import Hints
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
) -> tuple[Sequence[tuple[Any, ...]], list[Note]]:
    """Rows of (id, value, title, year), oldest first where that matters, and lines to report."""
    try:
        with open_table(data, options, Hints(wanted.names(), listing=True)) as table:
            numbers = Numbers(table, blank)
            roles = _choose(table, wanted, kind, numbers)
            rows = table.whole()
            return _entries(table, rows, roles, numbers, kind, day_first), [
                *table.notes,
                table.columns_used(roles),
            ]
    except NoRowsError:
        return [], []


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
    table: Table,
    rows: pl.DataFrame,
    roles: dict[str, int | None],
    numbers: Numbers,
    kind: Kind,
    day_first: bool | None,
) -> list[tuple[Any, ...]]:
    item, value, title, year, time = roles.values()
    columns: list[list[Any]] = [[None] * len(rows)] * 4
    if item is not None:
        columns[0] = [None if str(cell).strip() == "" else cell for cell in rows[str(item)]]
    if value is not None:
        columns[1] = numbers.read(rows, value).tolist()
    if title is not None:
        columns[2] = [(cell or "").strip() or None for cell in rows[str(title)].cast(pl.String)]
    if year is not None:
        columns[3] = [
            int(cell) if 0 < cell < 1e4 else None for cell in numbers.coerce(rows[str(year)])
        ]
    entries = list(zip(*columns, strict=True))
    keys = [(str(id), title, year) for id, _, title, year in entries]
    for line, (id, _, name, _) in zip(rows[LINE_NUMBER], entries, strict=True):
        if id is None and name is None:
            raise table.error(f"{table.unit} {line} names no item. Fill it in, or remove the row.")
    if time is None or kind == "counts" or value is None or len(set(keys)) == len(keys):
        return entries
    when = times.read_times(
        rows[str(time)], f"{table.source}, {table.label(time)}", day_first
    ).times
    return [entries[at] for at in np.argsort(when, kind="stable")]
