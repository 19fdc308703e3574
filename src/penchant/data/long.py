"""Tables with a row for each observation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from penchant.data import arrays, times
from penchant.data.columns import Columns, Wanted, choose_columns
from penchant.data.ids import BadIdError
from penchant.data.numbers import Numbers
from penchant.data.options import Blank
from penchant.data.ratings import Kind, Ratings
from penchant.data.table import LINE, Table
from penchant.data.values import judge
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.kernels.arrays import Indices, Offsets


def columns_of(
    table: Table, wanted: Wanted, kind: Kind | None = None, blank: Blank = None
) -> Columns:
    """Choose a table's columns by their names and their first cells."""
    samples = [table.sample(at).head(1000) for at in range(min(len(table.names), 100))]
    numbers = Numbers(table, blank)
    surveys = [numbers.survey(cells) for cells in samples]
    text = [at for at, (found, strays) in enumerate(surveys) if found < strays or not found]
    dated = [at for at, cells in enumerate(samples) if times.is_times(cells)]
    return choose_columns(table.names, wanted, kind, text=text, dated=dated, source=table.source)


def read_long(
    table: Table, wanted: Wanted, kind: Kind | None, blank: Blank, day_first: bool | None
) -> Ratings:
    """The ratings in a long table."""
    chosen = columns_of(table, wanted, kind, blank)
    roles = {"user": chosen.user, "item": chosen.item, "value": chosen.value, "time": chosen.time}
    user_ids, item_ids = IdColumn(table, chosen.user), IdColumn(table, chosen.item)
    numbers, values, stamps, blanks = Numbers(table, blank), [], [], 0
    for batch in table.batches([at for at in roles.values() if at is not None]):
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
    cells: dict[str, Any] = {"values": np.concatenate(list(_drain(values)))}
    cells["values"], kind, why = judge(
        cells["values"], table.source, kind, because if chosen.counts else None
    )
    users, cells["rows"] = user_ids.encode()
    items, cells["columns"] = item_ids.encode()
    when, problem = _times(table, chosen.time, stamps, day_first)
    notes = [
        *table.notes,
        table.took(roles),
        *["Decimals are written with a comma."] * (table.dialect.decimal == ","),
        *arrays.skipped(int(blanks)),
        why,
    ]
    # Popping hands over the only references, so that the sort can free each array when done.
    return Ratings.from_cells(
        users,
        items,
        cells.pop("rows"),
        cells.pop("columns"),
        cells.pop("values"),
        kind,
        when,
        notes=notes,
        time_problem=problem,
    )


class IdColumn:
    """Gathers a column of ids batch by batch, at four or eight bytes a row."""

    def __init__(self, table: Table, column: int) -> None:
        self._table, self._column = table, column
        self._categories = pl.Categorical(pl.Categories.random())
        self._integers = table.sample(column).dtype == pl.String  # until a cell shows otherwise
        self._pieces: list[pl.Series] = []
        self._lines: list[tuple[int, pl.Series | None]] = []

    def check(self, batch: pl.DataFrame) -> None:
        """Raise at the first row with no id."""
        if batch[str(self._column)].has_nulls():
            self._table.encode(batch, self._column)

    def add(self, batch: pl.DataFrame) -> None:
        """Keep a batch's ids."""
        cells, lines = batch[str(self._column)], batch[LINE]
        if cells.dtype.base_type() in (pl.String, pl.Categorical, pl.Enum):
            cells = self._as_integers(cells) if self._integers else self._as_categories(cells)
        if len(cells):
            self._pieces.append(cells)
            self._lines.append((lines[0], None if lines[-1] - lines[0] < len(lines) else lines))

    def _as_integers(self, cells: pl.Series) -> pl.Series:
        numbers = cells.cast(pl.Int32, strict=False)
        # Of the spellings that cast, only 0 and those with a sign or a leading zero sort below "1".
        if not numbers.has_nulls() and (cells.filter(cells < "1") == "0").all():
            return numbers
        self._integers, self._pieces = False, list(map(self._as_categories, self._pieces))
        return self._as_categories(cells)

    def _as_categories(self, cells: pl.Series) -> pl.Series:
        text = pl.first().cast(pl.String).cast(self._categories)
        return cells.to_frame().lazy().select(text).collect().to_series()

    def encode(self) -> tuple[Vocabulary, Indices]:
        """The ids, and each row's index."""
        sizes = np.cumsum([0, *map(len, self._pieces)])
        try:
            return Vocabulary.encode(
                pl.concat(list(_drain(self._pieces)) or [pl.Series([], dtype=pl.Int64)])
            )
        except BadIdError as error:
            piece = int(np.searchsorted(sizes, error.row or 0, "right")) - 1
            (first, lines), row = self._lines[piece], (error.row or 0) - int(sizes[piece])
            place = self._table.place(first + row if lines is None else lines[row], self._column)
            raise InputError(f"{place}: {error.problem}") from None


def _drain(pieces: list[Any]) -> Iterator[Any]:
    while pieces:
        yield pieces.pop(0)


def _smallest(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """The values in half the memory, where that loses nothing."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values) else values


def _times(
    table: Table, column: int | None, pieces: list[pl.Series], day_first: bool | None
) -> tuple[Offsets | None, str | None]:
    """The times, or else what is wrong with them."""
    if column is None:
        return None, None
    cells = pl.concat([piece.to_frame() for piece in _drain(pieces)], how="vertical_relaxed")
    try:
        place = f"{table.source}, {table.label(column)}"
        return times.read_times(cells.to_series(), place, day_first), None
    except InputError as error:
        return None, str(error)
