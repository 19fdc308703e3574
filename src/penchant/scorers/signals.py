"""What a scorer gives a learned ranker: ways to propose candidates, and features to score them by.

A scorer declares these, and the ranker's kernels compute those of all the scorers together.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from penchant.kernels.arrays import Floats, Mask
from penchant.kernels.candidates import DISLIKES, LANES, LONGEST
from penchant.kernels.sparse import CSR
from penchant.limits import real, whole
from penchant.scorers.saved import require

MOST_PROPOSALS = 1000


class Lane(NamedTuple):
    """One way to weigh the events of a history, which gives one feature."""

    decay: float
    """An event's weight is its gain times this to the power of the steps back."""
    proposals: int = 0
    """How many of the lane's best items become candidates."""
    half_age: float = 1e9
    """The age, as a share of the training events, at which the weight falls to a quarter."""
    event_type: int = -1
    """If 0 or more, only events of this type count, each with a gain of 1. It may be `DISLIKES`."""
    baseline: str = ""
    """The name of the simple method that ranks by this feature alone, if it is one."""


class Link(NamedTuple):
    """A matrix whose rows are summed over a history, in up to four lanes."""

    matrix: CSR | None
    """A row for each item. None is the identity."""
    lanes: tuple[Lane, ...]
    reach: int = LONGEST
    """How many of the newest events are read."""


class Shortlist(NamedTuple):
    """Proposes to everyone the items that are highest in one column of `item_values`."""

    column: int
    proposals: int
    baseline: str = ""


class Signals(NamedTuple):
    """Any of these may be absent."""

    links: tuple[Link, ...] = ()
    """Item by item matrices. A candidate's features are its entries of the summed rows."""
    tags: Link | None = None
    """An item by tag matrix. A candidate's features are its row's products with the sums."""
    vectors: Floats | None = None
    """The aligned item vectors of its inner product. A candidate's first feature is that score."""
    vector_lanes: tuple[Lane, ...] = ()
    """Each adds the product of the candidate's vector with the sum of the history's."""
    item_values: Floats | None = None
    """A column for each feature that depends on the item alone."""
    shortlists: tuple[Shortlist, ...] = ()
    reserved: Mask | None = None
    """Items of which the fixed sum's best few are always candidates."""


def lane_table(lanes: tuple[Lane, ...]) -> Floats:
    """Four lanes as kernels take them. Those that are not used have a negative decay."""
    padded = (*lanes, *[Lane(-1)] * (LANES - len(lanes)))
    return np.array([(it.decay, it.half_age, it.event_type, it.proposals) for it in padded], "f")


def checked_lanes(saved: Any) -> tuple[Lane, ...]:
    """Lanes from the JSON of a model file."""
    require(len(saved) <= LANES, "a scorer has too many lanes")
    return tuple(
        Lane(
            real("A decay", decay, 0, 1),
            whole("proposals", proposals, 0, MOST_PROPOSALS),
            real("half_age", half_age, 1e-9, math.inf),
            whole("event_type", event_type, DISLIKES, 255),
            str(baseline),
        )
        for decay, proposals, half_age, event_type, baseline in saved
    )
