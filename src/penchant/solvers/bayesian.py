"""Bayesian factorization by Gibbs sampling: the default for ratings."""

import math
from dataclasses import dataclass, replace

import numpy as np

from penchant.kernels.arrays import Floats, align
from penchant.kernels.dense import cross, multiply
from penchant.solvers.average import ProductAverage
from penchant.solvers.factors import Prior, RatingPart, Side, Start
from penchant.solvers.gibbs import Chain, E
from penchant.solvers.pattern import row_features
from penchant.solvers.problem import ITEMS, USERS, LocalProblem
from penchant.solvers.settings import Settings
from penchant.solvers.training import Trainer

_BURN_IN = 10
_UNWEIGHTED_SWEEPS = 3  # until then a row's errors say more of the start than of the row
_FIRST_PRECISION = 1.5
_MOST_PRECISION = 1e4  # noise of a hundredth of the spread: past it float32 would fail first


@dataclass(frozen=True, repr=False)
class Bayesian(Settings):
    """The most accurate solver. It learns its own penalties and noise, so it needs no tuning.

    It samples every row's factors and bias in turn, around a mean regressed on who rated what and
    on any attributes, and averages the samples' predictions into an ordinary factor model.
    """

    rank: int | None = None
    """The number of factors: 15 to 63, by how many ratings a row has."""
    epochs: int | None = None
    """Sweeps of the sampler: 50 to 400, more where they cost little. More never overfit."""


def default_rank(problem: LocalProblem) -> int:
    """With the bias, a whole number of cache lines: more where rows have the ratings to use them."""
    per_row = problem.moments.size / sum(problem.shape)
    rank = 15 if per_row < 3 else 31 if per_row < 60 else 63
    return min(rank, 16 * math.ceil((min(problem.shape) + 1) / 16) - 1)


def default_sweeps(problem: LocalProblem, rank: int) -> int:
    """Large sets are slow to sweep, and also need fewer sweeps: their posterior is narrow."""
    work = (problem.moments.size + 20 * sum(problem.shape)) * (rank + 17)
    return int(np.clip(100 * (1e8 / work) ** 0.5, 50, 400))


class BayesianTrainer(Trainer[RatingPart]):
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
        self.epochs = settings.epochs or int(E("TS", 1) * default_sweeps(problem, rank))
        self.settings = replace(settings, rank=rank, epochs=self.epochs)
        self.offset, self.scale = problem.moments.units()
        vectors = int(E("NF", 62))
        self.chains = [
            Chain(problem, side, rank, row_features(problem, side, vectors, rng), rng)
            for side in (USERS, ITEMS)
        ]
        if start is not None:
            for chain, factors, bias in zip(self.chains, *start, strict=True):
                chain.draw[:, : rank + 1] = (
                    np.column_stack([factors * self.scale**0.5, bias]) / self.scale
                )
        self.precision = _FIRST_PRECISION
        self.burn_in = min(_BURN_IN, self.epochs // 3)
        self.average = ProductAverage(
            problem.counts, rank, int(E("KEEP", 2) * (rank + 1)), int(E("BATCH", 2))
        )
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
        noise = math.prod(np.average(1 / c.weight, weights=c.counts) for c in self.chains)
        return float(self.scale * (noise / self.precision) ** 0.5)

    def result(self) -> RatingPart:
        factors = self.average.factors(self.rank)
        rows = [align(side, self.rank + 1) for side in factors]
        for side, sums in zip(rows, self.bias_sums, strict=True):
            side[:, self.rank] = sums / self.average.size
        strays = [self._strays(side, rows[side], factors[1 - side]) for side in (USERS, ITEMS)]
        users, items = (
            Side(
                factors[side],
                rows[side][:, self.rank].copy(),
                (self.weight_sums[side] / self.average.size).astype(np.float32),
                self._prior(side, rows[side], strays),
            )
            for side in (USERS, ITEMS)
        )
        return RatingPart((users, items), self.rank, self.offset, self.scale)

    def _strays(self, side: int, rows: Floats, basis: Floats) -> Floats:
        """How far the last draws lie from the averages, in the basis of the other side's."""
        other, rank = self.chains[1 - side], self.rank
        counts = other.counts.astype(np.float32)
        gram = cross(basis, basis, counts)[:rank, :rank]
        gram += (1e-6 * np.trace(gram) + 1e-30) * np.eye(rank)
        turn = np.eye(rank + 1)
        turn[:-1, :-1] = np.linalg.solve(gram, cross(basis, other.mean, counts)[:rank, :rank]).T
        strays = multiply(self.chains[side].draw, turn)
        strays -= rows
        return strays

    def _prior(self, side: int, rows: Floats, strays: list[Floats]) -> Prior:
        """The prior under which a row, solved against the other side's averages, is its own average.

        Rows truly spread as their averages and their strays together do. The other side's strays
        make each rating less telling, which acts as a penalty for each rating.
        """
        size, counts, other = self.rank + 1, self.chains[side].counts, self.chains[1 - side]
        thin = counts**-2.0  # a row with no ratings is most like those with few
        mean = (thin / thin.sum()).astype(np.float32) @ rows
        centred = rows - mean
        scatter = (cross(centred, centred) + cross(strays[side], strays[side]))[:size, :size]
        variances, axes = np.linalg.eigh((scatter + 1e-3 * np.eye(size)) / len(rows))
        shares = (other.counts * other.weight / other.counts.sum()).astype(np.float32)
        blur = cross(strays[1 - side], strays[1 - side], shares)[: self.rank, : self.rank]
        growth = np.maximum(np.sum(axes[:-1] * (blur @ axes[:-1]), axis=0), 0)
        ridge = np.array([1 / (self.precision * np.maximum(variances, 1e-8)), growth])
        return Prior(mean[:size].astype(np.float64), axes, ridge)
