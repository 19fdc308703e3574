"""The alternating solvers and the sampler's parts, against slow readable versions."""

import numpy as np
import pytest

import penchant
from penchant.kernels.arrays import align
from penchant.solvers.average import ProductAverage
from penchant.solvers.moments import Moments


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return np.where(rng.random((40, 30)) < 0.4, rng.integers(1, 6, (40, 30)), np.nan)


def test_als_solves_each_row_with_its_bias_and_a_count_scaled_penalty(table):
    rng, scale = np.random.default_rng(1), np.nanstd(table)
    p, q = rng.normal(size=(40, 4)), rng.normal(size=(30, 4))
    model = penchant.fit(table, penchant.ALS(epochs=2, regularization=0.1), start=(p, q))
    values = (table - np.nanmean(table)) / scale
    sides = [np.column_stack([f / scale**0.5, np.zeros(len(f))]) for f in (p, q)]
    for own, other, rows in [(*sides, values), (*sides[::-1], values.T)] * 2:
        for r, row in enumerate(rows):
            seen = ~np.isnan(row)
            design = np.column_stack([other[seen, :4], np.ones(seen.sum())])
            penalty = np.diag([0.1 * (seen.sum() + 20)] * 4 + [3])
            own[r] = np.linalg.solve(
                design.T @ design + penalty, design.T @ (row - other[:, 4])[seen]
            )
    np.testing.assert_allclose(model.user_factors, sides[0][:, :4] * scale**0.5, atol=1e-4)
    np.testing.assert_allclose(model.item_bias, sides[1][:, 4] * scale, atol=1e-4)


def test_implicit_als_reaches_a_minimum_of_its_objective(table):
    model = penchant.fit(table, penchant.ImplicitALS(5, 300, 2, 3, 0.5))
    x, y, seen = model.user_factors, model.item_factors, ~np.isnan(table)
    gradient = np.where(seen, 3 * table**0.5, 1) * (x @ y.T - seen)
    np.testing.assert_allclose(gradient @ y + 2 * x, 0, atol=0.02)
    np.testing.assert_allclose(gradient.T @ x + 2 * y, 0, atol=0.02)


def test_the_running_average_keeps_a_mean_whose_rank_fits():
    rng = np.random.default_rng(0)
    basis, lefts = rng.normal(size=(30, 6)), rng.normal(size=(40, 50, 4))
    rights = basis @ rng.normal(size=(40, 6, 4))
    average = ProductAverage((rng.integers(1, 9, 50), rng.integers(1, 9, 30)), rank=4)
    for left, right in zip(lefts, rights, strict=True):
        average.add(align(left), align(right))
    p, q = average.factors(6)
    np.testing.assert_allclose(p @ q.T, np.mean(lefts @ rights.mT, axis=0), atol=1e-3)


def test_moments_pool_across_chunks():
    values = np.random.default_rng(0).integers(0, 11, 200_000).astype(np.float32) / 10 + 1000
    moments = Moments.of(values)
    assert moments[:3] == pytest.approx(
        (200_000, values.mean(dtype=float), values.var(dtype=float))
    )
    assert moments.bounds == (1000, 1001)
    assert Moments.of(np.array([0.1, 0.1, 7], np.float32)).bounds == (0.1, np.inf)
