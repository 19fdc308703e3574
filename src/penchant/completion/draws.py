"""Proper multiple imputation (Rubin, 1987): random fills that carry all of the uncertainty.

Each draw refits the model to a bootstrap sample of the rows, which gives the uncertainty of its
parameters, as in Amelia (Honaker and King, 2010). The blanks are drawn from that normal model, and
then redrawn column by column from donors: sampled rows with a similar prediction. A category, or a
number with few distinct values, takes the donor's value (predictive mean matching). Any other takes
the donor's residual (local residual draws). See Morris, White and Royston (2014).
"""

import numpy as np

from penchant.completion.imputer import FittedImputer, ImputerSettings, sample_rows
from penchant.kernels.arrays import Doubles, Offsets

_SWEEPS = 3
_DONORS = 10
_MAX_DONORS = 20_000
_FEW_LEVELS = 20
_MIN_RESIDUALS = 20  # fewer say less about the noise than the model does


def draw(
    values: Doubles, imputer: FittedImputer, settings: ImputerSettings, number: int
) -> Doubles:
    """One imputation of the matrix that `imputer` was fitted to."""
    if imputer.model is None:
        return imputer.filled(values)
    rng, numeric = np.random.default_rng([settings.seed, 2, number]), imputer.encoder.numeric
    standardized = imputer.scaler.standardized(values)
    resampled = rng.integers(len(values), size=len(values))
    table = imputer.encoder.encoded(standardized)
    training = sample_rows(table[resampled], rng)
    model = imputer.model if np.isnan(training).all() else settings.refit(imputer, training, rng)
    normal, blanks = model.as_gaussian(), np.isnan(table)
    # Matheron's rule: an unconditional draw, moved by the conditional mean of its misfit.
    noise = rng.standard_normal(table.shape) @ np.linalg.cholesky(normal.covariance).T
    table = np.where(blanks, model.filled(table - noise) + noise, table)
    result = imputer.decoded(table, np.ones(table.shape))
    columns = [*range(numeric), *(category.column for category in imputer.encoder.categories)]
    discrete = [at >= numeric or _has_few_values(values[:, at]) for at in columns]
    for _ in range(_SWEEPS):
        for column, span, is_discrete in zip(columns, imputer.encoder.spans, discrete, strict=True):
            missing = np.isnan(standardized[:, column])
            rows, pool = np.flatnonzero(missing), resampled[~missing[resampled]][:_MAX_DONORS]
            if not len(rows) or len(pool) < (1 if is_discrete else _MIN_RESIDUALS):
                continue
            slopes = normal.precision[:, span] @ np.linalg.inv(normal.precision[span, span])
            residuals = table @ slopes - normal.mean @ slopes
            means = table[:, span] - residuals
            donors = pool[_matches(means[pool], means[rows], rng)]
            if is_discrete:
                table[rows, span], result[rows, column] = (
                    table[donors, span],
                    values[donors, column],
                )
            else:
                table[rows, span] = means[rows] + residuals[donors]
    numbers = imputer.scaler.restored(table[:, :numeric])
    for column in range(numeric):
        known = values[~np.isnan(standardized[:, column]), column]
        if discrete[column] and len(known):
            numbers[:, column] = _nearest(np.unique(known), numbers[:, column])
        elif len(known) and np.all(known % 1 == 0):
            numbers[:, column] = numbers[:, column].round()
    result[:, :numeric] = imputer.scaler.clipped(numbers)
    return np.where(np.isnan(values), result, values)


def _has_few_values(cells: Doubles) -> bool:
    known = cells[~np.isnan(cells)]
    levels = np.unique(known)
    if not 0 < len(levels) <= _FEW_LEVELS:
        return False
    return len(known) >= 2 * len(levels) or bool(np.all(levels % 1 == 0) and np.ptp(levels) <= 10)


def _nearest(levels: Doubles, numbers: Doubles) -> Doubles:
    return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, numbers)]


def _matches(donors: Doubles, recipients: Doubles, rng: np.random.Generator) -> Offsets:
    """For each recipient, the index of one of the nearest donors."""
    from scipy.spatial import KDTree

    # One more coordinate, tiny and random, lets all the donors that tie take turns.
    donors, recipients = (
        np.column_stack([side, 1e-6 * rng.random(len(side))]) for side in (donors, recipients)
    )
    count = int(np.clip(len(donors) // 4, 1, _DONORS))
    nearest = KDTree(donors).query(recipients, list(range(1, count + 1)))[1]
    return np.asarray(nearest)[
        np.arange(len(recipients)), rng.integers(count, size=len(recipients))
    ]
