import numpy as np
import pytest

from penchant.kernels.baselines import cosine_sums, top_sums
from penchant.kernels.sparse import CSR


def sparse(dense):
    rows, columns = (side.astype(np.int32) for side in np.nonzero(dense))
    return CSR.from_cells(rows, columns, dense[rows, columns].astype(np.float32), dense.shape)


@pytest.mark.parametrize("repeats", [False, True, "only"])
@pytest.mark.parametrize("n", [1, 7, 40])
def test_top_sums_are_those_of_the_dense_product(repeats, n):
    rng = np.random.default_rng(n)
    weights, links, seen = (
        rng.integers(1, 4, shape) * (rng.random(shape) < 0.1)
        for shape in [(50, 20), (20, 30), (50, 30)]
    )
    order, sums = rng.permutation(30).astype(np.int32), weights @ links
    found, scores = top_sums(sparse(weights), sparse(links), sparse(seen), order, n, repeats)
    for row in range(50):
        allowed = [it for it in order if repeats is True or bool(seen[row, it]) == bool(repeats)]
        best = np.array(allowed, int)[np.argsort(-sums[row, allowed], kind="stable")][:n]
        assert found[row].tolist() == [*best, *[-1] * (n - len(best))]
        assert scores[row, : len(best)].clip(0).tolist() == sums[row, best].tolist()


def test_cosine_sums_take_an_unknown_item_as_unlike_any():
    vectors = np.random.default_rng(0).random((6, 9)) < 0.5
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = unit @ unit.T
    lists = np.array([[2, 9, 0, 5], [1, 3, -1, -1]], np.int32)
    wanted = [[0, 0, cosines[2, 0], cosines[5, [0, 2]].sum()], [0, cosines[1, 3], 0, 0]]
    assert cosine_sums(lists, sparse(vectors)) == pytest.approx(np.array(wanted))
