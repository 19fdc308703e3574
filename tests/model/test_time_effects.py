"""What `Bayesian` learns from a clock, and predictions for a given moment."""

import functools
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

import penchant
from penchant.errors import InputError
from penchant.kernels.decay import neighbour_sums

START, DAY = 1_600_000_000, 86_400


@functools.cache
def log():
    """Even users grow kinder over a year and odd ones harsher; each sitting has its own mood."""
    rng, users, items = np.random.default_rng(0), 120, 150
    user, item = np.nonzero(rng.random((users, items)) < 0.5)
    sitting = rng.integers(8, size=len(user))
    days = np.sort(rng.uniform(0, 360, (users, 8)), axis=1)
    days[:, -1] = 360
    day = days[user, sitting]
    trend = (day / 360 - 0.5) * (np.where(user % 2, -1.5, 1.5) + np.where(item < 30, 1.5, 0))
    mood = rng.normal(0, 0.4, (users, 8))[user, sitting]
    rating = 5 + rng.normal(0, 0.5, items)[item] + trend + mood + rng.normal(0, 0.4, len(user))
    time = (START + day * DAY + rng.uniform(0, 900, len(user))).astype(int)
    frame = pl.DataFrame({"user": user, "item": item, "rating": rating, "time": time})
    held = pl.Series(rng.random(len(frame)) < 0.15)
    return frame.filter(~held), frame.filter(held)


@functools.cache
def timed():
    return penchant.fit(log()[0], penchant.Bayesian(epochs=20))


def rmse(predictions, test):
    return np.sqrt(np.mean((predictions - test["rating"].to_numpy()) ** 2))


def test_neighbour_sums_equal_the_plain_double_loop():
    rng = np.random.default_rng(0)
    rows, times = rng.integers(4, size=60).astype(np.int32), rng.integers(20, size=60)
    values, scales = rng.normal(size=(60, 2)).astype(np.float32), np.array([0.5, 7, np.inf])
    others = (rows[:, None] == rows) & ~np.eye(60, dtype=bool)
    kernel = np.exp(-np.abs(times[:, None] - times)[..., None] / scales) * others[..., None]
    expected = np.einsum("ijk,jc->ick", kernel, values)
    np.testing.assert_allclose(neighbour_sums(rows, times, values, scales), expected, atol=1e-4)


def test_times_lower_the_error_and_evaluate_passes_them():
    (train, test), model = log(), timed()
    blind = penchant.fit(train.drop("time"), penchant.Bayesian(epochs=20))
    error = rmse(model.predict(test["user"], test["item"], time=test["time"]), test)
    assert error < 0.75 * rmse(blind.predict(test["user"], test["item"]), test)
    assert penchant.evaluate(model, test).rmse == pytest.approx(error, rel=1e-5)
    low, high = model.interval(test["user"], test["item"], 0.9, time=test["time"])
    assert 0.85 < test["rating"].is_between(pl.Series(low), pl.Series(high)).mean() < 0.95


def test_users_and_items_move_over_the_months():
    model, early = timed(), START + 20 * DAY
    users, items = np.repeat(model.users, 150), np.tile(model.items, 120)
    rise = (model.predict(users, items) - model.predict(users, items, time=early)).reshape(120, 150)
    assert rise[::2].mean() > rise[1::2].mean() + 1.2
    assert rise[:, :30].mean() > rise[:, 30:].mean() + 0.7


def test_the_default_moment_is_the_newest_rating_and_the_formula_holds_for_it():
    model, now = timed(), log()[0]["time"].max()
    expected = model.offset + model.user_bias[3] + model.item_bias
    expected += model.item_factors @ model.user_factors[3]
    for time in (None, now, now - 0.001):
        np.testing.assert_allclose(model.predict(3, model.items, time=time), expected, atol=1e-3)


def test_a_moment_can_take_any_usual_form():
    model, moment = timed(), datetime(2021, 3, 1, tzinfo=UTC)
    expected = model.predict(2, 5, time=moment.timestamp())
    assert expected != model.predict(2, 5)
    forms = moment, date(2021, 3, 1), "2021-03-01", np.datetime64("2021-03-01")
    for form in (*forms, int(moment.timestamp()) * 1000):
        assert model.predict(2, 5, time=form) == expected
        assert model.predict(2, 5, time=[form, form]) == pytest.approx([expected] * 2)
    with pytest.raises(InputError, match="'soon' is not a time"):
        model.predict(2, 5, time="soon")
    with pytest.raises(InputError, match="3 pairs and 2 times"):
        model.predict(2, [5, 6, 7], time=[moment, moment])


def test_a_clock_of_plain_numbers_works_and_refuses_dates():
    train, test = (part.with_columns((pl.col("time") - START) / DAY + 10) for part in log())
    model = penchant.fit(train, penchant.Bayesian(epochs=20))
    assert rmse(model.predict(test["user"], test["item"], time=test["time"]), test) < 0.55
    with pytest.raises(InputError, match="plain numbers"):
        model.predict(2, 5, time="2021-03-01")


def test_times_that_mean_nothing_change_nothing():
    train = log()[0].with_columns(pl.col("time").shuffle(0))
    model = penchant.fit(train, penchant.Bayesian(epochs=20))
    assert model.predict(2, 5, time=START) == model.predict(2, 5)


def test_a_visitor_with_times_has_a_level_too():
    model, own = timed(), log()[0].filter(user=2).drop("user")
    for time in (None, START + 20 * DAY):
        visitor = model.predict(None, model.items, history=own, time=time)
        assert abs(np.mean(visitor - model.predict(2, model.items, time=time))) < 0.1


def test_the_effects_survive_saving_and_removal(tmp_path):
    model, test = timed(), log()[1].filter(pl.col("user") > 0)
    model.save(tmp_path / "model")
    pairs = test["user"], test["item"]
    for other, tolerance in (
        (penchant.load(tmp_path / "model"), 0),
        (model.update(remove_users=[0]), 0.1),
    ):
        np.testing.assert_array_equal(other.predict(*pairs), model.predict(*pairs))
        ours, theirs = (it.predict(*pairs, time=test["time"]) for it in (other, model))
        np.testing.assert_allclose(ours, theirs, atol=tolerance)


def test_an_update_moves_now_and_the_levels_of_its_users():
    model, later = timed(), START + 400 * DAY
    new = log()[1].filter(user=2).with_columns(rating=pl.col("rating") - 2, time=later)
    updated = model.update(new)
    for user in (2, 4):
        ours, history = (updated.predict(user, model.items, time=t) for t in (None, later - 0.001))
        assert abs(np.mean(ours - history)) < 0.1
    assert np.mean(updated.predict(2, model.items) - model.predict(2, model.items)) < -1
    others = np.setdiff1d(model.items, new["item"])
    assert updated.predict(4, others) == pytest.approx(model.predict(4, others, time=later))


def test_without_histories_a_past_moment_gets_the_long_run_levels():
    model = penchant.fit(log()[0], penchant.Bayesian(epochs=20), histories=False)
    assert model.predict(2, 5) == timed().predict(2, 5)
    assert model.predict(2, 5, time=START) == pytest.approx(model.predict(2, 5, time="2060-01-01"))


def test_with_a_clock_an_unknown_user_is_not_taken_for_one_who_rates_little():
    light = pl.col("user") < 20
    train = log()[0].filter(~light | (pl.col("item") < 20))
    train = train.with_columns(rating=pl.col("rating") + light)
    model = penchant.fit(train, penchant.Bayesian(epochs=20))
    unknown = model.predict(999, model.items, unknown="ignore")
    assert unknown.mean() == pytest.approx(5, abs=0.3)


def test_later_arrivals_are_like_usual_items_and_like_an_items_raters():
    """Rare items are poor, and each half of the users mostly rates, and likes, its own half."""
    rng, users, items = np.random.default_rng(0), np.arange(200)[:, None], np.arange(160)
    own, rare = users % 2 == items % 2, items >= 60
    user, item = np.nonzero(rng.random((200, 160)) < np.where(rare, 0.01, np.where(own, 0.8, 0.2)))
    sitting = rng.integers(4, size=len(user))
    rating = 2.0 * own[user, item] * (item < 30) - 2 * rare[item]
    rating += rng.normal(0, 0.5, (200, 4))[user, sitting] + rng.normal(0, 0.3, len(user))
    time = START + 30 * DAY * sitting + rng.integers(900, size=len(user))
    frame = pl.DataFrame({"user": user, "item": item, "rating": rating, "time": time})
    model = penchant.fit(frame, penchant.Bayesian(epochs=30))

    def rise(user, item):
        now, later = (
            model.predict(user, item, time=at, unknown="ignore")
            for at in (int(time.max()), int(time.max()) + 1)
        )
        return later - now

    assert rise(0, 0) == pytest.approx(0, abs=0.01)
    assert rise(0, 999) > 0.8
    assert rise(999, 0) > rise(999, 40) + 0.3
