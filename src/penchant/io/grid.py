"""A table with blanks to fill, kept so that it can be written back in the form it came in."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, Unpack

import numpy as np
import polars as pl

from penchant.data.report import Report, counted
from penchant.errors import InputError
from penchant.io.categories import CategoryColumn
from penchant.io.delimited import is_blank
from penchant.io.dialect import Hints
from penchant.io.names import names_an_id
from penchant.io.numbers import BLANK_WORDS, Numbers
from penchant.io.options import Blank, FileOptions
from penchant.io.output import PathLike
from penchant.io.paths import access_of
from penchant.io.sources import open_table
from penchant.io.table import LINE_NUMBER, Dialect, Table
from penchant.io.wide import ends_in_totals, read_matrix
from penchant.io.writing import file_format, write_table
from penchant.kernels.arrays import Doubles
from penchant.permissions import PUBLIC, Access

_MAX_SUBHEADERS = 4
_WITH_UNIT = r"^\s*(\p{Sc} ?|)([+-]?[0-9][0-9.,]*)(\s?[%°\p{Sc}]\p{L}?|\s\p{L}[\p{L}/²³]{0,9}|)\s*$"
_ALSO_LABELS = frozenset(["na", "none"])  # North America, or no pool: blank only beside numbers


@dataclass(frozen=True, eq=False)
class Grid:
    """A table as it was written, and the values of its numeric and category columns."""

    header: list[str] | None
    """Repeated and empty names are kept."""
    cells: pl.DataFrame
    """With columns named "0", "1", ...; all text if from a text file or a sheet."""
    numeric: list[int]
    """The columns to fill: those of numbers, but for labels."""
    units: dict[int, tuple[str, str]]
    """What a column writes before and after each of its numbers, as in $5 or 5 kg."""
    categories: dict[int, CategoryColumn]
    values: Doubles
    """A column for each of `numeric` and then of `categories`, with NaN for blanks."""
    subheaders: pl.DataFrame
    """Rows of words under the header, such as units or a survey's questions."""
    dialect: Dialect
    report: Report
    access: Access = PUBLIC


def read_grid(data: Any, *, blank: Blank = None, **options: Unpack[FileOptions]) -> Grid:
    """Read a table whose blanks are to be filled."""
    with open_table(data, options, Hints(verbatim=True)) as table:
        numbers, rows = Numbers(table, blank), table.whole()
        if (
            table.header is None
            and options.get("header") is None
            and _starts_with_names(table, rows, numbers)
        ):
            table, rows = table.promote_header(rows)
            numbers = Numbers(table, blank)
        if rows.is_empty():
            raise InputError(f"{table.source} has no rows.")
        units = {at: unit for at in range(len(table.names)) if (unit := _unit(rows, at, numbers))}
        bare = [pl.col(str(at)).str.replace(_WITH_UNIT, "$2") for at in units]
        plain = rows.with_columns(bare)
        numeric = [at for at in range(len(table.names)) if _is_measure(table, plain, at, numbers)]
        subheaders = rows[: _count_subheaders(table, plain, numeric, numbers)]
        rows = rows[len(subheaders) :]
        if table.unit == "line":
            rows = _without_hollow_rows(rows, labelled=len(numeric) < len(table.names))
        if ends_in_totals(rows, 0):
            raise InputError(
                f"{table.place(rows[LINE_NUMBER][-1], 0)}: a row of totals would distort the "
                "fills. Remove it, or give it another label if it is data."
            )
        values = read_matrix(table, rows.with_columns(bare), numeric, numbers)
        table = table.with_decimal(numbers.decimal)
        categories = _categories(table, rows, numeric, blank)
        if not numeric and not categories:
            raise table.error("no column holds numbers or categories to fill.")
    size = f"{counted(len(rows), 'row')} and {counted(len(numeric), 'numeric column')}"
    lines = [f"{size}, with {counted(int(np.isnan(values).sum()), 'blank')}", *table.notes]
    if len(subheaders):
        lines.append(f"Took {counted(len(subheaders), 'more row')} of words as part of the header.")
    others = sorted(set(range(len(table.names))) - {*numeric, *categories})
    for role, columns in ("Categories", list(categories)), ("Left as labels or text", others):
        if columns:
            shown = ", ".join(map(table.label, columns[:8])) + ", ..." * (len(columns) > 8)
            lines.append(f"{role}: {shown}.")
    values = np.column_stack([values, *(category.codes for category in categories.values())])
    cells, subheaders = rows.drop(LINE_NUMBER), subheaders.drop(LINE_NUMBER)
    parts = numeric, units, categories, values, subheaders
    return Grid(table.header, cells, *parts, table.dialect, Report(lines), access_of(data))


def write_grid(
    grid: Grid, filled: Doubles, target: PathLike | IO[str], *, escape: bool = True
) -> int:
    """Write the table with its blanks taken from `filled`, which is shaped like `grid.values`.

    A blank that is NaN there too stays as it was. Gives the number of cells given an apostrophe.
    """
    format = file_format(target)
    as_text = format in ("csv", "tsv")
    cells = grid.cells.with_columns(_filled_columns(grid, filled, as_text))
    header = grid.header or False
    top = [grid.subheaders] if len(grid.subheaders) and (as_text or format == "xlsx") else []
    return write_table(
        [*top, cells],
        target,
        escape=escape,
        header=header,
        dialect=grid.dialect,
        verbatim=True,
        access=grid.access,
    )


def _filled_columns(grid: Grid, filled: Doubles, as_text: bool) -> Iterator[pl.Series]:
    for place, at in enumerate(grid.numeric):
        cells, known = grid.cells[str(at)], grid.values[:, place]
        blanks = np.isnan(known) & ~np.isnan(filled[:, place])
        values = pl.Series(cells.name, np.where(blanks, filled[:, place], known), nan_to_null=True)
        if cells.dtype == pl.String and as_text:
            fills = values.scatter(
                np.flatnonzero(blanks), _rounded(filled[blanks, place], known)
            ).cast(pl.String)
            fills = fills.str.strip_suffix(".0").str.replace(
                ".", grid.dialect.decimal or ".", literal=True
            )
            before, after = grid.units.get(at, ("", ""))
            yield (before + fills + after).alias(cells.name).zip_with(pl.Series(blanks), cells)
        elif cells.dtype == pl.String or blanks.any():
            yield values.cast(pl.Float32) if cells.dtype == pl.Float32 else values
    yield from filled_categories(grid, filled)


def filled_categories(grid: Grid, filled: Doubles) -> Iterator[pl.Series]:
    """The category columns, with their blanks taken from `filled`."""
    for place, (at, category) in enumerate(grid.categories.items(), len(grid.numeric)):
        yield pl.Series(str(at), category.filled(filled[:, place]), grid.cells[str(at)].dtype)


def _rounded(fills: Doubles, known: Doubles) -> Doubles:
    """Fills to a hundred-thousandth of the column's range, without leaving that range."""
    low, high = np.fmin.reduce(known), np.fmax.reduce(known)
    spread = float(high) - float(low) or abs(low)
    if not 1e-200 < spread < 1e200:
        return fills
    rounded = np.round(fills, 5 - int(np.floor(np.log10(spread))))
    return np.where((low <= fills) & (fills <= high), np.clip(rounded, low, high), rounded)


def _is_measure(table: Table, rows: pl.DataFrame, column: int, numbers: Numbers) -> bool:
    cells, name = rows[str(column)], table.names[column]
    if cells.dtype == pl.Boolean or not numbers.is_numeric(cells):
        return False
    if table.header is None:
        return True
    return not names_an_id(name, strictly=column > 0)


def _unit(rows: pl.DataFrame, column: int, numbers: Numbers) -> tuple[str, str] | None:
    """The one unit that a column writes with its numbers. Two such values are only labels."""
    cells = rows[str(column)]
    if cells.dtype != pl.String or numbers.is_numeric(cells.head(1000)):
        return None
    cells = cells.drop_nulls().unique()
    cells = cells.filter(~cells.str.strip_chars().str.to_lowercase().is_in(numbers.blank_words))
    units = cells.str.extract_groups(_WITH_UNIT).struct.unnest().select("1", "3").unique().rows()
    return units[0] if len(cells) > 2 and len(units) == 1 and any(units[0]) else None


def _categories(
    table: Table, rows: pl.DataFrame, numeric: list[int], blank: Blank
) -> dict[int, CategoryColumn]:
    others = sorted(set(range(len(table.names))) - set(numeric))
    text = [cells for at in numeric if others and (cells := rows[str(at)]).dtype == pl.String]
    words = [cells.filter(cells.cast(pl.Float64, strict=False).is_null()) for cells in text]
    used = {word.strip().lower() for cells in words for word in cells.drop_nulls().unique()}
    found = {}
    for at in others:
        cells = rows[str(at)]
        declared = cells.dtype.base_type() in (pl.Boolean, pl.Categorical, pl.Enum)
        if (declared or cells.dtype == pl.String) and not names_an_id(table.names[at], True):
            blanks = BLANK_WORDS - (_ALSO_LABELS - used)
            found[at] = CategoryColumn.of(cells.to_list(), blank, blanks, declared)
    return {at: category for at, category in found.items() if category}


def _count_subheaders(
    table: Table, rows: pl.DataFrame, numeric: list[int], numbers: Numbers
) -> int:
    """How many of the first rows have words in most numeric columns, and a number in none."""
    if table.header is None or any(rows[str(at)].dtype != pl.String for at in numeric):
        return 0
    for row in range(min(_MAX_SUBHEADERS + 1, len(rows)) if numeric else 0):
        found, words = numbers.count(
            pl.Series([rows[row, str(at)] for at in numeric], dtype=pl.String)
        )
        if found or words < max(2, len(numeric) / 2):
            return row
    return 0


def _starts_with_names(table: Table, rows: pl.DataFrame, numbers: Numbers) -> bool:
    """Whether a first row of numbers names the columns, as years and item numbers do."""
    if len(rows) < 3 or len(table.names) < 3 or rows["0"].dtype != pl.String:
        return False
    values = np.column_stack(
        [numbers.coerce(cells) for cells in rows.drop(LINE_NUMBER, "0")[:1000, :100]]
    )
    first, below = values[0], values[1:]
    if not np.all(first % 1 == 0) or len(set(first)) < len(first):
        return False
    low, high = np.fmin.reduce(below, axis=None), np.fmax.reduce(below, axis=None)
    apart = (first < low - (high - low)) | (first > high + (high - low))
    numbered = np.all(np.diff(first) == 1) and (len(first) > 5 or first[0] > 1000)
    return bool(numbered or apart.mean() > 0.5)


def _without_hollow_rows(rows: pl.DataFrame, labelled: bool) -> pl.DataFrame:
    """A row of bare separators is padding, unless rows have no labels and so go by position."""
    if str(rows["0"][-1]).strip() == "```":  # the end of a table copied from Markdown
        rows = rows[:-1]
    filled = rows.select(~pl.all_horizontal(is_blank(pl.exclude(LINE_NUMBER)))).to_series()
    return rows.filter(filled) if labelled else rows
