"""Adding ratings to a model, and removing users and items, with no refit.

The rating part is not simply solved again from the ratings, which would throw away what its solver
knew. Each row's prior is first shifted to where the old row is the exact solution for the old
ratings, so that only the news in the batch moves it.
"""

import hashlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from penchant.data.ratings import Ratings
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.kernels.arrays import Doubles, Indices, Mask, Offsets
from penchant.kernels.sparse import CSR
from penchant.model.state import ModelState, Renumbering
from penchant.solvers.fold_in import ImplicitFoldIn, RatingFoldIn
from penchant.solvers.moments import Moments
from penchant.solvers.problem import ITEMS, USERS

_STEPS = 4  # of conjugate gradients
_FELT = 0.01  # a row whose news is a smaller share of its ratings has settled after one pass


def without(state: ModelState, users: Indices, items: Indices) -> ModelState:
    """The model with no row, id, title or rating of these users and items."""
    moves = []
    for vocabulary, gone, noun in zip(
        state.vocabularies, (users, items), ("user", "item"), strict=True
    ):
        kept = np.setdiff1d(np.arange(len(vocabulary)), gone)
        if not len(kept):
            raise InputError(f"That would remove every {noun} from the model. Keep at least one.")
        places = np.full(len(vocabulary), -1, np.int32)
        places[kept] = np.arange(len(kept))
        moves.append(Renumbering(vocabulary.take(kept), places))
    return state.renumbered(*moves)


def with_batch(state: ModelState, batch: Ratings) -> ModelState:
    """The model after a batch of new ratings, which replace old ones, or counts, which add."""
    state.histories()
    digest = _digest(batch) if state.adds_counts else ""
    if digest and digest == state.last_batch:
        raise InputError(
            f"These {len(batch):,} counts are the batch that was last added to this model, and "
            "adding them again would double them. If they did recur, add them in two parts."
        )
    users, old_users, batch_users = state.vocabularies[USERS].union(batch.users)
    items, old_items, batch_items = state.vocabularies[ITEMS].union(batch.items)
    grown = state.renumbered(Renumbering(users, old_users), Renumbering(items, old_items))
    pairs = batch_users[batch.pairs.row_indices()], batch_items[batch.pairs.indices]
    news = CSR.from_cells(*pairs, batch.pairs.data, (len(users), len(items)))
    _refold(grown, news)
    history = grown.histories().merged(news, add=state.adds_counts)
    counts = history.counts, history.column_counts()
    bounds = grown.bounds if grown.bounds_given else Moments.of(history.data).bounds
    return replace(grown, history=history, counts=counts, bounds=bounds, last_batch=digest)


def _digest(batch: Ratings) -> str:
    digest, cells = hashlib.sha256(), batch.pairs
    for array in (
        *_id_arrays(batch.users),
        *_id_arrays(batch.items),
        cells.indptr,
        cells.indices,
        cells.data,
    ):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _id_arrays(vocabulary: Vocabulary) -> list[np.ndarray]:
    return list(vocabulary.to_arrays().values())


class _Touched(NamedTuple):
    """Rows of one side that are to be solved again."""

    side: int
    rows: Offsets
    cells: CSR
    """Their old and new ratings."""
    means: Doubles
    """Their shifted priors' means; no columns if there is no rating part."""
    old_counts: Offsets

    def where(self, keep: Mask) -> "_Touched":
        at = np.flatnonzero(keep)
        parts = self.rows[at], self.cells.take(at), self.means[at], self.old_counts[at]
        return _Touched(self.side, *parts)


def _refold(state: ModelState, news: CSR) -> None:
    """Move the rows that the news touches, in place."""
    first, again = [], []
    for side, added in enumerate((news, news.transposed())):
        first.append(touched := _touched(state, side, added))
        again.append(touched.where(added.counts[touched.rows] > _FELT * touched.old_counts))
    if (rating := state.rating) is not None:
        # Newcomers are solved once more, now that they can meet each other.
        newcomers = [touched.where(touched.old_counts == 0) for touched in again]
        for side, rows, cells, means, _ in first + again * (rating.sweeps - 1) + newcomers:
            if len(rows):
                own = rating.sides[side]
                solved = RatingFoldIn(rating, side).solve(cells, means, own.weight[rows])
                own.factors[rows], own.bias[rows] = solved.factors, solved.bias
    if (ranking := state.ranking) is not None:
        for side, rows, cells, *_ in first + again:
            if len(rows):
                factors = ranking.factors[side]
                factors[rows] = ImplicitFoldIn(ranking, side).solve(cells, factors[rows], _STEPS)


def _touched(state: ModelState, side: int, added: CSR) -> _Touched:
    rows = np.flatnonzero(added.counts)
    old = _cells_of(state.histories(), side, rows)
    cells, means = old.merged(added.take(rows), add=state.adds_counts), np.empty((len(rows), 0))
    if state.rating is not None:
        means = RatingFoldIn(state.rating, side).anchors(rows, old, cells.counts)
    return _Touched(side, rows, cells, means, old.counts)


def _cells_of(history: CSR, side: int, rows: Offsets) -> CSR:
    if side == USERS:
        return history.take(rows)
    wanted = np.zeros(history.n_columns, np.bool_)
    wanted[rows] = True
    by_item = history.where(wanted[history.indices]).transposed()
    return replace(by_item, indptr=np.append(by_item.indptr[rows], len(by_item.data)))
