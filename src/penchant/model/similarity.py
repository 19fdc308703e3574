"""The users most like a user, and the items most like an item.

Each row gets one vector, which joins its unit factors of every kind and its attributes. Factors
count for less where a row is barely observed, so that chance overlaps do not come first.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Floats, Indices, Mask, align
from penchant.kernels.sparse import CSR
from penchant.kernels.top import InnerProductIndex
from penchant.model.state import ModelState

# Wider attributes are projected at random to this width, which errs by about 0.09 in a cosine.
_CONTENT_WIDTH = 128
_PROJECTED_AT_ONCE = 16
_INDEXED_BYTES = 50_000_000  # an index answers a few times faster, but copies the vectors twice
_LEAST_RELIABILITY = 1e-3  # of a query, so that a row with no events still has a direction


class _Part(NamedTuple):
    """One kind of vectors."""

    values: Floats
    lengths: Floats
    scales: Floats
    """The length that each row gets in the joined vector."""


class Similarity:
    """The nearest neighbours on one side, by the dot products of `vectors`."""

    def __init__(self, state: ModelState, side: int) -> None:
        self._state, self._side = state, side

    @cached_property
    def _parts(self) -> list[_Part]:
        state, side = self._state, self._side
        blend, counts, table = state.similarity, state.counts[side], state.features[side]
        content = None if table is None or not len(table.tfidf.data) else table.tfidf
        parts = []
        kinds = list(zip(state.ranker.factors(side), blend.factors, strict=False))
        total = sum(weight for _, (weight, _) in kinds)
        for factors, (weight, half) in kinds:
            reliability = counts / (counts + half)
            if content is not None and counts.any():
                # Factors regressed from attributes are trusted as an average row's are.
                estimated = (counts == 0) & (content.counts > 0)
                reliability[estimated] = reliability[counts > 0].mean()
            scales = ((weight / total) ** 0.5 * reliability).astype(np.float32)
            parts.append(_Part(factors, _lengths(factors), scales))
        if content is not None and blend.content:
            scales = np.full(len(counts), blend.content**0.5, np.float32)
            values = _projected(content)
            parts.append(_Part(values, _lengths(values), scales))
        return parts

    def vectors(self, rows: slice | Indices = slice(None), least: float = 0.0) -> Floats:
        """A vector for each row, with the first part's length raised to at least `least`."""
        lengths = self._parts[0].lengths[rows]
        joined = np.empty((len(lengths), sum(it.values.shape[1] for it in self._parts)), np.float32)
        start = 0
        for at, (values, lengths, scales) in enumerate(self._parts):
            gains = np.maximum(scales[rows], 0 if at else least) / lengths[rows]
            out, start = joined[:, start : start + values.shape[1]], start + values.shape[1]
            np.multiply(values[rows], gains[:, None], out=out)
        return joined

    def directions(self, *wanted: Indices) -> tuple[Floats, Indices]:
        """Aligned vectors of length 1, and which of them belongs to each of the wanted rows."""
        if not self._is_large:
            return self._all_directions
        rows = np.unique(np.concatenate(wanted, axis=None))
        rows = rows[rows >= 0]
        places = np.empty(len(self._state.counts[self._side]), np.int32)
        places[rows] = np.arange(len(rows))
        return self._units(rows), places

    @cached_property
    def _all_directions(self) -> tuple[Floats, Indices]:
        vectors = self._units(slice(None))
        return vectors, np.arange(len(vectors), dtype=np.int32)

    def _units(self, rows: slice | Indices) -> Floats:
        vectors = align(self.vectors(rows, _LEAST_RELIABILITY))
        vectors /= _lengths(vectors)[:, None]
        return vectors

    @cached_property
    def _index(self) -> InnerProductIndex:
        return InnerProductIndex.pack(self.vectors())

    @cached_property
    def _is_large(self) -> bool:
        return sum(part.values.nbytes for part in self._parts) > _INDEXED_BYTES

    def nearest(self, row: int, n: int, excluded: Mask | None = None) -> tuple[Indices, Floats]:
        """Up to `n` other rows with a positive score, best first."""
        n = min(n, len(self._state.counts[self._side]))
        if self._is_large:
            found, scores = self._scan(row, n, excluded)
        else:
            index, itself = self._index, (np.array([0, 1]), np.array([row], np.int32))
            bits = index.excluding(excluded)
            found, scores = index.best(self._all_directions[0][row : row + 1], *itself, bits, n)
        return found[scores > 0], scores[scores > 0]

    def _scan(self, row: int, n: int, excluded: Mask | None) -> tuple[Indices, Floats]:
        """The nearest rows, from the model's own arrays."""
        query, start = self.vectors(slice(row, row + 1), _LEAST_RELIABILITY), 0
        query /= _lengths(query)
        scores = np.zeros(len(self._state.counts[self._side]), np.float32)
        for values, lengths, scales in self._parts:
            own, start = query[0, start : start + values.shape[1]], start + values.shape[1]
            scores += np.einsum("ij,j->i", values, own) * scales / lengths
        scores[row] = scores[row if excluded is None else excluded] = 0
        best = np.flatnonzero((scores >= np.partition(scores, -n)[-n]) & (scores > 0))
        best = best[np.argsort(-scores[best], kind="stable")[:n]]
        return best.astype(np.int32), scores[best]


def _lengths(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows))).clip(1e-20)


def _projected(features: CSR) -> Floats:
    """Dense rows with the same cosines, or nearly so (Johnson and Lindenstrauss, 1984)."""
    width = features.n_columns
    if width <= _CONTENT_WIDTH:
        return features.sums(align(np.eye(width)), weighted=True)[:, :width]
    rng = np.random.default_rng(0)
    projected = np.empty((len(features), _CONTENT_WIDTH), np.float32)
    for part in np.split(projected, _CONTENT_WIDTH // _PROJECTED_AT_ONCE, axis=1):
        directions = align(rng.standard_normal((width, _PROJECTED_AT_ONCE), "f"))
        part[:] = features.sums(directions, weighted=True)
    return projected
