import numpy as np
import pytest

import penchant
from penchant.solvers.pattern import singular_vectors
from penchant.solvers.problem import LocalProblem


@pytest.mark.parametrize("shape", [(150, 60), (60, 150)])
def test_the_vectors_are_those_of_an_exact_svd(shape):
    rng = np.random.default_rng(0)
    groups = [rng.integers(0, 4, size) for size in shape]
    pattern = rng.random(shape) < np.where(groups[0][:, None] == groups[1], 0.8, 0.05)
    cells = penchant.read((*np.nonzero(pattern), np.ones(pattern.sum())), kind="ratings").pairs
    found = singular_vectors(LocalProblem(cells), 4, 5, rng)
    scales = [pattern.sum(axis=axis)[:, None] ** -0.25 for axis in (1, 0)]
    left, values, right = np.linalg.svd(scales[0] * pattern * scales[1].T)
    for ours, vectors, scale in zip(found, (left, right.T), scales, strict=True):
        exact = vectors[:, :4] * values[:4] * scale
        np.testing.assert_allclose(np.abs(ours), np.abs(exact), atol=2e-3)
