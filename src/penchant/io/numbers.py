"""Cells to numbers: blanks, decimal commas and digit groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from penchant.errors import InputError
from penchant.io.options import Blank, blank_marks
from penchant.io.table import LINE_NUMBER, Table, quoted
from penchant.kernels.arrays import Doubles, Floats, Mask

BLANK_WORDS = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"])

# The minus sign, and the full-width digits and marks of East Asian keyboards.
_PLAIN_SIGNS = {"\u2212": "-"} | {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789+-.,"}
_EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # 1,234 is a thousand or a little over one
_SPACED = r"^[+-]?[0-9]{1,3}([ '\u2019\u00a0\u202f][0-9]{3})+([.,][0-9]*)?$"


def _written_with(decimal: str) -> str:
    groups = f"[1-9][0-9]{{0,2}}(\\{'.' if decimal == ',' else ','}[0-9]{{3}})+"
    return f"^[+-]?({groups}|[0-9]*)(\\{decimal}[0-9]*)?([eE][+-]?[0-9]+)?$"


class Numbers:
    """Reads the numbers of one table, and learns its decimal mark from them."""

    def __init__(self, table: Table, blank: Blank = None) -> None:
        self._table = table
        self._blank_numbers, words = blank_marks(blank)
        self.blank_words = [*BLANK_WORDS, *words]
        self._given = table.dialect.decimal
        self.decimal = self._given
        """The decimal mark that was given, or a comma once `read` has needed one."""
        self._marks = {self._given} if self._given else set()

    def form(self, column: int) -> Any:
        """The type to parse a column as: None, meaning text, if a dot may group thousands."""
        self.count(self._table.sample(column))
        return None if self._dots_may_group else pl.Float64

    def count(self, cells: pl.Series) -> tuple[int, int]:
        """How many of these cells are numbers, and how many are something else but not blank."""
        values, invalid = self._convert(cells, strict=False)
        return int(np.count_nonzero(~np.isnan(values))), int(invalid.sum())

    def is_numeric(self, cells: pl.Series) -> bool:
        """Whether these cells are numbers or blanks, for the most part."""
        numbers, invalid = self.count(cells)
        return numbers >= invalid

    def coerce(self, cells: pl.Series) -> Doubles:
        """The cells' values, with NaN for anything else. For detection only."""
        values = self._convert(cells, strict=False)[0].astype(np.float64)
        return np.where(np.isinf(values), np.nan, values)

    def read(self, rows: pl.DataFrame, column: int) -> Doubles | Floats:
        """A column's values with NaN for blanks, or an error at the first other cell."""
        cells = rows[str(column)]
        values, invalid = self._convert(cells, strict=True)
        invalid |= np.isinf(values)
        if not invalid.any():
            return values
        row = int(invalid.argmax())
        place, cell = self._table.place(rows[LINE_NUMBER][row], column), str(cells[row]).strip()
        if pl.Series([cell]).str.contains(_EITHER_WAY)[0]:
            raise InputError(
                f"{place}: {quoted(cell)} could be a decimal or a whole number of thousands. "
                "Give the decimal mark with decimal=',' or decimal='.' (--decimal)."
            )
        raise InputError(
            f"{place}: {quoted(cell)} is not a finite number. Correct it, or name it with "
            "blank= (--blank) if it stands for no value."
        )

    def plain(self, rows: pl.DataFrame, columns: Sequence[int]) -> dict[int, Doubles]:
        """The values of those text columns that need no more than a cast, which is done in bulk."""
        if self._dots_may_group or self._blank_numbers:
            return {}
        at = {cells.name: cells for cells in rows.get_columns() if cells.dtype == pl.String}
        text = [column for column in columns if str(column) in at]
        if not text:
            return {}
        cells = pl.concat([at[str(column)] for column in text], rechunk=True)
        parsed = cells.cast(pl.Float64, strict=False)
        is_odd = (cells.is_not_null() & ~parsed.is_finite().fill_null(False)).to_numpy()
        values, odd = (array.reshape(len(text), -1) for array in (parsed.to_numpy(), is_odd))
        return {text[place]: values[place] for place in np.flatnonzero(~odd.any(axis=1))}

    def _convert(self, cells: pl.Series, strict: bool) -> tuple[Doubles | Floats, Mask]:
        if cells.dtype.base_type() in (pl.Categorical, pl.Enum):
            cells = cells.cast(pl.String)
        invalid = np.zeros(len(cells), np.bool_)
        if cells.dtype == pl.String:
            parsed = cells.cast(pl.Float64, strict=False)
            if parsed.null_count() > cells.null_count() or self._has_ambiguous_dots(cells):
                parsed, invalid = self._parse(cells, strict)
        elif cells.dtype.is_numeric() or cells.dtype.base_type() in (pl.Boolean, pl.Null):
            parsed = cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64)
        else:
            return np.full(len(cells), np.nan), cells.is_not_null().to_numpy(writable=True)
        values = parsed.to_numpy()
        if self._blank_numbers:
            marks = np.array(self._blank_numbers).astype(values.dtype)
            values = np.where(np.isin(values, marks), np.nan, values)
        return values, invalid

    @property
    def _dots_may_group(self) -> bool:
        """Whether a dot may separate thousands, as it does in most of Europe."""
        return "," in self._marks or (not self._marks and self._table.dialect.separator == ";")

    def _has_ambiguous_dots(self, cells: pl.Series) -> bool:
        return self._dots_may_group and bool(cells.str.contains(".", literal=True).any())

    def _parse(self, cells: pl.Series, strict: bool) -> tuple[pl.Series, Mask]:
        if not strict and cells.str.contains("^[A-Za-z]").all():  # as ids are; it saves 10 ms
            is_blank = cells.str.strip_chars().str.to_lowercase().is_in(self.blank_words)
            nothing = pl.Series(np.full(len(cells), np.nan))
            return nothing, (~is_blank).fill_null(False).to_numpy(writable=True)
        distinct = cells.unique().drop_nulls()
        text = distinct.str.strip_chars().str.replace_many(_PLAIN_SIGNS)
        blank = text.str.to_lowercase().is_in(self.blank_words)
        ungrouped = text.str.replace_all(r"[^0-9.,+-]", "")
        text = ungrouped.zip_with(text.str.contains(_SPACED), text)
        fits = {mark: text.str.contains(_written_with(mark)) for mark in ".,"}
        if not self._given:
            self._marks |= {
                mark for mark, other in (".,", ",.") if (fits[mark] & ~fits[other]).any()
            }
        readings = {
            ".": text.str.replace_all(",", "", literal=True),
            ",": text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True),
        }
        if strict and self._marks == {","}:
            self.decimal = ","
        cell: Any = pl.when(fits["."] & fits[","] & text.str.contains("[.,]")).then(
            self._ambiguous(text, readings) if strict else readings["."]
        )
        for mark in self._given or ".,":
            cell = cell.when(fits[mark]).then(readings[mark])
        parsed = pl.select(cell.cast(pl.Float64, strict=False)).to_series()
        meanings = pl.DataFrame({"cell": distinct, "value": parsed, "blank": blank}).select(
            "cell", value=pl.when("blank").then(np.nan).otherwise("value")
        )
        values = cells.to_frame("cell").join(meanings, "cell", "left", maintain_order="left")[
            "value"
        ]
        return values, (values.is_null() & cells.is_not_null()).to_numpy(writable=True)

    def _ambiguous(self, text: pl.Series, readings: dict[str, pl.Series]) -> pl.Series | None:
        """How to read cells such as 1,234 and 1.234; None if the table does not tell."""
        if len(self._marks) == 1:
            return readings[next(iter(self._marks))]
        if self._marks or self._table.dialect.separator == ";":
            return None
        return text  # a lone dot is a decimal point, and a lone comma will not parse
