from collections import defaultdict

import numpy as np
import pytest

from penchant.data.events import Events

SHAPE = 6, 5


def columns(seed, size=60):
    rng = np.random.default_rng(seed)
    users, items = (rng.integers(0, count, size, dtype=np.int32) for count in SHAPE)
    return users, items, rng.integers(1, 9, size).astype(np.float32), rng.integers(0, 7, size)


def log_of(users, items, values, times, kind="counts"):
    return Events.from_columns(users, items, values, SHAPE, kind, times=times, time_kind="number")


def rows(log):
    cells = log.cells
    return list(zip(cells.row_indices(), cells.indices, cells.data, log.times, strict=True))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["ratings", "counts"])
def test_pairs_sum_counts_and_keep_the_latest_rating(seed, kind):
    expected = defaultdict(float)
    for user, item, value, _ in sorted(zip(*columns(seed), strict=True), key=lambda row: row[3]):
        expected[user, item] = value + expected[user, item] * (kind == "counts")
    log = log_of(*columns(seed), kind)
    cells = zip(log.pairs.row_indices(), log.pairs.indices, strict=True)
    assert dict(zip(cells, log.pairs.data, strict=True)) == expected
    assert log.pair_count == len(expected)


def test_pairs_share_the_arrays_of_a_log_with_no_repeats():
    log = log_of(*columns(0)).latest()
    assert log.pairs is log.cells


@pytest.mark.parametrize("seed", range(5))
def test_appending_gives_the_log_of_all_the_rows(seed):
    first, second = columns(seed), columns(seed + 100, 20)
    whole = log_of(*map(np.append, first, second))
    assert rows(log_of(*first).appended(log_of(*second))) == rows(whole)


def test_selections_keep_the_columns_aligned():
    log = log_of(*columns(0))
    assert rows(log.where(log.times > 3)) == [row for row in rows(log) if row[3] > 3]
    assert rows(log.take(np.array([4]))) == rows(log[4:5])
    assert rows(log[4:5]) == [(0, *rest) for user, *rest in rows(log) if user == 4]
    ordered = [rows(log)[at] for at in log.chronological()]
    assert ordered == sorted(rows(log), key=lambda row: (row[0], row[3]))
    users, items = np.array([2, -1, 0, 1, 3, 4], np.int32), np.arange(5, dtype=np.int32)[::-1]
    moved = [(users[user], items[item], *rest) for user, item, *rest in rows(log) if user != 1]
    assert rows(log.renumbered(users, items, SHAPE)) == sorted(moved, key=lambda row: row[:2])


def test_chronological_order_is_the_same_in_chunks(monkeypatch):
    monkeypatch.setattr("penchant.data.events._SORTED_AT_ONCE", 16)
    rng = np.random.default_rng(0)
    users, items = (rng.random((2, 400)) ** 3 * 90 + 3).astype(np.int32)
    times, values = rng.integers(0, 9, 400), np.ones(400, np.float32)
    log = Events.from_columns(users, items, values, (140, 93), "counts", times=times)
    assert np.array_equal(log.chronological(), np.lexsort((log.times, log.cells.row_indices())))
