"""Bayesian factorization by Gibbs sampling: the default for ratings."""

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
_UNWEIGHTED_SWEEPS = 3  # until then a row's errors say more of the start than of the row
_CALIBRATING_RATINGS = 2_000_000
_FIRST_PRECISION = 1.5
_MOST_PRECISION = 1e4  # noise of a hundredth of the spread: past it float32 would fail first


@dataclass(frozen=True, repr=False)
class Bayesian(Settings):
    """The most accurate solver. It learns its own penalties and noise, so it needs no tuning.

    It samples every row's factors and bias in turn, around a mean regressed on who rated what and
    on any attributes, and averages the samples' predictions into an ordinary factor model.
    """

    rank: int | None = None
    """The number of factors: 15 to 63, by how many ratings there are for each row."""
    epochs: int | None = None
    """Sweeps of the sampler: 50 to 400, more where they cost little. More never overfit."""


def default_rank(problem: LocalProblem) -> int:
    """With the bias, whole cache lines: more where rows have the ratings to use them."""
    per_row = problem.moments.size / sum(problem.shape)
    rank = 15 if per_row < 5 or problem.moments.size < 10_000 else 31 if per_row < 60 else 63
    return min(rank, 16 * math.ceil((min(problem.shape) + 1) / 16) - 1)


def default_sweeps(problem: LocalProblem, rank: int) -> int:
    """Large sets are slow to sweep, and also need fewer sweeps: their posterior is narrow."""
    work = (problem.moments.size + 20 * sum(problem.shape)) * (rank + 17)
    return int(np.clip(100 * (1e8 / work) ** 0.5, 50, 400))


class BayesianTrainer(Trainer[RatingFactors]):
    """Its training error is the noise that the sampler currently believes in."""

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
        self.precision = _FIRST_PRECISION
        self.burn_in = min(_BURN_IN, self.epochs // 3)
        self.average = ProductAverage(problem.counts, rank)
        self.bias_sums = [np.zeros(size) for size in problem.shape]
        self.weight_sums = [np.zeros(size) for size in problem.shape]

    def step(self, epoch: int) -> float:
        users, items = self.chains
        size = users.problem.moments.size
        for chain, other in ((users, items), (items, users)):
            error = chain.sweep(other, self.precision, weigh=epoch >= _UNWEIGHTED_SWEEPS)
            if not math.isfinite(error):
                return math.inf
            drawn = users.rng.gamma(1 + size / 2) / (0.01 + size * error / self.precision / 2)
            self.precision = min(drawn, _MOST_PRECISION)
        if epoch <= self.burn_in:
            self.average.clear()
            for sums in (*self.bias_sums, *self.weight_sums):
                sums[:] = 0
        # Given the users' draws, an item is independent of the other items, from which a user's
        # mean came. So for a cell that was not observed, the product of the means is unbiased.
        self.average.add(users.mean, items.mean)
        for side, chain in enumerate(self.chains):
            self.bias_sums[side] += chain.mean[:, self.rank]
            self.weight_sums[side] += chain.weight
        return float(self.scale * (users.noise * items.noise / self.precision) ** 0.5)

    def result(self) -> RatingFactors:
        factors = self.average.factors(self.rank)
        users, items = (self._side(side, factors) for side in (USERS, ITEMS))
        part = RatingFactors((users, items), self.rank, self.offset, self.scale)
        for side in (USERS, ITEMS):
            part.sides[side].prior.ridge[:] += self._hidden_penalty(part, side)
        return part

    def _side(self, side: int, factors: list[Floats]) -> SideFactors:
        """One side's averages, with its prior carried into their basis."""
        chain, size = self.chains[side], self.rank + 1
        bias = (self.bias_sums[side] / self.average.size).astype(np.float32)
        rows = align(factors[side], size)
        rows[:, self.rank] = bias
        # Averages spread less than the rows truly do; the last draws show by how much.
        strays = multiply(chain.draw, self._turn(self.chains[1 - side], factors[1 - side]))
        strays -= rows
        thin = chain.counts**-2.0  # a row with no ratings is most like those with few
        mean = (thin / thin.sum()).astype(np.float32) @ rows
        rows -= mean
        scatter = (cross(rows, rows) + cross(strays, strays))[:size, :size]
        variances, axes = np.linalg.eigh((scatter + 1e-3 * np.eye(size)) / len(rows))
        ridge = np.array([1 / (self.precision * np.maximum(variances, 1e-8)), np.zeros(size)])
        weight = (self.weight_sums[side] / self.average.size).astype(np.float32)
        return SideFactors(
            factors[side], bias, weight, Prior(mean[:size].astype(float), axes, ridge)
        )

    def _turn(self, other: Chain, basis: Floats) -> Doubles:
        """Takes rows that go with the other side's current state to rows that go with `basis`."""
        rank, counts = self.rank, other.counts.astype(np.float32)
        gram = cross(basis, basis, counts)[:rank, :rank]
        gram += (1e-6 * np.trace(gram) + 1e-30) * np.eye(rank)
        turn = np.eye(rank + 1)
        turn[:-1, :-1] = np.linalg.solve(gram, cross(basis, other.mean, counts)[:rank, :rank]).T
        return turn

    def _hidden_penalty(self, part: RatingFactors, side: int) -> Doubles:
        """The other side's averages hide its doubt, which held these rows back as a penalty does.

        This is the penalty, fixed and for each rating, that best explains the pull which the prior
        alone leaves unbalanced. Where counts are too alike to tell the two apart, it is fixed.
        """
        cells = self.chains[side].problem.rows(side)
        rows = np.arange(0, len(cells), 1 + len(cells.data) // _CALIBRATING_RATINGS)
        place, pull = part.balance(cells.take(rows), side, rows)
        squares, counts = place**2 + 1e-18, cells.counts[rows, None]
        needed = (pull - part.sides[side].prior.ridge[0] * place) * place / squares
        usual, whole = (
            np.average(np.broadcast_to(of, place.shape), 0, squares) for of in (counts, needed)
        )
        spread = np.sum(squares * ((counts - usual) ** 2 + (0.2 * usual) ** 2), axis=0)
        slope, whole = (
            np.sum(squares * (counts - usual) * needed, axis=0) / spread,
            np.maximum(whole, 0),
        )
        slope = np.clip(slope, 0, whole / usual)
        return np.array([np.maximum(whole - slope * usual, 0), slope])
