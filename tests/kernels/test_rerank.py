import numpy as np
import pytest

from penchant.kernels.arrays import align
from penchant.kernels.rerank import Caps, extend_lists


def reference(pool, scores, member, limits, vectors, penalty, n):
    chosen = []
    while len(chosen) < n:
        full = member[chosen].sum(axis=0) >= limits
        free = ~np.isin(pool, chosen) & ~(member[pool] & full).any(axis=1)
        if not free.any():
            break
        closest = (vectors[pool] @ vectors[chosen].T).max(axis=1, initial=0)
        chosen.append(pool[np.argmax(np.where(free, scores - penalty * closest, -np.inf))])
    return chosen + [-1] * (n - len(chosen))


@pytest.mark.parametrize("penalty", [0.0, 0.5, 20.0])
@pytest.mark.parametrize("limit", [1, 3, 99])
def test_lists_are_those_of_plain_greedy_selection(penalty, limit):
    rng = np.random.default_rng(limit)
    vectors = rng.normal(size=(60, 5))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    member, limits = rng.random((60, 4)) < 0.5, np.full(4, limit, np.int32)
    caps = Caps(np.append(0, member.sum(1).cumsum()), member.nonzero()[1].astype("i"), limits)
    pool = np.array([rng.permutation(60)[:30] for _ in range(8)], np.int32)
    scores = rng.normal(size=pool.shape).astype(np.float32)
    lists = np.full((8, 10), -1, np.int32), np.zeros((8, 10), np.float32)
    floors = np.full(8, -np.inf, np.float32)
    rows = align(vectors), np.arange(60, dtype=np.int32)
    assert not extend_lists(lists, (pool.copy(), scores), floors, caps, rows, penalty)
    for row, found in enumerate(lists[0]):
        expected = reference(pool[row], scores[row], member, limits, vectors, penalty, 10)
        assert found.tolist() == expected
    listed = lists[0][0][lists[0][0] >= 0]
    assert np.array_equal(caps.blocked(listed), (member & (member[listed].sum(0) >= limit)).any(1))
