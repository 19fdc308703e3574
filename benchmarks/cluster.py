"""A cluster against Spark and against one machine, and the formulas of docs/scaling.md."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil
from distributed import Client, LocalCluster

import penchant
from benchmarks.harness import THREADS, Bench, Row, error_row, rmse, timed, within_row
from penchant.kernels.arrays import padded

ALS = penchant.ALS(rank=32, epochs=10)
IMPLICIT = penchant.ImplicitALS(rank=64, epochs=3, regularization=30, confidence=4, compression=0)
WORKERS = THREADS
PARTS = 8


def run(bench: Bench) -> Iterator[Row]:
    yield from default_quality(bench)
    yield from default_time(bench)
    with tempfile.TemporaryDirectory() as folder:
        train, test = bench.frames("ml10m")
        parts, few = (
            write_parts(train, folder, "ml10m"),
            write_parts(train[:200_000], folder, "few"),
        )
        test = test.join(train.select("user").unique(), on="user", how="semi")
        test = test.join(train.select("item").unique(), on="item", how="semi")
        yield from speed(parts, few, test)
        yield from costs("ml10m", parts, few)
        yield from costs("longtail", write_parts(bench.frames("longtail")[0], folder, "long"), few)


def default_quality(bench: Bench) -> Iterator[Row]:
    """The default fit's test scores, from the same Parquet parts in both places."""
    for name in "ml-1m", "online-retail":
        train, test = bench.frames(name)
        results = [penchant.evaluate(model, test) for _, model in default_fits(train)]
        for metric in "rmse", "ndcg":
            ours, alone = (getattr(result, metric) for result in results)
            if ours is not None:
                what = f"Default fit on {WORKERS} workers, {name}, {metric.upper()}"
                shown = f"**{ours / alone - 1:+.2%}**: {ours:.4f}"
                yield Row(what, shown, f"one machine {alone:.4f}")


def default_time(bench: Bench, name: str = "ml10m") -> Iterator[Row]:
    """The default fit's time, from the Parquet parts to the model."""
    (ours, _), (alone, _) = default_fits(bench.frames(name)[0], warm=True)
    yield within_row(f"Default fit on {WORKERS} workers, {name}, against one machine", ours, alone)


def default_fits(train: pl.DataFrame, warm: bool = False) -> list[tuple[float, penchant.Model]]:
    """The seconds and the model on a cluster, and then on one machine."""
    with tempfile.TemporaryDirectory() as folder:
        parts, few = write_parts(train, folder, "all"), write_parts(train[:30_000], folder, "few")
        with warm_cluster(few, [None] * warm) as client:
            ours = timed(lambda: penchant.fit(parts, client=client, threads=THREADS))
        return [ours, timed(lambda: penchant.fit(parts, threads=THREADS))]


def write_parts(frame: pl.DataFrame, folder: str, name: str) -> Path:
    (path := Path(folder, name)).mkdir()
    for number, part in enumerate(frame.iter_slices(len(frame) // PARTS + 1)):
        part.write_parquet(path / f"part-{number}.parquet")
    return path


@contextmanager
def warm_cluster(few: Path, solvers: Sequence[Any] = (ALS, IMPLICIT)) -> Iterator[Client]:
    """One-thread worker processes on loopback that have loaded their kernels."""
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=quiet,
        ) as cluster,
        Client(cluster) as client,
    ):
        for solver in solvers:
            penchant.fit(few, solver, client=client)
        yield client


def speed(parts: Path, few: Path, test: pl.DataFrame) -> Iterator[Row]:
    """Every time runs from the Parquet parts to the model, after a small fit to warm up."""
    with warm_cluster(few) as client:
        ours, model = timed(lambda: penchant.fit(parts, ALS, client=client), 3)
        ranking = penchant.fit(parts, IMPLICIT, client=client)
    alone, local = timed(lambda: penchant.fit(parts, ALS, threads=THREADS), 3)
    pairs = test["user"], test["item"]
    predicted = model.predict(*pairs)
    error = rmse(predicted, test["rating"].to_numpy())

    what = f"`ALS`, ml10m, rank 32, 10 sweeps, {WORKERS} one-thread workers, against Spark"
    yield error_row(what, (ours, error), spark_als(parts, few, test))
    yield within_row("The same, against one machine", ours, alone)

    gap = np.abs(predicted - local.predict(*pairs)).max()
    yield Row("Largest difference from one machine, predictions", f"{gap:g}")
    scores = (it.recommend_all()["score"] for it in (ranking, penchant.fit(parts, IMPLICIT)))
    gap = np.abs(np.subtract(*(column.to_numpy() for column in scores))).max()
    yield Row("The same, `ImplicitALS` scores", f"{gap:g}")


def spark_als(parts: Path, few: Path, test: pl.DataFrame) -> tuple[float, float]:
    """The time and the test error of Spark's ALS."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.ml.evaluation import RegressionEvaluator
    from pyspark.ml.recommendation import ALS as SparkALS
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.log.level": "ERROR",
    }
    test.write_parquet(held_out := parts.with_name("test.parquet"))
    with (
        SparkSession.builder.master(f"local[{THREADS}]").config(map=settings).getOrCreate() as spark
    ):
        # One block for each core is faster here than its default of ten.
        solver = SparkALS(
            rank=32, maxIter=10, regParam=0.05, numUserBlocks=THREADS, numItemBlocks=THREADS, seed=0
        )
        solver.fit(spark.read.parquet(str(few)), {solver.maxIter: 2})
        time, model = timed(lambda: solver.fit(spark.read.parquet(str(parts))))
        predictions = model.transform(spark.read.parquet(str(held_out)))
        return time, RegressionEvaluator(labelCol="rating").evaluate(predictions)


def costs(name: str, parts: Path, few: Path) -> Iterator[Row]:
    """Bytes on loopback, which should be otherwise idle, and the workers' memory (Linux)."""
    size = pl.scan_parquet(parts).select(pl.len()).collect().item()
    for solver, width, copies, held in (
        (penchant.ALS(rank=32, epochs=3), 33, 3, 3),
        (IMPLICIT, 64, 5, 3),
        (penchant.Bayesian(rank=31, epochs=3), 32, 9, 8),
    ):
        sent: list[int] = []

        def note(*step: object, sent: list[int] = sent) -> None:
            sent.append(psutil.net_io_counters(pernic=True)["lo"].bytes_sent)

        with warm_cluster(few) as client:
            workers = list(client.run(os.getpid).values())
            idle = [memory(worker, "VmRSS") for worker in workers]
            model = penchant.fit(parts, solver, client=client, progress=note, histories=False)
            peak = max(memory(it, "VmHWM") - base for it, base in zip(workers, idle, strict=True))
        factors = 4 * padded(width) * (len(model.users) + len(model.items))
        moved, expected = np.diff(sent).mean(), (WORKERS + copies) * factors
        what = f"`{type(solver).__name__}`, {name}"
        yield Row(f"{what}: bytes a sweep", mb(moved), f"formula: {mb(expected)}")
        limit = 64 * size / WORKERS + held * factors
        yield Row(f"{what}: a worker's peak", mb(peak), f"formula: {mb(limit)}")


def memory(process: int, field: str) -> int:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def mb(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"
