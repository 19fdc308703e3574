"""A table's column of ids, gathered batch by batch at four or eight bytes a row."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from penchant.data.ids import MISSING, BadIdError, TextCodes, without_zero_fractions
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io.table import LINE_NUMBER, Table, quoted
from penchant.kernels.arrays import Indices
from penchant.kernels.ids import FEW, translated


class LineNumbers:
    """The line of each row that was kept, in no memory where a batch's lines are consecutive."""

    def __init__(self) -> None:
        self._starts = [0]
        self._lines: list[range | pl.Series] = []

    def add(self, batch: pl.DataFrame) -> None:
        """Append a batch's rows."""
        if len(lines := batch[LINE_NUMBER]):
            span = range(lines[0], lines[-1] + 1)
            self._starts.append(self._starts[-1] + len(lines))
            self._lines.append(span if len(span) == len(lines) else lines)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, row: int) -> int:
        piece = bisect_right(self._starts, row) - 1
        return int(self._lines[piece][int(row) - self._starts[piece]])


class IdColumn:
    """Holds integers as they are, and text as codes once there is much of it."""

    def __init__(self, table: Table, column: int) -> None:
        self._table, self.column = table, column
        sample = table.sample(column).head(1000)
        self.form: Any = None
        """The type of integer that the column's text has spelled so far, if any."""
        if sample.dtype == pl.String:
            forms = (pl.Int32, pl.Int64)
            self.form = next((it for it in forms if _as_integers(sample, it) is not None), None)
        self._texts = TextCodes()
        self.request = self._texts if self.form is None and sample.dtype == pl.String else self.form
        """The form to ask the table for."""
        self._codes: list[Indices] = []
        self._pieces: list[pl.Series] = []  # the rows after those that have codes
        self._lines = LineNumbers()

    def check(self, batch: pl.DataFrame) -> None:
        """Raise at the first row with no id."""
        if batch[str(self.column)].has_nulls():
            self._table.encode(batch, self.column)

    def missing(self, batch: pl.DataFrame) -> pl.Series | None:
        """Marks the rows with no id; None if there is no such row."""
        cells = batch[str(self.column)]
        if cells.dtype.is_integer() and not cells.has_nulls():
            return None
        missing = cells.is_null()
        if cells.dtype.is_float():
            missing = cells.fill_nan(None).is_null()
        elif cells.dtype.base_type() in (pl.Categorical, pl.Enum) or (
            cells.dtype == pl.String and (cells < "!").any()
        ):
            missing = cells.cast(pl.String).str.strip_chars().fill_null("") == ""
        return missing if missing.any() else None

    def error_at(self, batch: pl.DataFrame, missing: pl.Series) -> str:
        """The message for the first row with no id."""
        line = batch[LINE_NUMBER].filter(missing)[0]
        return f"{self._table.place(line, self.column)}: {MISSING}"

    def add(self, batch: pl.DataFrame) -> None:
        """Keep a batch's ids."""
        cells = batch[str(self.column)]
        if not len(cells):
            return
        self._lines.add(batch)
        if self.request is self._texts and cells.dtype == pl.Int32:
            self._codes += [*map(self._texts.add, drain(self._pieces)), cells.to_numpy()]
            return
        if self.form is not None and cells.dtype == pl.String:
            if (integers := _as_integers(cells, self.form)) is None:
                self.form = None
            else:
                cells = integers
        self._pieces.append(cells)
        given = self._table.sample(self.column).dtype.base_type()
        if self.form is None and given in (pl.String, pl.Categorical, pl.Enum):
            self._pieces = [piece.cast(pl.String) for piece in self._pieces]
            if len(self._lines) >= FEW or self._codes:
                self._codes += map(self._texts.add, drain(self._pieces))

    def encode(self) -> tuple[Vocabulary, Indices]:
        """The ids, and each row's index."""
        try:
            if self._codes:
                return self._from_codes()
            pieces = list(drain(self._pieces)) or [pl.Series([], dtype=pl.Int64)]
            return Vocabulary.encode(pl.concat(drain(pieces)))
        except BadIdError as error:
            place = self._table.place(self._lines[error.row or 0], self.column)
            raise InputError(f"{place}: {error.problem}") from None

    def _from_codes(self) -> tuple[Vocabulary, Indices]:
        keys = without_zero_fractions(self._texts.ids(self._codes))
        ids, index_of = Vocabulary.from_codes(keys, np.arange(len(keys), dtype=np.int32))
        indices, start = np.empty(len(self._lines), np.int32), 0
        for codes in drain(self._codes):
            translated(index_of, codes, indices[start : start + len(codes)])
            start += len(codes)
        return ids, indices


def lookalikes(ids: Vocabulary, noun: str) -> list[str]:
    """A line for the report, if some text ids may be one id typed in two ways."""
    if not ids.is_text:
        return []
    texts = ids.series(np.arange(len(ids))).to_frame("id")
    folded = pl.col("id").str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    alike = texts.filter(folded.is_duplicated()).sort(folded, "id")["id"]
    if alike.is_empty():
        return []
    return [
        f"Kept apart {len(alike):,} {noun}s that differ only in case, in the form of a character "
        f"or by a final period, such as {quoted(alike[0])} and {quoted(alike[1])}."
    ]


def drain(pieces: list[Any]) -> Iterator[Any]:
    """The pieces, each taken out of the list so that it can be freed."""
    while pieces:
        yield pieces.pop(0)


def _as_integers(cells: pl.Series, form: Any) -> pl.Series | None:
    """The integers that text spells, if each reads back the same."""
    numbers = cells.cast(form, strict=False)
    # Of the spellings that cast, only 0 and those with a sign or a leading zero sort below "1".
    return None if numbers.has_nulls() or (cells.filter(cells < "1") != "0").any() else numbers
