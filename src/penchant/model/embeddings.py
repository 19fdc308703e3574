"""The vectors behind a model's lists, for use outside it."""

from typing import TYPE_CHECKING

import numpy as np

from penchant.kernels.arrays import Floats
from penchant.model.state import ModelState
from penchant.scorers.base import Queries
from penchant.solvers.problem import ITEMS

if TYPE_CHECKING:
    import polars as pl


def list_vectors(state: ModelState, side: int) -> Floats:
    """Vectors such that a user's by an item's is the fixed sum of the factors' scores."""
    fixed_sum = state.ranker.combination
    items = fixed_sum.index.vectors(np.arange(len(state.counts[ITEMS]), dtype=np.int32))
    if side == ITEMS:
        return items
    log = state.histories()
    users = Queries(log, np.arange(log.shape[0], dtype=np.int32), True)
    return fixed_sum.user_vectors(users)[:, : items.shape[1]]


def vector_frame(state: ModelState, side: int, vectors: Floats) -> "pl.DataFrame":
    """The ids of one side, and an array column of their vectors."""
    import polars as pl

    ids = state.vocabularies[side].series(np.arange(len(vectors)))
    return pl.DataFrame({"item" if side == ITEMS else "user": ids, "vector": vectors})
