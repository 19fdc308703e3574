"""Everything that a model holds, by dense index."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from penchant.data.vocabulary import Vocabulary
from penchant.errors import SettingError
from penchant.kernels.arrays import Indices, Offsets, aligned
from penchant.kernels.ids import translated
from penchant.kernels.sparse import CSR
from penchant.solvers.factors import ImplicitFactors, RatingFactors, SideFactors
from penchant.solvers.problem import ITEMS, USERS
from penchant.solvers.settings import Settings
from penchant.solvers.training import Epoch


class Renumbering(NamedTuple):
    """A new vocabulary for one side."""

    vocabulary: Vocabulary
    places: Indices
    """The new index of each old row, or -1 for one that is dropped."""

    @property
    def unmoved(self) -> bool:
        """Whether every old row keeps its index."""
        return np.array_equal(self.places, np.arange(len(self.places)))

    def move(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Copy the rows that stay to their places in `new`."""
        if self.unmoved:
            new[: len(old)] = old
        else:
            kept = self.places >= 0
            new[self.places[kept]] = old if kept.all() else old[kept]
        return new


@dataclass(frozen=True, eq=False)
class ModelState:
    """Two vocabularies, the history, and at least one of the two parts."""

    vocabularies: tuple[Vocabulary, Vocabulary]
    counts: tuple[Offsets, Offsets]
    history: CSR | None
    """Every user's ratings. Only a fit on a cluster can leave them out."""
    rating: RatingFactors | None
    ranking: ImplicitFactors | None
    bounds: tuple[float, float]
    bounds_given: bool
    """Given bounds stay through updates; others follow the data."""
    settings: tuple[Settings, ...]
    curve: tuple[Epoch, ...]
    titles: NDArray[np.object_] | None = None
    """The title of each item, or None for one without."""
    last_batch: str = ""
    """The digest of the last counts that were added."""

    @property
    def adds_counts(self) -> bool:
        """Whether the history holds counts, which add, where ratings replace."""
        return self.ranking is not None and self.ranking.weighing.liking is None

    def rating_part(self) -> RatingFactors:
        """The rating part, for a job that needs it."""
        if self.rating is None:
            raise SettingError(
                "This model only ranks items: it was fitted on counts or by ImplicitALS, so it has "
                "no ratings to predict. Use recommend, or fit again with kind='ratings' (--kind)."
            )
        return self.rating

    def histories(self, remedy: str = "Fit again with the histories kept.") -> CSR:
        """The history, for a job that needs it."""
        if self.history is None:
            raise SettingError(f"This model was fitted without its users' histories. {remedy}")
        return self.history

    def renumbered(self, users: Renumbering, items: Renumbering) -> Self:
        """The same model over other vocabularies. A new row is its prior's mean."""
        moves = users, items
        sizes = len(users.vocabulary), len(items.vocabulary)
        history = None if self.history is None else _renumber_cells(self.history, users, items)
        if history is None:
            counts = [move.move(old, np.zeros(len(move.vocabulary), np.int64))
                      for move, old in zip(moves, self.counts, strict=True)]  # fmt: skip
        else:
            counts = [history.counts, history.column_counts()]
        rating, ranking, titles = self.rating, self.ranking, self.titles
        if rating is not None:
            sides = [_renumber_side(rating, side, moves[side]) for side in (USERS, ITEMS)]
            rating = replace(rating, sides=(sides[USERS], sides[ITEMS]))
        if ranking is not None:
            x, y = (
                moves[side].move(ranking.factors[side], aligned(sizes[side], ranking.rank))
                for side in (USERS, ITEMS)
            )
            ranking = replace(ranking, factors=(x, y))
        return replace(
            self,
            vocabularies=(users.vocabulary, items.vocabulary),
            counts=(counts[USERS], counts[ITEMS]),
            history=history,
            rating=rating,
            ranking=ranking,
            titles=None if titles is None else items.move(titles, np.full(sizes[ITEMS], None)),
        )


def _renumber_side(part: RatingFactors, side: int, move: Renumbering) -> SideFactors:
    old, new = part.sides[side], part.newcomers(side, len(move.vocabulary))
    move.move(old.factors, new.factors)
    move.move(old.bias, new.bias)
    move.move(old.weight, new.weight)
    return new


def _renumber_cells(cells: CSR, users: Renumbering, items: Renumbering) -> CSR:
    shape = len(users.vocabulary), len(items.vocabulary)
    if min(users.places.min(), items.places.min()) < 0:
        kept = np.repeat(users.places >= 0, cells.counts)
        cells = cells.where(kept & (items.places >= 0)[cells.indices])
    columns = cells.indices if items.unmoved else translated(items.places, cells.indices)
    if all(np.all(np.diff(move.places[move.places >= 0]) > 0) for move in (users, items)):
        counts = users.move(cells.counts, np.zeros(shape[USERS], np.int64))
        return CSR(np.concatenate([[0], np.cumsum(counts)]), columns, cells.data, shape[ITEMS])
    return CSR.from_cells(users.places[cells.row_indices()], columns, cells.data, shape)
