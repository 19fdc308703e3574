"""The contract of every model's predictions."""

import copy
import pickle

import numpy as np
import polars as pl
import pytest

import penchant
from penchant.errors import InputError, PenchantWarning, SettingError, UnknownIdError


def rmse(model, users, items, values):
    return np.sqrt(np.mean((model.predict(users, items, unknown="ignore") - values) ** 2))


def test_a_prediction_is_the_documented_formula(rating_model):
    m = rating_model
    users, items = np.divmod(np.arange(len(m.users) * len(m.items)), len(m.items))
    whole = m.offset + m.user_bias[:, None] + m.item_bias + m.user_factors @ m.item_factors.T
    predicted = m.predict(m.users[users], m.items[items])
    np.testing.assert_allclose(predicted, whole.clip(1, 5).ravel(), atol=1e-4)
    assert m.bounds == (1, 5)


def test_predictions_are_far_better_than_the_mean(rating_model, held_out):
    assert rmse(rating_model, *held_out) < 0.75 * held_out[2].std()


def test_two_ids_give_a_float_and_one_id_goes_with_many(default_model):
    one = default_model.predict(3, "film 001")
    assert type(one) is float
    assert default_model.predict("3", ["film 001", "film 002"])[0] == one
    assert default_model.predict([4.0, 3.0], "film 001")[1] == one
    assert default_model.predict([], []).shape == (0,)
    with pytest.raises(InputError, match="2 users and 1 items"):
        default_model.predict([3, 4], ["film 001"])


def test_unknown_ids_give_one_warning_with_the_count_and_an_example(rating_model):
    with pytest.warns(
        PenchantWarning, match="2 of 3 users .* such as 9001.* 1 of 3 items"
    ) as caught:
        values = rating_model.predict([3, 9001, 9002], ["film 001", "film 001", "new"])
    assert len(caught) == 1
    assert values[0] == rating_model.predict(3, "film 001")
    assert values[1] == pytest.approx(rating_model.predict(None, "film 001", history={}))
    assert abs(values[2] - rating_model.offset) < 0.7


def test_swapped_ids_are_named(default_model):
    with pytest.raises(UnknownIdError, match="swapped"):
        default_model.predict(["film 001"], [3], unknown="error")


def test_a_history_predicts_as_the_user_does(rating_model, train):
    rows = train.to_frame().filter(pl.col("user") == 3)
    history = dict(zip(rows["item"], rows["rating"], strict=True))
    own = rating_model.predict(3, rating_model.items)
    folded = rating_model.predict(None, rating_model.items, history=history)
    assert np.sqrt(np.mean((own - folded) ** 2)) < 0.3 * own.std()
    with pytest.raises(InputError, match="needs the ratings"):
        rating_model.predict(None, "film 001", history=["film 002"])
    with pytest.raises(InputError, match="far off"):
        rating_model.predict(None, "film 001", history={"film 002": 1e30})


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_what_they_say(rating_solver, level):
    ratings, _ = penchant.datasets.low_rank(400, 200, 3, per_user=(10, 80), noise=1.0)
    train, test = penchant.split(ratings)
    users, items, values = test.to_frame()
    low, high = penchant.fit(train, rating_solver).interval(users, items, level)
    assert np.mean((low <= values.to_numpy()) & (values.to_numpy() <= high)) == pytest.approx(
        level, abs=0.05
    )


def test_intervals_are_wider_for_thin_and_for_erratic_users(rating_solver):
    ratings, _ = penchant.datasets.low_rank(300, 200, 2, per_user=60, noise=0.4)
    users, items, values = (column.to_numpy().copy() for column in ratings.to_frame())
    values[users < 20] += np.random.default_rng(0).normal(0, 1.5, 20 * 60)
    keep = (users < 280) | (np.arange(len(users)) % 30 == 0)
    model = penchant.fit((users[keep], items[keep], values[keep]), rating_solver)
    low, high = model.interval(np.arange(300), 7)
    erratic, usual, thin = (part.mean() for part in np.split(high - low, [20, 280]))
    assert erratic > 1.3 * usual
    assert thin > 1.2 * usual
    visitor = np.subtract(*model.interval(None, 7, history={1: 0.5})[::-1])
    assert visitor > usual


def test_an_interval_holds_its_prediction_within_the_bounds(rating_model, held_out):
    low, high = rating_model.interval(*held_out[:2], unknown="ignore")
    middle = rating_model.predict(*held_out[:2], unknown="ignore")
    assert np.all((low >= 1) & (low <= middle) & (middle <= high) & (high <= 5) & (low < high))
    with pytest.raises(SettingError, match="level"):
        rating_model.interval(3, "film 001", level=90)


def test_a_model_of_counts_says_why_it_predicts_nothing(stars):
    model = penchant.fit(stars[:2], penchant.ImplicitALS(8, 2, 1, 1))
    assert model.user_factors.shape == (len(model.users), 8)
    for method in (model.predict, model.interval):
        with pytest.raises(SettingError, match="only ranks"):
            method(3, "film 001")


def test_a_model_is_immutable_and_can_be_copied(model):
    for array in (model.users, model.items, model.user_factors, model.item_bias):
        assert not array.flags.writeable
    with pytest.raises(AttributeError, match="immutable"):
        model.offset = 1
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin.recommend(3) == model.recommend(3)
