"""The commands that measure models: evaluate and tune."""

from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import penchant
from penchant.cli.fit_options import Fitting, Settings, SolverName, as_options
from penchant.cli.fit_update import ModelOutput, check_model_output, save
from penchant.cli.input_files import File, Files, Length, RatingsReading
from penchant.cli.results import Output
from penchant.cli.terminal import note, show_table
from penchant.errors import ModelFileError, SettingError

if TYPE_CHECKING:
    from penchant.evaluation.results import Evaluation

By = Literal["random", "user", "time", "latest"]


@Parameter(name="*", group="Splitting")
@dataclass(frozen=True, kw_only=True)
class Splitting:
    """Which solvers to fit, and on what part of the ratings."""

    solver: tuple[Literal["default", SolverName], ...] = ()
    """A solver to fit. Repeat it to compare several."""
    test: Annotated[float | None, Parameter(metavar="SHARE")] = None
    """The share to hold out (0.2), or a number of ratings."""
    by: By | None = None
    """Hold out any ratings, some of each user's, the newest, or each user's newest."""
    folds: int | None = None
    """Cross-validate over this many folds, in place of one split."""


def evaluate(
    source: Annotated[str, Parameter(name="RATINGS|MODEL")],
    test_file: Annotated[str | None, Parameter(name="TEST")] = None,
    /,
    *,
    plot: File = None,
    n: Length = 10,
    relevant: Annotated[float | None, Parameter(metavar="VALUE")] = None,
    interval: Annotated[float, Parameter(metavar="LEVEL", show_default=True)] = 0.9,
    splitting: Splitting = Splitting(),
    settings: Settings = Settings(),
    fitting: Fitting = Fitting(),
    output: Output = Output(),
    reading: RatingsReading = RatingsReading(),
) -> None:
    """Score models beside simple baselines.

    Given ratings, it splits them, fits and scores. Given a model and test ratings, it scores.

    Args:
        source: Ratings, or a model file.
        test_file: Held-out ratings for the model.
        plot: Also draw the results: .png, .svg or .pdf.
        n: The length of the lists.
        relevant: The lowest test value that a list should hold.
        interval: The level of the intervals.
    """
    from penchant.io.output import check_output

    files = Files(reading, test_file or source, *fitting.paths)
    output.check(source, *files.paths)
    if plot is not None:
        from penchant import plots

        plots.check_path(plot)
        check_output(plot, [source, *files.paths])
        if plot == output.path:
            raise SettingError(f"--plot and -o both name {plot}. Give them two names.")
    rules: dict[str, Any] = {"n": n, "relevant": relevant, "level": interval}
    if test_file is None:
        _refuse_a_model_alone(source)
        result = _compared(source, files, splitting, settings, fitting, rules)
    else:
        _refuse_for_a_saved_model(splitting, settings, fitting)
        model = penchant.load(source)
        result = penchant.evaluate(model, files.ratings_for(model, test_file), **rules)
    if plot is not None:
        plots.save(result, plot, title=source)
    if output.is_table:
        names, *rows = result.cells()
        show_table(names, rows, text_columns=1)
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
    by: By = "random",
    n: Length = 10,
    json: bool = False,
    settings: Settings = Settings(),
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
        json: Write the settings as JSON.
    """
    from penchant.fitting.fit import kind_for

    chosen: Any = settings.solver(solver)
    files = Files(reading, ratings, *fitting.paths)
    if output is not None:
        check_model_output(output, *files.paths)
    data = files.ratings(ratings, kind_for(chosen))
    keywords = fitting.keywords(files)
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
    settings: Settings,
    fitting: Fitting,
    rules: dict[str, Any],
) -> "Evaluation":
    from penchant.fitting.fit import kind_for

    test, folds = splitting.test, splitting.folds
    if test is not None and folds is not None:
        raise SettingError("--test does not go with --folds. Give one of them.")
    names = splitting.solver or ("default",)
    solvers = [settings.solver(None if name == "default" else name) for name in names]
    data = files.ratings(path, "ratings" if "ratings" in map(kind_for, solvers) else None)
    keywords = rules | fitting.keywords(files)
    keywords["by"] = splitting.by or "random"
    if folds is not None:
        return penchant.cross_validate(data, solvers, folds=folds, **keywords)
    if test is not None:
        keywords["test"] = int(test) if test.is_integer() else test
    return penchant.compare(data, solvers, **keywords)


def _refuse_a_model_alone(path: str) -> None:
    with suppress(ModelFileError):
        if Path(path).is_file():  # a pipe can be read only once
            penchant.load(path)
            raise SettingError(f"{path} is a model. To score it: penchant evaluate MODEL TEST")


def _refuse_for_a_saved_model(*groups: Any) -> None:
    for group in groups:
        for field in fields(group):
            if getattr(group, field.name) != field.default:
                flag = field.name.replace("_", "-")
                raise SettingError(f"--{flag} does not apply to a saved model. Leave it out.")
