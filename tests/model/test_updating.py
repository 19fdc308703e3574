import numpy as np
import polars as pl
import pytest

import penchant
from penchant.errors import InputError, PenchantWarning, SettingError


def rmse(model, users, items, values):
    return np.sqrt(np.mean((model.predict(users, items, unknown="ignore") - values) ** 2))


def test_an_update_gains_most_of_what_a_refit_does(rating_solver, train, held_out):
    old, new = penchant.split(train, 0.3)
    solver = type(rating_solver)()  # in a few sweeps, the sampler's luck would outweigh the gain
    before, refit = penchant.fit(old, solver), penchant.fit(train, solver)
    errors = [rmse(model, *held_out) for model in (before, before.update(new), refit)]
    assert errors[0] - errors[1] > 0.6 * (errors[0] - errors[2]) > 0


def test_new_users_and_items_join_and_old_histories_stay(model):
    before = model.recommend(3, 1000)
    fans = [entry.user for entry in model.similar_users(3, 20)]
    updated = model.update(
        ([*fans, "zoe", "zoe"], ["sequel"] * 21 + ["film 001"], [5] * 22), text_ids=True
    )
    assert model.recommend(3, 1000) == before
    listed = [entry.item for entry in updated.recommend(3, 1000)]
    assert set(listed) == {"sequel", *(entry.item for entry in before)}
    assert listed.index("sequel") < len(listed) / 3
    assert set(updated.items) - {e.item for e in updated.recommend("zoe", 1000)} == {
        "sequel",
        "film 001",
    }
    assert updated.observations == model.observations + 22


def test_a_changed_rating_replaces_the_old_one(rating_model, train):
    user, item, _ = train.to_frame().filter(pl.col("rating") == 5).row(0)
    updated = rating_model.update(([user], [item], [1]))
    assert updated.observations == rating_model.observations
    assert updated.predict(user, item) < rating_model.predict(user, item) - 0.1


def test_ratings_that_the_model_has_change_no_prediction(rating_model, train, held_out):
    again = rating_model.update(train)
    np.testing.assert_allclose(
        *(m.predict(*held_out[:2], unknown="ignore") for m in (again, rating_model)), atol=0.01
    )


def test_factors_stay_nonnegative(train, held_out):
    old, new = penchant.split(train, 0.3)
    model = penchant.fit(old, penchant.CoordinateDescent(8, nonnegative=True))
    updated = model.update(new)
    assert min(updated.user_factors.min(), updated.item_factors.min()) == 0
    assert rmse(updated, *held_out) < rmse(model, *held_out) - 0.01


def test_bounds_follow_the_data_unless_they_were_given(stars):
    sixes = [3, 4], ["film 001"] * 2, [6, 6]
    assert penchant.fit(stars, penchant.ALS()).update(sixes).bounds == (1, 6)
    assert penchant.fit(stars, penchant.ALS(), bounds=(1, 5)).update(sixes).bounds == (1, 5)


def test_a_removed_id_leaves_no_row_in_the_file(model, tmp_path):
    path = tmp_path / "model.penchant"
    grown = model.update(
        (["secret person"] * 2 + [3], ["film 001", "secret film", "secret film"], [5, 4, 2]),
        text_ids=True,
    )
    grown.update(remove_users="secret person", remove_items=["secret film"]).save(path)
    assert b"secret" not in path.read_bytes()
    loaded = penchant.load(path)
    assert (loaded.observations, len(loaded.user_factors)) == (model.observations, len(model.users))
    assert {e.item for e in loaded.recommend(3, 999)} == {e.item for e in model.recommend(3, 999)}


def test_removal_leaves_other_predictions_alone(rating_model):
    smaller = rating_model.update(remove_users=[0, 1], remove_items=["film 000"])
    assert smaller.predict(3, "film 001") == rating_model.predict(3, "film 001")


def test_updates_that_make_no_sense_are_named(default_model):
    with pytest.raises(SettingError, match="nothing to update"):
        default_model.update()
    with pytest.raises(InputError, match="every user"):
        default_model.update(remove_users=default_model.users)
    with pytest.warns(PenchantWarning, match="nothing to remove"):
        default_model.update(remove_users=["nobody"])
