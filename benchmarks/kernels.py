"""The share of this machine's limits that the kernels reach, and their speed with AVX2 alone."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numba.core.codegen import get_host_cpu_features

import penchant
from benchmarks.harness import THREADS, Bench, Row, seconds, timed
from penchant.kernels import threads
from penchant.kernels.arrays import aligned
from penchant.kernels.streams import normal_rows
from penchant.kernels.top import InnerProductIndex

WIDTH = 64
QUERIES, CANDIDATES, DEPTH = 10_000, 40_000, 128
SOLVERS = {
    "SGD": penchant.SGD(WIDTH, 6),
    "row solve": penchant.ALS(WIDTH - 1, 4),
    "conjugate gradients": penchant.ImplicitALS(WIDTH, 4, 100, 3, 0),
}


def run(bench: Bench) -> Iterator[Row]:
    ratings = penchant.read(bench.data / "ml10m.parquet")
    size, rows, ours = len(ratings), len(ratings.users) + len(ratings.items), _times(bench.data)
    arithmetic, bandwidth = _limits()
    moved = size * 2 * WIDTH * 4 / ours["SGD"]
    shown = f"**{moved / bandwidth:.0%}**: {moved / 1e9:.0f} GB/s of rows rewritten"
    yield Row("SGD, ml10m, rank 64", shown, f"NumPy in the cache: {bandwidth / 1e9:.0f} GB/s")
    work = {
        "row solve": size * WIDTH * (WIDTH + 3) + rows * WIDTH**2 * (WIDTH / 6 + 1),
        "top 10": QUERIES * CANDIDATES * DEPTH,
    }
    for name, what in ("row solve", "ml10m, width 64"), ("top 10", "where no item can be skipped"):
        rate = work[name] / ours[name]
        shown = f"**{rate / arithmetic:.0%}**: {rate / 1e9:.0f} billion multiply-adds a second"
        yield Row(f"The {name}, {what}", shown, f"BLAS: {arithmetic / 1e9:.0f} billion")

    later = ("+avx512", "+avx10", "+avxvnni", "+amx", "+evex")
    own = get_host_cpu_features().split(",")
    features = [f"-{it[1:]}" if it.startswith(later) else it for it in own]
    settings = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ",".join(features)}
    command = [sys.executable, "-m", __name__, bench.data]
    narrow = json.loads(subprocess.check_output(command, env=os.environ | settings))
    for name, time in narrow.items():
        shown = f"{time / ours[name]:.2f}x the time: {seconds(time)}"
        yield Row(f"Compiled for AVX2 only: {name}", shown, seconds(ours[name]))


def _times(data: Path) -> dict[str, float]:
    """The seconds of one epoch of each solver, and of lists from vectors of one length."""
    ratings, rng = penchant.read(data / "ml10m.parquet"), np.random.default_rng(0)
    curves = {
        name: penchant.fit(ratings, it, threads=THREADS).curve for name, it in SOLVERS.items()
    }
    times = {name: min(np.diff([e.seconds for e in curve])) for name, curve in curves.items()}
    queries, items = (normal_rows(size, DEPTH, 1, rng) for size in (QUERIES, CANDIDATES))
    packed, none = InnerProductIndex.pack(items), (np.zeros(QUERIES + 1, int), np.zeros(0, "i"))
    with threads.using(THREADS):
        return times | {
            "top 10": timed(lambda: packed.best(queries, *none, packed.padding, 10), 4)[0]
        }


def _limits() -> tuple[float, float]:
    """Multiply-adds a second in a large matrix product, and bytes rewritten in a core's cache."""
    square, block = np.ones((2048, 2048), "f"), aligned(2048, WIDTH)

    def rewrite() -> None:
        for _ in range(2000):
            np.negative(block, block)

    with threads.using(THREADS):
        product = timed(lambda: threads.each(lambda _: square @ square, range(THREADS)), 5)[0]
    rewriting = timed(rewrite, 5)[0] / 2000  # on one thread: two would queue for the lock
    return THREADS * len(square) ** 3 / product, THREADS * block.nbytes / rewriting


if __name__ == "__main__":
    print(json.dumps(_times(Path(sys.argv[1]))))
