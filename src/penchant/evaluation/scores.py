"""The metrics of one model or baseline. Each is computed when it is first read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from penchant.evaluation.heldout import HeldOut
from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Indices, Mask, Offsets
from penchant.limits import check_choice
from penchant.model.quality import ListQuality, list_quality
from penchant.solvers.problem import ITEMS

METRICS = "rmse", "mae", "interval_coverage", "ndcg", "recall", "precision", "catalogue_coverage"

_BATCH_ENTRIES = 1 << 21  # list entries held in memory at a time


class Estimate(NamedTuple):
    """A measured value."""

    value: float
    standard_error: float | None = None


class Method(NamedTuple):
    """A model or a baseline, as functions that predict the test rows and make lists."""

    name: str
    predictions: Callable[[], Doubles] | None = None
    intervals: Callable[[float], tuple[Doubles, Doubles]] | None = None
    lists: Callable[[Indices], Iterable[Indices]] | None = None
    """The lists of these users, in batches."""


class Scores(ABC):
    """One row of the table. A metric that does not apply, as RMSE does not to counts, is None."""

    name: str
    seconds: float | None = None
    """How long the fit took, if it was timed."""

    @abstractmethod
    def estimate(self, metric: str) -> Estimate | None:
        """A metric by its name, with its standard error."""

    def standard_error(self, metric: str) -> float | None:
        """How much a metric would vary between test sets like this one."""
        estimate = self.estimate(metric)
        return None if estimate is None else estimate.standard_error

    @property
    def rmse(self) -> float | None:
        """The root mean squared error of the predicted ratings."""
        return self._value("rmse")

    @property
    def mae(self) -> float | None:
        """Their mean absolute error."""
        return self._value("mae")

    @property
    def interval_coverage(self) -> float | None:
        """The share of the ratings that lie within their intervals."""
        return self._value("interval_coverage")

    @property
    def ndcg(self) -> float | None:
        """Normalized discounted cumulative gain: 1 if the relevant items head the list."""
        return self._value("ndcg")

    @property
    def recall(self) -> float | None:
        """The share of a user's relevant items that are in their list."""
        return self._value("recall")

    @property
    def precision(self) -> float | None:
        """The share of a list's places that hold a relevant item."""
        return self._value("precision")

    @property
    def catalogue_coverage(self) -> float | None:
        """The share of all items that are in at least one of the lists."""
        return self._value("catalogue_coverage")

    def __repr__(self) -> str:
        return f"<Scores of {self.name}>"

    def _value(self, metric: str) -> float | None:
        estimate = self.estimate(metric)
        return None if estimate is None else estimate.value


class FoldScores(Scores):
    """The scores on one test set."""

    def __init__(self, method: Method, test: HeldOut, level: float = 0.9) -> None:
        self.name, self.test, self._method, self._level = method.name, test, method, level
        self._covered: dict[float, Estimate] = {}

    def estimate(self, metric: str) -> Estimate | None:
        check_choice("The metric", metric, METRICS)
        if metric == "interval_coverage":
            return self.covered(self._level)
        if metric in ("rmse", "mae"):
            return self._accuracy.get(metric)
        if self.quality is None:
            return None
        if metric == "catalogue_coverage":
            return Estimate(float(self._listed.mean()))
        return mean_of(getattr(self.quality, metric))

    @cached_property
    def errors(self) -> Doubles | None:
        """Each test row's prediction less its value."""
        predict = self._method.predictions
        return None if predict is None else predict() - self.test.values

    def covered(self, level: float) -> Estimate | None:
        """The share of the ratings that lie within their intervals at this level."""
        if self._method.intervals is None:
            return None
        if level not in self._covered:
            # In the values' own precision, or a rating of 0.1 would lie outside a bound of 0.1.
            low, high = (end.astype(np.float32) for end in self._method.intervals(level))
            inside = (low <= self.test.values) & (self.test.values <= high)
            self._covered[level] = mean_of(inside.astype(np.float64), self.test.starts)
        return self._covered[level]

    @cached_property
    def quality(self) -> ListQuality | None:
        """The quality of each test user's list."""
        lists, n = self._method.lists, self.test.n
        if lists is None or (targets := self.test.targets) is None:
            return None
        self._listed: Mask = np.zeros(len(self.test.state.counts[ITEMS]), np.bool_)
        parts, done, step = [], 0, max(1, _BATCH_ENTRIES // n)
        with threads.using(None):
            for start in range(0, len(targets.users), step):
                for found in lists(targets.users[start : start + step]):
                    rows = slice(done, done := done + len(found))
                    parts.append(list_quality(found, targets.items[rows], targets.totals[rows], n))
                    self._listed[found[found >= 0]] = True
        return ListQuality(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _accuracy(self) -> dict[str, Estimate]:
        if self.errors is None:
            return {}
        rmse = root_of(mean_of(self.errors**2, self.test.starts))
        return {"rmse": rmse, "mae": mean_of(np.abs(self.errors), self.test.starts)}


class MeanScores(Scores):
    """The mean of the scores on several folds, with the standard error of that mean."""

    def __init__(self, folds: Sequence[Scores]) -> None:
        self.name, self._folds = folds[0].name, folds
        times = [fold.seconds for fold in folds if fold.seconds is not None]
        self.seconds = sum(times) / len(times) if times else None

    def estimate(self, metric: str) -> Estimate | None:
        values = [found.value for fold in self._folds if (found := fold.estimate(metric))]
        return mean_of(np.array(values)) if values else None


def mean_of(values: Doubles, starts: Offsets | None = None) -> Estimate:
    """A mean and its standard error, clustered by user if `starts` is given."""
    mean = float(values.mean())
    sums = values - mean if starts is None else np.add.reduceat(values - mean, starts)
    if len(sums) < 2:
        return Estimate(mean)
    return Estimate(mean, math.sqrt(np.sum(sums**2) * len(sums) / (len(sums) - 1)) / len(values))


def root_of(square: Estimate) -> Estimate:
    """The root of a mean square, with its standard error by the delta method."""
    root = math.sqrt(square.value)
    return Estimate(root, square.standard_error and square.standard_error / (2 * root))
