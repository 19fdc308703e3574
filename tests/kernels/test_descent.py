"""The kernels of SGD and of coordinate descent, against plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest

import penchant
from penchant.kernels import threads
from penchant.kernels.arrays import align
from penchant.kernels.sgd import BlockedRatings, Parameters, Step


def reference_step(users, i, values, weights, products, parameters, step, floor):
    """One step on some ratings of one item. Gives their squared error."""
    p, q, user_bias, item_bias = parameters
    errors, counts = values - user_bias[users] - item_bias[i] - products, np.minimum(weights, 1)
    pulls, old = weights * errors, p[users]
    decays = 1 - counts * step.rate * step.penalty
    bias_decays = 1 - counts * step.bias_rate * step.bias_penalty
    user_bias[users] = bias_decays * user_bias[users] + step.bias_rate * pulls
    item_bias[i] = bias_decays.prod() * item_bias[i] + step.bias_rate * pulls.sum()
    p[users] = np.maximum(floor, decays[:, None] * old + step.rate * np.outer(pulls, q[i]))
    q[i] = np.maximum(floor, decays.prod() * q[i] + step.rate * pulls @ old)
    return counts @ errors**2


def reference_block(blocked, start, middle, stop, parameters, *rest):
    (users, items), (p, q) = blocked.cells.T, parameters[:2]
    weights = np.ones(len(users)) if blocked.weights is None else blocked.weights

    def products(at):
        return p[users[at]] @ q[items[at.start]]

    def learn(at, found):
        ratings = users[at], items[at.start], blocked.values[at], weights[at]
        return reference_step(*ratings, found, parameters, *rest)

    quads, squares = [slice(at, at + 4) for at in range(start, middle, 4)], 0
    found = [products(quad) for quad in quads[:1]]
    for number, quad in enumerate(quads):
        assert len(set(items[quad])) == 1
        found += [products(following) for following in quads[number + 1 : number + 2]]
        squares += learn(quad, found[number])
    singles = (slice(at, at + 1) for at in range(middle, stop))
    return squares + sum(learn(single, products(single)) for single in singles)


@pytest.mark.parametrize(
    ("rank", "nonnegative", "weighted"),
    [(3, False, False), (64, False, False), (40, False, False), (3, True, False), (3, False, True)],
)
def test_sgd_on_threads_is_the_plain_loop_over_the_blocks(rank, nonnegative, weighted):
    rng, step = np.random.default_rng(1), Step(0.05, 0.1, 0.02, 0.3)
    table = np.where(rng.random((300, 40)) < rng.random(40), rng.integers(1, 6, (300, 40)), np.nan)
    rows = penchant.read(table).pairs
    weights = rng.uniform(0, 2, len(rows.data)).astype("f") if weighted else None
    blocked = BlockedRatings.bucket(
        replace(rows, weights=weights), rows.column_counts(), 3, 2.0, 16
    )
    order = np.lexsort(blocked.cells.T[::-1])
    assert np.array_equal(blocked.cells[order].T, [rows.row_indices(), rows.indices])
    assert np.array_equal(blocked.values[order] * 2 + 3, rows.data)
    assert not weighted or np.array_equal(blocked.weights[order], weights)
    expected = [rng.uniform(0, 0.2, (n, rank)) for n in table.shape]
    expected += [np.zeros(n) for n in table.shape]
    actual = Parameters(*map(align, expected[:2]), *(bias.astype("f") for bias in expected[2:]))
    with threads.using(4):
        squares = blocked.descend(actual, step, nonnegative, np.random.default_rng(2))
    rng, blocks = np.random.default_rng(2), blocked.blocks
    stripes, bands = rng.permutation(len(blocks)), rng.permutation(blocks.shape[1] // 2)
    rest = expected, step, 0 if nonnegative else -np.inf
    wanted = sum(
        reference_block(blocked, *blocks[s, 2 * b : 2 * b + 3], *rest)
        for s in stripes
        for b in bands
    )
    assert squares == pytest.approx(wanted, rel=1e-4)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours[..., : theirs.shape[-1]], theirs, atol=1e-4)


@pytest.mark.parametrize("groups", [[[0], [1], [2]], [[0, 1, 2, 3], [4, 5, 6]]])
@pytest.mark.parametrize("nonnegative", [False, True])
def test_coordinate_descent_is_the_closed_form_update_over_observed_cells(nonnegative, groups):
    rng = np.random.default_rng(0)
    table = np.where(rng.random((30, 20)) < 0.6, rng.normal(1, 2, (30, 20)), np.nan)
    rank = groups[-1][-1] + 1
    u, v, seen = rng.random((30, rank)), rng.random((20, rank)), ~np.isnan(table)
    solver = penchant.CoordinateDescent(None, 2, 0, biases=False, nonnegative=nonnegative)
    model = penchant.fit(table, solver, start=(u, v))
    for group in groups * 2:
        for own, other, values, mask in ((u, v, table, seen), (v, u, table.T, seen.T)):
            for k in group:
                rest = np.nan_to_num(values - own @ other.T + np.outer(own[:, k], other[:, k]))
                best = rest @ other[:, k] / (mask @ other[:, k] ** 2 + 1e-6)
                own[:, k] = np.maximum(best, 0) if nonnegative else best
    np.testing.assert_allclose(model.user_factors, u, atol=2e-3)
    np.testing.assert_allclose(model.item_factors, v, atol=2e-3)
    assert model.curve[-1].training_rmse == pytest.approx(
        np.nanmean((table - u @ v.T) ** 2) ** 0.5, rel=1e-3
    )


def test_coordinate_descent_finds_the_leading_directions_in_its_first_epoch():
    ratings, truth = penchant.datasets.low_rank(300, 200, 3, density=0.3, seed=0)
    model = penchant.fit(ratings, penchant.CoordinateDescent(16, 1))
    assert model.curve[0].training_rmse < 0.3 * truth.std()
