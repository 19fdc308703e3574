"""The users most like a user, and the items most like an item.

Each row gets one vector, which joins its unit factors of every kind and its attributes. Factors
count for less where a row is barely observed, so that chance overlaps do not come first.
"""

from functools import cached_property

import numpy as np

from penchant.kernels.arrays import Floats, Indices, Mask, align
from penchant.kernels.sparse import CSR
from penchant.kernels.top import InnerProductIndex
from penchant.model.state import ModelState

# Wider attributes are projected at random to this width, which errs by about 0.09 in a cosine.
_CONTENT_WIDTH = 128
_PROJECTED_AT_ONCE = 16
_LEAST_RELIABILITY = 1e-3  # of a query, so that a row with no events still has a direction


class Similarity:
    """The nearest neighbours on one side, by the dot products of `vectors`."""

    def __init__(self, state: ModelState, side: int) -> None:
        self._state, self._side = state, side

    @cached_property
    def _parts(self) -> list[tuple[Floats, Floats]]:
        """Each kind of vectors, with the length that each row of them gets."""
        state, side = self._state, self._side
        blend, counts, table = state.similarity, state.counts[side], state.features[side]
        content = None if table is None or not len(table.tfidf.data) else table.tfidf
        parts = []
        kinds = list(zip(state.ranker.factors(side), blend.factors, strict=False))
        total = sum(weight for _, (weight, _) in kinds)
        for factors, (weight, half) in kinds:
            reliability = counts / (counts + half)
            if content is not None and counts.any():
                # Factors regressed from attributes carry no chance overlap.
                estimated = (counts == 0) & (content.counts > 0)
                reliability[estimated] = np.average(reliability, weights=counts)
            parts.append((factors, ((weight / total) ** 0.5 * reliability).astype("f")))
        if content is not None and blend.content:
            scales = np.full(len(counts), blend.content**0.5, np.float32)
            parts.append((_projected(content), scales))
        return parts

    def vectors(self, rows: slice = slice(None), least: float = 0.0) -> Floats:
        """A vector for each row, with each part's scale raised to at least `least`."""
        parts = [
            _unit(values[rows]) * np.maximum(scales[rows, None], np.float32(least))
            for values, scales in self._parts
        ]
        return np.concatenate(parts, axis=1)

    @cached_property
    def directions(self) -> Floats:
        """Aligned vectors of length 1."""
        return align(_unit(self.vectors(least=_LEAST_RELIABILITY)))

    @cached_property
    def _index(self) -> InnerProductIndex:
        return InnerProductIndex.pack(self.vectors())

    def nearest(self, row: int, n: int, excluded: Mask | None = None) -> tuple[Indices, Floats]:
        """Up to `n` other rows with a positive score, best first."""
        index, itself = self._index, (np.array([0, 1]), np.array([row], np.int32))
        bits = index.padding if excluded is None else index.excluding(excluded)
        query = align(_unit(self.vectors(slice(row, row + 1), _LEAST_RELIABILITY)))
        found, scores = index.best(query, *itself, bits, min(n, len(index.order)))
        return found[scores > 0], scores[scores > 0]


def _unit(rows: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(1e-20)
    return np.asarray(rows / lengths[:, None])


def _projected(features: CSR) -> Floats:
    """Dense rows with the same cosines, or nearly so (Johnson and Lindenstrauss, 1984)."""
    width = features.n_columns
    if width <= _CONTENT_WIDTH:
        return features.sums(align(np.eye(width)), weighted=True)[:, :width]
    rng = np.random.default_rng(0)
    parts = [
        features.sums(align(rng.standard_normal((width, _PROJECTED_AT_ONCE), "f")), weighted=True)
        for _ in range(_CONTENT_WIDTH // _PROJECTED_AT_ONCE)
    ]
    return np.concatenate(parts, axis=1)
