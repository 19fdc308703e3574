"""What every scorer must do, whatever its method."""

import functools
import json

import numpy as np
import polars as pl
import pytest

import penchant
from penchant.kernels import threads
from penchant.model.attributes import state_of
from penchant.model.features import FeatureMaker, Request
from penchant.scorers.base import Queries
from penchant.scorers.changes import Renumbering
from penchant.scorers.history import EventScale
from penchant.scorers.registry import FROM_LOG, SCORERS
from penchant.scorers.saved import Saved


def events(seed, size):
    rng = np.random.default_rng(seed)
    items = rng.zipf(1.3, size) % 30
    times = 1_700_000_000 + 3600 * rng.integers(0, 200, size) + seed * 10**6
    return pl.DataFrame({"user": rng.integers(0, 40, size), "item": items, "time": times})


@functools.cache
def states():
    """A model of events with attributes, and one of ratings."""
    tags = pl.DataFrame({"item": range(30), "colour": ["red", "green", "blue"] * 10})
    stars = events(0, 600).with_columns(rating=pl.col("item") % 5 + 1)
    counts = penchant.fit(events(0, 600), penchant.ImplicitALS(rank=8), item_attributes=tags)
    return state_of(counts), state_of(penchant.fit(stars, penchant.SGD(rank=4)))


def training_of(state):
    return state.training(EventScale.of(state.history))


@pytest.fixture(params=SCORERS)
def fitted(request):
    """A scorer, and what it was fitted on."""
    held = {it.name: (it, training_of(state)) for state in states() for it in state.ranker.scorers}
    training = training_of(states()[0])
    return held.get(request.param) or (SCORERS[request.param].fit(training), training)


def evidence(scorer, log, scale):
    """All that the scorer says of every user and item: its features, and its item bias."""
    (users, items), term = log.shape, scorer.inner_product()
    queries = Queries(log, np.arange(users, dtype=np.int32), True)
    given = np.arange(users + 1) * items, np.tile(np.arange(items, dtype=np.int32), users)
    request = Request(queries, [term.user_vectors and term.user_vectors(queries)], given)
    maker = FeatureMaker((scorer,), scale, items)
    own = np.flatnonzero(np.array(maker.owners) == 0)
    rows = np.concatenate(maker.each(request, lambda it: it.features[: it.indptr[-1], own]))
    bias = np.zeros(items) if term.item_bias is None or len(own) else term.item_bias
    return np.column_stack([rows, np.tile(bias, users)]).reshape(users, items, -1)


def test_it_tells_items_apart_with_finite_numbers(fitted):
    scorer, (log, scale, *_) = fitted
    found = evidence(scorer, log, scale)
    assert np.isfinite(found).all()
    assert np.ptp(found, axis=1).any()


def test_it_comes_back_from_its_arrays(fitted):
    scorer, (log, scale, *_) = fitted
    settings, arrays = scorer.to_arrays()
    again = type(scorer).from_arrays(json.loads(json.dumps(settings)), Saved(arrays, log.shape))
    assert np.array_equal(evidence(again, log, scale), evidence(scorer, log, scale))


def test_arrays_of_the_wrong_shape_are_refused(fitted):
    scorer, (log, *_) = fitted
    settings, arrays = scorer.to_arrays()
    for name, array in arrays.items():
        with pytest.raises(ValueError, match="wrong type or shape"):
            type(scorer).from_arrays(settings, Saved(arrays | {name: array[:-1]}, log.shape))


def test_renumbering_only_moves_its_evidence(fitted):
    scorer, (log, scale, *_) = fitted
    rng = np.random.default_rng(0)
    users, items = (rng.permutation(size + 3)[:size].astype(np.int32) for size in log.shape)
    shape = len(users) + 3, len(items) + 3
    moved = scorer.renumbered(Renumbering(users, shape[0]), Renumbering(items, shape[1]))
    found = evidence(moved, log.renumbered(users, items, shape), scale)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[np.ix_(users, items)], evidence(scorer, log, scale), atol=1e-4)


@pytest.mark.parametrize("kind", FROM_LOG, ids=lambda kind: kind.name)
def test_a_refresh_after_large_changes_equals_a_fit_on_any_number_of_threads(kind):
    whole = training_of(states()[0])
    log = whole.log.where(np.arange(len(whole.log)) % 4 > 0)
    early = kind.fit(whole._replace(log=log, counts=log.pairs.column_counts()))
    refreshed = early.refreshed(whole, np.full(30, 1000, np.float32))
    if hasattr(early, "half_ages"):  # which depend on the size of the first log
        assert not np.array_equal(refreshed.values, early.values)
        np.testing.assert_array_equal(refreshed.values[:, :3], kind.fit(whole).values[:, :3])
        return
    with threads.using(3):
        expected = evidence(kind.fit(whole), whole.log, whole.scale)
    np.testing.assert_array_equal(evidence(refreshed, whole.log, whole.scale), expected)
