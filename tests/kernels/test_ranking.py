"""The kernels of the learned ranker, each against plain NumPy."""

import numpy as np
import pytest

from penchant.data.events import Events
from penchant.kernels import cooccurrence, network
from penchant.kernels.arrays import aligned
from penchant.kernels.candidates import DISLIKES
from penchant.kernels.cooccurrence import Occurrences, largest_in_rows
from penchant.kernels.sparse import CSR
from penchant.model.features import FeatureMaker, Request
from penchant.scorers.base import Queries
from penchant.scorers.history import EventScale
from penchant.scorers.signals import Lane, Link, Shortlist, Signals

USERS, ITEMS = 30, 25
EVERYONE, EVERYTHING = np.arange(USERS, dtype=np.int32), np.arange(ITEMS, dtype=np.int32)


def random_log(seed):
    """Ratings with repeats, ties and a user who has no events."""
    rng = np.random.default_rng(seed)
    users, items = (rng.integers(0, size, 400, dtype=np.int32) for size in (USERS - 1, ITEMS))
    values, times = rng.integers(1, 6, 400).astype(np.float32), rng.integers(0, 30, 400)
    shape = USERS, ITEMS
    return Events.from_columns(
        users, items, values, shape, "ratings", times=times, time_kind="date"
    )


def sparse(table):
    rows, columns = (side.astype(np.int32) for side in np.nonzero(table))
    return CSR.from_cells(rows, columns, table[rows, columns].astype(np.float32), table.shape)


def dense(matrix):
    table = np.zeros((len(matrix), matrix.n_columns))
    np.add.at(table, (matrix.row_indices(), matrix.indices), matrix.data)
    return table


@pytest.mark.parametrize("seed", range(3))
def test_sequences_hold_each_users_newest_events_with_their_steps(seed):
    log = random_log(seed)
    scale = EventScale.of(log)
    found, cut = scale.sequences(log, EVERYONE), scale.sequences(log, EVERYONE, 4)
    for user in EVERYONE:
        own, span = log[user : user + 1], slice(*found.indptr[user : user + 2])
        liked = own.where(scale.gains(own) > 0)
        steps = np.unique(-liked.times, return_inverse=True)[1]
        expected = sorted(zip(steps, liked.cells.indices, scale.gains(liked), strict=True))
        rows = sorted(zip(found.steps[span], found.items[span], found.gains[span], strict=True))
        np.testing.assert_allclose([it for it in rows if it[2] > 0], expected, atol=1e-6)
        assert sum(it[2] < 0 for it in rows) == np.count_nonzero(own.cells.data == 1)
        assert np.all(np.diff(found.steps[span]) >= 0)
        assert (
            cut.items[slice(*cut.indptr[user : user + 2])].tolist()
            == found.items[span][:4].tolist()
        )
        newer = np.sort([np.mean(log.times > time) for time in own.times])
        np.testing.assert_allclose(found.ages[span], newer, rtol=0.08, atol=0.01)


@pytest.mark.parametrize("size", [1, 32, 33, 700])
@pytest.mark.parametrize("spread", [3, 70_000, 2**61])
def test_histories_of_any_length_and_span_are_sorted_newest_first(size, spread):
    times = np.random.default_rng(size).integers(-spread, spread, size)
    columns = np.zeros(size, np.int32), np.arange(size, dtype=np.int32), np.ones(size, np.float32)
    log = Events.from_columns(*columns, (1, size), "counts", times=times, time_kind="number")
    items = EventScale.of(log).sequences(log, EVERYONE[:1]).items
    assert sorted(items) == list(range(size))
    assert times[items].tolist() == sorted(times, reverse=True)


def occurrences_of(log):
    events = EventScale.of(log).sequences(log, EVERYONE)
    events = events._replace(gains=events.gains.clip(0))
    return Occurrences.of(
        CSR(events.indptr, events.items, events.gains, ITEMS), events.steps
    ), events


@pytest.mark.parametrize("window", [0, 100, -100])
def test_rows_hold_the_largest_sums(window):
    occurrences, events = occurrences_of(random_log(0))
    expected, scales = np.zeros((ITEMS, ITEMS)), np.linspace(1, 2, ITEMS, dtype=np.float32)
    for user in EVERYONE:
        span = range(*events.indptr[user : user + 2])
        for a in span:
            for b in span:
                if window == 0 or (a - b) * window > 0:
                    distance = max(1, abs(events.steps[a] - events.steps[b]) * bool(window))
                    gain = events.gains[a] * events.gains[b]
                    expected[events.items[a], events.items[b]] += gain / distance
    expected = expected * scales * (1 - np.eye(ITEMS))
    np.testing.assert_allclose(
        dense(occurrences.strongest(EVERYTHING, 30, scales, window)), expected, rtol=1e-4
    )
    best = dense(occurrences.strongest(EVERYTHING, 3, scales, window))
    np.testing.assert_allclose(np.sort(best)[:, -3:], np.sort(expected)[:, -3:], rtol=1e-4)


@pytest.mark.parametrize("window", [0, 20])
def test_a_huge_catalogue_gives_rare_items_short_rows(window, monkeypatch):
    monkeypatch.setattr(cooccurrence, "_FREE_CELLS", 0)
    items = np.arange(1200, dtype=np.int32)
    items[::40] = 0
    cells = CSR(np.arange(0, 1201, 40), items, np.ones(1200, np.float32), 1200)
    occurrences = Occurrences.of(cells, np.tile(np.arange(40, dtype=np.int32), 30))
    found = occurrences.strongest(np.unique(items), 48, np.ones(1200, "f"), -window)
    assert (found.counts[0], found.counts[1:].max()) == (30, 1)


def test_a_window_covers_that_many_events():
    cells = CSR(np.array([0, 5]), EVERYTHING[:5], np.ones(5, np.float32), 5)
    found = Occurrences.of(cells, EVERYTHING[:5]).strongest(EVERYTHING[4:5], 9, np.ones(5, "f"), 2)
    assert dense(found).tolist() == [[0, 0, 0.5, 1, 0]]


@pytest.mark.parametrize("memory", [1 << 20, 100])
def test_each_item_is_ridge_regressed_on_its_neighbours(memory, monkeypatch):
    monkeypatch.setattr(cooccurrence, "_GRAM_FLOATS", memory)
    occurrences, events = occurrences_of(random_log(1))
    table = dense(CSR(events.indptr, events.items, events.gains, ITEMS))
    nearest = occurrences.strongest(EVERYTHING, 19, np.ones(ITEMS, np.float32))
    found = nearest.with_values(occurrences.regress(nearest, 3.0))
    for item in EVERYTHING:
        row = found[item : item + 1]
        design = table[:, row.indices]
        expected = np.linalg.solve(design.T @ design + 3 * np.eye(19), design.T @ table[:, item])
        np.testing.assert_allclose(row.data, expected, atol=1e-4)


def test_long_rows_keep_their_largest_entries():
    table = np.array([[1.0, -5, 3, 2], [0, 1, 0, 0]])
    assert dense(largest_in_rows(sparse(table), 2)).tolist() == [[0, -5, 3, 0], [0, 1, 0, 0]]


class Declared:
    def __init__(self, signals):
        self.signals = lambda: signals


def lane_sums(events, user, lane):
    """The weight of each item in one user's history."""
    span = slice(*events.indptr[user : user + 2])
    powers = lane.decay ** events.steps[span].astype(float)
    powers[powers < 0.01] = 0
    gains = (events.gains[span] * (-1 if lane.event_type == DISLIKES else 1)).clip(0)
    weights = gains * powers / (1 + events.ages[span] / lane.half_age) ** 2
    return (
        np.bincount(events.items[span], weights, ITEMS)
        / max(powers[events.gains[span] >= 0].sum(), 1) ** 0.5
    )


@pytest.mark.parametrize("seed", range(3))
def test_candidates_are_the_best_allowed_items_and_have_their_features(seed):
    rng, log = np.random.default_rng(seed), random_log(seed)
    matrix, tags = (rng.random((ITEMS, n)) * (rng.random((ITEMS, n)) < 0.3) for n in (ITEMS, 40))
    vectors, users, values = aligned(ITEMS, 16), aligned(USERS, 16), rng.random((ITEMS, 2), "f")
    vectors[:], users[:] = rng.normal(size=vectors.shape), rng.normal(size=users.shape)
    lanes = Lane(1, 3), Lane(0.6), Lane(0, event_type=DISLIKES), Lane(1, half_age=0.2)
    links = Link(sparse(matrix), lanes), Link(None, (Lane(0.9),))
    signals = Signals(
        links, Link(sparse(tags), lanes[1:2]), vectors, lanes[1:2], values, (Shortlist(1, 2),)
    )
    scale, queries = EventScale.of(log), Queries(log, EVERYONE, True)
    maker, excluded = FeatureMaker((Declared(signals),), scale, ITEMS), EVERYTHING % 7 == 3
    given = np.arange(0, 2 * USERS + 1, 2), np.tile(np.array([-1, 5], np.int32), USERS)
    request = Request(queries, [users], given, queries.blocked(False), excluded)
    (found,), events = maker.each(request, lambda it: it), scale.sequences(log, EVERYONE)
    for user in EVERYONE:
        span, sums = (
            slice(*found.indptr[user : user + 2]),
            [lane_sums(events, user, it) for it in lanes],
        )
        allowed = ~excluded & ~np.isin(EVERYTHING, log[user : user + 1].cells.indices)
        best = {5}
        for scores, count in (sums[0] @ matrix * allowed, 3), (values[:, 1] * allowed, 2):
            best |= {item for item in np.argsort(-scores)[:count] if scores[item] > 0}
        assert sorted(found.items[span]) == sorted(best)
        expected = np.zeros((ITEMS, 32))
        expected[:, :4], expected[:, 4] = (sums @ matrix).T, lane_sums(events, user, Lane(0.9))
        own = np.arange(*events.indptr[user : user + 2])
        own = own[events.gains[own] >= 0]
        expected[:, 8:10], expected[:, 10] = values, 1
        if len(ages := events.ages[own]):
            repeats = 1 - len(set(events.items[own])) / len(ages)
            expected[:, 12:17] = len(ages), len(set(events.steps[own])), ages[0], ages[-1], repeats
        expected[:, 17], expected[:, 18] = vectors @ users[user], vectors @ (sums[1] @ vectors)
        expected[:, 19] = tags @ (sums[1] @ tags)
        np.testing.assert_allclose(found.features[span], expected[found.items[span]], atol=1e-4)


def test_compression_is_near_the_logarithm_and_exact_at_powers_of_two():
    values = np.array([[0, 1, -3, 7, 0.3, 100, -1e20, np.inf] * 2], np.float32)
    found = values.copy()
    network.compress(found, 0, 1, np.float32([[1] * 16, [1e30] * 16]))
    assert found[0, :4].tolist() == [0, 1, -2, 3]
    np.testing.assert_allclose(
        found, np.sign(values) * np.log2(1 + np.abs(values).clip(max=1e30)), atol=0.09
    )


def test_the_networks_scores_and_gradient():
    rng, size, count = np.random.default_rng(0), 21, 11
    features, weights = aligned(size + network.SPARE_ROWS, 16), aligned(count + 1, 32)
    features[:size, :count], weights[:] = (
        rng.normal(size=(size, count)),
        rng.normal(0, 0.3, weights.shape),
    )
    floors = np.where(np.arange(32) < 4, -1e30, 0).astype(np.float32)
    labels, groups = (rng.random(size) < 0.3).astype("f"), rng.choice(np.uint8([1, 3]), size)

    def scores(weights):
        return np.maximum(features[:size, :count] @ weights[:-1], floors) @ weights[-1]

    def loss(weights):
        parts = [(labels[at], scores(weights)[at]) for at in (groups & 1 > 0, groups & 2 > 0)]
        return -sum(
            wanted @ (logits - np.log(np.exp(logits) + np.exp(logits[wanted == 0]).sum()))
            for wanted, logits in parts
        )

    found = np.empty(size, np.float32)
    network.forward(features, 0, size, weights, floors, aligned(network.SPARE_ROWS, 32), found)
    np.testing.assert_allclose(found, scores(weights), atol=1e-5)
    steps = 1e-6 * np.eye(weights.size).reshape(-1, *weights.shape)
    expected = np.reshape(
        [(loss(weights + it) - loss(weights - it)) / 2e-6 for it in steps], weights.shape
    )
    examples, before = (
        network.Examples(np.array([0, size]), features, labels, groups),
        weights.copy(),
    )
    gradient, moments = np.empty_like(weights), np.zeros((2, *weights.shape), np.float32)
    state = weights, floors, moments, gradient, aligned(size + 8, 32), aligned(2, size)
    network.descend(examples, np.zeros(1, np.int64), np.float32([0.001]), 0, 0.0, *state)
    np.testing.assert_allclose(gradient, expected, atol=1e-4)
    clear = np.abs(expected) > 0.1  # Adam's first step is the rate, against the gradient's sign
    np.testing.assert_allclose(
        (before - weights)[clear], 0.001 * np.sign(expected)[clear], rtol=0.02
    )
