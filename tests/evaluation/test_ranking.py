"""The metrics of lists, for models, baselines and other tools, against plain references."""

import json
import pickle
from collections import Counter
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics.pairwise import cosine_similarity

import penchant
from penchant import plots
from penchant.errors import InputError, PenchantWarning, SettingError
from penchant.evaluation import cases, methods

RANKING = "ndcg", "recall", "precision", "map", "mrr", "hit_rate"


def sets(frame):
    return {user: set(items) for user, items in frame.group_by("user").agg("item").rows()}


def metrics_of(listed, relevant, n):
    places = [place for place, item in enumerate(listed[:n], 1) if item in relevant]
    ideal = sum(1 / np.log2(place + 1) for place in range(1, min(n, len(relevant)) + 1))
    return [
        sum(1 / np.log2(place + 1) for place in places) / ideal,
        len(places) / len(relevant),
        len(places) / n,
        sum(hits / place for hits, place in enumerate(places, 1)) / len(relevant),
        1 / places[0] if places else 0,
        bool(places),
    ]


def counting(items, seen, repeats):
    return [it for it in items if repeats is True or (it in seen) == (repeats == "only")]


def expected(rank, before, after, repeats, n=10):
    """The mean metrics of the lists that `rank(user)` gives, over known users."""
    seen, rows = sets(before), []
    for user, items in sets(after).items():
        if user in seen and (relevant := counting(items, seen[user], repeats)):
            rows.append(metrics_of(counting(rank(user), seen[user], repeats), relevant, n))
    return pytest.approx(np.mean(rows, axis=0).tolist())


def found(scores):
    return [getattr(scores, name) for name in RANKING]


def by_falling(counts, order):
    return sorted(order, key=lambda item: -counts.get(item, 0))


@pytest.mark.parametrize("repeats", [False, True, "only"])
def test_a_models_metrics_at_several_cutoffs(shop, repeats):
    model, before, after = shop
    result = penchant.evaluate(model, after, n=[5, 1, 200], repeats=repeats)

    def rank(user):
        return [item for item, _ in model.recommend(user, 200, repeats=repeats)]

    for n in result.cutoffs:
        assert found(result.at(n)) == expected(rank, before, after, repeats, n)
    assert result.ndcg == result.at(5).ndcg == result.to_dict()["ndcg@5"]
    assert result.estimate("map@1").value == result.at(1).map
    pairs = after.select("user", "item").unique()
    share = len(pairs.join(before, ["user", "item"], "semi")) / len(pairs)
    assert (result.repeats, result.repeat_share) == (repeats, pytest.approx(share))
    assert all(words in str(result) for words in (f"repeats={repeats!r}", f"{share:.1%}", "MRR@1 "))


@pytest.mark.parametrize("repeats", [False, True, "only"])
def test_baselines(shop, repeats, monkeypatch):
    monkeypatch.setattr(methods, "_BATCH_ENTRIES", 70)
    model, before, after = shop
    result, seen = penchant.evaluate(model, after, repeats=repeats), sets(before)
    items = model.items.tolist()
    popular = by_falling(Counter(item for own in seen.values() for item in own), items)
    start = before["time"].quantile(
        1 - result["recently popular"].metrics[0].method.window, "lower"
    )
    recent = by_falling(Counter(before.filter(pl.col("time") >= start)["item"]), popular)
    cosines = cosine_similarity([[item in own for own in seen.values()] for item in items])
    np.fill_diagonal(cosines, 0)

    def neighbours(user):
        sums = cosines[[items.index(item) for item in seen[user]]].sum(axis=0)
        return by_falling(dict(zip(items, sums.round(6), strict=True)), popular)

    def favourites(user):
        own = before.filter(user=user).group_by("item").agg(pl.len(), pl.max("time")).rows()
        keys = {item: count + time.timestamp() / 1e10 for item, count, time in own}
        return by_falling(keys, popular)

    references = {
        "most popular": lambda user: popular,
        "recently popular": lambda user: recent,
        "item neighbours": neighbours,
    } | ({"own favourites": favourites} if repeats else {})
    assert [row.name for row in result.baselines] == list(references)
    for name, rank in references.items():
        assert found(result[name]) == expected(rank, before, after, repeats), name


def test_the_window_of_recent_popularity_does_not_depend_on_the_test_rows(shop):
    model, _, after = shop
    results = [penchant.evaluate(model, rows) for rows in (after, after.tail(40))]
    assert len({it["recently popular"].metrics[0].method.window for it in results}) == 1
    assert results[0]["recently popular"].ndcg > results[0]["most popular"].ndcg


def test_the_verdict_says_whether_the_best_baseline_is_beaten(shop):
    model, before, after = shop
    assert "does not beat the best baseline, recently popular" in str(
        penchant.evaluate(model, after)
    )
    assert "beats the best baseline" in str(penchant.evaluate(after, after, train=before))


@pytest.mark.parametrize("repeats", [False, True, "only"])
def test_another_tools_lists_follow_the_same_rules(shop, repeats):
    _, before, after = shop
    after = after.vstack(after.with_columns(item=pl.lit("new")).gather_every(9))
    rng, items = np.random.default_rng(1), [*before["item"].unique().sort(), "new", "nowhere"]
    lists = {user: rng.choice(items, rng.integers(1, 40)).tolist() for user in range(20, 160)}
    rows = [(user, item, at) for user in lists for at, item in enumerate(lists[user])]
    frame = pl.DataFrame(rows, ["user", "item", "rank"], orient="row")
    reference = expected(lambda user: dict.fromkeys(lists.get(user, [])), before, after, repeats)
    for given in (frame.sort("rank").drop("rank"), frame.sample(fraction=1, shuffle=True, seed=0)):
        result = penchant.evaluate(given, after, train=before, repeats=repeats)
        assert found(result) == reference
    assert "No list was given for" in str(result)
    assert result.sessions.ndcg is None


def test_a_models_own_lists_score_as_the_model(shop):
    model, before, after = shop
    ours = penchant.evaluate(model, after)
    theirs = penchant.evaluate(model.recommend_all(), after, train=before)
    names = "ndcg", "map", "novelty", "variety", "catalogue_coverage"
    assert theirs.to_frame().select(names).equals(ours.to_frame().select(names))
    assert theirs.difference(ours) == (0, 0, 0, 0)
    assert theirs.new_users.ndcg is None


def test_lists_that_cannot_be_scored_say_why(shop):
    model, before, after = shop
    with pytest.raises(SettingError, match="train="):
        penchant.evaluate(model.recommend_all(), after)
    with pytest.raises(InputError, match="share no item"):
        penchant.evaluate(model.recommend_all().with_columns(item=7), after, train=before)
    with pytest.raises(InputError, match="no rows"):
        penchant.evaluate(model.recommend_all().clear(), after, train=before)
    with pytest.raises(SettingError, match="cutoff"):
        penchant.evaluate(model, after).at(3)
    with pytest.raises(SettingError, match="repeats must be"):
        penchant.evaluate(model, after, repeats="yes")


def test_novelty_and_variety(shop):
    model, before, after = shop
    result, seen = penchant.evaluate(model, after, n=[4, 9]), sets(before)
    users = {item: {user for user in seen if item in seen[user]} for item in model.items}
    lists = [
        [users[it] for it, _ in model.recommend(user, 4)] for user in result.per_user()["user"]
    ]
    bits = [np.log2(len(seen) / len(item)) for listed in lists for item in listed]
    pairs = [pair for listed in lists for pair in combinations(listed, 2)]
    assert result.novelty == pytest.approx(np.mean(bits))
    distances = [1 - len(a & b) / np.sqrt(len(a) * len(b)) for a, b in pairs]
    assert result.variety == pytest.approx(np.mean(distances))


def test_the_difference_is_a_paired_t_test_on_the_figures_per_user(shop):
    result = penchant.evaluate(shop[0], shop[2])
    ours, theirs = result.per_user(), result["most popular"].per_user()
    assert ours["ndcg"].mean() == pytest.approx(result.ndcg)
    assert ours["history"].to_list() == [len(sets(shop[1])[user]) for user in ours["user"]]
    gap = result.difference("most popular", "recall", level=0.8)
    reference = stats.ttest_rel(ours["recall"], theirs["recall"]).confidence_interval(0.8)
    assert (gap.low, gap.high) == pytest.approx(tuple(reference))
    assert gap.value == pytest.approx(result.recall - result["most popular"].recall)


@pytest.mark.parametrize("repeats", [False, True])
def test_new_users_are_scored_apart_with_no_history_and_as_sessions(shop, repeats):
    model, before, after = shop
    result = penchant.evaluate(model, after, repeats=repeats)
    new = after.join(before, "user", "anti")
    for_nobody = [item for item, _ in model.recommend()]
    means = np.mean([metrics_of(for_nobody, items, 10) for items in sets(new).values()], axis=0)
    assert found(result.new_users) == pytest.approx(means.tolist())
    rows = []
    for (user, time), basket in new.group_by("user", "time"):
        history = new.filter(pl.col("time") < time, user=user).sort("time")["item"].to_list()
        if history and (relevant := counting(basket["item"], history, repeats)):
            listed = model.recommend(history=Counter(history), repeats=repeats, unknown="ignore")
            rows.append(metrics_of([item for item, _ in listed], relevant, 10))
    assert found(result.sessions) == pytest.approx(np.mean(rows, axis=0).tolist())
    assert result.to_dict()["sessions_ndcg"] == result.sessions.ndcg
    assert "new users: NDCG@10" in str(result)


@pytest.mark.parametrize(
    ("limit", "most"), [("_MOST_SESSION_CASES", 5), ("_MOST_SESSION_EVENTS", 40)]
)
def test_the_work_on_sessions_is_bounded(shop, monkeypatch, limit, most):
    every = penchant.evaluate(shop[0], shop[2]).sessions.per_user()
    monkeypatch.setattr(cases, limit, most)
    some = penchant.evaluate(shop[0], shop[2]).sessions.per_user()
    assert 0 < (len(some) if "CASES" in limit else some["history"].sum()) <= most
    assert len(some) < len(every)
    assert set(some.rows()) <= set(every.rows())


@pytest.mark.parametrize("repeats", [False, True])
def test_training_events_among_the_test_rows_are_told_from_repeats(shop, orders, repeats):
    model, before, after = shop
    with pytest.warns(PenchantWarning, match=f"Left out {len(before):,} test rows"):
        mixed = penchant.evaluate(model, orders, repeats=repeats)
    assert mixed.ndcg == penchant.evaluate(model, after, repeats=repeats).ndcg


def test_a_zero_count_is_neither_seen_nor_a_hit():
    train = pl.DataFrame({"user": [1, 1, 2, 2], "item": list("abbc"), "plays": [3, 0, 1, 1]})
    test = pl.DataFrame({"user": [1, 1], "item": list("bc"), "plays": [2, 0]})
    lists = pl.DataFrame({"user": [1, 1], "item": list("cb")})
    result = penchant.evaluate(lists, test, train=train)
    assert (result.mrr, result.recall, result.repeat_share) == (0.5, 1, 0)


def test_counts_with_times_are_split_in_time_unless_told_otherwise(orders, ranker):
    result = penchant.compare(orders, ranker)
    train, test = penchant.split(orders, by="time")
    assert (result.by, result.ndcg) == (
        "time",
        penchant.evaluate(penchant.fit(train, ranker), test).ndcg,
    )
    assert penchant.cross_validate(orders, ranker, folds=2).by == "time"
    assert penchant.compare(orders, ranker, by="user").by == "user"
    assert penchant.compare(orders.drop("time"), ranker).by == "random"
    solver = penchant.ImplicitALS(rank=8, epochs=2, regularization=5)
    tuned = [
        penchant.tune(orders, solver, trials=1, by=by).score for by in (None, "time", "random")
    ]
    assert tuned[0] == tuned[1] != tuned[2]


@pytest.mark.parametrize("read_first", [False, True])
def test_results_can_be_pickled(shop, stars, read_first):
    model, before, after = shop
    for result in (
        penchant.evaluate(model, after, repeats=True),
        penchant.evaluate(model.recommend_all(), after, train=before),
        penchant.cross_validate(stars, penchant.ALS(rank=3, epochs=2), folds=2),
    ):
        if read_first:
            json.dumps(result.to_dict(), allow_nan=False)
        copy = pickle.loads(pickle.dumps(result))
        assert (str(copy), copy.to_dict()) == (str(result), result.to_dict())
        assert copy.per_user().equals(result.per_user())


def test_only_the_goal_event_is_relevant_or_makes_an_item_seen(ranker):
    def log(*rows):
        return pl.DataFrame(rows, ["user", "item", "event", "time"], orient="row")

    train = log(
        (1, "a", "view", 1), (1, "a", "view", 2), (1, "b", "cart", 1), (1, "c", "purchase", 3),
        (2, "d", "purchase", 2), (2, "e", "purchase", 4),
    )  # fmt: skip
    test = log(
        (1, "a", "purchase", 5), (1, "c", "purchase", 6), (1, "d", "view", 6),
        (3, "e", "share", 5), (3, "b", "view", 6), (3, "b", "purchase", 7),
    )  # fmt: skip
    model = penchant.fit(train, ranker)
    listed = [item for item, _ in model.recommend(1)]
    result = penchant.evaluate(model, test)
    assert (result.mrr, result.recall) == (1 / (listed.index("a") + 1), 1)
    assert result.repeat_share == pytest.approx(1 / 3)
    assert (result["own favourites"].mrr, result.sessions["own favourites"].mrr) == (0.5, 1)
    assert result.sessions.recall == 1
    assert "of the type 'purchase'" in str(result)
    assert penchant.evaluate(model.recommend_all(), test, train=train).mrr == result.mrr
    weights = {"view": 2, "cart": 1, "purchase": 1}
    views = penchant.evaluate(model.recommend_all(), test, train=train, event_weights=weights)
    assert views.per_user()["relevant"].to_list() == [1]
    assert views.repeat_share == 0


def test_a_test_part_of_new_users_alone_is_reported_in_full(shop):
    model, before, after = shop
    result = penchant.evaluate(model, after.join(before, "user", "anti"))
    assert result.ndcg is None
    assert all(words in str(result) for words in ("sessions: MRR@10", "For sessions: The model"))
    assert plots.figure(result).axes[0].patches[0].get_width() == result.sessions.ndcg


def test_lists_may_be_a_mapping_from_each_user_to_their_items(shop):
    model, before, after = shop
    lists = {user: [entry.item for entry in model.recommend(user)] for user in model.users}
    assert (
        penchant.evaluate(lists, after, train=before).ndcg == penchant.evaluate(model, after).ndcg
    )


def test_lists_that_are_not_in_the_order_of_their_scores_say_so(shop):
    model, before, after = shop
    lists = model.recommend_all().drop("position")
    assert (
        penchant.evaluate(lists, after, train=before).ndcg == penchant.evaluate(model, after).ndcg
    )
    with pytest.warns(PenchantWarning, match="order of column 'score'"):
        penchant.evaluate(lists.sort("user", "item"), after, train=before)


def test_a_timestamp_is_not_taken_for_a_number_of_rows(orders):
    with pytest.raises(SettingError, match="or a date"):
        penchant.split(orders, 1_710_000_000, by="time")
