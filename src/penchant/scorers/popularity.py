"""How many users have each item, as a scorer: `log(1 + count)`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from penchant.kernels.arrays import Offsets
from penchant.scorers.base import InnerProduct, Scorer
from penchant.scorers.changes import Renumbering, Update
from penchant.scorers.saved import Arrays, Saved
from penchant.solvers.problem import ITEMS


@dataclass(frozen=True)
class Popularity(Scorer):
    """The same for every user."""

    name = "popularity"

    counts: Offsets

    def inner_product(self) -> InnerProduct:
        return InnerProduct(item_bias=np.log1p(self.counts).astype(np.float32))

    def renumbered(self, users: Renumbering, items: Renumbering) -> Self:
        return type(self)(items.move(self.counts, np.zeros(items.size, np.int64)))

    def updated(self, update: Update) -> Self:
        return type(self)(update.counts[ITEMS])

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        return {}, {"items.popularity.counts": self.counts}

    @classmethod
    def from_arrays(cls, settings: dict[str, Any], saved: Saved) -> Self:
        return cls(saved.array("items.popularity.counts", np.int64, (saved.shape[ITEMS],), 0))
