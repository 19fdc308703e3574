"""The commands that measure models: evaluate and tune."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import penchant
from penchant.cli.fit_options import (
    By,
    Fitting,
    SolverName,
    SolverOptions,
    as_options,
    read_event_weights,
)
from penchant.cli.fit_update import ModelOutput, check_model_output, save
from penchant.cli.input_files import File, Files, Length, RatingsReading
from penchant.cli.query_options import Repeats, repeats_of
from penchant.cli.results import Output
from penchant.cli.terminal import note, show_table
from penchant.errors import ModelFileError, SettingError
from penchant.io.uris import redacted

if TYPE_CHECKING:
    from penchant.evaluation.results import Evaluation

_COLUMN_GAP = 3


@Parameter(name="*", group="Splitting")
@dataclass(frozen=True, kw_only=True)
class Splitting:
    """Which solvers to fit, and on what part of the ratings."""

    solver: tuple[Literal["default", SolverName], ...] = ()
    """A solver to fit. Repeat it to compare several."""
    test: Annotated[str | None, Parameter(metavar="SHARE|DATE|FILE")] = None
    """The share to hold out (0.2), a number of rows, the date on which the test part begins, or a
    file of held-out rows."""
    by: By | None = None
    """Hold out any ratings, some of each user's, the newest, or each user's newest. By default
    counts with times are split by time, counts with an order by latest, and the rest at random."""
    folds: int | None = None
    """Cross-validate over this many folds, in place of one split."""


def evaluate(
    source: Annotated[str, Parameter(name="RATINGS|MODEL|LISTS")],
    test_file: Annotated[str | None, Parameter(name="TEST")] = None,
    /,
    *,
    train: File = None,
    plot: File = None,
    per_user: bool = False,
    n: Annotated[tuple[int, ...], Parameter(name="-n", consume_multiple=False)] = (10,),
    repeats: Repeats = "false",
    relevant: Annotated[float | None, Parameter(metavar="VALUE")] = None,
    interval: Annotated[float, Parameter(metavar="LEVEL", show_default=True)] = 0.9,
    splitting: Splitting = Splitting(),
    settings: SolverOptions = SolverOptions(),
    fitting: Fitting = Fitting(),
    output: Output = Output(),
    reading: RatingsReading = RatingsReading(),
) -> None:
    """Score models beside simple baselines.

    Given ratings, it splits them, fits and scores. Given a model and test ratings, it scores.
    Given another tool's lists, test ratings and --train, it scores those by the same rules.

    Args:
        source: Ratings, a model file, or lists: a table of user and item, best first.
        test_file: Held-out ratings for the model or the lists.
        train: The ratings that the lists were made from.
        plot: Also draw the results: .png, .svg or .pdf.
        per_user: Write each user's figures, in place of the table.
        n: The length of the lists (10). Repeat it for several.
        repeats: Alone, counts a user's training items like any other; "only" counts nothing else.
        relevant: The lowest test value that a list should hold.
        interval: The level of the intervals.
    """
    from penchant.evaluation.splits import is_data
    from penchant.io.output import check_output

    if train is not None and test_file is None:
        raise SettingError("--train goes with lists: penchant evaluate LISTS TEST --train TRAIN")
    held_out = splitting.test if is_data(splitting.test) else None
    files = Files(reading, test_file or source, train, train and source, held_out, *fitting.paths)
    output = output.checked(source, *files.paths)
    if plot is not None:
        from penchant import plots

        plots.check_path(plot)
        check_output(plot, [source, *files.paths])
        if plot == output.path:
            raise SettingError(f"--plot and -o both name {plot}. Give them two names.")
    rules: dict[str, Any] = {"n": n, "relevant": relevant, "level": interval}
    rules["repeats"] = repeats_of(repeats)
    if test_file is None:
        _refuse_a_model_alone(source)
        result = _compared(source, files, splitting, settings, fitting, rules)
    elif train is not None:
        _refuse_fit_options("lists", splitting, settings, replace(fitting, event_weights=()))
        rules["event_weights"] = read_event_weights(fitting.event_weights)
        lists, seen = files.lists(source), files.ratings(train)
        result = penchant.evaluate(lists, files.ratings(test_file, seen.kind), train=seen, **rules)
    else:
        try:
            model = penchant.load(source)
        except ModelFileError as error:
            error.add_note(
                "If it holds lists, give the data that they were made from: --train. If it holds "
                f"ratings to fit, give the held-out ones as --test {redacted(test_file)}."
            )
            raise
        _refuse_fit_options("a saved model", splitting, settings, fitting)
        result = penchant.evaluate(model, files.ratings_for(model, test_file), **rules)
    if plot is not None:
        plots.save(result, plot, title=Path(redacted(source)).name)
    if per_user:
        output.write(result.per_user())
    elif output.is_table:
        _show(result.cells())
    else:
        output.write(result.to_frame())
    note(*result.notes)


def tune(
    ratings: str,
    /,
    *,
    solver: SolverName,
    output: Annotated[str | None, ModelOutput] = None,
    trials: int | None = None,
    seconds: float | None = None,
    by: By | None = None,
    n: Length = 10,
    repeats: Repeats = "false",
    json: bool = False,
    settings: SolverOptions = SolverOptions(),
    fitting: Fitting = Fitting(),
    reading: RatingsReading = RatingsReading(),
) -> None:
    """Search for a solver's best settings.

    Those that are given stay as they are.

    Args:
        ratings: The training ratings. Trials are scored on a hold-out of them.
        solver: The solver to tune.
        output: Write the model, refitted on all the ratings, to this file.
        trials: The most fits to try: 30, unless --seconds is given.
        seconds: When to stop searching.
        by: How the hold-out is chosen, as in evaluate.
        n: The length of the lists on which implicit is scored.
        repeats: Whether a user's own items count in those lists, as in evaluate.
        json: Write the settings as JSON.
    """
    from penchant.fitting.fit import kind_for

    chosen: Any = settings.solver(solver)
    files = Files(reading, ratings, *fitting.paths)
    if output is not None:
        check_model_output(output, *files.paths)
    data = files.ratings(ratings, kind_for(chosen))
    keywords: dict[str, Any] = {"repeats": repeats_of(repeats), **fitting.keywords(files)}
    best = penchant.tune(data, chosen, trials=trials, seconds=seconds, by=by, n=n, **keywords)
    note(f"The best of {len(best.trials):,} tried:", f"  {as_options(best.settings)}")
    if output is not None:
        save(best.model, output)
    scores = {best.metric: best.score, f"untuned_{best.metric}": best.default_score}
    Output(json=json).write_record({"solver": solver, **vars(best.settings), **scores})


def _compared(
    path: str,
    files: Files,
    splitting: Splitting,
    settings: SolverOptions,
    fitting: Fitting,
    rules: dict[str, Any],
) -> "Evaluation":
    from penchant.evaluation.splits import is_data
    from penchant.evaluation.workflows import kind_for_all

    test, folds = splitting.test, splitting.folds
    if test is not None and folds is not None:
        raise SettingError("--test does not go with --folds. Give one of them.")
    names = splitting.solver or ("default",)
    solvers = [settings.solver(None if name == "default" else name) for name in names]
    data = files.ratings(path, kind_for_all(solvers))
    keywords = rules | fitting.keywords(files)
    keywords["by"] = splitting.by
    if folds is not None:
        return penchant.cross_validate(data, solvers, folds=folds, **keywords)
    if test is not None and is_data(test):
        keywords["test"] = files.ratings(test, data.kind)
    elif test is not None:
        keywords["test"] = test
        with suppress(ValueError):  # what is not a number may be a date
            keywords["test"] = int(float(test)) if float(test).is_integer() else float(test)
    return penchant.compare(data, solvers, **keywords)


def _show(cells: list[list[str]]) -> None:
    """Print the table, or several that fit the terminal and each repeat the first model."""
    from rich.console import Console

    widths = [max(map(len, column)) + _COLUMN_GAP for column in zip(*cells, strict=True)]
    room, tables = Console().width + _COLUMN_GAP, [[0, 1]]
    for at in range(2, len(widths)):
        if len(tables[-1]) > 2 and sum(widths[column] for column in (*tables[-1], at)) > room:
            tables.append([0, 1])
        tables[-1].append(at)
    for columns in tables:
        is_first = columns is tables[0]
        names, *rows = (
            [line[at] for at in columns]
            for line in cells
            if line is cells[0]
            or any(line[at] for at in columns[2:])
            or (is_first and not any(line[2:]))
        )
        show_table(names, rows, text_columns=1)
        print()


def _refuse_a_model_alone(path: str) -> None:
    with suppress(ModelFileError):
        if Path(path).is_file():  # a pipe can be read only once
            penchant.load(path)
            raise SettingError(f"{path} is a model. To score it: penchant evaluate MODEL TEST")


def _refuse_fit_options(scored: str, *groups: Any) -> None:
    for group in groups:
        for field in fields(group):
            if getattr(group, field.name) != field.default:
                flag = field.name.replace("_", "-")
                raise SettingError(f"--{flag} does not apply to {scored}. Leave it out.")
