"""The sampler's speed, and what times, two values, skewed scales and weights do to predictions."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.stats import norm, rankdata

import penchant
from benchmarks.harness import (
    THREADS,
    Bench,
    Row,
    error_row,
    in_own_process,
    rmse,
    seconds,
    timed,
)

COLUMNS = "user", "item", "rating"
SOLVERS = penchant.Bayesian, penchant.SGD, penchant.CoordinateDescent, penchant.ALS

TIMED_FIT = """
import time, numpy as np, polars as pl, penchant
train, test = (pl.read_parquet(f"{{FOLDER}}/{{part}}.parquet") for part in ("train", "test"))
train = penchant.read(train.select("user", "item", "rating"))
penchant.fit(train, penchant.Bayesian(epochs=1), threads={threads})
began = time.perf_counter()
model = penchant.fit(train, penchant.Bayesian(), threads={threads})
spent = time.perf_counter() - began
errors = model.predict(test["user"], test["item"], unknown="ignore") - test["rating"].to_numpy()
print(spent, np.sqrt(np.mean(errors**2)))
"""


def run(bench: Bench) -> Iterator[Row]:
    if bench.earlier:
        yield from (speed(bench, name) for name in ("ml-1m", "douban-monti", "book-crossing"))
    yield from (with_times(bench, name) for name in ("ml-100k", "ml-latest-small"))
    yield by_time(bench, "ml-100k")
    yield two_values(bench)
    yield from (probabilities(bench, name) for name in ("amazon-digital-music", "ml-1m"))
    yield from (weights(bench, "ml-100k", solver()) for solver in SOLVERS)


def fit(data: pl.DataFrame, solver: object = None) -> penchant.Model:
    return penchant.fit(data, solver or penchant.Bayesian(), threads=THREADS)


def error(model: penchant.Model, test: pl.DataFrame, **options: object) -> float:
    return rmse(model.predict(test["user"], test["item"], **options), test["rating"].to_numpy())


def speed(bench: Bench, name: str) -> Row:
    code = f"FOLDER = {str(bench.data / name)!r}" + TIMED_FIT.format(threads=THREADS)
    ours, earlier = (
        tuple(map(float, in_own_process(code, source)[0].split()))
        for source in (None, bench.earlier)
    )
    return error_row(f"`Bayesian()`, {name}, against the earlier version", ours, earlier)


def with_times(bench: Bench, name: str) -> Row:
    train, test = bench.frames(name)
    spent, model = timed(lambda: fit(train), 2)
    blind_spent, blind = timed(lambda: fit(train.select(COLUMNS)), 2)
    ours = f"**{error(model, test, time=test['timestamp']):.4f}** in {seconds(spent)}"
    peer = f"without times {error(blind, test):.4f} in {seconds(blind_spent)}"
    return Row(f"RMSE with times, {name}", ours, peer)


def by_time(bench: Bench, name: str) -> Row:
    whole = pl.concat(bench.frames(name))
    scores = [penchant.evaluate(fit(train), test) for train, test in _splits_by_time(whole)]
    ours = ", ".join(f"{it.rmse:.4f}" for it in scores)
    peer = ", ".join(f"{_biases_error(train, test):.4f}" for train, test in _splits_by_time(whole))
    return Row(f"RMSE on the newest tenth and fifth of {name}", ours, f"biases alone {peer}")


def _splits_by_time(whole: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    for share in (0.1, 0.2):
        newest = pl.col("timestamp") >= whole["timestamp"].quantile(1 - share)
        yield whole.filter(~newest), whole.filter(newest)


def _biases_error(train: pl.DataFrame, test: pl.DataFrame) -> float:
    """Alternating shrunk means, with Surprise's penalties."""
    rating, mean = pl.col("rating"), train["rating"].mean()
    train = train.with_columns(user_bias=0.0)
    for own, other, penalty in [("item", "user", 10), ("user", "item", 15)] * 10:
        bias = (rating - mean - pl.col(f"{other}_bias")).sum() / (pl.len() + penalty)
        train = train.with_columns(bias.over(own).alias(f"{own}_bias"))
    for side in ("user", "item"):
        test = test.join(train.select(side, f"{side}_bias").unique(side), side, "left")
    test = test.fill_null(0)
    return rmse(mean + test["user_bias"] + test["item_bias"], test["rating"].to_numpy())


def two_values(bench: Bench) -> Row:
    train, test = bench.frames("assistments")
    chances, right = fit(train).predict(test["user"], test["item"]), test["rating"].to_numpy() > 0
    loss = -np.log(np.where(right, chances, 1 - chances)).mean()
    auc = (rankdata(chances)[right].mean() - (right.sum() + 1) / 2) / (~right).sum()
    return Row("Right or wrong, assistments", f"log loss **{loss:.4f}**, AUC {auc:.4f}")


def probabilities(bench: Bench, name: str) -> Row:
    """The rounded normal has the prediction's mean and the interval's width, with open ends."""
    train, test = bench.frames(name)
    model, pairs = fit(train.select(COLUMNS)), (test["user"], test["item"])
    rows, levels = model.probabilities(*pairs), model.levels
    observed = test["rating"].to_numpy()[:, None] == levels
    means, (low, high) = model.predict(*pairs), model.interval(*pairs, 0.2)
    deviations = np.maximum(high - means, means - low) / norm.ppf(0.6)
    cuts = np.r_[-np.inf, (levels[1:] + levels[:-1]) / 2, np.inf]
    normal = np.diff(norm.cdf(cuts, means[:, None], deviations[:, None]))
    ours, peer = (
        f"log loss {-np.log(it[observed].clip(1e-6)).mean():.4f}; shares within "
        f"{np.abs(it.mean(axis=0) - observed.mean(axis=0)).max():.3f}"
        for it in (rows, normal)
    )
    return Row(f"`probabilities`, {name}", ours, f"rounded normal: {peer}")


def weights(bench: Bench, name: str, solver: object) -> Row:
    train, test = bench.frames(name)
    train, rng = train.select(COLUMNS), np.random.default_rng(0)
    bad, values = rng.random(len(train)) < 0.4, train["rating"].to_numpy().copy()
    values[bad] = rng.permutation(values[bad])
    noisy = train.with_columns(rating=values, weight=np.where(bad, 0.01, 1))
    ours = error(fit(penchant.read(noisy, weight="weight"), solver), test)
    clean = error(fit(train.filter(~bad), solver), test)
    what = f"`{type(solver).__name__}`, {name} with 40% shuffled at the weight 0.01"
    return Row(what, f"RMSE {ours:.4f}: {ours / clean - 1:+.1%}", f"clean rows alone {clean:.4f}")
