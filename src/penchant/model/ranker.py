"""A model's scorers, and how their scores combine into a list."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from penchant.kernels.arrays import Floats
from penchant.limits import real
from penchant.model.features import FeatureMaker
from penchant.model.fixed_sum import FixedSum
from penchant.model.learned import Learned, Network
from penchant.scorers.base import Scorer
from penchant.scorers.history import EventScale
from penchant.scorers.registry import SCORERS, Weight
from penchant.scorers.saved import LARGEST, Arrays, Saved, require
from penchant.solvers.factors import RatingFactors
from penchant.solvers.problem import ITEMS


@dataclass(frozen=True, eq=False)
class Ranker:
    """Everything that decides a list, apart from the history."""

    scorers: tuple[Scorer, ...]
    weights: tuple[Weight, ...]
    """Of each scorer in the fixed sum."""
    scale: EventScale | None = None
    """Present if any scorer is fitted from the log."""
    network: Network | None = None
    """If present, it ranks, and the fixed sum only proposes candidates."""

    @cached_property
    def rating_model(self) -> RatingFactors | None:
        """The model that predicts ratings, if any scorer holds one."""
        return next(filter(None, (scorer.rating_model for scorer in self.scorers)), None)

    def factors(self, side: int) -> list[Floats]:
        """The factors of the users or the items, from each scorer that has some."""
        return [rows for scorer in self.scorers if (rows := scorer.factors(side)) is not None]

    def mapped(self, change: Callable[[Scorer], Scorer]) -> Self:
        """The ranker with each scorer changed."""
        return replace(self, scorers=tuple(map(change, self.scorers)))

    @cached_property
    def fixed_sum(self) -> FixedSum:
        """The weighted sum of the scorers that are inner products."""
        return FixedSum(self.scorers, self.weights)

    @cached_property
    def features(self) -> FeatureMaker:
        """What finds candidates and their features."""
        assert self.scale is not None
        return FeatureMaker(self.scorers, self.scale, len(self.factors(ITEMS)[0]))

    @cached_property
    def combination(self) -> FixedSum | Learned:
        """What makes lists from the scorers."""
        if self.network is None:
            return self.fixed_sum
        return Learned(self.fixed_sum, self.features, self.network)

    @cached_property
    def for_strangers(self) -> FixedSum:
        """What makes the list of someone with no history."""
        current = tuple(scorer for scorer in self.scorers if scorer.knows_what_is_current)
        return FixedSum(current[:1], (Weight(1),)) if current else self.fixed_sum

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        """Its keys of the model file's description, and its arrays."""
        description: dict[str, Any] = {"scorers": []}
        arrays: Arrays = {}
        for scorer, weight in zip(self.scorers, self.weights, strict=True):
            settings, own = scorer.to_arrays()
            description["scorers"].append(settings | {"name": scorer.name, "weight": weight})
            arrays |= own
        for key, part in ("event_scale", self.scale), ("network", self.network):
            if part is not None:
                description[key], own = part.to_arrays()
                arrays |= own
        return description, arrays

    @classmethod
    def from_arrays(cls, description: dict[str, Any], saved: Saved) -> Self:
        """The reverse of `to_arrays`."""
        described, scale = description["scorers"], description.get("event_scale")
        require(len({it["name"] for it in described}) == len(described), "a scorer is repeated")
        weights = [
            Weight(*(real("A weight", x, 0, LARGEST) for x in it["weight"])) for it in described
        ]
        scorers = tuple(SCORERS[it["name"]].from_arrays(it, saved) for it in described)
        ranker = cls(
            scorers, tuple(weights), None if scale is None else EventScale.from_arrays(scale, saved)
        )
        pairs = zip(scorers, weights, strict=True)
        of_factors = [weight.value for it, weight in pairs if it.factors(ITEMS) is not None]
        require(any(of_factors), "it has no factors")
        if "network" not in description:
            return ranker
        require(scale is not None, "its network has no scale of events")
        require(all(of_factors), "its network lacks the vectors of a scorer")
        count = len(ranker.features.owners)
        return replace(ranker, network=Network.from_arrays(description["network"], saved, count))
