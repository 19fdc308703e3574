"""Bayesian probabilistic matrix factorization (BPMF; Salakhutdinov and Mnih, 2008)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, align
from penchant.kernels.dense import cross, multiply
from penchant.solvers.average import ProductAverage
from penchant.solvers.factors import Prior, RatingFactors, SideFactors, Start
from penchant.solvers.gibbs import Chain
from penchant.solvers.pattern import row_features
from penchant.solvers.problem import ITEMS, USERS, LocalProblem
from penchant.solvers.settings import Settings
from penchant.solvers.training import Trainer

_BURN_IN = 10
_UNWEIGHTED_SWEEPS = 3  # before that, residuals reflect the random start and not a row's noise
_CALIBRATING_RATINGS = 2_000_000
_INITIAL_PRECISION = 1.5
_MAX_PRECISION = 1e4  # noise of 1% of the standard deviation; float32 cannot resolve less


@dataclass(frozen=True, repr=False)
class Bayesian(Settings):
    """The most accurate solver. It learns its own penalties and noise, so it needs no tuning.

    This is BPMF (Salakhutdinov and Mnih, 2008): a Gibbs sampler whose predictions are averaged into
    a factor model. Prior means are regressed on who rated what and on any attributes, as in Macau.
    """

    rank: int | None = None
    """The number of factors: 15 to 63, by how many ratings there are for each row."""
    epochs: int | None = None
    """Sweeps of the sampler: 50 to 400, more where they cost little. More never overfit."""


def default_rank(problem: LocalProblem) -> int:
    """A rank that grows with the ratings per row, and with the bias fills penalty cache lines."""
    per_row = problem.moments.size / sum(problem.shape)
    rank = 15 if per_row < 5 or problem.moments.size < 10_000 else 31 if per_row < 60 else 63
    return min(rank, 16 * math.ceil((min(problem.shape) + 1) / 16) - 1)


def default_sweeps(problem: LocalProblem, rank: int) -> int:
    """Large sets are slow to sweep, and also need fewer sweeps: their posterior is narrow."""
    work = (problem.moments.size + 20 * sum(problem.shape)) * (rank + 17)
    return int(np.clip(100 * (1e8 / work) ** 0.5, 50, 400))


class BayesianTrainer(Trainer[RatingFactors]):
    """The Gibbs sampler. Its training error is the sampled standard deviation of the noise."""

    patience = math.inf

    def __init__(
        self,
        settings: Bayesian,
        problem: LocalProblem,
        start: Start | None,
        rng: np.random.Generator,
    ) -> None:
        self.rank = rank = settings.rank or default_rank(problem)
        self.epochs = settings.epochs or default_sweeps(problem, rank)
        self.settings = replace(settings, rank=rank, epochs=self.epochs)
        self.offset, self.scale = problem.moments.units()
        self.chains = [
            Chain(problem, side, rank, row_features(problem, side, rank, rng), rng)
            for side in (USERS, ITEMS)
        ]
        if start is not None:
            for chain, factors, bias in zip(self.chains, *start, strict=True):
                chain.draw[:, : rank + 1] = (
                    np.column_stack([factors * self.scale**0.5, bias]) / self.scale
                )
        self.precision = _INITIAL_PRECISION
        self.burn_in = min(_BURN_IN, self.epochs // 3)
        self.average = ProductAverage(problem.effective_counts, rank)
        self.bias_sums = [np.zeros(size) for size in problem.shape]
        self.weight_sums = [np.zeros(size) for size in problem.shape]

    def step(self, epoch: int) -> float:
        users, items = self.chains
        size = users.problem.moments.effective_size
        for chain, other in ((users, items), (items, users)):
            error = chain.sweep(other, self.precision, sample_weights=epoch >= _UNWEIGHTED_SWEEPS)
            if not math.isfinite(error):
                return math.inf
            drawn = users.rng.gamma(1 + size / 2) / (0.01 + size * error / self.precision / 2)
            self.precision = min(drawn, _MAX_PRECISION)
        if epoch <= self.burn_in:
            self.average.clear()
            for sums in (*self.bias_sums, *self.weight_sums):
                sums[:] = 0
        # Conditional means vary less than draws (Rao-Blackwellization). Their product is unbiased
        # for an unobserved cell, because items are independent given the users' draws.
        self.average.add(users.mean, items.mean)
        for side, chain in enumerate(self.chains):
            self.bias_sums[side] += chain.mean[:, self.rank]
            self.weight_sums[side] += chain.weight
        return float(self.scale * (users.noise * items.noise / self.precision) ** 0.5)

    def result(self) -> RatingFactors:
        factors = self.average.factors(self.rank)
        users, items = (self._side(side, factors) for side in (USERS, ITEMS))
        unit = self.chains[USERS].problem.moments.unit_weight
        part = RatingFactors((users, items), self.rank, self.offset, self.scale, unit_weight=unit)
        for side in (USERS, ITEMS):
            part.sides[side].prior.ridge[:] += self._implied_penalty(part, side)
        return part

    def _side(self, side: int, factors: list[Floats]) -> SideFactors:
        """One side's posterior means, and a Gaussian prior for new rows in the same basis."""
        chain, size = self.chains[side], self.rank + 1
        bias = (self.bias_sums[side] / self.average.size).astype(np.float32)
        rows = align(factors[side], size)
        rows[:, self.rank] = bias
        # The prior's covariance is that of the posterior means plus that of a draw around them.
        change = self._basis_change(self.chains[1 - side], factors[1 - side])
        deviations = multiply(chain.draw, change) - rows
        likeness = (
            np.maximum(chain.counts, 1) ** -2.0
        )  # a new row is most like those with few ratings
        mean = (likeness / likeness.sum()).astype(np.float32) @ rows
        rows -= mean
        scatter = (cross(rows, rows) + cross(deviations, deviations))[:size, :size]
        variances, axes = np.linalg.eigh((scatter + 1e-3 * np.eye(size)) / len(rows))
        ridge = np.array([1 / (self.precision * np.maximum(variances, 1e-8)), np.zeros(size)])
        weight = (self.weight_sums[side] / self.average.size).astype(np.float32)
        return SideFactors(
            factors[side], bias, weight, Prior(mean[:size].astype(float), axes, ridge)
        )

    def _basis_change(self, other: Chain, basis: Floats) -> Doubles:
        """The matrix that maps this side's draws to the basis of the other side's `basis`."""
        rank, counts = self.rank, other.counts.astype(np.float32)
        gram = cross(basis, basis, counts)[:rank, :rank]
        gram += (1e-6 * np.trace(gram) + 1e-30) * np.eye(rank)
        change = np.eye(rank + 1)
        change[:-1, :-1] = np.linalg.solve(gram, cross(basis, other.mean, counts)[:rank, :rank]).T
        return change

    def _implied_penalty(self, part: RatingFactors, side: int) -> Doubles:
        """The extra L2 penalty, fixed and per rating, with which fold-in reproduces these rows.

        Posterior means drop the other side's variance, which acted as a penalty during sampling.
        It is regressed on the rows' counts; where those barely vary, all of it is taken as fixed.
        """
        cells = self.chains[side].problem.rows(side)
        rows = np.arange(0, len(cells), 1 + len(cells.data) // _CALIBRATING_RATINGS)
        position, gradient = part.balance(cells.take(rows), side, rows)
        squares, counts = position**2 + 1e-18, self.chains[side].counts[rows, None]
        needed = (gradient - part.sides[side].prior.ridge[0] * position) * position / squares
        mean_count, penalty = (
            np.average(np.broadcast_to(of, position.shape), 0, squares) for of in (counts, needed)
        )
        variation = np.sum(squares * ((counts - mean_count) ** 2 + (0.2 * mean_count) ** 2), axis=0)
        slope = np.sum(squares * (counts - mean_count) * needed, axis=0) / variation
        penalty = np.maximum(penalty, 0)
        slope = np.clip(slope, 0, penalty / mean_count)
        return np.array([np.maximum(penalty - slope * mean_count, 0), slope])
