"""The command that fills in a table."""

import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from penchant.cli.fit_options import Running, SolverName, SolverOptions
from penchant.cli.input_files import File, Format
from penchant.cli.results import Output
from penchant.cli.terminal import note
from penchant.errors import SettingError


def complete(
    table: str,
    /,
    *,
    categories: bool = False,
    draws: Annotated[int | None, Parameter(metavar="M")] = None,
    interval: Annotated[float | None, Parameter(metavar="LEVEL")] = None,
    low: File = None,
    high: File = None,
    solver: SolverName | None = None,
    settings: SolverOptions = SolverOptions(),
    running: Running = Running(),
    output: Output = Output(),
    reading: Format = Format(),
) -> None:
    """Fill the blank cells of a table.

    Args:
        table: A table with blanks. Its other cells come back as they were.
        categories: Also fill the columns of repeated text or booleans.
        draws: Write this many random imputations, to NAME-1, NAME-2 and so on.
        interval: Also write the ends of intervals at this level, to NAME-low and NAME-high.
        low: Write the low ends to this file.
        high: Write the high ends to this file.
        solver: The solver to run.
    """
    import polars as pl

    from penchant.completion.tables import complete_file

    output = output.checked(table)
    if interval is not None and not (output.path or low or high):
        raise SettingError("The intervals need files of their own. Give -o, or --low and --high.")
    if draws is not None and not output.path:
        raise SettingError("The draws need a file each. Give -o, such as -o draw.csv.")
    fill: Callable[..., Iterable[str]] = partial(
        complete_file,
        categories=categories,
        draws=draws,
        low=low,
        high=high,
        level=interval,
        solver=settings.solver(solver),
        escape=not output.no_escape,
        **vars(running),
        **reading.keywords(),
    )
    if output.path or not (output.is_table or output.json):
        note(*fill(table, output.path or "-"))
        return
    with tempfile.TemporaryDirectory() as folder:
        filled = Path(folder, "filled.parquet")
        note(*fill(table, filled))
        output.write(pl.read_parquet(filled))
