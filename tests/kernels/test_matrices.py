"""Sparse rows, dense products, pair scores, top lists and random streams, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penchant.kernels import sorting, threads, top
from penchant.kernels.arrays import align
from penchant.kernels.dense import cross, multiply
from penchant.kernels.pairs import score_pairs
from penchant.kernels.sparse import CSR
from penchant.kernels.streams import normal_rows, shuffle
from penchant.kernels.top import InnerProductIndex

quick = settings(derandomize=True, max_examples=40, deadline=None)
sizes = st.integers(1, 150)


def sparse(rng, table):
    rows, columns = rng.permutation(np.argwhere(table)).T.astype(np.int32, order="C")
    return CSR.from_cells(rows, columns, table[rows, columns].astype(np.float32), table.shape)


def dense(rows):
    assert np.all(np.diff(rows.row_indices() * np.int64(rows.n_columns) + rows.indices) > 0)
    table = np.zeros((len(rows), rows.n_columns))
    table[rows.row_indices(), rows.indices] = rows.data
    return table


@quick
@given(sizes, sizes, st.floats(0, 1))
def test_rows_behave_as_their_table(height, width, density):
    rng = np.random.default_rng(height)
    table = rng.integers(1, 9, (height, width)) * (rng.random((height, width)) < density)
    rows, picked = sparse(rng, table), rng.integers(0, height, 5)
    assert np.array_equal(dense(rows), table)
    assert np.array_equal(dense(rows.transposed()), table.T)
    assert np.array_equal(dense(rows.take(picked)), table[picked])
    assert np.array_equal(dense(rows.where(rows.data > 4)), table * (table > 4))
    assert np.array_equal(rows.column_counts(), np.count_nonzero(table, axis=0))
    tall = align(rng.integers(0, 9, (width, 20)))
    assert np.array_equal(rows.sums(tall, weighted=True), table @ tall)
    assert np.array_equal(rows.sums(tall), (table > 0) @ tall)


def test_a_sort_on_many_threads_is_stable():
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(0, 300, (2, 400_000), dtype=np.int32)
    with threads.using(5):
        sorted_ = CSR.from_cells(rows, columns, np.arange(400_000, dtype=np.float32), (300, 300))
    assert np.array_equal(sorted_.data, np.lexsort((columns, rows)))


@pytest.mark.parametrize("rows", [1, 13, 60_001])
def test_dense_products(rows):
    rng = np.random.default_rng(0)
    tall, small, weights = (
        align(rng.normal(size=(rows, 40))),
        rng.normal(size=(40, 20)),
        rng.random(rows, "f"),
    )
    product = multiply(tall, small)
    np.testing.assert_allclose(product[:, :20], tall[:, :40] @ small, atol=1e-4)
    for other in (tall, product):
        np.testing.assert_allclose(
            cross(tall, other, weights), (tall.T * weights) @ other.astype(float), atol=0.1
        )
    expected = tall[:, :40] @ small
    assert multiply(tall, small, tall) is tall
    np.testing.assert_allclose(tall[:, :20], expected, atol=1e-4)
    assert not tall[:, 20:].any()


def test_pair_scores():
    rng = np.random.default_rng(0)
    p, q, biases = (
        align(rng.normal(size=(9, 20))),
        align(rng.normal(size=(9, 20))),
        rng.random((2, 9), "f"),
    )
    users, items = rng.integers(0, 9, (2, 100), dtype=np.int32)
    expected = (biases[0][:, None] + biases[1] + p @ q.T)[users, items]
    np.testing.assert_allclose(score_pairs(p, q, *biases, users, items), expected, atol=1e-5)


@quick
@given(sizes, sizes, st.integers(1, 40), sizes, st.floats(0, 1))
def test_top_lists_are_a_stable_sort_of_what_is_allowed(users, items, depth, n, density):
    rng = np.random.default_rng(users)
    queries = rng.integers(-2, 3, (users, depth))  # whole numbers tie often, and add up exactly
    vectors = rng.integers(-2, 3, (items, depth)) * rng.choice([0, 1, 1, 30], (items, 1))
    seen, excluded = rng.random((users, items)) < density, rng.random(items) < density / 2
    rows, candidates, n = (
        sparse(rng, seen),
        InnerProductIndex.pack(vectors.astype("f")),
        min(n, items),
    )
    found, scores = candidates.best(
        align(queries), rows.indptr, rows.indices, candidates.excluding(excluded), n
    )
    table = np.where(seen | excluded, -np.inf, queries @ vectors.T)
    order = np.argsort(-table, axis=1, kind="stable")[:, :n]
    best = np.take_along_axis(table, order, axis=1)
    assert np.array_equal(scores, best)
    assert np.array_equal(found, np.where(best > -np.inf, order, -1))


@quick
@given(st.integers(1, 900), sizes, st.integers(1, 12), st.floats(0, 1), st.booleans())
def test_screening_a_query_in_8_bits_changes_no_list(items, depth, n, density, ties):
    rng = np.random.default_rng(items)
    vectors = rng.normal(size=(items, depth)) * rng.lognormal(0, density, (items, 1))
    vectors[::7] = vectors[0] * rng.normal(1, 0.001, vectors[::7].shape)  # alike within a step
    query = align(vectors[:1] + rng.normal(size=depth))
    index = InnerProductIndex.pack((vectors.round() if ties else vectors).astype("f"))
    seen = sparse(rng, rng.random((1, items)) < density)
    asked = query, seen.indptr, seen.indices, index.excluding(rng.random(items) < density / 2), n
    plain = index.best(*asked)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(top, "_SCREENED_BYTES", range(1 << 30))
        np.testing.assert_array_equal(index.best(*asked), plain)


def test_screening_leaves_few_candidates_to_score():
    rng = np.random.default_rng(0)
    vectors, query = rng.normal(size=(3200, 64)).astype("f"), rng.normal(size=64).astype("f")
    index = InnerProductIndex.pack(vectors)
    bits = index._quantized.screened(query, index.longest, index.padding, np.empty(0, "i"), 10)
    panels, lanes = np.nonzero(~bits[:, None] >> np.arange(top.TILE_WIDTH) & 1)
    left = index.order[panels * top.TILE_WIDTH + lanes]
    assert set(np.argsort(-vectors @ query)[:10]) <= set(left)
    assert len(left) < 40


def test_normal_rows_are_independent_with_the_given_deviation():
    rows = normal_rows(50_000, 5, 2.0, np.random.default_rng(0))
    assert not rows[:, 5:].any()
    both = np.hstack([rows[1:, :5], rows[:-1, :5]])
    np.testing.assert_allclose(both.T @ both / len(both), 4 * np.eye(10), atol=0.1)


def test_a_shuffle_reaches_every_order_equally():
    orders = []
    for key in range(3000):
        cells, values = np.arange(6, dtype=np.int32).reshape(3, 2), np.arange(3, dtype=np.float32)
        shuffle(cells, values, key)
        assert np.array_equal(cells[:, 0], 2 * values)
        orders.append(values)
    np.testing.assert_allclose(
        np.unique(orders, axis=0, return_counts=True)[1], [500] * 6, rtol=0.15
    )


@pytest.mark.parametrize("share", [0, 0.1, 0.9, 1])
def test_two_parts_of_a_matrix_join_into_the_whole(share):
    rng = np.random.default_rng(0)
    rows, columns = (side.astype(np.int32) for side in np.nonzero(rng.random((40, 9)) < 0.3))
    whole = CSR.from_cells(rows, columns, rng.random(len(rows), np.float32), (40, 9))
    ours = rng.random(len(rows)) < share
    joined = whole.where(ours).joined(whole.where(~ours))
    for name in "indptr", "indices", "data":
        assert np.array_equal(getattr(joined, name), getattr(whole, name))


@pytest.mark.parametrize("shape", [(1, 1), (300, 7), (5, 40_000), (200_000, 2**30), (10**6, 9)])
def test_the_radix_sort_is_a_stable_sort_by_row_and_column(monkeypatch, shape):
    monkeypatch.setattr(sorting, "_BUCKET", 500)
    monkeypatch.setattr(sorting, "_CHUNK", 700)
    rng = np.random.default_rng(0)
    rows, columns = ((size * rng.random(3000) ** 3).astype(np.int32) for size in shape)
    values, order = np.arange(3000, dtype=np.float32), np.lexsort((columns, rows))
    indptr, indices, data = sorting.sorted_cells(rows, columns, values, shape)
    assert np.array_equal(indptr, np.searchsorted(rows[order], np.arange(shape[0] + 1)))
    assert np.array_equal(indices, columns[order])
    assert np.array_equal(data, values[order])
