"""Pairs to predict, and lists of ids."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, Unpack

import polars as pl

from penchant.data.events import TICKS
from penchant.data.report import Report, counted
from penchant.data.vocabulary import Vocabulary
from penchant.io.columns import ColumnOptions, ColumnPicker
from penchant.io.dialect import Hints
from penchant.io.id_column import IdColumn
from penchant.io.long import columns_of
from penchant.io.names import is_unnamed, role_of, simplified
from penchant.io.options import Column, FileOptions
from penchant.io.paths import is_file
from penchant.io.sources import open_table
from penchant.io.table import Table
from penchant.io.times import read_times
from penchant.io.values import NoRowsError

Side: TypeAlias = Literal["user", "item"]


@dataclass(frozen=True, eq=False)
class IdPairs:
    """Users and items in the order given, repeats included."""

    users: pl.Series
    items: pl.Series
    report: Report
    times: pl.Series | None = None
    """Dates or numbers, if they were asked for and the table has them."""

    def __len__(self) -> int:
        return len(self.users)


def read_pairs(
    data: Any,
    *,
    user: Column | None = None,
    item: Column | None = None,
    time: Column | Literal[False] | None = False,
    day_first: bool | None = None,
    **options: Unpack[FileOptions],
) -> IdPairs:
    """The user and item columns of a table. With `time=None`, also any column of times."""
    wanted = ColumnOptions(user, item, rating=False, time=time, event=False, weight=False)
    if isinstance(data, tuple):
        data = dict(zip(("user", "item"), data, strict=False))
    with open_table(data, options, Hints(wanted.names())) as table:
        chosen = columns_of(table, wanted)
        ids, times = {"user": chosen.user, "item": chosen.item}, None
        timed = {} if chosen.time is None else {"time": chosen.time}
        users, items, *cells = read_id_columns(table, ids, *timed.values())
        if chosen.time is not None:
            place = f"{table.source}, {table.label(chosen.time)}"
            ticks, kind = read_times(cells[0], place, day_first)
            times = (
                pl.Series(ticks).cast(pl.Datetime) if kind == "date" else pl.Series(ticks / TICKS)
            )
        notes = counted(len(users), "pair"), *table.notes, table.columns_used(ids | timed)
        return IdPairs(users, items, Report(notes), times)


def read_ids(
    data: Any, side: Side, *, column: Column | None = None, **options: Unpack[FileOptions]
) -> pl.Series:
    """Ids in the order given: a sequence, a file with one a line, or a column of a table."""
    if not is_file(data) and not hasattr(data, "columns"):
        ids, indices = Vocabulary.encode(data)
        return ids.series(indices).alias(side)
    expected = Hints(ColumnOptions(column).names(), listing=True)
    try:
        with open_table(data, options, expected) as table:
            return read_id_columns(table, {side: id_column(table, side, column)})[0]
    except NoRowsError:
        return pl.Series(side, [], pl.Int64)


def id_column(table: Table, side: Side, column: Column | None) -> int:
    """The column named for a side, or else "id", or else the first that could hold its ids."""
    choice, names = ColumnPicker(table.names, table.source), table.names
    found = choice.given("column", column)
    found = choice.named("column", side) if found is None else found
    if found is not None:
        return found
    possible = [at for at, name in enumerate(names) if simplified(name) == "id"]
    possible += [at for at, name in enumerate(names) if role_of(name) in (None, "title")]
    if len(possible) > 1 and is_unnamed(names[0]) and table.header and _counts_rows(table):
        possible.remove(0)
    other = "item" if side == "user" else "user"
    if not possible or role_of(names[0]) == other:
        raise table.error(
            f"no column identifies the {side} among {choice.listed(range(len(names)))}. "
            f"Name one '{side}'."
        )
    return possible[0]


def _counts_rows(table: Table) -> bool:
    """Whether the first column is just 0, 1, 2, ... beside another that could hold ids."""
    first, second = table.sample(0).cast(pl.String), table.sample(1)
    numbered = first.to_list() == list(map(str, range(len(first))))
    return numbered and second.n_unique() == len(second)


def read_id_columns(table: Table, columns: dict[str, int], *plain: int) -> list[pl.Series]:
    """Some columns of a table as ids, each under its given name, and then others as they are."""
    readers = {name: IdColumn(table, at) for name, at in columns.items()}
    forms: dict[int, Any] = {at: readers[name].form for name, at in columns.items()}
    pieces: dict[int, list[pl.Series]] = {at: [] for at in plain}
    for batch in table.batches(forms | dict.fromkeys(plain)):
        for at, cells in pieces.items():
            cells.append(batch[str(at)])
        for reader in readers.values():
            reader.check(batch)
            reader.add(batch)
    encoded = {name: reader.encode() for name, reader in readers.items()}
    named = [ids.series(indices).alias(name) for name, (ids, indices) in encoded.items()]
    return named + [pl.concat(cells) for cells in pieces.values()]
