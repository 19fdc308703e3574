"""Tables with a row for each observation."""

from typing import Any

import numpy as np
import polars as pl

from penchant.data.events import Events, Kind
from penchant.data.ratings import Ratings
from penchant.data.report import Note
from penchant.errors import InputError
from penchant.io import arrays, times
from penchant.io.columns import ColumnOptions, Columns, choose_columns
from penchant.io.id_column import IdColumn, drain
from penchant.io.names import names_totals
from penchant.io.numbers import Numbers
from penchant.io.options import Blank
from penchant.io.table import Table, quoted
from penchant.io.values import infer_kind
from penchant.kernels import threads
from penchant.kernels.arrays import Floats


def columns_of(
    table: Table, wanted: ColumnOptions, kind: Kind | None = None, blank: Blank = None
) -> Columns:
    """Choose a table's columns by their names and their first cells."""
    samples = [table.sample(at).head(1000) for at in range(min(len(table.names), 100))]
    numbers = Numbers(table, blank)
    surveys = [numbers.count(cells) for cells in samples]
    text = [at for at, (found, strays) in enumerate(surveys) if found < strays or not found]
    dated = [at for at, cells in enumerate(samples) if times.is_times(cells)]
    return choose_columns(table.names, wanted, kind, text=text, dated=dated, source=table.source)


def read_long(
    table: Table, wanted: ColumnOptions, kind: Kind | None, blank: Blank, day_first: bool | None
) -> Ratings:
    """The ratings in a long table."""
    chosen = columns_of(table, wanted, kind, blank)
    roles = {"user": chosen.user, "item": chosen.item, "value": chosen.value, "time": chosen.time}
    user_ids, item_ids = IdColumn(table, chosen.user), IdColumn(table, chosen.item)
    numbers, values, stamps, blanks = Numbers(table, blank), [], [], 0
    forms: dict[int, Any] = {} if chosen.time is None else {chosen.time: None}
    if chosen.value is not None:
        forms[chosen.value] = numbers.form(chosen.value)
    for batch in table.batches(forms | {chosen.user: user_ids.form, chosen.item: item_ids.form}):
        user_ids.check(batch)
        item_ids.check(batch)
        if chosen.value is None:
            values.append(np.ones(len(batch), np.float32))
        else:
            piece = numbers.read(batch, chosen.value)
            if (absent := np.isnan(piece)).any():
                batch, piece, blanks = batch.filter(~absent), piece[~absent], blanks + absent.sum()
            values.append(_smallest(piece))
        user_ids.add(batch)
        item_ids.add(batch)
        if chosen.time is not None:
            stamps.append(times.compact(batch[str(chosen.time)]))

    because = "since there is no value column" if chosen.value is None else "by the column's name"
    cells: dict[str, Any] = {"values": np.concatenate(list(drain(values)))}
    cells["values"], kind, why = infer_kind(
        cells["values"], table.source, kind, because if chosen.counts else None
    )
    (users, cells["rows"]), (items, cells["columns"]) = threads.each(
        IdColumn.encode, (user_ids, item_ids)
    )
    last = *users.labels(cells["rows"][-1:]), *items.labels(cells["columns"][-1:])
    if any(map(names_totals, last)) and _ends_in_a_summary(cells["values"]):
        raise table.error(f"the last row, {quoted(last)}, sums up the others. Remove it.")
    when, problem = _times(table, chosen.time, stamps, day_first)
    notes: list[Note] = [
        *table.notes,
        table.columns_used(roles),
        *["Decimals are written with a comma."] * (numbers.decimal == ","),
        arrays.skipped(int(blanks)),
        why,
    ]
    # Popping hands over the only references, so that the sort can free each array when done.
    events = Events.from_columns(
        cells.pop("rows"),
        cells.pop("columns"),
        cells.pop("values"),
        (len(users), len(items)),
        kind,
        valued=chosen.value is not None,
        **when,
    )
    return Ratings.of(users, items, events, notes, problem)


def _ends_in_a_summary(values: Floats) -> bool:
    total, count = values[:-1].sum(dtype=np.float64), len(values) - 1
    return count > 2 and bool(np.isclose(values[-1], [total, total / count], rtol=0.005).any())


def _smallest(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """The values in half the memory, where that loses nothing."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values) else values


def _times(
    table: Table, column: int | None, pieces: list[pl.Series], day_first: bool | None
) -> tuple[dict[str, Any], str | None]:
    """The times, or else what is wrong with them."""
    if column is None:
        return {}, None
    cells = pl.concat([piece.to_frame() for piece in drain(pieces)], how="vertical_relaxed")
    try:
        place = f"{table.source}, {table.label(column)}"
        return times.read_times(cells.to_series(), place, day_first)._asdict(), None
    except InputError as error:
        return {}, str(error)
