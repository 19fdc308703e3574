"""From the sampler's averages to a factor model, with a prior for rows that come later."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, align
from penchant.kernels.dense import cross, multiply
from penchant.kernels.sparse import CSR
from penchant.solvers.average import ProductAverage
from penchant.solvers.factors import Prior, RatingFactors, SideFactors
from penchant.solvers.gibbs import Chain
from penchant.solvers.problem import ITEMS, USERS, Problem

_CALIBRATING_RATINGS, _CALIBRATING_ROWS = 2_000_000, 30_000
_PROBES = 2048
# Sampling error in the averages looks like a penalty of up to this fraction of an axis's curvature.
_RESOLUTION = 0.004


class PosteriorMean:
    """The weighted mean of the sweeps so far. Later sweeps count for more, as a soft burn-in."""

    def __init__(self, chains: Sequence[Chain], rng: np.random.Generator) -> None:
        self._chains, self._rank = chains, chains[USERS].rank
        counts = [chain.counts for chain in chains]
        self._product = ProductAverage(counts, self._rank)
        self._probes = [rng.choice(len(n), _PROBES, p=n / n.sum()) for n in counts]
        self.clear()

    def __len__(self) -> int:
        return len(self._probed)

    def clear(self) -> None:
        """Forget the sweeps so far."""
        self._product.clear()
        self._biases = [np.zeros(len(chain.counts)) for chain in self._chains]
        self._weights = [np.zeros(len(chain.counts)) for chain in self._chains]
        self._probed: list[Floats] = []

    def add(self) -> None:
        """Add the chains' current state.

        Conditional means vary less than draws (Rao-Blackwellization). Their product is unbiased for
        an unobserved cell, because items are independent given the users' draws.
        """
        rank, weight = self._rank, (len(self) + 1) ** 0.5
        self._product.add(self._chains[USERS].mean, self._chains[ITEMS].mean, weight)
        for side, chain in enumerate(self._chains):
            self._biases[side] += weight * chain.mean[:, rank]
            self._weights[side] += weight * chain.weight
        p, q = (chain.mean[rows] for chain, rows in zip(self._chains, self._probes, strict=True))
        self._probed.append(
            np.einsum("ij,ij->i", p[:, :rank], q[:, :rank]) + p[:, rank] + q[:, rank]
        )

    def spread(self) -> tuple[float, float]:
        """The mean and the standard deviation of the scores of likely cells."""
        scores = np.average(self._probed, 0, np.arange(1, len(self) + 1) ** 0.5)
        return float(scores.mean()), float(scores.std()) + 1e-6

    def sampling_variance(self) -> float:
        """The Monte Carlo variance of a likely cell's mean, from the two halves of the sweeps."""
        probed, half = np.array(self._probed), len(self) // 2
        return float(np.mean((probed[:half].mean(axis=0) - probed[half:].mean(axis=0)) ** 2) / 4)

    def sides(self, precision: float) -> tuple[SideFactors, SideFactors]:
        """The users and the items, with priors for ratings of this noise precision."""
        factors = self._product.factors(self._rank)
        return self._side(USERS, factors, precision), self._side(ITEMS, factors, precision)

    def _side(self, side: int, factors: list[Floats], precision: float) -> SideFactors:
        chain, size = self._chains[side], self._rank + 1
        bias, weight = (
            (sums[side] / self._product.weight).astype(np.float32)
            for sums in (self._biases, self._weights)
        )
        rows = align(factors[side], size)
        rows[:, self._rank] = bias
        # The prior's covariance is that of the posterior means plus that of a draw around them.
        change = self._basis_change(self._chains[1 - side], factors[1 - side])
        deviations = multiply(chain.draw, change)
        deviations -= rows
        likeness = np.maximum(chain.counts, 1) ** -2.0  # a new row is like those with few ratings
        mean = (likeness / likeness.sum()).astype(np.float32) @ rows
        rows -= mean
        scatter = (cross(rows, rows) + cross(deviations, deviations))[:size, :size]
        variances, axes = np.linalg.eigh((scatter + 1e-3 * np.eye(size)) / len(rows))
        ridge = np.array([1 / (precision * np.maximum(variances, 1e-8)), np.zeros(size)])
        prior = Prior(mean[:size].astype(float), axes, ridge)
        return SideFactors(factors[side], bias, weight, prior)

    def _basis_change(self, other: Chain, basis: Floats) -> Doubles:
        """The matrix that maps this side's draws to the basis of the other side's `basis`."""
        rank, counts = self._rank, other.counts.astype(np.float32)
        gram = cross(basis, basis, counts)[:rank, :rank]
        gram += (1e-6 * np.trace(gram) + 1e-30) * np.eye(rank)
        change = np.eye(rank + 1)
        change[:-1, :-1] = np.linalg.solve(gram, cross(basis, other.mean, counts)[:rank, :rank]).T
        return change


class _Gradients(NamedTuple):
    """The gradient of the log-likelihood, for every `stride`th row."""

    model: RatingFactors
    side: int
    stride: int

    @property
    def costs(self) -> tuple[float, float]:
        return 40 * (self.model.rank + 16) / self.stride, self.model.rank**2 / self.stride

    def __call__(self, rows: CSR, first: int, solution: Floats) -> None:
        at = np.arange(-first % self.stride, len(rows), self.stride)
        solution[at] = self.model.balance(rows.take(at), self.side, first + at)[1]


def _design(model: RatingFactors, side: int) -> Doubles:
    """Some of the other side's rows `(factors, 1)`, along the axes of this side's prior."""
    factors, axes = model.sides[1 - side].factors, model.sides[side].prior.axes
    return np.asarray(factors[:: 1 + len(factors) // _PROBES, : model.rank] @ axes[:-1] + axes[-1])


def implied_penalty(model: RatingFactors, problem: Problem, side: int) -> Doubles:
    """The extra L2 penalty, fixed and per rating, with which fold-in reproduces a side's rows.

    Posterior means drop the other side's variance, which acted as a penalty during sampling. It is
    regressed on the rows' counts; where those barely vary, all of it is taken as fixed.
    """
    own, height = model.sides[side], problem.shape[side]
    stride = 1 + max(problem.moments.size // _CALIBRATING_RATINGS, height // _CALIBRATING_ROWS)
    gradients = np.zeros((height, model.rank + 1), np.float32)
    problem.solve(side, _Gradients(model, side, stride), gradients)
    rows = np.column_stack([own.factors[::stride, : model.rank], own.bias[::stride]])
    position = (rows - own.prior.mean) @ own.prior.axes
    squares, counts = position**2 + 1e-18, problem.effective_counts[side][::stride, None]
    needed = (gradients[::stride] - own.prior.ridge[0] * position) * position / squares
    mean_count, penalty = (
        np.average(np.broadcast_to(of, position.shape), 0, squares) for of in (counts, needed)
    )
    variation = np.sum(squares * ((counts - mean_count) ** 2 + (0.2 * mean_count) ** 2), axis=0)
    slope = np.sum(squares * (counts - mean_count) * needed, axis=0) / variation
    curvature = mean_count * np.mean(_design(model, side) ** 2, axis=0)
    penalty = np.maximum(penalty - _RESOLUTION * curvature, 0)
    slope = np.clip(slope, 0, penalty / mean_count)
    return np.array([np.maximum(penalty - slope * mean_count, 0), slope])
