"""The contract of every model's lists."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import penchant
from penchant.errors import PenchantWarning, SettingError, UnknownIdError


def history_of(train, user):
    rows = train.to_frame().filter(pl.col("user") == user)
    return dict(zip(rows["item"], rows["rating"], strict=True))


def items_of(entries):
    return [entry.item for entry in entries]


def test_a_list_is_named_tuples_best_first(model):
    entries = model.recommend(3, n=7)
    assert len(entries) == 7
    assert [type(value) for value in entries[0]] == [str, float]
    assert [entry.score for entry in entries] == sorted((e.score for e in entries), reverse=True)


def test_a_long_list_is_every_unseen_item_and_no_padding(model, train):
    listed = items_of(model.recommend(3, n=10_000))
    assert sorted(listed) == sorted(set(model.items) - set(history_of(train, 3)))


@settings(
    derandomize=True,
    max_examples=25,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(data=st.data())
def test_filters_keep_the_order_and_never_let_a_barred_item_in(model, data):
    user = data.draw(st.sampled_from(model.users.tolist()))
    only, exclude = (data.draw(st.none() | st.sets(st.sampled_from(model.items))) for _ in "12")
    n = data.draw(st.integers(1, 40))
    everything = items_of(model.recommend(user, n=1000))
    allowed = [i for i in everything if (only is None or i in only) and i not in (exclude or ())]
    assert items_of(model.recommend(user, n, only=only, exclude=exclude)) == allowed[:n]
    frame = model.recommend_all(n, users=[user], only=only, exclude=exclude)
    assert frame["item"].to_list() == allowed[:n]


def test_all_lists_are_each_users_own(model, train):
    frame = model.recommend_all(5)
    assert frame.columns == ["user", "position", "item", "score"]
    assert frame.join(train.to_frame(), on=["user", "item"]).is_empty()
    for user in model.users[::37]:
        own = frame.filter(pl.col("user") == user)
        assert own["position"].to_list() == [1, 2, 3, 4, 5]
        assert own.select("item", "score").rows() == model.recommend(user, 5)


def test_lists_beat_most_popular(model, train, held_out):
    liked = {(user, item) for user, item, value in zip(*held_out, strict=True) if value >= 4}
    popular = [item for item, _ in Counter(train.to_frame()["item"]).most_common()]
    theirs = 0
    for user in model.users:
        seen = history_of(train, user)
        theirs += sum((user, i) in liked for i in [i for i in popular if i not in seen][:5])
    ours = len(liked & set(model.recommend_all(5).select("user", "item").rows()))
    assert ours > 1.2 * theirs


def test_ties_go_to_the_first_id():
    users, items = np.divmod(np.arange(40), 2)
    table = {"item": np.arange(100)}
    model = penchant.fit(
        (users, items, users % 5), penchant.SGD(), item_attributes=pl.DataFrame(table)
    )
    assert items_of(model.recommend(0, 50)) == list(range(2, 52))


def test_a_visitor_gets_much_the_same_list_as_the_user_with_that_history(model, train):
    users = model.users[:30]
    lists = [(model.recommend(u), model.recommend(history=history_of(train, u))) for u in users]
    assert np.mean([len(set(items_of(a)) & set(items_of(b))) for a, b in lists]) > 7


def test_an_empty_history_gets_popular_items(model, train):
    popular = [item for item, _ in Counter(train.to_frame()["item"]).most_common(40)]
    assert model.recommend(history={}) == model.recommend()
    assert len(set(items_of(model.recommend())) & set(popular)) >= 7


def test_a_history_adds_to_a_known_users_own(model, train):
    first = model.recommend(3)[0].item
    listed = items_of(model.recommend(3, 1000, history={first: 5}))
    assert set(model.items) - set(listed) == {first, *history_of(train, 3)}


def test_a_film_rated_badly_is_seen_and_not_liked(default_model):
    shared = np.zeros(2)
    for film in default_model.items[::6]:
        alike = set(items_of(default_model.similar_items(film, 10)))
        lists = [items_of(default_model.recommend(history={film: stars})) for stars in (5, 1)]
        assert film not in lists[0] + lists[1]
        shared += [len(alike.intersection(listed)) for listed in lists]
    loved, hated = shared
    assert loved > 2 * hated


def test_an_unknown_user_gets_the_fallback_and_one_warning(model):
    with pytest.warns(PenchantWarning, match="'nobody' is not in the model") as caught:
        assert model.recommend("nobody") == model.recommend()
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(UnknownIdError, match="swapped"):
        model.recommend("film 001", unknown="error")
    frame = model.recommend_all(2, users=["nobody", 3], unknown="ignore")
    assert frame["user"].to_list() == ["nobody", "nobody", "3", "3"]
    assert frame["item"].to_list() == items_of(model.recommend(n=2) + model.recommend(3, 2))


def test_no_users_give_an_empty_frame(default_model):
    assert default_model.recommend_all(users=[]).shape == (0, 4)


@pytest.mark.parametrize("n", [0, -1, 2.5, 10**9, "3"])
def test_a_bad_length_is_refused(default_model, n):
    with pytest.raises(SettingError, match="n must be a whole number from 1"):
        default_model.recommend(3, n)


def test_neighbours_are_discounted_cosines(rating_solver, train):
    model = penchant.fit(train, rating_solver)
    counts = train.pairs.column_counts()
    unit = model.item_factors / np.linalg.norm(model.item_factors, axis=1, keepdims=True)
    expected = unit @ unit[5] * counts / (counts + 10)
    expected[5] = -1
    found = model.similar_items(model.items[5], 4)
    assert items_of(found) == model.items[np.argsort(-expected)[:4]].tolist()
    np.testing.assert_allclose([e.score for e in found], np.sort(expected)[::-1][:4], rtol=1e-4)


def test_similar_users_are_others(model):
    found = model.similar_users(3, 5)
    assert len({entry.user for entry in found} - {3}) == 5
    with pytest.raises(UnknownIdError):
        model.similar_users("nobody")


def test_reasons_are_shares_of_the_users_history(model, train):
    reasons = model.explain(3, model.recommend(3)[0].item, n=1000)
    assert set(items_of(reasons)) <= set(history_of(train, 3))
    shares = [reason.score for reason in reasons]
    assert shares == sorted(shares, reverse=True)
    assert min(shares) > 0
    assert sum(shares) == pytest.approx(1)


def test_the_reason_for_an_item_is_its_twin():
    pairs = [(user, f"{user % 10}{half}") for user in range(200) for half in "ab"]
    model = penchant.fit(tuple(zip(*pairs, strict=True)), penchant.ImplicitALS(16, 10, 1, 5))
    assert model.explain(None, "3b", history=["1a", "3a", "7b"])[0] == (
        "3a",
        pytest.approx(1, abs=0.1),
    )
