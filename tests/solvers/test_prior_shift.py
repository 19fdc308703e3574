import numpy as np

from penchant.solvers.prior_shift import shifted_anchors
from penchant.solvers.problem import ITEMS, USERS


def test_it_agrees_with_a_plain_ridge_regression(default_model):
    state = default_model._state
    model, after, counts = state.ranker.rating_model, state.history.pairs, state.counts[ITEMS]
    kept = np.random.default_rng(0).random(len(after.data)) < 0.9
    kept[after.indptr[:-1]] = True
    before = after.where(kept)
    users, items = (np.column_stack([it.factors[:, : model.rank], it.bias]) for it in model.sides)
    features = []
    for cells in before, after:
        pattern = np.zeros((len(cells), cells.n_columns))
        pattern[cells.row_indices(), cells.indices] = 1
        sums = pattern * counts**-0.25 @ items / np.sqrt(cells.counts)[:, None]
        features.append(sums - sums.mean(axis=0))
    old, new = features
    gram = old.T @ old + 1500 * np.mean(old**2) * np.eye(model.rank + 1)
    shift = 3 * (new - old) @ np.linalg.solve(gram, old.T @ users)
    growth = (after.counts / before.counts - 1)[:, None]
    shift += 0.5 * growth * (users - model.sides[USERS].prior.mean)
    found = shifted_anchors(model, USERS, np.arange(len(after)), (before, after), counts, users)
    np.testing.assert_allclose(found - users, shift / np.maximum(4 * growth, 1), atol=1e-5)
