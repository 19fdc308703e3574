"""Tables that describe users or items, encoded as dense side features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant import limits
from penchant.data.ratings import Report, counted
from penchant.data.titles import YEAR
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io import times
from penchant.io.columns import ColumnOptions
from penchant.io.dialect import Hints
from penchant.io.id_lists import Side, id_column
from penchant.io.names import best_named, is_unnamed, names_an_id, simplified
from penchant.io.numbers import Numbers
from penchant.io.options import Blank, Column, FileOptions
from penchant.io.sources import open_table
from penchant.io.table import LINE_NUMBER, Table, quoted
from penchant.kernels.arrays import Doubles, Floats, Indices
from penchant.limits import check_choice

MAX_FEATURES = 128
_POSTCODES = ("zip", "zipcode", "postcode", "postalcode", "plz")


@dataclass(frozen=True, eq=False)
class Attributes:
    """The side features and titles of some users or items, in the order of `ids`."""

    ids: Vocabulary
    features: Floats
    """A row for each id. Every column has mean 0, so a row of zeros stands for an unknown id."""
    names: tuple[str, ...]
    """Of the features, such as "age" or "genres=Comedy"."""
    titles: NDArray[np.object_] | None
    """A string or None for each id, if the table has a title column."""
    report: Report


@dataclass(frozen=True, eq=False)
class _Feature:
    name: str
    column: int
    support: int
    """The number of rows with a value; for a 0/1 feature, the size of the smaller class."""
    values: Doubles | None = None
    rows: pl.Series | None = None
    """Where a 0/1 feature is 1."""


def read_attributes(
    data: Any,
    side: Side,
    *,
    column: Column | None = None,
    blank: Blank = None,
    **options: Unpack[FileOptions],
) -> Attributes:
    """Read a table of ids with numbers, dates, categories and |-separated tags."""
    check_choice("side", side, ["user", "item"])
    if isinstance(data, Attributes):
        return data
    with open_table(data, options, Hints(ColumnOptions(column).names(), headed=True)) as table:
        key, rows = id_column(table, side, column), table.whole()
        if rows.is_empty():
            raise InputError(f"{table.source} has no rows.")
        ids, indices = table.encode(rows, key)
        rows = _one_row_each(table, rows, key, ids, indices)
        title = next((at for at in best_named(table.names, "title") if at != key), None)
        if (
            title is None
            and table.header is None
            and len(table.names) > 1
            and _is_unique_text(rows["1"])
        ):
            title = 1
        numbers = Numbers(table, blank)
        others = [at for at in range(len(table.names)) if at not in (key, title)]
        others = [at for at in others if at or not (table.header and is_unnamed(table.names[0]))]
        found = [feature for at in others for feature in _features(table, rows, at, numbers)]
        named = key if title is None else title
        years = _text(rows[str(named)]).str.extract(YEAR).cast(pl.Float64).to_numpy()
        found += (
            _numeric("year in the title", named, years) if np.isfinite(years).mean() > 0.5 else []
        )
        titles = (
            None
            if title is None
            else _text(rows[str(title)]).replace("", None).to_numpy().astype(object)
        )
    kept = sorted(found, key=lambda feature: -feature.support)[:MAX_FEATURES]
    lines = [f"{counted(len(kept), 'feature')} of {counted(len(ids), side)}", *table.notes]
    lines.append(table.columns_used({side: key, "title": title}))
    if unused := sorted(set(others) - {feature.column for feature in kept}):
        shown = ", ".join(map(table.label, unused[:8])) + ", ..." * (len(unused) > 8)
        lines.append(f"Left out, as constant, too varied or too rare: {shown}.")
    names = tuple(feature.name for feature in kept)
    return Attributes(ids, _matrix(kept, len(ids)), names, titles, Report(lines))


def _one_row_each(
    table: Table, rows: pl.DataFrame, key: int, ids: Vocabulary, indices: Indices
) -> pl.DataFrame:
    """The rows in the order of their ids, without exact repeats."""
    firsts = np.unique(indices, return_index=True)[1]
    if len(firsts) < len(rows):
        index = ["0"] * bool(table.header and is_unnamed(table.names[0]))
        for cells in rows.drop({LINE_NUMBER, str(key), *index}):
            if (differs := cells.ne_missing(cells.gather(firsts[indices]))).any():
                row = differs.arg_true()[0]
                line, earlier = rows[LINE_NUMBER][row], rows[LINE_NUMBER][int(firsts[indices[row]])]
                raise InputError(
                    f"{table.place(line, int(cells.name))}: the id {quoted(ids.ids[indices[row]])} "
                    f"has other attributes in {table.unit} {earlier}. Keep one row for each id, "
                    "with any tags joined by '|'."
                )
    return rows[firsts]


def _features(table: Table, rows: pl.DataFrame, column: int, numbers: Numbers) -> list[_Feature]:
    cells, name = rows[str(column)], table.names[column] or f"column {column + 1}"
    if times.is_dates(cells.drop_nulls()):
        try:
            dates = times.read_dates(cells, name, None)
        except InputError:  # the order of day and month is ambiguous, so use only the year
            dates = pl.from_epoch(times.read_dates(cells, name, True), "us").dt.year()
        return _numeric(name, column, dates.cast(pl.Float64).to_numpy())
    found, words = numbers.count(cells)
    is_code = bool(table.names[column]) and (names_an_id(name) or simplified(name) in _POSTCODES)
    if found > 4 * words and not is_code:
        return _numeric(name, column, numbers.read(rows, column).astype(np.float64))
    return list(_one_hot(name, column, _text(cells), numbers.blank_words))


def _numeric(name: str, column: int, values: Doubles) -> list[_Feature]:
    """A standardized number with its outliers squashed by asinh, and an indicator of blanks."""
    known = np.isfinite(values)
    given, features = values[known], []
    if len(given) and given.min() < given.max():
        given = given / np.abs(given).max()
        scaled, support = np.zeros(len(values)), len(given)
        highest = given == given.max()
        if np.all(highest | (given == given.min())):
            scaled[known], support = highest - highest.mean(), min(highest.sum(), (~highest).sum())
        else:
            deviations = given - np.median(given)
            spread = max(3 * float(np.median(np.abs(deviations[deviations != 0]))), 1e-100)
            squashed = np.clip(np.arcsinh(deviations / spread), -3, 3)
            scaled[known] = (squashed - squashed.mean()) / squashed.std()
        features.append(_Feature(name, column, int(support), scaled))
    blanks = pl.Series(np.flatnonzero(~known))
    return features + _indicator(f"{name} is blank", column, blanks, len(values))


def _one_hot(name: str, column: int, cells: pl.Series, blanks: list[str]) -> Iterator[_Feature]:
    """A 0/1 feature for each common category or tag."""
    tags = (
        cells.str.split("|")
        .to_frame("tag")
        .with_row_index("row")
        .explode("tag", empty_as_null=True)
    )
    tags = tags.with_columns(pl.col("tag").str.strip_chars().str.normalize().str.to_lowercase())
    groups = tags.filter(~pl.col("tag").is_in(blanks)).group_by("tag").agg(pl.col("row").unique())
    common = groups.sort(-pl.col("row").list.len().cast(pl.Int64), "tag").head(MAX_FEATURES)
    if len(groups) == 2 and common["row"].list.len().sum() == len(tags) == len(cells):
        common = common.head(1)  # the second category is the complement of the first
    for tag, rows in zip(common["tag"], common["row"], strict=True):
        yield from _indicator(f"{name}={tag}", column, rows, len(cells))


def _indicator(name: str, column: int, rows: pl.Series, length: int) -> list[_Feature]:
    """A 0/1 feature, or none if too few rows have it or lack it to estimate its effect."""
    support = min(len(rows), length - len(rows))
    enough = max(min(5, max(2, length // 20)), length // 2000)
    return [_Feature(name, column, support, rows=rows)] * (support >= enough)


def _matrix(features: list[_Feature], length: int) -> Floats:
    limits.check_memory("The table of features", 4 * length * len(features), "Use fewer columns.")
    matrix = np.zeros((length, len(features)), np.float32)
    for at, feature in enumerate(features):
        if feature.rows is None:
            matrix[:, at] = feature.values
        else:
            matrix[feature.rows.to_numpy(), at] = 1
    matrix -= matrix.mean(axis=0, dtype=np.float64).astype(np.float32)
    return matrix


def _text(cells: pl.Series) -> pl.Series:
    if cells.dtype.base_type() in (pl.List, pl.Array):
        cells = cells.cast(pl.List(pl.String)).list.join("|")
    elif cells.dtype.base_type() in (pl.Struct, pl.Binary, pl.Object, pl.Duration):
        cells = pl.Series([None if cell is None else str(cell) for cell in cells])
    return cells.cast(pl.String).str.strip_chars()


def _is_unique_text(cells: pl.Series) -> bool:
    text = _text(cells)
    return text.n_unique() > 0.8 * len(text) and 2 * text.str.contains(r"\p{L}").sum() > len(text)
