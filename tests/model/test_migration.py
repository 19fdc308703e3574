"""Each file in saved/ was written by release 0.1.0, and its JSON holds that release's answers."""

import json
from pathlib import Path

import numpy as np
import pytest

import penchant

FILES = sorted((Path(__file__).parent / "saved").glob("format-1-*.penchant"))


def answers(model, has_histories):
    """Everything is nested lists of numbers, since the ids are integers."""
    users, items, history = model.users[:4], model.items[:6], {3: 5, 8: 2}
    found = {
        "visitor": model.recommend(history=history, n=5),
        "plain visitor": model.recommend(history=[3, 8], n=5),
        "stranger": model.recommend(n=5),
        "similar": model.similar_items(3, 3) + model.similar_users(2, 3),
    }
    if has_histories:
        found["lists"] = model.recommend_all(5, users=users).rows()
    if model.predicts:
        found["predictions"] = [model.predict(user, items).tolist() for user in users]
        found["visitor's predictions"] = model.predict(None, items, history=history).tolist()
    if model.predicts and has_histories:
        found["intervals"] = np.array(model.interval(users[0], items)).tolist()
    return found


@pytest.fixture(params=FILES, ids=lambda path: path.stem)
def path(request):
    return request.param


def test_every_kind_of_model_is_among_the_files():
    assert len(FILES) == 9


def test_a_format_1_model_answers_as_it_did_also_after_saving_again(path, tmp_path):
    expected = json.loads(path.with_suffix(".json").read_text())
    penchant.load(path).save(tmp_path / "again.penchant")
    for model in penchant.load(path), penchant.load(tmp_path / "again.penchant"):
        found = answers(model, "lists" in expected)
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, atol=2e-4, err_msg=name)


def test_a_format_1_model_can_be_updated(path):
    model = penchant.load(path)
    assert 2 not in model.update(remove_users=[2]).users
    if "no-histories" not in path.name:
        updated = model.update(([1000, 1000, 2], [3, 8, 1000], [5, 4, 3]))
        assert updated.observations == model.observations + 3
        assert len(updated.recommend(1000, 5)) == 5


def test_text_ids_and_titles_survive():
    path = FILES[0].with_name("format-1.penchant")
    model, expected = penchant.load(path), json.loads(path.with_suffix(".json").read_text())
    assert model.predict("ann", model.items[:5]) == pytest.approx(expected["predict"], abs=1e-4)
    listed = [entry.item for entry in model.recommend("ann", 3)]
    assert model.titles_of(listed) == expected["titles"]
    assert model.observations == expected["observations"]
