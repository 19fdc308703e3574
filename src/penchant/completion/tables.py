"""Filling a table, and giving it back in the form that it came in."""

import os
import warnings
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Unpack

import numpy as np

from penchant.completion.containers import Extracted, extract
from penchant.completion.filling import FillRequest
from penchant.completion.imputer import ImputerSettings
from penchant.data.report import Report, counted
from penchant.errors import OutputError, PenchantWarning, SettingError
from penchant.io.options import Blank, FileOptions, check_options
from penchant.io.output import PathLike, check_output
from penchant.kernels.arrays import Doubles
from penchant.solvers.registry import Solver
from penchant.solvers.training import Progress

if TYPE_CHECKING:
    from penchant.io.grid import Grid


def complete(
    table: Any,
    *,
    categories: bool = False,
    draws: int | None = None,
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

    Categories (repeated text, booleans and categorical types) inform the fills. The result has the
    table's type, labels and order; a path gives a Polars frame. Observed cells, ids and free text
    are untouched. A column of integers that gets fills becomes floats.

    Args:
        table: An array, a list of rows, a dataframe, or a path.
        categories: Also fill the blanks in categories, each with its likeliest label.
        draws: Gives a list of this many tables with random fills, for multiple imputation.
        solver: The one solver to run, in place of the default model of the columns.
        blank: Numbers or words that stand for no value, besides blanks and NaN.
        bounds: `(low, high)` for all fills, or `{column: (low, high)}`; None is an open end. By
            default a column's lowest or highest value is a bound if it occurs more than once.
        level: Gives `(filled, low, high)`, where this share of each column's true values lies
            between the last two. It takes up to five more fits.
        seed: As in `fit`, and so are `threads` and `progress`.
        options: For a path: `encoding`, `separator`, `decimal`, `skip`, `header` and `sheet`.
    """
    settings = ImputerSettings(solver, seed, threads, progress)
    request = FillRequest(settings, blank, bounds, level, categories, draws)
    check_options(options)
    if isinstance(table, str | os.PathLike) or hasattr(table, "read"):
        from penchant.io.grid import read_grid  # imports Polars, which arrays do without

        extracted = _of_grid(read_grid(table, blank=blank, **options))
    elif any(value is not None for value in options.values()):
        raise SettingError(f"{', '.join(options)} applies only to a file.")
    else:
        extracted = extract(table, blank)
    matrices, cautions = request.fill(extracted)
    for caution in cautions:
        warnings.warn(caution, PenchantWarning, stacklevel=2)
    tables = list(map(extracted.rebuild, matrices))
    return tables if draws is not None else tables[0] if level is None else tuple(tables)


def complete_file(
    source: Any,
    target: PathLike | IO[str],
    *,
    categories: bool = False,
    draws: int | None = None,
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
    they go beside the target: `filled.csv` gets `filled-low.csv` and `filled-high.csv`. Draws
    go to `filled-1.csv`, `filled-2.csv` and so on, in place of the target.
    """
    from penchant.io.grid import read_grid, write_grid

    if level is not None and low is None and high is None:
        low, high = _beside(target, "low"), _beside(target, "high")
    elif level is None and (low or high):
        level = 0.9
    settings = ImputerSettings(solver, seed, threads, progress)
    request = FillRequest(settings, blank, bounds, level, categories, draws)
    paths: list[Any] = [target, low, high]
    if draws is not None:
        paths = [_beside(target, str(number + 1)) for number in range(draws)]
    _check_outputs(paths, source)
    grid = read_grid(source, blank=blank, **options)
    tables, cautions = request.fill(_of_grid(grid))
    escaped = [
        write_grid(grid, filled, path, escape=escape)
        for path, filled in zip(paths, tables, strict=False)
        if path is not None
    ]
    fills = int(np.isnan(grid.values).sum() - np.isnan(tables[0]).sum())
    lines = [*grid.report, *cautions, f"Filled {counted(fills, 'cell')}."]
    if left := int(np.isnan(tables[0][:, len(grid.numeric) :]).sum()):
        lines.append(
            f"Left {counted(left, 'blank')} in the categories. To fill those too, give "
            "categories=True (--categories)."
        )
    if draws is not None:
        names = " to ".join(dict.fromkeys(map(str, (paths[0], paths[-1]))))
        lines.append(f"Wrote {counted(draws, 'draw')}: {names}.")
    for end, path in (("low", low), ("high", high)):
        if path is not None and level is not None:
            lines.append(f"Wrote the {end} ends of the {100 * level:g}% intervals to {path}.")
    if escaped[0]:
        cells = counted(escaped[0], "cell")
        lines.append(f"Put an apostrophe before {cells} that a spreadsheet would run as a formula.")
    return Report(lines)


def _of_grid(grid: "Grid") -> Extracted:
    import polars as pl

    from penchant.io.grid import filled_categories

    header = grid.header or [f"column_{at + 1}" for at in range(grid.cells.width)]
    distinct: dict[str, None] = {}
    for name in header:
        while name in distinct:  # a frame's names must differ
            name += "_"
        distinct[name] = None

    def rebuild(filled: Doubles) -> pl.DataFrame:
        columns = zip(map(str, grid.numeric), filled.T, strict=False)
        cells = grid.cells.with_columns(pl.Series(*column, nan_to_null=True) for column in columns)
        cells = cells.with_columns(filled_categories(grid, filled))
        return cells.rename(dict(zip(cells.columns, distinct, strict=True)))

    names = [header[at].strip() for at in (*grid.numeric, *grid.categories)]
    levels = [len(category.levels.labels) for category in grid.categories.values()]
    return Extracted(grid.values, names, rebuild, levels)


def _beside(target: PathLike | IO[str], word: str) -> Path:
    if not isinstance(target, str | os.PathLike) or target == "-":
        raise SettingError("Intervals and draws make several tables, so give an output file (-o).")
    path = Path(target)
    extension = "".join(path.suffixes[-2:] if path.suffix == ".gz" else path.suffixes[-1:])
    return path.with_name(f"{path.name.removesuffix(extension)}-{word}{extension}")


def _check_outputs(targets: list[Any], source: Any) -> None:
    paths = [path for path in targets if isinstance(path, str | os.PathLike) and path != "-"]
    for path in paths:
        check_output(path, [source])
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise OutputError("The filled, low and high tables need a file each. Give three names.")
