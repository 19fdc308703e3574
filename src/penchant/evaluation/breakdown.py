"""Metrics by length of history and by interval level, keyed by row of the result."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from penchant.evaluation.results import Evaluation
from penchant.evaluation.scores import FoldScores, mean_of, root_of
from penchant.kernels.arrays import Doubles, Indices
from penchant.solvers.problem import USERS

_GROUPS = 6


def main_metric(result: Evaluation) -> str:
    """RMSE if any model predicts ratings, and otherwise NDCG."""
    return "rmse" if any(model.predicts for model in result.folds[0].models) else "ndcg"


def by_history(result: Evaluation, metric: str) -> tuple[list[str], dict[int, Doubles]]:
    """Labels for groups of users by their training rows, and each row's values and errors there.

    `metric` is "rmse" or "ndcg". Groups hold about as many users each; unseen users have their own.
    """
    pooled = {}
    for at in range(len(result.rows)):
        parts = [part for fold in result.folds if (part := _terms(fold.rows[at], metric))]
        if parts:
            pooled[at] = [np.concatenate(column) for column in zip(*parts, strict=True)]
    if not pooled:
        return [], {}
    _, counts, firsts = next(iter(pooled.values()))
    cuts = np.quantile(counts[firsts], np.arange(_GROUPS) / _GROUPS, method="lower")
    edges = np.unique([*cuts, max(1, counts.min()), counts.max() + 1])
    groups = [
        group for low, high in pairwise(edges) if (group := (low <= counts) & (counts < high)).any()
    ]
    finish = root_of if metric == "rmse" else lambda mean: mean
    rows = {
        at: np.array([finish(mean_of(terms[g], np.flatnonzero(firsts[g]))) for g in groups], float)
        for at, (terms, _, _) in pooled.items()
    }
    return [_span(counts[group]) for group in groups], {at: row.T for at, row in rows.items()}


def coverage_at(result: Evaluation, levels: Sequence[float]) -> dict[int, Doubles]:
    """For each row that has intervals, the share of the ratings inside them at each level."""
    shares = {}
    for at, row in enumerate(result.rows):
        if row.interval_coverage is not None:
            found = [[fold.rows[at].covered(level) for level in levels] for fold in result.folds]
            shares[at] = np.array(found, float)[..., 0].mean(axis=0)
    return shares


def _terms(row: FoldScores, metric: str) -> tuple[np.ndarray, ...] | None:
    """The metric's terms, the history length of each one's user, and a mask of users' firsts."""
    test = row.test
    if metric == "rmse":
        firsts = np.zeros(len(test), np.bool_)
        firsts[test.starts] = True
        return None if row.errors is None else (row.errors**2, test.training_counts(USERS), firsts)
    if row.quality is None or test.targets is None:
        return None
    counts = test.state.counts[USERS][test.targets.users]
    return row.quality.ndcg, counts, np.ones(len(counts), np.bool_)


def _span(counts: Indices) -> str:
    low, high = counts.min(), counts.max()
    return f"{low:,}" if low == high else f"{low:,}\N{EN DASH}{high:,}"
