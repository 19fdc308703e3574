import copy

import numpy as np
import pytest

import penchant
from penchant.errors import PenchantWarning, SettingError
from penchant.model import similarity


def test_score_is_the_score_of_the_lists(model):
    lists = model.recommend_all(5, users=[7, 3], repeats=True).reverse()
    found = model.score(lists["user"], lists["item"])
    np.testing.assert_allclose(found, lists["score"], rtol=1e-3, atol=1e-4)
    for history in None, {"film 003": 5}:
        item, score = model.recommend(history=history)[0]
        assert model.score(None, item, history=history) == pytest.approx(score, abs=1e-4)


def test_unknown_ids_get_fallback_scores(default_model):
    item, score = default_model.recommend()[0]
    with pytest.warns(PenchantWarning, match="nobody"):
        found = default_model.score(["nobody", 3, "nobody"], [item, "nothing", "nothing"])
    assert found[0] == pytest.approx(score, abs=1e-4)
    assert -np.inf < found[1] < default_model.recommend(3)[0].score
    assert default_model.score(3, []).shape == (0,)


@pytest.mark.parametrize("side", ["item", "user"])
def test_embeddings_rank_as_the_neighbours_do(model, side):
    frame = model.embeddings(f"{side}s")
    assert frame.columns == [side, "vector"]
    vectors = frame["vector"].to_numpy()
    products = np.where(np.arange(len(frame)) == 4, -np.inf, vectors @ vectors[4])
    found = getattr(model, f"similar_{side}s")(frame[side][4], 5)
    assert [entry[0] for entry in found] == frame[side][np.argsort(-products)[:5]].to_list()


def test_a_large_model_finds_the_same_neighbours_with_no_index(default_model, monkeypatch):
    options = {"item": "film 004", "n": 500, "exclude": default_model.items[::3]}
    expected = default_model.similar_items(**options)
    monkeypatch.setattr(similarity, "_INDEXED_BYTES", 0)
    found = copy.copy(default_model).similar_items(**options)
    assert [it.item for it in found] == [it.item for it in expected]
    np.testing.assert_allclose([it.score for it in found], [it[1] for it in expected], atol=1e-5)


def test_a_large_model_gives_the_same_diverse_lists(default_model, monkeypatch):
    expected = default_model.recommend_all(diversity=0.6)
    monkeypatch.setattr(similarity, "_INDEXED_BYTES", 0)
    assert copy.copy(default_model).recommend_all(diversity=0.6).equals(expected)


def test_a_user_by_an_item_is_the_list_score(train, solver):
    model = penchant.fit(train, solver or penchant.ALS(rank=5))
    users, items = (model.embeddings(side, use="recommend") for side in ("users", "items"))
    products = items["vector"].to_numpy() @ users["vector"].to_numpy()[3]
    np.testing.assert_allclose(products, model.score(users["user"][3], items["item"]), atol=1e-4)


def test_a_model_without_histories_has_the_same_vectors(train):
    kept, bare = (penchant.fit(train, penchant.ALS(rank=5), histories=it) for it in (True, False))
    assert bare.embeddings("users", "recommend").equals(kept.embeddings("users", "recommend"))


def test_an_item_of_which_nothing_is_known_has_no_neighbours(default_model):
    assert default_model.update(item_attributes={"item": ["new"]}).similar_items("new") == []


def test_embeddings_name_their_choices(default_model):
    with pytest.raises(SettingError, match="'items', 'users'"):
        default_model.embeddings("films")
