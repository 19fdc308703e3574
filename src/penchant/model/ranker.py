"""A model's scorers, and how their scores combine into a list."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from penchant.kernels.arrays import Floats, Indices, Mask, align, padded
from penchant.kernels.pairs import score_pairs
from penchant.kernels.top import InnerProductIndex
from penchant.scorers.base import Queries, Scorer
from penchant.scorers.registry import Weight
from penchant.solvers.factors import RatingFactors


@dataclass(frozen=True)
class Ranker:
    """Everything that decides a list, apart from the history."""

    scorers: tuple[Scorer, ...]
    weights: tuple[Weight, ...]

    @cached_property
    def rating_model(self) -> RatingFactors | None:
        """The model that predicts ratings, if any scorer holds one."""
        return next(filter(None, (scorer.rating_model for scorer in self.scorers)), None)

    def factors(self, side: int) -> list[Floats]:
        """The factors of the users or the items, from each scorer that has some."""
        return [rows for scorer in self.scorers if (rows := scorer.factors(side)) is not None]

    def mapped(self, change: Callable[[Scorer], Scorer]) -> Self:
        """The ranker with each scorer changed."""
        return replace(self, scorers=tuple(map(change, self.scorers)))

    @cached_property
    def combination(self) -> "FixedSum":
        """What makes lists from the scorers."""
        return FixedSum(self.scorers, self.weights)


class FixedSum:
    """A weighted sum of inner products is one inner product, so its top items are found quickly.

    Pruning by vector length is tightest when the two sides have similar proportions. So weights go
    on the items' side, and item biases that share a `half_history` share one column.
    """

    def __init__(self, scorers: tuple[Scorer, ...], weights: tuple[Weight, ...]) -> None:
        blocks: list[tuple[Floats, Any, float]] = []
        biases: dict[float, Any] = {}
        for scorer, (weight, half_history) in zip(scorers, weights, strict=True):
            items, users, bias = scorer.inner_product()
            if items is not None:
                blocks.append((np.float32(weight) * items, users, half_history))
            if bias is not None:
                biases[half_history] = biases.get(half_history, 0) + np.float32(weight) * bias
        blocks += [(bias[:, None], None, half_history) for half_history, bias in biases.items()]
        self.index = InnerProductIndex.pack(np.concatenate([it[0] for it in blocks], axis=1))
        ends = np.cumsum([items.shape[1] for items, *_ in blocks]).tolist()
        self._width = padded(ends[-1])
        self._blocks = [
            (slice(end - items.shape[1], end), users, items.shape[1])
            for end, (items, users, _) in zip(ends, blocks, strict=True)
        ]
        self._half_history = np.zeros(self._width, np.float32)
        for (columns, *_), (*_, half_history) in zip(self._blocks, blocks, strict=True):
            self._half_history[columns] = half_history
        self._shrinks = self._half_history.any()
        self._only_block: Callable[[Queries], Floats] | None = None
        if len(blocks) == 1 and not self._shrinks:
            self._only_block = blocks[0][1]

    def user_vectors(self, queries: Queries) -> Floats:
        """An aligned row for each query."""
        if self._only_block is not None:
            return self._only_block(queries)
        vectors = np.zeros((len(queries.rows), self._width), np.float32)
        for columns, users, width in self._blocks:
            vectors[:, columns] = users(queries)[:, :width] if users else 1
        if self._shrinks:
            lengths = queries.log.pairs.counts.take(queries.rows)[:, None].astype(np.float32) + 1
            vectors *= lengths / (lengths + self._half_history)
        return vectors

    def top(
        self, queries: Queries, n: int, excluded: Mask | None, repeats: bool
    ) -> tuple[Indices, Floats]:
        """The `n` best items of each query and their scores, padded with -1."""
        index, vectors = self.index, self.user_vectors(queries)
        indptr, seen = queries.seen()
        bits = index.padding if excluded is None else index.excluding(excluded)
        return index.best(vectors, indptr * 0 if repeats else indptr, seen, bits, n)

    def score(self, queries: Queries, positions: Indices, items: Indices) -> Floats:
        """The score of each item for the query at the matching position. Positions ascend."""
        distinct, columns = np.unique(items, return_inverse=True)
        vectors = self.user_vectors(queries), align(self.index.vectors(distinct))
        biases = (np.zeros(len(side), np.float32) for side in vectors)
        return score_pairs(*vectors, next(biases), next(biases), positions, columns.astype("i"))
