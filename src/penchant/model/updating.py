"""Adding ratings to a model, and removing users and items, with no refit.

The rating part is not simply solved again from the ratings, which would throw away what its solver
knew. Each row's prior is first shifted to where the old row is the exact solution for the old
ratings, so that only the news in the batch moves it.
"""

import hashlib
from dataclasses import replace

import numpy as np

from penchant.data.ratings import Ratings
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.kernels.arrays import Indices, Offsets
from penchant.kernels.sparse import Rows
from penchant.model.contents import Contents, Renumbering
from penchant.model.folding import RankingFold, RatingFold
from penchant.solvers.factors import RankingPart, RatingPart
from penchant.solvers.moments import Moments
from penchant.solvers.problem import ITEMS, USERS

_SWEEPS, _STEPS = 2, 4  # of the ranking part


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
    old = grown.histories()
    history = old.merged(news, add=contents.adds_counts)
    counts = history.counts, history.column_counts()
    touched = np.flatnonzero(news.counts), np.flatnonzero(news.column_counts())
    cells = _of_rows(history, touched)
    if grown.rating is not None:
        _refold_rating(grown.rating, cells, _of_rows(old, touched), touched)
    if grown.ranking is not None:
        _refold_ranking(grown.ranking, cells, touched)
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


def _of_rows(cells: Rows, touched: tuple[Offsets, Offsets]) -> tuple[Rows, Rows]:
    """The cells of the touched users, and those of the touched items."""
    wanted = np.zeros(cells.width, np.bool_)
    wanted[touched[ITEMS]] = True
    by_item = cells.where(wanted[cells.columns]).transposed()
    return cells.take(touched[USERS]), by_item.take(touched[ITEMS])


def _refold_rating(
    part: RatingPart,
    cells: tuple[Rows, Rows],
    old: tuple[Rows, Rows],
    touched: tuple[Offsets, Offsets],
) -> None:
    """Move the touched rows, in place. `old` are the cells that they had."""
    means = [
        RatingFold(part, side).anchors(touched[side], old[side], cells[side].counts)
        for side in (USERS, ITEMS)
    ]
    # Newcomers are solved once more, now that they can meet each other.
    everyone = [np.arange(len(rows)) for rows in touched]
    newcomers = [np.flatnonzero(rows.counts == 0) for rows in old]
    for side, chosen in [*enumerate(everyone)] * part.sweeps + [*enumerate(newcomers)]:
        if len(chosen):
            own, rows = part.sides[side], touched[side][chosen]
            solved = RatingFold(part, side).solve(
                cells[side].take(chosen), means[side][chosen], own.weight[rows]
            )
            own.factors[rows], own.bias[rows] = solved.factors, solved.bias


def _refold_ranking(
    part: RankingPart, cells: tuple[Rows, Rows], touched: tuple[Offsets, Offsets]
) -> None:
    """Move the touched rows, in place."""
    for side in (USERS, ITEMS) * _SWEEPS:
        own, rows = part.factors[side], touched[side]
        own[rows] = RankingFold(part, side).solve(cells[side], own[rows], _STEPS)
