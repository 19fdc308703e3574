"""Logs of events: kinds, zeros, guests, returns, titles, types and weights."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import penchant
from penchant.errors import InputError
from penchant.io.reading import read

ORDERS = """InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID
1,A,MUG,6,2025-03-01,2.5,101.0
1,B,LAMP,2,2025-03-01,9,101.0
2,A,damaged,1,2025-03-02,2.5,{guest}
3,B,LAMP,4,2025-03-03,9,102.0
4,B,LAMP (old),1,2025-03-04,9,102.0
C5,B,LAMP,-2,2025-03-05,9,102.0
C6,A,MUG,-6,2025-03-05,2.5,101.0
C7,A,MUG,-1,2025-03-06,2.5,102.0
8,A,MUG,5,2025-03-07,2.5,102.0
"""


def cells(ratings):
    pairs = ratings.pairs
    ids = ratings.users.labels(pairs.row_indices()), ratings.items.labels(pairs.indices)
    return list(zip(*ids, pairs.data.tolist(), strict=True))


def frame(values, name="rating"):
    rows = np.arange(len(values))
    return pl.DataFrame({"user": rows // 10, "item": rows % 10, name: values})


def stars(*more):
    return np.append(np.random.default_rng(0).integers(1, 6, 300), more).astype(int)


@pytest.mark.parametrize("guest", ["", " ", "NULL", "nan"])
def test_guests_are_skipped_and_returns_cancel_the_newest_earlier_purchases(guest, saved):
    orders = read(saved(ORDERS.format(guest=guest)))
    assert cells(orders) == [(101, "B", 2), (102, "A", 5), (102, "B", 3)]
    assert len(orders.events) == 3
    assert orders.returns.cells.data.tolist() == [-1]
    assert "Skipped 1 row with no user." in orders.report
    assert "Cancelled purchases with 3 returns" in str(orders.report)


def test_without_times_a_return_may_come_first():
    log = read({"user": [1, 1, 1], "item": [7, 7, 8], "qty": [-1, 3, 1]})
    assert cells(log) == [(1, 7, 2), (1, 8, 1)]


def test_columns_of_events_may_have_guests():
    assert cells(read(([1, None, 2], ["a", "b", "a"]))) == [(1, "a", 1), (2, "a", 1)]


def test_a_log_gives_its_commonest_titles_to_the_model(saved):
    orders = read(saved(ORDERS.format(guest="")))
    assert orders.titles.tolist() == ["MUG", "LAMP"]
    assert orders.where(orders.events.cells.indices == 1).titles.tolist() == ["LAMP"]
    assert penchant.fit(orders).titles_of(["B", "A"]) == ["LAMP", "MUG"]


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("units", [1] * 99 + [2], "counts"),
        ("n", [1] * 99 + [2], "counts"),
        ("rating", [1] * 99 + [2], "counts"),
        ("n", [1] * 50 + [2] * 20 + [3] * 9 + [6], "counts"),
        ("rating", [1] * 50 + [2] * 20 + [3] * 9 + [5], "ratings"),
        ("n", [1] * 60 + [2] * 40, "ratings"),
        ("seen", [0] * 60 + list(range(5, 2000, 50)), "counts"),
        ("right", [0] * 60 + [1] * 20, "ratings"),
        ("rating", [0] * 600 + list(range(1, 11)) * 10, "ratings"),
        ("rating", stars(999), "ratings"),
        ("rating", [4, 5, 3, 999, 2, 4], "ratings"),
        ("n_purchases", stars(), "counts"),
        ("click", [0] * 60 + [1] * 20, "counts"),
        ("n", stars(999), "ratings"),
    ],
)
def test_the_kind_follows_from_the_name_and_the_distribution(name, values, kind):
    assert read(frame(values, name)).kind == kind


@pytest.mark.parametrize("codes", [[999], [-999], [55], [99] * 3, [-1] * 40])
def test_a_value_far_off_the_scale_is_asked_about(codes, saved):
    path, solver = saved(frame(stars(*codes)).write_csv()), penchant.ALS(rank=2, epochs=1)
    with pytest.raises(InputError, match=rf"line 302, column 'rating'.*blank={codes[0]}.*bounds="):
        penchant.fit(path)
    assert penchant.fit(read(path, blank=codes[0]), solver).bounds == (1, 5)
    assert penchant.fit(path, solver, bounds=(-999, 999)).bounds == (-999, 999)


def test_a_zero_count_is_no_event_and_its_ids_stay_known():
    plays = {
        "user": ["ann", "ann", "bob", "cy"],
        "item": ["A", "B", "B", "C"],
        "plays": [2, 0, 1, 0],
    }
    assert cells(read(plays)) == [("ann", "A", 2), ("bob", "B", 1)]
    assert [len(read(plays).users), len(read(plays).items)] == [3, 3]
    assert "B" in [it.item for it in penchant.fit(plays).recommend("ann")]


def test_events_with_no_values_cannot_be_ratings():
    clicks = frame(stars()).drop("rating")
    for data in clicks, read(clicks):
        with pytest.raises(InputError, match="no values to predict"):
            penchant.fit(data, penchant.SGD())


@pytest.mark.parametrize("name", ["rating", "plays"])
@pytest.mark.parametrize("kind", ["ratings", "counts"])
def test_reading_first_and_naming_the_kind_later_gives_the_same_data(name, kind):
    data = pl.concat([frame(stars() - 1, name), frame(stars()[::-2] - 1, name)])
    late, early = read(read(data), kind=kind), read(data, kind=kind)
    assert (cells(late), late.report[-1]) == (cells(early), early.report[-1])
    assert bool(late.counts_because) == (read(data).kind == "counts")


def test_padding_in_a_block_matrix_is_no_rating():
    matrix = sparse.csr_array(([4.0, 2.0], ([0, 3], [1, 2])), (4, 4)).tobsr((2, 2))
    assert cells(read(matrix)) == [(0, 1, 4), (3, 2, 2)]


@pytest.mark.parametrize(
    ("ids", "distinct"),
    [
        ("1 1.0 2", [1, 2]),
        ("1.00 2.0 1.2000e+01", [1, 2, 12]),
        ("1.23E+15 7", ["1.23E+15", "7"]),
        ("1 1.0 007 7", ["007", "1", "7"]),
        ("1.0 1.1", ["1.0", "1.1"]),
    ],
)
def test_an_id_with_a_zero_fraction_is_the_integer(ids, distinct, saved):
    text = "user,item\n" + "".join(f"ann,{id}\n" for id in ids.split())
    assert read(saved(text)).items.ids.tolist() == distinct


def test_ids_that_look_alike_stay_apart_and_are_reported():
    log = read({"user": ["Ann", "ann", "bob"], "item": [1, 2, 3]})
    assert len(log.users) == 3
    assert "such as 'Ann' and 'ann'" in str(log.report)


def test_points_that_may_group_thousands_are_asked_about(saved):
    path = saved("user;item;rating\na;x;57.200\nb;x;41.300\n")
    with pytest.raises(InputError, match="--decimal"):
        read(path)
    assert read(path, decimal=",").pairs.data.tolist() == [57200, 41300]


@pytest.mark.parametrize("none", ["", "0"])
def test_types_of_event_are_folded_and_sorted(none, saved):
    text = f"user,item,event,quantity\na,x, View,{none}\na,y,view,{none}\na,z,Cart,2\n"
    events = read(saved(text)).events
    assert (events.kind, events.type_names) == ("counts", ("cart", "view"))
    assert (events.types.tolist(), events.cells.data.tolist()) == ([1, 1, 0], [1, 1, 2])
    assert read(saved(text), event=False).events.types is None


def test_ratings_may_have_types_and_weights():
    data = {"user": [1, 1, 2], "item": [7, 8, 7], "stars": [5, 3, 4], "how": ["a", "b", "b"]}
    ratings = read(data | {"trust": [0.5, 2, 0]}, event="how", weight="trust")
    assert (ratings.kind, cells(ratings)) == ("ratings", [(1, 7, 5), (1, 8, 3)])
    assert (ratings.events.weights.tolist(), ratings.events.types.tolist()) == ([0.5, 2], [0, 1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("view,-1", "'-1' is not a weight"),
        ("view,", "a blank is not a weight"),
        (",1", "not a type"),
    ],
)
def test_a_bad_type_or_weight_is_refused(row, message, saved):
    with pytest.raises(InputError, match=f"line 3.*{message}"):
        read(saved(f"user,item,event,weight\na,x,view,1\na,y,{row}\n"))
