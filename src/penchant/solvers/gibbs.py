"""One side of the Gibbs sampler: its rows, their prior, and each row's weight.

A row is `x = (factors, bias)`, with the prior `x ~ N(B' f, inv(L @ L.T))` given its features `f`.
Rows are solved in the whitened coordinates `x @ L`, where that prior is the identity.
"""

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, aligned
from penchant.kernels.dense import cross, multiply
from penchant.kernels.direct import DirectStep
from penchant.kernels.streams import draw_key, normal_rows
from penchant.solvers.pattern import Features
from penchant.solvers.problem import LocalProblem

# These were chosen on hold-outs of nine public sets, in units of the values' variance.
# The prior of the rows' covariance expects this much of a product of factors, and of a bias.
_PRODUCT_VARIANCE, _BIAS_VARIANCE = 0.13, 0.1
# It counts as this many rows, and a share more where rows are too thin to show their covariance.
_PRIOR_ROWS, _THIN_SHARE = 40, 0.05
# Past this precision it narrows, by this power, so that spare factors stay below the noise.
_CLEAN, _NARROWING = 3, 0.75
_WIDE_START = 1.4  # a start narrower than the posterior takes hundreds of sweeps to open up
_WEIGHT_SHAPE = 20  # of the weights' Gamma prior: less would let skewed ratings bias the fit
_WELL_KNOWN = 300  # ratings, at which a row takes the root of the other side's weights


class Chain:
    """The state of one side."""

    def __init__(
        self,
        problem: LocalProblem,
        side: int,
        rank: int,
        features: Features,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.side, self.rank, self.rng = problem, side, rank, rng
        self.counts, self.features = problem.counts[side], features
        rows, size = len(self.counts), len(features.groups)
        self._feature_gram = cross(features.values, features.values)[:size, :size]
        self._strengths = np.append(1.0, np.full(features.groups.max(), 100.0))
        variance = (_PRODUCT_VARIANCE / rank) ** 0.5
        self.draw = normal_rows(rows, rank + 1, (_WIDE_START * variance) ** 0.5, rng)
        """The current sample of every row."""
        self.mean = aligned(rows, rank + 1)
        """The mean that it was drawn around, which has the same expectation and less noise."""
        self.weight = np.ones(rows, np.float32)
        self._design = aligned(problem.shape[1 - side], rank + 1)
        self._freedom = _PRIOR_ROWS + _THIN_SHARE * rows * rank / self.counts.mean()
        self._scatter = self._freedom * np.diag([variance] * rank + [_BIAS_VARIANCE])

    def sweep(self, other: "Chain", precision: float, weigh: bool) -> float:
        """Draw the prior, the rows and their weights. Gives the mean weighted squared error."""
        offset, scale = self.problem.moments.units()
        size = self.rank + 1
        root, coefficients = self._draw_prior(precision / (self.noise * other.noise))
        unwhiten = np.linalg.inv(root)
        multiply(other.draw, unwhiten.T[:-1], self._design)
        self._design[:, size - 1] += unwhiten[-1, -1]  # the bias's constant 1: root is triangular
        multiply(self.features.values, coefficients, self.mean)
        shifts = other.draw[:, self.rank] + np.float32(offset / scale)
        weights = precision * other.trust(self.counts.mean())
        ridge = np.array([np.ones(size), np.zeros(size)])
        step = DirectStep.of(self._design, shifts, weights, 1 / scale, ridge, draw_key(self.rng))
        errors = np.empty(len(self.counts), np.float32)
        self.problem.solve(self.side, step, self.mean, errors, np.sqrt(self.weight), self.draw)
        multiply(self.mean, unwhiten, self.mean)
        multiply(self.draw, unwhiten, self.draw)
        if weigh:
            self.weight = self.rng.standard_gamma(_WEIGHT_SHAPE + self.counts / 2).astype("f")
            self.weight /= _WEIGHT_SHAPE + errors / 2
        return float(np.dot(errors, self.weight.astype(np.float64))) / self.problem.moments.size

    @property
    def noise(self) -> float:
        """What this side's weights multiply a typical rating's variance by."""
        return float(np.average(1 / self.weight, weights=self.counts))

    def trust(self, readers_count: float) -> Floats:
        """The weights as the other side, with this many ratings a row, should use them.

        Weighting cuts a row's variance, and biases it towards its calm raters. A row with many
        ratings has little variance left to cut.
        """
        power = _WELL_KNOWN / (_WELL_KNOWN + readers_count)
        tempered = self.weight ** np.float32(power)
        return tempered / np.float32(np.average(tempered / self.weight, weights=self.counts))

    def _draw_prior(self, precision: float) -> tuple[Doubles, Doubles]:
        """Draw `L`, and the coefficients `B @ L`, from their normal-Wishart conditional."""
        rng, size, groups = self.rng, self.rank + 1, self.features.groups
        spread = np.linalg.inv(
            np.linalg.cholesky(self._feature_gram + np.diag(self._strengths[groups]))
        )
        explained = spread @ cross(self.features.values, self.draw)[: len(groups), :size]
        total = cross(self.draw, self.draw)[:size, :size]
        scatter = (
            self._scatter * min(1, _CLEAN / precision) ** _NARROWING
            + total
            - explained.T @ explained
        )
        scatter += 1e-6 * np.diag(np.diag(total))  # covers the rounding of the difference
        freedom = self._freedom + len(self.counts) + size - np.arange(size)
        bartlett = np.tril(rng.standard_normal((size, size)), -1) + np.diag(
            rng.chisquare(freedom) ** 0.5
        )
        root = np.linalg.cholesky(np.linalg.inv(scatter)) @ bartlett
        coefficients = spread.T @ (explained @ root + rng.standard_normal(explained.shape))
        squares = np.bincount(groups, np.sum(coefficients**2, axis=1))
        self._strengths = rng.gamma(1 + np.bincount(groups) * size / 2, 1 / (1e-3 + squares / 2))
        return root, coefficients
