"""Test errors at the defaults, the coverage of intervals, and items with no ratings."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import penchant
from benchmarks import peers
from benchmarks.harness import RATING_SETS, Bench, Row, Split, fitted, rmse, seconds

CLASSIC = penchant.SGD, penchant.CoordinateDescent, penchant.ALS


def run(bench: Bench) -> Iterator[Row]:
    classic, coverage = [], []
    for name in RATING_SETS:
        data = bench.cells(name)
        time, model = fitted(data.train)
        error, (peer_time, peer) = data.error(model.predict), peers.surprise_svd(data)
        ours, theirs = f"**{error:.4f}** in {seconds(time)}", f"{peer:.4f} in {seconds(peer_time)}"
        yield Row(f"Default RMSE, {name}", ours, f"Surprise {theirs}")
        errors = [data.error(fitted(data.train, solver())[1].predict) for solver in CLASSIC]
        what, shown = f"`SGD`, `CoordinateDescent`, `ALS`, {name}", map("{:.4f}".format, errors)
        classic.append(Row(what, ", ".join(shown), f"{peer:.4f}"))
        coverage.append(_coverage(name, data, model))
    yield from classic
    yield from coverage
    data = bench.cells("ml-1m")
    time, model = fitted(data.train, penchant.Bayesian(rank=127, epochs=400))
    error, what = data.error(model.predict), "`Bayesian(rank=127, epochs=400)`, ml-1m"
    yield Row(what, f"{error:.4f} in {seconds(time)}")
    yield _cold_items(bench)


def _coverage(name: str, data: Split, model: penchant.Model) -> Row:
    """Quarters hold equal numbers of test ratings, by their user's count and by their spread."""
    users, items, values = data.test
    low, high = model.interval(users, items, 0.9)
    inside = (low <= values) & (values <= high)
    counts, sums, squares = (
        np.bincount(data.train.users, data.train.values**power, data.shape[0] + 1)[users]
        for power in range(3)
    )
    variances = squares / np.maximum(counts, 1) - (sums / np.maximum(counts, 1)) ** 2
    orders = (np.argsort(key, kind="stable") for key in (counts, variances))
    worst = min(part.mean() for order in orders for part in np.array_split(inside[order], 4))
    ours = f"{inside.mean():.1%}; worst quarter {worst:.1%}"
    return Row(f"90% intervals, {name}", ours)


def _cold_items(bench: Bench) -> Row:
    whole = pl.concat(bench.frames("ml-100k"))
    cold = pl.col("item").is_in(
        whole["item"].unique().sort().sample(fraction=0.1, seed=0).implode()
    )
    train, test = whole.filter(~cold), whole.filter(cold)
    model = penchant.fit(train, item_attributes=bench.data / "ml-100k" / "items.csv")
    values, mean = test["rating"].to_numpy(), train["rating"].mean()
    biases = train.group_by("user").agg(bias=(pl.col("rating") - mean).sum() / (pl.len() + 5))
    simple = mean + test.join(biases, "user", "left", maintain_order="left")["bias"].fill_null(0)
    error, peer = rmse(model.predict(test["user"], test["item"]), values), rmse(simple, values)
    what = "RMSE on a tenth of ml-100k's items, known by their attributes alone"
    return Row(what, f"{error:.4f}", f"mean and user bias {peer:.4f}")
