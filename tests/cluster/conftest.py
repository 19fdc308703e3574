import logging
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster


@contextmanager
def started(workers=2):
    """Worker processes of one thread, on loopback."""
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="package")
def client():
    with started() as client:
        yield client


@pytest.fixture
def empty():
    """A cluster with no workers."""
    with started(0) as client:
        yield client


@pytest.fixture
def doomed():
    """A cluster of its own for a test that kills workers: Dask does not always restart them."""
    with started() as client:
        yield client


@pytest.fixture
def table(stars):
    """The stars in no order."""
    frame = pl.DataFrame(dict(zip(("user", "item", "rating"), stars, strict=True)))
    return frame.sample(fraction=1, shuffle=True, seed=0)


@pytest.fixture
def write_parts(tmp_path):
    """Writes a frame as Spark would, with a marker, checksums and an empty part."""

    def write(frame, parts=5, name="parts"):
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        cuts = np.linspace(0, len(frame), parts + 1, dtype=int)
        for number, (start, stop) in enumerate(zip([0, *cuts], cuts, strict=False)):
            frame[start:stop].write_parquet(folder / f"part-{number:05}.snappy.parquet")
            (folder / f".part-{number:05}.snappy.parquet.crc").write_bytes(b"crc\0")
        (folder / "_SUCCESS").touch()
        return folder

    return write


@pytest.fixture
def parts(table, write_parts):
    return write_parts(table)


@pytest.fixture
def shop():
    """Sessions that walk along a catalogue, with views, purchases and a few dislikes."""
    rng = np.random.default_rng(0)
    users, length = 600, 14
    items = rng.integers(0, 150, (users, 1)) + rng.integers(0, 3, (users, length)).cumsum(axis=1)
    times = 1_600_000_000 + 3600 * np.arange(users)[:, None] + 60_000 * np.arange(length)
    return pl.DataFrame(
        {
            "user": np.arange(users).repeat(length),
            "item": items.ravel(),
            "time": times.ravel(),
            "event": rng.choice(["view", "purchase", "dislike"], items.size, p=[0.35, 0.6, 0.05]),
        }
    ).sort("time")


@pytest.fixture
def dated(table):
    """Weighted stars with a time, whose users grow kinder or harsher."""
    rng = np.random.default_rng(0)
    day, trend = rng.integers(0, 400, len(table)), 2 * (table["user"].to_numpy() % 2) - 1
    return table.with_columns(
        rating=(pl.col("rating") + trend * (day / 200 - 1)).round().clip(1, 5),
        time=1_600_000_000 + 86_400 * day,
        weight=rng.uniform(0.2, 2, len(table)),
    )
