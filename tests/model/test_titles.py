"""A title works wherever an item does."""

from pathlib import Path

import polars as pl
import pytest

import penchant
from penchant.errors import PenchantWarning, SettingError, UnknownIdError

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def films():
    titles = {1: "Toy Story (1995)", 2: "Star Wars (1977)", 3: "Heat (1995)", 4: "Heat (1972)"}
    table = pl.DataFrame({"item": list(titles), "title": list(titles.values())})
    return penchant.fit(EXAMPLES / "ratings.csv", penchant.ALS(rank=4), item_attributes=table)


def test_every_call_takes_titles(films):
    for call in (
        lambda first, second: films.recommend(n=99, exclude=[first, second, 5]),
        lambda first, second: films.recommend(only=pl.Series([first, second])),
        lambda first, second: films.recommend_all(3, exclude=first).rows(),
        lambda first, second: films.similar_items(first, exclude=[second]),
        lambda first, second: films.explain("ann", first),
        lambda first, second: films.predict("ann", [first, second, first]).tolist(),
        lambda first, second: films.interval("ann", first),
        lambda first, second: films.score("ann", first),
        lambda first, second: films.knows_items([first, second]).tolist(),
        lambda first, second: films.update(remove_items=[first, second]).items.tolist(),
    ):
        assert call("toy story", "Star Wars (1977)") == call(1, 2)


def test_a_shared_title_is_refused_and_a_near_miss_suggested(films):
    with pytest.raises(SettingError, match=r"'Heat \(1995\)', 'Heat \(1972\)'. Add .* id: 3, 4"):
        films.recommend(exclude=["Heat"])
    with pytest.raises(UnknownIdError, match=r"did you mean 'Toy Story \(1995\)'"):
        films.similar_items("Toy Stroy")


def test_a_removal_needs_the_exact_year(films):
    with pytest.warns(PenchantWarning, match="did you mean"):
        assert 1 in films.update(remove_items=["Toy Story (1996)"]).items


def test_ids_that_are_titles_match_loosely_and_codes_do_not():
    model = penchant.fit((["a", "a", "b"], ["Up (2009)", "abCD", "abCD"], [1, 2, 3]))
    assert model.knows_items(["up", "abcd"]).tolist() == [True, False]


def test_a_history_read_before_an_update_names_the_same_items(films):
    history = films.read_history({"Toy Story": 5, 7: 1})
    later = films.update((["ann", "ann"], [-2, -1], [3, 4]))
    assert later.recommend(history=history) == later.recommend(history={1: 5, 7: 1})


def test_titles_of_takes_a_list_as_it_comes_and_one_id_alone(films):
    best = films.recommend("ann", 3)
    assert films.titles_of(best) == films.titles_of([item for item, _ in best])
    assert films.titles_of("21") == films.titles_of([21])
    assert films.knows_users("ann").tolist() == films.knows_items("21").tolist() == [True]
