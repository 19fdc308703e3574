import numpy as np
import pytest
import scipy.sparse

from penchant.kernels import runs, threads
from penchant.kernels.sparse import CSR


def random_log(rng, size):
    rows, columns = rng.integers(0, 40, size).astype("i"), rng.integers(0, 30, size).astype("i")
    values = rng.integers(1, 9, size).astype("f")
    summed = scipy.sparse.csr_array((values, (rows, columns)), (42, 30))
    return CSR.from_cells(rows, columns, values, (42, 30)), summed


@pytest.mark.parametrize("size", [0, 1, 2, 3, 500, 5000])
def test_a_survey_agrees_with_summing_the_repeats(size, monkeypatch):
    monkeypatch.setattr(runs, "_CHUNK", 64)
    cells, summed = random_log(np.random.default_rng(size), size)
    with threads.using(3):
        (rows, columns), extremes = runs.survey(cells)
    assert np.array_equal(rows, np.diff(summed.indptr))
    assert np.array_equal(columns, np.bincount(summed.indices, minlength=30))
    ordered = np.sort(summed.data)
    assert np.array_equal(np.sort(extremes), np.delete(ordered, np.s_[2:-2]))


@pytest.mark.parametrize("columns", [[1, 0], [-1, 0], [0, 3], [3, 3], [2, 9, 1]])
def test_a_survey_refuses_columns_out_of_order_or_range(columns):
    cells = CSR(np.array([0, len(columns)]), np.array(columns, "i"), np.ones(len(columns), "f"), 3)
    with pytest.raises(ValueError, match="out of order"):
        runs.survey(cells)


@pytest.mark.parametrize("size", [0, 1000])
def test_the_cells_of_some_columns_are_found(size, monkeypatch):
    monkeypatch.setattr(runs, "_CHUNK", 64)
    rng = np.random.default_rng(0)
    cells, wanted = random_log(rng, size)[0], rng.random(30) < 0.7
    found = runs.positions_of_columns(cells, wanted)
    assert np.array_equal(found, np.flatnonzero(wanted[cells.indices]))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
@pytest.mark.parametrize("count", [0, 1, 20])
def test_splicing_agrees_with_a_list(dtype, count):
    rng = np.random.default_rng(count)
    old, cuts = np.arange(50, dtype=dtype), np.append(0, np.cumsum(rng.integers(0, 4, count)))
    starts, stops = np.sort(rng.integers(0, 51, 2 * count)).reshape(-1, 2).T
    new, expected = np.arange(100, 100 + cuts[-1], dtype=dtype), old.tolist()
    for at in reversed(range(count)):
        expected[starts[at] : stops[at]] = new[cuts[at] : cuts[at + 1]]
    assert runs.spliced(old, starts, stops, new, cuts).tolist() == expected
