"""Probabilities on a short scale, and the logistic likelihood for two values."""

import functools
from statistics import NormalDist

import numpy as np
import pytest

import penchant
from penchant.errors import SettingError


@functools.cache
def planted():
    """Users, items, log-odds, and which cells are held out."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((300, 100)) < 0.45)
    logits = rng.normal(size=(300, 2)) @ rng.normal(0, 0.6, (2, 100))
    logits += rng.normal(0.5, 1, (300, 1)) + rng.normal(size=100)
    return users, items, logits[users, items], rng.random(len(users)) < 0.2


@functools.cache
def yes_or_no():
    users, items, logits, held = planted()
    values = (np.random.default_rng(1).logistic(size=len(logits)) < logits).astype(float)
    train, test = ((users[at], items[at], values[at]) for at in (~held, held))
    return penchant.fit(train, penchant.Bayesian(epochs=50)), train, test


def log_loss(chances, outcomes):
    return -np.mean(np.log(np.where(outcomes == 1, chances, 1 - chances)))


def test_a_skewed_scale_gets_its_shares_and_beats_a_rounded_normal(rating_solver):
    users, items, logits, held = planted()
    noisy = logits + np.random.default_rng(1).logistic(size=len(logits))
    stars = 1 + np.searchsorted([-2.5, -2.2, -1.4, -0.2], noisy)
    model = penchant.fit((users[~held], items[~held], stars[~held]), rating_solver)
    pairs, stars = (users[held], items[held]), stars[held]
    rows = model.probabilities(*pairs)
    assert model.levels.tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(rows.sum(axis=1), 1)
    np.testing.assert_allclose(rows.mean(axis=0), np.bincount(stars)[1:] / len(stars), atol=0.025)
    means = model.predict(*pairs)
    below = np.vectorize(NormalDist(0, np.std(means - stars)).cdf)
    normal = np.where(stars == 5, 1, below(stars + 0.5 - means))
    normal -= np.where(stars == 1, 0, below(stars - 0.5 - means))
    assert np.log(rows[np.arange(len(stars)), stars - 1]).mean() > np.log(normal).mean() + 0.1


def test_probabilities_are_shaped_as_predictions_and_follow_a_history(default_model, tmp_path):
    model, item = default_model, default_model.items[0]
    assert model.probabilities(0, item).shape == (5,)
    assert model.probabilities([0, -5], item, unknown="ignore").shape == (2, 5)
    assert model.probabilities([], []).shape == (0, 5)
    harsh, kind = (
        model.probabilities(None, item, history=dict.fromkeys(model.items[1:20], value))
        for value in (1, 5)
    )
    assert harsh[model.levels >= 4].sum() < 0.2 < 0.8 < kind[model.levels >= 4].sum()
    model.save(tmp_path / "model")
    loaded = penchant.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.probabilities(0, item), model.probabilities(0, item))
    assert model.update(([0], [item], [3.5])).levels.tolist() == [1, 2, 3, 3.5, 4, 5]


def test_a_long_scale_has_no_levels():
    model = penchant.fit(planted()[:3], penchant.SGD(epochs=2))
    assert model.levels is None
    with pytest.raises(SettingError, match="at most 32 values"):
        model.probabilities(0, 0)


def test_two_values_get_calibrated_probabilities():
    model, _, (users, items, outcomes) = yes_or_no()
    chances, logits = model.predict(users, items), planted()[2][planted()[3]]
    assert 0 < chances.min() < chances.max() < 1
    truth = 1 / (1 + np.exp(-logits))
    assert log_loss(chances, outcomes) < log_loss(truth, outcomes) + 0.07
    for part in np.array_split(np.argsort(chances), 4):
        assert chances[part].mean() == pytest.approx(truth[part].mean(), abs=0.05)
    np.testing.assert_allclose(model.probabilities(users, items)[:, 1], chances)
    sums = model.offset + model.user_bias[users] + model.item_bias[items]
    sums += np.sum(model.user_factors[users] * model.item_factors[items], axis=1)
    np.testing.assert_allclose(chances, 1 / (1 + np.exp(-sums)), atol=1e-5)
    low, high = model.interval(users, items, 0.8)
    assert np.all((low <= chances) & (chances <= high))
    assert np.mean((low <= outcomes) & (outcomes <= high)) > 0.8
    np.testing.assert_array_equal(high - low == 1, (chances > 0.1) & (chances < 0.9))


def test_any_two_values_are_the_same_model_on_any_threads(tmp_path):
    model, (users, items, values), test = yes_or_no()
    other = penchant.fit((users, items, 4 * values + 1), penchant.Bayesian(epochs=50), threads=1)
    other.save(tmp_path / "model")
    chances = (penchant.load(tmp_path / "model").predict(*test[:2]) - 1) / 4
    np.testing.assert_allclose(chances, model.predict(*test[:2]), atol=1e-3)


def test_visitors_and_updates_stay_logistic():
    model, (users, items, values), test = yes_or_no()
    history = dict(zip(items[users == 7].tolist(), values[users == 7], strict=True))
    visitor = model.predict(None, model.items, history=history)
    assert np.abs(visitor - model.predict(7, model.items)).mean() < 0.05
    assert model.explain(7, model.recommend(7)[0].item)[0].item in history
    first, second = ([column[part::2] for column in test] for part in (0, 1))
    updated = model.update(tuple(first))
    before, after = (log_loss(it.predict(*second[:2]), second[2]) for it in (model, updated))
    assert after < before
    unchanged = model.update((users[:2000], items[:2000], values[:2000]))
    np.testing.assert_allclose(unchanged.predict(*test[:2]), model.predict(*test[:2]), atol=0.01)


def test_a_third_value_in_an_update_ends_the_logistic_link():
    users, items, values = yes_or_no()[1]
    model = penchant.fit((users, items, values + 4), penchant.Bayesian(epochs=10))
    updated = model.update(([999] * 30, model.items[:30], [3] * 30), bounds=(1, 5))
    assert updated.predict(999, model.items).mean() < 3.6
    assert updated.levels.tolist() == [3, 4, 5]
