"""The metrics of one method on one test set. Each family is computed when it is first read."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from penchant.evaluation.cases import Group, ListCases
from penchant.evaluation.estimates import Measurement
from penchant.evaluation.methods import Method
from penchant.evaluation.training import TrainingData
from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Indices
from penchant.kernels.baselines import cosine_sums
from penchant.model.quality import ListQuality, list_quality

RATING_METRICS = "rmse", "mae", "log_loss", "auc", "interval_coverage"
RANKING_METRICS = ListQuality._fields
LIST_METRICS = *RANKING_METRICS, "catalogue_coverage", "novelty", "variety"
METRICS = *RATING_METRICS, *LIST_METRICS
LOWER_IS_BETTER = "rmse", "mae", "log_loss"

_VARIETY_LISTS = 1000  # a list's variety takes a pass over the users of each of its items
_SMALLEST_PROBABILITY = np.finfo(np.float64).eps


class ListMetrics:
    """What is kept of the lists of one group of cases."""

    def __init__(
        self,
        batches: Iterable[Indices],
        cases: ListCases,
        training: TrainingData,
        cutoffs: tuple[int, ...],
    ) -> None:
        self.cases, self._training = cases, training
        self._stride = -(-len(cases) // _VARIETY_LISTS)
        self._listed = {n: np.zeros(training.n_items + 1, np.bool_) for n in cutoffs}
        parts: dict[int, list[tuple[Doubles, ...]]] = {n: [] for n in cutoffs}
        sample, done = [], 0
        for found in batches:
            sample.append(found[-done % self._stride :: self._stride].copy())
            relevant = cases.relevant[slice(done, done := done + len(found))]
            for n in cutoffs:
                top = np.ascontiguousarray(found[:, :n])
                items, filled = np.minimum(top, training.n_items), top >= 0
                self._listed[n][items] = True  # the last entry takes padding and unknown items
                bits = np.sum(training.self_information[items], axis=1, where=filled)
                with np.errstate(invalid="ignore"):
                    novelty = bits / filled.sum(axis=1)
                parts[n].append((*list_quality(top, relevant, relevant.counts, n), novelty))
        self._sample = np.concatenate(sample)
        self.by_case = {
            n: dict(
                zip(
                    (*RANKING_METRICS, "novelty"),
                    map(np.concatenate, zip(*parts[n], strict=True)),
                    strict=True,
                )
            )
            for n in cutoffs
        }
        """For each cutoff and metric, a value for each case. An empty list's novelty is NaN."""

    def measure(self, metric: str, n: int) -> Measurement | None:
        """One metric at one cutoff."""
        if metric == "catalogue_coverage":
            return Measurement(float(self._listed[n][:-1].mean()), np.empty(0), np.empty(0))
        if metric == "variety":
            lengths = np.sum(self._sample[:, :n] >= 0, axis=1)
            with np.errstate(invalid="ignore"):
                terms = 1 - self._cosines[:, :n].sum(axis=1) / (lengths * (lengths - 1) / 2)
            owners = self.cases.owners[:: self._stride]
        else:
            terms, owners = self.by_case[n][metric], self.cases.owners
        defined = ~np.isnan(terms)
        return Measurement.mean(terms[defined], owners[defined]) if defined.any() else None

    @cached_property
    def _cosines(self) -> Doubles:
        return cosine_sums(self._sample, self._training.by_item)


class Metrics:
    """The metrics of one method."""

    def __init__(self, method: Method) -> None:
        self.method, self.test = method, method.test
        self._lists: dict[Group, ListMetrics | None] = {}
        self._covered: dict[float, Measurement | None] = {}

    def measure(self, metric: str, n: int, group: Group) -> Measurement | None:
        """A metric, with the ids of its users. Ratings are not reported by group."""
        if metric in LIST_METRICS:
            lists = self.lists(group)
            found = None if lists is None else lists.measure(metric, n)
        else:
            found = self._of_ratings(metric) if group == "known" else None
        if found is None or not len(found.samples):
            return found
        return found._replace(samples=self.test.data.users.ids[found.samples])

    def lists(self, group: Group) -> ListMetrics | None:
        """The metrics of one group's lists, if it has cases and the method has lists for them."""
        if group not in self._lists:
            with threads.using(None):
                cases = self.method.task.cases.get(group)
                batches = None if cases is None else self.method.lists(cases)
                self._lists[group] = (
                    None
                    if cases is None or batches is None
                    else ListMetrics(batches, cases, self.test.training, self.test.options.cutoffs)
                )
        return self._lists[group]

    @cached_property
    def predictions(self) -> Doubles | None:
        """The predicted rating of each test row."""
        return self.method.predictions()

    @property
    def errors(self) -> Doubles | None:
        """Each test row's prediction less its value."""
        return None if self.predictions is None else self.predictions - self.test.values

    def covered(self, level: float) -> Measurement | None:
        """The share of the ratings that lie within their intervals at this level."""
        if level not in self._covered:
            share, values = None, self.test.values
            if (ends := self.method.intervals(level)) is not None:
                # In the values' own precision, or a rating of 0.1 would lie outside a bound of 0.1.
                low, high = (end.astype(np.float32) for end in ends)
                inside = (low <= values) & (values <= high)
                share = Measurement.mean(inside.astype(np.float64), self.test.owners)
            self._covered[level] = share
        return self._covered[level]

    def _of_ratings(self, metric: str) -> Measurement | None:
        if metric == "interval_coverage":
            return self.covered(self.test.options.level)
        errors, owners = self.errors, self.test.owners
        if errors is None or self.predictions is None:
            return None
        if metric == "rmse":
            return Measurement.mean(errors**2, owners).root()
        if metric == "mae":
            return Measurement.mean(np.abs(errors), owners)
        positive, levels = self.test.positive, self.test.training.two_levels
        if positive is None or levels is None:
            return None
        if metric == "auc":
            has_both = 0 < positive.sum() < len(positive)
            return Measurement.auc(self.predictions, positive, owners) if has_both else None
        chances = (self.predictions - levels[0]) / (levels[1] - levels[0])
        likelihoods = np.where(positive, chances, 1 - chances).clip(_SMALLEST_PROBABILITY, 1)
        return Measurement.mean(-np.log(likelihoods), owners)
