"""Bayesian probabilistic matrix factorization (BPMF; Salakhutdinov and Mnih, 2008)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from penchant.kernels.direct import DirectStep
from penchant.kernels.streams import draw_key
from penchant.kernels.weights import relative_weights
from penchant.solvers.factors import RatingFactors, Start
from penchant.solvers.gibbs import Chain
from penchant.solvers.logistic import (
    LOGIT_SCALE,
    CalibrationCells,
    Logistic,
    PolyaGammaStep,
    calibration,
)
from penchant.solvers.pattern import row_features
from penchant.solvers.posterior import PosteriorMean, implied_penalty
from penchant.solvers.problem import ITEMS, USERS, Problem, chosen_users
from penchant.solvers.settings import Settings
from penchant.solvers.training import Trainer

# Each draw lands on the far side of its conditional mean (Adler, 1981), which halves the sweeps
# that an average needs. Nearer 1, the variances would mix too slowly.
_RELAXATION = 0.75
# The prior variance of `p @ q` is sampled below a cap, in units of the values' variance or of the
# logistic noise. Rounded ratings reward an exact fit, so without one the noise can collapse.
_MOST_VARIANCE, _MOST_LOGISTIC_VARIANCE = 0.14, 0.4
_BURN_IN = 5  # sweeps, and up to a third of them all while the noise still falls by the factor
_FALLING = 1.5
_UNWEIGHTED_SWEEPS = 3  # before that, residuals reflect the random start and not a row's noise
_SETTLED = 2.5e-4  # Monte Carlo variance over noise variance; it costs half as much in RMSE
_MAX_PRECISION = 1e4  # noise of 1% of the standard deviation; float32 cannot resolve less
_CALIBRATION_SAMPLE, _CALIBRATION_RATINGS = 400_000, 8000


@dataclass(frozen=True, repr=False)
class Bayesian(Settings):
    """The most accurate solver. It learns its own penalties and noise, so it needs no tuning.

    This is BPMF (Salakhutdinov and Mnih, 2008): a Gibbs sampler whose predictions are averaged into
    a factor model. Prior means are regressed on who rated what and on any attributes, as in Macau.
    Data with two values gets a logistic likelihood, and data with a clock gets time effects.
    """

    rank: int | None = None
    """The number of factors: 15 to 63, by how many ratings there are for each row."""
    epochs: int | None = None
    """Sweeps of the sampler: until the average has settled, and at most 30 to 250 by their cost."""


def default_rank(problem: Problem) -> int:
    """A rank that grows with the ratings per row, and with the bias fills whole cache lines."""
    per_row = problem.moments.size / sum(problem.shape)
    rank = 15 if per_row < 5 or problem.moments.size < 10_000 else 31 if per_row < 60 else 63
    return min(rank, 16 * math.ceil((min(problem.shape) + 1) / 16) - 1)


def default_sweeps(problem: Problem, rank: int) -> int:
    """Large sets are slow to sweep, and also need fewer sweeps: their posterior is narrow."""
    work = (problem.moments.size + 20 * sum(problem.shape)) * (rank + 17)
    return int(np.clip(42 * (1e8 / work) ** 0.5, 30, 250))


class BayesianTrainer(Trainer[RatingFactors]):
    """The Gibbs sampler. Its training error is the sampled standard deviation of the noise."""

    patience = math.inf

    def __init__(
        self, settings: Bayesian, problem: Problem, start: Start | None, rng: np.random.Generator
    ) -> None:
        self.problem, self.rng, moments = problem, rng, problem.moments
        self.rank = rank = settings.rank or default_rank(problem)
        self.epochs = settings.epochs or default_sweeps(problem, rank)
        self.settings = replace(settings, rank=rank, epochs=self.epochs)
        self.link = Logistic(*moments.bounds) if moments.two_valued else None
        self.offset, self.scale = moments.units()
        self._hold_out = None
        self._calibrated: tuple[float, float] | None = None
        if self.link is not None:
            self.offset, self.scale = self.link.logit(moments.mean), LOGIT_SCALE
            sampled = min(moments.size, _CALIBRATION_SAMPLE)
            self._hold_out = CalibrationCells(
                min(0.1, _CALIBRATION_RATINGS / sampled), draw_key(rng)
            )
        prior = (self.offset, self.scale), _MOST_LOGISTIC_VARIANCE if self.link else _MOST_VARIANCE
        self.chains = [
            Chain(problem, side, rank, features, *prior, rng)
            for side, features in enumerate(row_features(problem, rank, rng))
        ]
        if start is not None:
            for chain, factors, bias in zip(self.chains, *start, strict=True):
                rows = np.column_stack([factors * self.scale**0.5, bias])
                chain.draw[:, : rank + 1] = rows / self.scale
        self.precision = 1.0 if self.link else 1.5
        self._mean = PosteriorMean(self.chains, rng)
        self._may_stop = settings.epochs is None and self.link is None
        self._noise_at_burn_in = math.inf

    def step(self, epoch: int) -> float:
        relaxation = _RELAXATION if epoch else 0.0
        noise = self._sweep_logistic(relaxation) if self.link else self._sweep(epoch, relaxation)
        if not math.isfinite(noise):
            return math.inf
        falling = _FALLING * noise < self._noise_at_burn_in
        if epoch <= self.epochs // 3 and (epoch <= _BURN_IN or falling):
            self._mean.clear()
            self._noise_at_burn_in = noise
        self._mean.add()
        if self._hold_out is not None and epoch >= self.epochs // 2:
            self._calibrate(self._hold_out)
            self._hold_out = None
        if self._calibrated is not None:  # keep the log-odds as they were, if the scores still grow
            (centre, width), (mean, deviation) = self._calibrated, self._mean.spread()
            self.offset, self.scale = centre - mean * width / deviation, width / deviation
        if self._may_stop and self._has_settled(epoch + 1, noise):
            self.finished, self.settings = True, replace(self.settings, epochs=epoch + 1)  # type: ignore[call-arg]
        return float(noise**0.5 * (self.link.high - self.link.low if self.link else self.scale))

    def _sweep(self, epoch: int, relaxation: float) -> float:
        """Draw both sides and the noise. Gives the noise's variance."""
        (users, items), size = self.chains, self.problem.moments.effective_size
        for chain, other in ((users, items), (items, users)):
            errors = chain.sweep(other, self.precision, relaxation)
            if not math.isfinite(errors.sum()):
                return math.inf
            if epoch >= _UNWEIGHTED_SWEEPS:
                chain.draw_weights(errors)
            squares = float(np.sum(errors * chain.weight, dtype=np.float64)) / self.precision
            self.precision = min(
                self.rng.gamma(1 + size / 2) / (0.01 + squares / 2), _MAX_PRECISION
            )
        return users.noise * items.noise / self.precision

    def _sweep_logistic(self, relaxation: float) -> float:
        """Draw both sides. Gives the mean squared error of the probabilities."""
        (users, items), link, hold_out = self.chains, self.link, self._hold_out
        assert link is not None

        def likelihood(step: DirectStep, side: int) -> PolyaGammaStep:
            return PolyaGammaStep(step, link, side, hold_out)

        users.sweep(items, self.precision, relaxation, likelihood)
        errors = items.sweep(users, self.precision, relaxation, likelihood)
        return float(errors.sum(dtype=np.float64)) / self.problem.moments.effective_size

    def _has_settled(self, sweeps: int, noise: float) -> bool:
        """It stops only where a fit with this many `epochs` would have had the same burn-in."""
        if sweeps % 5 or len(self._mean) < max(30, 2 * sweeps / 3):
            return False
        return self._mean.sampling_variance() < _SETTLED * noise

    def _calibrate(self, hold_out: CalibrationCells) -> None:
        """Find the mean and the spread of the log-odds, by the ratings held out until now."""
        assert self.link is not None
        problem, key = self.problem, draw_key(self.rng)
        share = _CALIBRATION_SAMPLE / problem.moments.size
        cells = problem.sample(share, np.random.default_rng(key))
        sampled = chosen_users(problem.counts[USERS], share, np.random.default_rng(key))
        users = sampled.astype(np.int32)[cells.row_indices()]
        held = hold_out.marks(users, cells.indices)
        cells = cells.where(held)
        logits = self.scale * self._model().scores(users[held], cells.indices).astype(np.float64)
        weights = relative_weights(cells.weights, problem.moments.unit_weight)
        outcomes = self.link.outcomes(cells.data)
        offset, slope = calibration(
            self.offset, logits, outcomes, 1.0 if weights is None else np.minimum(weights, 1)
        )
        mean, deviation = (slope * self.scale * moment for moment in self._mean.spread())
        self._calibrated = offset + mean, deviation

    def _model(self) -> RatingFactors:
        precision = (self.scale / LOGIT_SCALE) ** 2 if self.link else self.precision
        units = self.rank, self.offset, self.scale
        unit_weight = self.problem.moments.unit_weight
        return RatingFactors(
            self._mean.sides(precision), *units, unit_weight=unit_weight, link=self.link
        )

    def result(self) -> RatingFactors:
        model = self._model()
        for side in (USERS, ITEMS):
            model.sides[side].prior.ridge[:] += implied_penalty(model, self.problem, side)
        return model
