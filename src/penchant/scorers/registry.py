"""Every scorer by name, and the fixed sum that the results of solvers enter."""

from typing import NamedTuple

from penchant.kernels.arrays import Offsets
from penchant.scorers.base import Scorer
from penchant.scorers.implicit import ImplicitScorer
from penchant.scorers.popularity import Popularity
from penchant.scorers.rating import RatingScorer
from penchant.solvers.factors import ImplicitFactors, RatingFactors

SCORERS: dict[str, type[Scorer]] = {
    scorer.name: scorer for scorer in (ImplicitScorer, RatingScorer, Popularity)
}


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
