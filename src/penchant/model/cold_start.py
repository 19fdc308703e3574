"""Putting attributes into a model, and estimating from them the rows that have no events."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from penchant.data.encoding import dense_features
from penchant.data.features import FeatureTable
from penchant.data.vocabulary import Vocabulary
from penchant.kernels.arrays import Floats, Offsets
from penchant.kernels.ridge import fit_ridge
from penchant.model.state import ModelState
from penchant.scorers.changes import Renumbering
from penchant.solvers.cold_start import cold_factors, regress
from penchant.solvers.problem import ITEMS, USERS

if TYPE_CHECKING:
    from penchant.io.attributes import Attributes

Tables: TypeAlias = "tuple[Attributes | None, Attributes | None]"


def read_tables(users: Any, items: Any, updated: ModelState | None = None) -> Tables:
    """Read the attribute tables that were given, for a new model or for an update of one."""
    if users is None and items is None:
        return None, None
    from penchant.io.attributes import read_attributes  # imports Polars

    known = updated.features if updated else (None, None)
    return (
        None if users is None else read_attributes(users, "user", known[USERS]),
        None if items is None else read_attributes(items, "item", known[ITEMS]),
    )


def with_attributes(
    state: ModelState, tables: Tables, everyone: tuple[Vocabulary, Vocabulary] | None = None
) -> ModelState:
    """The model with these rows of attributes, and a row for each id of theirs or of `everyone`.

    On a side with a table, every row that has attributes and no events is estimated anew.
    """
    everyone = everyone or state.vocabularies
    if not any(tables) and list(map(len, everyone)) == list(map(len, state.vocabularies)):
        return state
    (users, user_numbering, user_features), (items, item_numbering, item_features) = (
        _grown(state, side, tables[side], everyone[side]) for side in (USERS, ITEMS)
    )
    state = state.renumbered((users, items), user_numbering, item_numbering)
    titles = state.titles
    if (table := tables[ITEMS]) is not None and table.titles is not None:
        titles = np.full(len(items), None) if titles is None else titles.copy()
        titles[items.find(table.ids.ids)] = table.titles
    features = user_features or state.features[USERS], item_features or state.features[ITEMS]
    return replace(state, features=features, titles=titles).refreshed()


def _grown(
    state: ModelState, side: int, table: "Attributes | None", ids: Vocabulary
) -> tuple[Vocabulary, Renumbering, FeatureTable | None]:
    """One side's new vocabulary, the new indices of its rows, and its features if they change."""
    old = state.vocabularies[side]
    indices = np.arange(len(old), dtype=np.int32) if len(ids) == len(old) else ids.find(old.ids)
    if table is None:
        return ids, Renumbering(indices, len(ids)), None
    ids, moved, rows = ids.union(table.ids)
    numbering = Renumbering(moved[indices], len(ids))
    features = (state.features[side] or FeatureTable(len(old))).take(numbering.sources())
    features = features.updated(rows, table.features)
    counts = numbering.move(state.counts[side], np.zeros(len(ids), np.int64))
    return ids, numbering._replace(estimate=estimator(features, counts)), features


def estimator(features: FeatureTable, counts: Offsets) -> Callable[[Floats, bool], None]:
    """A `Renumbering.estimate` for rows with these attributes and numbers of events."""
    return partial(_estimate, features, counts)


def _estimate(features: FeatureTable, counts: Offsets, values: Floats, for_ratings: bool) -> None:
    """Regress the rows of `values` that have no events on their attributes, in place."""
    rows = np.flatnonzero(features.described).astype(np.int32)
    counts, is_cold = counts[rows], counts[rows] == 0
    if is_cold.all() or not is_cold.any():
        return
    sparse, targets = features.tfidf.take(rows), values[rows]
    if not for_ratings:
        values[rows[is_cold]] = cold_factors(sparse, targets, counts)
        return
    # Numbers and common tags come first, and words and rare tags explain what those leave. Most
    # of the ratings to come are of the rows that will be popular, so those count most.
    dense, weights = dense_features(features.take(rows))[0], counts.astype(np.float32)
    weights /= weights[~is_cold].mean()
    fitted = fit_ridge(dense[~is_cold], targets[~is_cold], weights[~is_cold]).predict(dense)
    rest = regress(sparse, (targets - fitted).astype(np.float32), weights)
    values[rows[is_cold]] = fitted[is_cold] + rest
