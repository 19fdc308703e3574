"""The solvers on shapes and ranks that nothing was tuned to, beside their peers."""

from collections.abc import Iterator

import numpy as np

import penchant
from benchmarks import peers
from benchmarks.harness import Bench, Cells, Row, Split, fitted, seconds, speed_row

SIZE = 1_000_000
RANKS = 2, 10, 50, 100, 300
SOLVERS = penchant.SGD(), penchant.CoordinateDescent(), penchant.ALS(), penchant.Bayesian(), None


def run(bench: Bench) -> Iterator[Row]:
    for name, cells in _shapes(bench.cells("ml-1m").train):
        yield from _against_peers(bench, name, cells, 64)
        times = (fitted(cells, solver)[0] for solver in SOLVERS[1:])
        yield Row(
            "Its `CoordinateDescent`, `ALS`, `Bayesian`, default", ", ".join(map(seconds, times))
        )
    for rank in RANKS:
        yield from _against_peers(bench, "ml-1m", bench.cells("ml-1m").train, rank)


def _shapes(usual: Cells) -> Iterator[tuple[str, Cells]]:
    rng = np.random.default_rng(0)

    def drawn(users: np.ndarray, items: np.ndarray) -> Cells:
        pairs = rng.permutation(np.unique(np.column_stack([users, items]), axis=0))
        users, items = (np.unique(side, return_inverse=True)[1].astype("i") for side in pairs.T)
        return Cells(users, items, rng.choice(usual.values, len(pairs)))

    shuffled = rng.permutation(len(usual.users))
    yield "ml-1m in random order", Cells(*(column[shuffled] for column in usual))
    yield "ml-1m by item", Cells(*(column[np.argsort(usual.items)] for column in usual))
    skewed = (3000 * rng.random(SIZE) ** 3).astype(int)
    yield "one item rated by everyone", drawn(np.arange(SIZE) // 5, skewed * (np.arange(SIZE) % 5))
    yield "200 users, 100,000 items", drawn(*rng.integers(0, [[200], [100_000]], (2, SIZE)))
    yield "a nearly full table", drawn(*rng.integers(0, [[4000], [250]], (2, 3 * SIZE)))


def _against_peers(bench: Bench, name: str, cells: Cells, rank: int) -> Iterator[Row]:
    shape = int(cells.users.max()) + 1, int(cells.items.max()) + 1
    if bench.libmf:
        peer = peers.libmf(bench.libmf, Split(cells, cells, shape), rank, 2)[0]
        ours = fitted(cells, penchant.SGD(rank), 3)[0]
        yield speed_row(f"`SGD`, {name}, rank {rank}, against LIBMF", ours, peer)
    ones = cells._replace(values=np.ones_like(cells.values))
    peer = peers.irspack_als(peers.matrix(ones, shape), rank, 6, 40, 3)[0]
    ours = fitted(ones, penchant.ImplicitALS(rank, 6, 40, 3, 1), 2)[0]
    yield speed_row(f"`ImplicitALS`, {name}, rank {rank}, against irspack", ours, peer)
