import numpy as np
import polars as pl
import pytest

import penchant
from penchant.errors import InputError

THEMES = 200  # more than the dense features have room for
SOLVER = penchant.ImplicitALS(rank=128, regularization=2, confidence=10)


def catalogue(items):
    return pl.DataFrame(
        {
            "item": items,
            "name": [f"theme{item % THEMES} product{item}" for item in items],
            "price": [float(item % 7) for item in items],
        }
    )


@pytest.fixture(scope="module")
def log():
    """Each customer buys 3 of the 5 products of one theme."""
    rng, users = np.random.default_rng(0), np.repeat(np.arange(2000), 3)
    kinds = np.concatenate([rng.permutation(5)[:3] for _ in range(2000)])
    return {"user": users, "item": users % THEMES + THEMES * kinds}


@pytest.fixture(scope="module")
def shop(log):
    return penchant.fit(log, SOLVER, item_attributes=catalogue(range(1000)))


def neighbours(model, item):
    return [entry.item for entry in model.similar_items(item, 5)]


@pytest.mark.parametrize("when", ["fit", "update"])
def test_a_product_with_no_sales_has_scores_and_neighbours(log, shop, when, tmp_path):
    new = range(1000, 1200)
    if when == "fit":
        model = penchant.fit(log, SOLVER, item_attributes=catalogue(range(1200)))
    else:
        shop.save(tmp_path / "shop")
        model = penchant.load(tmp_path / "shop").update(item_attributes=catalogue(new))
    best = model.recommend_all(1, users=range(THEMES), only=new)
    assert (best["item"] % THEMES == best["user"]).mean() > 0.95
    assert sorted(neighbours(model, 1007)) == [7, 207, 407, 607, 807]
    assert 1007 in neighbours(model, 7)
    assert model.titles_of([1007, 7]) == ["theme7 product1007", "theme7 product7"]


def test_a_new_user_is_known_by_their_attributes(log):
    people = pl.DataFrame({"user": range(2000), "club": [f"c{at % THEMES}" for at in range(2000)]})
    model = penchant.fit(log, SOLVER, user_attributes=people)
    model = model.update(user_attributes={"user": [5000], "club": ["c7"]})
    assert {entry.item % THEMES for entry in model.recommend(5000, 3)} == {7}


def test_words_predict_the_ratings_of_a_new_item(log):
    stars = log | {"rating": 2 + log["item"] % 2 * 2 + log["user"] // THEMES % 2}
    model = penchant.fit(stars, penchant.ALS(rank=2), item_attributes=catalogue(range(1002)))
    assert model.predict(3, 1001) > model.predict(3, 1000) + 0.5  # user biases take half


def test_changed_attributes_leave_the_others_and_the_old_model(shop):
    changed = shop.update(item_attributes={"item": [3, 4], "price": [99, None]})
    assert [entry.item for entry in changed.recommend(where={"price": (50, None)})] == [3]
    assert shop.recommend(where={"price": (50, None)}) == []
    assert changed.titles_of([3]) == shop.titles_of([3])
    assert changed.recommend(3) == shop.recommend(3)


def test_attributes_follow_their_ids_and_leave_with_them(shop, tmp_path):
    model = shop.update({"user": [1], "item": [-5]}, remove_items=[777])
    assert [entry.item for entry in model.recommend(where={"name": "product778"})] == [778]
    model.save(tmp_path / "shop")
    assert b"product778" in (tmp_path / "shop").read_bytes()
    assert b"product777" not in (tmp_path / "shop").read_bytes()


def test_the_titles_in_a_log_are_attributes_too(log):
    named = log | {"name": [f"theme{item % THEMES} thing" for item in log["item"]]}
    model = penchant.fit(
        named, SOLVER, item_attributes={"item": [0, 1007], "name": ["A", "theme7"]}
    )
    model = model.update({"user": [1, 1], "item": [0, 2000], "name": ["B", "theme7 lid"]})
    assert model.titles_of([0, 7, 2000]) == ["A", "theme7 thing", "theme7 lid"]
    found = model.recommend(where={"name": "theme7"})
    assert sorted(entry.item for entry in found) == [7, 207, 407, 607, 807, 1007, 2000]
    assert 7 in neighbours(model, 1007)


@pytest.mark.parametrize("id", ["n/a", "1E+01", "\uff11", "#REF!", "007"])
def test_a_damaged_id_does_not_turn_integer_ids_into_text(log, id):
    with pytest.raises(InputError, match="Correct or remove"):
        penchant.fit(log, SOLVER, item_attributes={"item": ["2", "5000", id], "price": [1, 2, 3]})
