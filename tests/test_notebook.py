import re

import numpy as np
import pytest

from penchant import MF
from penchant.errors import DivergenceError, InputError

R = np.array([[5, 3, 0, 1], [4, 0, 0, 1], [1, 1, 0, 5], [1, 0, 0, 4], [0, 1, 5, 4]])


def trained(seed, matrix=R, **changes):
    np.random.seed(seed)
    mf = MF(matrix, **{"K": 2, "alpha": 0.1, "beta": 0.01, "iterations": 30} | changes)
    return mf, mf.train()


def test_the_example_converges():
    assert np.median([trained(seed)[1][-1][1] for seed in range(50)]) < 0.05


def test_it_prints_and_returns_what_the_notebook_does(capsys):
    mf, process = trained(0)
    assert [number for number, _ in process] == list(range(30))
    lines = re.findall(r"^Iteration: (\d+) ; error = (\d\.\d{4})$", capsys.readouterr().out, re.M)
    assert lines == [(str(n), f"{process[n - 1][1]:.4f}") for n in (10, 20, 30)]
    full = mf.full_matrix()
    assert mf.mse() == process[-1][1] == pytest.approx(np.linalg.norm((full - R)[R != 0]), rel=1e-3)
    assert mf.rmse() == pytest.approx(mf.mse() / 13**0.5)
    assert mf.get_rating(0, 2) == pytest.approx(full[0, 2])
    assert mf.b == pytest.approx(R[R != 0].mean())


def test_it_starts_as_the_notebook_does_and_follows_the_global_seed():
    mf, _ = trained(3, iterations=0)
    np.random.seed(3)
    assert np.array_equal(mf.P, np.random.normal(scale=1 / 2, size=(5, 2)))
    before = mf.mse()
    mf.sgd()
    assert mf.mse() < before
    assert trained(3)[1] == trained(3)[1] != trained(4)[1]


def test_negative_values_train():
    mf, _ = trained(0, -R)
    np.testing.assert_allclose(mf.full_matrix()[R != 0], -R[R != 0], atol=0.1)


def test_mistakes_are_named():
    with pytest.raises(DivergenceError, match="Lower alpha"):
        trained(0, alpha=3)
    for matrix in (0 * R, R[0], [["a"]]):
        with pytest.raises(InputError, match="R must"):
            trained(0, matrix)
    mf, _ = trained(0)
    mf.P = mf.P[:2]
    with pytest.raises(InputError, match="shapes"):
        mf.sgd()
