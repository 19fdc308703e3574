"""Everything that a model holds, by dense index."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from penchant.data.events import Events, Kind
from penchant.data.vocabulary import Vocabulary
from penchant.errors import SettingError
from penchant.kernels.arrays import Offsets
from penchant.model.ranker import Ranker
from penchant.scorers.changes import Renumbering
from penchant.solvers.factors import RatingFactors
from penchant.solvers.settings import Settings
from penchant.solvers.training import Epoch


@dataclass(frozen=True, eq=False)
class ModelState:
    """Two vocabularies, the history and the ranker."""

    vocabularies: tuple[Vocabulary, Vocabulary]
    counts: tuple[Offsets, Offsets]
    """The number of distinct pairs of each user, and of each item."""
    kind: Kind
    history: Events | None
    ranker: Ranker
    bounds: tuple[float, float]
    bounds_given: bool
    """Given bounds stay through updates; others follow the data."""
    liked_value: float
    """The value of an item in a history that gives no values."""
    settings: tuple[Settings, ...]
    curve: tuple[Epoch, ...]
    titles: NDArray[np.object_] | None = None
    """The title of each item, or None for one without."""
    last_batch: str = ""
    """The digest of the last counts that were added."""

    def rating_model(self) -> RatingFactors:
        """The model that predicts ratings, for a job that needs it."""
        if (model := self.ranker.rating_model) is None:
            raise SettingError(
                "This model only ranks items: it was fitted on counts or by ImplicitALS, so it has "
                "no ratings to predict. Use recommend, or fit again with kind='ratings' (--kind)."
            )
        return model

    def histories(self, remedy: str = "Fit again with the histories kept.") -> Events:
        """The history, for a job that needs it."""
        if self.history is None:
            raise SettingError(f"This model was fitted without its users' histories. {remedy}")
        return self.history

    def renumbered(
        self,
        vocabularies: tuple[Vocabulary, Vocabulary],
        users: Renumbering,
        items: Renumbering,
        ranker: Ranker | None = None,
    ) -> Self:
        """The same model over other vocabularies. `ranker` is given if it has the new numbers."""
        history, titles = self.history, self.titles
        if history is None:
            user_counts, item_counts = (
                side.move(old, np.zeros(side.size, np.int64))
                for side, old in zip((users, items), self.counts, strict=True)
            )
        else:
            history = history.renumbered(users.indices, items.indices, (users.size, items.size))
            user_counts, item_counts = history.pairs.counts, history.pairs.column_counts()
        return replace(
            self,
            vocabularies=vocabularies,
            counts=(user_counts, item_counts),
            history=history,
            ranker=ranker or self.ranker.mapped(lambda scorer: scorer.renumbered(users, items)),
            titles=None if titles is None else items.move(titles, np.full(items.size, None)),
        )
