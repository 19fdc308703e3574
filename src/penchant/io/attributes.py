"""Reading the tables that describe users or items."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.features import FeatureColumn, FeatureTable, NumberColumn, TagColumn, match_key
from penchant.data.report import Report, Skipped, counted
from penchant.data.titles import YEAR
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io import tags, times
from penchant.io.columns import ColumnOptions
from penchant.io.dialect import Hints
from penchant.io.id_lists import Side, id_column
from penchant.io.names import is_unnamed, names_an_id, role_of, simplified, titles_by_preference
from penchant.io.numbers import Numbers
from penchant.io.options import Blank, Column, FileOptions
from penchant.io.paths import access_of
from penchant.io.sources import open_table
from penchant.io.table import LINE_NUMBER, Table, quoted
from penchant.kernels.arrays import Indices, Offsets
from penchant.limits import check_choice
from penchant.permissions import PUBLIC, Access

_CODE_NAMES = ("zip", "zipcode", "postcode", "postalcode", "plz", "category", "brand")


@dataclass(frozen=True, eq=False)
class Attributes:
    """The features and titles of some users or items, in the order of `ids`."""

    ids: Vocabulary
    features: FeatureTable
    titles: NDArray[np.object_] | None
    """A string or None for each id, if the table has a title column."""
    report: Report
    _access: Access = PUBLIC


def read_attributes(
    data: Any,
    side: Side,
    like: FeatureTable | None = None,
    *,
    column: Column | None = None,
    blank: Blank = None,
    **options: Unpack[FileOptions],
) -> Attributes:
    """Read a table of ids with numbers, dates, categories, tags and text.

    An id may have several rows that differ in their tags. A column that `like` also has is read
    as the same kind, which a few new rows alone might not show.
    """
    check_choice("side", side, ["user", "item"])
    if isinstance(data, Attributes):
        return data
    with open_table(data, options, Hints(ColumnOptions(column).names(), headed=True)) as table:
        key, rows = id_column(table, side, column), table.whole()
        rows, skipped = _without_stray_rows(rows, key)
        if rows.is_empty():
            raise InputError(f"{table.source} has no rows.")
        ids, indices = table.encode(rows, key)
        reader = _Reader(table, rows, ids, indices, Numbers(table, blank), like or FeatureTable(0))
        others = [at for at in range(len(table.names)) if at != key]
        others = [at for at in others if at or not (table.header and is_unnamed(table.names[0]))]
        title = reader.title_column(others)
        titles = None if title is None else reader.one_each(title, reader.text(title))
        columns = [it for at in others if at != title and (it := reader.column(at))]
        if side == "item":
            columns += reader.title_features(key if title is None else title, titles)
    kinds = ", ".join(f"{quoted(it.name)} ({_described(it)})" for it in columns[:12])
    lines = [f"{counted(len(columns), 'attribute')} of {counted(len(ids), side)}", *table.notes]
    lines.append(table.columns_used({side: key, "title": title}))
    lines += [f"Attributes: {kinds}{', ...' * (len(columns) > 12)}."] * bool(columns)
    return Attributes(
        ids,
        FeatureTable(len(ids), tuple(columns)),
        None if titles is None else titles.to_numpy().astype(object),
        Report([*lines, Skipped(skipped, "with neither a numeric id nor a value"), *reader.notes]),
        access_of(data),
    )


def title_attributes(
    ids: Vocabulary, titles: NDArray[np.object_], like: FeatureTable | None = None
) -> Attributes:
    """The attributes of items of which only the titles are known: those titles' words."""
    name = (like and like.title_name) or "title"
    words = tags.word_column(name, "title", pl.Series(titles.tolist(), dtype=pl.String))
    return Attributes(ids, FeatureTable(len(ids), (words,)), titles, Report())


def _without_stray_rows(rows: pl.DataFrame, key: int) -> tuple[pl.DataFrame, int]:
    """Drop the rows, such as a footer, with only a remark in a column of whole numbers."""
    if rows[str(key)].dtype != pl.String or rows.width <= 2:
        return rows, 0
    is_text = rows[str(key)].str.strip_chars().cast(pl.Int64, strict=False).is_null()
    others = rows.filter(is_text).drop(LINE_NUMBER, str(key))
    if is_text.all() or any((tags.as_text(cells) != "").any() for cells in others):
        return rows, 0
    return rows.filter(~is_text), len(others)


def _described(column: FeatureColumn) -> str:
    if isinstance(column, NumberColumn):
        return f"{column.kind}s"
    return counted(len(column.labels), "tag" if column.kind == "tags" else "word")


@dataclass
class _Reader:
    """Turns the columns of one table into feature columns with a row for each id."""

    table: Table
    rows: pl.DataFrame
    ids: Vocabulary
    indices: Indices
    """The id of each row."""
    numbers: Numbers
    like: FeatureTable
    notes: list[str] = field(default_factory=list)

    def name(self, at: int) -> str:
        """A column's name, or its number if the name is missing or an earlier column's."""
        name = self.table.names[at]
        is_taken = match_key(name) in map(match_key, self.table.names[:at])
        return name if name and not is_taken else f"column {at + 1}"

    def text(self, at: int) -> pl.Series:
        """A column's cells as text, with null for a blank."""
        text = tags.as_text(self.rows[str(at)])
        return text.set(text.str.to_lowercase().is_in(self.numbers.blank_words), None)

    def title_column(self, others: list[int]) -> int | None:
        """The column best named for titles or, with no header, the first that looks like one."""
        found = [at for at in titles_by_preference(self.table.names) if at in others]
        if self.table.header is None:
            found += [at for at in others if _is_unique_text(self.text(at))]
        taken = {match_key(it.name) for it in self.like.columns if it.kind != "title"}
        return next((at for at in found if match_key(self.name(at)) not in taken), None)

    def title_features(self, at: int, titles: pl.Series | None) -> Iterator[FeatureColumn]:
        """The year in the titles, and their words. Ids that are titles count as such."""
        text = self.one_each(at, self.text(at)) if titles is None else titles
        years = text.str.extract(YEAR).cast(pl.Float64).to_numpy()
        if np.isfinite(years).mean() > 0.5 and "year" not in map(match_key, self.table.names):
            yield NumberColumn("year", "number", years)
        if titles is not None or role_of(self.table.names[at]) == "title":
            yield tags.word_column(self.like.title_name or self.name(at), "title", text)

    def column(self, at: int) -> FeatureColumn | None:
        """One column, as the kind that its name and cells show."""
        cells, name = self.rows[str(at)], self.name(at)
        if getattr(cells.dtype, "inner", pl.String).is_float():
            self.notes.append(f"Left out {self.table.label(at)}, which holds lists of decimals.")
            return None
        known, text = self.like.column(name), self.text(at)
        kind = known.kind if known and _has_values(known) else self._kind(at, text)
        if kind == "date":
            return NumberColumn(name, "date", self.one_each(at, self._dates(at, text)).to_numpy())
        if kind == "number":
            values = pl.Series(self.numbers.read(self.rows, at), nan_to_null=True)
            if values.dtype == pl.Float32:  # so that a price of 9.99 still equals 9.99
                values = values.cast(pl.String).cast(pl.Float64)
            return NumberColumn(name, "number", self.one_each(at, values).to_numpy())
        if kind in ("text", "title"):
            return tags.word_column(name, "text", self.one_each(at, text))
        if isinstance(known, TagColumn) and known.separator != "|":
            separator = known.separator
        else:
            separator = tags.separator_of(name, text)
        return tags.tag_column(name, text, self.indices, len(self.ids), separator)

    def _kind(self, at: int, text: pl.Series) -> str:
        cells, name = self.rows[str(at)], self.table.names[at]
        if times.is_dates(text.drop_nulls()):
            return "date"
        is_code = bool(name) and (names_an_id(name) or simplified(name) in _CODE_NAMES)
        if not (is_code or tags.names_tags(name) or cells.dtype == pl.Boolean):
            is_number = ~np.isnan(self.numbers.coerce(cells))
            found, words = self.numbers.count(cells)
            if found and not words and not text.str.contains(r"^0[0-9]+$").any():
                return "number"
            if found > words > 0:
                row = int(np.argmax(~is_number & text.is_not_null().to_numpy()))
                self.notes.append(
                    f"Read {self.table.label(at)} as categories, because "
                    f"{quoted(text[row])} in {self.table.unit} {self.rows[LINE_NUMBER][row]} is "
                    "not a number. If it stands for no value, name it with blank= (--blank)."
                )
        return "text" if tags.is_prose(name, text) else "tags"

    def _dates(self, at: int, text: pl.Series) -> pl.Series:
        cells = self.rows[str(at)]
        cells = cells if cells.dtype.is_temporal() else text
        try:
            dates = times.read_dates(cells, self.name(at), None)
        except InputError:
            self.notes.append(
                f"Kept only the years of {self.table.label(at)}, whose dates could have the day "
                "or the month first. Write them as 2025-12-31 to keep more."
            )
            either = pl.from_epoch(times.read_dates(cells, self.name(at), True), "us")
            dates = either.dt.truncate("1y").dt.epoch("us")
        return dates.cast(pl.Float64)

    def one_each(self, at: int, cells: pl.Series) -> pl.Series:
        """One cell for each id. The rows of an id must agree, apart from their blanks."""
        given = np.flatnonzero(cells.is_not_null().to_numpy())
        firsts: Offsets = np.unique(self.indices, return_index=True)[1]
        firsts[self.indices[given[::-1]]] = given[::-1]
        differs = (cells != cells.gather(firsts[self.indices])).fill_null(False)
        if differs.any():
            row, lines = differs.arg_true()[0], self.rows[LINE_NUMBER]
            raise InputError(
                f"{self.table.place(lines[row], at)}: the id "
                f"{quoted(self.ids.ids[self.indices[row]])} has another value in "
                f"{self.table.unit} {lines[int(firsts[self.indices[row]])]}. The rows of one id "
                "may differ only in their tags: keep one value, or leave the column out."
            )
        return cells.gather(firsts)


def _has_values(column: FeatureColumn) -> bool:
    if isinstance(column, NumberColumn):
        return bool(np.isfinite(column.values).any())
    return len(column.labels) > 0


def _is_unique_text(text: pl.Series) -> bool:
    has_letters = 2 * text.str.contains(r"\p{L}").sum() > len(text)
    return has_letters and text.n_unique() > 0.8 * len(text) and not times.is_dates(text)
