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
import json, time
from penchant import *
fit({news!r}, {solver}).recommend_all()
began = time.perf_counter()
model = fit({path!r}, {solver})
fitted = time.perf_counter()
model.recommend_all()
print(json.dumps([fitted - began, time.perf_counter() - fitted]))
model.save({model!r})
"""
LOAD_AND_UPDATE = """
import json, time, polars as pl, penchant
rows = pl.read_parquet({news!r})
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
    yield from against_earlier(bench)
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


def against_earlier(
    bench: Bench, name: str = "netflix", solvers: tuple[str, ...] = ("SGD()", "None")
) -> Iterator[Row]:
    """The rows get a time each, ten seconds apart. All but the newest 100,000 are fitted.

    Loading and updating are the best of three fresh processes, with the imports that they make.
    """
    with tempfile.TemporaryDirectory() as folder:
        names = {it: str(Path(folder, f"{it}.parquet")) for it in ("path", "news")}
        rows = pl.scan_parquet(bench.data / f"{name}.parquet").with_row_index("timestamp")
        rows = rows.with_columns(timestamp=1_700_000_000 - 10 * pl.col("timestamp").cast(pl.Int64))
        rows.head(100_000).sink_parquet(names["news"])
        rows.slice(100_000).sink_parquet(names["path"])
        for solver in solvers if bench.earlier else ():
            given = names | {"model": str(Path(folder, "model")), "solver": solver}
            ours, theirs = (_whole_life(given, source) for source in (None, bench.earlier))
            what = f"{name} with times, {_name(solver)}"
            yield Row(f"Peak memory, {what}", f"{ours[0]:.1f} GB", f"earlier {theirs[0]:.1f} GB")
            calls = "`fit`", "`recommend_all`", "`load` and a list", "`update` with 100,000 rows"
            for call, *times in zip(calls, ours[1:], theirs[1:], strict=True):
                yield speed_row(f"{call}, {what}, against the earlier version", *times)


def _whole_life(given: dict[str, str], source: Path | None) -> list[float]:
    printed, peak = in_own_process(FIT.format(**given), source)
    runs = [in_own_process(LOAD_AND_UPDATE.format(**given), source)[0] for _ in range(3)]
    return [peak, *json.loads(printed), *np.min(list(map(json.loads, runs)), axis=0)]


def _solver(code: str) -> object:
    return getattr(penchant, code[:-2])()


def _name(code: str) -> str:
    return "the default" if code == "None" else f"`{code[:-2]}`"
