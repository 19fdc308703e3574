"""Data in memory, values, kinds, and wide tables."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from penchant.errors import InputError, SettingError
from penchant.io.reading import read

NAN = float("nan")
COLUMNS = {"user": ["bob", "ann", "ann"], "item": [7, 9, 7], "rating": [0.0, 2.5, 4.0]}
ROWS = [("ann", 7, 4), ("ann", 9, 2.5), ("bob", 7, 0)]
WIDE = "Viewer,Alien,Heat,Up\nann,,4,0\nbob,5,n/a\ncy,,,\n"


def rows(data, **options):
    return read(data, **options).to_frame().rows()


def of_values(values, **options):
    return read((range(len(values)), [0] * len(values), values), **options)


@pytest.mark.parametrize(
    "data",
    [
        COLUMNS,
        tuple(COLUMNS.values()),
        tuple(map(np.array, COLUMNS.values())),
        tuple(map(pl.Series, COLUMNS.values())),
        ROWS,
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS),
        pl.DataFrame(COLUMNS).to_dicts(),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype("category"),
        pd.DataFrame(COLUMNS).astype(object),
        pd.DataFrame(COLUMNS).set_index(["user", "item"]),
        pd.DataFrame(ROWS),
        pd.DataFrame(COLUMNS).pivot(index="user", columns="item", values="rating"),
        read(COLUMNS),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_container_gives_the_same_ratings(data):
    assert rows(data) == ROWS


def test_the_callers_arrays_are_neither_changed_nor_shared():
    given = (
        np.zeros(30_000, np.int32),
        np.arange(30_000, dtype=np.int32) % 9,
        np.ones(30_000, "f4"),
    )
    copies = [array.copy() for array in given]
    ratings = read(given)
    assert all(map(np.array_equal, given, copies))
    assert all(array.flags.writeable for array in given)
    given[2][:] = 0
    assert ratings.pairs.data.sum() == 30_000


def test_arrays_need_neither_polars_nor_scipy_sparse():
    script = (
        "import sys; from penchant.io.reading import read\n"
        "ratings = read((['a', 'b'], [1, 2], [3.0, 4.0])); ratings.users.find(['a'])\n"
        "print({'polars', 'scipy.sparse'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil"])
def test_a_stored_zero_is_an_observation_unless_blank(form):
    matrix = sparse.coo_array(([0.0, 3.0], ([0, 2], [1, 0])), (4, 2)).asformat(form)
    assert rows(matrix) == [(0, 1, 0), (2, 0, 3)]
    assert rows(matrix, blank=0) == [(2, 0, 3)]
    assert len(read(matrix).users) == 4


def test_a_dense_array_with_zeros_and_no_blank_is_ambiguous():
    matrix = np.array([[5, 3, 0, 1], [4, 0, 0, 1]])
    with pytest.raises(InputError, match="blank=0"):
        read(matrix)
    assert [len(read(matrix, blank=blank)) for blank in (0, NAN)] == [5, 8]
    assert len(read(np.ma.masked_equal(matrix, 1))) == 6


def test_an_array_of_three_columns_may_be_triples():
    matrix = np.array([[1, 10, 4.5], [2, 10, 3]])
    with pytest.raises(InputError, match="layout="):
        read(matrix)
    assert rows(matrix, layout="long") == [(1, 10, 4.5), (2, 10, 3)]
    assert len(read(matrix, layout="wide")) == 6
    assert len(read([[1, None, 4.5], [2, 10, 3]])) == 5


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 1], "counts"),
        ([1, 2, 101], "counts"),
        ([1, 2, 100], "ratings"),
        ([0, 0, 9], "ratings"),
        ([-1, 2, 900], "ratings"),
        ([3, 3], "ratings"),
    ],
)
def test_values_tell_counts_from_ratings(values, kind):
    ratings = of_values(values)
    assert ratings.kind == kind
    assert f"The values are {kind}" in str(ratings.report)
    assert read(ratings, kind="ratings").kind == of_values(values, kind="ratings").kind == "ratings"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "no rows"),
        ([NAN], "no rows"),
        ([1, np.inf], "position 1"),
        ([1, "good"], r"row 2.*'good'"),
        ([1, 1e39], "largest"),
        ([1e9 + 1, 1e9 + 5], "too close"),
        ([1e-60, 5e-60], "too close"),
    ],
)
def test_values_that_cannot_be_held_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        of_values(values)


def test_negative_counts_are_refused():
    with pytest.raises(InputError, match="negative"):
        read(of_values([1, -2]), kind="counts")


def test_repeats_are_settled_by_kind():
    ids, values = (["a", "b", "a", "a"], ["x"] * 4), [1, 9, 2, 4]
    assert read((*ids, values)).pairs.data.tolist() == [4, 9]
    assert read((*ids, values), kind="counts").pairs.data.tolist() == [7, 9]
    assert rows((*ids, values, [5, 0, 5, 3])) == [("a", "x", 2, 5), ("b", "x", 9, 0)]


@pytest.mark.parametrize("data", [None, 5, (), np.zeros(3), ([1], [1, 2], [3]), [[1], [1, 2]], []])
def test_what_is_not_a_table_is_refused(data):
    with pytest.raises(InputError):
        read(data)


@pytest.mark.parametrize(
    "option", [{"kind": "stars"}, {"layout": "tall"}, {"sep": ","}, {"skip": -1}]
)
def test_a_bad_option_is_refused(option):
    with pytest.raises(SettingError):
        read(COLUMNS, **option)


@pytest.mark.parametrize("text", [WIDE, WIDE.replace("Viewer", ""), WIDE.replace("Viewer", "Who")])
def test_a_wide_table_keeps_its_empty_row(text, saved):
    ratings = read(saved(text))
    assert ratings.to_frame().rows() == [("ann", "Heat", 4), ("ann", "Up", 0), ("bob", "Alien", 5)]
    assert ratings.users.ids.tolist() == ["ann", "bob", "cy"]


@pytest.mark.parametrize("corner", ["", "user", "id"])
def test_a_full_wide_table_may_be_labelled_by_numbers(corner, saved):
    found = rows(saved(f"{corner},10,20,30\n7,1,2,3\n8,4,5,1\n"))
    assert found == [(7, 10, 1), (7, 20, 2), (7, 30, 3), (8, 10, 4), (8, 20, 5), (8, 30, 1)]


def test_a_wide_frame_without_labels_takes_its_index():
    frame = pd.DataFrame({"a": [NAN, 1], "b": [2, NAN], "c": [NAN, NAN], "d": [NAN, 3]}, [40, 30])
    assert rows(frame) == [(30, "a", 1), (30, "d", 3), (40, "b", 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",Kim,Lee,Max,Kim\nAlien,,2,5,4\nHeat,4,5,,3\n", "'Kim' occurs more than once"),
        (WIDE + "ann,1,2,3\n", r"'ann' occurs twice.*--layout"),
        ("Viewer,A,B,C\nann,1,0,2\nbob,3,4,5\n", "--blank"),
        ("5,3,0,1\n4,0,0,1\n1,1,0,5\n1,0,0,4\n", "--layout"),
        (WIDE + "di,1,two,3\n", r"line 5, column 'Heat': 'two'"),
    ],
)
def test_a_doubtful_wide_table_is_an_error(text, message, saved):
    with pytest.raises(InputError, match=message):
        read(saved(text))


def test_a_wide_table_may_have_totals_remarks_and_its_labels_anywhere(saved):
    text = "Alien,Heat,Up,Viewer,Remarks\n,4,0,ann,ok\n5,,,bob,late\n5,4,0,Total,\n"
    assert rows(saved(text)) == rows(saved(WIDE))


def test_a_table_of_very_many_columns(saved):
    values = np.random.default_rng(0).integers(4, 20, (3, 12_000)) / 4
    lines = [
        ["user", *(f"c{at:05}" for at in range(12_000))],
        *([at, *values[at]] for at in range(3)),
    ]
    ratings = read(saved("\n".join(",".join(map(str, line)) for line in lines)))
    assert np.array_equal(ratings.pairs.data, values.ravel())


def test_the_empty_rows_of_a_sparse_matrix_cost_a_few_bytes_each():
    matrix = sparse.coo_array(([4.0, 2.0], ([0, 999_999], [5, 7])), (10**6, 10**6))
    read(matrix)
    tracemalloc.start()
    ratings, peak = read(matrix), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(ratings), len(ratings.users)) == (2, 10**6)
    assert peak < 40 * sum(matrix.shape)
