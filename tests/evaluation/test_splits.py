from collections import Counter
from itertools import product

import numpy as np
import pytest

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
    return ratings.to_frame().rows()


def is_in_order(train, test, by):
    pairs = product(rows(train), rows(test))
    return all(old[3] <= new[3] for old, new in pairs if by == "time" or old[0] == new[0])


@pytest.mark.parametrize("by", WAYS)
def test_the_parts_make_up_the_whole(ratings, by):
    train, test = split(ratings, 0.25, by=by)
    assert sorted(rows(train) + rows(test)) == rows(ratings)
    assert len(test) == pytest.approx(len(ratings) / 4, rel=0.05)
    assert test.items.ids.tolist() == sorted({row[1] for row in rows(test)})
    assert test.users.ids.tolist() == sorted({row[0] for row in rows(test)})
    assert rows(test) == rows(split(ratings.to_frame().reverse(), 0.25, by=by)[1])
    assert is_in_order(train, test, by) == (by in ("time", "latest"))


def test_the_seed_matters(ratings):
    assert rows(split(ratings, seed=1)[1]) != rows(split(ratings)[1])


@pytest.mark.parametrize("by", ["user", "latest"])
def test_a_count_for_each_user_leaves_everyone_some_history(ratings, by):
    train, test = split(ratings, 2, by=by)
    assert Counter(row[0] for row in rows(test)) == dict.fromkeys(range(20), 2)
    assert train.users == ratings.users


@pytest.mark.parametrize("by", ["random", "user"])
def test_folds_test_every_rating_once(ratings, by):
    parts = list(folds(ratings, 3, by=by))
    assert sorted(row for _, test in parts for row in rows(test)) == rows(ratings)
    assert all(sorted(rows(train) + rows(test)) == rows(ratings) for train, test in parts)


@pytest.mark.parametrize("by", ["time", "latest"])
def test_folds_in_time_never_train_on_the_future(ratings, by):
    parts = list(folds(ratings, 3, by=by))
    assert all(is_in_order(train, test, by) for train, test in parts)
    assert [len(train) + len(test) for train, test in parts] == [
        len(parts[1][0]),
        len(parts[2][0]),
        len(ratings),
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
