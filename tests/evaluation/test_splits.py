from collections import Counter
from datetime import UTC, date, datetime, timedelta, timezone
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from penchant.errors import InputError, SettingError
from penchant.evaluation.splits import folds, split
from penchant.io.reading import read

WAYS = ["random", "user", "time", "latest"]


@pytest.fixture(scope="module")
def ratings():
    random = np.random.default_rng(0)
    users = [*random.integers(0, 20, 400), 99]
    return read(
        (users, random.integers(0, 90, 401), random.random(401), random.integers(0, 50, 401))
    )


def rows(ratings):
    return ratings.to_frame(events=True).rows()


def is_in_order(train, test, by):
    pairs = product(rows(train), rows(test))
    return all(old[3] < new[3] for old, new in pairs if by == "time" or old[0] == new[0])


@pytest.mark.parametrize("by", WAYS)
def test_the_parts_make_up_the_whole(ratings, by):
    train, test = split(ratings, 0.25, by=by)
    assert sorted(rows(train) + rows(test)) == sorted(rows(ratings))
    assert len(test) == pytest.approx(len(ratings) / 4, rel=0.1)
    assert test.items.ids.tolist() == sorted({row[1] for row in rows(test)})
    assert test.users.ids.tolist() == sorted({row[0] for row in rows(test)})
    assert rows(test) == rows(split(ratings.to_frame(events=True).reverse(), 0.25, by=by)[1])
    assert is_in_order(train, test, by) == (by in ("time", "latest"))


def test_the_seed_matters(ratings):
    assert rows(split(ratings, seed=1)[1]) != rows(split(ratings)[1])


@pytest.mark.parametrize("by", ["user", "latest"])
def test_a_count_for_each_user_leaves_everyone_some_history(ratings, by):
    train, test = split(ratings, 2, by=by)
    units = {(row[0], row[3 if by == "latest" else 1]) for row in rows(test)}
    assert Counter(user for user, _ in units) == dict.fromkeys(range(20), 2)
    assert train.users == ratings.users


@pytest.mark.parametrize("by", ["random", "user"])
def test_folds_test_every_rating_once(ratings, by):
    parts = list(folds(ratings, 3, by=by))
    assert sorted(row for _, test in parts for row in rows(test)) == sorted(rows(ratings))
    assert all(sorted(rows(train) + rows(test)) == sorted(rows(ratings)) for train, test in parts)


@pytest.mark.parametrize("by", ["time", "latest"])
def test_folds_in_time_never_train_on_the_future(ratings, by):
    parts = list(folds(ratings, 3, by=by))
    assert all(is_in_order(train, test, by) for train, test in parts)
    wholes = [parts[1][0], parts[2][0], ratings]
    assert [len(train.events) + len(test.events) for train, test in parts] == [
        len(it.events) for it in wholes
    ]


@pytest.mark.parametrize(
    "options", [{"test": 0}, {"test": 1.0}, {"test": "1"}, {"by": "x"}, {"seed": -1}]
)
def test_bad_settings_are_refused(ratings, options):
    with pytest.raises(SettingError):
        split(ratings, **options)


def test_a_split_that_cannot_be_made_says_why():
    data = ([1, 2], [1, 1], [3, 4])
    with pytest.raises(InputError, match="no time column"):
        split(data, by="time")
    with pytest.raises(InputError, match="nothing to test"):
        split(data, by="user")
    with pytest.raises(InputError, match="one time stay together"):
        split((*data, [7, 7]), by="time")
    with pytest.raises(InputError, match="plain numbers"):
        split((*data, [7, 8]), date(2024, 1, 1))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    log=st.lists(
        st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 6)), min_size=2, max_size=40
    ),
    by=st.sampled_from(WAYS),
    test=st.sampled_from([0.1, 0.5, 0.9, 1, 3, None]),
    kind=st.sampled_from(["counts", "ratings"]),
)
def test_no_split_leaks_on_logs_with_repeats_and_ties(log, by, test, kind):
    users, items, times = zip(*log, strict=True)
    columns = {"user": users, "item": items, "rating": range(1, len(log) + 1), "time": times}
    whole = read(pl.DataFrame(columns), kind=kind)
    assume(by != "time" or whole.events.has_clock)
    try:
        parts = list(folds(whole, 2, by=by)) if test is None else [split(whole, test, by=by)]
    except InputError as error:
        assert "nothing to" in str(error) or "too few" in str(error)  # noqa: PT017
        return
    for train, held_out in parts:
        assert (train.by, held_out.by) == (by, None)
        if by in ("time", "latest"):
            assert is_in_order(train, held_out, by)
        else:
            assert not {row[:2] for row in rows(train)} & {row[:2] for row in rows(held_out)}
        if by in ("user", "latest") and test is not None:
            assert train.users == whole.users
    assert sorted(rows(train) + rows(held_out)) == sorted(rows(whole))


@pytest.fixture
def orders():
    days = [datetime(2024, 3, day, hour) for day, hour in [(1, 9), (2, 0), (2, 0), (3, 12)]]
    return pl.DataFrame({"user": "ann", "item": ["tea", "tea", "jam", "tea"], "time": days})


@pytest.mark.parametrize(
    "moment",
    [
        date(2024, 3, 2),
        datetime(2024, 3, 2),
        datetime(2024, 3, 1, 9, 0, 1, tzinfo=UTC),
        datetime(2024, 3, 2, 2, tzinfo=timezone(timedelta(hours=2))),
        np.datetime64("2024-03-02"),
        "2024-03-02",
    ],
)
def test_a_date_is_the_first_moment_of_the_test_part(orders, moment):
    train, test = split(orders, moment)
    assert train.to_frame().rows() == [("ann", "tea", 1, datetime(2024, 3, 1, 9))]
    assert test.to_frame()["rating"].to_list() == [1, 2]
    assert train.by == "time"


def test_a_date_that_cannot_cut_says_why(orders):
    with pytest.raises(InputError, match="between 2024-03-01T09:00:00 and 2024-03-03"):
        split(orders, date(2025, 1, 1))
    with pytest.raises(SettingError, match="by='time'"):
        split(orders, date(2024, 3, 2), by="latest")


def test_latest_counts_baskets(orders):
    assert len(split(orders, 2, by="latest")[1].events) == 3


def test_times_that_are_numbers_come_back_as_they_were():
    frame = pl.DataFrame({"user": [1, 2], "item": 1, "rating": [3, 4], "time": [0.25, 1.5]})
    assert read(frame).to_frame()["time"].to_list() == [0.25, 1.5]
