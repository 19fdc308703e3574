"""What a weight for each rating does, in every solver."""

from dataclasses import replace

import numpy as np
import pytest

import penchant


def weighted(ratings, weights):
    weights = np.broadcast_to(weights, len(ratings)).astype(np.float32)
    return replace(ratings, events=replace(ratings.events, weights=weights))


def corrupted(ratings, share):
    """The ratings with a share of them shuffled and given little weight, and the clean rest."""
    rng, cells = np.random.default_rng(0), ratings.events.cells
    bad, values = rng.random(len(ratings)) < share, cells.data.copy()
    values[bad] = rng.permutation(values[bad])
    noisy = replace(ratings, events=replace(ratings.events, cells=cells.with_values(values)))
    return noisy, weighted(noisy, np.where(bad, 0.01, 1)), ratings.where(~bad)


def rmse(model, users, items, values):
    return np.sqrt(np.mean((model.predict(users, items, unknown="ignore") - values) ** 2))


def test_light_ratings_count_as_left_out(rating_solver, train, held_out):
    noisy, light, clean = (
        rmse(penchant.fit(data, rating_solver), *held_out) for data in corrupted(train, 0.4)
    )
    assert light < 1.03 * clean < noisy


@pytest.mark.parametrize("weight", [1, 1 / 1024, 512])
def test_equal_weights_of_any_size_change_nothing(rating_solver, train, held_out, weight):
    solver = replace(rating_solver, epochs=3)
    plain, same = penchant.fit(train, solver), penchant.fit(weighted(train, weight), solver)
    history = {"film 003": 5, "film 010": 1}
    for ask in (
        lambda model: model.predict(*held_out[:2], unknown="ignore"),
        lambda model: model.predict(None, model.items, history=history),
        lambda model: model.update(held_out).predict(*held_out[:2]),
    ):
        np.testing.assert_allclose(ask(same), ask(plain), atol=2e-3)


def test_a_heavy_rating_is_fitted_closely_and_harms_no_other(rating_solver, train, held_out):
    users, items, values = (column.to_numpy() for column in train.to_frame())
    plain = penchant.fit(train, rating_solver)
    worst = np.argmax(np.abs(plain.predict(users, items) - values))
    heavy = penchant.fit(weighted(train, 1 + 1e6 * (np.arange(len(train)) == worst)), rating_solver)
    before, after = (m.predict(users[worst], items[worst]) - values[worst] for m in (plain, heavy))
    assert abs(after) < 0.6 * abs(before)
    assert rmse(heavy, *held_out) < 1.03 * rmse(plain, *held_out)


def test_ratings_and_whole_rows_may_have_no_weight(rating_solver, train, held_out):
    model = penchant.fit(weighted(train, train.pairs.row_indices() >= 20), rating_solver)
    assert rmse(model, *held_out) < 0.9 * held_out[2].std()
    assert np.isfinite(model.interval(model.users[:30], model.items[:30])).all()


def test_an_update_moves_a_user_by_the_weight_of_the_new_ratings(rating_solver, train, tmp_path):
    penchant.fit(weighted(train, 8), rating_solver).save(tmp_path / "model")
    model = penchant.load(tmp_path / "model")
    items = model.items[:10]
    batch = penchant.read(([10_000] * 10, items, [1] * 10), kind="ratings")
    light, full = (model.update(weighted(batch, w)).predict(10_000, items) for w in (0.001, 8))
    unknown = model.predict(10_000, items, unknown="ignore")
    np.testing.assert_allclose(light, unknown, atol=0.02)
    assert full.mean() < unknown.mean() - 0.5


def test_a_weight_multiplies_the_confidence_of_implicit_als(train):
    solver = penchant.ImplicitALS(8, 3, 5, 2, 0.5)
    by_weight = penchant.fit(weighted(train, 3), solver)
    by_confidence = penchant.fit(train, replace(solver, confidence=6))
    ours, theirs = (m.user_factors @ m.item_factors.T for m in (by_weight, by_confidence))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
