"""The training loop of every solver: progress, validation, early stopping and divergence."""

import copy
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from penchant.errors import DivergenceError
from penchant.solvers.settings import Settings

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps done and the most there can be."""

_STALLED_EPOCHS = 3  # a single epoch with no change can be a saddle point, or luck


class Epoch(NamedTuple):
    """One point of a learning curve."""

    seconds: float
    """Since training began."""
    training_rmse: float | None
    """None for a solver that predicts no values."""
    validation_rmse: float | None


class Trainer(ABC, Generic[Result]):
    """A fit in progress."""

    settings: Settings
    """The solver's settings, with those that were unset filled in."""
    epochs: int
    tolerance: float | None = None
    patience: float = 5
    """How many epochs without a better validation error end the fit."""
    finished = False
    """Set by a trainer that needs no more epochs."""
    remedy = "Check the data and the starting factors for extreme values."

    @abstractmethod
    def step(self, epoch: int) -> float | None:
        """Run one epoch, and give its training error in the user's units."""

    @abstractmethod
    def result(self) -> Result:
        """The fit so far. It may share memory with the trainer."""


def train(
    trainer: Trainer[Result],
    validate: Callable[[Result], float] | None = None,
    progress: Progress | None = None,
) -> tuple[Result, tuple[Epoch, ...]]:
    """Run epochs until done. With `validate`, the result is that of the best epoch."""
    began, curve = time.perf_counter(), list[Epoch]()
    best: tuple[float, int, Result] | None = None
    stalled = 0
    for epoch in range(trainer.epochs):
        with np.errstate(all="ignore"):
            error = trainer.step(epoch)
        if error is not None and not math.isfinite(error):
            raise DivergenceError(f"The fit diverged in epoch {epoch + 1}. {trainer.remedy}")
        held_out = None
        if validate is not None:
            held_out = validate(result := trainer.result())
            if best is None or held_out < best[0]:
                best = held_out, epoch, copy.deepcopy(result)
        before = curve[-1].training_rmse if curve else None
        if trainer.tolerance is not None and error is not None and before is not None:
            stalled = stalled + 1 if abs(before - error) <= trainer.tolerance * before else 0
        curve.append(Epoch(time.perf_counter() - began, error, held_out))
        if progress is not None:
            progress(type(trainer.settings).__name__, epoch + 1, trainer.epochs)
        done = trainer.finished or stalled == _STALLED_EPOCHS
        if done or (best is not None and epoch - best[1] >= trainer.patience):
            break
    return trainer.result() if best is None else best[2], tuple(curve)
