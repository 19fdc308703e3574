"""What SGD, coordinate descent and ALS share: one objective, its defaults and its start.

With values standardized, and `n` the number of ratings in a row, they minimize

    sum over ratings of weight * (value - user bias - item bias - p @ q)^2
        + regularization * sum over rows of n * |factors|^2

A fixed penalty is added, because rows with few ratings would otherwise overfit: see `ridge`.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, align
from penchant.kernels.streams import normal_rows
from penchant.solvers.factors import Prior, RatingFactors, SideFactors, Start
from penchant.solvers.problem import Problem
from penchant.solvers.training import Trainer

# The default penalty, as a fraction of the largest singular value of pure noise. More would fit
# less noise and lose weak signal; it was chosen on hold-outs of nine public sets.
_PENALTY_FRACTION = 0.33
_PSEUDO_COUNT = 20  # the fixed penalty on factors is that of this many ratings
_BIAS_PENALTY = 3.0  # a bias is halved at this many ratings
_MIN_PENALTY = 1e-6  # picks the minimum-norm solution where there are many
_ANNEALING, _ANNEALING_EPOCHS = 0.6, 20
_OPEN_ENDED_EPOCHS = 1000
_UPDATE_SWEEPS = 3  # with a penalty below the default, more than one sweep overfits


class PenalizedTrainer(Trainer[RatingFactors]):
    """Fills in the shared settings and holds the parameters, in standardized units."""

    default_rank: int
    default_epochs: int
    start_length = 0.1

    def __init__(
        self, settings: Any, problem: Problem, start: Start | None, rng: np.random.Generator
    ) -> None:
        self.rank: int = settings.rank or self.default_rank
        self.tolerance = settings.tolerance
        open_ended = self.tolerance is not None
        self.epochs = settings.epochs or (_OPEN_ENDED_EPOCHS if open_ended else self.default_epochs)
        self.offset, self.scale = problem.moments.units(centred=settings.biases)
        # Without biases the scale includes the mean, beside which the noise is smaller.
        default = _PENALTY_FRACTION * problem.sparsity * problem.moments.units()[1] / self.scale
        self._first_penalty = default if start is None else 0.0
        given = settings.regularization
        self.regularization: float = float(f"{default:.2g}") if given is None else given
        self.update_sweeps = _UPDATE_SWEEPS if self.regularization > 0.8 * default else 1
        self.settings = replace(
            settings, rank=self.rank, epochs=self.epochs, regularization=self.regularization
        )
        self.biases: bool = settings.biases
        self.nonnegative: bool = getattr(settings, "nonnegative", False)
        self.problem, self.start, self.rng = problem, start, rng
        self.restart()

    def restart(self) -> None:
        """Set the parameters to their starting values."""
        self.bias = [np.zeros(size, np.float32) for size in self.problem.shape]
        if self.start is None:
            deviation = self.start_length / self.rank**0.5
            shape = self.problem.shape
            self.factors = [normal_rows(size, self.rank, deviation, self.rng) for size in shape]
        else:
            self.factors = [align(given / self.scale**0.5) for given in self.start.factors]
            if self.biases:
                self.bias = [(given / self.scale).astype(np.float32) for given in self.start.biases]
        if self.nonnegative:
            for factors in self.factors:
                np.abs(factors, out=factors)

    def ridge(self, epoch: float = math.inf) -> Doubles:
        """(2, rank + 1): the fixed penalty and the one per rating, on each factor and the bias.

        Exact steps from a random start with little penalty can be trapped far from the minimum. So
        a lower penalty than the default is annealed from the default, in the first half of the fit.
        """
        penalty = self.regularization
        if epoch < min(self.epochs // 2, _ANNEALING_EPOCHS):
            penalty = max(penalty, self._first_penalty * _ANNEALING**epoch)
        ridge = np.zeros((2, self.rank + 1))
        ridge[:, :-1] = [[_PSEUDO_COUNT * penalty], [penalty]]
        ridge[0, -1] = min(_BIAS_PENALTY, 100 * penalty)
        ridge[0] = np.maximum(ridge[0], _MIN_PENALTY)
        return ridge

    def rmse(self, squares: float) -> float:
        """A standardized sum of squared errors, as a root mean in the user's units."""
        size = self.problem.moments.effective_size
        return float(self.scale * np.sqrt(np.maximum(squares, 0) / size))

    def part(self, factors: list[Floats], biases: list[Floats]) -> RatingFactors:
        """A result with these parameters."""
        prior = Prior(np.zeros(self.rank + 1), np.eye(self.rank + 1), self.ridge())
        users, items = (
            SideFactors(rows, bias, np.ones(len(bias), np.float32), prior)
            for rows, bias in zip(factors, biases, strict=True)
        )
        kind = self.biases, self.nonnegative, self.update_sweeps, self.problem.moments.unit_weight
        return RatingFactors((users, items), self.rank, self.offset, self.scale, *kind)

    def result(self) -> RatingFactors:
        return self.part(self.factors, self.bias)
