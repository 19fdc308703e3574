import itertools

import numpy as np
import pytest

import penchant
from penchant.errors import SettingError
from penchant.evaluation import tuning


def test_it_starts_from_the_default_and_keeps_given_settings(train, rating_solver):
    solver = type(rating_solver)(rank=3)
    result = penchant.tune(train, solver, trials=4)
    inner, held_out = penchant.split(train, 0.2)
    assert result.default_score == penchant.evaluate(penchant.fit(inner, solver), held_out).rmse
    assert result.score == min(trial.score for trial in result.trials)
    assert [trial.settings.rank for trial in result.trials] == [3] * 4
    assert result.model.settings == (result.settings,)
    assert result.model.observations == len(train)


def test_it_mends_a_poor_fit(train, held_out):
    solver = penchant.SGD(rank=8, regularization=0.002)
    before = penchant.evaluate(penchant.fit(train, solver), held_out).rmse
    assert penchant.evaluate(penchant.tune(train, solver, trials=20).model, held_out).rmse < before


def test_one_seed_gives_one_search(train, capfd):
    first, again, other = (
        penchant.tune(train, penchant.SGD(rank=8), trials=14, seed=seed) for seed in (1, 1, 2)
    )
    assert first.trials == again.trials != other.trials
    assert np.array_equal(first.model.user_factors, again.model.user_factors)
    assert capfd.readouterr() == ("", "")


def test_a_ranker_is_tuned_for_the_highest_ndcg(stars):
    result = penchant.tune(stars[:2], penchant.ImplicitALS(epochs=4), trials=6)
    assert result.metric == "ndcg"
    assert result.score == max(trial.score for trial in result.trials)
    assert len({trial.settings.rank for trial in result.trials}) > 1


def test_diverging_trials_are_passed_over(train, monkeypatch):
    monkeypatch.setitem(tuning._RANGES, "learning_rate", (0.5, 1000))
    result = penchant.tune(train, penchant.SGD(rank=8), trials=12)
    assert any(trial.score is None for trial in result.trials)
    assert result.score <= result.default_score


def test_the_clock_ends_the_search_within_a_trial(train, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(tuning, "time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    result = penchant.tune(train, penchant.SGD(rank=8, epochs=50), seconds=120)
    assert len(result.trials) == 3
    assert next(ticks) == 122


def test_bad_arguments_are_named(train):
    with pytest.raises(SettingError, match="nothing to tune"):
        penchant.tune(train, penchant.Bayesian(rank=3, epochs=20))
    with pytest.raises(SettingError, match="solver must be"):
        penchant.tune(train, None)
    with pytest.raises(SettingError, match="trials must be"):
        penchant.tune(train, penchant.SGD(), trials=0)
    with pytest.raises(SettingError, match="seconds must be"):
        penchant.tune(train, penchant.SGD(), seconds=-1)
