"""Alternating least squares with a count-weighted penalty (ALS-WR; Zhou et al., 2008)."""

from dataclasses import dataclass

import numpy as np

from penchant.kernels.arrays import align, aligned
from penchant.kernels.direct import DirectStep
from penchant.solvers.penalized import PenalizedTrainer
from penchant.solvers.problem import ITEMS, USERS
from penchant.solvers.settings import Settings


@dataclass(frozen=True, repr=False)
class ALS(Settings):
    """Alternating least squares: every user is solved exactly given the items, then every item.

    It needs few passes and runs on a cluster. Its objective is that of `CoordinateDescent`.
    """

    rank: int | None = None
    """The number of factors: 31 (with the bias, two cache lines), or that of the start."""
    epochs: int | None = None
    """Sweeps over both sides: 10, or up to 1,000 with a `tolerance`."""
    regularization: float | None = None
    """The penalty on a row's factors, for each of its ratings. The default grows with sparsity."""
    biases: bool = True
    """False gives plain `p @ q`, with no mean and no biases."""
    tolerance: float | None = None
    """Stop when the training error changes by less than this fraction, three sweeps running."""


class ALSTrainer(PenalizedTrainer):
    """A row's bias is one more unknown, against a constant 1."""

    default_rank, default_epochs = 31, 10
    start_length = 0.5

    def step(self, epoch: int) -> float:
        errors = np.zeros(self.problem.shape[ITEMS], np.float32)
        self._solve(USERS, epoch)
        self._solve(ITEMS, epoch, errors)
        return self.rmse(errors.sum(dtype=np.float64))

    def _solve(self, side: int, epoch: int, *errors: np.ndarray) -> None:
        rank, other = self.rank, 1 - side
        design = align(self.factors[other], rank + self.biases)
        design[:, rank : rank + self.biases] = 1
        shifts = self.bias[other] + np.float32(self.offset / self.scale)
        ridge, unit = self.ridge(epoch)[:, : rank + self.biases], self.problem.moments.unit_weight
        step = DirectStep.of(design, shifts, 1.0, 1 / self.scale, ridge, unit_weight=unit)
        solution = aligned(self.problem.shape[side], design.shape[1])
        self.problem.solve(side, step, solution, *errors)
        self.factors[side][:, :rank] = solution[:, :rank]
        if self.biases:
            self.bias[side][:] = solution[:, rank]
