"""Pairs, lists of ids, and histories."""

import numpy as np
import pandas as pd
import pytest

from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io.history import read_history
from penchant.io.id_lists import read_ids, read_pairs

ITEMS = Vocabulary.encode([10, 20, 30, 40, 50, 1917])[0]
TITLES = np.array(
    ["Heat (1995)", "Heat (1972)", "Matrix, The (1999)", "Amélie (2001)", "1917 (2019)", "Up"],
    object,
)


@pytest.mark.parametrize(
    "text",
    ["b,7\na,9\nb,7\n", "rating;movieId;userId\nbad;7;b\n;9;a\n1;7;b\n", "b 7 1\na 9 2\nb 7 3"],
)
def test_pairs_keep_their_order_and_repeats(text, saved):
    pairs = read_pairs(saved(text))
    assert (pairs.users.to_list(), pairs.items.to_list()) == (["b", "a", "b"], [7, 9, 7])


def test_pairs_may_be_none_but_not_half(saved):
    assert len(read_pairs(saved("user,item\n"))) == 0
    with pytest.raises(InputError, match="line 3, column 'item'"):
        read_pairs(saved("user,item\na,1\nb,\n"))


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("3\n\n1\r\n3", [3, 1, 3]),
        ("Up\n3\n1\n", ["Up", "3", "1"]),
        ("Monsters, Inc.\nApollo 13\n", ["Monsters, Inc.", "Apollo 13"]),
        ('item\n"Monsters, Inc."\n007\n', ["Monsters, Inc.", "007"]),
        ("title;movieId\nUp;3\n", [3]),
        ("3,Up\n1,Heat\n", [3, 1]),
        (",0\n0,30\n1,10\n", [30, 10]),
        ("In stock\n\nitem\n3\n", [3]),
        ("item\n", []),
        ("", []),
    ],
)
def test_ids_come_one_a_line_or_in_a_column(text, ids, saved):
    assert read_ids(saved(text), "item").to_list() == ids


def test_a_list_of_users_is_not_taken_for_items(saved):
    with pytest.raises(InputError, match="no column identifies the item"):
        read_ids(saved("userId\n1\n"), "item")


def matched(data, **options):
    history = read_history(data, ITEMS, TITLES, **options)
    values = None if history.values is None else history.values.tolist()
    return ITEMS.labels(history.indices), values


@pytest.mark.parametrize(
    "data",
    [
        {30: 2, "10": 0, 99: 1},
        [(30, 5), (10.0, 0), (30, 2), (40, None)],
        {"the matrix": 2, "Heat (1995)": 0},
        pd.Series({30: 2.0, 10: 0.0}),
        pd.DataFrame({"stars": [2, 0], "movieId": [30, 10]}),
    ],
)
def test_a_history_in_memory(data):
    assert matched(data) == ([10, 30], [0, 2])


def test_a_plain_list_has_no_values_and_counts_add_up(saved):
    assert matched([30, 10, 30]) == matched(saved("Matrix, The\n10\n")) == ([10, 30], None)
    assert matched([(30, 1), ("30", 2)], kind="counts") == ([30], [3])
    assert matched({}) == matched(saved("")) == ([], None)


def test_an_export_is_matched_by_title_and_year(saved):
    path = saved(
        "Date,Name,Year,Rating\n2025-03-01,Heat,1995,4.5\n2025-01-01,Heat,1995,1\n"
        "2025-01-02,AMELIE,2001,3\n2025-01-03,1917,2019,2\n2025-01-04,Heat,,5\n"
        "2025-01-05,The Matrix,2021,5\n"
    )
    assert matched(path) == ([10, 40, 50], [4.5, 3, 2])
    history = read_history(path, ITEMS, TITLES)
    assert (history.ambiguous, history.unmatched) == (("Heat",), ("The Matrix (2021)",))
    assert "'The Matrix (2021)'" in str(history.report)


def test_ids_that_are_titles_match_too(saved):
    items = Vocabulary.encode(["A-1", "Heat (1995)"])[0]
    assert read_history(saved("Name,Year,Rating\nHeat,1995,4\n"), items).indices.tolist() == [1]
    assert read_history(["a1"], items).unmatched == ("a1",)


def test_another_services_ids_do_not_overrule_titles(saved):
    assert matched(saved("Book Id,Title,My Rating\n10,Up,4\n20,Emma,3\n")) == ([1917], [4])


@pytest.mark.parametrize(
    "data",
    [{10: "good"}, {10: np.inf}, {None: 1}, 5, pd.DataFrame({"user": [1, 2], "item": [10, 20]})],
)
def test_a_bad_history_is_refused(data):
    with pytest.raises(InputError):
        matched(data)
