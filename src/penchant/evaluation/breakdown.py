"""Metrics by length of history and by interval level, keyed by row of the result."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from penchant.evaluation.estimates import Estimate, Measurement
from penchant.evaluation.results import Evaluation
from penchant.evaluation.scores import Scores
from penchant.kernels.arrays import Doubles, Indices
from penchant.solvers.problem import USERS

_GROUPS = 6


def main_metric(result: Evaluation) -> str:
    """RMSE if any model predicts ratings, and otherwise NDCG."""
    return "ndcg" if all(row.rmse is None for row in result.rows[: len(result.models)]) else "rmse"


def by_history(result: Evaluation, metric: str) -> tuple[list[str], dict[int, Doubles]]:
    """Labels for groups of users by their training rows, and each row's values and errors there.

    `metric` is "rmse" or "ndcg". Groups hold about as many users each; unseen users have their own.
    """
    pooled = {at: terms for at, row in enumerate(result.rows) if (terms := _terms(row, metric))}
    if not pooled:
        return [], {}
    _, counts, firsts = next(iter(pooled.values()))
    cuts = np.quantile(counts[firsts], np.arange(_GROUPS) / _GROUPS, method="lower")
    edges = np.unique([*cuts, max(1, counts.min()), counts.max() + 1])
    spans = [span for span in pairwise(edges) if np.any((span[0] <= counts) & (counts < span[1]))]

    def within(low: int, high: int, terms: Doubles, counts: Indices, firsts: Indices) -> Estimate:
        if not (group := (low <= counts) & (counts < high)).any():
            return Estimate(np.nan)
        mean = Measurement.mean(terms[group], np.cumsum(firsts[group]))
        return (mean.root() if metric == "rmse" else mean).estimate()

    labels = [_span(counts[(low <= counts) & (counts < high)]) for low, high in spans]
    return labels, {
        at: np.array([within(*span, *terms) for span in spans], float).T
        for at, terms in pooled.items()
    }


def coverage_at(result: Evaluation, levels: Sequence[float]) -> dict[int, Doubles]:
    """For each row that has intervals, the share of the ratings inside them at each level."""
    return {
        at: np.mean(
            [[it.value for level in levels if (it := fold.covered(level))] for fold in row.metrics],
            axis=0,
        )
        for at, row in enumerate(result.rows)
        if row.interval_coverage is not None
    }


def _terms(row: Scores, metric: str) -> list[np.ndarray]:
    """The metric's terms in all folds, their users' history lengths, and marks on users' firsts."""
    parts = []
    for fold in row.metrics:
        if metric == "rmse" and (errors := fold.errors) is not None:
            terms, counts, owners = errors**2, fold.test.training_counts(USERS), fold.test.owners
        elif metric == "ndcg" and (lists := fold.lists(row.group)) is not None:
            terms, owners = lists.by_case[row.n]["ndcg"], lists.cases.owners
            counts = lists.cases.histories.events.pairs.counts[lists.cases.rows]
        else:
            continue
        parts.append((terms, counts, np.diff(owners, prepend=-1) > 0))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _span(counts: Indices) -> str:
    low, high = counts.min(), counts.max()
    return f"{low:,}" if low == high else f"{low:,}\N{EN DASH}{high:,}"
