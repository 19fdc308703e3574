"""How popular each item is, overall and lately. It is also the list for a stranger."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from penchant.kernels.arrays import Floats
from penchant.kernels.sequences import add_by_age
from penchant.limits import real
from penchant.scorers.base import InnerProduct, Scorer, Training
from penchant.scorers.changes import Renumbering
from penchant.scorers.history import AGES
from penchant.scorers.saved import Arrays, Saved, require
from penchant.scorers.signals import Shortlist, Signals
from penchant.solvers.problem import ITEMS

_HALF_AGES = 0.003, 0.02, 0.15  # shares of all the events, over which a count halves
_FEWEST_EVENTS = 100  # in a half age: counts of fewer would be chance
_OVERALL = 3  # columns that every log has
_PROPOSALS = 30


@dataclass(frozen=True, eq=False)
class Trends(Scorer):
    """Counts are shares of their totals, so that they mean the same in a log of any size."""

    name = "trends"

    values: Floats
    """For each item: its share of the gains of all pairs, its share of all pairs, and the share of
    its events that are repeats. With a clock, then its share of the gains at each of `half_ages`,
    and the ages of its last and of its first event."""
    half_ages: tuple[float, ...]

    @classmethod
    def fit(cls, training: Training) -> Self:
        least = min(1.0, _FEWEST_EVENTS / len(training.log))
        half_ages = tuple(max(it, least) for it in _HALF_AGES if training.log.has_clock)
        return cls(_values(training, half_ages), half_ages)

    @property
    def knows_what_is_current(self) -> bool:
        return bool(self.half_ages)

    def signals(self) -> Signals:
        recent = range(_OVERALL, _OVERALL + len(self.half_ages))
        shortlists = [Shortlist(column, _PROPOSALS, "recently popular") for column in recent]
        overall = Shortlist(0, _PROPOSALS // (1 + bool(recent)), "most popular")
        return Signals(item_values=self.values, shortlists=(overall, *shortlists))

    def inner_product(self) -> InnerProduct:
        recent = self.values[:, _OVERALL : _OVERALL + len(self.half_ages)].sum(axis=1)
        # The overall share orders the items that have no recent events.
        shares = recent + np.float32(0.01) * (self.values[:, 0] + np.float32(1 / len(recent)))
        return InnerProduct(item_bias=np.log(shares))

    def refreshed(self, training: Training, changes: Floats) -> Self:
        return replace(self, values=_values(training, self.half_ages)) if changes.any() else self

    def renumbered(self, users: Renumbering, items: Renumbering) -> Self:
        blank = np.zeros((items.size, self.values.shape[1]), np.float32)
        return replace(self, values=items.move(self.values, blank))

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        settings = {"half_ages": self.half_ages}
        return settings, {"items.trends.values": self.values}

    @classmethod
    def from_arrays(cls, settings: dict[str, Any], saved: Saved) -> Self:
        half_ages = tuple(real("A half age", it, 1e-9, 1) for it in settings["half_ages"])
        require(len(half_ages) <= 8, "trends has too many half ages")
        width = _OVERALL + (len(half_ages) + 2 if half_ages else 0)
        values = saved.array("items.trends.values", np.float32, (saved.shape[ITEMS], width), 0, 1)
        return cls(values, half_ages)


def _values(training: Training, half_ages: tuple[float, ...]) -> Floats:
    log, counts = training.log, training.counts
    items, gains = log.cells.indices, np.maximum(training.scale.gains(log), 0)
    events = log.cells.column_counts()
    # Repeats are averaged, so that one user's thousand plays do not make a hit.
    liked = np.bincount(items, gains, len(counts)) * counts / np.maximum(events, 1)
    columns = [_shares(liked), _shares(counts), (events - counts) / (events + 5)]
    if half_ages and log.times is not None:
        sums = np.zeros((len(counts), len(half_ages) + 2))
        sums[:, -2] = len(AGES) - 1
        decays = 0.5 ** (AGES[:, None] / np.array(half_ages, np.float32))
        add_by_age(items, gains, log.times, training.scale.moments, decays, sums)
        sums[:, :-2] *= (counts / np.maximum(events, 1))[:, None] ** 0.5
        columns += [_shares(column) for column in sums.T[:-2]]
        columns += [AGES[column.astype(np.intp)] * (counts > 0) for column in sums.T[-2:]]
    return np.column_stack(columns).astype(np.float32)


def _shares(counts: np.ndarray) -> np.ndarray:
    return np.asarray(counts / max(float(counts.sum()), 1e-300))
