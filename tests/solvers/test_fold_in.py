import pytest

import penchant


@pytest.mark.parametrize("history", [{}, {"film 001": 5, "film 070": 4, "film 009": 2}])
def test_a_large_model_keeps_no_rotated_copy_and_gives_the_same_list(train, monkeypatch, history):
    def visitor():
        return dict(penchant.fit(train, penchant.ImplicitALS()).recommend(history=history))

    expected = visitor()
    monkeypatch.setattr("penchant.solvers.fold_in._ROTATED_BYTES", 0)
    assert visitor() == pytest.approx(expected, rel=1e-4)
