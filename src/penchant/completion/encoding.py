"""Category columns as vectors, so that they sit beside standardized numbers in one linear model.

A column with few levels gets contrasts, which span the same space as one-hot vectors. One with many
gets each level's shrunk means of the other columns (means encoding; Johannemann et al., 2019).
Either way the vectors are whitened: over the rows, they have mean zero and identity covariance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from penchant.kernels.arrays import Doubles, Offsets

# Contrasts are not shrunk, and their cost grows with the cube of their number.
_CONTRAST_LEVELS, _ROWS_PER_LEVEL = (4, 24), 15
_BATCH_SCORES = 1 << 22
_MEANS = 12  # dimensions of a means encoding
_SIGNIFICANT = 2.5  # standard errors by which the levels' means must differ beyond chance


@dataclass(frozen=True)
class Category:
    """One encoded column. A cell holds the index of its level, or NaN."""

    column: int
    span: slice
    """Its columns in the encoded table."""
    vectors: Doubles
    """A row for each level."""
    shares: Doubles

    def encoded(self, cells: Doubles) -> Doubles:
        """A vector for each cell. A level that was not fitted, or -1, is as good as blank."""
        vectors = np.where(self.shares[:, None] > 0, self.vectors, np.nan)
        vectors = np.vstack([vectors, np.full(vectors.shape[1], np.nan)])
        return np.asarray(vectors[np.nan_to_num(cells, nan=-1).astype(np.int64)])

    def likeliest(self, predicted: Doubles, deviations: Doubles) -> Offsets:
        """The most probable level for each predicted vector.

        Contrasts give the probabilities directly. Means need a discriminant analysis, in which the
        levels' shares take the place of the model's standard normal distribution of the vector.
        """
        if self.vectors.shape[1] + 1 == np.count_nonzero(self.shares):
            return np.asarray(np.argmax(self.shares * (1 + predicted @ self.vectors.T), axis=1))
        precisions = deviations.clip(1e-2, 1) ** -2
        terms = np.hstack([predicted * precisions, (1 - precisions) / 2])
        slopes = np.hstack([self.vectors, self.vectors**2]).T
        with np.errstate(divide="ignore"):
            priors = np.log(self.shares)
        parts = np.array_split(terms, 1 + len(terms) * len(priors) // _BATCH_SCORES)
        return np.concatenate([np.argmax(part @ slopes + priors, axis=1) for part in parts])


@dataclass(frozen=True)
class Encoder:
    """Replaces the category columns of a table, which follow its numeric ones, by vectors."""

    numeric: int
    categories: tuple[Category, ...]

    @classmethod
    def fit(cls, table: Doubles, levels: Sequence[int]) -> tuple[Self, Doubles]:
        """The encoder, and the table to train on. `levels` counts each category's levels."""
        numeric = table.shape[1] - len(levels)
        blocks, categories = [table[:, :numeric]], []
        most = np.clip(len(table) // _ROWS_PER_LEVEL, *_CONTRAST_LEVELS)
        for column, count in sorted(enumerate(levels, numeric), key=lambda pair: pair[1]):
            present = table[:, column] >= 0
            cells = table[present, column].astype(np.int64)
            shares = np.bincount(cells, minlength=count) / max(1, len(cells))
            if count <= most:
                vectors = _contrasts(shares)
                rows = vectors[cells]
            else:
                vectors, rows = _means(cells, shares, np.hstack(blocks)[present])
            start = sum(block.shape[1] for block in blocks)
            span = slice(start, start + vectors.shape[1])
            categories.append(Category(column, span, vectors, shares))
            blocks.append(np.full((len(table), vectors.shape[1]), np.nan))
            blocks[-1][present] = rows
        return cls(numeric, tuple(categories)), np.hstack(blocks)

    def encoded(self, table: Doubles) -> Doubles:
        """The encoded rows, with NaN throughout the span of a blank category."""
        vectors = (category.encoded(table[:, category.column]) for category in self.categories)
        return np.hstack([table[:, : self.numeric], *vectors])

    @property
    def spans(self) -> list[slice]:
        """The encoded columns of each number, and then of each category, which may have none."""
        numbers = [slice(at, at + 1) for at in range(self.numeric)]
        return numbers + [category.span for category in self.categories]


def _contrasts(shares: Doubles) -> Doubles:
    used = np.flatnonzero(shares)
    roots = np.sqrt(shares[used, None])
    vectors = np.zeros((len(shares), max(0, len(used) - 1)))
    vectors[used] = np.linalg.qr(roots, "complete")[0][:, 1:] / roots
    return vectors


def _means(cells: Offsets, shares: Doubles, others: Doubles) -> tuple[Doubles, Doubles]:
    """Each level's vector, and each row's with the row itself left out of its level's means."""
    present, known = ~np.isnan(others), np.nan_to_num(others)
    size = np.maximum(present.sum(axis=0), 1)
    known -= present * known.sum(axis=0) / size
    counts, sums = np.zeros((2, len(shares), others.shape[1]))
    np.add.at(counts, cells, present)
    np.add.at(sums, cells, known)
    # One-way analysis of variance gives the penalty of a random-intercept model.
    groups = np.maximum(np.count_nonzero(counts, axis=0) - 1, 1)
    freedom = np.maximum(size - groups - 1, 1)
    explained = np.sum(sums**2 / np.maximum(counts, 1), axis=0)
    ratio = explained / groups / ((np.sum(known**2, axis=0) - explained) / freedom + 1e-9)
    kept = ratio > 1 + _SIGNIFICANT * np.sqrt(2 / groups + 2 / freedom)
    penalty = (size / (groups + 1))[kept] / (ratio[kept] - 1)
    means = sums[:, kept] / (counts[:, kept] + penalty)
    rows = (sums[cells] - known)[:, kept] / ((counts[cells] - present)[:, kept] + penalty)
    centre = shares @ means
    variances, axes = np.linalg.eigh((means - centre).T * shares @ (means - centre))
    best = np.flatnonzero(variances > 1e-3)[-min(_MEANS, len(shares) // 2) :]
    whitening = axes[:, best] / np.sqrt(variances[best])
    return (means - centre) @ whitening, (rows - centre) @ whitening
