"""Why an item scores as it does for one history: by scorer, and by the history's own items."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from penchant.data.ids import Id
from penchant.kernels.arrays import Doubles
from penchant.kernels.network import SPARE_ROWS
from penchant.model.learned import Learned
from penchant.model.ranker import Ranker
from penchant.model.state import ModelState
from penchant.scorers.base import Queries, Scorer
from penchant.scorers.history import EventScale
from penchant.solvers.problem import ITEMS


class ScoredItem(NamedTuple):
    """One entry of a list of items."""

    item: Id
    score: float


class Reason(ScoredItem):
    """An item of the history, and its share. It unpacks as `(item, score)`."""

    kind: str
    """The scorer through which it counts most, such as "factors" or "transitions"."""

    def __new__(cls, item: Id, score: float, kind: str = "") -> Self:
        reason = super().__new__(cls, item, score)
        reason.kind = kind
        return reason

    def __repr__(self) -> str:
        return f"Reason(item={self.item!r}, score={self.score!r}, kind={self.kind!r})"


class Explanation(list[Reason]):
    """A list of reasons, the strongest first."""

    def __init__(
        self, reasons: Iterable[Reason] = (), kinds: dict[str, float] | None = None
    ) -> None:
        super().__init__(reasons)
        self.kinds = kinds or {}
        """Each scorer's share of what speaks for the item, also of those that read no history."""


def explanation(state: ModelState, query: Queries, item: int, n: int) -> Explanation:
    """The `n` items of one query's history that do most for an item."""
    ranker, history = state.ranker, query.pairs().indices
    parts = np.array([_contributions(it, ranker.scale, query, item) for it in ranker.scorers])
    if isinstance(ranker.combination, Learned):
        lifts = _learned_lifts(ranker.combination, query, item, len(parts))
        # A scorer that the network makes little of here still says which items are related.
        weights = (lifts + 1e-3) / np.maximum(parts.sum(axis=1), 1e-30)
    else:
        weights, lifts = _fixed_lifts(ranker, parts, len(history), item)
    parts *= weights[:, None]
    totals, names = parts.sum(axis=0), [scorer.name for scorer in ranker.scorers]
    order = np.argsort(-totals, stable=True)[: min(n, np.count_nonzero(totals))]
    ids, shares = state.vocabularies[ITEMS].labels(history[order]), totals[order] / totals.sum()
    kinds = (names[at] for at in parts[:, order].argmax(axis=0))
    by_kind = {names[at]: float(lifts[at] / lifts.sum()) for at in np.argsort(-lifts) if lifts[at]}
    return Explanation(map(Reason, ids, shares.tolist(), kinds), by_kind)


def _contributions(scorer: Scorer, scale: EventScale | None, query: Queries, item: int) -> Doubles:
    """What each item of the history does for `item` in one scorer, where that is positive."""
    history = query.pairs().indices
    if (parts := scorer.contributions(query, item)) is not None:
        return np.where(history == item, 0, np.maximum(parts, 0))
    parts, signals = np.zeros(len(history)), scorer.signals()
    for link in filter(None, (*signals.links, signals.tags) if scale else ()):
        assert scale is not None
        events = scale.sequences(query.log, query.rows, link.reach)
        strengths = (events.items == item).astype(np.float64)
        if link.matrix is not None:
            rows, wanted = link.matrix.take(events.items), np.zeros(link.matrix.n_columns)
            own = link.matrix[item : item + 1]
            wanted[own.indices if link is signals.tags else item] = (
                own.data if link is signals.tags else 1
            )
            strengths = rows.row_totals(rows.data * wanted[rows.indices]) * (events.items != item)
        weights = sum(lane.decay ** events.steps.astype(np.float64) for lane in link.lanes)
        weights *= events.gains.clip(0)
        np.add.at(parts, history.searchsorted(events.items), strengths * weights)
    return np.maximum(parts, 0)


def _learned_lifts(learned: Learned, query: Queries, item: int, count: int) -> Doubles:
    """How far the log-odds fall when each scorer's features are those of an unrelated item."""
    maker = learned.features
    request = learned.given(query, np.zeros(1, np.int32), np.array([item], np.int32))
    row = maker.each(request, lambda candidates: candidates.features[0])[0]
    unrelated = np.zeros_like(row)
    values = slice(maker.constant - maker.item_values.shape[1], maker.constant)
    unrelated[values] = np.median(maker.item_values[:: 1 + len(maker.item_values) // 5000], axis=0)
    rows = np.tile(row, (count + 1 + SPARE_ROWS, 1))
    for column, owner in enumerate(maker.owners):
        if owner >= 0:
            rows[owner, column] = unrelated[column]
    scores = learned.network.scores(rows, count + 1).astype(np.float64)
    return np.asarray(np.maximum(scores[-1] - scores[:-1], 0))


def _fixed_lifts(ranker: Ranker, parts: Doubles, length: int, item: int) -> tuple[Doubles, Doubles]:
    """Each scorer's weight for this history, and how much it adds in favour of the item."""
    weights = np.array([it * (length + 1) / (length + 1 + half) for it, half in ranker.weights])
    biases = (term.item_bias for term in ranker.fixed_sum.terms)
    above_usual = [0 if it is None else max(0, it[item] - it.mean()) for it in biases]
    return weights, weights * (parts.sum(axis=1) + above_usual)
