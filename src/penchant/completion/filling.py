"""The steps from a table's matrix to its fills, intervals or draws, with the checks on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from penchant import limits
from penchant.completion.containers import Extracted
from penchant.completion.draws import draw
from penchant.completion.imputer import FittedImputer, ImputerSettings
from penchant.completion.scaling import given_bounds
from penchant.data.report import counted
from penchant.errors import InputError, SettingError
from penchant.fitting.progress import progress_bar
from penchant.io.options import Blank
from penchant.kernels import threads
from penchant.kernels.arrays import Doubles
from penchant.limits import confidence_level, whole

_COPIES = 10  # of the matrix, at the peak
_LARGEST = 1e300  # leaves room for a column's range
_MAX_DRAWS = 10_000
_MAX_DRAWN_COLUMNS = 4096  # draws hold a full covariance matrix


@dataclass(frozen=True)
class FillRequest:
    """What is asked of `complete`, whose arguments these are."""

    settings: ImputerSettings
    blank: Blank
    bounds: Any
    level: float | None
    categories: bool
    draws: int | None

    def __post_init__(self) -> None:
        if not isinstance(self.categories, bool | np.bool_):
            raise SettingError(f"categories must be True or False; got {self.categories!r}.")
        if self.level is not None:
            confidence_level(self.level)
        if self.draws is not None:
            whole("draws", self.draws, 1, _MAX_DRAWS)
            if self.level is not None:
                raise SettingError("Ask for intervals or for draws, not for both at once.")

    def fill(self, table: Extracted) -> tuple[list[Doubles], list[str]]:
        """The draws, or the filled matrix and any low and high ones; and what to warn of."""
        values, numeric = table.values, len(table.names) - len(table.levels)
        bounds = given_bounds(self.bounds, table.names[:numeric])
        count = self.draws or (1 if self.level is None else 3)
        check_values(values, table.names, count)
        if not numeric and not self.categories:
            raise InputError(
                "No column of the table holds numbers. To fill its categories, give "
                "categories=True (--categories)."
            )
        wanted = np.isnan(values)
        wanted[:, numeric:] &= self.categories
        if not wanted.any():
            if self.blank is None and not values[:, :numeric].all():
                raise InputError(
                    "The table has zeros and no blank cell, so a zero could be a value or a blank. "
                    "Say which: blank=0 (--blank 0), or blank=float('nan') (--blank nan) if zeros "
                    "are values."
                )
            return [values] * count, []
        with threads.using(self.settings.threads), progress_bar(self.settings.progress) as report:
            settings = replace(self.settings, progress=report or False)
            imputer = settings.fit(values, bounds, table.levels)
            if self.draws is not None:
                tables = list(_draws(values, imputer, settings, self.draws))
            else:
                tables = [imputer.filled(values)]
            if self.level is not None and numeric:
                clean = values.copy()
                clean[:, :numeric][imputer.scaler.outliers(values)] = np.nan
                quantiles = settings.conformal_quantiles(clean, bounds, table.levels, self.level)
                tables += _interval_ends(values, tables[0], imputer, quantiles)
        tables += tables * (count - len(tables))  # categories alone have no intervals
        for filled in tables:
            np.copyto(filled, values, where=~wanted)
        return tables, list(cautions(values, table.names, imputer, "Its cells stay blank."))


def check_values(values: Doubles, names: Sequence[Any], results: int = 1) -> None:
    """Refuse a matrix that is empty, too large to fill, or holds infinity."""
    if not values.size:
        raise InputError("The table has no rows, or no columns.")
    needed = (_COPIES + 2 * (results - 1)) * values.nbytes
    limits.check_memory("Filling this table", needed, "Fill it in parts.")
    if (extreme := np.abs(values) > _LARGEST).any():
        row, column = divmod(int(extreme.argmax()), values.shape[1])
        raise InputError(
            f"The value in row {row} (counted from 0) of column {names[column]!r} is "
            f"{values[row, column]:g}. Use a number below {_LARGEST:g}, or NaN for none."
        )


def cautions(
    values: Doubles, names: Sequence[Any], imputer: FittedImputer, if_empty: str
) -> Iterator[str]:
    """Say which columns could not be filled, and which cells were left out of the fit."""
    if (empty := np.isnan(imputer.scaler.centre)).any():
        yield (
            f"Cannot fill {counted(int(empty.sum()), 'column')} with no value, such as "
            f"{names[int(empty.argmax())]!r}: the others share no one scale to borrow. {if_empty}"
        )
    if (off := imputer.scaler.outliers(values)).any():
        row, column = divmod(int(off.argmax()), off.shape[1])
        value = f"{values[row, column]:.15g}"
        yield (
            f"Kept, but did not learn from, {counted(int(off.sum()), 'value')} far off a column's "
            f"scale, such as {value} in row {row} (counted from 0) of column {names[column]!r}. "
            f"If it stands for no value, give blank={value} (--blank={value})."
        )


def _draws(
    values: Doubles, imputer: FittedImputer, settings: ImputerSettings, count: int
) -> Iterator[Doubles]:
    width = imputer.encoder.encoded(values[:0]).shape[1]
    limits.check_limit("The number of columns to draw", width, _MAX_DRAWN_COLUMNS)
    limits.check_memory("Drawing this table", 6 * 8 * len(values) * width, "Draw it in parts.")
    for number in range(count):
        yield draw(values, imputer, replace(settings, progress=False), number)
        if callable(settings.progress):
            settings.progress("Drawing", number + 1, count)


def _interval_ends(
    values: Doubles, filled: Doubles, imputer: FittedImputer, quantiles: Doubles
) -> list[Doubles]:
    scaler, numeric = imputer.scaler, len(quantiles)
    with np.errstate(invalid="ignore"):
        margin = quantiles * imputer.deviations(values)
    # A column that never varied has no uncertainty, unless a single value is all that it has.
    margin[:, scaler.scale == 0] = 0
    margin[:, (scaler.scale == 0) & (np.sum(~np.isnan(values[:, :numeric]), axis=0) < 2)] = np.inf
    numbers, categories = np.hsplit(filled, [numeric])
    return [np.hstack([scaler.clipped(numbers + sign * margin), categories]) for sign in (-1, 1)]
