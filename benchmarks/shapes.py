"""Every public function on shapes that nothing was tuned to, beside a peer or the bare cost."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import penchant
from benchmarks import peers
from benchmarks.harness import THREADS, Bench, Cells, Row, Split, fitted, seconds, speed_row, timed

SIZE = 1_000_000
RANKS = 2, 10, 50, 100, 300
SOLVERS = penchant.SGD(), penchant.CoordinateDescent(), penchant.ALS(), penchant.Bayesian(), None


def run(bench: Bench) -> Iterator[Row]:
    whole = bench.cells("ml10m").train
    for name, cells in _shapes(bench.cells("ml-1m").train):
        yield from _against_peers(bench, name, cells, 64)
        times = (fitted(cells, solver)[0] for solver in SOLVERS[1:])
        yield Row(
            "Its `CoordinateDescent`, `ALS`, `Bayesian`, default", ", ".join(map(seconds, times))
        )
    for rank in RANKS:
        yield from _against_peers(bench, "ml-1m", bench.cells("ml-1m").train, rank)
    order = np.argsort(whole.users, kind="stable")
    columns = [_calls(Cells(*(c[order[:size]] for c in whole))) for size in (500, 100_000, None)]
    for what in columns[0]:
        ours, bare = (
            " / ".join(seconds(column[what][side]) for column in columns if column[what][side])
            for side in (0, 1)
        )
        yield Row(what, ours, bare and f"bare: {bare}")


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


def _calls(cells: Cells) -> dict[str, tuple[float, float]]:
    """The seconds of each call on a default model with text ids, and of its bare work, or zero."""
    frame = pl.DataFrame(cells._asdict()).select(
        user=pl.format("u{}", "users"), item=pl.format("film-{}", "items"), rating="values"
    )
    with tempfile.TemporaryDirectory() as folder:
        csv, saved, out = (Path(folder, name) for name in ("ratings.csv", "model", "out.csv"))
        frame.write_csv(csv)
        ratings = penchant.read(frame)
        time, model = timed(lambda: penchant.fit(ratings, threads=THREADS))
        model.save(saved)
        user, item, _ = frame.row(0)
        history = dict.fromkeys(model.items[:20], 4.0)
        table, content = frame.to_pandas(), saved.read_bytes()
        p, q = model.user_factors, model.item_factors
        news = frame.sample(max(20, len(frame) // 100), seed=0, shuffle=True)
        news = news.with_columns(pl.col("item").reverse())

        def command(*words: Any) -> Callable[[], Any]:
            line = [sys.executable, "-m", "penchant", *words]
            return lambda: subprocess.run(line, check=True, capture_output=True)

        def products() -> None:
            for part in range(0, len(p), 1000):
                p[part : part + 1000] @ q.T

        calls: dict[str, tuple[Callable[[], Any], Callable[[], Any] | None]] = {
            "`read`, CSV": (lambda: penchant.read(csv), lambda: pl.read_csv(csv)),
            "`read`, Polars": (lambda: penchant.read(frame), None),
            "`read`, pandas": (lambda: penchant.read(table), None),
            "`split`": (lambda: penchant.split(ratings), None),
            "`split` by user": (lambda: penchant.split(ratings, by="user"), None),
            "`save`": (lambda: model.save(saved), lambda: out.write_bytes(content)),
            "`load`": (lambda: penchant.load(saved), saved.read_bytes),
            "`predict`, one pair": (lambda: model.predict(user, item), lambda: p[0] @ q[0]),
            "`predict`, every pair": (lambda: model.predict(frame["user"], frame["item"]), None),
            "`interval`, first call": (lambda: penchant.load(saved).interval(user, item), None),
            "`interval`, one pair": (lambda: model.interval(user, item), None),
            "`interval`, every pair": (lambda: model.interval(frame["user"], frame["item"]), None),
            "`recommend`": (lambda: model.recommend(user), lambda: q @ p[0]),
            "`recommend`, 20 excluded": (lambda: model.recommend(user, exclude=history), None),
            "`recommend`, a visitor": (lambda: model.recommend(history=history), None),
            "`recommend_all`": (model.recommend_all, products),
            "`similar_items`": (lambda: model.similar_items(item), None),
            "`similar_users`": (lambda: model.similar_users(user), None),
            "`explain`": (lambda: model.explain(user, item), None),
            "`update`, one row": (lambda: model.update(news[:1]), None),
            "`update`, 1% more": (lambda: model.update(news), None),
            "`update`, removing a user": (lambda: model.update(remove_users=[user]), None),
            "`evaluate` on 1%": (lambda: penchant.evaluate(model, news).to_dict(), None),
            "`penchant info`": (command("info", saved), None),
            "`penchant fit --solver sgd`": (command("fit", csv, "--solver=sgd", "-o", out), None),
            "`penchant predict`": (command("predict", saved, csv, "-o", out), None),
            "`penchant recommend --user`": (command("recommend", saved, "--user", user), None),
            "`penchant recommend --all`": (command("recommend", saved, "--all", "-o", out), None),
        }
        spent = {what: (_best(ours), bare and _best(bare)) for what, (ours, bare) in calls.items()}
    return {"`fit`": (time, 0)} | spent


def _best(work: Callable[[], Any]) -> float:
    """The shortest of as many runs as fit in a third of a second, after one to warm up."""
    first = timed(work)[0]
    return min(first, timed(work, int(np.clip(0.3 / first, 1 + 4 * (first < 0.5), 300)))[0])
