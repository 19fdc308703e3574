"""Features for a row's prior mean: who rated what, and any attributes.

Which items a user chose says much about the ratings they give. The leading singular vectors of
the 0/1 matrix carry most of that, at a small fraction of the cost of SVD++ (Koren, 2008).
"""

from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Floats, Indices, align
from penchant.kernels.dense import cross, multiply
from penchant.kernels.streams import normal_rows
from penchant.solvers.problem import Problem

_FEWEST_VECTORS, _MOST_VECTORS = 62, 254  # with two more columns, whole cache lines
_OVERSAMPLING = 18  # let the wanted ones converge in a few passes
_PASSES = 3


class Features(NamedTuple):
    """The columns from which one side's prior means are regressed."""

    values: Floats
    """Aligned."""
    groups: Indices
    """For each column, the group that shares one ridge penalty."""


def row_features(problem: Problem, side: int, rank: int, rng: np.random.Generator) -> Features:
    """A constant, the log count, the pattern's singular vectors, and the attributes."""
    logs = np.log(problem.counts[side]).astype(np.float32)
    pattern = _singular_vectors(
        problem, side, min(max(2 * rank, _FEWEST_VECTORS), _MOST_VECTORS), rng
    )
    pattern -= pattern.mean(axis=0)
    pattern /= max(float(np.sqrt(np.mean(pattern**2))), 1e-4)  # a full table has no pattern
    # Later singular vectors matter less, so each octave of them learns its own penalty.
    groups = [0, 1, *(2 + np.log2(1 + np.arange(pattern.shape[1])).astype(int))]
    columns = [np.ones_like(logs), (logs - logs.mean()) / (logs.std() + 1e-3), pattern]
    if (attributes := problem.attributes[side]) is not None:
        groups += [groups[-1] + 1] * attributes.shape[1]
        columns.append(attributes)
    return Features(align(np.column_stack(columns)), np.array(groups, np.int32))


def _singular_vectors(problem: Problem, side: int, count: int, rng: np.random.Generator) -> Floats:
    """Randomized SVD (Halko et al., 2011) of the 0/1 matrix, scaled down in busy rows."""
    own, other = problem.counts[side], problem.counts[1 - side]
    own_scale = (own**-0.5).astype(np.float32)[:, None]
    other_scale = (other**-0.25).astype(np.float32)[:, None]
    vectors = normal_rows(len(own), count + _OVERSAMPLING, 1.0, rng)
    for _ in range(_PASSES):
        vectors *= own_scale
        image = problem.sums(1 - side, vectors)
        image *= other_scale
        eigenvalues, basis = np.linalg.eigh(cross(image, image))
        nonzero = eigenvalues > 1e-6 * eigenvalues[-1]
        multiply(image, basis[:, nonzero] / np.sqrt(eigenvalues[nonzero]), image)
        image *= other_scale
        vectors = problem.sums(side, image)
        vectors *= own_scale
    basis = np.linalg.eigh(cross(vectors, vectors))[1]
    return multiply(vectors, basis[:, ::-1][:, :count])[:, :count]
