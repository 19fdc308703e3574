"""Titles that come with a log of events, and not from a table of attributes."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from penchant.data.ratings import Ratings
from penchant.data.vocabulary import Vocabulary
from penchant.kernels.arrays import Offsets
from penchant.model.cold_start import Tables, with_attributes
from penchant.model.state import ModelState
from penchant.scorers.changes import Renumbering
from penchant.solvers.problem import ITEMS, USERS

if TYPE_CHECKING:
    from penchant.io.attributes import Attributes


def with_log_titles(tables: Tables, log: Ratings) -> Tables:
    """The tables of a fit, with the log's title and its words for each item that has none."""
    if log.titles is None:
        return tables
    from penchant.io.attributes import title_attributes  # imports Polars

    table = tables[ITEMS]
    if table is None:
        return tables[USERS], title_attributes(log.items, log.titles)
    untitled = _untitled(table.ids, table.titles, log)
    if not len(untitled):
        return tables
    added = title_attributes(log.items.take(untitled), log.titles[untitled], table.features)
    return tables[USERS], _joined(table, added)


def with_batch_titles(state: ModelState, batch: Ratings) -> ModelState:
    """An updated model, with the batch's title and its words for each item that has none."""
    untitled = _untitled(state.vocabularies[ITEMS], state.titles, batch)
    if batch.titles is None or not len(untitled):
        return state
    from penchant.io.attributes import title_attributes

    ids, titles = batch.items.take(untitled), batch.titles[untitled]
    return with_attributes(state, (None, title_attributes(ids, titles, state.features[ITEMS])))


def _untitled(ids: Vocabulary, titles: NDArray[np.object_] | None, log: Ratings) -> Offsets:
    """The log's items that have a title there, and none among `titles`."""
    if log.titles is None:
        return np.empty(0, np.int64)
    has_title = np.zeros(len(ids), np.bool_) if titles is None else titles.astype(np.bool_)
    has_title = np.append(has_title, False)[ids.find(log.items.ids)]
    return np.flatnonzero(log.titles.astype(np.bool_) & ~has_title)


def _joined(table: "Attributes", added: "Attributes") -> "Attributes":
    ids, ours, theirs = table.ids.union(added.ids)
    sources, titles = Renumbering(ours, len(ids)).sources(), np.full(len(ids), None)
    titles[ours], titles[theirs] = table.titles, added.titles
    features = table.features.take(sources).updated(theirs, added.features)
    return replace(table, ids=ids, features=features, titles=titles)
