"""The training data as evaluation sees it, taken from a model or from the data itself."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from penchant.data.event_types import event_weights_for
from penchant.data.events import Events
from penchant.data.ratings import Ratings
from penchant.data.vocabulary import Vocabulary
from penchant.kernels.arrays import Doubles, Floats, Indices, Mask, Offsets
from penchant.kernels.sparse import CSR
from penchant.model.quality import well_liked
from penchant.model.state import ModelState
from penchant.solvers.problem import ITEMS


def goal_mask(events: Events) -> Mask:
    """Marks the events that make an item seen, and that a list can hit: those of the goal type."""
    return np.asarray(_worth(events) == 1)


def _worth(events: Events) -> Floats:
    """Each event's type weight, where the goal's is 1. A count of zero is worth nothing."""
    worth = np.ones(len(events), np.float32)
    if events.type_weights:
        worth = np.array(events.type_weights, np.float32)[events.types]
    return worth * (events.cells.data > 0) if events.kind == "counts" else worth


def subset(events: Events, keep: Mask) -> Events:
    """The marked events, without a copy if that is all of them."""
    return events if keep.all() else events.where(keep)


@dataclass(frozen=True, eq=False)
class Histories:
    """A log of what people did before their lists are made, by the training data's items."""

    events: Events

    @cached_property
    def goals(self) -> Events:
        """The events that make an item seen."""
        return subset(self.events, goal_mask(self.events))

    @cached_property
    def liked(self) -> Events:
        """The events that show interest: the goals, and lesser types such as views."""
        return (
            subset(self.events, _worth(self.events) > 0) if self.events.type_weights else self.goals
        )

    @property
    def seen(self) -> CSR:
        """Each one's own items."""
        return self.goals.pairs


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The ids and the rows that a model or another tool learned from."""

    vocabularies: tuple[Vocabulary, Vocabulary]
    counts: tuple[Offsets, Offsets]
    bounds: tuple[float, float]
    histories: Histories | None
    event_weights: dict[str, float]

    @classmethod
    def of_model(cls, state: ModelState) -> Self:
        """What a model holds of it."""
        histories = None if state.history is None else Histories(state.history)
        return cls(state.vocabularies, state.counts, state.bounds, histories, state.event_weights)

    @classmethod
    def of_data(cls, train: Ratings, event_weights: Any) -> Self:
        """The training data of another tool."""
        counts = train.pairs.counts, train.pairs.column_counts()
        weights = event_weights_for(train.events.type_names, event_weights)
        histories = Histories(train.events.with_event_weights(weights))
        return cls((train.users, train.items), counts, (-np.inf, np.inf), histories, weights)

    def typed(self, events: Events) -> Events:
        """Test events with these weights for their types. A type that training lacks weighs 0."""
        weights = self.event_weights or event_weights_for(events.type_names)
        return events.with_event_weights(
            weights | {name: weights.get(name, 0) for name in events.type_names}
        )

    def as_history(self, events: Events) -> Events:
        """Of events that `typed` gave, those that a model could have learned from."""
        if events.types is None:
            return events
        known = events.types < len(self.event_weights) if self.event_weights else goal_mask(events)
        kept = replace(subset(events, known), type_names=tuple(self.event_weights))
        return kept.with_event_weights(self.event_weights)

    @property
    def n_items(self) -> int:
        """The size of the catalogue."""
        return len(self.vocabularies[ITEMS])

    @property
    def log(self) -> Histories:
        """The histories, for a job that is only done if there are some."""
        assert self.histories is not None
        return self.histories

    @cached_property
    def by_item(self) -> CSR:
        """The users who have seen each item."""
        return self.log.seen.transposed()

    @cached_property
    def popularity(self) -> Offsets:
        """How many users have seen each item."""
        return self.log.seen.column_counts()

    @cached_property
    def popular_first(self) -> Indices:
        """All the items, by falling popularity."""
        return np.argsort(-self.popularity, kind="stable").astype(np.int32)

    @cached_property
    def self_information(self) -> Doubles:
        """`-log2` of the share of users who have seen each item, and last of an unknown item.

        An item that nobody has seen counts as seen once.
        """
        users = max(1, np.count_nonzero(self.log.seen.counts))
        return np.asarray(np.log2(users / np.append(self.popularity, 0).clip(1)))

    @cached_property
    def top_third(self) -> float:
        """The rating at which the top third begins (4 on MovieLens), but never the lowest."""
        return well_liked(self.log.events.pairs.data)

    @cached_property
    def two_levels(self) -> tuple[float, float] | None:
        """The lower and the higher rating, if there are just two."""
        ends = np.array(self.bounds, np.float32)
        values = ends if self.histories is None else self.log.events.pairs.data
        low, high = values.min(), values.max()
        is_binary = low < high and np.all((values == low) | (values == high))
        return (float(low), float(high)) if is_binary else None
