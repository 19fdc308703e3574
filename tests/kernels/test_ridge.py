import numpy as np
import pytest

from penchant.kernels.ridge import fit_ridge


def test_ridge_recovers_a_strong_signal_and_shrinks_noise_away():
    rng = np.random.default_rng(0)
    features, truth = rng.normal(3, 1, (200, 20)).astype("f"), rng.normal(size=(20, 2))
    noise, weights = rng.normal(size=(200, 2)).astype("f"), rng.uniform(0.5, 2, 200).astype("f")
    model = fit_ridge(features, (7 + features @ truth + 0.01 * noise).astype("f"), weights)
    assert model.coefficients == pytest.approx(truth, abs=0.01)
    assert model.predict(features) == pytest.approx(7 + features @ truth, abs=0.05)
    assert fit_ridge(features, noise, weights).predict(features).std() < 0.15
