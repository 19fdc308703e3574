"""Choosing the settings of `ImplicitALS` that were left unset, on a hold-out of the training data.

From a first guess by the data's shape, it walks one setting at a time while the lists improve, at
a low rank. Then it doubles the rank while that pays, and walks the penalty again.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Doubles, Mask
from penchant.kernels.sparse import CSR
from penchant.kernels.streams import draw_key
from penchant.kernels.top import InnerProductIndex
from penchant.model.quality import list_quality
from penchant.solvers.implicit import ImplicitALS, ImplicitTrainer, fitting_users
from penchant.solvers.problem import ITEMS, USERS, LocalProblem, Problem
from penchant.solvers.training import Progress

EPOCHS = 8

_HELD_OUT = 0.15
_FEWEST_USERS = 20  # with a held-out item; with fewer, the first guess is safer
_SCORES = 1.5e8  # pairs scored for one trial
_LIST_LENGTH = 20
_FIRST_RANK = 64
_SWEEPS = 5  # for a trial. Warm starts would need fewer, and favour whatever came before
_STANDARD_ERRORS = 0.7  # for a step: with fewer, it wanders along flat ridges
_WORTH_DOUBLING = 1.015  # a doubled rank costs two to four times the time and twice the memory
_SURE_OF_MORE = 1.06  # after a gain like this the next doubling has always paid
_MOST_STEPS = 6
_USUAL_TRIALS = 16


class Effort(NamedTuple):
    """How far the search goes."""

    highest_rank: int = 512
    sample: int = 1_000_000
    """The number of ratings that it is run on. Whole users are drawn."""


class _Point(NamedTuple):
    """Settings, with the confidence as its mean over the cells so that compression keeps it."""

    rank: int
    regularization: float
    weight: float
    compression: float


def completed(
    solver: ImplicitALS,
    preference_range: tuple[float, float] | None,
    problem: Problem,
    effort: Effort,
    rng: np.random.Generator,
    progress: Progress | None,
) -> ImplicitALS:
    """The solver with every setting filled in."""
    solver = replace(solver, epochs=solver.epochs or EPOCHS)
    kept = fitting_users(problem.counts[USERS])
    moments, highest_rank = problem.moments, _affordable_rank(problem, kept, effort.highest_rank)
    if solver.compression is None and (
        preference_range is not None or moments.lowest == moments.highest
    ):
        solver = replace(solver, compression=1.0 if preference_range is None else 0.0)
    if solver.rank is None and highest_rank <= _FIRST_RANK:
        solver = replace(solver, rank=highest_rank)
    if None not in (solver.rank, solver.regularization, solver.confidence, solver.compression):
        return solver
    sample = problem.sample(effort.sample / problem.counts[USERS][kept].sum(), rng)
    if not kept.all() and (several := np.flatnonzero(sample.counts > 1)).size:
        sample = sample.take(several)
    search = _Search(solver, preference_range, sample, rng, progress)
    point = search.run(highest_rank)
    growth = noise_level((int(kept.sum()), problem.shape[ITEMS])) / noise_level(search.shape)
    return search.settings(point._replace(regularization=point.regularization * growth))


def noise_level(shape: tuple[int, int]) -> float:
    """The largest singular value of unit noise, in step with which the best penalty grows."""
    return float(np.sqrt(shape).sum())


def _affordable_rank(problem: Problem, kept: Mask, rank: int) -> int:
    """Keeps the factors' memory, and the time to rotate them, in proportion to the ratings."""
    rows = sum(problem.shape) - 0.8 * np.count_nonzero(~kept)  # those users lower the rank little
    size = problem.moments.size
    while rank > 32 and (rows * rank > 50 * size + 1e7 or rows * rank**2 > 2e10 + 2000 * size):
        rank //= 2
    return min(rank, *problem.shape)


_Move = Callable[[_Point, int], _Point]


class _Trial(NamedTuple):
    ndcg: Doubles
    """Of each validation user."""
    point: _Point

    def gain(self, other: "_Trial") -> float:
        """How many times as good its lists are."""
        return float(self.ndcg.mean() / max(other.ndcg.mean(), 1e-9))

    def beats(self, other: "_Trial") -> bool:
        """Whether it is better by more than the sampling error of the validation users."""
        gains = self.ndcg - other.ndcg
        return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5)


class _Search:
    def __init__(
        self,
        given: ImplicitALS,
        preference_range: tuple[float, float] | None,
        sample: CSR,
        rng: np.random.Generator,
        progress: Progress | None,
    ) -> None:
        self._given, self._preference_range, self._progress = given, preference_range, progress
        used = sample.column_counts() > 0
        renumbered = np.cumsum(used, dtype=np.int32)[sample.indices] - 1
        sample = replace(sample, indices=renumbered, n_columns=int(used.sum()))
        self.shape, self._values = (len(sample), sample.n_columns), sample.data
        self._mean_weight = 1.0 if sample.weights is None else float(sample.weights.mean()) or 1.0
        held = rng.random(len(sample.data)) < _HELD_OUT
        held[sample.indptr[:-1] + rng.integers(sample.counts)] = False  # everyone keeps an item
        self._problem = LocalProblem(sample.where(~held))
        wanted = sample.data >= preference_range[1] if preference_range else sample.data > 0
        liked = sample.where(held & wanted & (sample.weights is None or sample.weights > 0))
        users = rng.permutation(np.flatnonzero(liked.counts))
        self._validation_users = np.sort(users[: max(1000, int(_SCORES / sample.n_columns))])
        self._liked, self._seen = (
            liked.take(self._validation_users),
            self._problem.by_user.take(self._validation_users),
        )
        self._seed = draw_key(rng)
        self._tried: dict[_Point, Doubles] = {}

    def settings(self, point: _Point) -> ImplicitALS:
        """A point as settings. Those that were given stay."""
        given, sizes = self._given, self._values[self._values > 0][:100_000].astype(np.float64)
        usual = (
            np.mean(sizes**point.compression) if len(sizes) and not self._preference_range else 1
        )
        confidence = np.clip(point.weight / usual / self._mean_weight, 1e-12, 1e6)
        confidence = given.confidence or float(f"{confidence:.3g}")
        penalty = float(f"{point.regularization:.3g}")
        if given.regularization is not None:
            penalty = given.regularization
        return ImplicitALS(point.rank, given.epochs, penalty, confidence, point.compression)

    def run(self, highest_rank: int) -> _Point:
        """The best point found."""
        given = self._given
        density = len(self._values) / (self.shape[USERS] * self.shape[ITEMS])
        penalty, weight = 0.3 * noise_level(self.shape), max(1.0, 0.7 / density**0.5)
        rank = min(given.rank or _FIRST_RANK, _FIRST_RANK)
        point = _Point(rank, penalty, weight, given.compression or 0.0)
        if len(self._validation_users) < _FEWEST_USERS:
            return point._replace(rank=given.rank or rank)
        best = self._try(point)
        for move in self._moves():
            best = self._walk(best, move)
        best, final_rank = self._grow(best, given.rank or highest_rank)
        if best.point.rank > rank:  # more factors fit the observed cells more easily
            for move in self._moves()[:1]:
                best = self._walk(best, move)
        return best.point._replace(rank=final_rank)

    def _moves(self) -> list[_Move]:
        def penalty(point: _Point, way: int) -> _Point:
            return point._replace(regularization=point.regularization * 1.45**way)

        def weight(point: _Point, way: int) -> _Point:
            # Good settings lie on a ridge where the penalty grows nearly as the confidence does.
            return _Point(
                point.rank,
                point.regularization * 1.75**way,
                point.weight * 2**way,
                point.compression,
            )

        def compression(point: _Point, way: int) -> _Point:
            return point._replace(compression=float(np.clip(point.compression + way / 4, 0, 1)))

        given = self._given
        settings = given.regularization, given.confidence, given.compression
        pairs = zip((penalty, weight, compression), settings, strict=True)
        moves: list[_Move] = [move for move, setting in pairs if setting is None]
        return moves + moves[:1] * (len(moves) > 1)

    def _walk(self, best: _Trial, move: _Move) -> _Trial:
        for way in (1, -1):
            start = best
            for _ in range(_MOST_STEPS):
                if (point := move(best.point, way)) == best.point:
                    break
                trial = self._try(point)
                if not trial.beats(best):
                    break
                best = trial
            if best is not start:
                break
        return best

    def _grow(self, best: _Trial, highest: int) -> tuple[_Trial, int]:
        """The best trial on the way up, and the rank to fit."""
        while best.point.rank < highest:
            point = best.point._replace(rank=min(highest, 2 * best.point.rank))
            trial = self._try(point)
            gain = trial.gain(best)
            if gain >= _WORTH_DOUBLING or self._given.rank:
                best = trial
            if gain < _WORTH_DOUBLING and not self._given.rank:
                break
            if gain >= _SURE_OF_MORE and point.rank < highest <= 2 * point.rank:
                return best, highest
        return best, best.point.rank

    def _try(self, point: _Point) -> _Trial:
        if point not in self._tried:
            self._tried[point] = self._quality(point)
            if self._progress is not None:
                done = len(self._tried)
                self._progress("Tuning", done, max(_USUAL_TRIALS, done + 1))
        return _Trial(self._tried[point], point)

    def _quality(self, point: _Point) -> Doubles:
        rng = np.random.default_rng(self._seed)  # one start for all, so that only settings differ
        trainer = ImplicitTrainer(
            self.settings(point), self._preference_range, self._problem, None, rng
        )
        for sweep in range(_SWEEPS):
            trainer.step(sweep)
        users, items = trainer.factors
        candidates, length = InnerProductIndex.pack(items), min(_LIST_LENGTH, len(items))
        seen = self._seen.indptr, self._seen.indices
        found, _ = candidates.best(users[self._validation_users], *seen, candidates.padding, length)
        return list_quality(found, self._liked, self._liked.counts, length).ndcg
