"""Everything that a model holds, by dense index."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from penchant.data.events import Events, Kind
from penchant.data.features import FeatureTable
from penchant.data.journal import Journal
from penchant.data.scale import Scale
from penchant.data.titles import Catalogue
from penchant.data.vocabulary import Vocabulary
from penchant.errors import SettingError
from penchant.kernels.arrays import Floats, Mask, Offsets
from penchant.kernels.runs import survey
from penchant.model.choice import RankerChoice
from penchant.model.ranker import Ranker
from penchant.scorers.base import Training
from penchant.scorers.changes import Renumbering
from penchant.scorers.history import EventScale
from penchant.solvers.factors import RatingFactors
from penchant.solvers.problem import ITEMS, USERS
from penchant.solvers.settings import Settings
from penchant.solvers.training import Epoch

_LEARNED_TYPES = 8  # each takes a lane of a scorer, and a ranker has 32


class SimilarityWeights(NamedTuple):
    """What each kind of factors, and the attributes, count for in a similarity."""

    factors: tuple[tuple[float, float], ...] = ((0.3, 10), (0.7, 2))
    """For each of `Ranker.factors`: its share, and the count at which a row keeps half of that.

    Implicit factors alone put hits beside hits, and need many events to tell a likeness from
    chance. Rating factors know more of taste, and their prior already holds thin rows back.
    """
    content: float = 0.35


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
    features: tuple[FeatureTable | None, FeatureTable | None] = None, None
    """The attributes of the users and of the items, with a row for each id."""
    similarity: SimilarityWeights = field(default_factory=SimilarityWeights)
    event_weights: dict[str, float] = field(default_factory=dict)
    """The weight of each event type, in the order of their numbers."""
    event_weights_given: bool = False
    choice: RankerChoice | None = None
    """What the default fit chose."""
    last_batch: str = ""
    """The digest of the last counts that were added while the model was in format 1."""
    scale: Scale | None = None
    """That of the ratings, against which new ones are checked."""
    named_as_counts: bool = False
    """Whether the values came from a column with a name such as "plays"."""
    journal: Journal = field(default_factory=dict)
    bare: tuple[Vocabulary | None, Vocabulary | None] = None, None
    """Users and items that it knows but may have no row for."""

    def are_bare(self, side: int, ids: Any) -> Mask | bool:
        """Which of these ids are among the bare ones."""
        return (bare := self.bare[side]) is not None and bare.find(ids) >= 0

    @property
    def catalogue(self) -> Catalogue:
        """The items with their titles."""
        return Catalogue(self.vocabularies[ITEMS], self.titles)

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

    def training(self, scale: EventScale) -> Training:
        """What the scorers that come from the log are fitted on."""
        shape = len(self.counts[USERS]), len(self.counts[ITEMS])
        log, table = self.history or Events.empty(shape, self.kind), self.features[ITEMS]
        wanted = not self.event_weights_given and len(set(log.type_weights)) > 1
        types = [at for at, weight in enumerate(log.type_weights) if wanted and weight >= 0]
        types = sorted(types, key=log.type_weights.__getitem__)[:_LEARNED_TYPES]
        return Training(
            log, scale, self.counts[ITEMS], None if table is None else table.tfidf, tuple(types)
        )

    def refreshed(self, changes: Floats | None = None) -> Self:
        """The model with its scorers caught up with its history and attributes.

        `changes` says for each item how many events have come or gone around it.
        """
        if (scale := self.ranker.scale) is None:
            return self
        if changes is None or self.history is None:
            changes = np.zeros(len(self.counts[ITEMS]), np.float32)
        else:
            scale = scale.at_end_of(self.history)
        training = self.training(scale)
        ranker = self.ranker.mapped(lambda scorer: scorer.refreshed(training, changes))
        return replace(self, ranker=replace(ranker, scale=scale))

    def renumbered(
        self,
        vocabularies: tuple[Vocabulary, Vocabulary],
        users: Renumbering,
        items: Renumbering,
        ranker: Ranker | None = None,
    ) -> Self:
        """The same model over other vocabularies. `ranker` is given if it has the new numbers."""
        moves, titles = (users.indices, items.indices, (users.size, items.size)), self.titles
        user_counts, item_counts = (
            side.move(old, np.zeros(side.size, np.int64))
            for side, old in zip((users, items), self.counts, strict=True)
        )
        history = None if self.history is None else self.history.renumbered(*moves)
        if history is not None and len(history) < len(self.histories()):
            user_counts, item_counts = survey(history.cells).counts
        user_features, item_features = (
            table and table.take(side.sources())
            for table, side in zip(self.features, (users, items), strict=True)
        )
        return replace(
            self,
            features=(user_features, item_features),
            vocabularies=vocabularies,
            counts=(user_counts, item_counts),
            history=history,
            journal={name: log.renumbered(*moves) for name, log in self.journal.items()},
            ranker=ranker or self.ranker.mapped(lambda scorer: scorer.renumbered(users, items)),
            titles=None if titles is None else items.move(titles, np.full(items.size, None)),
        )
