"""Items' titles from a column of a log, where each is repeated and some are misspelled."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.vocabulary import Vocabulary
from penchant.io.columns import Columns
from penchant.io.table import Table


def follows_item(table: Table, column: int, chosen: Columns) -> bool:
    """Whether a column follows the item, unlike a customer's name or the heading of a review."""
    rows = table.head.head(20_000).drop_nulls(str(column))

    def agreement(key: int) -> float | None:
        keys, pairs = rows.n_unique(str(key)), rows.n_unique([str(key), str(column)])
        return None if keys == len(rows) else (len(rows) - pairs) / (len(rows) - keys)

    by_item = agreement(chosen.item)
    return (agreement(chosen.user) or 0) < 0.5 if by_item is None else by_item > 0.6


def tally(batch: pl.DataFrame, chosen: Columns) -> pl.DataFrame:
    """The number of rows with each item and title."""
    pairs = batch.group_by(item=str(chosen.item), title=str(chosen.title)).len()
    return pairs.with_columns(pl.col("item", "title").cast(pl.String))


def commonest(pairs: pl.DataFrame, items: Vocabulary) -> NDArray[np.object_]:
    """Each item's commonest title or None, from the rows that `tally` gives."""
    pairs = pairs.with_columns(pl.col("title").str.strip_chars()).filter(pl.col("title") != "")
    pairs = pairs.with_columns(item=items.find(pairs["item"])).filter(pl.col("item") >= 0)
    totals = pairs.group_by("item", "title").sum().sort("len", "title", descending=[True, False])
    best, titles = totals.unique("item", keep="first"), np.full(len(items), None, object)
    titles[best["item"].to_numpy()] = best["title"].to_list()
    return titles
