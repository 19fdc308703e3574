"""Searching a solver's unset settings on a hold-out, by Optuna's TPE (Bergstra et al. 2011)."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from penchant import limits
from penchant.data.html import html_table
from penchant.data.ratings import By, Ratings
from penchant.data.report import counted
from penchant.errors import DivergenceError, InputError, LimitError, SettingError, needs_extra
from penchant.evaluation.heldout import Options
from penchant.evaluation.methods import FittedModel
from penchant.evaluation.metrics import Metrics
from penchant.evaluation.scores import Scores
from penchant.evaluation.splits import split
from penchant.evaluation.workflows import split_for, task_for
from penchant.fitting.fit import check_solver, fit, kind_for
from penchant.fitting.progress import progress_bar
from penchant.io.reading import read
from penchant.limits import real, whole
from penchant.model.lists import Repeats
from penchant.model.model import Model
from penchant.solvers.bayesian import Bayesian
from penchant.solvers.implicit import ImplicitALS
from penchant.solvers.registry import Solver
from penchant.solvers.training import Progress

if TYPE_CHECKING:
    import optuna

# How far the search goes, as multiples of the value that the solver derives from the data.
_RANGES = {
    "epochs": (0.5, 8),
    "regularization": (1 / 8, 4),
    "learning_rate": (1 / 16, 3),
    "confidence": (1 / 8, 8),
}
_RANK_OCTAVES = 2  # ranks double, since every new width of a row has to be compiled
_DEFAULT_TRIALS = 30
_HELD_OUT_ROWS = 20_000  # enough to tell settings apart, within a tenth to a fifth of the data


class Trial(NamedTuple):
    """One fit on the hold-out."""

    settings: Solver
    score: float | None
    """None if the fit diverged or would not fit in memory."""


@dataclass(frozen=True, repr=False)
class Tuning:
    """The outcome of `tune`."""

    settings: Solver
    """The best settings, all filled in."""
    model: Model
    """FittedModel with them on all the data."""
    metric: str
    """What the scores are: "rmse", or "ndcg" for `ImplicitALS`."""
    score: float
    """On the hold-out. It was chosen as the best, so test data will score a little worse."""
    trials: tuple[Trial, ...]
    """In the order tried. The first is the solver as it was given."""

    @property
    def default_score(self) -> float | None:
        """The score of the solver as it was given."""
        return self.trials[0].score

    def __repr__(self) -> str:
        before = "" if self.default_score is None else f", from {self.default_score:.4g} untuned"
        return (
            f"{self.settings!r}\n{self.metric.upper()} {self.score:.4g} on the hold-out after "
            f"{counted(len(self.trials), 'trial')}{before}."
        )

    def _repr_html_(self) -> str:
        facts = [("solver", type(self.settings).__name__), *vars(self.settings).items()]
        return html_table(facts, notes=repr(self).splitlines()[1:])


def tune(
    data: Any,
    solver: Solver,
    *,
    trials: int | None = None,
    seconds: float | None = None,
    by: By | None = None,
    seed: int = 0,
    n: int = 10,
    repeats: Repeats = False,
    progress: bool | Progress | None = None,
    **fit_options: Any,
) -> Tuning:
    """Search the settings that a solver leaves unset, and refit with the best on all the data.

    Args:
        data: The training data, as `read` takes it. Trials are scored on a hold-out of it, by
            RMSE, or by NDCG for `ImplicitALS`.
        solver: The settings that it gives stay. The first trial is the solver as it is.
        trials: The most fits to try: 30, unless `seconds` is given.
        seconds: When to stop searching. The first trial always ends, and the refit comes after.
        by: How the hold-out is chosen, as in `compare`. A training part keeps its own split's way.
        seed: With a budget of trials alone, one seed gives one result.
        n: The length of the lists that NDCG scores.
        repeats: Whether a user's own items count in those lists, as in `evaluate`.
        progress: As in `fit`.
        fit_options: For `fit`, such as `threads` or `item_attributes`.
    """
    check_solver(solver or "None")
    if trials is not None or seconds is None:
        trials = whole("trials", _DEFAULT_TRIALS if trials is None else trials, 1, 1_000_000)
    budget = _Budget(trials, None if seconds is None else real("seconds", seconds, 1e-3, 1e9))
    if all(getattr(solver, name, 0) is not None for name in ("rank", "compression", *_RANGES)):
        raise SettingError(f"{solver!r} leaves nothing to tune. Leave some of its settings unset.")
    options = Options.checked(n, repeats)
    metric, sign = ("ndcg", -1) if isinstance(solver, ImplicitALS) else ("rmse", 1)
    with _study(whole("seed", seed, 0, 2**63 - 1)) as study, progress_bar(progress) as report:
        ratings = read(data, kind=kind_for(solver, data))
        share = float(np.clip(_HELD_OUT_ROWS / len(ratings), 0.1, 0.2))
        ratings = replace(ratings, by=by or ratings.by or split_for(ratings, [solver]))
        train, held_out = split(ratings, share, by=ratings.by, seed=seed)

        def attempt(settings: Solver, watch: Progress | bool) -> Trial:
            model = fit(train, settings, seed=seed, progress=watch, **fit_options)
            scores = Scores([Metrics(FittedModel(task_for(model, held_out, options), "", model))])
            found = scores.estimate(metric) or scores.sessions.estimate(metric)
            if found is None:
                raise InputError(f"{ratings.summary()} are too few to score lists on a hold-out.")
            return Trial(_settings_of(model), found.value)

        tried = [attempt(solver, False)]
        space = _space(solver, tried[0].settings, ratings)
        for trial in _search(study, space, tried[0], attempt, sign, budget):
            tried.append(trial)
            if report is not None:
                report("Tuning", *budget.progress(len(tried)))
        scored = [(trial.score, at) for at, trial in enumerate(tried) if trial.score is not None]
        for score, at in sorted(scored, key=lambda pair: sign * pair[0]):
            # A learning rate that was barely stable on the hold-out can diverge on all the data.
            with suppress(DivergenceError):
                best = tried[at].settings
                model = fit(ratings, best, seed=seed, progress=report or False, **fit_options)
                return Tuning(_settings_of(model), model, metric, score, tuple(tried))
    raise DivergenceError("Every trial diverges on all the data. Leave learning_rate unset.")


class _OutOfTimeError(Exception):
    pass


class _Budget:
    def __init__(self, trials: int | None, seconds: float | None) -> None:
        self._trials, self._seconds, self._began = trials, seconds, time.monotonic()

    def progress(self, done: int) -> tuple[int, int]:
        """Trials done and allowed, or else milliseconds."""
        if self._trials is not None:
            return done, self._trials
        most = math.ceil(1000 * (self._seconds or 0))
        return min(most, int(1000 * (time.monotonic() - self._began))), most

    def allows(self, done: int) -> bool:
        return done < (self._trials or math.inf) and not self._is_late()

    def watch(self, stage: str, done: int, total: int) -> None:
        """Passed to `fit` as its progress, to end a trial that runs past the time."""
        if done < total and self._is_late():
            raise _OutOfTimeError

    def _is_late(self) -> bool:
        return time.monotonic() - self._began > (self._seconds or math.inf)


@contextmanager
def _study(seed: int) -> Iterator["optuna.Study"]:
    with needs_extra("tune"):
        import optuna
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed % 2**32))
    finally:
        optuna.logging.set_verbosity(verbosity)


def _settings_of(model: Model) -> Any:
    return model.settings[0]


def _space(solver: Solver, derived: Any, ratings: Ratings) -> dict[str, Any]:
    """The range of each setting that the solver leaves unset and that can change the result."""
    from optuna.distributions import FloatDistribution, IntDistribution

    space: dict[str, Any] = {"octave": IntDistribution(-_RANK_OCTAVES, _RANK_OCTAVES)}
    if solver.rank is not None:
        space = {}
    for name, (low, high) in _RANGES.items():
        if getattr(solver, name, 0) is None and (value := getattr(derived, name)):
            space[name] = FloatDistribution(low * value, high * value, log=True)
    if getattr(solver, "compression", 0) is None and np.ptp(ratings.pairs.data):
        space["compression"] = FloatDistribution(0, 1)
    if isinstance(solver, Bayesian) and "epochs" in space:  # more sweeps only ever help a little
        space["epochs"] = FloatDistribution(derived.epochs, 2 * derived.epochs, log=True)
    return space


def _search(
    study: "optuna.Study",
    space: dict[str, Any],
    first: Trial,
    attempt: Callable[[Solver, Progress], Trial],
    sign: int,
    budget: _Budget,
) -> Iterator[Trial]:
    """The trials after the first, until the budget is spent."""
    from optuna.trial import create_trial

    start = {name: getattr(first.settings, name, 0) for name in space}
    worst = sign * (first.score or 0)
    study.add_trial(create_trial(params=start, distributions=space, value=worst))
    known, done = {first.settings: first}, 1
    while space and budget.allows(done):
        proposal = study.ask(space)
        settings = _proposed(first.settings, proposal.params)
        try:
            trial = known.get(settings) or attempt(settings, budget.watch)
        except (DivergenceError, LimitError):
            trial = Trial(settings, None)
        except _OutOfTimeError:
            return
        # A failure counts as the worst so far, which steers the search away from it.
        worst = worst if trial.score is None else max(worst, sign * trial.score)
        study.tell(proposal, worst if trial.score is None else sign * trial.score)
        known[settings], done = trial, done + 1
        yield trial


def _proposed(derived: Any, params: dict[str, Any]) -> Any:
    """Settings from Optuna's numbers, rounded to what a person would type."""
    changes: dict[str, Any] = {name: float(f"{value:.2g}") for name, value in params.items()}
    if "epochs" in changes:
        changes["epochs"] = max(1, round(changes["epochs"]))
    if "octave" in changes:
        bias = derived.rank % 2  # an odd rank leaves room in the row for the bias
        width = int((derived.rank + bias) * 2 ** changes.pop("octave"))
        changes["rank"] = min(max(1, width - bias), limits.RANK)
    return replace(derived, **changes)
