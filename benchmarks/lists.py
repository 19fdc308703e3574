"""The default fit's lists: their quality beside the best simple baseline, and what they cost."""

import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import penchant
from benchmarks import peers
from benchmarks.harness import THREADS, Bench, Row, in_own_process, seconds, speed_row, timed


class Task(NamedTuple):
    """A set, and how its lists are scored."""

    name: str
    repeats: tuple[bool, ...] = (False,)
    metric: str = "ndcg"
    n: int = 10
    without: tuple[str, ...] = ()
    """The columns that its protocol leaves out."""


TASKS = (
    Task("ml-1m-ordered"),
    Task("beauty"),
    Task("sports"),
    Task("diginetica", (True,), "mrr", 20),
    Task("ta-feng", (True,)),
    Task("online-retail", (False, True)),
    Task("movietweetings-by-time", without=("rating",)),
    Task("retailrocket"),
    Task("gowalla", metric="recall", n=20),
    Task("citeulike-a"),
    Task("lastfm-2k"),
    Task("ml-1m"),
    Task("ml-latest-small", without=("timestamp",)),
)
RATINGS_WITH_TIMES = "ml-100k", "ml-latest-small", "movietweetings-100k", "amazon-digital-music"
SESSIONS = 10_000

# An earlier version reads neither an order nor event types.
EARLIER = """
import json, time, polars as pl, penchant
train = pl.read_parquet({path!r}).drop("position", "event", *{without}, strict=False)
penchant.fit(train.head(30_000), threads={threads}).recommend_all()
began = time.perf_counter()
model = penchant.fit(train, threads={threads})
fitted = time.perf_counter()
model.recommend_all()
print(json.dumps([fitted - began, time.perf_counter() - fitted]))
"""


def run(bench: Bench) -> Iterator[Row]:
    penchant.fit(bench.frames("beauty")[0].head(20_000)).recommend_all()  # loads the kernels
    costs = []
    for task in TASKS:
        train, test = (part.drop(task.without) for part in bench.frames(task.name))
        time, model = _fitted(train)
        for repeats in task.repeats:
            yield _quality(task, model, test, repeats)
        costs.append(_cost(bench, task, time, model))
        if task.name == "gowalla":
            costs.append(_one_list(bench, model))
    yield from _beauty(bench)
    for name in RATINGS_WITH_TIMES:
        train, test = penchant.split(pl.concat(bench.frames(name)), 0.1, by="time")
        yield _quality(Task(f"{name}, split by time"), _fitted(train)[1], test, False)
    yield _daily_updates(bench)
    yield from costs


def _fitted(train: Any, **options: Any) -> tuple[float, penchant.Model]:
    return timed(lambda: penchant.fit(train, threads=THREADS, **options))


def _quality(task: Task, model: penchant.Model, test: Any, repeats: bool) -> Row:
    label = {"ndcg": "NDCG", "mrr": "MRR", "recall": "Recall"}[task.metric]
    what = f"{label}@{task.n}, {task.name}" + ", with repeats" * repeats
    if isinstance(test, pl.DataFrame) and "history" in test.columns:
        cases = test.sample(SESSIONS, seed=0).select("history", "item").rows()
        return Row(what, f"**{np.mean(1 / _places(model, cases, task.n, repeats)):.4f}**")
    result = penchant.evaluate(model, test, n=task.n, repeats=repeats)
    scores = [(getattr(row, task.metric), row.name) for row in result.baselines]
    best, name = max(score for score in scores if score[0] is not None)
    return Row(what, f"**{getattr(result, task.metric):.4f}**", f"{name} {best:.4f}")


def _places(model: penchant.Model, cases: list[Any], n: int, repeats: bool) -> np.ndarray:
    """Where each history's next item is in its list, from 1, or infinity."""
    places = []
    for history, wanted in cases:
        listed = [item for item, _ in model.recommend(history=history, n=n, repeats=repeats)]
        places.append(listed.index(wanted) + 1 if wanted in listed else np.inf)
    return np.array(places)


def _cost(bench: Bench, task: Task, time: float, model: penchant.Model) -> Row:
    ours, theirs = (time, timed(model.recommend_all)[0]), ""
    if bench.earlier:
        path = str(bench.data / task.name / "train.parquet")
        code = EARLIER.format(path=path, without=task.without, threads=THREADS)
        earlier = json.loads(in_own_process(code, bench.earlier)[0])
        theirs = f"earlier version {', '.join(map(seconds, earlier))}"
    return Row(f"Fit and `recommend_all`, {task.name}", ", ".join(map(seconds, ours)), theirs)


def _one_list(bench: Bench, model: penchant.Model) -> Row:
    data, rank = bench.cells("gowalla"), model.settings[0].rank
    seen = peers.matrix(data.train, data.shape)
    peer = peers.implicit_als(seen, 1, iterations=1, factors=rank)[1]
    rows = {user: seen[user] for user in range(0, data.shape[0], data.shape[0] // 500)}
    theirs = peers.serial_blas(lambda: [peer.recommend(*pair) for pair in rows.items()], 2)[0]
    ours = timed(lambda: [model.recommend(user) for user in model.users[list(rows)]], 2)[0]
    what = f"One list, gowalla, against implicit at rank {rank}"
    return speed_row(what, ours / len(rows), theirs / len(rows))


def _beauty(bench: Bench) -> Iterator[Row]:
    train, test = bench.frames("beauty")
    model = _fitted(train, item_attributes=Path(bench.data, "beauty", "items.csv"))[1]
    yield _quality(Task("beauty, with attributes"), model, test, False)
    # Papers fit without each user's last two events, and give the last but one only as input.
    model = _fitted(train.filter(pl.col("position") < pl.col("position").max().over("user")))[1]
    histories = train.sort("position").group_by("user").agg(history="item").join(test, on="user")
    places = _places(model, histories.select("history", "item").rows(), 10, False)
    yield Row(
        "NDCG@10, beauty, under the papers' rule", f"**{np.mean(1 / np.log2(1 + places)):.4f}**"
    )


def _daily_updates(bench: Bench) -> Row:
    """Each of seven trading days is predicted by a model that has all the days before it."""
    train, test = bench.frames("online-retail")
    days = test.group_by(pl.col("timestamp").dt.date().alias("day"), maintain_order=True)
    days = [rows.drop("day", strict=False) for _, rows in sorted(days, key=lambda it: it[0])]
    updated, scores = _fitted(train)[1], []
    for today, tomorrow in pairwise(days[:8]):
        train, updated = pl.concat([train, today]), updated.update(today)
        results = [penchant.evaluate(it, tomorrow) for it in (updated, _fitted(train)[1])]
        scores.append([result.ndcg for result in results])
    ours, refits = np.mean(scores, axis=0)
    what = "NDCG@10 over a week of daily updates, online-retail"
    return Row(what, f"**{ours / refits:.0%}**: {ours:.4f}", f"daily refits {refits:.4f}")
