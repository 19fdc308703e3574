import functools
from collections import Counter
from datetime import date

import numpy as np
import polars as pl
import pytest

import penchant
from penchant.errors import PenchantWarning, SettingError

SIZE = 300
CATALOGUE = pl.DataFrame(
    {
        "item": range(SIZE),
        "name": [
            f"{['Red', 'Blue'][at % 2]} {['mug', 'pot', 'pan'][at % 3]}" for at in range(SIZE)
        ],
        "brand": [f"Brand {at // 50}" for at in range(SIZE)],
        "tags": [[f"t{at % 4}", f"u{at % 5}"] for at in range(SIZE)],
        "price": np.arange(SIZE, dtype=np.float32) + np.float32(0.99),
        "added": np.datetime64("2025-01-01T12", "us") + np.arange(SIZE) * np.timedelta64(1, "D"),
        "in stock": [at % 7 > 0 for at in range(SIZE)],
    }
)


@functools.cache
def fitted(named):
    """Each customer keeps to one brand."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(1500), 10)
    items = users % 6 * 50 + (50 * rng.random(len(users)) ** 2).astype(int)
    solver = penchant.ImplicitALS(rank=12, regularization=5, confidence=5) if named else None
    return penchant.fit({"user": users, "item": items}, solver, item_attributes=CATALOGUE)


@pytest.fixture(params=[True, False], ids=["implicit", "default"])
def shop(request):
    return fitted(request.param)


def items_of(entries):
    return [entry.item for entry in entries]


def ranking(model, user):
    return items_of(model.recommend(user, SIZE))


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"BRAND": "brand 2"}, range(100, 150)),
        ({"brand": ["Brand 0", "Brand 1"], "tags": "t1"}, range(1, 100, 4)),
        ({"tags": ("u0", "u1"), "price": (None, 7)}, [0, 1, 5, 6]),
        ({"price": (3.99, 5.99)}, [3, 4, 5]),
        ({"price": [9.99, "298.."]}, [9, 298, 299]),
        ({"added": (date(2025, 1, 30), "2025-02-01")}, [29, 30, 31]),
        ({"added": "2025-02"}, range(31, 59)),
        ({"in stock": False}, range(0, SIZE, 7)),
        ({"name": "red pan"}, range(2, SIZE, 6)),
        ({"brand": []}, []),
    ],
)
def test_where_keeps_the_items_that_match(where, expected):
    assert sorted(items_of(fitted(True).recommend(n=SIZE, where=where))) == list(expected)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": {"band": "x"}}, "attributes are 'brand', 'tags'"),
        ({"cap": {"band": 1}}, "attributes are 'brand'"),
        ({"where": {"brand": ["Brand 1", "Acme"]}}, "'Acme' in 'brand'.*'Brand 5'"),
        ({"where": {"price": 4}}, "Its values are .*0.99"),
        ({"where": {"price": (5, 1)}}, "low end first"),
        ({"where": {"price": "cheap"}}, "holds numbers"),
        ({"where": {"added": "May"}}, "holds dates"),
        ({"where": "brand"}, "where must be like"),
        ({"boost": [1]}, "boost must be like"),
        ({"boost": {1: -2}}, "A boost must be"),
        ({"cap": {"brand": 0}}, "A cap must be"),
        ({"cap": {"name": 1}}, "holds text"),
        ({"diversity": 2}, "from 0 to 1"),
    ],
)
def test_a_bad_rule_is_an_error(rules, message):
    with pytest.raises(SettingError, match=message):
        fitted(True).recommend(1, **rules)


def test_rules_on_attributes_need_attributes(default_model):
    with pytest.raises(SettingError, match="item_attributes"):
        default_model.recommend(1, where={"genre": "Drama"})


def test_a_boost_lifts_an_item_from_anywhere_but_never_past_a_filter(shop):
    plain = ranking(shop, 1)
    first, last, own = plain[0], plain[-1], next(it for it in range(SIZE) if it not in plain)
    assert items_of(shop.recommend(1, 3, boost={last: 1e30, own: 1e30})) == [last, *plain[:2]]
    assert items_of(shop.recommend(1, 3, boost={last: 1e30}, exclude=[last])) == plain[:3]
    assert items_of(shop.recommend(1, 3, boost={last: 1, first: 1})) == plain[:3]
    assert items_of(shop.recommend(1, 3, boost={first: 1e-30})) == plain[1:4]
    assert first not in items_of(shop.recommend(1, SIZE, boost={first: 0}))
    with pytest.warns(PenchantWarning, match="999"):
        assert items_of(shop.recommend(1, 3, boost={999: 5})) == plain[:3]


def test_a_boost_adds_its_logarithm_to_the_score(shop):
    best = shop.recommend(1, 1)[0]
    two, four = (shop.recommend(1, 1, boost={best.item: it})[0].score for it in (2, 4))
    assert two > best.score
    assert four - two == pytest.approx(two - best.score, rel=1e-3)


@pytest.mark.parametrize("cap", [{"brand": 2}, {"brand": 1}, {"brand": 3, "tags": 2}])
def test_a_capped_list_is_the_best_that_fits(cap):
    shop = fitted(True)
    for user in range(6):
        expected, used = [], Counter()
        for item in ranking(shop, user):
            row = CATALOGUE.row(item, named=True)
            groups = {row["brand"]: cap["brand"]} | dict.fromkeys(row["tags"], cap.get("tags", 99))
            if len(expected) < 10 and all(used[it] < most for it, most in groups.items()):
                expected.append(item)
                used.update(list(groups))
        assert items_of(shop.recommend(user, cap=cap)) == expected


def test_diversity_trades_score_for_variety(shop):
    vectors = shop.embeddings("items")["vector"].to_numpy()
    likeness, scores = [], []
    for diversity in 0, 0.5, 1:
        lists = shop.recommend_all(20, users=range(30), diversity=diversity)
        assert lists.filter(position=1)["item"].equals(
            shop.recommend_all(1, users=range(30))["item"]
        )
        listed = vectors[lists["item"].to_numpy().reshape(30, 20)]
        likeness.append(np.mean(listed @ listed.transpose(0, 2, 1)))
        scores.append(lists["score"].mean())
    assert likeness[0] > likeness[1] > likeness[2]
    assert scores[0] > scores[1] > scores[2]


@pytest.mark.parametrize("repeats", [False, True])
def test_all_rules_together_give_full_lists_and_the_same_in_bulk(shop, repeats):
    rules = {"where": {"in stock": True}, "boost": {299: 50, 1: 0.5}, "cap": {"brand": 2}}
    rules |= {"diversity": 0.3, "repeats": repeats, "unknown": "ignore"}
    users = [5, 9999, 0, 7]
    lists = shop.recommend_all(users=users, **rules)
    for user in users:
        listed = items_of(shop.recommend(user, **rules))
        assert listed == lists.filter(user=user)["item"].to_list()
        assert len(set(listed)) == 10
        assert all(item % 7 for item in listed)
        assert max(Counter(item // 50 for item in listed).values()) == 2


def test_similar_items_take_the_filters(shop):
    alike = items_of(shop.similar_items(3, SIZE))
    assert {item // 50 for item in alike[:10]} == {0}
    found = shop.similar_items(3, 4, only=range(40), exclude=alike[:2], where={"tags": "t1"})
    assert items_of(found) == [it for it in alike[2:] if it < 40 and it % 4 == 1][:4]


@pytest.mark.parametrize("repeats", [False, True, "only"])
@pytest.mark.parametrize("who", [{"user": 1}, {"history": [60, 70]}, {}], ids=str)
def test_boosts_of_one_change_nothing(shop, who, repeats):
    plain = shop.recommend(**who, n=SIZE, repeats=repeats)
    found = shop.recommend(
        **who, n=SIZE, repeats=repeats, boost=dict.fromkeys(range(0, SIZE, 2), 1)
    )
    assert dict(found) == pytest.approx(dict(plain), abs=1e-3)


def test_a_stock_list_may_be_a_frame_or_a_file(tmp_path):
    shop, stock = fitted(True), pl.DataFrame({"units": [5, 1, 2], "sku": [250, 251, 252]})
    stock.write_csv(path := tmp_path / "stock.csv")
    for only in stock, stock.to_pandas(), path, str(path):
        assert shop.recommend(1, only=only) == shop.recommend(1, only=[250, 251, 252])


def test_a_list_of_two_numbers_that_no_item_has_suggests_a_range():
    prices = {"item": [1, 2], "price": [3.5, 8.0]}
    model = penchant.fit(([1, 2], [1, 2]), penchant.ImplicitALS(rank=2), item_attributes=prices)
    with pytest.raises(SettingError, match=r"\(low, high\)"):
        model.recommend(where={"price": [1, 5]})


def test_a_flag_that_no_item_has_gives_an_empty_list():
    stock = {"item": [1, 2], "in_stock": [False, False]}
    model = penchant.fit(([1, 2], [1, 2]), penchant.ImplicitALS(rank=2), item_attributes=stock)
    assert model.recommend(where={"in_stock": True}) == []
