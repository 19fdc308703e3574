"""The figures of one model or baseline: one column of the printed table."""

from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from penchant.errors import SettingError
from penchant.evaluation.cases import Group
from penchant.evaluation.estimates import Difference, Estimate, Measurement
from penchant.evaluation.metrics import LIST_METRICS, METRICS, RANKING_METRICS, Metrics
from penchant.forks import check_polars
from penchant.limits import check_choice, confidence_level

if TYPE_CHECKING:
    import polars as pl


def _metric(name: str, meaning: str) -> Any:
    def value(self: "Scores") -> float | None:
        estimate = self.estimate(name)
        return None if estimate is None else estimate.value

    return property(value, doc=meaning)


class Scores:
    """One model or baseline. A metric that does not apply, as RMSE does not to counts, is None."""

    rmse = _metric("rmse", "The root mean squared error of the predicted ratings.")
    mae = _metric("mae", "Their mean absolute error.")
    log_loss = _metric("log_loss", "For two-valued ratings, the mean negative log likelihood.")
    auc = _metric("auc", "For two-valued ratings, the area under the ROC curve.")
    interval_coverage = _metric("interval_coverage", "The share of ratings inside their intervals.")
    ndcg = _metric("ndcg", "Normalized discounted cumulative gain: 1 if relevant items come first.")
    recall = _metric("recall", "The share of a user's relevant items that are in their list.")
    precision = _metric("precision", "The share of a list's places that hold a relevant item.")
    map = _metric("map", "Mean average precision, over all of a user's relevant items.")
    mrr = _metric("mrr", "Mean reciprocal rank: one over the place of a list's first hit.")
    hit_rate = _metric("hit_rate", "The share of the lists that hold a relevant item.")
    catalogue_coverage = _metric("catalogue_coverage", "The share of all items that some list has.")
    novelty = _metric("novelty", "The mean of -log2(the share of users who have a listed item).")
    variety = _metric("variety", "The mean cosine distance between two items of one list.")

    def __init__(self, metrics: Sequence[Metrics], seconds: float | None = None) -> None:
        self.metrics, self.name = tuple(metrics), metrics[0].method.name
        self.seconds = seconds
        """How long the fit took, if it was timed."""
        self.cutoffs = metrics[0].test.options.cutoffs
        """The lengths at which lists are scored."""
        self.group: Group = "known"

    @property
    def n(self) -> int:
        """The first of `cutoffs`, to which `ndcg` and the like refer."""
        return self.cutoffs[0]

    def at(self, n: int) -> Self:
        """The same figures for lists of this length, which must be one of `cutoffs`."""
        check_choice("The cutoff", n, self.metrics[0].test.options.cutoffs)
        return self._view(cutoffs=(n,))

    @property
    def new_users(self) -> Self:
        """The figures of the lists for users with no training row, who are given no history."""
        return self._view(group="new")

    @property
    def sessions(self) -> Self:
        """The same users' figures for each next step, given their test events before it."""
        return self._view(group="sessions")

    def estimate(self, metric: str) -> Estimate | None:
        """A metric by its name, such as "rmse", "ndcg" or "ndcg@5", with its standard error."""
        found = self._measure(metric)
        return None if found is None else found.estimate()

    def standard_error(self, metric: str) -> float | None:
        """How much a metric would vary between test sets like this one."""
        estimate = self.estimate(metric)
        return None if estimate is None else estimate.standard_error

    def difference(
        self, other: "Scores", metric: str | None = None, *, level: float = 0.95
    ) -> Difference:
        """This metric less the other's, paired by user (or by fold), with a confidence interval.

        `other` is another column of this result, or another result on the same test data. The
        metric is by default RMSE if both have one, and otherwise NDCG.
        """
        if not isinstance(other, Scores) or len(other.metrics) != len(self.metrics):
            raise SettingError(
                "other must be a result on the same test data or folds, or a column such as "
                f"result['most popular']; got {type(other).__name__}."
            )
        metric = metric or ("ndcg" if None in (self.rmse, other.rmse) else "rmse")
        metric = f"{metric}@{self.n}" if metric in LIST_METRICS else metric
        ours, theirs = self._measure(metric), other._measure(metric)
        if ours is None or theirs is None or not len(ours.samples):
            lacking = other if theirs is None else self
            raise SettingError(f"{lacking.name} has no {metric} by user. Choose another metric.")
        return ours.minus(theirs, confidence_level(level))

    def per_user(self, of: str | None = None) -> "pl.DataFrame":
        """A Polars frame with a row for each list: its user, `history`, `relevant` and metrics.

        `history` and `relevant` count the user's training items and relevant test items. With
        `of="ratings"`, or if no list is scored, it has each test user's `rmse` and `mae` instead.
        A cross-validation adds `fold`.
        """
        import polars as pl

        check_polars()
        check_choice("of", of, ["lists", "ratings"])
        of = of or ("ratings" if self.ndcg is None else "lists")
        frames = [
            pl.DataFrame(columns | ({"fold": fold} if len(self.metrics) > 1 else {})).fill_nan(None)
            for fold, it in enumerate(self.metrics)
            if (columns := self._by_list(it) if of == "lists" else self._by_rater(it))
        ]
        if not frames:
            raise SettingError(
                f"{self.name} has no figures for these users. Those first seen in the test part "
                "are in `new_users.per_user()` and `sessions.per_user()`."
            )
        return pl.concat(frames)

    def __repr__(self) -> str:
        return f"<Scores of {self.name}>"

    def _view(self, **changes: Any) -> Self:
        view = copy(self)
        vars(view).update(changes)
        return view

    def _measure(self, metric: str) -> Measurement | None:
        name, _, cutoff = str(metric).partition("@")
        check_choice("The metric", name, LIST_METRICS if cutoff else METRICS)
        n = self.at(int(cutoff) if cutoff.isdecimal() else 0).n if cutoff else self.n
        folds = [metrics.measure(name, n, self.group) for metrics in self.metrics]
        if len(folds) == 1:
            return folds[0]
        values = {at: found.value for at, found in enumerate(folds) if found is not None}
        if not values:
            return None
        return Measurement.mean(np.array(list(values.values())), np.array(list(values)))

    def _by_list(self, metrics: Metrics) -> dict[str, Any]:
        if (lists := metrics.lists(self.group)) is None:
            return {}
        cases = lists.cases
        columns = {
            "user": metrics.test.data.users.series(cases.owners),
            "history": cases.histories.events.pairs.counts[cases.rows],
            "relevant": cases.relevant.counts,
        }
        columns |= lists.by_case[self.n]
        for n in self.cutoffs if len(self.cutoffs) > 1 else ():
            columns |= {
                f"{name}@{n}": lists.by_case[n][name] for name in (*RANKING_METRICS, "novelty")
            }
        return columns

    def _by_rater(self, metrics: Metrics) -> dict[str, Any]:
        errors, test = metrics.errors, metrics.test
        if errors is None or self.group != "known":
            return {}
        owners, starts, sizes = np.unique(test.owners, return_index=True, return_counts=True)
        return {
            "user": test.data.users.series(owners),
            "history": test.training_counts(0)[starts],
            "ratings": sizes,
            "rmse": np.sqrt(np.add.reduceat(errors**2, starts) / sizes),
            "mae": np.add.reduceat(np.abs(errors), starts) / sizes,
        }
