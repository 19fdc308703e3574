"""The fixed combination: a weighted sum of the scorers that are inner products."""

from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Floats, Indices, Mask, Offsets, align, padded
from penchant.kernels.pairs import score_pairs
from penchant.kernels.rerank import appended
from penchant.kernels.top import InnerProductIndex
from penchant.scorers.base import InnerProduct, Queries, Scorer
from penchant.scorers.registry import Weight


class _Block(NamedTuple):
    """Some columns of the joined vectors."""

    items: Floats
    scorer: int | None
    """The position of the scorer whose user vectors go with them. With None, users have a 1."""
    half_history: float


class FixedSum:
    """A weighted sum of inner products is one inner product, so its top items are found quickly.

    Pruning by vector length is tightest when the two sides have similar proportions. So weights go
    on the items' side, and item biases that share a `half_history` share one column.
    """

    def __init__(self, scorers: tuple[Scorer, ...], weights: tuple[Weight, ...]) -> None:
        self.terms = [
            scorer.inner_product() if weight.value else InnerProduct()
            for scorer, weight in zip(scorers, weights, strict=True)
        ]
        blocks, biases = [], dict[float, Floats]()
        for at, (term, (value, half)) in enumerate(zip(self.terms, weights, strict=True)):
            if term.item_vectors is not None:
                blocks.append(_Block(np.float32(value) * term.item_vectors, at, half))
            if term.item_bias is not None:
                biases[half] = np.float32(value) * term.item_bias + biases.get(half, 0)
        blocks += [_Block(bias[:, None], None, half) for half, bias in biases.items()]
        self.index = InnerProductIndex.pack(np.concatenate([it.items for it in blocks], axis=1))
        widths = [block.items.shape[1] for block in blocks]
        starts = np.cumsum([0, *widths]).tolist()
        self._columns = list(zip(starts, widths, (it.scorer for it in blocks), strict=False))
        self._half_history = np.zeros(padded(starts[-1]), np.float32)
        self._half_history[: starts[-1]] = np.repeat([it.half_history for it in blocks], widths)
        self._shrinks = self._half_history.any()
        self._only_scorer = blocks[0].scorer if len(blocks) == 1 and not self._shrinks else None

    def scorer_vectors(self, queries: Queries) -> list[Floats | None]:
        """Each scorer's own vectors for the queries."""
        return [term.user_vectors(queries) if term.user_vectors else None for term in self.terms]

    def joined(
        self, queries: Queries, vectors: list[Floats | None], counts: Offsets | None = None
    ) -> Floats:
        """The scorers' vectors as one aligned row for each query. `counts` replaces the log's."""
        if self._only_scorer is not None and (only := vectors[self._only_scorer]) is not None:
            return only
        rows = np.zeros((len(queries.rows), len(self._half_history)), np.float32)
        for start, width, scorer in self._columns:
            own = None if scorer is None else vectors[scorer]
            rows[:, start : start + width] = 1 if own is None else own[:, :width]
        if self._shrinks:
            counts = queries.log.cells.counts if counts is None else counts
            lengths = counts.take(queries.rows)[:, None].astype(np.float32) + 1
            rows *= lengths / (lengths + self._half_history)
        return rows

    def user_vectors(self, queries: Queries) -> Floats:
        """An aligned row for each query."""
        return self.joined(queries, self.scorer_vectors(queries))

    def top(
        self,
        queries: Queries,
        n: int,
        excluded: Mask | None,
        repeats: bool,
        also: Indices | None = None,
    ) -> tuple[Indices, Floats]:
        """The `n` best items of each query and their scores, padded with -1, and then `also`."""
        bits = self.index.excluding(excluded)
        vectors, blocked = self.user_vectors(queries), queries.blocked(repeats)
        best = self.index.best(vectors, *blocked, bits, n)
        if also is None:
            return best
        items = self.index.vectors(also)
        return appended(
            best, also, np.einsum("qk,ik->qi", vectors[:, : items.shape[1]], items), blocked
        )

    def score(self, queries: Queries, positions: Indices, items: Indices) -> Floats:
        """The score of each item for the query at the matching position. Positions ascend."""
        distinct, columns = np.unique(items, return_inverse=True)
        vectors = self.user_vectors(queries), align(self.index.vectors(distinct))
        biases = (np.zeros(len(side), np.float32) for side in vectors)
        return score_pairs(*vectors, next(biases), next(biases), positions, columns.astype("i"))
