"""What solvers produce: factors that predict ratings, or factors of implicit feedback."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, Indices, Offsets, align, aligned
from penchant.kernels.pairs import score_pairs
from penchant.kernels.sparse import CSR
from penchant.kernels.weights import relative_weights
from penchant.solvers.drift import Drift
from penchant.solvers.logistic import Logistic, sigmoid
from penchant.solvers.moments import Moments

HIGHEST_PREFERENCE = 1.25  # more would make lists chase the best-rated items

Rows: TypeAlias = Indices | Offsets


class Prior(NamedTuple):
    """What is expected of a row `x = (factors, bias)` before its ratings are seen.

    A row with `n` ratings pays `sum((ridge[0] + n * ridge[1]) * ((x - mean) @ axes) ** 2)`, beside
    its weighted squared errors.
    """

    mean: Doubles
    axes: Doubles
    ridge: Doubles


@dataclass(frozen=True)
class SideFactors:
    """The users, or the items, of a rating model."""

    factors: Floats
    """Aligned."""
    bias: Floats
    weight: Floats
    """Each row's relative noise precision. That of a rating is its user's times its item's."""
    prior: Prior


@dataclass(frozen=True)
class RatingFactors:
    """Predicts `offset + scale * (user bias + item bias + user factors @ item factors)`."""

    sides: tuple[SideFactors, SideFactors]
    rank: int
    offset: float
    scale: float
    biases: bool = True
    nonnegative: bool = False
    sweeps: int = 1
    """The passes that an update makes. More than one are stable only near the minimum of a
    well-penalized objective, which an average of samples is not."""
    unit_weight: float = 1.0
    """The weight of a full rating in the training data."""
    link: Logistic | None = None
    """For two values. The formula then gives the log-odds of the higher one."""
    drift: Drift | None = None
    """Any time effects. They are added to the scores by whoever knows the moment."""

    def scores(self, users: Indices, items: Indices) -> Floats:
        """The predictions for pairs of rows, before the offset and the scale."""
        p, q = self.sides
        return score_pairs(p.factors, q.factors, p.bias, q.bias, users, items)

    def expected(self, scores: Floats | Doubles) -> Doubles:
        """The unclipped predictions for these scores."""
        result = np.multiply(scores, self.scale, dtype=np.float64)
        result += self.offset
        return result if self.link is None else self.link.expected(result)

    def predictions(self, users: Indices, items: Indices, shifts: Floats | None = None) -> Doubles:
        """The unclipped predictions for pairs of rows, where -1 is a row with no ratings.

        `shifts` are added to their scores.
        """
        if min(users.min(initial=0), items.min(initial=0)) >= 0:
            scores = self.scores(users, items)
        else:
            scores = np.empty(len(users), np.float32)
            cases = (users < 0) + np.uint8(2) * (items < 0)
            for case in range(4):
                p, q = (self.newcomers(s, 1) if case >> s & 1 else self.sides[s] for s in (0, 1))
                at = np.flatnonzero(cases == case)
                pairs = np.maximum(users[at], 0), np.maximum(items[at], 0)
                scores[at] = replace(self, sides=(p, q)).scores(*pairs)
        return self.expected(scores if shifts is None else scores + shifts)

    def residuals(self, cells: CSR, side: int = 0, rows: Rows | None = None) -> Floats:
        """The standardized residuals. `cells` holds a side's `rows`, or all.

        Under the logistic link they are the gradient of the log-likelihood, in the same units.
        """
        scores = self.cell_scores(cells, side, rows)
        if self.link is not None:
            steps, weights = self.link.linearized(cells.data, self.offset + self.scale * scores)
            return np.asarray(steps * weights / np.float32(self.scale))
        residuals = cells.data - np.float32(self.offset)
        residuals /= np.float32(self.scale)
        residuals -= scores
        return residuals

    def working_residuals(self, cells: CSR, side: int = 0, rows: Rows | None = None) -> CSR:
        """The change of score that each rating asks for, and how far it counts, up to about 1."""
        weights = relative_weights(cells.weights, self.unit_weight)
        weights = None if weights is None else np.minimum(weights, 1)
        if self.link is None:
            return replace(cells, data=self.residuals(cells, side, rows), weights=weights)
        logits = self.offset + self.scale * self.cell_scores(cells, side, rows)
        chances = sigmoid(logits)
        curvature = np.maximum(4 * chances * (1 - chances), 0.1)
        changes = 4 * (self.link.outcomes(cells.data) - chances) / (self.scale * curvature)
        weights = curvature if weights is None else curvature * weights
        return replace(cells, data=changes, weights=weights)

    def cell_scores(self, cells: CSR, side: int = 0, rows: Rows | None = None) -> Floats:
        """The scores of the cells of a side's `rows`, or of all."""
        own = cells.row_indices() if rows is None else np.repeat(rows.astype("i"), cells.counts)
        return self.scores(cells.indices, own) if side else self.scores(own, cells.indices)

    def precisions(self, cells: CSR, side: int) -> Floats:
        """What multiplies each cell's squared error, apart from the weight of its own row."""
        of_columns = self.sides[1 - side].weight[cells.indices]
        weights = relative_weights(cells.weights, self.unit_weight)
        return of_columns if weights is None else of_columns * weights

    def balance(self, cells: CSR, side: int, rows: Offsets) -> tuple[Doubles, Doubles]:
        """Each row's deviation from the prior mean, and the gradient of its log-likelihood.

        Both are along the prior's axes. At a row's exact solution, the gradient is the deviation
        times the penalty.
        """
        own, other, (mean, axes, _) = self.sides[side], self.sides[1 - side], self.sides[side].prior
        residuals = cells.with_values(
            self.residuals(cells, side, rows) * self.precisions(cells, side)
        )
        constant = align(np.full((cells.n_columns, 1), float(self.biases)))
        on_factors, on_bias = (
            residuals.sums(of, weighted=True) for of in (other.factors, constant)
        )
        gradient = (
            np.column_stack([on_factors[:, : self.rank], on_bias[:, 0]]) * own.weight[rows, None]
        )
        row = np.column_stack([own.factors[rows, : self.rank], own.bias[rows]])
        return (row - mean) @ axes, gradient @ axes

    def without_link(self) -> Self:
        """The linear model that matches a logistic one near its offset, for values beyond two."""
        assert self.link is not None
        chance = float(sigmoid(np.array(self.offset)))
        slope = chance * (1 - chance)
        users, items = (
            replace(side, prior=side.prior._replace(ridge=side.prior.ridge / (4 * slope)))
            for side in self.sides
        )
        offset = float(self.expected(np.zeros(1))[0])
        scale = self.scale * slope * (self.link.high - self.link.low)
        return replace(self, sides=(users, items), offset=offset, scale=scale, link=None)

    def newcomers(self, side: int, size: int) -> SideFactors:
        """Rows with no ratings: each is the prior's mean."""
        prior, factors = self.sides[side].prior, aligned(size, self.rank)
        factors[:, : self.rank] = prior.mean[:-1].astype(np.float32)
        bias = np.full(size, prior.mean[-1], np.float32)
        return SideFactors(factors, bias, np.ones(size, np.float32), prior)

    def with_side(self, side: int, rows: SideFactors) -> Self:
        """The same model with other rows on one side."""
        return replace(self, sides=(self.sides[0], rows) if side else (rows, self.sides[1]))


@dataclass(frozen=True)
class Confidence:
    """How a value becomes a confidence and a preference."""

    confidence: float
    compression: float
    preference_range: tuple[float, float] | None = None
    """For ratings: the values whose preferences are 0 and 1."""

    @staticmethod
    def preference_range_of(moments: Moments) -> tuple[float, float]:
        """From the lowest rating, or three deviations down if that is nearer, up to the mean."""
        mean, spread = moments.units()
        low = max(moments.lowest, mean - 3 * spread)
        return low if low < mean else mean - spread, mean

    def __call__(self, values: Floats, weights: Floats | None = None) -> tuple[Any, Any]:
        """For each value, its confidence less 1, and its confidence times its preference."""
        if weights is not None:
            extra, targets = self(values)
            sizes = np.minimum(np.abs(weights), 1e6 / np.maximum(extra + 1, 1))
            # A negative weight is a dislike, whose preference is -1.
            return (extra + 1) * sizes - 1, targets * np.copysign(sizes, weights)
        if self.preference_range is None:
            sizes = values**self.compression if self.compression else np.sign(values)
            # Past a million, the cells that were not observed would be lost to rounding.
            targets = np.minimum(sizes, 1e6 / self.confidence) * self.confidence
            return targets - 1, targets
        low, high = self.preference_range
        targets = (values - low) * (self.confidence / (high - low))
        np.clip(targets, 0, HIGHEST_PREFERENCE * self.confidence, out=targets)
        return np.full(len(values), self.confidence - 1, np.float32), targets


@dataclass(frozen=True)
class ImplicitFactors:
    """Scores `user factors @ item factors`."""

    factors: tuple[Floats, Floats]
    """Aligned."""
    rank: int
    regularization: float
    confidence: Confidence


class Start(NamedTuple):
    """Given starting values for the users and for the items, in the user's own units."""

    factors: tuple[Doubles, Doubles]
    biases: tuple[Doubles, Doubles]
