"""A table's column of ids, gathered batch by batch at four or eight bytes a row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from penchant.data.ids import BadIdError, TextCodes
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io.table import LINE_NUMBER, Table
from penchant.kernels.arrays import Indices
from penchant.kernels.ids import FEW


class IdColumn:
    """Holds integers as they are, and text as codes once there is much of it."""

    def __init__(self, table: Table, column: int) -> None:
        self._table, self._column = table, column
        sample = table.sample(column).head(1000)
        self.form: Any = None
        """The type of integer that the column's text has spelled so far, if any."""
        if sample.dtype == pl.String:
            forms = (pl.Int32, pl.Int64)
            self.form = next((it for it in forms if _as_integers(sample, it) is not None), None)
        self._texts = TextCodes()
        self._codes: list[Indices] = []
        self._pieces: list[pl.Series] = []  # the rows after those that have codes
        self._starts = [0]
        self._lines: list[tuple[int, pl.Series | None]] = []

    def check(self, batch: pl.DataFrame) -> None:
        """Raise at the first row with no id."""
        if batch[str(self._column)].has_nulls():
            self._table.encode(batch, self._column)

    def add(self, batch: pl.DataFrame) -> None:
        """Keep a batch's ids."""
        cells, lines = batch[str(self._column)], batch[LINE_NUMBER]
        if not len(cells):
            return
        self._starts.append(self._starts[-1] + len(cells))
        self._lines.append((lines[0], None if lines[-1] - lines[0] < len(lines) else lines))
        if self.form is not None and cells.dtype == pl.String:
            if (integers := _as_integers(cells, self.form)) is None:
                self.form = None
            else:
                cells = integers
        self._pieces.append(cells)
        given = self._table.sample(self._column).dtype.base_type()
        if self.form is None and given in (pl.String, pl.Categorical, pl.Enum):
            self._pieces = [piece.cast(pl.String) for piece in self._pieces]
            if self._starts[-1] >= FEW:
                self._codes += map(self._texts.add, drain(self._pieces))

    def encode(self) -> tuple[Vocabulary, Indices]:
        """The ids, and each row's index."""
        try:
            if self._codes:
                codes = np.concatenate(list(drain(self._codes)))
                return Vocabulary.from_codes(self._texts.ids(codes), codes)
            pieces = list(drain(self._pieces)) or [pl.Series([], dtype=pl.Int64)]
            return Vocabulary.encode(pl.concat(drain(pieces)))
        except BadIdError as error:
            piece = int(np.searchsorted(self._starts, error.row or 0, "right")) - 1
            (first, lines), row = self._lines[piece], (error.row or 0) - self._starts[piece]
            place = self._table.place(first + row if lines is None else lines[row], self._column)
            raise InputError(f"{place}: {error.problem}") from None


def drain(pieces: list[Any]) -> Iterator[Any]:
    """The pieces, each taken out of the list so that it can be freed."""
    while pieces:
        yield pieces.pop(0)


def _as_integers(cells: pl.Series, form: Any) -> pl.Series | None:
    """The integers that text spells, if each reads back the same."""
    numbers = cells.cast(form, strict=False)
    # Of the spellings that cast, only 0 and those with a sign or a leading zero sort below "1".
    return None if numbers.has_nulls() or (cells.filter(cells < "1") != "0").any() else numbers
