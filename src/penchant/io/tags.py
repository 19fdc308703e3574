"""Cells of text to columns of tags or of words."""

from dataclasses import replace

import numpy as np
import polars as pl

from penchant.data.features import TagColumn, TagKind
from penchant.data.titles import YEAR
from penchant.io.names import simplified
from penchant.kernels.arrays import Indices

_TAG_NAMES = ("tag", "tags", "genre", "genres", "keyword", "keywords", "topics", "categories")
_TEXT_NAMES = ("description", "summary", "abstract", "overview", "synopsis", "plot", "text")
_WORD = r"\p{Han}|[\w--\p{Han}]{2,}"  # Chinese and Japanese put no spaces between words
_PRINTED_LIST = r"""^\[\s*(['"].*['"])?\s*\]$"""  # as pandas writes a list to a CSV file
_SAMPLE = 20_000


def as_text(cells: pl.Series) -> pl.Series:
    """Any cells as text, with the elements of a list joined by "|"."""
    if cells.dtype.base_type() in (pl.List, pl.Array):
        cells = cells.cast(pl.List(pl.String)).list.join("|")
    elif cells.dtype.base_type() in (pl.Struct, pl.Binary, pl.Object, pl.Duration):
        cells = pl.Series([None if cell is None else str(cell) for cell in cells])
    elif cells.dtype.is_float():  # pandas makes floats of integers among blanks
        cells = cells.cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String).str.replace_all("\u00a0", " ", literal=True).str.strip_chars()


def names_tags(name: str) -> bool:
    """Whether a column of this name holds tags, even if they are numbers."""
    return simplified(name) in _TAG_NAMES


def is_prose(name: str, text: pl.Series) -> bool:
    """Whether cells are running text, which is better described by its words than as tags."""
    if simplified(name).endswith(_TEXT_NAMES) or names_tags(name):
        return not names_tags(name)
    pieces = _pieces(text.drop_nulls().head(_SAMPLE), separator_of(name, text))["tag"]
    spaces = pieces.str.count_matches(r"\s+|\p{Han}").sum()
    return bool(spaces > 3 * len(pieces) and 2 * pieces.n_unique() > len(pieces))


def separator_of(name: str, text: pl.Series) -> str:
    """The mark between the tags in a column's cells.

    A comma or semicolon separates tags if the pieces recur in other combinations, as the parts of
    "Acme, Inc." and "Portland, OR" mostly do not, or if the column is named for tags.
    """
    distinct = text.drop_nulls().unique(maintain_order=True).head(_SAMPLE)
    if distinct.str.contains("|", literal=True).any():
        return "|"
    for mark in ";,":
        if distinct.str.contains(mark, literal=True).any():
            recurring = _pieces(distinct, mark)["tag"].is_duplicated()
            if names_tags(name) or recurring.sum() > 0.7 * len(recurring):
                return mark
    return "|"


def tag_column(name: str, text: pl.Series, rows: Indices, size: int, separator: str) -> TagColumn:
    """The tags of some cells, of which cell `k` describes row `rows[k]` of `size`."""
    column = _column(name, "tags", _pieces(text, separator), rows, size)
    return replace(column, separator=separator)


def word_column(name: str, kind: TagKind, text: pl.Series) -> TagColumn:
    """The words of one cell for each row, without any markup or a title's year."""
    plain = text.str.replace_all(f"{YEAR}|</?[a-zA-Z][^<>]*>|&[a-z]+;", " ")
    words = plain.str.normalize("NFKC").str.to_lowercase().str.extract_all(_WORD)
    return _column(name, kind, _exploded(words), np.arange(len(text), dtype=np.int32), len(text))


def _pieces(text: pl.Series, separator: str) -> pl.DataFrame:
    listed = text.str.strip_chars("[]'\" ").str.replace_all(r"""['"],?\s+['"]|['"],['"]""", "|")
    text = listed.zip_with(text.str.contains(_PRINTED_LIST).fill_null(False), text)
    return _exploded(text.str.replace_all(separator, "|", literal=True).str.split("|"))


def _exploded(lists: pl.Series) -> pl.DataFrame:
    """A row for each tag that is not empty, with the number of its cell."""
    tags = lists.to_frame("tag").with_row_index("cell").explode("tag", empty_as_null=True)
    return tags.with_columns(pl.col("tag").str.strip_chars()).filter(pl.col("tag") != "")


def _column(name: str, kind: TagKind, tags: pl.DataFrame, rows: Indices, size: int) -> TagColumn:
    spellings = tags["tag"].unique().sort()  # so that Python's sort of the labels is quick
    codes = tags["tag"].cast(pl.Enum(spellings)).to_physical().to_numpy().astype(np.int32)
    owners = rows[tags["cell"].to_numpy()]
    return TagColumn.from_pairs(name, kind, spellings.to_list(), owners, codes, size)
