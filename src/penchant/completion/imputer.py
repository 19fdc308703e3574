"""Learning a matrix's columns, and filling the blanks of any rows that have those columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from penchant import limits
from penchant.completion.encoding import Encoder
from penchant.completion.factors import NARROW, ColumnFactors
from penchant.completion.gaussian import MIN_SHARE, Gaussian, paired_rows
from penchant.completion.nonlinear import NonlinearCorrection
from penchant.completion.scaling import THIN, ColumnScaler
from penchant.errors import InputError, SettingError
from penchant.fitting.fit import check_solver
from penchant.kernels import threads as pool
from penchant.kernels.arrays import Doubles
from penchant.limits import whole
from penchant.solvers.implicit import ImplicitALS
from penchant.solvers.registry import Solver
from penchant.solvers.training import Progress

RowModel: TypeAlias = Gaussian | ColumnFactors

_ENOUGH_VALUES = 20_000  # of a column; more would change its model by less than a hundredth
_BATCH_CELLS = 1 << 21
_FOLDS = 5
_ENOUGH_HELD_OUT = 500  # cells of a column: its coverage is then right to about a point
_MAX_ENCODED = 256  # columns; past this, a full covariance costs more than factors do
_ROWS_PER_COLUMN = 3  # with fewer, factors estimate the covariance better


@dataclass(frozen=True)
class FittedImputer:
    """A model of a table's columns: its numbers, then its categories. It keeps none of the rows."""

    scaler: ColumnScaler
    encoder: Encoder
    model: RowModel | None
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
        """How uncertain each blank number is, in its column's units and up to a factor."""
        if self.model is None:
            return np.zeros((len(values), self.encoder.numeric))
        deviations = self.model.deviations(self.encoder.encoded(self.scaler.standardized(values)))
        return self.scaler.scale * deviations[:, : self.encoder.numeric]

    def decoded(self, table: Doubles, deviations: Doubles) -> Doubles:
        """Encoded rows as numbers in their own units, and each category's likeliest level."""
        numeric = self.encoder.numeric
        values = np.empty((len(table), len(self.encoder.spans)))
        values[:, :numeric] = self.scaler.restored(table[:, :numeric])
        for it in self.encoder.categories:
            values[:, it.column] = it.likeliest(table[:, it.span], deviations[:, it.span])
        return values

    def _predictions(self, values: Doubles) -> Doubles:
        table = self.encoder.encoded(self.scaler.standardized(values))
        if self.model is None:
            return self.decoded(np.zeros(table.shape), np.ones(table.shape))
        filled = self.model.filled(table)
        if self.nonlinear is not None:
            filled = self.nonlinear.corrected(filled, table)
        needs_deviations = np.isnan(values[:, self.encoder.numeric :]).any()
        deviations = self.model.deviations(table) if needs_deviations else np.ones(table.shape)
        return self.decoded(filled, deviations)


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

    def fit(self, values: Doubles, bounds: Doubles, levels: Sequence[int] = ()) -> FittedImputer:
        """Learn from a matrix with NaN for blanks. `bounds` is from `given_bounds`.

        Its last columns are categories, with these numbers of `levels`.
        """
        if np.isnan(values).all():
            raise InputError("Every cell of the table is blank, so there is nothing to fill from.")
        numeric = values.shape[1] - len(levels)
        scaler, rng = ColumnScaler.of(values[:, :numeric], bounds), np.random.default_rng(self.seed)
        with pool.using(self.threads):
            encoder, table = Encoder.fit(sample_rows(scaler.standardized(values), rng), levels)
            if np.isnan(table).all():
                return FittedImputer(scaler, encoder, None, None)
            # In more columns, a few hundred random features gain too little for their time.
            narrow = self.solver is None and numeric <= NARROW and table.shape[1] <= _MAX_ENCODED
            counts = np.sum(~np.isnan(table[:, :numeric]), axis=0)[scaler.scale > 0]
            tall = paired_rows(table) >= _ROWS_PER_COLUMN * table.shape[1]
            dense = np.all(counts >= max(THIN, MIN_SHARE * len(table)))
            model = self._model(table, bool(narrow and tall and dense), self.seed)
            nonlinear = NonlinearCorrection.fit(table, encoder, model) if narrow else None
            return FittedImputer(scaler, encoder, model, nonlinear)

    def refit(self, imputer: FittedImputer, table: Doubles, rng: np.random.Generator) -> RowModel:
        """A model of the same kind as the imputer's, fitted to other encoded rows."""
        return self._model(table, isinstance(imputer.model, Gaussian), int(rng.integers(2**63)))

    def conformal_quantiles(
        self, values: Doubles, bounds: Doubles, levels: Sequence[int], level: float
    ) -> Doubles:
        """For each numeric column, the `level` quantile of held-out errors, in `deviations`."""
        rng, numeric = np.random.default_rng([self.seed, 1]), values.shape[1] - len(levels)
        values = sample_rows(values, rng)
        numbers = values[:, :numeric]
        present = ~np.isnan(numbers)
        order = rng.permutation(numbers.size).reshape(numbers.shape)
        folds, ratios = np.where(present, order % _FOLDS, -1), np.full(numbers.shape, np.nan)
        needed = _FOLDS * _ENOUGH_HELD_OUT / max(1, np.median(present.sum(axis=0)))
        for fold in range(min(_FOLDS, math.ceil(needed))):
            rest, hidden = values.copy(), folds == fold
            rest[:, :numeric][hidden] = np.nan
            if hidden.any() and not np.isnan(rest[:, :numeric]).all():
                imputer = self.fit(rest, bounds, levels)
                deviations = imputer.deviations(rest)
                errors = np.abs(imputer.filled(rest)[:, :numeric] - numbers)
                np.divide(errors, deviations, out=ratios, where=hidden & (deviations > 0))
        return _quantiles(ratios, level)

    def _model(self, table: Doubles, full_covariance: bool, seed: int) -> RowModel:
        if full_covariance:
            return Gaussian.fit(table, self.progress if callable(self.progress) else None)
        return ColumnFactors.fit(table, self.solver, {"seed": seed, "progress": self.progress})


def sample_rows(values: Doubles, rng: np.random.Generator) -> Doubles:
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
