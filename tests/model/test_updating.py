import numpy as np
import polars as pl
import pytest
import scipy.sparse

import penchant
from penchant.errors import InputError, PenchantWarning, SettingError, UnknownIdError
from penchant.scorers import changes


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


@pytest.mark.parametrize("solver", [penchant.ALS(8), penchant.ImplicitALS(8)], ids=repr)
def test_the_empty_rows_of_a_huge_matrix_are_known_and_cost_a_few_bytes(solver, tmp_path):
    rng, size, path = np.random.default_rng(0), 200_000, tmp_path / "model"
    users, items = rng.integers(1, 50, (2, 1000)) * 1000
    stars = scipy.sparse.coo_array((rng.integers(1, 6, 1000), (users, items)), (size, size))
    penchant.fit(stars.todok().tocsr().minimum(5), solver).save(path)
    assert path.stat().st_size < 10 * 2 * size
    model = penchant.load(path)
    assert np.array_equal(model.users, np.arange(size))
    assert (model.knows_users([5, size]) == model.knows_items([5, size])).all()
    assert model.knows_users([5, size]).tolist() == [True, False]
    assert model.recommend(5, exclude=[7], unknown="error") == model.recommend()
    assert len(model.recommend_all(1)) == len(model.item_factors) == size
    if model.predicts:
        product = model.user_factors[5] @ model.item_factors[1000]
        biases = model.offset + model.user_bias[5] + model.item_bias[1000]
        assert model.predict([5], [1000]) == pytest.approx(product + biases, abs=1e-5)
    with pytest.raises(UnknownIdError, match="no events"):
        model.similar_items(5)
    batch = scipy.sparse.coo_array(([4, 5], ([5, 5], [7, 1000])), (size + 1, size))
    updated = model.update(batch, remove_users=[6, 1000])
    assert updated.knows_users([5, 6, 1000, size]).tolist() == [True, False, False, True]
    assert not updated.update(remove_users=5).knows_users([5]).any()
    assert 7 in [entry.item for entry in updated.recommend(2000, 100)]
    assert len(updated._state.counts[0]) == 49


def test_a_models_settings_fit_it_again(model, train):
    again = penchant.fit(train, model.settings)
    assert (again.settings, again.kind) == (model.settings, model.kind)
    assert (again._state.choice is None) == (model._state.choice is None)


def circles(rng, users, items, size=8):
    """Each user takes items from one circle of 30."""
    circle = rng.integers(len(items) // 30, size=len(users))
    chosen = [items[30 * at + rng.choice(30, size, replace=False)] for at in circle]
    return np.repeat(users, size), np.concatenate(chosen)


@pytest.mark.parametrize("solver", [penchant.ImplicitALS(16), None], ids=repr)
def test_new_users_on_new_items_get_them_as_after_a_refit(solver):
    rng = np.random.default_rng(0)
    old = circles(rng, np.arange(600), np.arange(180))
    new = circles(rng, np.arange(600, 900), np.arange(180, 210))
    model = penchant.fit(old, solver).update(new)
    lists = (
        model.recommend_all(10).group_by(pl.col("user") >= 600).agg((pl.col("item") >= 180).mean())
    )
    share = dict(lists.rows())
    assert share[True] > 0.9
    assert share[False] < 0.05


def test_a_crowd_with_one_event_each_leaves_the_items_as_they_were():
    rng, solver = np.random.default_rng(0), penchant.ImplicitALS(6, 8, 5, 5, 0)
    regulars = circles(rng, np.arange(300), np.arange(180))
    crowd = np.arange(300, 9000), rng.choice(regulars[1], 8700)
    alone = penchant.fit(regulars, solver)
    everyone = tuple(np.append(*pair) for pair in zip(regulars, crowd, strict=True))
    for model in penchant.fit(everyone, solver), alone.update(crowd):
        expected, found = (it.user_factors[:300] @ it.item_factors.T for it in (alone, model))
        assert np.corrcoef(expected.ravel(), found.ravel())[0, 1] > 0.99
        assert model.recommend(300, 1)[0].item // 30 == crowd[1][0] // 30


def test_long_histories_are_not_read_and_their_rows_move_much_as_if_they_were(
    rating_model, held_out, monkeypatch
):
    users, items, values = (column[:60] for column in held_out)
    exact = rating_model.update((users, items, values))
    monkeypatch.setattr(changes, "_FREE_PAIRS", 0)
    monkeypatch.setattr(changes, "_PAIRS_PER_CHANGE", 0)
    stepped = rating_model.update((users, items, values))
    before, *after = (
        it.predict(users, items, unknown="ignore") for it in (rating_model, exact, stepped)
    )
    moves = np.array(after) - before
    assert np.linalg.norm(moves[1] - moves[0]) < 0.35 * np.linalg.norm(moves[0])
