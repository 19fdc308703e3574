"""Content: the TF-IDF cosine of an item's tags and words to those of the history's items."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from penchant.kernels.arrays import Floats, Mask
from penchant.kernels.candidates import LONGEST
from penchant.kernels.sparse import CSR
from penchant.limits import whole
from penchant.scorers.base import Scorer, Training
from penchant.scorers.changes import Renumbering
from penchant.scorers.saved import Arrays, Saved, csr_arrays
from penchant.scorers.signals import Lane, Link, Signals, checked_lanes
from penchant.solvers.problem import ITEMS


@dataclass(frozen=True, eq=False)
class Content(Scorer):
    """It also has some of the items with no events considered for every list."""

    name = "content"

    tags: CSR
    is_new: Mask
    lanes: tuple[Lane, ...]
    reach: int = 100

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        if training.tags is None or not len(training.tags.data):
            return None
        lanes = (Lane(1),) if training.log.times is None else (Lane(1), Lane(0), Lane(0.6))
        return cls(training.tags, training.counts == 0, lanes)

    @property
    def is_essential(self) -> bool:
        return bool(self.is_new.mean() > 0.01)

    def signals(self) -> Signals:
        reserved = self.is_new & (self.tags.counts > 0)
        link = Link(self.tags, self.lanes, self.reach)
        return Signals(tags=link, reserved=reserved if reserved.any() else None)

    def refreshed(self, training: Training, changes: Floats) -> Self:
        tags = self.tags if training.tags is None else training.tags
        return replace(self, tags=tags, is_new=training.counts == 0)

    def renumbered(self, users: Renumbering, items: Renumbering) -> Self:
        columns = np.arange(self.tags.n_columns, dtype=np.int32)
        tags = self.tags.renumbered(items.indices, columns, (items.size, len(columns)))
        return replace(self, tags=tags, is_new=items.move(self.is_new, np.ones(items.size, bool)))

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        settings = {"lanes": self.lanes, "reach": self.reach, "tags": self.tags.n_columns}
        is_new = self.is_new.view(np.uint8)
        return settings, csr_arrays("content", self.tags) | {"items.content.is_new": is_new}

    @classmethod
    def from_arrays(cls, settings: dict[str, Any], saved: Saved) -> Self:
        size = saved.shape[ITEMS]
        return cls(
            saved.csr("content", (size, whole("tags", settings["tags"], 0, 2**31 - 3))),
            saved.array("items.content.is_new", np.uint8, (size,), 0, 1).view(np.bool_),
            checked_lanes(settings["lanes"]),
            whole("reach", settings["reach"], 1, LONGEST),
        )
