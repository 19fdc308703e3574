"""Every call, command and route, on three sizes and four shapes that nothing was tuned to.

The solvers' settings are fixed and small, so that a fit takes no search and the rest shows.
"""

import asyncio
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import penchant
from benchmarks.harness import THREADS, Bench, Row, seconds, timed
from penchant.server.app import App
from penchant.server.reloader import Reloader

Calls = dict[str, Callable[[], Any]]
MILLION = 1_000_000
SIZES = {
    "500 events": (50, 40, 500),
    "100,000 events": (1000, 2000, 100_000),
    "10 million events": (70_000, 10_000, 10 * MILLION),
}
SHAPES = {
    "a million items": (50_000, MILLION, 2 * MILLION),
    "a million two-event sessions": (MILLION, 20_000, 2 * MILLION),
    "ten very long histories": (10, 200_000, MILLION),
    "all events at one time": (20_000, 5000, MILLION),
}
"""Users, items and events."""
TABLES = (100, 8), (10_000, 12), (200_000, 12), (500, 400)
_USERS_LISTED = 2000


class Log(NamedTuple):
    """Events with text ids and times, and their items' attributes."""

    events: pl.DataFrame
    items: pl.DataFrame


def sizes(_: Bench) -> Iterator[Row]:
    yield from _table(list(SIZES))


def shapes(_: Bench) -> Iterator[Row]:
    yield from _table(list(SHAPES))


def tables(_: Bench) -> Iterator[Row]:
    """`complete` with a tenth of the cells blank, and a category in each fourth column."""
    for rows, columns in TABLES:
        table = made_table(rows, columns)
        for what, options in (
            ("", {}),
            (" with categories", {"categories": True}),
            (", 5 draws", {"draws": 5}),
        ):
            time = timed(partial(penchant.complete, table, threads=THREADS, **options))[0]
            yield Row(f"`complete`{what}, {rows:,} rows by {columns}", seconds(time))


def run(bench: Bench) -> Iterator[Row]:
    yield from sizes(bench)
    yield from shapes(bench)
    yield from tables(bench)


def _table(names: list[str]) -> Iterator[Row]:
    columns = []
    for name in names:
        log = made_log(name)
        time, model = timed(lambda log=log: quick_fit(log))
        with tempfile.TemporaryDirectory() as folder:
            calls = all_calls(log, model, Path(folder))
            columns.append({"`fit`": time} | {what: _best(call) for what, call in calls.items()})
    yield Row("", " / ".join(names))
    for what in dict.fromkeys(what for column in columns for what in column):
        yield Row(what, " / ".join(seconds(it[what]) if what in it else "-" for it in columns))


def made_log(name: str) -> Log:
    """Ratings, or for sessions typed events. Users choose near a taste, and every item occurs."""
    (users, items, size), rng = (SIZES | SHAPES)[name], np.random.default_rng(0)
    user = np.arange(size) % users
    near = (user % 20) / 20 + rng.random(size) ** 3
    item = (items * np.where(rng.random(size) < 0.5, near % 1, rng.random(size) ** 4)).astype(int)
    item[rng.choice(size, items, replace=False)] = np.arange(items)
    span = 0 if name == "all events at one time" else 30_000_000
    time = 1_700_000_000 + (span * rng.random(size)).astype(int)
    if "sessions" in name:
        time = time[user] + 60 * (np.arange(size) // users)
        values = {"event": rng.choice(["view", "cart", "purchase"], size, p=[0.6, 0.1, 0.3])}
    else:
        values = {"rating": (2 + item % 3 + rng.normal(size=size)).round().clip(1, 5)}
    events = pl.DataFrame({"user": user, "item": item, **values, "timestamp": time})
    ids = np.arange(items)
    table = pl.DataFrame({"item": ids, "brand": ids % 997, "price": rng.integers(1, 100, items)})
    text_item = pl.format("sku-{}", "item").alias("item")
    return Log(
        events.with_columns(text_item, user=pl.format("u{}", "user")),
        table.with_columns(
            text_item,
            brand=pl.format("brand {}", "brand"),
            genres=pl.format("g{}|g{}", pl.col("item") % 7, 7 + pl.col("item") % 11),
            title=pl.format("Thing {} of kind {}", "item", pl.col("item") % 101),
        ),
    )


def made_table(rows: int, columns: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns))
    values += rng.normal(size=values.shape)
    values[rng.random(values.shape) < 0.1] = np.nan
    table = pl.DataFrame(values).fill_nan(None)
    return table.with_columns(
        pl.format("level {}", pl.col(name).round().clip(-3, 3)).alias(name)
        for name in table.columns[::4]
    )


def quick_fit(log: Log) -> penchant.Model:
    """The default's pipeline, with attributes and a learned ranker."""
    solvers = penchant.Bayesian(15, 6), penchant.ImplicitALS(32, 3, 10, 5, 1)
    chosen = solvers if "rating" in log.events else None
    return penchant.fit(log.events, chosen, item_attributes=log.items, threads=THREADS)


def all_calls(log: Log, model: penchant.Model, folder: Path) -> Calls:
    """The calls, with the files that they read in `folder`."""
    log.events.write_csv(folder / "events.csv")
    model.save(folder / "model")
    calls = _data_calls(log, folder) | _list_calls(log, model) | _change_calls(log, model, folder)
    calls |= _rating_calls(log, model) if model.predicts else {}
    return calls | _routes(log, model, folder) | _commands(log, model, folder)


def _data_calls(log: Log, folder: Path) -> Calls:
    ratings, table = penchant.read(log.events), log.events.to_pandas()
    calls: Calls = {
        "`read`, CSV": lambda: penchant.read(folder / "events.csv"),
        "`read`, Polars": lambda: penchant.read(log.events),
        "`read`, pandas": lambda: penchant.read(table),
        "`to_frame`, events": lambda: ratings.to_frame(events=True),
    }
    has_order = log.events["timestamp"].n_unique() > 1
    for by, test in {"random": 0.2, "user": 1, "time": 0.2, "latest": 1}.items():
        if has_order or by in ("random", "user"):
            calls[f"`split` by {by}"] = partial(penchant.split, ratings, test, by=by)
    return calls


def _list_calls(log: Log, model: penchant.Model) -> Calls:
    user, item = log.events.row(0)[:2]
    history, users = model.items[:20].tolist(), model.users[:_USERS_LISTED]
    pairs = log.events[:100_000]
    calls: Calls = {
        "`recommend`": lambda: model.recommend(user),
        "`recommend`, popular now": model.recommend,
        "`recommend`, a visitor": lambda: model.recommend(history=history),
        "`recommend`, a visitor by title": lambda: model.recommend(history=["Thing 3 of kind 3"]),
        "`recommend`, user and history": lambda: model.recommend(user, history=history),
        "`recommend_all`, 2,000 users": lambda: model.recommend_all(users=users),
    }
    for what, rule in {
        "repeats": {"repeats": True},
        "only repeats": {"repeats": "only"},
        "20 excluded": {"exclude": history},
        "only 20": {"only": history},
        "where a tag": {"where": {"genres": "g3"}},
        "where a range": {"where": {"price": (5, 20)}},
        "boost": {"boost": dict.fromkeys(history, 2)},
        "cap": {"cap": {"genres": 2}},
        "diversity": {"diversity": 0.5},
    }.items():
        calls[f"`recommend`, {what}"] = lambda rule=rule: model.recommend(user, **rule)
        calls[f"`recommend_all`, {what}"] = lambda r=rule: model.recommend_all(users=users, **r)
    return calls | {
        "`similar_items`": lambda: model.similar_items(item),
        "`similar_items`, where": lambda: model.similar_items(item, where={"genres": "g3"}),
        "`similar_users`": lambda: model.similar_users(user),
        "`score`, one pair": lambda: model.score(user, item),
        "`score`, 100,000 pairs": lambda: model.score(pairs["user"], pairs["item"]),
        "`explain`": lambda: model.explain(user, item),
        "`explain`, a visitor": lambda: model.explain(None, item, history=history),
        "`embeddings`, items": lambda: model.embeddings("items"),
        "`embeddings`, users": lambda: model.embeddings("users", "recommend"),
        "`embeddings_of`, an item": lambda: model.embeddings_of("items", [item]),
        "`embeddings_of`, a user": lambda: model.embeddings_of("users", [user], "recommend"),
    }


def _rating_calls(log: Log, model: penchant.Model) -> Calls:
    user, item = log.events.row(0)[:2]
    users, items, times = (log.events[it][:100_000] for it in ("user", "item", "timestamp"))
    history = dict.fromkeys(model.items[:20], 4.0)
    calls: Calls = {"`predict`, a visitor": lambda: model.predict(None, item, history=history)}
    for call in model.predict, model.interval, model.probabilities:
        name = f"`{call.__name__}`"
        calls[f"{name}, one pair"] = lambda call=call: call(user, item)
        calls[f"{name}, one pair at a time"] = lambda call=call: call(user, item, time=times[0])
        calls[f"{name}, 100,000 pairs at times"] = lambda call=call: call(users, items, time=times)
    return calls


def _change_calls(log: Log, model: penchant.Model, folder: Path) -> Calls:
    user, item = log.events.row(0)[:2]
    later = log.events["timestamp"].max() + pl.int_range(1, pl.len() + 1)
    batch = log.events.sample(max(20, len(log.events) // 100), seed=0, shuffle=True)
    batch = batch.with_columns(pl.col("item").reverse(), timestamp=later)
    newcomers = batch[:1].with_columns(user=pl.lit("new"), item=pl.lit("new"))
    return {
        "`save`": lambda: model.save(folder / "out"),
        "`load`": lambda: penchant.load(folder / "model"),
        "`load` and a first list": lambda: penchant.load(folder / "model").recommend(user),
        "`update`, one row": lambda: model.update(batch[:1]),
        "`update`, one row, and a list": lambda: model.update(batch[:1]).recommend(user),
        "`update`, a new user and item": lambda: model.update(newcomers),
        "`update`, 1% more": lambda: model.update(batch),
        "`update`, an item's attributes": lambda: model.update(item_attributes=log.items[:1]),
        "`update`, removing a user": lambda: model.update(remove_users=[user]),
        "`update`, removing an item": lambda: model.update(remove_items=[item]),
        "`evaluate`, 2,000 rows": lambda: penchant.evaluate(model, batch[:2000]).to_dict(),
    }


def _routes(log: Log, model: penchant.Model, folder: Path) -> Calls:
    """The server's application, called in this process."""
    user, item = log.events.row(0)[:2]
    app, loop = App(Reloader(folder / "model")), asyncio.new_event_loop()

    async def send(message: dict[str, Any]) -> None:
        assert message.get("status", 200) == 200, message

    def get(path: str, query: str = "") -> Callable[[], Any]:
        scope = {"type": "http", "method": "GET", "path": path, "query_string": query.encode()}
        scope["headers"] = [(b"host", b"localhost")]
        return lambda: loop.run_until_complete(app(dict(scope), None, send))

    pair, many = f"user={user}&item={item}", "&".join(f"users={it}" for it in model.users[:100])
    calls: Calls = {
        "The server's start": lambda: Reloader(folder / "model"),
        "`/recommend`": get("/recommend", f"user={user}"),
        "`/recommend`, a stranger": get("/recommend", "user=nobody"),
        "`/recommend`, rules": get("/recommend", f"user={user}&where=price=5..20&cap=brand=1"),
        "`/recommend`, 100 users": get("/recommend", many),
        "`/score`": get("/score", pair),
        "`/similar`": get("/similar", f"item={item}"),
        "`/embeddings`": get("/embeddings", f"item={item}"),
        "`/explain`": get("/explain", pair),
        "`/metrics`": get("/metrics"),
    }
    if model.predicts:
        calls["`/predict`"] = get("/predict", f"{pair}&level=0.9&probabilities=true")
    return calls


def _commands(log: Log, model: penchant.Model, folder: Path) -> Calls:
    user, item = log.events.row(0)[:2]
    saved, pairs, out = folder / "model", folder / "pairs.csv", folder / "out.csv"
    log.events[:100_000].write_csv(pairs)
    lines = {
        "info": ("info", saved),
        "recommend --user": ("recommend", saved, "--user", user),
        "similar": ("similar", saved, "--item", item),
        "explain": ("explain", saved, "--user", user, "--item", item),
        "score": ("score", saved, pairs, "-o", out),
        "export": ("export", saved, "items", "-o", out.with_suffix(".parquet")),
        "export, CSV": ("export", saved, "items", "-o", out),
        "update": ("update", saved, "--remove-user", user, "-o", folder / "out"),
    }
    if model.predicts:
        lines["predict"] = ("predict", saved, pairs, "--probabilities", "-o", out)
    return {
        f"`penchant {what}`": lambda words=words: subprocess.run(
            [sys.executable, "-m", "penchant", *words], check=True, capture_output=True
        )
        for what, words in lines.items()
    }


def _best(work: Callable[[], Any]) -> float:
    """The shortest of as many runs as fit in a fifth of a second, after one to warm up."""
    first = timed(work)[0]
    return min(first, timed(work, int(np.clip(0.2 / first, 1, 100)))[0])
