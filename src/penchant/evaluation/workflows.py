"""Scoring a fitted model, and fitting solvers on splits in order to score them."""

import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from penchant import limits
from penchant.data.events import Kind
from penchant.data.ratings import By, Ratings
from penchant.errors import PenchantError, PenchantWarning, SettingError
from penchant.evaluation import splits
from penchant.evaluation.baselines import baselines
from penchant.evaluation.heldout import HeldOut
from penchant.evaluation.results import Evaluation, Fold
from penchant.evaluation.scores import FoldScores, Method
from penchant.fitting.fit import check_solver, fit, kind_for
from penchant.io.reading import read
from penchant.limits import real, whole
from penchant.model.attributes import state_of
from penchant.model.lists import Lists
from penchant.model.model import Model
from penchant.model.predictor import Pairs, Predictor
from penchant.solvers.registry import Solver

Solvers: TypeAlias = Solver | Sequence[Solver | None] | None

_WARM_UP_ROWS = 2000


class Options(NamedTuple):
    """The settings of an evaluation."""

    n: int = 10
    relevant: float | None = None
    level: float = 0.9

    def checked(self) -> Self:
        """The same options, or an error for one that is out of range."""
        return type(self)(
            whole("n", self.n, 1, limits.LIST_LENGTH),
            None if self.relevant is None else real("relevant", self.relevant, -np.inf, 1e38),
            real("level", self.level, 1e-6, 1 - 1e-6),
        )


def evaluate(
    model: Model, test: Any, *, n: int = 10, relevant: float | None = None, level: float = 0.9
) -> Evaluation:
    """Score a model on held-out rows, beside the global mean, biases alone and most popular.

    Rows with an unseen user or item are scored like the rest. Rows that the model was trained on
    are left out, with a warning.

    Args:
        model: A fitted model.
        test: Anything that `read` takes.
        n: The length of the lists, which are drawn from all items but the user's own.
        relevant: The lowest test value that a list should hold. By default, any count, and for
            ratings the value at which the top third of the training ratings begins.
        level: The confidence level of the prediction intervals.
    """
    if not isinstance(model, Model):
        raise SettingError(
            f"evaluate takes a fitted Model first, not a {type(model).__name__}. Fit or load one, "
            "or use cross_validate."
        )
    rules = Options(n, relevant, level).checked()
    row = measure("model", model, read(test, kind=model.kind), model.kind, rules)
    if problem := row.test.problem():
        warnings.warn(problem, PenchantWarning, stacklevel=2)
    return Fold([row, *baselines(row.test)], level, [model])


def compare(
    data: Any,
    solvers: Solvers = None,
    *,
    test: float = 0.2,
    by: By = "random",
    seed: int = 0,
    n: int = 10,
    relevant: float | None = None,
    level: float = 0.9,
    **fit_options: Any,
) -> Evaluation:
    """Split the data once, fit each solver, and score them all in one table with their fit times.

    `solvers` is one or a list, where None is the default fit. `test`, `by` and `seed` are as in
    `split`; `n`, `relevant` and `level` as in `evaluate`; and the rest goes to `fit`.
    """
    named, rules = _named(solvers), Options(n, relevant, level).checked()
    parts = splits.split(_read_for(data, named), test, by=by, seed=seed)
    return _fit_and_score(named, *parts, rules, fit_options | {"seed": seed})


def cross_validate(
    data: Any,
    solver: Solvers = None,
    *,
    folds: int = 5,
    by: By = "random",
    seed: int = 0,
    n: int = 10,
    relevant: float | None = None,
    level: float = 0.9,
    **fit_options: Any,
) -> Evaluation:
    """As `compare`, but averaged over several folds. The result's `folds` has each of them.

    By "random" or "user", every rating is tested once. By "time" or "latest", each period is
    tested after training on those before it.
    """
    named, rules = _named(solver), Options(n, relevant, level).checked()
    results = []
    for parts in splits.folds(_read_for(data, named), folds, by=by, seed=seed):
        results.append(_fit_and_score(named, *parts, rules, fit_options | {"seed": seed}))
        rules = rules._replace(relevant=results[0].relevant)  # one rule for all the folds
    return Evaluation.averaged(results)


def measure(name: str, model: Model, test: Ratings, kind: Kind, rules: Options) -> FoldScores:
    """The scores of one model, none of them computed yet."""
    state = state_of(model)
    rows, lists = HeldOut(state, test, kind, rules.n, rules.relevant), Lists(state)
    method = Method(
        name, lists=lambda users: (found for found, _ in lists.for_users(users, rules.n, None))
    )
    if model.predicts:
        predictor, pairs = Predictor(state), Pairs(rows.users, rows.items)
        method = method._replace(predictions=lambda: predictor.predict(pairs))
        if state.history is not None:
            method = method._replace(intervals=lambda at: predictor.interval(pairs, at))
    return FoldScores(method, rows, rules.level)


def _named(solvers: Solvers) -> dict[str, Solver | None]:
    listed: list[Any] = list(solvers) if isinstance(solvers, list | tuple) else [solvers]
    for solver in listed:
        check_solver(solver)
    return {repr(s).removesuffix("()") if s else "default": s for s in listed or [None]}


def _read_for(data: Any, solvers: dict[str, Solver | None]) -> Ratings:
    """Values are ratings if any solver predicts them. Otherwise the data decides."""
    rates = any(kind_for(solver, data) == "ratings" for solver in solvers.values())
    return read(data, kind="ratings" if rates else None)


def _fit_and_score(
    solvers: dict[str, Solver | None],
    train: Ratings,
    test: Ratings,
    rules: Options,
    options: dict[str, Any],
) -> Fold:
    rows, models = [], []
    for name, solver in solvers.items():
        _warm_up(train, solver)
        began = time.perf_counter()
        models.append(fit(train, solver, **options))
        seconds = time.perf_counter() - began
        rows.append(measure(name, models[-1], test, train.kind, rules))
        rows[-1].seconds = seconds
    rated = next((row for row, model in zip(rows, models, strict=True) if model.predicts), rows[0])
    return Fold([*rows, *baselines(rated.test)], rules.level, models)


def _warm_up(train: Ratings, solver: Solver | None) -> None:
    """Load a solver's kernels on a few rows, so that the first fit's time is like the others'."""
    if solver is not None:
        few = train.where(np.arange(len(train.events)) < _WARM_UP_ROWS)
        with warnings.catch_warnings(action="ignore"), suppress(PenchantError):
            fit(few, replace(solver, epochs=1), progress=False)
