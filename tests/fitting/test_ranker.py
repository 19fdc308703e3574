"""The default fit's lists, on logs in which it is known what comes next."""

import functools
import pickle

import numpy as np
import polars as pl
import pytest

import penchant
from penchant.errors import InputError, SettingError
from penchant.scorers.base import Training

START, ITEMS = 1_700_000_000, 400


def items_of(entries):
    return [entry.item for entry in entries]


@functools.cache
def walks():
    """Each step usually goes to a fixed successor. Ids say nothing of the order."""
    rng = np.random.default_rng(0)
    successor, item, rows = rng.permutation(ITEMS), rng.integers(0, ITEMS, 900), []
    for position in range(10):
        rows.append(pl.DataFrame({"user": np.arange(900), "item": item, "position": position}))
        item = np.where(rng.random(900) < 0.7, successor[item], rng.integers(0, ITEMS, 900))
    return pl.concat(rows), successor


@functools.cache
def walk_model():
    return penchant.fit(walks()[0])


@functools.cache
def orders(drift=150):
    """Customers rebuy three favourites, and otherwise buy what is in fashion at the time."""
    rng, size = np.random.default_rng(1), 9000
    users, times = rng.integers(0, 400, size), np.sort(rng.random(size))
    favourites = rng.integers(200, ITEMS, (400, 3))[users, rng.integers(0, 3, size)]
    fashion = (drift * times + rng.normal(20, 4 if drift else 30, size)).astype(int)
    items = np.where(rng.random(size) < 0.5, favourites, fashion)
    return pl.DataFrame({"user": users, "item": items, "time": (START + 1e7 * times).astype(int)})


@functools.cache
def shop_model(drift=150):
    return penchant.fit(orders(drift))


@functools.cache
def funnel():
    """Users view items of their own group, put some in the cart, and buy most of those."""
    rng, rows = np.random.default_rng(2), []
    for user in range(700):
        for item in rng.choice(40, 10, replace=False) + 40 * (user % 5):
            carted = rng.random() < 0.4
            kinds = ["view", *["cart"] * carted, *["purchase"] * (carted and rng.random() < 0.8)]
            rows += [(user, item, kind) for kind in kinds]
        rows.append((user, (40 * (user % 5) + 40 + user % 40) % 200, "dislike"))
    return pl.DataFrame(rows, ["user", "item", "event"], orient="row")


def test_the_next_item_comes_first_for_users_and_for_sessions():
    (log, successor), model = walks(), walk_model()
    assert "transitions" in str(model.report)
    firsts = model.recommend_all(1, repeats=True)["item"].to_numpy()
    assert np.mean(firsts == successor[log.filter(position=9)["item"]]) > 0.9
    for a, b in (3, 70), (70, 3), (150, 9):
        assert model.recommend(history=[a, b], n=1)[0].item == successor[b]
    reasons = model.explain(None, successor[70], history=[3, 70])
    assert (reasons[0].item, reasons[0].kind) == (70, "transitions")
    assert sum(share for _, share in reasons) == pytest.approx(1)
    assert sum(reasons.kinds.values()) == pytest.approx(1)
    assert pickle.loads(pickle.dumps(reasons))[0].kind == "transitions"


def test_lists_are_the_same_on_any_number_of_threads_and_in_any_order_of_rows():
    shuffled = walks()[0].sample(fraction=1, shuffle=True, seed=0)
    expected = walk_model().recommend_all(5)
    assert penchant.fit(shuffled, threads=3).recommend_all(5).equals(expected)
    assert walk_model().recommend(7, 5) == expected.filter(user=7).select("item", "score").rows()


@pytest.mark.parametrize("allowed", [1, 7, 300])
def test_filtered_lists_are_full_and_ordered_by_score(allowed):
    model, seen = walk_model(), set(walks()[0].filter(user=5)["item"])
    only = [item for item in range(ITEMS) if item not in seen][:allowed]
    found = model.recommend(5, 280, only=only)
    assert len(found) == min(allowed, 280)
    assert [score for _, score in found] == sorted(model.score(5, only), reverse=True)[:280]


def test_a_model_without_histories_lists_for_a_given_one(tmp_path):
    penchant.fit(walks()[0], histories=False).save(tmp_path / "model")
    model = penchant.load(tmp_path / "model")
    assert model.recommend(history=[3, 70]) == walk_model().recommend(history=[3, 70])
    assert model.report == walk_model().report
    assert len(model.update(remove_users=[3], remove_items=[9]).recommend(history=[3, 70])) == 10


def test_a_network_that_keeps_only_the_factors_lists_and_is_saved(monkeypatch, tmp_path):
    monkeypatch.setattr("penchant.fitting.ranker._WORTH_KEEPING", 1)
    penchant.fit(walks()[0]).save(tmp_path / "model")
    model = penchant.load(tmp_path / "model")
    assert "learned combination of factors." in str(model.report)
    assert len(model.recommend(3)) == len(model.update(remove_users=[3]).recommend(4)) == 10


def test_a_removed_user_leaves_no_link():
    private = pl.DataFrame({"user": 5000, "item": [1000, 1001], "position": [0, 1]})
    model = walk_model().update(private)
    assert "transitions" in model.explain(None, 1001, history=[1000]).kinds
    assert (
        "transitions"
        not in model.update(remove_users=5000).explain(None, 1001, history=[1000]).kinds
    )


def test_repeats_and_what_is_popular_now():
    model, own = shop_model(), set(orders().filter(user=3)["item"])
    assert not own & set(items_of(model.recommend(3)))
    assert all(
        item >= 200 and item in own for item in items_of(model.recommend(3, 2, repeats=True))
    )
    assert set(items_of(model.recommend(3, 99, repeats="only"))) == own
    for entries in model.recommend(n=3), model.recommend(3, 3), model.recommend(history=[], n=3):
        assert all(155 < item < 185 for item in items_of(entries))
    with pytest.raises(SettingError, match="repeats"):
        model.recommend(3, repeats="yes")


@pytest.mark.parametrize("is_large", [False, True])
def test_an_item_that_took_off_today_is_listed_today(is_large, monkeypatch):
    monkeypatch.setattr(Training, "is_worth_a_pass", lambda *_: not is_large)
    today = pl.DataFrame({"user": range(100, 220), "item": 9999, "time": START + 10**7 + 60})
    model = shop_model(0).update(today)
    assert model.recommend(n=1)[0].item == 9999
    assert 9999 in items_of(model.recommend(3, 10))


def test_a_log_that_is_read_in_ranges_of_users_gives_the_same_model(monkeypatch):
    rng, log = np.random.default_rng(6), orders()
    mood = np.sin((log["time"] - START) / 1e6 + log["user"]).to_numpy()
    log = log.with_columns(
        rating=(3 + 1.5 * mood + rng.normal(0, 0.5, len(log))).round().clip(1, 5)
    )
    whole = penchant.fit(log)
    monkeypatch.setattr("penchant.data.events._SHARD_EVENTS", 500)
    ranged, pairs = penchant.fit(log), (log["user"], log["item"])
    assert not np.allclose(whole.predict(*pairs), whole.predict(*pairs, time=START))
    np.testing.assert_allclose(ranged.predict(*pairs), whole.predict(*pairs), atol=1e-4)
    assert items_of(ranged.recommend()) == items_of(whole.recommend())


def test_a_small_log_keeps_the_fixed_sum_and_knows_what_is_popular_now():
    model = penchant.fit(orders().gather_every(12))
    assert "too small" in str(model.report)
    assert all(item > 140 for item in items_of(model.recommend(n=3)))


def test_by_follows_the_split_and_needs_times():
    assert "at random" in str(penchant.fit(penchant.split(orders(), 0.1, by="random")[0]).report)
    assert "in time" in str(shop_model().report)
    with pytest.raises(InputError, match="no time column"):
        penchant.fit(orders().drop("time"), by="time")


def test_times_that_say_nothing_are_left_aside_and_ambiguous_ones_are_an_error():
    assert "at random" in str(penchant.fit(orders().with_columns(time=START)).report)
    dates = pl.DataFrame({"user": [1, 1, 2], "item": [1, 2, 1], "date": ["01/02/2024"] * 3})
    with pytest.raises(InputError, match="day_first"):
        penchant.fit(dates)
    assert penchant.fit(dates, by="random").recommend(2)[0].item == 2


def test_one_star_does_not_bring_the_sequel():
    rng, (log, successor) = np.random.default_rng(3), walks()
    model = penchant.fit(log.with_columns(rating=rng.choice([1, 3, 4, 5, 5], len(log))))
    for item in 3, 70, 150:
        assert model.recommend(history=[(item, 5)], n=1)[0].item == successor[item]
        assert model.recommend(history=[(item, 1)], n=1)[0].item != successor[item]


@pytest.mark.parametrize("learned", [False, True])
def test_one_star_counts_against_a_hit_even_if_those_who_give_it_go_on_to_watch_that(learned):
    rng, log = np.random.default_rng(5), walks()[0]
    fans = pl.DataFrame({"user": np.arange(0, 900, 12), "position": -2, "item": 1000})
    sequel = fans.with_columns(position=-1, item=1001)
    log = pl.concat([log, fans, sequel], how="diagonal_relaxed")
    stars = np.where(log["item"] == 1001, 5, rng.choice([1, 3, 4, 5, 5], len(log)))
    solver = None if learned else penchant.ImplicitALS(rank=16)
    model = penchant.fit(penchant.read(log.with_columns(rating=stars), kind="ratings"), solver)
    assert ("learned combination" in str(model.report)) == learned
    assert model.recommend(history={1000: 5}, n=1)[0].item == 1001
    assert 1001 not in items_of(model.recommend(history={1000: 1}, n=5))


def test_lists_predict_the_goal_event_and_never_hold_a_dislike(tmp_path):
    penchant.fit(funnel()).save(tmp_path / "model")
    model = penchant.load(tmp_path / "model")
    kinds = funnel().group_by("user", "item").agg("event")
    listed = model.recommend_all(200).join(kinds, on=["user", "item"])
    assert not listed["event"].list.contains("purchase").any()
    assert not listed["event"].list.contains("dislike").any()
    assert listed.filter(pl.col("event").list.contains("cart"))["position"].mean() < 2
    assert 7 not in items_of(model.recommend(history=[(7, "dislike")], n=200, repeats=True))
    bought = set(funnel().filter(user=1, event="purchase")["item"])
    assert set(items_of(model.recommend(1, 50, repeats="only"))) == bought
    neighbours = list(range(10, 40))
    plain, disliking = (
        [(50, "view"), *[(item, "dislike") for item in more]] for more in ([], range(4))
    )
    change = model.score(None, neighbours, history=disliking) - model.score(
        None, neighbours, history=plain
    )
    assert change.max() < 1e-4
    assert change.mean() < -0.1


def test_views_teach_what_goes_with_an_item_when_every_purchase_follows_a_view():
    model = penchant.fit(funnel().filter(pl.col("user") < 250))
    assert "learned combination" in str(model.report)
    for item in 7, 95, 170:
        assert {it // 40 for it in items_of(model.recommend(history=[item], n=5))} == {item // 40}


def test_a_basket_is_completed_with_what_is_bought_together_and_not_with_the_next_order():
    rng, size = np.random.default_rng(4), 4000
    users, turns = np.divmod(np.arange(size), 8)
    recipes = (rng.integers(0, 60, size // 8)[users] + 7 * turns) % 60
    times = START + 100_000 * turns + rng.integers(0, 100_000, size)
    baskets = pl.DataFrame({"user": users, "item": 4 * recipes, "time": times})
    model = penchant.fit(pl.concat(baskets.with_columns(pl.col("item") + k) for k in range(4)))
    assert set(items_of(model.recommend(history=[40], n=3))) == {41, 42, 43}
    last = baskets.filter(user=3)["item"][-1]
    assert {it // 4 for it in items_of(model.recommend(3, 4))} == {(last // 4 + 7) % 60}


def test_given_event_weights_set_the_goal_and_must_cover_every_type():
    weights = {"view": 1, "cart": 9, "purchase": 0, "dislike": -1}
    model = penchant.fit(funnel(), penchant.ImplicitALS(rank=8), event_weights=weights)
    carted = set(funnel().filter(user=1, event="cart")["item"])
    assert set(items_of(model.recommend(1, 50, repeats="only"))) == carted
    with pytest.raises(SettingError, match="'dislike' has no weight"):
        penchant.fit(funnel(), event_weights={"view": 1, "cart": 2, "purchase": 3})
    with pytest.raises(SettingError, match="'xyz' has no weight"):
        penchant.fit(funnel().with_columns(pl.col("event").replace("cart", "xyz")))
