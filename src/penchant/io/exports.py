"""The table that a service exports of one person's ratings or events."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from penchant.data.events import TICKS, Kind, TimeKind
from penchant.data.report import Note
from penchant.errors import InputError
from penchant.io import names, times
from penchant.io.columns import ColumnOptions, ColumnPicker
from penchant.io.dialect import Hints
from penchant.io.history import Entries, Entry
from penchant.io.numbers import Numbers
from penchant.io.options import Blank, FileOptions
from penchant.io.sources import open_table
from penchant.io.table import LINE_NUMBER, Table
from penchant.io.values import LARGEST, NoRowsError


def read_export(
    data: Any,
    wanted: ColumnOptions,
    kind: Kind,
    type_names: Sequence[str],
    blank: Blank,
    day_first: bool | None,
    options: FileOptions,
) -> Entries:
    """The rows of the table, oldest first."""
    try:
        with open_table(data, options, Hints(wanted.names(), listing=True)) as table:
            numbers = Numbers(table, blank)
            roles = _choose(table, wanted, kind, type_names, numbers)
            rows = table.whole([at for at in roles.values() if at is not None])
            entries = _entries(table, rows, roles, numbers, kind)
            notes = [*table.notes, table.columns_used(roles)]
            return _in_order(table, rows, roles, entries, notes, kind, day_first)
    except NoRowsError:
        return Entries([])


def _choose(
    table: Table, wanted: ColumnOptions, kind: Kind, type_names: Sequence[str], numbers: Numbers
) -> dict[str, int | None]:
    """The column of each role. Position decides only between an item and its value."""
    picker = ColumnPicker(table.names, table.source)
    _, item, value, time, event, weight = (picker.given(*it) for it in vars(wanted).items())
    item = picker.named("item", "item") if item is None else item
    value = picker.value(kind) if wanted.rating is None else value
    if wanted.time is None:
        time = picker.take(picker.candidates("time"))
    if wanted.event is None and type_names:
        found = picker.candidates("event")  # a bare "type" is as often the item's
        found = [at for at in found if _may_be_types(table, at, type_names)]
        event = picker.only("event", found)
    if wanted.weight is None:
        weight = picker.named("weight", "weight")
    title, year = picker.named("item", "title"), picker.take(picker.candidates("year"))
    for user in picker.candidates("user"):
        if table.sample(user).n_unique() > 1:
            raise table.error(
                f"{table.label(user)} has several users, and a history is one person's."
            )
    dated = [at for at in picker.free() if times.is_dates(table.sample(at))]
    free = [at for at in picker.free() if not times.is_times(table.sample(at))]
    if item is None and title is None:
        if not free or (table.header is None and len(free) > 2):
            raise table.error("it is not clear which column has the items. Name it with item=.")
        item = free.pop(0)
    if value is None and event is None and wanted.rating is None:
        if (
            weight is not None
            and wanted.weight is None
            and names.is_weight_or_count(table.names[weight])
        ):
            value, weight = weight, None
        else:
            value = _unnamed_value(table, picker, free, numbers)
    if time is None and wanted.time is None:
        held = [at for at in dated if names.may_be_time(table.names[at])]
        # In an export of ratings, "position" is a place in a sorted list.
        time = picker.take(held or picker.candidates("order") * (value is None))
    roles = {"item": item, "value": value, "title": title, "year": year, "time": time}
    return roles | {"event type": event, "weight": weight}


def _may_be_types(table: Table, column: int, type_names: Sequence[str]) -> bool:
    cells = table.sample(column).cast(pl.String).str.to_lowercase()
    return names.simplified(table.names[column]) != "type" or cells.is_in(type_names).any()


def _unnamed_value(
    table: Table, picker: ColumnPicker, free: list[int], numbers: Numbers
) -> int | None:
    found = [at for at in free if names.may_be_value(table.names[at])]
    found = [
        at for at in found if (count := numbers.count(table.sample(at)))[0] >= max(1, count[1])
    ]
    if found and len(free) > 2:
        raise table.error(
            f"no name tells whether {picker.listed(found)} holds ratings or counts. Name their "
            "column with rating= (--rating), or give rating=False (--no-rating) if there is none."
        )
    return picker.only("rating", found)


def _entries(
    table: Table, rows: pl.DataFrame, roles: dict[str, int | None], numbers: Numbers, kind: Kind
) -> list[Entry]:
    columns: dict[str, list[Any]] = {}
    for role, at in roles.items():
        if at is None or role == "time":
            continue
        cells = rows[str(at)]
        if role == "item":
            columns["id"] = [None if str(cell).strip() == "" else cell for cell in cells]
        elif role == "value":
            values = numbers.read(rows, at)
            if roles["event type"] is not None and kind == "counts":
                values = np.where(
                    np.isnan(values) | (values == 0), 1, values
                )  # a view has no quantity, and is one event
            columns[role] = values.tolist()
        elif role == "weight":
            weights = numbers.read(rows, at)
            if (bad := ~((weights >= 0) & (weights <= LARGEST))).any():
                place = table.place(rows[LINE_NUMBER][int(bad.argmax())], at)
                raise InputError(f"{place}: a weight must be a number, 0 or more. Correct it.")
            columns[role] = weights.tolist()
        elif role == "year":
            columns[role] = [int(it) if 0 < it < 1e4 else None for it in numbers.coerce(cells)]
        else:
            texts = [(cell or "").strip() or None for cell in cells.cast(pl.String)]
            columns["title" if role == "title" else "type"] = texts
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
            when, read_as = times.read_times(rows[str(column)], place, day_first)
            time_kind = "order" if names.role_of(table.names[column]) == "order" else read_as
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
