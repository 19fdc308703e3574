"""Scoring a model or another tool's lists, and fitting solvers on splits in order to score them."""

import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from penchant.data.events import Kind
from penchant.data.ratings import By, Ratings
from penchant.data.splits import default_by
from penchant.errors import PenchantError, PenchantWarning, SettingError
from penchant.evaluation import splits
from penchant.evaluation.baselines import baselines
from penchant.evaluation.heldout import HeldOut, Options
from penchant.evaluation.methods import FittedModel, GivenLists, Method, Task
from penchant.evaluation.metrics import Metrics
from penchant.evaluation.results import Evaluation
from penchant.evaluation.scores import Scores
from penchant.evaluation.training import TrainingData
from penchant.fitting.fit import check_solver, fit, kind_for
from penchant.io.reading import read
from penchant.model.attributes import state_of
from penchant.model.lists import Repeats
from penchant.model.model import Model
from penchant.solvers.registry import Solver

Solvers: TypeAlias = Solver | Sequence[Solver | None] | Mapping[str, Solver | None] | None

_WARM_UP_ROWS = 2000


def evaluate(
    model: Any,
    test: Any,
    *,
    train: Any = None,
    n: int | Sequence[int] = 10,
    repeats: Repeats = False,
    relevant: float | None = None,
    level: float = 0.9,
    event_weights: Mapping[str, float] | None = None,
) -> Evaluation:
    """Score a model, or any tool's lists, on held-out rows and beside simple baselines.

    Rows with an unseen user or item are scored too. Rows that the model was trained on are left
    out, with a warning.

    Args:
        model: A fitted model. Or lists, each user's best first: a frame or file of user and item,
            or `{user: [item, ...]}`.
        test: Anything that `read` takes.
        train: With lists, the data that they were made from.
        n: The length of the lists, or several lengths.
        repeats: False leaves a user's training items out of the lists and of the test rows. True
            counts them like any other, and "only" counts nothing else.
        relevant: The lowest test value that a list should hold. By default, any count, and for
            ratings the value at which the top third of the training ratings begins.
        level: The confidence level of the prediction intervals.
        event_weights: With lists, as in `fit`. Only the heaviest type of event is relevant.
    """
    options = Options.checked(n, repeats, relevant, level)
    if isinstance(model, Model) == (train is not None):
        raise SettingError(
            "evaluate takes a fitted Model with no train=, or another tool's lists with the train= "
            f"that they were made from; got a {type(model).__name__}"
            f"{' alone' if train is None else ' and train='}. To score a solver, use compare."
        )
    if isinstance(model, Model):
        if event_weights is not None:
            raise SettingError("A model keeps the event_weights of its fit. Leave them out here.")
        scored: Method = FittedModel(
            task_for(model, read(test, kind=model.kind), options), "model", model
        )
    else:
        from penchant.io.ranked_lists import read_lists

        lists, train = read_lists(model), read(train)
        held_out = HeldOut(
            TrainingData.of_data(train, event_weights), read(test, kind=train.kind), options
        )
        scored = GivenLists(Task(held_out), lists.users, lists.items)
    if problem := scored.test.problem():
        warnings.warn(problem, PenchantWarning, stacklevel=2)
    return _beside_baselines([Scores([Metrics(scored)])], scored.task)


def compare(
    data: Any,
    solvers: Solvers = None,
    *,
    test: Any = 0.2,
    by: By | None = None,
    seed: int = 0,
    n: int | Sequence[int] = 10,
    repeats: Repeats = False,
    relevant: float | None = None,
    level: float = 0.9,
    **fit_options: Any,
) -> Evaluation:
    """Split the data once, fit each solver, and score them all in one table with their fit times.

    `solvers` is one, a list or `{name: solver}`, where None is the default fit. `test`, `by` and
    `seed` are as in `split`, but counts are by default split by "time" if they have a clock and by
    "latest" if they have an order. `test` may also be held-out data: then all of `data` is trained
    on. `n`, `repeats`, `relevant` and `level` are as in `evaluate`, and the rest goes to `fit`.
    """
    named, options = _named(solvers), Options.checked(n, repeats, relevant, level)
    fit_options |= {"seed": seed}
    if splits.is_data(test):
        train = _read_for(data, named)
        test = read(test, kind=train.kind)
        return _fit_and_score(named, train, test, options, fit_options | {"by": by})
    is_dated, ratings = splits.first_moment(test) is not None, _read_for(data, named)
    by = by or ("time" if is_dated else split_for(ratings, named.values()))
    parts = splits.split(ratings, test, by=by, seed=seed)
    return _fit_and_score(named, *parts, options, fit_options)


def cross_validate(
    data: Any,
    solver: Solvers = None,
    *,
    folds: int = 5,
    by: By | None = None,
    seed: int = 0,
    n: int | Sequence[int] = 10,
    repeats: Repeats = False,
    relevant: float | None = None,
    level: float = 0.9,
    **fit_options: Any,
) -> Evaluation:
    """As `compare`, but averaged over several folds. The result's `folds` has each of them.

    By "random" or "user", every pair is tested once. By "time" or "latest", each period is
    tested after training on those before it.
    """
    named, options = _named(solver), Options.checked(n, repeats, relevant, level)
    ratings, results = _read_for(data, named), []
    for parts in splits.folds(
        ratings, folds, by=by or split_for(ratings, named.values()), seed=seed
    ):
        results.append(_fit_and_score(named, *parts, options, fit_options | {"seed": seed}))
        options = options._replace(relevant=results[0].relevant)  # one rule for all the folds
    return Evaluation.averaged(results)


def task_for(model: Model, test: Ratings, options: Options) -> Task:
    """A test set by a model's indices."""
    return Task(HeldOut(TrainingData.of_model(state_of(model)), test, options))


def kind_for_all(solvers: Iterable[Solver | None], data: Any = None) -> Kind | None:
    """How to read data for several solvers, so that each is fitted as it would be alone."""
    return "ratings" if all(kind_for(it, data) == "ratings" for it in solvers) else None


def split_for(ratings: Ratings, solvers: Iterable[Solver | None]) -> By:
    """The default split: in time for counts that have times, and otherwise at random."""
    if ratings.kind == "ratings" or any(kind_for(it, ratings) == "ratings" for it in solvers):
        return "random"
    if ratings.time_problem:  # a random split would flatter, and nobody asked for one
        ratings.required_times()
    return default_by(ratings.events)


def _named(solvers: Solvers) -> dict[str, Solver | None]:
    listed: list[Any] = list(solvers) if isinstance(solvers, list | tuple) else [solvers]
    named = {repr(it).removesuffix("()") if it else "default": it for it in listed}
    if isinstance(solvers, Mapping):
        named = {str(name): solver for name, solver in solvers.items()}
    for solver in named.values():
        check_solver(solver)
    return named or {"default": None}


def _read_for(data: Any, solvers: dict[str, Solver | None]) -> Ratings:
    return read(data, kind=kind_for_all(solvers.values(), data))


def _fit_and_score(
    solvers: dict[str, Solver | None],
    train: Ratings,
    test: Ratings,
    options: Options,
    fit_options: dict[str, Any],
) -> Evaluation:
    models, seconds = {}, {}
    for name, solver in solvers.items():
        _warm_up(train, solver)
        began = time.perf_counter()
        models[name] = fit(train, solver, **fit_options)
        seconds[name] = time.perf_counter() - began
    # One model's history decides what is seen and relevant for all that share its ids.
    reference = max(models.values(), key=lambda model: model.predicts)
    test = read(test, kind="ratings" if reference.predicts else None)
    shared, rows = task_for(reference, test, options), []
    for name, model in models.items():
        task = shared
        if state_of(model).vocabularies != state_of(reference).vocabularies:
            task = task_for(model, test, options._replace(relevant=shared.test.relevant))
        rows.append(Scores([Metrics(FittedModel(task, name, model))], seconds[name]))
    return _beside_baselines(rows, shared, train.by)


def _beside_baselines(rows: list[Scores], task: Task, by: By | None = None) -> Evaluation:
    predicts = task.test.data.kind == "ratings" and isinstance(
        rows[0].metrics[0].method, FittedModel
    )
    return Evaluation(rows, [Scores([Metrics(it)]) for it in baselines(task, predicts)], by)


def _warm_up(train: Ratings, solver: Solver | None) -> None:
    """Load a solver's kernels on a few rows, so that the first fit's time is like the others'."""
    if solver is not None:
        few = train.where(np.arange(len(train.events)) < _WARM_UP_ROWS)
        with warnings.catch_warnings(action="ignore"), suppress(PenchantError):
            fit(few, replace(solver, epochs=1), progress=False)
