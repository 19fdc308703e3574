"""The users most like a user, and the items most like an item."""

import numpy as np

from penchant.kernels.arrays import Floats, Indices, align
from penchant.kernels.top import InnerProductIndex
from penchant.model.state import ModelState

_RELIABLE_COUNT = 10  # a neighbour with this many observations keeps half of its cosine


class Similarity:
    """Cosines between the factors of one side, discounted where a row is barely observed."""

    def __init__(self, state: ModelState, side: int) -> None:
        self._factors, counts = state.ranker.factors(side)[0], state.counts[side]
        scales = (counts / (counts + _RELIABLE_COUNT) / _lengths(self._factors)).astype(np.float32)
        self._index = InnerProductIndex.pack(self._factors * scales[:, None])

    def nearest(self, row: int, n: int) -> tuple[Indices, Floats]:
        """Up to `n` other rows with a positive score."""
        query, itself = self._factors[row : row + 1], (np.array([0, 1]), np.array([row], np.int32))
        found, scores = self._index.best(
            align(query / _lengths(query)), *itself, self._index.padding, min(n, len(self._factors))
        )
        return found[scores > 0], scores[scores > 0]


def _lengths(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows))).clip(1e-20)
