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
from penchant.kernels.sparse import Rows
from penchant.model.contents import Contents, Renumbering
from penchant.model.folding import RankingFold, RatingFold
from penchant.solvers.moments import Moments
from penchant.solvers.problem import ITEMS, USERS

_STEPS = 4  # of conjugate gradients
_FELT = 0.01  # a row whose news is a smaller share of its ratings has settled after one pass


def without(contents: Contents, users: Indices, items: Indices) -> Contents:
    """The model with no row, id, title or rating of these users and items."""
    moves = []
    for vocabulary, gone, noun in zip(
        contents.vocabularies, (users, items), ("user", "item"), strict=True
    ):
        kept = np.setdiff1d(np.arange(len(vocabulary)), gone)
        if not len(kept):
            raise InputError(f"That would remove every {noun} from the model. Keep at least one.")
        places = np.full(len(vocabulary), -1, np.int32)
        places[kept] = np.arange(len(kept))
        moves.append(Renumbering(vocabulary.take(kept), places))
    return contents.renumbered(*moves)


def with_batch(contents: Contents, batch: Ratings) -> Contents:
    """The model after a batch of new ratings, which replace old ones, or counts, which add."""
    contents.histories()
    digest = _digest(batch) if contents.adds_counts else ""
    if digest and digest == contents.last_batch:
        raise InputError(
            f"These {len(batch):,} counts are the batch that was last added to this model, and "
            "adding them again would double them. If they did recur, add them in two parts."
        )
    users, old_users, batch_users = contents.vocabularies[USERS].union(batch.users)
    items, old_items, batch_items = contents.vocabularies[ITEMS].union(batch.items)
    grown = contents.renumbered(Renumbering(users, old_users), Renumbering(items, old_items))
    pairs = batch_users[batch.by_user.row_of_cells()], batch_items[batch.by_user.columns]
    news = Rows.from_cells(*pairs, batch.by_user.values, (len(users), len(items)))
    _refold(grown, news)
    history = grown.histories().merged(news, add=contents.adds_counts)
    counts = history.counts, history.column_counts()
    bounds = grown.bounds if grown.bounds_given else Moments.of(history.values).bounds
    return replace(grown, history=history, counts=counts, bounds=bounds, last_batch=digest)


def _digest(batch: Ratings) -> str:
    digest, cells = hashlib.sha256(), batch.by_user
    for array in (
        *_id_arrays(batch.users),
        *_id_arrays(batch.items),
        cells.starts,
        cells.columns,
        cells.values,
    ):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _id_arrays(vocabulary: Vocabulary) -> list[np.ndarray]:
    return list(vocabulary.to_arrays().values())


class _Touched(NamedTuple):
    """Rows of one side that are to be solved again."""

    side: int
    rows: Offsets
    cells: Rows
    """Their old and new ratings."""
    means: Doubles
    """Their shifted priors' means; no columns if there is no rating part."""
    old_counts: Offsets

    def where(self, keep: Mask) -> "_Touched":
        at = np.flatnonzero(keep)
        parts = self.rows[at], self.cells.take(at), self.means[at], self.old_counts[at]
        return _Touched(self.side, *parts)


def _refold(contents: Contents, news: Rows) -> None:
    """Move the rows that the news touches, in place."""
    first, again = [], []
    for side, added in enumerate((news, news.transposed())):
        first.append(touched := _touched(contents, side, added))
        again.append(touched.where(added.counts[touched.rows] > _FELT * touched.old_counts))
    if (rating := contents.rating) is not None:
        # Newcomers are solved once more, now that they can meet each other.
        newcomers = [touched.where(touched.old_counts == 0) for touched in again]
        for side, rows, cells, means, _ in first + again * (rating.sweeps - 1) + newcomers:
            if len(rows):
                own = rating.sides[side]
                solved = RatingFold(rating, side).solve(cells, means, own.weight[rows])
                own.factors[rows], own.bias[rows] = solved.factors, solved.bias
    if (ranking := contents.ranking) is not None:
        for side, rows, cells, *_ in first + again:
            if len(rows):
                factors = ranking.factors[side]
                factors[rows] = RankingFold(ranking, side).solve(cells, factors[rows], _STEPS)


def _touched(contents: Contents, side: int, added: Rows) -> _Touched:
    rows = np.flatnonzero(added.counts)
    old = _cells_of(contents.histories(), side, rows)
    cells, means = old.merged(added.take(rows), add=contents.adds_counts), np.empty((len(rows), 0))
    if contents.rating is not None:
        means = RatingFold(contents.rating, side).anchors(rows, old, cells.counts)
    return _Touched(side, rows, cells, means, old.counts)


def _cells_of(history: Rows, side: int, rows: Offsets) -> Rows:
    if side == USERS:
        return history.take(rows)
    wanted = np.zeros(history.width, np.bool_)
    wanted[rows] = True
    by_item = history.where(wanted[history.columns]).transposed()
    return replace(by_item, starts=np.append(by_item.starts[rows], len(by_item.values)))
