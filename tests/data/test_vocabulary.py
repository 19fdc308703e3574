import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.kernels.ids import HashEncoder

ids = st.one_of(st.integers(-(2**63), 2**64), st.text(min_size=1).filter(str.strip))


def vocabulary(*ids):
    return Vocabulary.encode(list(ids))[0]


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("column", [[3, 1, 3], ["3", "1", " 3 "], [3.0, 1.0, 3.0]])
@pytest.mark.parametrize("copies", [1, 8000])
def test_every_spelling_of_an_integer_is_one_id(container, column, copies):
    found, indices = Vocabulary.encode(container(column * copies))
    assert found.ids.tolist() == [1, 3]
    assert indices.tolist() == [1, 0, 1] * copies
    assert vocabulary(1, 3, "x").find(container(column * copies)).tolist() == indices.tolist()


def test_text_that_would_not_read_back_the_same_stays_text():
    given = ["007", "7", "NA", "1e5", "100000", "+7", "-0", "8.0", "٧", str(2**63)]  # noqa: RUF001
    found, indices = Vocabulary.encode(given)
    assert found.labels(indices) == given
    assert found.find([7, 7.0, "007", "07"]).tolist() == [indices[1], indices[1], indices[0], -1]


def test_large_integers_keep_every_digit():
    given = [2**63 - 1, 2**63 - 2, 2**53 + 1, -(2**63)]
    found, indices = Vocabulary.encode(list(map(str, given)))
    assert found.labels(indices) == given
    assert [found.find_one(id) for id in (2**53 + 1, 2**53, 2**70)] == [1, -1, -1]
    assert Vocabulary.encode(np.array([2**64 - 1], np.uint64))[0].ids[0] == str(2**64 - 1)


@pytest.mark.parametrize("column", [np.array([2.0**53]), np.array([2**24], np.float32)])
def test_a_float_that_may_have_lost_digits_is_refused(column):
    with pytest.raises(InputError, match="too large"):
        Vocabulary.encode(column)


def test_spaces_and_composition_do_not_make_a_new_id():
    assert vocabulary("Am\u00e9lie", " Ame\u0301lie\u00a0").ids.tolist() == ["Am\u00e9lie"]


@pytest.mark.parametrize(
    "column",
    [[1, None], ["a", " "], np.array([1, np.nan]), pd.array([1, None]), pl.Series(["a", None])],
)
def test_a_missing_id_is_an_error_with_its_position(column):
    with pytest.raises(InputError, match=r"position 1.*missing"):
        Vocabulary.encode(column)


def test_ids_that_went_through_a_float_column_still_match():
    assert vocabulary(1, 2).find(["2.0", "2.5"]).tolist() == [1, -1]
    merged, ours, theirs = vocabulary(1, 2).union(vocabulary("2.0"))
    assert (merged.ids.tolist(), ours.tolist(), theirs.tolist()) == ([1, 2], [0, 1], [1])


@pytest.mark.parametrize(("low", "high"), [(0, 50), (-900, 90_000), (-(2**63), 2**63 - 1)])
def test_long_integer_columns_agree_with_numpy(low, high):
    random = np.random.default_rng(0)
    column = random.choice(random.integers(low, high, 5000), 60_000)
    found, indices = Vocabulary.encode(column)
    assert np.array_equal(found.ids, np.unique(column))
    assert np.array_equal(found.ids[indices], column)
    asked = np.append(column + 1, [-(2**63), 2**63 - 1])
    expected = np.where(np.isin(asked, column), found.ids.searchsorted(asked), -1)
    assert np.array_equal(found.find(asked), expected)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(ids, min_size=1, max_size=8), st.lists(ids, min_size=1, max_size=8))
def test_a_union_finds_the_ids_of_both_sides_and_survives_a_file(first, second):
    (ours, our_rows), (theirs, their_rows) = Vocabulary.encode(first), Vocabulary.encode(second)
    merged, our_places, their_places = ours.union(theirs)
    loaded = Vocabulary.from_arrays(merged.to_arrays())
    assert loaded.find(first).tolist() == our_places[our_rows].tolist()
    assert [loaded.find_one(id) for id in second] == their_places[their_rows].tolist()
    assert loaded.series(our_places).to_list() == merged.labels(our_places)


def test_a_large_vocabulary_of_text_is_searched_and_grown_as_a_small_one_is():
    large = Vocabulary.encode([f"id-{at}" for at in range(0, 120_000, 2)] + [7, "8.0"])[0]
    asked = ["id-4", " id-6 ", "id-5", "7.0", 7, 8, "!", "zz"]
    by_bisection = large.find(asked).tolist()
    assert [large.find_one(id) for id in asked] == by_bisection
    assert large.find(large.ids).tolist() == list(range(len(large)))
    assert large.find(asked).tolist() == by_bisection
    assert [place >= 0 for place in by_bisection] == [1, 1, 0, 1, 1, 1, 0, 0]
    added = vocabulary("!", "id-4", "id-5", "id-55", "zz")
    merged, ours, theirs = large.union(added)
    assert merged.ids.tolist() == sorted({*large.ids, *added.ids})
    assert (merged.take(ours), merged.take(theirs)) == (large, added)


def text_arrays(text, offsets):
    return {"text": np.frombuffer(text, np.uint8), "offsets": np.array(offsets, np.int64)}


@pytest.mark.parametrize(
    "arrays",
    [
        {},
        {"ids": np.array([2, 1])},
        {"ids": np.array([1.0])},
        {"ids": np.array([[1]])},
        *(text_arrays(b"ab", offsets) for offsets in ([], [1, 2], [0, 3], [0, 0, 2], [0, 3, 2])),
        *(text_arrays(text, [0, 1, 2]) for text in (b"ba", b"aa", b"a\xff", b" a")),
    ],
)
def test_damaged_arrays_are_refused(arrays):
    with pytest.raises(InputError):
        Vocabulary.from_arrays(arrays)


def test_long_text_series_encode_as_lists_do():
    rng = np.random.default_rng(0)
    letters = rng.choice([*"001179-+.a e\u0301é\t~"], (60_000, 5))
    texts = ["".join(row[: 1 + at % 5]) for at, row in enumerate(letters.tolist())]
    texts = [text for text in texts if text.strip()]
    ids, indices = Vocabulary.encode(texts)
    for series in pl.Series(texts), pl.Series(texts, dtype=pl.Categorical):
        assert Vocabulary.encode(series)[0] == ids
        assert np.array_equal(Vocabulary.encode(series)[1], indices)
        assert np.array_equal(ids.find(series), indices)


def test_things_that_share_one_hash_keep_their_own_numbers():
    rng, numbering, places = np.random.default_rng(0), HashEncoder(), {}
    for _ in range(3):
        keys, checks = rng.integers(0, [[30_000], [3]], (2, 9000)).astype(np.uint64)
        before, pairs = len(places), zip(keys, checks, strict=True)
        expected = [places.setdefault(pair, len(places)) for pair in pairs]
        codes, firsts = numbering.add(keys * 99, checks << 32)
        assert codes.tolist() == expected
        assert codes[firsts].tolist() == list(range(before, len(places)))
