"""One side of the BPMF Gibbs sampler: its rows, their prior, and each row's noise weight.

A row is `x = (factors, bias)`, with the prior `x ~ N(B' f, inv(L @ L.T))` given its features `f`.
That is Macau's prior (Simm et al., 2017). Rows are solved as `x @ L`, where it is the identity.
Variances are in units of the values' variance.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, aligned
from penchant.kernels.dense import cross, multiply
from penchant.kernels.direct import DirectStep
from penchant.kernels.streams import draw_key, normal_rows
from penchant.solvers.pattern import Features
from penchant.solvers.problem import HalfStep, Problem

# The Wishart hyperprior has this many more degrees of freedom for each row and each factor that a
# rating must pay for. With fewer, sparse rows would shape the covariance after their own noise.
_SPARSE_FREEDOM = 0.12
# The shape of the noise weights' Gamma prior. Sampling it fits the noise better and the mean worse:
# on a skewed scale, low raters are the erratic ones, and would count for too little.
_WEIGHT_SHAPE = 20
_MOST_BIAS_VARIANCE = 0.5  # both sides' together explain at most all of the values' variance
_TEMPERING_COUNT = 300  # a row with this many ratings uses the root of the other side's weights


class Chain:
    """The state of one side."""

    def __init__(
        self,
        problem: Problem,
        side: int,
        rank: int,
        features: Features,
        units: tuple[float, float],
        most_variance: float,
        rng: np.random.Generator,
    ) -> None:
        """The hyperprior's variance of `p @ q` starts at `most_variance`, and stays below it."""
        self.problem, self.side, self.rank, self.rng = problem, side, rank, rng
        self.counts, self.features = problem.effective_counts[side], features
        self.offset, self.scale = units
        rows, size = len(self.counts), len(features.groups)
        self._feature_gram = cross(features.values, features.values)[:size, :size]
        self._penalties = np.append(1.0, np.full(features.groups.max(), 100.0))
        variance = (most_variance / rank) ** 0.5
        self.draw = normal_rows(rows, rank + 1, variance**0.5, rng)
        """The current sample of every row."""
        self.mean = aligned(rows, rank + 1)
        """The conditional mean that it was drawn around."""
        self.weight = np.ones(rows, np.float32)
        self.noise = 1.0
        """What this side's weights multiply a typical rating's variance by."""
        self._shares = (self.counts / self.counts.sum()).astype(np.float32)
        self._design = aligned(problem.shape[1 - side], rank + 1)
        self._freedom = rank + 1 + _SPARSE_FREEDOM * rows * rank / max(self.counts.mean(), 1)
        self._scatter = self._freedom * np.array([variance] * rank + [0.1])
        self._most_scatter = self._freedom * np.array([variance] * rank + [_MOST_BIAS_VARIANCE])

    def sweep(
        self,
        other: "Chain",
        precision: float,
        relaxation: float,
        likelihood: Callable[[DirectStep, int], HalfStep] | None = None,
    ) -> Floats:
        """Draw the prior and the rows. Gives each row's squared error, by the other's weights."""
        size = self.rank + 1
        root, coefficients = self._draw_prior()
        if likelihood is None:  # only where the noise is small may spare factors shrink with it
            least = (self.noise * other.noise / precision / 3 / self.rank) ** 0.5 * self._freedom
            np.clip(self._scatter[:-1], least, self._most_scatter[:-1], out=self._scatter[:-1])
        unwhiten = np.linalg.inv(root)
        multiply(other.draw, unwhiten.T[:-1], self._design)
        self._design[:, size - 1] += unwhiten[-1, -1]  # the bias's constant 1: root is triangular
        multiply(self.features.values, coefficients, self.mean)
        multiply(self.draw, root, self.draw)
        shifts = other.draw[:, self.rank] + np.float32(self.offset / self.scale)
        weights = precision * other.tempered_weights(self.counts.mean())
        ridge = np.array([np.ones(size), np.zeros(size)])
        key, unit = draw_key(self.rng), self.problem.moments.unit_weight
        step = DirectStep.of(self._design, shifts, weights, 1 / self.scale, ridge, key, unit)
        step = replace(step, relaxation=relaxation)
        errors = np.empty(len(self.counts), np.float32)
        blocks = self.mean, errors, np.sqrt(self.weight), self.draw
        self.problem.solve(self.side, likelihood(step, self.side) if likelihood else step, *blocks)
        multiply(self.mean, unwhiten, self.mean)
        multiply(self.draw, unwhiten, self.draw)
        return errors

    def draw_weights(self, errors: Floats) -> None:
        """Draw each row's noise weight, given its squared error in units of the noise."""
        key = draw_key(self.rng)

        def draw(part: slice) -> None:
            rng, shapes = np.random.default_rng([key, part.start]), self.counts[part] / 2
            gammas = rng.standard_gamma(_WEIGHT_SHAPE + shapes)
            self.weight[part] = gammas / (_WEIGHT_SHAPE + errors[part] / 2)

        threads.each(draw, threads.ranges(len(errors), 1000))
        self.noise = float(np.sum(self._shares / self.weight))

    def tempered_weights(self, other_count: float) -> Floats:
        """The noise weights for solving the other side, which has `other_count` ratings a row.

        Weighting lowers an estimate's variance but biases it towards consistent raters. A row with
        many ratings has little variance left, so it gets weights nearer to 1.
        """
        tempered = self.weight ** np.float32(_TEMPERING_COUNT / (_TEMPERING_COUNT + other_count))
        return np.asarray(tempered / np.sum(self._shares * tempered / self.weight))

    def _draw_prior(self) -> tuple[Doubles, Doubles]:
        """Draw `L` and `B @ L` from their normal-Wishart conditional, and then their own priors."""
        rng, size, groups = self.rng, self.rank + 1, self.features.groups
        inverse_root = np.linalg.inv(
            np.linalg.cholesky(self._feature_gram + np.diag(self._penalties[groups]))
        )
        explained = inverse_root @ cross(self.features.values, self.draw)[: len(groups), :size]
        total = cross(self.draw, self.draw)[:size, :size]
        scatter = total - explained.T @ explained
        scatter += np.diag(
            self._scatter + 1e-6 * np.diag(total)
        )  # covers the difference's rounding
        freedom = self._freedom + size + len(self.counts) - np.arange(size)
        bartlett = np.tril(rng.standard_normal((size, size)), -1)
        bartlett += np.diag(rng.chisquare(freedom) ** 0.5)
        root = np.linalg.cholesky(np.linalg.inv(scatter)) @ bartlett
        coefficients = inverse_root.T @ (explained @ root + rng.standard_normal(explained.shape))

        squares = np.bincount(groups, np.sum(coefficients**2, axis=1))
        self._penalties = rng.gamma(1 + np.bincount(groups) * size / 2, 1 / (1e-3 + squares / 2))
        # The Wishart's scale: one number that all the factors share, and one for the bias.
        precisions = np.sum(root**2, axis=1)
        for part in (slice(0, -1), slice(-1, None)):
            shape = 1 + (self._freedom + size) * len(precisions[part]) / 2
            self._scatter[part] = rng.gamma(shape, 2 / (precisions[part].sum() + 1 / self._freedom))
        np.minimum(self._scatter, self._most_scatter, out=self._scatter)
        return root, coefficients
