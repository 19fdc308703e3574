"""Pairs, and lists of ids."""

import pytest

from penchant.errors import InputError
from penchant.io.id_lists import read_ids, read_pairs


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
