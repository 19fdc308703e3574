"""Side features in a fit, and cold-start factors by ridge regression on those features."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.kernels.arrays import Doubles, Floats
from penchant.kernels.dense import cross
from penchant.model.state import ModelState, Renumbering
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
    moves = []
    for rated, ids, table in zip(state.vocabularies, everyone, tables, strict=True):
        ids = ids if table is None else ids.union(table.ids)[0]
        moves.append(None if len(ids) == len(rated) else Renumbering(ids, ids.find(rated.ids)))
    if any(moves):
        state = state.renumbered(*(
            move or Renumbering(rated, np.arange(len(rated), dtype=np.int32))
            for move, rated in zip(moves, state.vocabularies, strict=True)
        ))  # fmt: skip
    for side in (USERS, ITEMS):
        if moves[side] and (table := tables[side]) is not None and table.features.size:
            _regress_unrated(state, side, table)
    if (table := tables[ITEMS]) is None or table.titles is None:
        return state
    rows = table.ids.find(state.vocabularies[ITEMS].ids)
    return replace(state, titles=np.append(table.titles, [None])[rows])


def _regress_unrated(state: ModelState, side: int, table: "Attributes") -> None:
    """Give unrated rows what rated rows with such attributes have, in place."""
    rows, counts = table.ids.find(state.vocabularies[side].ids), state.counts[side]
    rated, unrated = (np.flatnonzero((rows >= 0) & has) for has in (counts > 0, counts == 0))
    known, wanted = table.features[rows[rated]], table.features[rows[unrated]]
    # Most of the ratings to come are of the rows that will be popular, so those count most.
    trust = (counts[rated] / counts[rated].mean()).astype(np.float32)
    if (rating := state.rating) is not None:
        own = rating.sides[side]
        factors = _ridge(known, own.factors[rated], trust, wanted)
        own.factors[unrated] = np.maximum(factors, 0) if rating.nonnegative else factors
        own.bias[unrated] = _ridge(known, own.bias[rated, None], trust, wanted)[:, 0]
    if state.ranking is not None:
        chosen = state.ranking.factors[side]
        chosen[unrated] = _ridge(known, chosen[rated], np.ones_like(trust), wanted)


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
