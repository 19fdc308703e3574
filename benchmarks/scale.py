"""A hundred million ratings on one machine, and what a second thread gains."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import penchant
from benchmarks import peers
from benchmarks.harness import (
    THREADS,
    Bench,
    Row,
    error_row,
    fitted,
    in_own_process,
    seconds,
    speed_row,
)

SOLVERS = "SGD()", "CoordinateDescent()", "ALS()", "ImplicitALS()", "None"  # the default fit

# Every step in a process of its own, with the share of the cores that it keeps busy.
STEPS = """
import json, time, polars as pl
from penchant import *
spent = {{}}
def step(name, work):
    began = time.perf_counter(), time.process_time()
    result = work()
    spent[name] = time.perf_counter() - began[0], time.process_time() - began[1]
    return result
ratings = step("read", lambda: read({path!r}))
model, news = step("fit", lambda: fit(ratings, {solver})), pl.read_parquet({news!r})
del ratings
peak = int(next(s for s in open("/proc/self/status") if "VmHWM" in s).split()[1]) * 1024 / 1e9
step("save", lambda: model.save({model!r}))
del model
model = step("load", lambda: load({model!r}))
step("lists", model.recommend_all)
step("update", lambda: model.update(news))
print(json.dumps([spent, peak]))
"""

# A model is fitted and saved by one process, and timed by others.
FIT = """
import polars as pl
from penchant import *
fit(pl.read_parquet({path!r})[100_000:], {solver}).save({model!r})
"""
LOAD_AND_UPDATE = """
import json, time, polars as pl, penchant
rows = pl.read_parquet({path!r}, n_rows=100_000)
began = time.perf_counter()
model = penchant.load({model!r})
model.recommend(model.users[0])
loaded = time.perf_counter()
model.update(rows)
print(json.dumps([loaded - began, time.perf_counter() - loaded]))
"""


def run(bench: Bench) -> Iterator[Row]:
    train = bench.cells("ml10m").train
    for solver in (*SOLVERS[:-1], "Bayesian()"):
        repeat = 1 if solver == "Bayesian()" else 3
        one, two = (fitted(train, _solver(solver), repeat, threads=count)[0] for count in (1, 2))
        ours = f"**{one / two:.2f}x**: {seconds(two)}; serial share {max(0, 2 * two / one - 1):.0%}"
        what = f"Two threads against one, {_name(solver)}, ml10m"
        yield Row(what, ours, seconds(one))
    per_rating = fitted(train)[0] / len(train.values)
    with tempfile.TemporaryDirectory() as folder:
        for name in "longtail", "netflix":
            yield from _whole_jobs(bench.data / f"{name}.parquet", Path(folder), per_rating)
        if bench.earlier:
            yield from load_and_update(bench.data / "netflix.parquet", Path(folder), bench.earlier)
    if bench.libmf:
        data = bench.cells("netflix")
        time, model = fitted(data.train, penchant.SGD(64))
        ours = time, data.error(model.predict)
        what = "`SGD`, netflix, rank 64, against LIBMF"
        yield error_row(what, ours, peers.libmf(bench.libmf, data, 64, 1))


def _whole_jobs(parquet: Path, folder: Path, per_rating: float) -> Iterator[Row]:
    """The update is of 100,000 rows."""
    whole, csv, news = pl.scan_parquet(parquet), folder / "ratings.csv", folder / "news.parquet"
    whole.sink_csv(csv)
    whole.head(100_000).with_columns(item=pl.col("item").reverse()).sink_parquet(news)
    code = partial(STEPS.format, news=str(news), model=str(folder / "model"))
    for path, solver in [(csv, "SGD()"), *((parquet, solver) for solver in SOLVERS)]:
        spent, peak = json.loads(in_own_process(code(path=str(path), solver=solver))[0])
        steps = ", ".join(f"{name} {wall:.1f}" for name, (wall, _) in spent.items())
        busy = spent["fit"][1] / spent["fit"][0] / THREADS
        what = f"{parquet.stem} from {path.suffix[1:]}, {_name(solver)}"
        ours = f"{steps} s; the fit keeps {busy:.0%} of the cores busy, in {peak:.1f} GB"
        yield Row(what, ours)
    if parquet.stem == "netflix":
        ratio = spent["fit"][0] / whole.select(pl.len()).collect().item() / per_rating
        what = "The default fit's time for each rating, netflix against ml10m"
        yield Row(what, f"**{ratio:.2f}x**")


def load_and_update(
    parquet: Path, folder: Path, earlier: Path, solvers: tuple[str, ...] = ("SGD()", "None")
) -> Iterator[Row]:
    """Each version fits all but the first 100,000 rows, which are in no order, and adds those.

    The times are the best of three fresh processes, with the imports that the calls make.
    """
    for solver in solvers:
        best = []
        for source in None, earlier:
            names = {"path": str(parquet), "model": str(folder / "model"), "solver": solver}
            in_own_process(FIT.format(**names), source)
            runs = (in_own_process(LOAD_AND_UPDATE.format(**names), source)[0] for _ in range(3))
            best.append(np.min([json.loads(printed) for printed in runs], axis=0))
        calls = "`load` and a first list", "`update` with 100,000 rows"
        for call, ours, theirs in zip(calls, *best, strict=True):
            what = f"{call}, {parquet.stem}, {_name(solver)}, against the earlier version"
            yield speed_row(what, ours, theirs)


def _solver(code: str) -> object:
    return getattr(penchant, code[:-2])()


def _name(code: str) -> str:
    return "the default" if code == "None" else f"`{code[:-2]}`"
