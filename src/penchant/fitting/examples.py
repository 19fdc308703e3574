"""The hold-out's queries with their candidates, features and labels, and the NDCG of any scores."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from penchant.fitting.holdout import Cases
from penchant.kernels.arrays import Doubles, Floats, Indices, Mask, Offsets
from penchant.kernels.candidates import keep_best
from penchant.kernels.network import SPARE_ROWS, Examples
from penchant.kernels.sparse import CSR
from penchant.model.features import Candidates
from penchant.model.learned import Learned, Network
from penchant.model.ranker import Ranker

_LENGTH = 10
_DISCOUNTS = 1 / np.log2(np.arange(_LENGTH) + 2)
# The softmaxes that a candidate can be in: over all of a query's candidates, and over those that
# have no events, whose order matters in a list of new items.
_ALL, _NEW_ITEMS = 1, 2
_REPEATS = 0.01  # the share of labels at which lists with repeats are learned too
_MINOR_WEIGHT = 0.3  # of an example whose labels are not of the goal type; a visitor's least
_UNTRAINED = Network(np.empty(0, "f"), np.empty(0, "f"), np.empty(0, "f"))


class _Piece(NamedTuple):
    """Queries with a label among their candidates."""

    users: Indices
    totals: Offsets
    """Each one's number of labels, also those that are not among its candidates."""
    known: Mask
    is_goal: Mask
    sizes: Offsets
    features: Floats
    hits: Mask
    groups: np.ndarray
    ranks: Indices
    """Each candidate's place among those of its query, which begin with the fixed sum's list."""


class Fitted(NamedTuple):
    """A hold-out, and the scorers that were fitted without it."""

    ranker: Ranker
    cases: list[Cases]
    excluded: Mask
    """The items that are never candidates."""
    is_new: Mask
    """The items that have no training events."""


class TrainingSet:
    """Queries that have no label among their candidates teach nothing, and score 0."""

    def __init__(self, hold_outs: list[Fitted]) -> None:
        self.sizes = Counter[bool]()
        """The number of queries of known users, and of visitors, also those that were left out."""
        pieces = []
        for ranker, cases, excluded, is_new in hold_outs:
            learned = Learned(ranker.fixed_sum, ranker.features, _UNTRAINED)
            for some, repeats in _tasks(cases):
                self.sizes[some.queries.known] += len(some.labels) * some.is_goal
                request = learned.request(some.queries, _LENGTH, excluded, repeats)
                pieces += ranker.features.each(request, partial(_piece, some, is_new))
        spare = np.zeros((SPARE_ROWS, pieces[0].features.shape[1]), np.float32)
        pieces[-1] = pieces[-1]._replace(features=np.concatenate([pieces[-1].features, spare]))
        columns: Any = map(np.concatenate, zip(*pieces, strict=True))
        whole = _Piece(*columns)
        self.users, self.known, self.ranks = whole.users, whole.known, whole.ranks
        self.is_goal, self._hits = whole.is_goal, whole.hits
        self._ideals = np.append(0, np.cumsum(_DISCOUNTS))[np.minimum(whole.totals, _LENGTH)]
        indptr = np.append(0, np.cumsum(whole.sizes))
        visitors = np.clip(0.7 * self.sizes[True] / max(self.sizes[False], 1), _MINOR_WEIGHT, 1)
        self.weights = np.where(self.known, 1, visitors) * np.where(self.is_goal, 1, _MINOR_WEIGHT)
        """How much each query counts. Visitors do not outweigh the known users."""
        # A user with many labels counts for more than one with few, but not in proportion.
        hits = np.diff(np.append(0, np.cumsum(whole.hits))[indptr])
        labels = np.repeat((self.weights / hits**0.5).astype(np.float32), whole.sizes) * whole.hits
        self.examples = Examples(indptr, whole.features, labels, whole.groups)

    def ndcg(self, scores: Floats) -> Doubles:
        """Each query's NDCG@10 if its candidates are ranked by these scores."""
        indptr, rows = self.examples.indptr, np.arange(len(scores), dtype=np.int32)
        found = np.empty((len(indptr) - 1, _LENGTH), np.int32)
        keep_best(indptr, rows, np.ascontiguousarray(scores), found, np.empty(found.shape, "f"))
        return np.asarray((self._hits[found] & (found >= 0)) @ _DISCOUNTS / self._ideals)


def _tasks(cases: list[Cases]) -> Iterator[tuple[Cases, bool]]:
    """The queries that have a label: without repeats, and with them if there are enough."""
    goals = [it for it in cases if it.is_goal]
    fresh = [it._replace(labels=_without_repeats(it)) for it in cases]
    before = sum(len(it.labels.data) for it in goals)
    after = sum(len(it.labels.data) for it in fresh if it.is_goal)
    for repeats, side in (False, fresh), (True, goals if after < (1 - _REPEATS) * before else []):
        for queries, labels, is_goal in side:
            if len(rows := np.flatnonzero(labels.counts)):
                some = queries._replace(rows=queries.rows[rows])
                yield Cases(some, labels.take(rows), is_goal), repeats


def _piece(cases: Cases, is_new: Mask, candidates: Candidates) -> _Piece:
    part, indptr, items, features = candidates
    sizes, items = np.diff(indptr), items[: indptr[-1]]
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    hits = cases.labels.search(owners + np.int32(part.start), items)[1]
    competes = np.ones(len(items), np.bool_)
    if not cases.is_goal:
        competes = ~cases.queries.log.cells.search(cases.queries.rows[part][owners], items)[1]
    useful = np.bincount(owners[hits & competes], minlength=len(sizes)) > 0
    rows, kept = np.flatnonzero(useful[owners] & competes), np.flatnonzero(useful) + part.start
    return _Piece(
        users=cases.queries.rows[kept],
        totals=cases.labels.counts[kept],
        known=np.full(len(kept), cases.queries.known),
        is_goal=np.full(len(kept), cases.is_goal),
        sizes=np.bincount(owners[rows], minlength=len(sizes))[useful],
        features=features[rows],
        hits=hits[rows],
        groups=np.where(is_new[items[rows]], _ALL | _NEW_ITEMS, _ALL).astype(np.uint8),
        ranks=(rows - indptr[owners[rows]]).astype(np.int32),
    )


def _without_repeats(cases: Cases) -> CSR:
    """The labels but for the items that their query has had, or dislikes."""
    queries, labels, _ = cases
    own = CSR(*queries.blocked(False), labels.data, labels.n_columns)
    return labels.where(~own.search(labels.row_indices(), labels.indices)[1])
