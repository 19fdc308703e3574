"""The kernels of SGD and of coordinate descent, against plain NumPy."""

import numpy as np
import pytest

import penchant
from penchant.kernels import threads
from penchant.kernels.arrays import align
from penchant.kernels.sgd import BlockedRatings, Parameters, Step


def reference_epoch(cells, values, p, q, user_bias, item_bias, step, floor):
    squares = 0
    for (u, i), value in zip(cells, values, strict=True):
        error = value - user_bias[u] - item_bias[i] - p[u] @ q[i]
        squares += error**2
        user_bias[u] += step.bias_rate * (error - step.bias_penalty * user_bias[u])
        item_bias[i] += step.bias_rate * (error - step.bias_penalty * item_bias[i])
        p[u], q[i] = (
            np.maximum(floor, own + step.rate * (error * other - step.penalty * own))
            for own, other in ((p[u], q[i]), (q[i], p[u]))
        )
    return squares


@pytest.mark.parametrize(("rank", "nonnegative"), [(3, False), (64, False), (40, False), (3, True)])
def test_sgd_on_threads_is_the_plain_loop_over_the_grid(train, rank, nonnegative):
    rows, rng, step = train.pairs, np.random.default_rng(1), Step(0.05, 0.1, 0.02, 0.3)
    blocked = BlockedRatings.bucket(rows, rows.column_counts(), 3.0, 2.0)
    assert sorted(zip(*blocked.cells.T, blocked.values * 2 + 3, strict=True)) == list(
        zip(rows.row_indices(), rows.indices, rows.data, strict=True)
    )
    sizes = len(rows), rows.n_columns
    expected = [rng.uniform(0, 0.2, (n, rank)) for n in sizes] + [np.zeros(n) for n in sizes]
    actual = Parameters(*map(align, expected[:2]), *(bias.astype("f") for bias in expected[2:]))
    with threads.using(4):
        squares = blocked.descend(actual, step, nonnegative, np.random.default_rng(2))
    order = np.random.default_rng(2)
    stripes, bands = (
        order.permutation(len(blocked.blocks)),
        order.permutation(len(blocked.blocks[0]) - 1),
    )
    visits = np.concatenate(
        [np.arange(*blocked.blocks[s, b : b + 2]) for s in stripes for b in bands]
    )
    floor = 0 if nonnegative else -np.inf
    wanted = reference_epoch(blocked.cells[visits], blocked.values[visits], *expected, step, floor)
    assert squares == pytest.approx(wanted, rel=1e-4)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours[..., : theirs.shape[-1]], theirs, atol=1e-4)


@pytest.mark.parametrize("nonnegative", [False, True])
def test_coordinate_descent_is_the_closed_form_update_over_observed_cells(nonnegative):
    rng = np.random.default_rng(0)
    table = np.where(rng.random((30, 20)) < 0.6, rng.normal(1, 2, (30, 20)), np.nan)
    u, v, seen = rng.random((30, 3)), rng.random((20, 3)), ~np.isnan(table)
    solver = penchant.CoordinateDescent(None, 2, 0, biases=False, nonnegative=nonnegative)
    model = penchant.fit(table, solver, start=(u, v))
    for k in [0, 1, 2] * 2:
        for own, other, values, mask in ((u, v, table, seen), (v, u, table.T, seen.T)):
            rest = np.nan_to_num(values - own @ other.T + np.outer(own[:, k], other[:, k]))
            best = rest @ other[:, k] / (mask @ other[:, k] ** 2 + 1e-6)
            own[:, k] = np.maximum(best, 0) if nonnegative else best
    np.testing.assert_allclose(model.user_factors, u, atol=2e-3)
    np.testing.assert_allclose(model.item_factors, v, atol=2e-3)
    assert model.curve[-1].training_rmse == pytest.approx(
        np.nanmean((table - u @ v.T) ** 2) ** 0.5, rel=1e-3
    )
