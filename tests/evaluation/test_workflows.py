import json
from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import penchant
from penchant.errors import InputError, PenchantWarning, SettingError
from penchant.model.lists import Lists

RANKER = penchant.ImplicitALS(rank=8, regularization=5, confidence=3, compression=0)


def with_rows(columns, *rows):
    return tuple([*old.tolist(), *new] for old, new in zip(columns, zip(*rows), strict=True))  # noqa: B905


def slow_list_metrics(lists, test, relevant, n):
    """The means of NDCG, recall and precision, and the items listed."""
    liked = defaultdict(set)
    for user, item, value in zip(*test, strict=True):
        if value >= relevant and user in lists:
            liked[user].add(item)
    rows = []
    for user, items in liked.items():
        hits = [place for place, item in enumerate(lists[user]) if item in items]
        best = sum(1 / np.log2(place + 2) for place in range(min(n, len(items))))
        gain = sum(1 / np.log2(place + 2) for place in hits)
        rows.append((gain / best, len(hits) / len(items), len(hits) / n))
    return np.mean(rows, axis=0), {item for user in liked for item in lists[user]}


def test_errors_are_those_of_predict_with_unseen_rows_scored(rating_model, held_out):
    users, items, values = with_rows(held_out, (9999, "film 001", 5), (3, "new", 1))
    result = penchant.evaluate(rating_model, (users, items, values), level=0.8)
    errors = rating_model.predict(users, items, unknown="ignore") - values
    low, high = rating_model.interval(users, items, 0.8, unknown="ignore")
    known = rating_model.knows_users(users) & rating_model.knows_items(items)
    assert result.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert result.mae == pytest.approx(np.mean(np.abs(errors)))
    assert result.interval_coverage == pytest.approx(np.mean((low <= values) & (values <= high)))
    assert (result.size, result.unseen) == (len(values), pytest.approx(1 - known.mean()))
    assert result.rmse < result["biases only"].rmse < result["global mean"].rmse


@pytest.mark.parametrize("n", [1, 10, 500])
def test_list_metrics_match_a_slow_reference(model, held_out, n):
    test = with_rows(held_out, (9999, "film 001", 5), (3, "new", 5))
    lists = {user: [item for item, _ in model.recommend(user, n)] for user in model.users}
    result = penchant.evaluate(model, test, n=n, relevant=4)
    means, listed = slow_list_metrics(lists, test, 4, n)
    assert [result.ndcg, result.recall, result.precision] == pytest.approx(means, abs=1e-3)
    assert result.catalogue_coverage == pytest.approx(len(listed) / len(model.items))


def test_baselines_match_slow_references(default_model, train, held_out):
    frame, result = train.to_frame(), penchant.evaluate(default_model, held_out, relevant=4)
    counts = Counter(frame["item"])
    order = sorted(counts, key=lambda item: (-counts[item], item))
    lists = {
        user: [item for item in order if item not in seen][:10]
        for user, seen in frame.group_by("user").agg("item").rows()
    }
    popular, means = result["most popular"], slow_list_metrics(lists, held_out, 4, 10)[0]
    assert [popular.ndcg, popular.recall, popular.precision] == pytest.approx(means)
    errors = frame["rating"].mean() - held_out[2]
    assert result["global mean"].rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)


@pytest.mark.parametrize(
    ("values", "shares", "relevant"),
    [
        ([1, 2, 3, 4, 5], [6, 11, 26, 35, 22], 4),
        (np.arange(1, 11) / 2, [1, 3, 2, 7, 6, 20, 13, 27, 8, 13], 4),
        ([0, 1], [85, 15], 1),
        ([0.1, 0.2, 0.7], [30, 20, 50], 0.7),
    ],
)
def test_relevant_is_derived_from_the_training_ratings(stars, values, shares, relevant):
    drawn = np.random.default_rng(0).choice(values, len(stars[0]), p=np.divide(shares, 100))
    result = penchant.compare((*stars[:2], drawn), penchant.SGD())
    assert result.relevant == relevant
    assert result.ndcg is not None


def test_counts_are_only_ranked_and_any_row_is_relevant(stars):
    train, test = penchant.split(stars[:2])
    result = penchant.evaluate(penchant.fit(train, RANKER), test)
    assert (result.rmse, result.interval_coverage) == (None, None)
    assert [row.name for row in result.rows] == ["model", "most popular", "item neighbours"]
    assert result.ndcg > result["most popular"].ndcg
    assert "any test row" in str(result)
    assert "RMSE" not in str(result)


def test_rows_that_were_trained_on_never_flatter_silently(default_model, stars, train, held_out):
    honest = penchant.evaluate(default_model, held_out)
    with pytest.warns(PenchantWarning, match=f"Left out {len(train):,} test rows"):
        mixed = penchant.evaluate(default_model, stars)
    assert (mixed.rmse, mixed.ndcg) == pytest.approx((honest.rmse, honest.ndcg))
    with pytest.warns(PenchantWarning, match="training errors"):
        own = penchant.evaluate(default_model, train)
    assert own.rmse < honest.rmse
    assert own.ndcg is None
    assert "training errors" in str(own)


def test_reading_the_error_ranks_nothing(default_model, held_out, monkeypatch):
    monkeypatch.delattr(Lists, "for_users")
    assert penchant.evaluate(default_model, held_out).rmse < 1


def test_a_model_without_histories_still_has_errors(train, held_out):
    whole, bare = (penchant.fit(train, penchant.ALS(), histories=kept) for kept in (True, False))
    with pytest.warns(PenchantWarning, match="no histories"):
        result = penchant.evaluate(bare, held_out)
    assert result.rmse == penchant.evaluate(whole, held_out).rmse
    assert result.to_dict()["ndcg"] is None


def test_standard_errors_are_the_spread_between_samples_of_users(default_model, held_out):
    users, items, values = held_out
    squares = (default_model.predict(users, items, unknown="ignore") - values) ** 2
    sums, counts = (np.bincount(users, weights)[np.unique(users)] for weights in (squares, None))
    draws = np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))
    spread = np.std(np.sqrt(sums[draws].sum(axis=1) / counts[draws].sum(axis=1)))
    found = penchant.evaluate(default_model, held_out).standard_error("rmse")
    assert found == pytest.approx(spread, rel=0.1)


def test_the_table_frame_and_dict_agree(default_model, held_out):
    result = penchant.evaluate(default_model, held_out)
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert result.to_frame().to_dicts() == plain["rows"]
    assert plain["rmse"] == result.rmse
    assert f"{result.rmse:.3f} ±{result.standard_error('rmse'):.3f}" in str(result)


@pytest.mark.parametrize("scale", [1e-4, 1e6])
def test_the_table_shows_three_digits_in_any_units(stars, scale):
    result = penchant.compare((*stars[:2], stars[2] * scale), penchant.SGD())
    shown = float(result.cells()[1][1].split()[0].replace(",", ""))
    assert shown == pytest.approx(result.rmse, rel=0.005)


def test_one_test_row_has_no_standard_error(default_model, held_out):
    result = penchant.evaluate(default_model, tuple(column[:1] for column in held_out))
    assert result.rmse == pytest.approx(result.mae)
    assert result.standard_error("rmse") is None
    assert "1 test row" in str(result)


def test_compare_scores_every_solver_on_one_split(stars):
    result = penchant.compare(stars, [RANKER, penchant.SGD(), penchant.ALS(rank=3)], seed=3)
    train, test = penchant.split(stars, seed=3)
    alone = penchant.evaluate(penchant.fit(train, penchant.SGD(), seed=3), test)
    assert (result["SGD"].rmse, result["SGD"].ndcg) == (alone.rmse, alone.ndcg)
    assert result["ALS(rank=3)"].seconds > 0
    assert result["most popular"].ndcg == alone["most popular"].ndcg
    assert result.rmse is None


@pytest.mark.parametrize("by", ["random", "user", "time", "latest"])
def test_cross_validation_averages_its_folds(stars, by):
    times = np.random.default_rng(0).permutation(len(stars[0]))
    frame = pl.DataFrame([*stars, times], ["user", "item", "rating", "time"])
    result = penchant.cross_validate(frame, penchant.SGD(), folds=3, by=by)
    errors = [fold.rmse for fold in result.folds]
    assert result.rmse == pytest.approx(np.mean(errors))
    assert result.standard_error("rmse") == pytest.approx(np.std(errors, ddof=1) / 3**0.5)
    assert (result.size == len(frame)) == (by in ("random", "user"))
    assert "in 3 folds" in str(result)


def test_bad_arguments_are_named(default_model, held_out):
    for name, value in {"n": 0, "level": 90, "relevant": float("nan")}.items():
        with pytest.raises(SettingError, match=f"{name} must be"):
            penchant.evaluate(default_model, held_out, **{name: value})
    with pytest.raises(SettingError, match="fitted Model"):
        penchant.evaluate(penchant.SGD(), held_out)
    with pytest.raises(InputError, match="swapped"):
        penchant.evaluate(default_model, (held_out[1], held_out[0], held_out[2]))
    with pytest.raises(SettingError, match="most popular"):
        penchant.evaluate(default_model, held_out)["popular"]


def test_a_solver_is_fitted_the_same_beside_others(stars):
    alone = penchant.compare(stars, RANKER).models[0]
    beside = penchant.compare(stars, [penchant.SGD(), RANKER]).models[1]
    plain = penchant.fit(penchant.split(stars)[0], RANKER)
    assert np.array_equal(alone.item_factors, beside.item_factors)
    assert np.array_equal(alone.item_factors, plain.item_factors)


@pytest.mark.parametrize("levels", [(0, 1), (-1, 1)])
def test_two_valued_ratings_get_log_loss_and_auc(stars, levels):
    train, test = penchant.split((*stars[:2], np.take(levels, stars[2] > 3)))
    model = penchant.fit(train, penchant.ALS(rank=3))
    users, items, values = test.to_frame()
    chances = (model.predict(users, items, unknown="ignore") - levels[0]) / (1 - levels[0])
    result = penchant.evaluate(model, test)
    assert result.log_loss == pytest.approx(log_loss(values, chances))
    assert result.auc == pytest.approx(roc_auc_score(values, chances))
    assert result["global mean"].auc == 0.5
    assert 0 < result.standard_error("auc") < 0.05


def test_stars_get_neither_and_have_errors_per_user(default_model, held_out):
    result = penchant.evaluate(default_model, held_out)
    assert (result.log_loss, result.auc) == (None, None)
    users = result.per_user("ratings")
    assert np.average(users["mae"], weights=users["ratings"]) == pytest.approx(result.mae)
    assert result.difference("global mean").high < 0


def test_compare_takes_names_for_its_solvers_and_held_out_data(train, held_out):
    solvers = {"small": penchant.SGD(rank=2), "large": penchant.SGD(rank=16)}
    result = penchant.compare(train, solvers, test=held_out)
    for name, solver in solvers.items():
        assert result[name].rmse == penchant.evaluate(penchant.fit(train, solver), held_out).rmse


def test_biases_are_never_certain_of_one_of_two_values():
    users, items = np.divmod(np.arange(400), 20)
    right = (users + items > 19).astype(float)
    right[-1] = 0  # the best pupil slips on the easiest question
    train = users[:-1], items[:-1], right[:-1]
    test = users[-1:], items[-1:], right[-1:]
    result = penchant.evaluate(penchant.fit(train, penchant.ALS(rank=2)), test)
    assert result["biases only"].log_loss == pytest.approx(-np.log(0.02))
