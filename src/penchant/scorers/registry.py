"""Every scorer by name, and the fixed sum that the results of solvers enter."""

from typing import NamedTuple

from penchant.kernels.arrays import Offsets
from penchant.scorers.base import Scorer, Training
from penchant.scorers.content import Content
from penchant.scorers.implicit import ImplicitScorer
from penchant.scorers.neighbours import Neighbours
from penchant.scorers.own_items import OwnItems
from penchant.scorers.popularity import Popularity
from penchant.scorers.rating import RatingScorer
from penchant.scorers.transitions import Transitions
from penchant.scorers.trends import Trends
from penchant.solvers.factors import ImplicitFactors, RatingFactors

FROM_LOG: tuple[type[Scorer], ...] = Neighbours, Transitions, Trends, OwnItems, Content
"""The scorers that the default fit tries beside those of the solvers."""

_FROM_SOLVERS: tuple[type[Scorer], ...] = ImplicitScorer, RatingScorer, Popularity

SCORERS = {scorer.name: scorer for scorer in (*_FROM_SOLVERS, *FROM_LOG)}


class Weight(NamedTuple):
    """A scorer's weight in a fixed sum, for a user with `n` items.

    It is `value * (n + 1) / (n + 1 + half_history)`.
    """

    value: float
    half_history: float = 0.0


def fixed_sum(
    implicit: ImplicitFactors | None, rating: RatingFactors | None, item_counts: Offsets
) -> list[tuple[Scorer, Weight]]:
    """The scorers of one or both kinds of factors, with their weights."""
    terms: list[tuple[Scorer, Weight]] = []
    if implicit:
        terms.append((ImplicitScorer.of(implicit), Weight(1)))
    if rating and implicit:
        # On hold-outs of five public sets, weights from 0.1 to 0.3 were within 2% of the best. A
        # short history gives small implicit scores, which the ratings must not outweigh.
        terms.append((RatingScorer(rating), Weight(0.2, 100)))
    elif rating:
        # Predicted ratings alone would put obscure items with two top votes first.
        terms += [(RatingScorer(rating, 0.6), Weight(1)), (Popularity(item_counts), Weight(0.8))]
    return terms


def beside_fixed_sum(training: Training, by_time: bool) -> list[tuple[Scorer, Weight]]:
    """What a default fit that learns no ranker adds: with a clock, what is popular now."""
    return [(Trends.fit(training), Weight(0.05 * by_time))] if training.log.has_clock else []
