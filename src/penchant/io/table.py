"""An input table: named columns, rows that come in batches, and the place of each cell."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import polars as pl

from penchant import limits
from penchant.data.ids import BadIdError, TextCodes
from penchant.data.report import ColumnsUsed, Note
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.kernels.arrays import Indices

LINE_NUMBER = "line"
"""The column of a batch that holds each row's place in its source. The others are "0", "1", ..."""
NO_HEADER = "No header row."


@dataclass(frozen=True)
class Dialect:
    """How a text file is written."""

    separator: str = ","
    decimal: str | None = None
    encoding: str = "utf-8"
    byte_order_mark: bool = False
    line_end: str = "\n"


@dataclass(frozen=True)
class Table:
    """The rows of any source, to be read once. Cells from text files and sheets are all text."""

    source: str
    header: list[str] | None
    head: pl.DataFrame
    """The first batch, from which the columns are chosen."""
    rest: Callable[[dict[str, Any]], Iterator[pl.DataFrame]]
    """The later batches, with at least the columns asked for, each with its form or None."""
    unit: str = "row"
    dialect: Dialect = Dialect()
    notes: Sequence[Note] = ()
    """Complete only once every batch has been read."""
    pivoted: bool = False
    """Whether pandas says that the column names are the values of some variable."""
    row_labels: pl.Series | None = None
    """A pandas index of unnamed integers: it labels the rows only if no column does."""
    partition_keys: tuple[int, ...] = ()
    """The columns that come from the names of folders. Only a name can give them a role."""
    gives_codes: bool = False
    """Whether `rest` takes a `TextCodes` as a form."""

    @cached_property
    def names(self) -> list[str]:
        """The name of each column; empty where it has none."""
        return [name.strip() for name in self.header or [""] * (self.head.width - 1)]

    def sample(self, column: int) -> pl.Series:
        """A column of the first batch."""
        return self.head[str(column)]

    def batches(self, forms: Mapping[int, Any]) -> Iterator[pl.DataFrame]:
        """Every row of some columns.

        A column's form is None or a type of number. Its text may then come already parsed as that
        type, which is faster, from a batch where every cell is such a number, plainly written. The
        form may also be a `TextCodes`, whose codes a text file may then give in place of the text.
        """
        asked = {str(column): form for column, form in forms.items()}
        if not self.gives_codes:
            asked = {key: None if isinstance(it, TextCodes) else it for key, it in asked.items()}
        keys = [LINE_NUMBER, *asked]
        yield self.head.select(keys)
        rows = len(self.head)
        for batch in self.rest(asked):
            rows += len(batch)
            limits.check_limit(f"The number of rows in {self.source}", rows, limits.ROWS)
            limits.check_memory(
                f"Reading {self.source}", rows * len(keys) * 6, "Use a sample, or a cluster."
            )
            yield batch[keys]

    def whole(self, columns: Sequence[int] | None = None) -> pl.DataFrame:
        """Every row at once."""
        wanted = range(len(self.names)) if columns is None else columns
        return pl.concat(self.batches(dict.fromkeys(wanted)))

    def with_decimal(self, mark: str | None) -> Self:
        """The table with this decimal mark."""
        return replace(self, dialect=replace(self.dialect, decimal=mark))

    def promote_header(self, rows: pl.DataFrame) -> tuple[Self, pl.DataFrame]:
        """The table with the first of `rows` as its header, and the remaining rows."""
        header = ["" if cell is None else str(cell) for cell in rows.drop(LINE_NUMBER).row(0)]
        notes = [note for note in self.notes if note != NO_HEADER]
        return replace(self, header=header, notes=notes), rows[1:]

    def label(self, column: int) -> str:
        """A column, as a message names it."""
        return f"column {quoted(self.names[column]) if self.names[column] else column + 1}"

    def place(self, line: int, column: int) -> str:
        """A cell, as a message names it."""
        return f"{self.source}, {self.unit} {line}, {self.label(column)}"

    def columns_used(self, roles: Mapping[str, int | None]) -> ColumnsUsed:
        """The report's note on which column fills each role."""
        used = ((role, self.label(at)) for role, at in roles.items() if at is not None)
        return ColumnsUsed(tuple(used))

    def error(self, problem: str) -> InputError:
        """An error about the table as a whole."""
        return InputError(f"{self.source}: {problem}")

    def encode(self, rows: pl.DataFrame, column: int) -> tuple[Vocabulary, Indices]:
        """The ids in a column of some rows."""
        try:
            return Vocabulary.encode(rows[str(column)])
        except BadIdError as error:
            place = self.place(rows[LINE_NUMBER][error.row or 0], column)
            raise InputError(f"{place}: {error.problem}") from None


def quoted(value: Any) -> str:
    """A cell for a message: short, and with escaped control characters."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
