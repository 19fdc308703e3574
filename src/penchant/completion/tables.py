"""Filling a table, and giving it back in the form that it came in."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Unpack

import numpy as np

from penchant import limits
from penchant.completion.containers import Extracted, extract
from penchant.completion.imputer import ImputerSettings
from penchant.completion.scaling import given_bounds
from penchant.data.ratings import Report, counted
from penchant.errors import InputError, OutputError, PenchantWarning, SettingError
from penchant.fitting.progress import progress_bar
from penchant.io.options import Blank, FileOptions, check_options
from penchant.io.output import PathLike, check_output
from penchant.kernels import threads as pool
from penchant.kernels.arrays import Doubles
from penchant.limits import real
from penchant.solvers.registry import Solver
from penchant.solvers.training import Progress

if TYPE_CHECKING:
    from penchant.io.grid import Grid

_COPIES = 8  # of the matrix, at the peak
_LARGEST = 1e300  # leaves room for a column's range


def complete(
    table: Any,
    *,
    solver: Solver | None = None,
    blank: Blank = None,
    bounds: Any = None,
    level: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | Progress | None = None,
    **options: Unpack[FileOptions],
) -> Any:
    """Fill the blanks in a table's numeric columns, which may be in different units.

    The result has the table's type, labels and order; a path gives a Polars frame. Observed cells,
    and columns of text or ids, are untouched. A column of integers that gets fills becomes floats.

    Args:
        table: An array, a list of rows, a dataframe, or a path.
        solver: The one solver to run. By default `Bayesian` does and, up to 63 columns, a second
            step learns the curved relations between them that factors miss.
        blank: Numbers or words that stand for no value, besides blanks and NaN.
        bounds: `(low, high)` for all fills, or `{column: (low, high)}`; None is an open end. By
            default a column's lowest or highest value is a bound if it occurs more than once.
        level: Gives `(filled, low, high)`, where this share of each column's true values lies
            between the last two. It takes up to five more fits.
        seed: As in `fit`, and so are `threads` and `progress`.
        options: For a path: `encoding`, `separator`, `decimal`, `skip`, `header` and `sheet`.
    """
    settings = ImputerSettings(solver, seed, threads, progress)
    check_options(options)
    if isinstance(table, str | os.PathLike) or hasattr(table, "read"):
        from penchant.io.grid import read_grid  # imports Polars, which arrays do without

        extracted = _of_grid(read_grid(table, blank=blank, **options))
    elif any(value is not None for value in options.values()):
        raise SettingError(f"{', '.join(options)} applies only to a file.")
    else:
        extracted = extract(table, blank)
    tables = tuple(map(extracted.rebuild, _fill(extracted, settings, blank, bounds, level)))
    return tables[0] if level is None else tables


def complete_file(
    source: Any,
    target: PathLike | IO[str],
    *,
    low: PathLike | None = None,
    high: PathLike | None = None,
    level: float | None = None,
    solver: Solver | None = None,
    blank: Blank = None,
    bounds: Any = None,
    escape: bool = True,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | Progress | None = None,
    **options: Unpack[FileOptions],
) -> Report:
    """Fill a file as `complete` does, and write it as it was written. Gives what was done.

    `target` is a path, whose extension picks the format, "-" or a text stream. `low` and `high`
    are paths for the ends of the intervals, at a `level` of 0.9 by default. Given only a level,
    they go beside the target: `filled.csv` gets `filled-low.csv` and `filled-high.csv`.
    """
    from penchant.io.grid import read_grid, write_grid

    settings = ImputerSettings(solver, seed, threads, progress)
    if level is not None and low is None and high is None:
        low, high = _beside(target, "low"), _beside(target, "high")
    elif level is None and (low or high):
        level = 0.9
    _check_outputs([target, low, high], source)
    grid = read_grid(source, blank=blank, **options)
    tables = _fill(_of_grid(grid), settings, blank, bounds, level)
    escaped = [
        write_grid(grid, filled, path, escape=escape)
        for path, filled in zip((target, low, high), tables, strict=False)
        if path is not None
    ]
    fills = int(np.isnan(grid.values).sum() - np.isnan(tables[0]).sum())
    lines = [*grid.report, f"Filled {counted(fills, 'cell')}."]
    for end, path in (("low", low), ("high", high)):
        if path is not None and level is not None:
            lines.append(f"Wrote the {end} ends of the {100 * level:g}% intervals to {path}.")
    if escaped[0]:
        cells = counted(escaped[0], "cell")
        lines.append(f"Put an apostrophe before {cells} that a spreadsheet would run as a formula.")
    return Report(lines)


def check_values(values: Doubles, names: Sequence[Any]) -> None:
    """Refuse a matrix that is empty, too large to fill, or holds infinity."""
    if not values.size:
        raise InputError("The table has no rows, or no columns.")
    limits.check_memory("Filling this table", _COPIES * values.nbytes, "Fill it in parts.")
    if (extreme := np.abs(values) > _LARGEST).any():
        row, column = divmod(int(extreme.argmax()), values.shape[1])
        raise InputError(
            f"The value in row {row} (counted from 0) of column {names[column]!r} is "
            f"{values[row, column]:g}. Use a number below {_LARGEST:g}, or NaN for none."
        )


def warn_of_empty(empty: np.ndarray, names: Sequence[Any], outcome: str, depth: int) -> None:
    """Say which columns could not be filled."""
    if empty.any():
        warnings.warn(
            f"Cannot fill {counted(int(empty.sum()), 'column')} with no value, such as "
            f"{names[int(empty.argmax())]!r}: the others share no one scale to borrow. {outcome}",
            PenchantWarning,
            stacklevel=depth + 1,
        )


def _fill(
    extracted: Extracted, settings: ImputerSettings, blank: Blank, bounds: Any, level: float | None
) -> list[Doubles]:
    """The filled matrix and, with a level, the low and the high ones."""
    values, ends = extracted.values, given_bounds(bounds, extracted.names)
    level = None if level is None else real("level", level, 1e-6, 1 - 1e-6)
    check_values(values, extracted.names)
    blanks = np.isnan(values)
    if not blanks.any():
        if blank is None and not values.all():
            raise InputError(
                "The table has zeros and no blank cell, so a zero could be a value or a blank. Say "
                "which: blank=0 (--blank 0), or blank=float('nan') (--blank nan) if zeros are "
                "values."
            )
        return [values] * (1 if level is None else 3)
    with pool.using(settings.threads), progress_bar(settings.progress) as report:
        settings = replace(settings, progress=report or False)
        imputer = settings.fit(values, ends)
        warn_of_empty(np.isnan(imputer.scaler.centre), extracted.names, "Its cells stay blank.", 3)
        filled = imputer.filled(values)
        if level is None:
            return [filled]
        with np.errstate(invalid="ignore"):
            margin = settings.conformal_quantiles(values, ends, level) * imputer.deviations(values)
    # A column that never varied has no uncertainty, unless a single value is all that it has.
    margin[:, imputer.scaler.scale == 0] = 0
    margin[:, (imputer.scaler.scale == 0) & (np.sum(~blanks, axis=0) < 2)] = np.inf
    sides = (imputer.scaler.clipped(filled + sign * margin) for sign in (-1, 1))
    return [filled, *(np.where(blanks, side, values) for side in sides)]


def _of_grid(grid: "Grid") -> Extracted:
    import polars as pl

    header = grid.header or [f"column_{at + 1}" for at in range(grid.cells.width)]
    distinct: dict[str, None] = {}
    for name in header:
        while name in distinct:  # a frame's names must differ
            name += "_"
        distinct[name] = None

    def rebuild(filled: Doubles) -> pl.DataFrame:
        columns = zip(map(str, grid.numeric), filled.T, strict=True)
        cells = grid.cells.with_columns(pl.Series(*column, nan_to_null=True) for column in columns)
        return cells.rename(dict(zip(cells.columns, distinct, strict=True)))

    return Extracted(grid.values, [header[at].strip() for at in grid.numeric], rebuild)


def _beside(target: PathLike | IO[str], word: str) -> Path:
    if not isinstance(target, str | os.PathLike) or target == "-":
        raise SettingError("Intervals make two more tables, so they need an output file (-o).")
    path = Path(target)
    extension = "".join(path.suffixes[-2:] if path.suffix == ".gz" else path.suffixes[-1:])
    return path.with_name(f"{path.name.removesuffix(extension)}-{word}{extension}")


def _check_outputs(targets: list[Any], source: Any) -> None:
    paths = [path for path in targets if isinstance(path, str | os.PathLike) and path != "-"]
    for path in paths:
        check_output(path, [source])
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise OutputError("The filled, low and high tables need a file each. Give three names.")
