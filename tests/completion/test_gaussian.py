import numpy as np
import pytest

from penchant.completion.gaussian import Gaussian


def test_blanks_get_their_conditional_means_and_deviations():
    rng = np.random.default_rng(0)
    mean, covariance = rng.normal(size=6), np.cov(rng.normal(size=(6, 12)))
    table = np.where(rng.random((40, 6)) < 0.5, np.nan, rng.normal(size=(40, 6)))
    model = Gaussian.of(mean, covariance)
    results = zip(table, model.filled(table), model.deviations(table), strict=True)
    for row, filled, deviations in results:
        seen = ~np.isnan(row)
        slopes = np.linalg.solve(covariance[seen][:, seen], covariance[seen])
        assert filled == pytest.approx(mean + (row - mean)[seen] @ slopes)
        left = np.diag(covariance - covariance[:, seen] @ slopes)
        assert deviations**2 == pytest.approx(left / np.diag(covariance), abs=1e-9)


def test_em_recovers_moments_that_the_observed_cells_distort():
    covariance = np.array([[1, 0.8, 0.3], [0.8, 1, 0], [0.3, 0, 1]])
    table = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 8000)
    table[table[:, 1] > 0.3, 0] = np.nan
    model = Gaussian.fit(table)
    assert model.mean == pytest.approx(0, abs=0.04)
    assert model.covariance == pytest.approx(covariance, abs=0.05)
