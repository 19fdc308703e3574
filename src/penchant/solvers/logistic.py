"""The logistic likelihood for data with two values, such as right and wrong.

Given a Polya-Gamma variable for each rating it is Gaussian (Polson, Scott and Windle, 2013), so the
sampler's half-step serves with other targets and weights. Those are drawn anew inside each step.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant.kernels.arrays import Doubles, Floats, Indices, Mask
from penchant.kernels.direct import DirectStep
from penchant.kernels.pairs import score_pairs
from penchant.kernels.sparse import CSR
from penchant.kernels.weights import relative_weights

LOGIT_SCALE = 2.0
"""Log-odds for each unit of score. A rating at even odds then has a noise precision of 1."""

_SUREST = 12.0  # log-odds; no prediction is ever exactly 0 or 1
_CALIBRATION_PRIOR = 10.0  # holds the slope near 1 where few ratings are held out


class Logistic(NamedTuple):
    """The two values, whose odds a model predicts."""

    low: float
    high: float

    def outcomes(self, values: Floats) -> Floats:
        """0 for the low value and 1 for the high one."""
        return np.clip((values - np.float32(self.low)) / np.float32(self.high - self.low), 0, 1)

    def expected(self, logits: Doubles) -> Doubles:
        """The mean value at these log-odds."""
        return np.asarray(self.low + (self.high - self.low) * sigmoid(logits))

    def logit(self, value: float) -> float:
        """The log-odds at which this is the mean value."""
        chance = min(max((value - self.low) / (self.high - self.low), 1e-5), 1 - 1e-5)
        return math.log(chance / (1 - chance))

    def linearized(self, values: Floats, logits: Floats) -> tuple[Floats, Floats]:
        """A damped Newton step in the log-odds for each rating, and its weight (1 at even odds)."""
        chances = sigmoid(logits)
        errors = self.outcomes(values) - chances
        curvature = np.maximum(chances * (1 - chances), np.abs(errors) / 4)
        return errors / curvature, 4 * curvature


def sigmoid(logits: NDArray[Any]) -> NDArray[Any]:
    """The probability at these log-odds."""
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -_SUREST, _SUREST))))


class CalibrationCells(NamedTuple):
    """A random fraction of the cells, which any shard can recognize from their indices."""

    fraction: float
    key: int

    def marks(self, users: Indices, items: Indices) -> Mask:
        """Which of these cells are held out."""
        state = (users.astype(np.uint64) << np.uint64(32)) + items.astype(np.uint64)
        for shift in (31, 29):
            state = (state ^ np.uint64(self.key)) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(shift)
        return np.asarray(state < np.uint64(self.fraction * 2.0**64))


@dataclass(frozen=True)
class PolyaGammaStep:
    """A half-step of the sampler under the logistic likelihood."""

    step: DirectStep
    link: Logistic
    side: int
    hold_out: CalibrationCells | None

    @property
    def costs(self) -> tuple[float, float]:
        """The work for one cell and for one row."""
        per_cell, per_row = self.step.costs
        return per_cell + 3000, per_row

    def __call__(self, rows: CSR, first: int, solution: Floats, *blocks: Floats) -> None:
        """As `DirectStep`, except that `errors` are those of the probabilities."""
        step, (errors, row_scale, draw), own = self.step, blocks, rows.row_indices()
        biases = np.zeros(len(rows), np.float32), step.shifts[:, 0].copy()
        logits = score_pairs(draw, step.design, *biases, own, rows.indices) * LOGIT_SCALE
        outcomes = self.link.outcomes(rows.data)
        weights = relative_weights(rows.weights, step.unit_weight)
        if self.hold_out is not None:
            pair = own + np.int32(first), rows.indices
            kept = ~self.hold_out.marks(pair[self.side], pair[1 - self.side])
            weights = kept.astype(np.float32) if weights is None else weights * kept
        squares = (outcomes - sigmoid(logits)) ** 2
        latent = _polya_gamma(logits, np.random.default_rng([step.key, first]))
        targets = (outcomes - np.float32(0.5)) / latent
        if weights is not None:
            latent *= weights
            squares *= np.minimum(weights, 1)
        working = replace(rows, data=targets, weights=4 * latent)
        replace(step, unit_weight=1.0)(working, first, solution, None, row_scale, draw, rows.counts)
        errors[:] = rows.row_totals(squares)


def _polya_gamma(logits: Floats, rng: np.random.Generator) -> Floats:
    """Gamma draws with the mean and the variance of PG(1, logit)."""
    size = np.clip(np.abs(logits), 0.1, 1e3)
    tanh = np.tanh(size / 2)
    shape = size * tanh**2 / (2 * tanh - size * (1 - tanh**2))
    draws = rng.standard_gamma(shape, dtype=np.float32)
    return np.asarray(np.maximum(draws / shape, 1e-3) * tanh / (2 * size), np.float32)


def calibration(
    offset: float, logits: Doubles, outcomes: Floats, weights: Floats | float
) -> tuple[float, float]:
    """Platt scaling: the offset, and the factor on `logits`, that best predict the outcomes.

    The mean of sampled log-odds is surer than the mean of their probabilities.
    """
    design = np.column_stack([np.ones_like(logits), logits])
    start = np.array([offset, 1.0])
    point = np.array([offset, 0.0])  # Newton's method cannot overshoot from a flat start
    for _ in range(12):
        chances = sigmoid(design @ point)
        gradient = design.T @ (weights * (outcomes - chances)) - _CALIBRATION_PRIOR * (
            point - start
        )
        hessian = (design.T * (weights * chances * (1 - chances))) @ design
        point += np.linalg.solve(hessian + _CALIBRATION_PRIOR * np.eye(2), gradient)
    return float(point[0]), float(np.clip(point[1], 0.05, 2))
