"""The vectors behind a model's lists and neighbours, for use outside it."""

from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np

from penchant.data.events import Events
from penchant.kernels.arrays import Floats
from penchant.limits import check_choice
from penchant.model.lookup import Lookup, is_one_id
from penchant.model.similarity import Similarity
from penchant.model.state import ModelState
from penchant.scorers.base import Queries
from penchant.solvers.problem import ITEMS, USERS

if TYPE_CHECKING:
    import polars as pl

SideName: TypeAlias = Literal["users", "items"]
Use: TypeAlias = Literal["similar", "recommend"]


def vectors_of(
    state: ModelState, similarity: Similarity, side: SideName, ids: Any, use: Use
) -> Floats:
    """A row for each of these ids, or for every id if `ids` is None."""
    check_choice("side", side or "", ["items", "users"])
    check_choice("use", use or "", get_args(Use))
    at, lookup = ITEMS if side == "items" else USERS, Lookup(state, "error")
    rows = np.arange(len(state.counts[at]), dtype="i") if ids is None else lookup.many(at, ids)
    if rows.min(initial=0) < 0 and np.any(state.are_bare(at, [ids] if is_one_id(ids) else ids)):
        lookup.note(f"Some of these {side} have no events and no attributes, and so no vector.")
    lookup.report("")
    if use == "similar":
        return similarity.vectors(slice(None) if ids is None else rows)
    fixed_sum = state.ranker.fixed_sum
    if at == ITEMS:
        return fixed_sum.index.vectors(rows)
    width = fixed_sum.index.vectors(rows[:0]).shape[1]
    log, counts = state.history, None
    if log is None:
        counts = state.counts[USERS]
        log = Events.empty((len(counts), len(state.counts[ITEMS])), state.kind)
    queries = Queries(log, rows, True)
    return fixed_sum.joined(queries, fixed_sum.scorer_vectors(queries), counts)[:, :width]


def vector_frame(state: ModelState, side: SideName, vectors: Floats) -> "pl.DataFrame":
    """All the ids of one side, and an array column of their vectors."""
    import polars as pl

    ids = state.vocabularies[ITEMS if side == "items" else USERS].series(np.arange(len(vectors)))
    return pl.DataFrame({side.removesuffix("s"): ids, "vector": vectors})
