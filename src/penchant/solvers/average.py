"""The mean of many products of factors, held as one product of bounded rank."""

from collections.abc import Sequence

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, aligned, padded
from penchant.kernels.dense import cross, multiply


class ProductAverage:
    """A running mean of `left @ right.T`, as an incremental truncated SVD.

    Factors are appended as columns, and truncated when the buffer is full. The SVD weights each row
    by its number of ratings, so it keeps the directions that matter for likely cells.
    """

    def __init__(self, counts: Sequence[np.ndarray], rank: int) -> None:
        self._rank, self._kept = rank, 2 * (rank + 1)  # keeping more gains under 0.0001
        width = padded(self._kept + 2 * rank)
        self._sides = [aligned(len(side), width) for side in counts]
        self._weights = [side.astype(np.float32) for side in counts]
        self.clear()

    def clear(self) -> None:
        """Forget what was added."""
        self._used, self.weight = 0, 0.0

    def add(self, left: Floats, right: Floats, weight: float = 1.0) -> None:
        """Add the product of the first `rank` columns of each."""
        if self._used + self._rank > self._sides[0].shape[1]:
            for side, projection in zip(self._sides, self._leading(self._kept), strict=True):
                multiply(side, projection, side[:, : padded(self._kept)])
            self._used = self._kept
        copies = [
            (factors[part, : self._rank], by, side[part, self._used : self._used + self._rank])
            for side, factors, by in zip(self._sides, (left, right), (weight, 1.0), strict=True)
            for part in threads.ranges(len(side), 40 * self._rank)
        ]
        threads.each(lambda copy: np.multiply(*copy), copies)
        self._used += self._rank
        self.weight += weight

    def factors(self, rank: int) -> list[Floats]:
        """The mean so far, as two aligned matrices of this rank with the strongest column first."""
        projections = self._leading(rank)
        return [
            multiply(side, projection / self.weight**0.5)
            for side, projection in zip(self._sides, projections, strict=True)
        ]

    def _leading(self, rank: int) -> list[Doubles]:
        """For each side, the matrix that takes its columns to `rank` balanced singular vectors."""
        used = self._used
        left, right = (
            cross(rows := side[:, :used], rows, weights / weights.sum())
            for side, weights in zip(self._sides, self._weights, strict=True)
        )
        root = np.linalg.cholesky(left + (1e-6 * np.trace(left) + 1e-30) * np.eye(used))
        squares, vectors = np.linalg.eigh(root.T @ right @ root)
        squares, vectors = squares[::-1][:rank], vectors[:, ::-1][:, :rank]
        balance = np.maximum(squares, 1e-12 * squares[0] + 1e-60) ** 0.25
        projections = np.linalg.solve(root.T, vectors) * balance, root @ vectors / balance
        return [
            np.pad(projection, ((0, 0), (0, rank - len(squares)))) for projection in projections
        ]
