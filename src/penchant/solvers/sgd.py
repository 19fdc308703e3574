"""Biased matrix factorization by SGD (Koren, Bell and Volinsky, 2009)."""

from dataclasses import dataclass, replace

import numpy as np

from penchant.kernels.sgd import BlockedRatings, Parameters, Step
from penchant.kernels.weights import relative_weights
from penchant.solvers.factors import Start
from penchant.solvers.penalized import PenalizedTrainer
from penchant.solvers.problem import ITEMS, USERS, LocalProblem
from penchant.solvers.settings import Settings

# Sparse data needs longer steps to learn anything in its few visits to each row.
_RATE_FOR_SPARSITY = 0.16
# A lower rate keeps the biases of rows with few ratings near zero, as an L2 penalty would.
_BIAS_RATE_SHARE = 0.25
_BIAS_PENALTY_SHARE = 0.2
_SLOWING_EPOCHS = 20
_DIVERGED = 10  # times the spread of the values
_RESTARTS = 30


@dataclass(frozen=True, repr=False)
class SGD(Settings):
    """Biased stochastic gradient descent: the fastest solver.

    Each rating in turn, with the error `e` on standardized values, moves

        p += rate * (e * q - regularization * p)
        q += rate * (e * p - regularization * q)

    and both biases likewise, at a quarter of the rate. An item takes four ratings at a time.
    """

    rank: int | None = None
    """The number of factors: 64, or that of the starting factors."""
    epochs: int | None = None
    """Passes over the ratings: 20, or up to 1,000 with a `tolerance`."""
    learning_rate: float | None = None
    """The rate in the first epoch, from which it falls to zero. The default never diverges."""
    regularization: float | None = None
    """The penalty on a row's factors, for each of its ratings. The default grows with sparsity."""
    biases: bool = True
    """False gives plain `p @ q`, with no mean and no biases."""
    nonnegative: bool = False
    """Keep the factors at or above zero."""
    tolerance: float | None = None
    """Stop when the training error changes by less than this share, three epochs running."""


class SGDTrainer(PenalizedTrainer):
    """Its training error is that of each rating just before its update."""

    default_rank, default_epochs = 64, 20

    def __init__(
        self, settings: SGD, problem: LocalProblem, start: Start | None, rng: np.random.Generator
    ) -> None:
        super().__init__(settings, problem, start, rng)
        self.restarts = _RESTARTS if settings.learning_rate is None else 0
        usual = _RATE_FOR_SPARSITY * min(problem.sparsity, 1) ** 0.5
        self._set_rate(settings.learning_rate or min(usual, 0.5 / (self.regularization + 1e-9)))
        # The side with far fewer rows has the longer runs of ratings, from which quads are made.
        self.side = ITEMS if problem.shape[ITEMS] > 2 * problem.shape[USERS] else USERS
        rows, width = problem.rows(self.side), self.factors[USERS].shape[1]
        rows = replace(rows, weights=relative_weights(rows.weights, problem.moments.unit_weight))
        counts = problem.counts[1 - self.side]
        self.blocked = BlockedRatings.bucket(rows, counts, self.offset, self.scale, width)

    def _set_rate(self, rate: float) -> None:
        self.rate = float(f"{rate:.2g}") if self.restarts else rate
        self.settings = replace(self.settings, learning_rate=self.rate)  # type: ignore[call-arg]
        self.remedy = f"Lower learning_rate from {self.rate:g}, or leave it unset."

    def step(self, epoch: int) -> float:
        error = self._descend(epoch)
        while not np.isfinite(error) and self.restarts:
            self._set_rate(self.rate / 2)
            self.restarts -= 1
            self.restart()
            for again in range(epoch + 1):
                if not np.isfinite(error := self._descend(again)):
                    break
        return error

    def _descend(self, epoch: int) -> float:
        rate = self.rate * (1 - epoch / self.epochs) / (1 + epoch / _SLOWING_EPOCHS)
        bias_rate = _BIAS_RATE_SHARE * rate if self.biases else 0.0
        step = Step(rate, self.regularization, bias_rate, _BIAS_PENALTY_SHARE * self.regularization)
        order = -1 if self.side == ITEMS else 1
        parameters = Parameters(*self.factors[::order], *self.bias[::order])
        error = self.rmse(self.blocked.descend(parameters, step, self.nonnegative, self.rng))
        far_start = self.start is not None and epoch < self.epochs - 1
        return error if far_start or error < _DIVERGED * self.scale else np.inf
