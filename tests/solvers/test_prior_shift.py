import numpy as np
import pytest

import penchant
from penchant.solvers.prior_shift import shifted_anchors
from penchant.solvers.problem import ITEMS, USERS


@pytest.mark.parametrize(("share", "broad"), [(0.1, True), (0.01, False)])
def test_it_agrees_with_a_plain_ridge_regression(share, broad):
    ratings = penchant.datasets.low_rank(300, 40, density=0.4, noise=1)[0]
    state = penchant.fit(ratings, penchant.Bayesian(rank=4, epochs=10))._state
    model, after, counts = state.ranker.rating_model, state.history.pairs, state.counts[ITEMS]
    before = after.where(np.random.default_rng(0).random(len(after.data)) > share)
    users, items = (np.column_stack([it.factors[:, : model.rank], it.bias]) for it in model.sides)
    patterns = np.zeros((2, len(after), after.n_columns))
    for pattern, cells in zip(patterns, (before, after), strict=True):
        pattern[cells.row_indices(), cells.indices] = 1
    # All 40 singular vectors are a rotation of the columns, which a ridge regression ignores.
    columns = np.diag(patterns[0].sum(0) ** -0.25) if broad else items * counts[:, None] ** -0.25
    features = patterns @ columns / np.sqrt(patterns.sum(axis=2, keepdims=True))
    old, new = features - features.mean(axis=1, keepdims=True)
    gram = old.T @ old + 1500 * np.mean(old**2) * np.eye(columns.shape[1])
    shift = (1.8 if broad else 3) * (new - old) @ np.linalg.solve(gram, old.T @ users)
    growth = (after.counts / before.counts - 1)[:, None]
    shift += 0.7 * growth * (users - model.sides[USERS].prior.mean)
    found = shifted_anchors(model, USERS, np.arange(len(after)), (before, after), counts, users)
    np.testing.assert_allclose(found - users, shift / np.maximum(4 * growth, 1), atol=1e-4)
