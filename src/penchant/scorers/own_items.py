"""The user's own events of an item: for buying again, and for what was viewed and not bought."""

from dataclasses import dataclass
from typing import Any, Self

from penchant.kernels.candidates import LANES
from penchant.scorers.base import Scorer, Training
from penchant.scorers.changes import Renumbering
from penchant.scorers.saved import Arrays, Saved
from penchant.scorers.signals import Lane, Link, Signals, checked_lanes


@dataclass(frozen=True)
class OwnItems(Scorer):
    """It holds nothing but the ways to weigh a history."""

    name = "own items"

    lanes: tuple[tuple[Lane, ...], ...]

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        log = training.log
        if log.superseded is None and len(set(log.type_weights)) < 2:
            return None
        lanes = [Lane(1, 60, baseline="own favourites")]
        if log.times is not None:
            lanes += [Lane(0), Lane(0.6, 20), Lane(0.9, 40)]
        if log.has_clock:
            lanes += [Lane(1, half_age=half_age) for half_age in (0.02, 0.1, 0.4)]
        lanes += [Lane(1, 20, event_type=kind) for kind in training.learned_types]
        return cls(tuple(tuple(lanes[at : at + LANES]) for at in range(0, len(lanes), LANES)))

    def signals(self) -> Signals:
        return Signals(tuple(Link(None, lanes) for lanes in self.lanes))

    def renumbered(self, users: Renumbering, items: Renumbering) -> Self:
        return self

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        return {"lanes": self.lanes}, {}

    @classmethod
    def from_arrays(cls, settings: dict[str, Any], saved: Saved) -> Self:
        return cls(tuple(map(checked_lanes, settings["lanes"])))
