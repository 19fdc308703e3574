"""What the suites share: the data folder, timing, and the rows of a report.

A suite is a module with a function `run(bench)` that yields a `Row` for each measurement.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import penchant

RATING_SETS = (
    "ml-100k",
    "ml-1m",
    "douban-monti",
    "ml-latest-small",
    "jester5k",
    "filmtrust",
    "movietweetings-100k",
    "amazon-digital-music",
    "book-crossing",
)
THREADS = 2


class Row(NamedTuple):
    """One line of a report."""

    what: str
    ours: str
    peer: str = ""


class Cells(NamedTuple):
    """Ratings by dense index, as peers take them."""

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray


class Split(NamedTuple):
    """A data set. A test id that training lacks is one past the last index."""

    train: Cells
    test: Cells
    shape: tuple[int, int]

    @property
    def known_test(self) -> Cells:
        """The test rows whose user and item are both in training."""
        known = (self.test.users < self.shape[0]) & (self.test.items < self.shape[1])
        return Cells(*(column[known] for column in self.test))

    def error(self, predict: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> float:
        """The test RMSE, with predictions clipped to the training range."""
        users, items, values = self.test
        parts = [slice(at, at + 1_000_000) for at in range(0, len(values), 1_000_000)]
        predicted = np.concatenate([predict(users[part], items[part]) for part in parts])
        return rmse(predicted.clip(self.train.values.min(), self.train.values.max()), values)


@dataclass(frozen=True)
class Bench:
    """Where the data and the built peers are."""

    data: Path
    libmf: Path | None = None
    libpmf: Path | None = None
    notebook: Path | None = None
    earlier: Path | None = None
    """The `src` folder of another version of penchant, to time beside this one."""
    rectools: Path | None = None
    """The Python of an environment that has RecTools, whose pins rule out ours."""

    def frames(self, name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Train and test: a folder's two files, or the last 90% and first 10% of a single file."""
        if (self.data / name).is_dir():
            folder = self.data / name
            return pl.read_parquet(folder / "train.parquet"), pl.read_parquet(
                folder / "test.parquet"
            )
        whole = pl.read_parquet(self.data / f"{name}.parquet")
        return whole[len(whole) // 10 :], whole[: len(whole) // 10]

    def cells(self, name: str) -> Split:
        """The set by dense index."""
        frames, sides, shape = self.frames(name), [], []
        for column in ("user", "item"):
            ids = frames[0][column].unique().sort()
            places = {"old": ids, "new": np.arange(len(ids)), "default": len(ids)}
            sides.append(
                [frame[column].replace_strict(**places, return_dtype=pl.Int32) for frame in frames]
            )
            shape.append(len(ids))
        sides.append([frame["rating"].cast(pl.Float32) for frame in frames])
        train, test = (
            Cells(*(side[part].to_numpy(writable=True) for side in sides)) for part in (0, 1)
        )
        return Split(train, test, (shape[0], shape[1]))


def fitted(train: Any, solver: Any = None, repeat: int = 1, **options: Any) -> tuple[float, Any]:
    """The seconds of a whole fit from arrays, after a small one, and the model."""
    options = {"threads": THREADS} | options
    penchant.fit(tuple(column[:30_000] for column in train), solver, **options)
    return timed(lambda: penchant.fit(tuple(train), solver, **options), repeat)


def timed(work: Callable[[], Any], repeat: int = 1) -> tuple[float, Any]:
    """The shortest of some runs in seconds, and the last result."""
    best = float("inf")
    for _ in range(repeat):
        began = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - began)
    return best, result


def seconds(value: float) -> str:
    """A time to three digits, in a fitting unit."""
    unit, size = ("s", 1) if value >= 0.1 else ("ms", 1e-3) if value >= 1e-4 else ("µs", 1e-6)
    return f"{float(f'{value / size:.3g}'):g} {unit}"


def speed_row(what: str, ours: float, peer: float, notes: tuple[str, str] = ("", "")) -> Row:
    """Two times and their ratio."""
    left, right = (
        f"{seconds(t)}{', ' + note if note else ''}"
        for t, note in zip((ours, peer), notes, strict=True)
    )
    return Row(what, f"**{peer / ours:.1f}x**: {left}", right)


def within_row(what: str, ours: float, other: float) -> Row:
    """A time as a multiple of another."""
    return Row(what, f"**{ours / other:.2f}x** the time: {seconds(ours)}", seconds(other))


def error_row(what: str, ours: tuple[float, float], peer: tuple[float, float]) -> Row:
    """`speed_row` for two pairs of seconds and test RMSE."""
    return speed_row(what, ours[0], peer[0], (f"RMSE {ours[1]:.4f}", f"RMSE {peer[1]:.4f}"))


def rmse(predicted: np.ndarray, actual: np.ndarray) -> float:
    """The root mean squared difference."""
    return float(np.sqrt(np.mean((np.asarray(predicted, np.float64) - actual) ** 2)))


def in_own_process(code: str, source: Path | None = None) -> tuple[str, float]:
    """What some Python prints in a fresh process, and that process's peak memory in GB (Linux).

    With `source`, penchant is imported from that folder.
    """
    code = f"import sys; sys.path.insert(0, {str(source)!r})\n{code}" if source else code
    peak = "print(next(s for s in open('/proc/self/status') if 'VmHWM' in s).split()[1])"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\n{peak}"], stdout=subprocess.PIPE, text=True, check=True
    )
    *printed, kibibytes = done.stdout.splitlines()
    return "\n".join(printed), int(kibibytes) * 1024 / 1e9
