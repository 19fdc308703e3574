"""SGD, coordinate descent, ALS and `MF`, each beside the fastest peer of its kind."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import numpy as np

import penchant
from benchmarks import peers
from benchmarks.harness import Bench, Row, Split, error_row, fitted, rmse, speed_row, timed

SGD_RUNS = ("ml10m", 32), ("ml10m", 64), ("ml10m", 128), ("longtail", 64), ("ml-1m", 64)
SMALL = np.array([[5, 3, 0, 1], [4, 0, 0, 1], [1, 1, 0, 5], [1, 0, 0, 4], [0, 1, 5, 4]])


def run(bench: Bench) -> Iterator[Row]:
    for name, rank in SGD_RUNS if bench.libmf else ():
        data, repeat = bench.cells(name), 2 if name == "longtail" else 3
        time, model = fitted(data.train, penchant.SGD(rank), repeat)
        peer = peers.libmf(bench.libmf, data, rank, repeat)
        what = f"`SGD`, {name}, rank {rank}, 20 epochs, against LIBMF"
        yield error_row(what, (time, data.error(model.predict)), peer)
    data = bench.cells("ml10m")
    data = data._replace(test=data.known_test)
    if bench.libpmf:
        sweeps = peers.libpmf(bench.libpmf, data, 32)
        for count in (5, 10):
            what = f"`CoordinateDescent`, ml10m, rank 32, to the RMSE of LIBPMF's {count} sweeps"
            peer = sweeps[count - 1]
            yield error_row(what, _to_reach(peer[1], data, penchant.CoordinateDescent), peer)
    peer = peers.cmfrec_als(data, 32)
    what = "`ALS`, ml10m, rank 32, to the RMSE of cmfrec's 10 sweeps"
    yield error_row(what, _to_reach(peer[1], data, penchant.ALS), peer)
    yield from _notebooks(bench)


def _to_reach(error: float, data: Split, solver: Any) -> tuple[float, float]:
    """The whole fit, at the default penalty, with the fewest epochs that reach a test error."""
    for epochs in range(1, 21):
        if data.error(penchant.fit(tuple(data.train), solver(32, epochs)).predict) <= error:
            break
    time, model = fitted(data.train, solver(32, epochs), 3)
    return time, data.error(model.predict)


def _notebooks(bench: Bench) -> Iterator[Row]:
    if bench.notebook:
        data = bench.cells("ml-100k")
        dense = peers.matrix(data.train, data.shape).toarray().astype(float)
        ours = timed(lambda: _final_error(penchant.MF, 0, dense, 32, 0.01, 0.01, 20), 5)
        theirs = peers.notebook_class(bench.notebook)
        peer = timed(lambda: _final_error(theirs, 0, dense, 32, 0.01, 0.01, 20))
        notes = f"final error {ours[1]:.1f}", f"final error {peer[1]:.1f}"
        what = "`MF`, ml-100k as a dense array, K=32, 20 iterations, against the notebook"
        yield speed_row(what, ours[0], peer[0], notes)
    median = np.median([_final_error(penchant.MF, n, SMALL, 2, 0.1, 0.01, 30) for n in range(50)])
    yield Row("`MF` on the 5x4 example, median of 50", f"{median:.3f}")
    for solver in penchant.SGD, penchant.CoordinateDescent:
        worst = max(_recovery(solver, seed) for seed in range(10))
        what = f"`{solver.__name__}`, unobserved cells of a rank-2 matrix, worst of 10"
        yield Row(what, f"RMSE {worst:.1g}")


def _final_error(kind: Any, seed: int, *arguments: Any) -> float:
    np.random.seed(seed)
    with contextlib.redirect_stdout(io.StringIO()):
        return kind(*arguments).train()[-1][1]


def _recovery(solver: Any, seed: int) -> float:
    ratings, truth = penchant.datasets.low_rank(100, 1000, 2, density=0.2, seed=seed)
    model = penchant.fit(ratings, solver(2, 500, regularization=0, biases=False), seed=seed)
    hidden = np.ones(truth.shape, bool)
    hidden[ratings.pairs.row_indices(), ratings.pairs.indices] = False
    return rmse((model.user_factors @ model.item_factors.T)[hidden], truth[hidden])
