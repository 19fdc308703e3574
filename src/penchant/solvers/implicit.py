"""Alternating least squares for plays, clicks and purchases."""

from dataclasses import dataclass

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, Mask, Offsets, aligned
from penchant.kernels.conjugate import ConjugateStep
from penchant.kernels.dense import cross, multiply
from penchant.kernels.streams import normal_rows
from penchant.solvers.factors import Confidence, ImplicitFactors
from penchant.solvers.problem import ITEMS, USERS, Problem
from penchant.solvers.settings import Settings
from penchant.solvers.training import Trainer

_STEPS = 2  # of conjugate gradients: warm-started and preconditioned, more do not improve the lists
_SINGLES_SHARE = 0.05  # of all cells
_FEWEST_CELLS = 1000  # of the other users, for the items to learn from those alone


@dataclass(frozen=True, repr=False)
class ImplicitALS(Settings):
    """Ranks items by who chose what (Hu, Koren and Volinsky's method). It predicts no values.

    With `c = confidence * count ** compression`, it minimizes

        sum over observed cells of c * (1 - x @ y)^2 + sum over all other cells of (x @ y)^2
            + regularization * (|X|^2 + |Y|^2)

    Settings left unset, other than `epochs`, are chosen on a hold-out of the training data. If
    users with a single item hold over 5% of the cells, `Y` is fitted without them.
    """

    rank: int | None = None
    """The number of factors."""
    epochs: int | None = None
    """Sweeps over both sides: 8."""
    regularization: float | None = None
    """The penalty on every row's factors."""
    confidence: float | None = None
    """The weight of an observed cell with a count of 1, beside 1 for every other cell."""
    compression: float | None = None
    """The power that counts are raised to: 1 takes them as they are, and 0 ignores their size."""


def fitting_users(counts: Offsets) -> Mask:
    """Marks the users that the items' factors are fitted to.

    Those with a single item show no two items to be alike, and in a crowd they blur the factors.
    """
    singles, total = np.count_nonzero(counts == 1), counts.sum()
    is_crowd = singles > _SINGLES_SHARE * total and total - singles >= _FEWEST_CELLS
    return np.asarray((counts != 1) | (not is_crowd))


def eigenbasis(gram: Doubles, rank: int, regularization: float) -> tuple[Floats, Doubles]:
    """The eigenvalues of the fixed side's Gram matrix plus the penalty, and the eigenvectors."""
    eigenvalues, basis = np.linalg.eigh(gram[:rank, :rank])
    least = 1e-6 * eigenvalues[-1] + 1e-12  # below this they are rounding errors
    diagonal = np.ones(len(gram), np.float32)
    diagonal[:rank] = np.maximum(eigenvalues + regularization, least)
    return diagonal, basis


class ImplicitTrainer(Trainer[ImplicitFactors]):
    """Takes complete settings. Each half-step works in the eigenbasis of the fixed side."""

    def __init__(
        self,
        settings: ImplicitALS,
        preference_range: tuple[float, float] | None,
        problem: Problem,
        start: tuple[np.ndarray, np.ndarray] | None,
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.problem = settings, problem
        self.rank, self.epochs = settings.rank or 0, settings.epochs or 0
        self.regularization = settings.regularization or 0.0
        self.confidence = Confidence(
            settings.confidence or 0.0, settings.compression or 0.0, preference_range
        )
        self._singles = np.flatnonzero(~fitting_users(problem.counts[USERS]))
        users, items = problem.shape
        noise = normal_rows(items, self.rank, (max(self.regularization, 1) / items) ** 0.5, rng)
        self.factors = aligned(users, self.rank), noise
        for factors, given in zip(self.factors, start or (), strict=False):
            factors[:, : given.shape[1]] = given

    def step(self, epoch: int) -> None:
        for side in (USERS, ITEMS):
            if side == ITEMS:
                self.factors[USERS][self._singles] = 0
            self._solve(side)
        if epoch + 1 == self.epochs and len(self._singles):
            self._solve(USERS)

    def _solve(self, side: int) -> None:
        fixed = self.factors[1 - side]
        diagonal, basis = eigenbasis(cross(fixed, fixed), self.rank, self.regularization)
        for factors in self.factors:
            multiply(factors, basis, factors)
        step = ConjugateStep(fixed, diagonal, self.confidence, _STEPS)
        self.problem.solve(side, step, self.factors[side])

    def result(self) -> ImplicitFactors:
        return ImplicitFactors(self.factors, self.rank, self.regularization, self.confidence)
