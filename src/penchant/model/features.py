"""Candidates for some queries, with a row of features for each, from all the scorers' signals.

A row holds the lanes of the links, the item values, the features of the query itself, and then
the features from vectors and from tags.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Floats, Indices, Mask, Offsets, padded
from penchant.kernels.candidates import (
    DISLIKES,
    LANES,
    MOST_LINKS,
    PROPOSALS,
    QUERY_FEATURES,
    Links,
    Workspace,
    propose,
    score_by_tags,
    score_by_vectors,
)
from penchant.kernels.network import SPARE_ROWS
from penchant.kernels.sparse import CSR
from penchant.scorers.base import Queries, Scorer
from penchant.scorers.history import EventScale
from penchant.scorers.saved import require
from penchant.scorers.signals import Link, lane_table

Result = TypeVar("Result")

_SHORTLIST = 2000  # items, of which a query takes the first that it may have
_ROWS_AT_ONCE = 1 << 14  # of features: they stay in the second-level cache
_IDENTITY = CSR(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), 0)
_NO_MASK, _NO_QUOTAS = np.empty(0, np.bool_), np.empty(0, np.int64)


class Request(NamedTuple):
    """What to find candidates for."""

    queries: Queries
    vectors: list[Floats | None]
    """Each scorer's vectors for the queries."""
    given: tuple[Offsets, Indices]
    """The `indptr` and items of candidates that each query has in any case. -1 is skipped."""
    blocked: tuple[Offsets, Indices] | None = None
    """Likewise, items that a query may not have. If None, the given items are all."""
    excluded: Mask | None = None


class Candidates(NamedTuple):
    """Those of some of a request's queries."""

    part: slice
    indptr: Offsets
    items: Indices
    features: Floats
    """Has spare rows past the last candidate."""


class FeatureMaker:
    """Runs the signals of some scorers. It is safe to call from many threads."""

    def __init__(self, scorers: tuple[Scorer, ...], scale: EventScale, n_items: int) -> None:
        self._scale, signals = scale, [scorer.signals() for scorer in scorers]
        self.owners: list[int] = []
        """For each feature, the position of its scorer, or -1 for one of the query."""
        self.baselines: list[tuple[str, int]] = []
        """The simple methods that rank by one feature alone, each with its column."""
        self.dislikes: list[int] = []
        """The columns that say how near a candidate is to the items that the user disliked."""
        links = [(owner, link) for owner, own in enumerate(signals) for link in own.links]
        require(len(links) <= MOST_LINKS, "its scorers have too many matrices")
        for owner, link in links:
            first = self._claim(owner, LANES)
            self.baselines += [
                (it.baseline, first + at) for at, it in enumerate(link.lanes) if it.baseline
            ]
            self.dislikes += [
                first + at for at, it in enumerate(link.lanes) if it.event_type == DISLIKES
            ]
        self._links = _packed([link for _, link in links])
        values, shortlists, quotas = [np.empty((n_items, 0), np.float32)], [], [0]
        for owner, own in enumerate(signals):
            if own.item_values is not None:
                values.append(own.item_values)
                first = self._claim(owner, own.item_values.shape[1])
                for column, proposals, baseline in own.shortlists:
                    shortlists.append(
                        np.argsort(-own.item_values[:, column], stable=True)[:_SHORTLIST]
                    )
                    quotas.insert(-1, proposals)
                    self.baselines.append((baseline, first + column))
        shortlists.append(np.full(min(n_items, _SHORTLIST), -1))  # the quotas are never empty
        self._shortlists, self._quotas = np.array(shortlists, np.int32), np.array(quotas)
        self.item_values = np.concatenate(values, axis=1)
        self.constant = self._claim(-1, QUERY_FEATURES)
        """The column that is always 1."""
        self._vectors = [
            (
                owner,
                own.vectors,
                lane_table(own.vector_lanes),
                len(own.vector_lanes),
                self._claim(owner, 1 + len(own.vector_lanes)),
            )
            for owner, own in enumerate(signals)
            if own.vectors is not None
        ]
        self._tags = [
            (own.tags.matrix, lane_table(own.tags.lanes), own.tags.reach, self._claim(owner, LANES))
            for owner, own in enumerate(signals)
            if own.tags is not None and own.tags.matrix is not None
        ]
        reserved = [own.reserved for own in signals if own.reserved is not None]
        self.reserved: Mask | None = np.any(reserved, axis=0) if reserved else None
        self._proposals = int(self._links.lanes[:, PROPOSALS].sum()) + sum(quotas)
        self._rows = max([n_items, *(tags.n_columns for tags, *_ in self._tags)])
        self._idle: list[Workspace] = []

    def _claim(self, owner: int, count: int) -> int:
        self.owners += [owner] * count
        return len(self.owners) - count

    def each(self, request: Request, use: Callable[[Candidates], Result]) -> list[Result]:
        """Apply a function to the candidates of the queries, some at a time and on threads."""
        count, given = len(request.queries.rows), request.given[0]
        if count == 1:
            return [use(self._candidates(request, slice(0, 1)))]
        proposals = 0 if request.blocked is None else self._proposals
        rows = given + (proposals + 8) * np.arange(count + 1)
        cuts = np.unique(
            [*np.searchsorted(rows, range(rows[0], rows[-1], _ROWS_AT_ONCE)), count]
        ).tolist()
        parts = list(map(slice, cuts[:-1], cuts[1:]))
        return threads.each(lambda part: use(self._candidates(request, part)), parts)

    def _candidates(self, request: Request, part: slice) -> Candidates:
        queries, vectors, (given_indptr, given), blocked, excluded = request
        history = self._scale.sequences(queries.log, queries.rows[part])
        span, count = slice(part.start, part.stop + 1), part.stop - part.start
        most = given_indptr.item(part.stop) - given_indptr.item(part.start)
        quotas = _NO_QUOTAS
        if blocked is None:
            blocked = given_indptr * 0, given
        else:
            quotas, most = self._quotas, most + count * self._proposals
        indptr, items = np.empty(count + 1, np.int64), np.empty(most, np.int32)
        features = np.empty((most + SPARE_ROWS, padded(len(self.owners))), np.float32)
        out = indptr, items, features
        try:
            work = self._idle.pop()
        except IndexError:
            work = Workspace.of(self._rows, self._links.lanes)
        propose(
            *(history, queries.known, self._links, blocked[0][span], blocked[1]),
            *(_NO_MASK if excluded is None else excluded, given_indptr[span], given),
            *(self._shortlists, quotas, self.item_values, work, *out),
        )
        for owner, item_vectors, lanes, used, column in self._vectors:
            users: Any = vectors[owner]
            sums = np.empty((used, item_vectors.shape[1]), np.float32)
            score_by_vectors(
                history, lanes, users[part], item_vectors, *out, column, work.weights, sums
            )
        for tags, lanes, reach, column in self._tags:
            cells = tags.indptr, tags.indices, tags.data
            score_by_tags(history, lanes, reach, *cells, *out, column, work)
        self._idle.append(work)
        return Candidates(part, *out)


def _packed(links: list[Link]) -> Links:
    matrices = [_IDENTITY if link.matrix is None else link.matrix for link in links]
    matrices += [_IDENTITY] * (MOST_LINKS - len(links))
    return Links(
        tuple(matrix.indptr for matrix in matrices),
        tuple(matrix.indices for matrix in matrices),
        tuple(matrix.data for matrix in matrices),
        np.array([link.reach for link in links], np.int64),
        np.concatenate([lane_table(())[:0], *(lane_table(link.lanes) for link in links)]),
    )
