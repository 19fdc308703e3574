import numpy as np
import pytest

from penchant.kernels.sparse import CSR
from penchant.solvers import cold_start


def planted(noise):
    rng = np.random.default_rng(0)
    dense = (rng.random((400, 60)) < 0.1) * np.float32(0.4)
    dense[-1] = 0
    rows, columns = (side.astype(np.int32) for side in np.nonzero(dense))
    truth = dense @ rng.normal(size=(60, 70)) + 1
    targets = (truth + rng.normal(0, noise, truth.shape)).astype(np.float32)
    return CSR.from_cells(rows, columns, dense[rows, columns], dense.shape), dense, truth, targets


@pytest.mark.parametrize("noise", [0.3, 3, 10])
def test_the_ridge_is_as_good_as_the_exact_one_at_its_best_penalty(noise):
    features, dense, truth, targets = planted(noise)
    weights = np.float32([1, 2] * 150 + [0] * 100)
    centred = dense - np.average(dense, axis=0, weights=weights)
    mean, weighted = np.average(targets, axis=0, weights=weights), centred.T * weights
    exact = [
        mean + centred @ np.linalg.solve(weighted @ centred + it * np.eye(60), weighted @ targets)
        for it in np.geomspace(0.01, 1000, 30)
    ]
    best = min(np.mean((it - truth)[300:] ** 2) for it in exact)
    found = cold_start.regress(features, targets, weights)
    assert np.mean((found - truth[300:]) ** 2) < 1.2 * best


def test_cold_factors_have_one_length_and_need_features():
    features, _, _, factors = planted(0.3)
    cold = cold_start.cold_factors(features, factors, np.array([5] * 300 + [0] * 100))
    lengths, described = np.linalg.norm(cold, axis=1), features.counts[300:] > 0
    np.testing.assert_allclose(lengths[described], lengths[0], rtol=1e-4)
    assert 0 < lengths[0] < np.median(np.linalg.norm(factors, axis=1))
    assert not cold[-1].any()


def test_a_penalty_chosen_on_a_sample_of_the_rows_predicts_as_well(monkeypatch):
    features, _, truth, targets = planted(3)
    weights = np.float32([1] * 350 + [0] * 50)
    best = np.mean((cold_start.regress(features, targets, weights) - truth[350:]) ** 2)
    monkeypatch.setattr(cold_start, "_ROWS_FOR_PENALTY", 150)
    assert np.mean((cold_start.regress(features, targets, weights) - truth[350:]) ** 2) < 1.2 * best
