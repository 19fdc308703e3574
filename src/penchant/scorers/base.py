"""The protocol that every scorer follows, and the things that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from penchant.data.events import Events
from penchant.kernels.arrays import Doubles, Floats, Indices, Offsets
from penchant.kernels.sparse import CSR
from penchant.scorers.changes import Renumbering, Update
from penchant.scorers.saved import Arrays, Saved
from penchant.solvers.factors import RatingFactors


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

    def seen(self) -> tuple[Offsets, Indices]:
        """The `indptr` and `indices` of each query's own items."""
        cells = self.log.cells
        if len(self.rows) == 1:
            row = self.rows.item()
            return cells.indptr[row : row + 2], cells.indices
        cells = cells.take(self.rows)
        return cells.indptr, cells.indices


class InnerProduct(NamedTuple):
    """The score `user_vectors(queries) @ item_vectors.T + item_bias`. Either term may be absent."""

    item_vectors: Floats | None = None
    user_vectors: Callable[[Queries], Floats] | None = None
    """Gives aligned rows."""
    item_bias: Floats | None = None


class Scorer(ABC):
    """One source of evidence that a user will want an item. Scorers are immutable."""

    name: ClassVar[str]

    @property
    def rating_model(self) -> RatingFactors | None:
        """The model that predicts ratings, if this scorer holds one."""
        return None

    def factors(self, side: int) -> Floats | None:
        """A row for each user or item, without padding, whose cosines say which are alike."""
        return None

    @abstractmethod
    def inner_product(self) -> InnerProduct:
        """Its score, in the form that a fixed sum adds up."""

    def contributions(self, query: Queries, item: int) -> Doubles | None:
        """What each pair of one query's history adds to an item's score, if histories matter."""
        return None

    @abstractmethod
    def renumbered(self, users: Renumbering, items: Renumbering) -> Self:
        """The same scorer after users and items are added or removed."""

    @abstractmethod
    def updated(self, update: Update) -> Self:
        """The scorer after a batch of new events, renumbered for the ids that the batch brings."""

    @abstractmethod
    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        """Its settings as JSON values, and its arrays, for the model file."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, settings: dict[str, Any], saved: Saved) -> Self:
        """The reverse of `to_arrays`. It trusts nothing, because kernels check no bounds."""
