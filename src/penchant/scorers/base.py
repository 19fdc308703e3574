"""The protocol that every scorer follows, and the things that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from penchant.data.events import Events
from penchant.kernels.arrays import Doubles, Floats, Indices, Offsets
from penchant.kernels.sparse import CSR
from penchant.scorers.changes import Renumbering, Update
from penchant.scorers.history import EventScale
from penchant.scorers.saved import Arrays, Saved
from penchant.scorers.signals import Signals
from penchant.solvers.factors import RatingFactors
from penchant.solvers.problem import ITEMS

_CHEAP_LOG = 500_000  # events: a log this small is read again at every change
_SHARE_PER_PASS = 0.01  # of a larger log; a lower share keeps scorers fresher, and costs more


class Queries(NamedTuple):
    """The people to score items for: some rows of a log."""

    log: Events
    rows: Indices
    known: bool
    """Whether the rows are the model's own users. Otherwise they are visitors."""

    @classmethod
    def visitors(cls, log: Events) -> Self:
        """Every row of a log, as people that the model has no factors for."""
        return cls(log, np.arange(log.shape[0], dtype=np.int32), False)

    def pairs(self) -> CSR:
        """A row of merged pairs for each query."""
        return self.log.take(self.rows).pairs

    def blocked(self, repeats: bool) -> tuple[Offsets, Indices]:
        """The `indptr` and items that each query may not be offered.

        Those are the items that it dislikes and, without `repeats`, those that it has had.
        """
        log, cells = self.log, self.log.cells
        if log.type_weights or repeats:
            log = (
                log.take(self.rows)
                if log.type_weights
                else Events.empty((len(self.rows), 1), log.kind)
            )
            cells = log.of_weight(lambda weights: (weights < 0) | ((weights == 1) & (not repeats)))
        elif len(self.rows) == 1:
            row = self.rows.item()
            return cells.indptr[row : row + 2], cells.indices
        else:
            cells = cells.take(self.rows)
        return cells.indptr, cells.indices


class Training(NamedTuple):
    """What the scorers that come straight from a log are fitted on."""

    log: Events
    scale: EventScale
    counts: Offsets
    """The number of users of each item."""
    tags: CSR | None
    """The TF-IDF weights of the items' attributes, in rows of unit length."""
    learned_types: tuple[int, ...]
    """The event types whose worth the ranker may learn."""

    @property
    def users(self) -> Indices:
        """Every row of the log."""
        return np.arange(self.log.shape[0], dtype=np.int32)

    def is_worth_a_pass(self, changes: float) -> bool:
        """Whether this many changed events justify reading the whole log again.

        A large log waits for a share of its size, so that over many updates the cost stays in
        proportion to their events.
        """
        return changes >= _SHARE_PER_PASS * (len(self.log) - _CHEAP_LOG)


class InnerProduct(NamedTuple):
    """The score `user_vectors(queries) @ item_vectors.T + item_bias`. Either term may be absent."""

    item_vectors: Floats | None = None
    user_vectors: Callable[[Queries], Floats] | None = None
    """Gives aligned rows."""
    item_bias: Floats | None = None


class Scorer(ABC):
    """One source of evidence that a user will want an item. Scorers are immutable."""

    name: ClassVar[str]

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        """A scorer that comes straight from the log, or None if the log has nothing for it."""
        return None

    @property
    def is_essential(self) -> bool:
        """Whether a model keeps it even where it adds nothing to the hold-out's lists."""
        return self.factors(ITEMS) is not None or self.knows_what_is_current

    @property
    def knows_what_is_current(self) -> bool:
        """Whether its inner product alone is the list for someone with no history."""
        return False

    @property
    def rating_model(self) -> RatingFactors | None:
        """The model that predicts ratings, if this scorer holds one."""
        return None

    def factors(self, side: int) -> Floats | None:
        """A row for each user or item, without padding, whose cosines say which are alike."""
        return None

    def inner_product(self) -> InnerProduct:
        """Its score in the form that a fixed sum adds up, if it has that form."""
        return InnerProduct()

    def signals(self) -> Signals:
        """Its candidates and features, for a learned ranker."""
        return Signals()

    def contributions(self, query: Queries, item: int) -> Doubles | None:
        """What each pair of one history adds to an item's score, if `signals` do not say."""
        return None

    @abstractmethod
    def renumbered(self, users: Renumbering, items: Renumbering) -> Self:
        """The same scorer after users and items are added or removed."""

    def updated(self, update: Update) -> Self:
        """The scorer after a batch of new events, renumbered for the ids that the batch brings."""
        return self.renumbered(update.users, update.items)

    def refreshed(self, training: Training, changes: Floats) -> Self:
        """The scorer after any change to the model, if it is fitted from the log.

        `changes` says for each item how many events have come or gone around it.
        """
        return self

    def of_shard(self, training: Training) -> Any:
        """What `pooled` needs from the events of some users."""
        return None

    def pooled(self, shards: Iterable[Any]) -> Self:
        """The scorer for a whole log, from `of_shard` of each range of its users."""
        return self

    @abstractmethod
    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        """Its settings as JSON values, and its arrays, for the model file."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, settings: dict[str, Any], saved: Saved) -> Self:
        """The reverse of `to_arrays`. It trusts nothing, because kernels check no bounds."""
