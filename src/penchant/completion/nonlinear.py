"""Nonlinear relations between columns, by random Fourier features (Rahimi and Recht, 2007).

Each column is hidden in turn and filled by the linear model. The errors are then regressed on
features of the filled rows: random ones, which approximate a Gaussian process without keeping any
rows, a few bends in each column, and what a log-normal model would have filled. Cross-validation
chooses each column's penalty, so one with nothing to learn is left as it is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from penchant.completion.encoding import Encoder
from penchant.completion.factors import ColumnFactors
from penchant.completion.gaussian import Gaussian
from penchant.completion.lognormal import LogNormal
from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats
from penchant.kernels.ridge import LinearModel, fit_ridge

_FREQUENCIES = 96
_FREQUENCY = 0.7  # radians over a typical row's length; higher bends more, and needs more rows
_KNOTS = np.array([-0.7, 0, 0.7], np.float32)
# A feature's size is the prior standard deviation of its effect, beside the others'.
_RANDOM_SIZE, _BEND_SIZE, _SLOPE_SIZE, _LINK_SIZE = 0.4, 0.25, 0.5, 0.6
_LOGNORMAL_SIZE = 10
_TYPICAL_SQUARE = 1.2  # lower suits heavy tails, and higher normal ones
_MIN_VALUES, _MAX_VALUES = 50, 4000


@dataclass(frozen=True)
class NonlinearCorrection:
    """Corrections to the fills of an encoded table."""

    frequencies: Floats
    numeric: int
    """How many of the columns, which come first, hold numbers."""
    typical_share: float
    """The share of a row's cells that had values while fitting."""
    lognormal: LogNormal | None
    regressions: list[tuple[slice, LinearModel]]

    @classmethod
    def fit(cls, table: Doubles, encoder: Encoder, model: Gaussian | ColumnFactors) -> Self:
        """Learn the model's errors, from a table whose rows are in random order."""
        width, present = table.shape[1], ~np.isnan(table)
        # Always the same features, so that no fill depends on the seed through them.
        frequencies = np.random.default_rng(0).standard_normal((width, _FREQUENCIES), np.float32)
        frequencies *= _FREQUENCY * width**-0.5
        lognormal = LogNormal.fit(table, encoder.numeric) if isinstance(model, Gaussian) else None
        share = present.mean() * (width - 1) / width
        correction = cls(frequencies, encoder.numeric, share, lognormal, [])

        def regress(span: slice) -> tuple[slice, LinearModel]:
            rows = table[np.flatnonzero(present[:, span.start])[:_MAX_VALUES]]
            truth, rows[:, span] = rows[:, span].copy(), np.nan
            filled = model.filled(rows).astype(np.float32)
            # Rows far from the centre have far larger errors, which would decide the penalty.
            weights = 1 / np.maximum(np.mean(filled**2, axis=1), _TYPICAL_SQUARE)
            weights /= weights.mean()
            errors = (truth - filled[:, span]).astype(np.float32)
            features = correction._features(filled, correction._lognormal_fills(rows), span)
            return span, fit_ridge(features, errors, weights)

        spans = [span for span in encoder.spans if present[:, span][:, :1].sum() >= _MIN_VALUES]
        correction.regressions.extend(threads.each(regress, spans))
        return correction

    def corrected(self, filled: Doubles, table: Doubles) -> Doubles:
        """The table with its fills corrected; less so in rows emptier than those learned from."""
        result, single = filled.copy(), filled.astype(np.float32)
        blanks, others = np.isnan(table), self._lognormal_fills(table)
        trust = np.minimum(2 * np.mean(~blanks, axis=1) / max(self.typical_share, 1e-9), 1)

        def correct(regression: tuple[slice, LinearModel]) -> None:
            span, model = regression
            rows = np.flatnonzero(blanks[:, span.start])
            features = self._features(single[rows], None if others is None else others[rows], span)
            result[rows, span] += trust[rows, None] * model.predict(features)

        threads.each(correct, self.regressions)
        return result

    def _lognormal_fills(self, table: Doubles) -> Floats | None:
        return None if self.lognormal is None else self.lognormal.filled(table).astype(np.float32)

    def _features(self, filled: Floats, others: Floats | None, span: slice) -> Floats:
        phases, numbers = filled @ self.frequencies, filled[:, : self.numeric]
        return np.hstack([
            *(_RANDOM_SIZE * wave(phases) for wave in (np.cos, np.sin)),
            *(_BEND_SIZE * np.tanh(2 * (numbers - knot)) for knot in (-1, 0, 1)),
            *(_SLOPE_SIZE * np.maximum(sign * numbers, 0) for sign in (-1, 1)),
            *(_LINK_SIZE * np.abs(filled[:, span] - knot) for knot in _KNOTS),
            *([] if others is None else [_LOGNORMAL_SIZE * (others[:, span] - filled[:, span])]),
        ])  # fmt: skip
