"""Side features in a fit, and cold-start factors by ridge regression on those features."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.kernels.arrays import Doubles, Floats, Indices, Offsets
from penchant.kernels.dense import cross
from penchant.model.state import ModelState
from penchant.scorers.changes import Renumbering
from penchant.solvers.problem import ITEMS, USERS

if TYPE_CHECKING:
    from penchant.io.attributes import Attributes

Tables: TypeAlias = "tuple[Attributes | None, Attributes | None]"

_PENALTIES = np.geomspace(0.1, 1e5, 13)


def read_tables(users: Any, items: Any) -> Tables:
    """Read the attribute tables that were given."""
    if users is None and items is None:
        return None, None
    from penchant.io.attributes import Attributes, read_attributes  # imports Polars

    def table(data: Any, side: Any) -> Attributes | None:
        return data if data is None or isinstance(data, Attributes) else read_attributes(data, side)

    return table(users, "user"), table(items, "item")


def features_of(table: "Attributes | None", ids: Vocabulary, noun: str) -> Floats | None:
    """A row of centred features for each id. An id missing from the table gets zeros."""
    if table is None:
        return None
    rows = table.ids.find(ids.ids)
    if rows.max() < 0:
        raise InputError(
            f"None of the {noun}s with ratings, such as {ids.labels([0])[0]!r}, is in the {noun} "
            f"attributes, whose ids are like {table.ids.labels([0])[0]!r}. Use the same ids."
        )
    return np.where((rows >= 0)[:, None], table.features[rows], np.float32(0))


def with_unrated(
    state: ModelState, everyone: tuple[Vocabulary, Vocabulary], tables: Tables
) -> ModelState:
    """The model with a row for each id of `everyone` and of the tables, and with the titles."""
    vocabularies, numberings = [], []
    sides = zip(state.vocabularies, state.counts, everyone, tables, strict=True)
    for rated, counts, ids, table in sides:
        vocabularies.append(ids := ids if table is None else ids.union(table.ids)[0])
        indices = np.arange(len(ids), dtype="i") if len(ids) == len(rated) else ids.find(rated.ids)
        numbering = Renumbering(indices, len(ids))
        if table is not None and table.features.size and len(ids) > len(rated):
            counts = numbering.move(counts, np.zeros(len(ids), np.int64))
            estimate = partial(_regress_unrated, table.features, table.ids.find(ids.ids), counts)
            numbering = numbering._replace(estimate=estimate)
        numberings.append(numbering)
    if list(map(len, vocabularies)) != list(map(len, state.vocabularies)):
        users, items = numberings
        state = state.renumbered((vocabularies[USERS], vocabularies[ITEMS]), users, items)
    if (table := tables[ITEMS]) is None or table.titles is None:
        return state
    rows = table.ids.find(state.vocabularies[ITEMS].ids)
    return replace(state, titles=np.append(table.titles, [None])[rows])


def _regress_unrated(
    features: Floats, rows: Indices, counts: Offsets, factors: Floats, weighted: bool
) -> None:
    """Give unrated rows what rated rows with such attributes have, in place."""
    rated, unrated = (np.flatnonzero((rows >= 0) & has) for has in (counts > 0, counts == 0))
    # Most of the ratings to come are of the rows that will be popular, so those count most.
    weights = (counts[rated] / counts[rated].mean()).astype(np.float32) ** weighted
    factors[unrated] = _ridge(
        features[rows[rated]], factors[rated], weights, features[rows[unrated]]
    )


def _ridge(features: Floats, targets: Floats, weights: Floats, wanted: Floats) -> Doubles:
    """Ridge predictions at `wanted`, with the penalty from generalized cross-validation."""
    centre, mean = (np.average(side, axis=0, weights=weights) for side in (features, targets))
    features, targets = features - centre, targets - mean
    eigenvalues, basis = np.linalg.eigh(cross(features, features, weights))
    moments = basis.T @ cross(features, targets, weights)
    inverse = 1 / (np.maximum(eigenvalues, 0) + _PENALTIES[:, None])
    explained = (2 * inverse - eigenvalues * inverse**2) @ np.sum(moments**2, axis=1)
    left = weights @ np.sum(targets**2, axis=1, dtype=np.float64) - explained
    size = weights.sum() ** 2 / (weights @ weights)  # Kish's effective sample size
    freedom = np.maximum(size - 1 - inverse @ eigenvalues, 1e-9)
    best = inverse[np.argmin(left / freedom**2)]
    return np.asarray(mean + (wanted - centre) @ (basis @ (best[:, None] * moments)))
