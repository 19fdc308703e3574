"""Choosing what to run, the search for settings, and attribute tables."""

import numpy as np
import polars as pl
import pytest

import penchant
from penchant import ALS, Bayesian, ImplicitALS
from penchant.errors import InputError, SettingError


def names(model):
    return [type(solver).__name__ for solver in model.settings]


def test_the_default_follows_the_kind(default_model, stars):
    assert (names(default_model), default_model.kind) == (["Bayesian", "ImplicitALS"], "ratings")
    counts = penchant.fit(stars[:2])
    assert (names(counts), counts.kind) == (["ImplicitALS"], "counts")


def test_a_named_solver_settles_the_kind_unless_it_was_given(stars):
    fixed = ImplicitALS(8, 2, 1, 1, 1)
    assert penchant.fit(penchant.read(stars), fixed).kind == "counts"
    assert penchant.fit(penchant.read(stars, kind="ratings"), fixed).kind == "ratings"
    with pytest.raises(SettingError, match="read as counts"):
        penchant.fit(penchant.read(stars, kind="counts"), ALS())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"solver": "sgd"}, "solver must be one of"),
        ({"solver": ALS}, "solver must be one of"),
        ({"threads": 0}, "threads must be"),
        ({"seed": -1}, "seed must be"),
        ({"bounds": (5, 1)}, "5 is above 1"),
        ({"bounds": 5}, "bounds must be"),
        ({"validation": (["x"], ["y"], [2.0])}, "shares no user"),
        ({"solver": ImplicitALS(), "validation": ([1], [1], [2.0])}, "predicts none"),
    ],
)
def test_bad_arguments_are_named(stars, arguments, message):
    with pytest.raises(SettingError, match=message):
        penchant.fit(stars, **arguments)


def test_given_bounds_clip(stars):
    model = penchant.fit(stars, ALS(), bounds=(None, 3))
    assert (model.bounds, model.predict(*stars[:2]).max()) == ((-np.inf, 3), 3)


def test_the_callers_arrays_are_left_alone(stars, solver):
    data = (
        stars[0].astype(np.int32),
        np.unique(stars[1], return_inverse=True)[1],
        stars[2].astype("f"),
    )
    copies = [column.copy() for column in data]
    penchant.fit(data, solver).update(tuple(column[:50] for column in data))
    assert all(map(np.array_equal, data, copies))


def test_the_search_keeps_what_was_set_and_beats_a_poor_guess(train, held_out):
    tuned = penchant.fit(train, ImplicitALS(rank=32, confidence=3))
    (chosen,) = tuned.settings
    assert (chosen.rank, chosen.confidence) == (32, 3)
    assert None not in vars(chosen).values()
    guessed = penchant.fit(train, ImplicitALS(32, 8, 0.01, 3, 1))
    assert penchant.evaluate(tuned, held_out).ndcg > 1.2 * penchant.evaluate(guessed, held_out).ndcg


@pytest.mark.parametrize(
    ("columns", "solver", "searches"),
    [
        (3, ImplicitALS(8, None, 1, 1, 1), False),
        (2, ImplicitALS(8, None, 1, 1), False),
        (3, ImplicitALS(8, None, 1, 1), True),
    ],
)
def test_there_is_a_search_only_if_an_unset_setting_matters(stars, columns, solver, searches):
    stages = set()
    penchant.fit(stars[:columns], solver, progress=lambda stage, *_: stages.add(stage))
    assert ("Tuning" in stages) == searches


@pytest.fixture
def genres():
    """300 items whose genre decides how each user rates them, and the table that says so."""
    rng = np.random.default_rng(0)
    genre = rng.integers(0, 4, 300)
    truth = (rng.normal(size=(100, 4)) + np.arange(4) / 2)[:, genre]
    table = {"item": np.arange(300), "title": [f"Film {n}" for n in range(300)]}
    return truth, pl.DataFrame(table | {"genre": np.array(list("abcd"))[genre]})


def observed(truth, share):
    rng = np.random.default_rng(1)
    users, items = np.nonzero(rng.random(truth.shape) < share)
    return users, items, truth[users, items] + rng.normal(0, 0.3, len(users))


def error(model, truth, items):
    predicted = [model.predict(np.arange(100), item, unknown="ignore") for item in items]
    return np.sqrt(np.mean((np.transpose(predicted) - truth[:, items]) ** 2))


def test_attributes_give_an_unrated_item_a_real_prediction(genres, rating_solver):
    truth, table = genres
    data, unrated = observed(truth[:, :250], 0.3), np.arange(250, 300)
    model = penchant.fit(data, rating_solver, item_attributes=table)
    assert error(model, truth, unrated) < 0.4 * error(
        penchant.fit(data, rating_solver), truth, unrated
    )
    assert model.titles_of([299, 1000]) == ["Film 299", None]
    assert model.recommend(history={"Film 3": 2.0}) == model.recommend(history={3: 2.0})


def test_attributes_improve_thin_rows_on_either_side(genres):
    truth, table = genres
    data, items = observed(truth, 0.04), np.arange(300)
    plain = error(penchant.fit(data, Bayesian()), truth, items)
    assert error(penchant.fit(data, Bayesian(), item_attributes=table), truth, items) < 0.8 * plain
    swapped = penchant.fit(
        (data[1], data[0], data[2]), Bayesian(), user_attributes=table.rename({"item": "user"})
    )
    assert np.sqrt(np.mean((swapped.predict(items, 7) - truth[7]) ** 2)) < 0.8 * plain


def test_attributes_for_other_ids_are_an_error(genres, stars):
    with pytest.raises(InputError, match="None of the items"):
        penchant.fit(stars, item_attributes=genres[1])


def test_an_error_that_names_an_option_of_read_says_where_to_give_it():
    table = {"a": ["x"], "b": ["y"], "c": ["z"], "d": ["w"], "e": ["v"]}
    with pytest.raises(InputError, match=r"(?s)user=.*fit\(read\("):
        penchant.fit(table)
