"""What every scorer must do, whatever its method."""

import json

import numpy as np
import pytest

import penchant
from penchant.model.attributes import state_of
from penchant.model.ranker import FixedSum
from penchant.scorers.base import Queries
from penchant.scorers.changes import Renumbering
from penchant.scorers.registry import SCORERS, Weight
from penchant.scorers.saved import Saved


@pytest.fixture(params=SCORERS)
def fitted(request, default_model, train):
    """A scorer, and the history that it was fitted on."""
    states = map(state_of, (default_model, penchant.fit(train, penchant.SGD(rank=4))))
    held = {it.name: (it, state.history) for state in states for it in state.ranker.scorers}
    return held[request.param]


def scores(scorer, log):
    """Every user's score for every item."""
    users, items = np.indices(log.shape, np.int32).reshape(2, -1)
    queries = Queries(log, np.arange(log.shape[0], dtype=np.int32), True)
    return FixedSum((scorer,), (Weight(1),)).score(queries, users, items).reshape(log.shape)


def test_it_comes_back_from_its_arrays(fitted):
    scorer, log = fitted
    settings, arrays = scorer.to_arrays()
    again = type(scorer).from_arrays(json.loads(json.dumps(settings)), Saved(arrays, log.shape))
    assert np.array_equal(scores(again, log), scores(scorer, log))


def test_arrays_of_the_wrong_shape_are_refused(fitted):
    scorer, log = fitted
    settings, arrays = scorer.to_arrays()
    for name, array in arrays.items():
        with pytest.raises(ValueError, match="wrong type or shape"):
            type(scorer).from_arrays(settings, Saved(arrays | {name: array[:-1]}, log.shape))


def test_renumbering_only_moves_its_scores(fitted):
    scorer, log = fitted
    rng = np.random.default_rng(0)
    users, items = (rng.permutation(size + 3)[:size].astype(np.int32) for size in log.shape)
    shape = len(users) + 3, len(items) + 3
    moved = scorer.renumbered(Renumbering(users, shape[0]), Renumbering(items, shape[1]))
    found = scores(moved, log.renumbered(users, items, shape))
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[np.ix_(users, items)], scores(scorer, log), atol=1e-5)
