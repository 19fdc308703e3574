"""A feature table as a matrix: sparse TF-IDF weights, or a few dense side features."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from penchant import limits
from penchant.kernels.arrays import Doubles, Floats, Offsets
from penchant.kernels.sparse import CSR

if TYPE_CHECKING:
    from penchant.data.features import FeatureTable, NumberColumn, TagColumn

MAX_DENSE_FEATURES = 128
_BINS = 8  # quantiles of a number, each of which counts as a tag
_FULL_WORDS = 8  # a longer text weighs only as much as this many tags, so it cannot drown them


def tfidf(table: "FeatureTable") -> CSR:
    """TF-IDF weights (Salton and Buckley, 1988), with each row scaled to length 1.

    A tag that only one row has relates no two rows, and one that all have tells none apart, so
    both are left out.
    """
    rows, indices, weights, width = [np.empty(0, "i")], [np.empty(0, "i")], [np.empty(0)], 0
    for column in table.columns:
        cells = _as_tags(column)
        frequencies = cells.column_counts()
        useful = (frequencies > 1) & (frequencies < table.size)
        cells = cells.where(useful[cells.indices])
        values = (1 + np.log(cells.data)) * np.log(table.size / frequencies[cells.indices])
        if column.kind in ("text", "title"):
            values /= np.repeat(np.sqrt(np.maximum(cells.counts / _FULL_WORDS, 1)), cells.counts)
        rows.append(cells.row_indices())
        indices.append((width + np.cumsum(useful) - 1).astype(np.int32)[cells.indices])
        weights.append(values)
        width += int(useful.sum())
    owners, values = np.concatenate(rows), np.concatenate(weights)
    values /= np.sqrt(np.bincount(owners, values**2))[owners]
    shape = table.size, max(1, width)
    return CSR.from_cells(owners, np.concatenate(indices), values.astype(np.float32), shape)


def _as_tags(column: Any) -> CSR:
    """The cells of a column of tags, or each number's quantile as a tag. A flag is one tag."""
    if column.kind not in ("number", "date"):
        cells: CSR = column.cells
        return cells
    known = np.isfinite(column.values)
    if np.isin(column.values[known], (0, 1)).all():
        known = column.values == 1
    given = column.values[known]
    _, places, counts = np.unique(given, return_inverse=True, return_counts=True)
    middle_ranks = (2 * np.cumsum(counts) - counts)[places]
    bins = np.asarray(middle_ranks * _BINS // max(1, 2 * len(given)), np.int32)
    return CSR(np.append(0, np.cumsum(known)), bins, np.ones(len(bins), np.float32), _BINS)


class _Feature(NamedTuple):
    name: str
    support: int
    """The number of rows with a value; for a 0/1 feature, the size of the smaller class."""
    rows: Any
    values: Doubles | float = 1.0


def dense_features(table: "FeatureTable") -> tuple[Floats, list[str]]:
    """The numbers and the most common tags as centred columns, and the columns' names.

    The Gibbs sampler's cost grows with the square of their number, so there are few of them.
    """
    found: list[_Feature] = []
    column: Any
    for column in table.columns:
        if column.kind not in ("text", "title"):
            found += _one_hot(column) if column.kind == "tags" else _standardized(column)
    kept = sorted(found, key=lambda feature: -feature.support)[:MAX_DENSE_FEATURES]
    limits.check_memory("The table of features", 4 * table.size * len(kept), "Use fewer columns.")
    matrix = np.zeros((table.size, len(kept)), np.float32)
    for at, feature in enumerate(kept):
        matrix[feature.rows, at] = feature.values
    matrix -= matrix.mean(axis=0, dtype=np.float64).astype(np.float32)
    return matrix, [feature.name for feature in kept]


def _standardized(column: "NumberColumn") -> Iterator[_Feature]:
    """A standardized number with its outliers squashed by asinh, and an indicator of blanks."""
    known = np.isfinite(column.values)
    given = column.values[known]
    if len(given) and given.min() < given.max():
        given = given / np.abs(given).max()
        highest = given == given.max()
        if np.all(highest | (given == given.min())):
            support = int(min(highest.sum(), (~highest).sum()))
            yield _Feature(column.name, support, known, highest - highest.mean())
        else:
            deviations = given - np.median(given)
            spread = max(3 * float(np.median(np.abs(deviations[deviations != 0]))), 1e-100)
            squashed = np.clip(np.arcsinh(deviations / spread), -3, 3)
            scaled = (squashed - squashed.mean()) / squashed.std()
            yield _Feature(column.name, len(given), known, scaled)
    yield from _indicator(f"{column.name} is blank", np.flatnonzero(~known), len(known))


def _one_hot(column: "TagColumn") -> Iterator[_Feature]:
    """A 0/1 feature for each common tag."""
    by_tag = column.cells.transposed()
    common = np.argsort(-by_tag.counts, kind="stable")[:MAX_DENSE_FEATURES]
    if len(common) == 2 and np.all(column.cells.counts == 1):
        common = common[:1]  # the second category is the complement of the first
    for tag in common:
        rows = by_tag[tag : tag + 1].indices.astype(np.int64)
        yield from _indicator(f"{column.name}={column.labels[tag]}", rows, len(column.cells))


def _indicator(name: str, rows: Offsets, size: int) -> Iterator[_Feature]:
    """A 0/1 feature, or none if too few rows have it or lack it to estimate its effect."""
    support = min(len(rows), size - len(rows))
    if support >= max(min(5, max(2, size // 20)), size // 2000):
        yield _Feature(name, support, rows)
