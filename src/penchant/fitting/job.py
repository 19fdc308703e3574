"""Running solvers on ratings, wherever those are held."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from penchant import limits
from penchant.data.events import EachShard, Events, Kind
from penchant.data.vocabulary import Vocabulary
from penchant.errors import PenchantWarning, SettingError
from penchant.fitting.search import Effort, completed
from penchant.io.reading import read
from penchant.kernels.arrays import padded
from penchant.model.ranker import Ranker
from penchant.model.state import ModelState
from penchant.scorers.rating_drift import with_time_effects
from penchant.scorers.registry import fixed_sum
from penchant.solvers.bayesian import Bayesian
from penchant.solvers.factors import Confidence, ImplicitFactors, RatingFactors, Start
from penchant.solvers.implicit import ImplicitALS, ImplicitTrainer
from penchant.solvers.problem import ITEMS, USERS, Problem
from penchant.solvers.registry import TRAINERS, Solver
from penchant.solvers.settings import Settings
from penchant.solvers.training import Epoch, Progress, train


@dataclass(frozen=True)
class Job:
    """One fit."""

    problem: Problem
    vocabularies: tuple[Vocabulary, Vocabulary]
    kind: Kind
    rng: np.random.Generator
    progress: Progress | None
    history: Callable[[], Events] | None = None
    """Gives the problem's ratings with their times, if they have a clock."""
    each_shard: EachShard | None = None
    """The way to all of those ratings, if `history` gives only some users'."""
    effort: Effort = Effort()  # noqa: RUF009 - it is a tuple
    """Of the search for the settings of `ImplicitALS`."""

    def run(
        self,
        solvers: tuple[Solver, ...],
        bounds: tuple[float, float] | None,
        validation: Any = None,
        start: Start | None = None,
    ) -> ModelState:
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
                ranking, chosen, curve = self._fit_implicit(solver, start)
            else:
                rating, chosen, curve = self._fit_ratings(
                    solver, start, self._validator(validation, limit)
                )
            settings.append(chosen)
            curves.append(curve)
            start = validation = None
        scorers, weights = zip(*fixed_sum(ranking, rating, self.problem.counts[ITEMS]), strict=True)
        mean = self.problem.moments.mean
        liked = min(rating.offset + rating.scale, limit[1]) if rating else mean
        if rating and rating.link:
            liked = rating.link.high
        return ModelState(
            self.vocabularies, self.problem.counts, self.kind, None, Ranker(scorers, weights),
            limit, bounds is not None, 1.0 if self.kind == "counts" else liked,
            tuple(settings), curves[0],
        )  # fmt: skip

    def _fit_ratings(
        self, solver: Solver, start: Start | None, validate: Callable[[RatingFactors], float] | None
    ) -> tuple[RatingFactors, Settings, tuple[Epoch, ...]]:
        if self.kind == "counts":
            raise SettingError(
                f"{type(solver).__name__} predicts ratings, and these values were read as counts. "
                "Use ImplicitALS, or read them with kind='ratings' (--kind)."
            )
        trainer = TRAINERS[type(solver)](solver, self.problem, start, self.rng)
        self._check_support(trainer.settings)
        part, curve = train(trainer, validate, self.progress)
        if isinstance(solver, Bayesian) and self.history is not None:
            noise = curve[-1].training_rmse or 0
            part = with_time_effects(part, self.history(), noise, self.rng, self.each_shard)
        return part, trainer.settings, curve

    def _fit_implicit(
        self, solver: ImplicitALS, start: Start | None
    ) -> tuple[ImplicitFactors, Settings, tuple[Epoch, ...]]:
        preference_range = (
            Confidence.preference_range_of(self.problem.moments) if self.kind == "ratings" else None
        )
        solver = completed(
            solver, preference_range, self.problem, self.effort, self.rng, self.progress
        )
        trainer = ImplicitTrainer(
            solver, preference_range, self.problem, start and start.factors, self.rng
        )
        factors, curve = train(trainer, None, self.progress)
        return factors, solver, curve

    def _validator(
        self, data: Any, bounds: tuple[float, float]
    ) -> Callable[[RatingFactors], float] | None:
        if data is None:
            return None
        held_out = read(data, kind="ratings")
        cells = held_out.pairs
        users = self.vocabularies[USERS].find(held_out.users.ids)[cells.row_indices()]
        items = self.vocabularies[ITEMS].find(held_out.items.ids)[cells.indices]
        if users.max() < 0 or items.max() < 0:
            raise SettingError(
                "The validation data shares no user, or no item, with the training data. Check "
                "its columns, or make both with `split`."
            )

        def rmse(part: RatingFactors) -> float:
            errors = part.predictions(users, items).clip(*bounds) - cells.data
            return math.sqrt(np.mean(errors**2))

        return rmse

    def _check_memory(self, solver: Solver) -> None:
        copies = 12 if isinstance(solver, Bayesian) else 2
        needed = copies * 4 * padded((solver.rank or 15) + 1) * sum(self.problem.shape)
        limits.check_memory(f"Fitting {solver!r}", needed, "Lower the rank.")

    def _check_support(self, settings: Any) -> None:
        (users, items), size = self.problem.shape, self.problem.moments.size
        rank = min(settings.rank, users, items)
        unknowns = rank * (users + items - rank)
        if getattr(settings, "regularization", None) == 0 and size < unknowns:
            warnings.warn(
                f"{size:,} ratings cannot determine the {unknowns:,} unknowns of their rows and "
                "columns with no penalty: the model can match them and still predict nothing "
                "else. Lower the rank, or leave regularization unset.",
                PenchantWarning,
                stacklevel=5,
            )
