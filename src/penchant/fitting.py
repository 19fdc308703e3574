"""From data to a model."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from penchant import attribution, limits, search
from penchant.arguments import checked_bounds, checked_start
from penchant.data.ratings import Kind, Ratings
from penchant.data.reading import read
from penchant.data.vocabulary import Vocabulary
from penchant.errors import PenchantWarning, SettingError
from penchant.kernels import threads as pool
from penchant.kernels.arrays import padded
from penchant.model.contents import Contents
from penchant.model.model import Model
from penchant.progress import progress_bar
from penchant.solvers.als import ALS
from penchant.solvers.bayesian import Bayesian
from penchant.solvers.catalogue import SOLVERS, TRAINERS, Solver
from penchant.solvers.factors import RankingPart, RatingPart, Start, Weighing
from penchant.solvers.implicit import ImplicitALS, ImplicitTrainer
from penchant.solvers.problem import ITEMS, USERS, LocalProblem, Problem
from penchant.solvers.settings import Settings, whole
from penchant.solvers.training import Epoch, Progress, train

# What a standard deviation of predicted rating adds to a ranking score. Lists on hold-outs of five
# public sets were within 2% of their best from 0.1 to 0.3.
_RATING_WEIGHT = 0.2


def fit(
    data: Any,
    solver: Solver | None = None,
    *,
    seed: int = 0,
    threads: int | None = None,
    validation: Any = None,
    start: Any = None,
    bounds: tuple[float | None, float | None] | None = None,
    user_attributes: Any = None,
    item_attributes: Any = None,
    client: Any = None,
    histories: bool = True,
    progress: bool | Progress | None = None,
) -> Model:
    """Fit a model.

    Args:
        data: Anything that `read` takes.
        solver: The one solver to run. Without it, ratings get `Bayesian` for predictions and a
            self-tuned `ImplicitALS` for lists, and counts get the latter alone.
        seed: One seed gives the same model, bit for bit, on any number of threads.
        threads: How many to use; all the cores by default.
        validation: Held-out ratings. The fit stops when their error no longer falls, and keeps
            the best epoch.
        start: An earlier model, or `(user_factors, item_factors)` with a row for each sorted id.
        bounds: `(low, high)` to clip predictions to; None is an open end. By default the lowest
            or highest value is a bound if it occurs more than once.
        user_attributes: A table with a row for each user: numbers, categories and |-separated
            tags. Users with no ratings get a real prediction, and `Bayesian` improves thin rows.
        item_attributes: The same for items. A title column is kept in the model.
        client: A Dask client or a scheduler's address, whose workers read and hold the data: a
            Parquet folder or glob, a Dask dataframe or a `cluster.Source`. `ALS` stands in for
            `Bayesian` there.
        histories: False leaves the ratings out of the model. `recommend` then needs `history=`.
        progress: True or False to show a bar or not; by default a long fit shows one on a
            terminal. A function is called with the stage, the steps done and the most there can be.
    """
    check_solver(solver)
    given_bounds = checked_bounds(bounds)
    rng = np.random.default_rng(whole("seed", seed, 0, 2**63 - 1))
    if threads is not None:
        threads = whole("threads", threads, 1, limits.THREADS)
    with pool.using(threads), progress_bar(progress) as report:
        tables = attribution.read_tables(user_attributes, item_attributes)
        if client is not None:
            from penchant.cluster.problem import on_cluster

            with on_cluster(data, client, solver, kind_for(solver), histories) as held:
                everyone = held.vocabularies
                solvers = (solver,) if solver else default_solvers(held.kind, ALS())
                first = checked_start(start, solvers[0], everyone, everyone)
                job = Job(held, everyone, held.kind, rng, report)
                contents = job.run(solvers, given_bounds, validation, first)
                contents = replace(contents, history=held.history() if histories else None)
            return Model(attribution.with_unrated(contents, everyone, tables))
        everything = read(data, kind=kind_for(solver, data))
        everyone, ratings = (everything.users, everything.items), _without_empty_rows(everything)
        vocabularies = ratings.users, ratings.items
        features = (
            attribution.features_of(tables[USERS], ratings.users, "user"),
            attribution.features_of(tables[ITEMS], ratings.items, "item"),
        )
        solvers = (solver,) if solver else default_solvers(ratings.kind, Bayesian())
        job = Job(LocalProblem(ratings.by_user, features), vocabularies, ratings.kind, rng, report)
        first = checked_start(start, solvers[0], everyone, vocabularies)
        contents = job.run(solvers, given_bounds, validation, first)
        contents = replace(contents, history=ratings.by_user if histories else None)
        return Model(attribution.with_unrated(contents, everyone, tables))


def check_solver(solver: Any) -> None:
    """Refuse anything but a solver's settings or None."""
    if solver is not None and type(solver) not in SOLVERS.values():
        names = ", ".join(f"{name}()" for name in SOLVERS)
        raise SettingError(f"solver must be one of {names}, not {solver!r}.")


def kind_for(solver: Solver | None, data: Any = None) -> Kind | None:
    """The kind of values that a named solver implies, unless the data's kind was given."""
    if solver is None or (isinstance(data, Ratings) and data.kind_given):
        return None
    return "counts" if isinstance(solver, ImplicitALS) else "ratings"


def default_solvers(kind: Kind, for_ratings: Solver) -> tuple[Solver, ...]:
    """What runs when no solver is named."""
    return (ImplicitALS(),) if kind == "counts" else (for_ratings, ImplicitALS())


def _without_empty_rows(ratings: Ratings) -> Ratings:
    if ratings.by_user.counts.all() and ratings.by_user.column_counts().all():
        return ratings
    return ratings.where(np.ones(len(ratings), np.bool_))


@dataclass(frozen=True)
class Job:
    """Runs solvers on ratings, wherever those are held."""

    problem: Problem
    vocabularies: tuple[Vocabulary, Vocabulary]
    kind: Kind
    rng: np.random.Generator
    progress: Progress | None

    def run(
        self,
        solvers: tuple[Solver, ...],
        bounds: tuple[float, float] | None,
        validation: Any = None,
        start: Start | None = None,
    ) -> Contents:
        """A model with no history yet. The start and the validation go to the first solver."""
        limit = bounds or self.problem.moments.bounds
        rating = ranking = None
        settings, curves = [], []
        for solver in solvers:
            if start is not None:
                solver = replace(solver, rank=start.factors[USERS].shape[1])
            self._check_memory(solver)
            if isinstance(solver, ImplicitALS):
                if validation is not None:
                    raise SettingError(
                        "validation= stops on the error of predicted ratings, and ImplicitALS "
                        "predicts none. Leave it out: unset settings are tuned on a hold-out."
                    )
                ranking, chosen, curve = self._rank(solver, start, blended=rating is not None)
            else:
                rating, chosen, curve = self._rate(
                    solver, start, self._validator(validation, limit)
                )
            settings.append(chosen)
            curves.append(curve)
            start = validation = None
        return Contents(
            self.vocabularies, self.problem.counts, None, rating, ranking,
            limit, bounds is not None, tuple(settings), curves[0],
        )  # fmt: skip

    def _rate(
        self, solver: Solver, start: Start | None, validate: Callable[[RatingPart], float] | None
    ) -> tuple[RatingPart, Settings, tuple[Epoch, ...]]:
        if self.kind == "counts":
            raise SettingError(
                f"{type(solver).__name__} predicts ratings, and these values were read as counts. "
                "Use ImplicitALS, or read them with kind='ratings' (--kind)."
            )
        trainer = TRAINERS[type(solver)](solver, self.problem, start, self.rng)
        self._check_support(trainer.settings)
        part, curve = train(trainer, validate, self.progress)
        return part, trainer.settings, curve

    def _rank(
        self, solver: ImplicitALS, start: Start | None, blended: bool
    ) -> tuple[RankingPart, Settings, tuple[Epoch, ...]]:
        liking = Weighing.liking_of(self.problem.moments) if self.kind == "ratings" else None
        solver = search.completed(solver, liking, self.problem, self.rng, self.progress)
        trainer = ImplicitTrainer(solver, liking, self.problem, start and start.factors, self.rng)
        part, curve = train(trainer, None, self.progress)
        return replace(part, rating_weight=_RATING_WEIGHT * blended), solver, curve

    def _validator(
        self, data: Any, bounds: tuple[float, float]
    ) -> Callable[[RatingPart], float] | None:
        if data is None:
            return None
        held_out = read(data, kind="ratings")
        cells = held_out.by_user
        users = self.vocabularies[USERS].find(held_out.users.ids)[cells.row_of_cells()]
        items = self.vocabularies[ITEMS].find(held_out.items.ids)[cells.columns]
        if users.max() < 0 or items.max() < 0:
            raise SettingError(
                "The validation data shares no user, or no item, with the training data. Check "
                "its columns, or make both with `split`."
            )

        def rmse(part: RatingPart) -> float:
            errors = part.predictions(users, items).clip(*bounds) - cells.values
            return math.sqrt(np.mean(errors**2))

        return rmse

    def _check_memory(self, solver: Solver) -> None:
        copies = 12 if isinstance(solver, Bayesian) else 2
        needed = copies * 4 * padded((solver.rank or 15) + 1) * sum(self.problem.shape)
        limits.check_memory(f"Fitting {solver!r}", needed, "Lower the rank.")

    def _check_support(self, settings: Any) -> None:
        (users, items), size = self.problem.shape, self.problem.moments.size
        rank = min(settings.rank, users, items)
        if getattr(settings, "regularization", None) == 0 and size < rank * (users + items - rank):
            warnings.warn(
                f"{size:,} ratings cannot determine {rank * (users + items - rank):,} unknowns with "
                "no penalty: the model can match them and still predict nothing else. Lower the "
                "rank, or leave regularization unset.",
                PenchantWarning,
                stacklevel=5,
            )
