"""Features for a row's prior mean: who rated what, and any attributes.

Which items a user chose says much about the ratings they give. The leading singular vectors of
the 0/1 matrix carry most of that, at a small fraction of the cost of SVD++ (Koren, 2008).
"""

from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Floats, Indices, align
from penchant.kernels.dense import cross, multiply
from penchant.kernels.streams import normal_rows
from penchant.solvers.problem import ITEMS, USERS, Problem

_FEWEST_VECTORS, _MOST_VECTORS = 62, 254  # with two more columns, whole cache lines
_OVERSAMPLING = 18  # more vectors, with which the wanted ones converge in a few passes
_PASSES = 5


class Features(NamedTuple):
    """The columns from which one side's prior means are regressed."""

    values: Floats
    """Aligned."""
    groups: Indices
    """For each column, the group that shares one ridge penalty."""


def row_features(problem: Problem, rank: int, rng: np.random.Generator) -> list[Features]:
    """For each side: a constant, the log count, the pattern's singular vectors, and attributes."""
    patterns = singular_vectors(problem, vector_count(rank), _PASSES, rng)
    return [_features(problem, side, patterns.pop(0)) for side in (USERS, ITEMS)]


def _features(problem: Problem, side: int, pattern: Floats) -> Features:
    logs = np.log(problem.counts[side]).astype(np.float32)
    pattern -= pattern.mean(axis=0)
    pattern /= max(float(np.sqrt(np.mean(pattern**2))), 1e-4)  # a full table has no pattern
    # Later singular vectors matter less, so each octave of them learns its own penalty.
    groups = [0, 1, *(2 + np.log2(1 + np.arange(pattern.shape[1])).astype(int))]
    columns = [np.ones_like(logs), (logs - logs.mean()) / (logs.std() + 1e-3), pattern]
    if (attributes := problem.attributes[side]) is not None:
        groups += [groups[-1] + 1] * attributes.shape[1]
        columns.append(attributes)
    return Features(align(np.column_stack(columns)), np.array(groups, np.int32))


def vector_count(rank: int) -> int:
    """How many singular vectors are worth their cost, for factors of this rank."""
    return min(max(2 * rank, _FEWEST_VECTORS), _MOST_VECTORS)


def singular_vectors(
    problem: Problem, count: int, passes: int, rng: np.random.Generator
) -> list[Floats]:
    """Each side's coordinates in a randomized SVD (Halko et al., 2011) of the 0/1 matrix.

    Rows and columns are divided by the fourth root of their counts, so that the busy ones do not
    take all the vectors. As in SVD++, a row gets its columns' sum over the root of its count.
    """
    scales = [
        (np.maximum(counts, 1) ** -0.25).astype(np.float32)[:, None] for counts in problem.counts
    ]
    short = int(np.argmin(problem.shape))  # the side that is cheaper to orthonormalize
    vectors = normal_rows(problem.shape[short], count + _OVERSAMPLING, 1.0, rng)
    for remaining in reversed(range(passes)):
        vectors *= scales[short]
        image = problem.sums(1 - short, vectors)
        image *= scales[1 - short] ** 2
        vectors = problem.sums(short, image)
        vectors *= scales[short]
        eigenvalues, basis = np.linalg.eigh(cross(vectors, vectors))
        kept = np.flatnonzero(eigenvalues > 1e-7 * eigenvalues[-1])[::-1]
        kept = kept if remaining else kept[:count]
        vectors = multiply(vectors, basis[:, kept] / np.sqrt(eigenvalues[kept]))
    vectors *= scales[short]
    image = problem.sums(1 - short, vectors)[:, : len(kept)]
    image *= scales[1 - short] ** 2
    vectors = vectors[:, : len(kept)] * (eigenvalues[kept] ** 0.25).astype(np.float32)
    return [vectors, image] if short == USERS else [image, vectors]
