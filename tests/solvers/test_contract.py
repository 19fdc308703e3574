"""What every solver promises."""

import warnings
from dataclasses import fields, replace

import numpy as np
import pytest

import penchant
from penchant import ALS, SGD, Bayesian, CoordinateDescent, ImplicitALS
from penchant.errors import DivergenceError, LimitError, PenchantWarning, SettingError

PENALIZED = [SGD, CoordinateDescent, ALS]


def rmse(model, users, items, values):
    return np.sqrt(
        np.mean((model.predict(users, items, unknown="ignore") - np.asarray(values)) ** 2)
    )


def short(solver):
    if isinstance(solver, ImplicitALS):
        return ImplicitALS(32, 2, 10, 2, 0.5)
    return replace(solver, epochs=4) if solver else None


def fingerprint(model):
    return model.user_factors.tobytes(), model.item_bias.tobytes(), model.recommend_all(3).rows()


def test_one_seed_gives_one_model_on_any_threads_and_in_any_order(solver):
    rng = np.random.default_rng(0)
    size = 200_000 if solver else 20_000  # enough to be cut into several chunks
    users, items = np.divmod(rng.choice(size * 10, size, replace=False), 500)
    values = rng.integers(1, 6, size)
    first = fingerprint(penchant.fit((users, items, values), short(solver), threads=1))
    for threads in (2, 64):
        order = rng.permutation(size)
        data = users[order], items[order], values[order]
        assert fingerprint(penchant.fit(data, short(solver), threads=threads)) == first
    assert fingerprint(penchant.fit(data, short(solver), seed=1)) != first


@pytest.mark.parametrize(("scale", "shift"), [(20, 0), (1e6, 0), (1e-4, 0), (1, -10), (1e25, 0)])
def test_defaults_work_at_any_scale(rating_solver, train, held_out, scale, shift):
    users, items, values = train.to_frame()
    model = penchant.fit(
        (users, items, values.to_numpy().astype(float) * scale + shift), rating_solver
    )
    error = rmse(model, *held_out[:2], held_out[2].astype(float) * scale + shift) / scale
    assert error == pytest.approx(rmse(penchant.fit(train, rating_solver), *held_out), rel=0.01)


@pytest.mark.parametrize(
    "data",
    [
        ([1], [1], [4.0]),
        ([1, 1, 1], [1, 2, 3], [1.0, 2.0, 5.0]),
        ([1, 2, 3], [1, 1, 1], [1.0, 2.0, 5.0]),
        ([1, 2, 3, 1], [1, 2, 3, 2], [3.0] * 4),
        ([1, 2, 3, 1], [1, 2, 3, 2], [0.0] * 4),
    ],
    ids=["one rating", "one user", "one item", "all equal", "all zero"],
)
@pytest.mark.parametrize("rank", [None, 40])
def test_degenerate_data_gives_a_finite_sensible_model(solver, data, rank, tmp_path):
    if isinstance(solver, penchant.ImplicitALS) and not any(data[2]):  # a zero count is no event
        with pytest.raises(penchant.PenchantError, match="no events"):
            penchant.fit(data, replace(solver, rank=rank))
        return
    penchant.fit(data, solver and replace(solver, rank=rank)).save(tmp_path / "model")
    model = penchant.load(tmp_path / "model").update(([9], [1], data[2][:1]))
    assert all(np.isfinite(score) for _, score in model.recommend(1) + model.recommend())
    if model.predicts:
        pairs = [*data[0], 99], [*data[1], 99]
        predicted = model.predict(*pairs, unknown="ignore")
        assert np.all((predicted > min(data[2]) - 0.2) & (predicted < max(data[2]) + 0.2))
        assert np.isfinite(model.interval(*pairs, unknown="ignore")).all()


@pytest.mark.parametrize("kind", PENALIZED)
@pytest.mark.parametrize("seed", range(10))
def test_a_noise_free_matrix_is_recovered_with_no_penalty(kind, seed):
    ratings, truth = penchant.datasets.low_rank(100, 1000, 2, density=0.2, seed=seed)
    solver = kind(rank=2, epochs=200, regularization=0, biases=False)
    model = penchant.fit(ratings, solver, seed=seed)
    assert np.sqrt(np.mean((model.user_factors @ model.item_factors.T - truth) ** 2)) < 0.01
    assert (model.offset, model.user_bias.any(), model.item_bias.any()) == (0, False, False)
    assert model.bounds == (-np.inf, np.inf)


def test_bayesian_recovers_a_planted_matrix_down_to_its_noise():
    ratings, truth = penchant.datasets.low_rank(200, 300, 3, density=0.2, noise=0.1)
    model = penchant.fit(ratings, Bayesian())
    assert rmse(model, *np.divmod(np.arange(truth.size), 300), truth.ravel()) < 0.06


def test_the_sampler_stops_once_its_average_has_settled():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(300, 1)) + rng.normal(size=200) + rng.normal(size=(300, 200))
    model = penchant.fit(table, Bayesian(2))
    assert 30 < len(model.curve) == model.settings[0].epochs < 150
    assert fingerprint(penchant.fit(table, model.settings[0])) == fingerprint(model)


@pytest.mark.parametrize("kind", PENALIZED)
def test_a_tolerance_runs_until_converged(kind):
    ratings, truth = penchant.datasets.low_rank(100, 200, 2, density=0.4, noise=0.1)
    model = penchant.fit(ratings, kind(rank=2, regularization=0, biases=False, tolerance=1e-4))
    assert 4 < len(model.curve) < 1000
    assert np.sqrt(np.mean((model.user_factors @ model.item_factors.T - truth) ** 2)) < 0.04


@pytest.mark.parametrize("kind", PENALIZED)
def test_validation_stops_early_and_keeps_the_best_epoch(kind, train, held_out):
    model = penchant.fit(
        train, kind(rank=20, epochs=300, regularization=0.005), validation=held_out
    )
    errors = [epoch.validation_rmse for epoch in model.curve]
    assert len(errors) == np.argmin(errors) + 6 < 300
    assert rmse(model, *held_out) == pytest.approx(min(errors))


def test_the_curve_has_each_epochs_time_and_errors(rating_solver, train, held_out):
    model = penchant.fit(train, replace(rating_solver, epochs=6), validation=held_out)
    seconds, training, validation = np.array(model.curve).T
    assert len(seconds) == 6
    assert np.all(np.diff(seconds) > 0)
    assert 0.3 < training[-1] < training[0] < 1.3
    assert rmse(model, *held_out) == pytest.approx(validation.min())


@pytest.mark.parametrize("kind", [SGD, CoordinateDescent])
@pytest.mark.parametrize("biases", [False, True])
def test_nonnegative_factors_still_learn(kind, biases, train, held_out):
    model = penchant.fit(train, kind(rank=10, biases=biases, nonnegative=True))
    assert min(model.user_factors.min(), model.item_factors.min()) >= 0
    assert rmse(model, *held_out) < 0.8 * held_out[2].std()


def test_a_start_from_an_earlier_model_is_ahead(rating_solver, train):
    once = replace(rating_solver, epochs=1)
    warm = penchant.fit(train, once, start=penchant.fit(train, rating_solver))
    assert rmse(warm, *train.to_frame()) < rmse(penchant.fit(train, once), *train.to_frame())


def test_a_bad_start_is_named(train):
    p, q = np.ones((len(train.users), 3)), np.ones((len(train.items), 3))
    with pytest.warns(PenchantWarning, match="rank 1"):
        penchant.fit(train, SGD(), start=(p, q))
    for start, message in [((p, q.T), "shapes"), ((p * np.nan, q), "NaN"), (5, "two arrays")]:
        with pytest.raises(SettingError, match=message):
            penchant.fit(train, SGD(), start=start)
    with pytest.raises(SettingError, match="rank 3"):
        penchant.fit(train, SGD(rank=4), start=(p, q))


CHANGES = {
    "rank": 5, "epochs": 3, "learning_rate": 0.011, "regularization": 0.31, "biases": False,
    "nonnegative": True, "tolerance": 0.9, "confidence": 7, "compression": 0.1,
}  # fmt: skip


@pytest.mark.parametrize(
    "base",
    [SGD(), CoordinateDescent(), ALS(), Bayesian(8, 9), ImplicitALS(8, 2, 1, 1, 1)],
    ids=repr,
)
def test_every_setting_has_an_effect_and_the_recorded_ones_repeat_the_fit(base, stars):
    model = penchant.fit(stars, base)
    assert fingerprint(penchant.fit(stars, *model.settings)) == fingerprint(model)
    for field in fields(base):
        changed = penchant.fit(stars, replace(base, **{field.name: CHANGES[field.name]}))
        assert fingerprint(changed) != fingerprint(model), field.name


@pytest.mark.parametrize(
    "setting",
    [{"rank": 0}, {"rank": 2.5}, {"rank": 10**6}, {"epochs": True}, {"regularization": -1},
     {"learning_rate": 0}, {"tolerance": float("nan")}, {"biases": "no"}],
)  # fmt: skip
def test_a_setting_out_of_range_is_refused_at_once(setting):
    with pytest.raises(SettingError, match=f"{next(iter(setting))} must be"):
        SGD(**setting)


@pytest.mark.parametrize("epochs", [1, 20])
def test_a_rate_that_was_set_and_diverges_names_the_epoch_and_the_setting(train, epochs):
    with pytest.raises(DivergenceError, match=r"epoch 1\. Lower learning_rate from 5"):
        penchant.fit(train, SGD(learning_rate=5, epochs=epochs))


def test_defaults_never_diverge_on_heavy_tails(rating_solver):
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.choice(40_000, 20_000, replace=False), 200)
    values = np.exp(3 * rng.normal(size=200)[users] + 3 * rng.normal(size=200)[items])
    model = penchant.fit((users, items, values), rating_solver)
    assert rmse(model, users, items, values) < values.std()


def test_too_few_ratings_for_no_penalty_are_pointed_out():
    ratings, _ = penchant.datasets.low_rank(100, 1000, 2, per_user=(1, 19))
    with pytest.warns(PenchantWarning, match="984 ratings cannot determine the 1,450 unknowns"):
        model = penchant.fit(ratings, CoordinateDescent(2, regularization=0, biases=False))
    assert not model.item_factors[ratings.pairs.column_counts() == 0].any()
    with warnings.catch_warnings(action="error"):
        penchant.fit(ratings, CoordinateDescent(2))


def test_a_rank_too_large_for_memory_is_refused_with_the_size(train, monkeypatch):
    monkeypatch.setattr("penchant.limits.memory_size", lambda: 1e6)
    with pytest.raises(LimitError, match=r"needs about .* GB"):
        penchant.fit(train, ALS(rank=2000))


def test_progress_is_reported_and_can_be_drawn(train, capsys):
    steps = []
    penchant.fit(train, ALS(epochs=2), progress=lambda *step: steps.append(step))
    assert steps == [("ALS", 1, 2), ("ALS", 2, 2)]
    assert capsys.readouterr() == ("", "")
    penchant.fit(train, ALS(epochs=2), progress=True)
    printed = capsys.readouterr()
    assert (printed.out, "100%" in printed.err) == ("", True)
