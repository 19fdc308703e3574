"""Learning a matrix's columns, and filling the blanks of any rows that have those columns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from penchant import limits
from penchant.completion.factors import NARROW, ColumnFactors
from penchant.completion.nonlinear import NonlinearCorrection
from penchant.completion.scaling import ColumnScaler
from penchant.errors import InputError, SettingError
from penchant.fitting.fit import check_solver
from penchant.kernels import threads as pool
from penchant.kernels.arrays import Doubles
from penchant.limits import whole
from penchant.solvers.implicit import ImplicitALS
from penchant.solvers.registry import Solver
from penchant.solvers.training import Progress

_ENOUGH_VALUES = 20_000  # of a column; more would change its factors by less than a hundredth
_BATCH_CELLS = 1 << 21
_FOLDS = 5
_ENOUGH_HELD_OUT = 500  # cells of a column: its coverage is then right to about a point


@dataclass(frozen=True)
class FittedImputer:
    """A model of a table's columns. It keeps none of the rows."""

    scaler: ColumnScaler
    factors: ColumnFactors | None
    """None where no column varies."""
    nonlinear: NonlinearCorrection | None

    def filled(self, values: Doubles) -> Doubles:
        """A copy with the blanks filled, but for columns whose units are unknown."""
        result, incomplete = values.copy(), np.flatnonzero(np.isnan(values).any(axis=1))
        step = max(1, _BATCH_CELLS // max(256, values.shape[1]))
        for start in range(0, len(incomplete), step):
            given = values[rows := incomplete[start : start + step]]
            result[rows] = np.where(np.isnan(given), self._predictions(given), given)
        return result

    def deviations(self, values: Doubles) -> Doubles:
        """How uncertain each blank is, in its column's units and up to a factor."""
        if self.factors is None:
            return np.zeros(values.shape)
        return self.scaler.scale * self.factors.deviations(self.scaler.standardized(values))

    def _predictions(self, values: Doubles) -> Doubles:
        if self.factors is None:
            return self.scaler.restored(np.zeros(values.shape))
        filled = self.factors.filled(self.scaler.standardized(values))
        if self.nonlinear is not None:
            filled += self.nonlinear.corrections(filled)
        return self.scaler.restored(filled)


@dataclass(frozen=True)
class ImputerSettings:
    """How an imputer is fitted."""

    solver: Solver | None = None
    seed: int = 0
    threads: int | None = None
    progress: bool | Progress | None = False

    def __post_init__(self) -> None:
        check_solver(self.solver)
        if isinstance(self.solver, ImplicitALS):
            raise SettingError("ImplicitALS predicts no values to fill with. Leave solver unset.")
        whole("seed", self.seed, 0, 2**63 - 1)
        if self.threads is not None:
            whole("threads", self.threads, 1, limits.THREADS)

    def fit(self, values: Doubles, bounds: Doubles) -> FittedImputer:
        """Learn from a matrix with NaN for blanks. `bounds` is from `given_bounds`."""
        if np.isnan(values).all():
            raise InputError("Every cell of the table is blank, so there is nothing to fill from.")
        scaler, rng = ColumnScaler.of(values, bounds), np.random.default_rng(self.seed)
        table = scaler.standardized(_sample(values, rng))
        if np.isnan(table).all():
            return FittedImputer(scaler, None, None)
        options: dict[str, Any] = {"seed": self.seed, "progress": self.progress}
        with pool.using(self.threads):
            factors = ColumnFactors.fit(table, self.solver, options)
            # In more columns, a few hundred random features gain too little for their time.
            curved = self.solver is None and table.shape[1] <= NARROW
            return FittedImputer(
                scaler, factors, NonlinearCorrection.fit(table, factors, rng) if curved else None
            )

    def conformal_quantiles(self, values: Doubles, bounds: Doubles, level: float) -> Doubles:
        """For each column, the `level` quantile of held-out errors, in `deviations`."""
        rng = np.random.default_rng([self.seed, 1])
        values = _sample(values, rng)
        present = ~np.isnan(values)
        folds = np.where(present, rng.permutation(values.size).reshape(values.shape) % _FOLDS, -1)
        ratios = np.full(values.shape, np.nan)
        needed = _FOLDS * _ENOUGH_HELD_OUT / max(1, np.median(present.sum(axis=0)))
        for fold in range(min(_FOLDS, math.ceil(needed))):
            rest = np.where(hidden := folds == fold, np.nan, values)
            if hidden.any() and not np.isnan(rest).all():
                imputer = self.fit(rest, bounds)
                deviations = imputer.deviations(rest)
                errors = np.abs(imputer.filled(rest) - values)
                np.divide(errors, deviations, out=ratios, where=hidden & (deviations > 0))
        return _quantiles(ratios, level)


def _sample(values: Doubles, rng: np.random.Generator) -> Doubles:
    """Rows in random order: all of them, or as many as give every column enough values."""
    order = rng.permutation(len(values))
    present = ~np.isnan(values)[order]
    wanted = present & (present.cumsum(axis=0, dtype=np.int32) <= _ENOUGH_VALUES)
    return np.asarray(values[order[wanted.any(axis=1)]])


def _quantiles(ratios: Doubles, level: float) -> Doubles:
    """Each column's quantile. With few ratios, it is shrunk towards that of all the columns."""
    if np.isnan(ratios).all():
        return np.full(ratios.shape[1], np.inf)
    # Weibull's positions, k / (n + 1), are the chance that a new ratio is below the kth.
    pooled = np.nanquantile(ratios, level, method="weibull")
    counts = np.count_nonzero(~np.isnan(ratios), axis=0)
    own = np.full(len(counts), pooled)
    own[counts > 0] = np.nanquantile(ratios[:, counts > 0], level, axis=0, method="weibull")
    trust = np.minimum(counts * (1 - level) / 5, 1)
    return np.asarray(trust * own + (1 - trust) * pooled)
