"""Ranking: a user and an item each become one vector, whose dot product is the score.

With both parts, the score is the ranking part's plus a weighted standardized rating. A rating part
alone would put obscure items with two top votes first, so it gets a term for popularity.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from penchant.kernels.arrays import Floats, Indices, Mask, Offsets, padded
from penchant.kernels.sparse import CSR
from penchant.kernels.top import InnerProductIndex
from penchant.model.state import ModelState
from penchant.solvers.fold_in import ImplicitFoldIn, RatingFoldIn
from penchant.solvers.problem import ITEMS, USERS

_POPULARITY = 0.8  # standard deviations of rating for each factor of e in an item's count
_BIAS_SHARE = 0.6  # beside that term: being well rated says less than suiting this user does
_LEAN = 0.4  # the number of liked items at which a visitor gets half of the average user
_FULL_HISTORY = 100  # the length of history at which ratings get half of their weight
_BATCH_ENTRIES = 1 << 21
_RELIABLE_COUNT = 10  # a neighbour with this many observations keeps half of its cosine


class Lists:
    """Top lists of one model, by dense index."""

    def __init__(self, state: ModelState) -> None:
        self._state = state
        self._rating, self._ranking = state.rating, state.ranking
        # Items take part of the ratings' weight: the bound by lengths is tight if sides are alike.
        self._balance = 1.0 if self._ranking is None else 0.25
        self._neighbours: dict[int, InnerProductIndex] = {}

    @cached_property
    def candidates(self) -> InnerProductIndex:
        """The items' vectors."""
        columns = []
        if self._ranking is not None:
            columns.append(self._ranking.factors[ITEMS][:, : self._ranking.rank])
        if self._rating is not None:
            items, counts = self._rating.sides[ITEMS], self._state.counts[ITEMS]
            appeal: Any = items.bias
            if self._ranking is None:
                appeal = _BIAS_SHARE * appeal + _POPULARITY * np.log1p(counts)
            rated = items.factors[:, : self._rating.rank], appeal.astype(np.float32)[:, None]
            columns += [part * self._balance for part in rated]
        return InnerProductIndex.pack(np.concatenate(columns, axis=1))

    @cached_property
    def _rating_fold(self) -> RatingFoldIn:
        return RatingFoldIn(self._state.rating_part(), USERS)

    @cached_property
    def _ranking_fold(self) -> ImplicitFoldIn:
        assert self._ranking is not None
        return ImplicitFoldIn(self._ranking, USERS)

    @cached_property
    def _average_user(self) -> Floats:
        assert self._ranking is not None
        rated = max(1, np.count_nonzero(self._state.counts[USERS]))
        return np.asarray(self._ranking.factors[USERS].sum(axis=0, dtype=np.float64) / rated, "f")

    def for_user(self, user: int, n: int, excluded: Mask | None) -> tuple[Indices, Floats]:
        """The list of one known user."""
        history, rows = self._histories(), slice(user, user + 1)
        starts = history.indptr[user : user + 2]
        return _only_list(*self._best(self._of_users(rows), starts, history.indices, n, excluded))

    def for_visitor(self, row: CSR, n: int, excluded: Mask | None) -> tuple[Indices, Floats]:
        """The list of one history."""
        return _only_list(*self._best(self._of_visitor(row), row.indptr, row.indices, n, excluded))

    def for_users(
        self, users: Indices, n: int, excluded: Mask | None
    ) -> Iterator[tuple[Indices, Floats]]:
        """The lists of many users, -1 among them, in batches. Places left over hold -1."""
        history = self._histories()
        size = max(1, _BATCH_ENTRIES // max(64, min(n, history.n_columns)))

        def batch(part: Indices) -> tuple[Indices, Floats]:
            queries, seen = self._of_users(part), history.take(np.maximum(part, 0))
            if part.min(initial=0) < 0:
                queries[part < 0] = self._of_visitor(CSR.empty(1, history.n_columns))
                seen = seen.where(np.repeat(part >= 0, seen.counts))
            return self._best(queries, seen.indptr, seen.indices, n, excluded)

        return (batch(users[start : start + size]) for start in range(0, max(1, len(users)), size))

    def _histories(self) -> CSR:
        return self._state.histories("Give recommend this user's: history={item: value}.")

    def _best(
        self, queries: Floats, starts: Offsets, seen: Indices, n: int, excluded: Mask | None
    ) -> tuple[Indices, Floats]:
        candidates = self.candidates
        bits = candidates.padding if excluded is None else candidates.excluding(excluded)
        return candidates.best(queries, starts, seen, bits, min(n, len(candidates.order)))

    def _of_users(self, users: slice | Indices) -> Floats:
        chosen = None if self._ranking is None else self._ranking.factors[USERS][users]
        rated = None if self._rating is None else self._rating.sides[USERS].factors[users]
        if chosen is not None and self._leans is not None:
            chosen = chosen + self._leans[users, None] * self._average_user
        return self._joined(chosen, rated, self._users_weights[users])

    @cached_property
    def _users_weights(self) -> Floats:
        return self._rating_weights(self._state.counts[USERS])

    def _rating_weights(self, counts: Offsets) -> Floats:
        """A column. A short history gives small ranking scores, which ratings must not drown."""
        if self._ranking is None:
            return np.ones((len(counts), 1), np.float32)
        weights = self._ranking.rating_weight * (counts + 1) / (counts + 1 + _FULL_HISTORY)
        return (weights / self._balance).astype(np.float32)[:, None]

    def _of_visitor(self, row: CSR) -> Floats:
        chosen = rated = None
        if self._ranking is not None:
            extra, pulls = self._ranking.weighing(row.data)
            lean = _lean(np.sum(pulls / np.maximum(extra + 1, 1e-12)))
            chosen = self._ranking_fold.solve(row) + lean * self._average_user
        if self._rating is not None:
            rated = self._rating_fold.solve(row).factors
        return self._joined(chosen, rated, self._rating_weights(row.counts))

    @cached_property
    def _leans(self) -> Floats | None:
        """1 for each user who liked nothing, so that their factors say nothing; None if none."""
        assert self._ranking is not None
        lengths = _lengths(self._ranking.factors[USERS])
        blank = lengths <= 1e-3 * lengths.mean()
        return blank.astype(np.float32) if blank.any() else None

    def _joined(self, chosen: Floats | None, rated: Floats | None, weights: Floats) -> Floats:
        if self._rating is None or rated is None:
            assert chosen is not None
            return chosen
        start, rank = 0 if self._ranking is None else self._ranking.rank, self._rating.rank
        queries = np.zeros((len(rated), padded(start + rank + 1)), np.float32)
        np.multiply(rated[:, :rank], weights, queries[:, start : start + rank])
        queries[:, start + rank : start + rank + 1] = weights
        if chosen is not None:
            queries[:, :start] = chosen[:, :start]
        return queries

    def neighbours(self, side: int, row: int, n: int) -> tuple[Indices, Floats]:
        """The rows nearest to one by cosine, discounted where a row is barely observed."""
        part = self._ranking
        factors = part.factors[side] if part else self._state.rating_part().sides[side].factors
        counts = self._state.counts[side]
        if side not in self._neighbours:
            scales = counts / (counts + _RELIABLE_COUNT) / _lengths(factors)
            self._neighbours[side] = InnerProductIndex.pack(
                factors * scales.astype(np.float32)[:, None]
            )
        candidates, query = self._neighbours[side], factors[row : row + 1]
        itself = np.array([0, 1]), np.array([row], np.int32)
        found, scores = candidates.best(
            query / _lengths(query), *itself, candidates.padding, min(n, len(counts))
        )
        return found[scores > 0], scores[scores > 0]

    def reasons(self, row: CSR, user: int, item: int) -> tuple[Indices, Floats]:
        """The items of one history that raise an item's score, with their shares, largest first."""
        if self._ranking is not None:
            parts = self._ranking_fold.contributions(row, item)
        else:
            weight = self._state.rating_part().sides[USERS].weight[user] if user >= 0 else 1.0
            parts = self._rating_fold.contributions(row, weight, item)
        parts[row.indices == item] = 0
        order = np.argsort(-parts, kind="stable")[: np.count_nonzero(parts > 0)]
        return row.indices[order], parts[order] / parts[order].sum()


def _lengths(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows))).clip(1e-20)


def _lean(liked: np.float32) -> np.float32:
    """How much of the average user a visitor gets: all at first, and less for each liked item."""
    return np.float32(_LEAN / (_LEAN + liked))


def _only_list(found: Indices, scores: Floats) -> tuple[Indices, Floats]:
    size = found.shape[1] if found[0, -1] >= 0 else int(np.argmax(found[0] < 0))
    return found[0, :size], scores[0, :size]
