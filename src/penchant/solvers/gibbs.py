"""One side of the BPMF Gibbs sampler: its rows, their prior, and each row's noise weight.

A row is `x = (factors, bias)`, with the prior `x ~ N(B' f, inv(L @ L.T))` given its features `f`.
That is Macau's prior (Simm et al., 2017). Rows are solved as `x @ L`, where it is the identity.
"""

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, aligned
from penchant.kernels.dense import cross, multiply
from penchant.kernels.direct import DirectStep
from penchant.kernels.streams import draw_key, normal_rows
from penchant.solvers.pattern import Features
from penchant.solvers.problem import LocalProblem

# These were chosen on hold-outs of nine public sets, in units of the values' variance.
# The Wishart hyperprior's expected variance of `p @ q`, and of a bias.
_PRODUCT_VARIANCE, _BIAS_VARIANCE = 0.13, 0.1
# Its degrees of freedom: this many, and more where rows have few ratings for their rank.
_FREEDOM, _SPARSE_FREEDOM = 40, 0.05
# Above this noise precision its scale shrinks by this power, so unused factors stay small.
_HIGH_PRECISION, _NARROWING = 3, 0.75
_WIDE_START = 1.4  # a start narrower than the posterior takes hundreds of sweeps to open up
_WEIGHT_SHAPE = 20  # of the noise weights' Gamma prior; less lets skewed ratings bias the fit
_TEMPERING_COUNT = 300  # a row with this many ratings uses the root of the other side's weights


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
        self.counts, self.features = problem.effective_counts[side], features
        rows, size = len(self.counts), len(features.groups)
        self._feature_gram = cross(features.values, features.values)[:size, :size]
        self._penalties = np.append(1.0, np.full(features.groups.max(), 100.0))
        variance = (_PRODUCT_VARIANCE / rank) ** 0.5
        self.draw = normal_rows(rows, rank + 1, (_WIDE_START * variance) ** 0.5, rng)
        """The current sample of every row."""
        self.mean = aligned(rows, rank + 1)
        """The conditional mean that it was drawn around."""
        self.weight = np.ones(rows, np.float32)
        self._design = aligned(problem.shape[1 - side], rank + 1)
        self._freedom = _FREEDOM + _SPARSE_FREEDOM * rows * rank / self.counts.mean()
        self._scatter = self._freedom * np.diag([variance] * rank + [_BIAS_VARIANCE])

    def sweep(self, other: "Chain", precision: float, sample_weights: bool) -> float:
        """Draw the prior, the rows and their weights. Gives the mean weighted squared error."""
        offset, scale = self.problem.moments.units()
        size = self.rank + 1
        root, coefficients = self._draw_prior(precision / (self.noise * other.noise))
        unwhiten = np.linalg.inv(root)
        multiply(other.draw, unwhiten.T[:-1], self._design)
        self._design[:, size - 1] += unwhiten[-1, -1]  # the bias's constant 1: root is triangular
        multiply(self.features.values, coefficients, self.mean)
        shifts = other.draw[:, self.rank] + np.float32(offset / scale)
        weights = precision * other.tempered_weights(self.counts.mean())
        ridge = np.array([np.ones(size), np.zeros(size)])
        key, unit = draw_key(self.rng), self.problem.moments.unit_weight
        step = DirectStep.of(self._design, shifts, weights, 1 / scale, ridge, key, unit)
        errors = np.empty(len(self.counts), np.float32)
        self.problem.solve(self.side, step, self.mean, errors, np.sqrt(self.weight), self.draw)
        multiply(self.mean, unwhiten, self.mean)
        multiply(self.draw, unwhiten, self.draw)
        if sample_weights:
            self.weight = self.rng.standard_gamma(_WEIGHT_SHAPE + self.counts / 2).astype("f")
            self.weight /= _WEIGHT_SHAPE + errors / 2
        return (
            float(np.dot(errors, self.weight.astype(np.float64)))
            / self.problem.moments.effective_size
        )

    @property
    def noise(self) -> float:
        """What this side's weights multiply a typical rating's variance by."""
        return float(np.average(1 / self.weight, weights=self.counts))

    def tempered_weights(self, other_count: float) -> Floats:
        """The noise weights for solving the other side, which has `other_count` ratings a row.

        Weighting lowers an estimate's variance but biases it towards consistent raters. A row with
        many ratings has little variance left, so it gets weights nearer to 1.
        """
        power = _TEMPERING_COUNT / (_TEMPERING_COUNT + other_count)
        tempered = self.weight ** np.float32(power)
        return tempered / np.float32(np.average(tempered / self.weight, weights=self.counts))

    def _draw_prior(self, precision: float) -> tuple[Doubles, Doubles]:
        """Draw `L`, and the coefficients `B @ L`, from their normal-Wishart conditional."""
        rng, size, groups = self.rng, self.rank + 1, self.features.groups
        inverse_root = np.linalg.inv(
            np.linalg.cholesky(self._feature_gram + np.diag(self._penalties[groups]))
        )
        explained = inverse_root @ cross(self.features.values, self.draw)[: len(groups), :size]
        total = cross(self.draw, self.draw)[:size, :size]
        scatter = (
            self._scatter * min(1, _HIGH_PRECISION / precision) ** _NARROWING
            + total
            - explained.T @ explained
        )
        scatter += 1e-6 * np.diag(np.diag(total))  # covers the rounding of the difference
        freedom = self._freedom + len(self.counts) + size - np.arange(size)
        bartlett = np.tril(rng.standard_normal((size, size)), -1) + np.diag(
            rng.chisquare(freedom) ** 0.5
        )
        root = np.linalg.cholesky(np.linalg.inv(scatter)) @ bartlett
        coefficients = inverse_root.T @ (explained @ root + rng.standard_normal(explained.shape))
        squares = np.bincount(groups, np.sum(coefficients**2, axis=1))
        self._penalties = rng.gamma(1 + np.bincount(groups) * size / 2, 1 / (1e-3 + squares / 2))
        return root, coefficients
