"""The hold-out's queries with their candidates, features and labels, and the NDCG of any scores."""

from collections import Counter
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
# The softmaxes that a candidate can be in: over the items that are new to the user, over all
# items, and over those that nobody has had. Each is the order of one kind of list.
_NEW_TO_USER, _ALL, _NEW_TO_ALL = 1, 2, 4
_UNTRAINED = Network(np.empty(0, "f"), np.empty(0, "f"), np.empty(0, "f"))


class _Piece(NamedTuple):
    """Queries with a label among their candidates."""

    users: Indices
    totals: Offsets
    """Each one's number of labels: in all, and without repeats."""
    known: Mask
    sizes: Offsets
    features: Floats
    hits: Mask
    groups: np.ndarray
    ranks: Indices


class TrainingSet:
    """Queries that have no label among their candidates teach nothing, and score 0."""

    def __init__(self, ranker: Ranker, cases: list[Cases], excluded: Mask, is_new: Mask) -> None:
        """`excluded` items are never candidates, and `is_new` items have no training events."""
        self._is_new, self._learned = is_new, Learned(ranker.fixed_sum, ranker.features, _UNTRAINED)
        own = [_own(it).search(it.labels.row_indices(), it.labels.indices)[1] for it in cases]
        self.has_repeats = sum(map(np.sum, own)) > 0.01 * sum(map(len, own))
        pieces = [piece for it in cases for piece in self._pieces(ranker, it, excluded)]
        self.sizes = Counter[bool]()
        """The number of queries of known users, and of visitors, also those that were left out."""
        for queries, _ in cases:
            self.sizes[queries.known] += len(queries.rows)
        spare = np.zeros((SPARE_ROWS, pieces[0].features.shape[1]), np.float32)
        pieces[-1] = pieces[-1]._replace(features=np.concatenate([pieces[-1].features, spare]))
        columns: Any = map(np.concatenate, zip(*pieces, strict=True))
        whole = _Piece(*columns)
        self.users, self.known, self.ranks = whole.users, whole.known, whole.ranks
        self._hits = whole.hits
        self._ideals = np.append(0, np.cumsum(_DISCOUNTS))[np.minimum(whole.totals, _LENGTH)]
        indptr = np.append(0, np.cumsum(whole.sizes))
        # A user with many labels counts for more than one with few, but not in proportion.
        hits = np.diff(np.append(0, np.cumsum(whole.hits))[indptr])
        labels = np.where(whole.hits, np.repeat(hits**-0.5, whole.sizes), 0).astype(np.float32)
        self.examples = Examples(indptr, whole.features, labels, whole.groups)

    def _pieces(self, ranker: Ranker, cases: Cases, excluded: Mask) -> list[_Piece]:
        queries, labels = cases
        own = _own(cases)
        repeated = own.search(labels.row_indices(), labels.indices)[1]
        totals = np.column_stack([labels.counts, labels.where(~repeated).counts])
        request = self._learned.request(queries, _LENGTH, excluded, self.has_repeats)
        return ranker.features.each(request, partial(self._piece, cases, own, totals))

    def _piece(self, cases: Cases, own: CSR, totals: Offsets, candidates: Candidates) -> _Piece:
        part, indptr, items, features = candidates
        sizes, items = np.diff(indptr), items[: indptr[-1]]
        positions = np.repeat(np.arange(part.start, part.stop, dtype=np.int32), sizes)
        hits = cases.labels.search(positions, items)[1]
        useful = np.bincount(positions[hits] - part.start, minlength=len(sizes)) > 0
        rows = np.flatnonzero(np.repeat(useful, sizes))
        groups = np.where(self._is_new[items[rows]], _NEW_TO_USER | _NEW_TO_ALL, _NEW_TO_USER)
        if self.has_repeats:
            groups = np.where(own.search(positions[rows], items[rows])[1], 0, groups) | _ALL
        ranks = (rows - indptr[positions[rows] - part.start]).astype(np.int32)
        kept = (np.flatnonzero(useful) + part.start).astype(np.int32)
        known = np.full(len(kept), cases.queries.known)
        return _Piece(
            cases.queries.rows[kept],
            totals[kept],
            known,
            sizes[useful],
            features[rows],
            hits[rows],
            groups.astype(np.uint8),
            ranks,
        )

    def ndcg(self, scores: Floats) -> Doubles:
        """Each query's NDCG by these scores: the mean of that with repeats and that without."""
        indptr, rows = self.examples.indptr, np.arange(len(scores), dtype=np.int32)
        found: Indices = np.empty((len(indptr) - 1, _LENGTH), np.int32)
        variants: list[Any] = [(np.ascontiguousarray(scores), self._hits, self._ideals[:, 0])]
        if self.has_repeats:
            is_new = self.examples.groups & _NEW_TO_USER > 0
            variants.append(
                (
                    np.where(is_new, scores, np.float32(-1e30)),
                    self._hits & is_new,
                    self._ideals[:, 1],
                )
            )
        results: list[Doubles] = []
        for values, hits, ideals in variants:
            keep_best(indptr, rows, values, found, np.empty(found.shape, np.float32))
            results.append((hits[found] & (found >= 0)) @ _DISCOUNTS / np.maximum(ideals, 1))
        return np.asarray(np.mean(results, axis=0))


def _own(cases: Cases) -> CSR:
    """A row of the items that each query has had, without values."""
    return CSR(*cases.queries.blocked(False), np.empty(0, np.float32), cases.labels.n_columns)
