"""`complete` against scikit-learn's imputers, with a tenth of the cells hidden."""

import warnings
from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn import datasets
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import penchant
from benchmarks.harness import THREADS, Bench, Row, rmse, speed_row, timed

PEERS = IterativeImputer, KNNImputer
MASKS = {"jester5k": 2, "wine": 10, "diabetes": 10, "breast_cancer": 6}
LEVEL = 0.9


def run(bench: Bench) -> Iterator[Row]:
    for name, count in MASKS.items():
        table = _jester(bench) if name == "jester5k" else getattr(datasets, f"load_{name}")().data
        masks = [np.random.default_rng(seed).random(table.shape) < 0.1 for seed in range(count)]
        masks = [mask & ~np.isnan(table) for mask in masks]
        penchant.complete(np.where(masks[0], np.nan, table)[:500], threads=THREADS)  # compiles
        results = np.array([_contest(table, mask) for mask in masks])
        times, errors = results[..., 0].min(axis=0), results[..., 1].mean(axis=0)
        shown = [f"{peer.__name__} {e:.3f}" for peer, e in zip(PEERS, errors[1:], strict=True)]
        what = f"`complete` on {name}, error in column deviations, mean of {count} masks"
        yield Row(what, f"{errors[0]:.3f}", ", ".join(shown))
        if name == "jester5k":
            for peer, time in zip(PEERS, times[1:], strict=True):
                what = f"`complete` on {name}, against {peer.__name__}"
                yield speed_row(what, times[0], time)
        yield _coverage(name, table, masks[:5])


def _jester(bench: Bench) -> np.ndarray:
    wide = pl.concat(bench.frames("jester5k")).pivot("item", index="user", values="rating")
    return wide.drop("user").to_numpy().astype(np.float64)


def _contest(table: np.ndarray, mask: np.ndarray) -> list[tuple[float, float]]:
    """The seconds and the error of ours and of each peer. Peers get standardized columns."""
    gapped, spread = np.where(mask, np.nan, table), np.nanstd(table, axis=0)
    centre, scale = np.nanmean(gapped, axis=0), np.nanstd(gapped, axis=0)
    runs = [timed(lambda: penchant.complete(gapped, threads=THREADS))]
    with warnings.catch_warnings(action="ignore"):  # IterativeImputer seldom converges
        for peer in PEERS:
            time, filled = timed(lambda peer=peer: peer().fit_transform((gapped - centre) / scale))
            runs.append((time, centre + scale * filled))
    return [(time, rmse((filled / spread)[mask], (table / spread)[mask])) for time, filled in runs]


def _coverage(name: str, table: np.ndarray, masks: list[np.ndarray]) -> Row:
    inside = np.zeros(table.shape[1])
    for mask in masks:
        _, low, high = penchant.complete(
            np.where(mask, np.nan, table), level=LEVEL, threads=THREADS
        )
        inside += np.sum(mask & (low <= table) & (table <= high), axis=0)
    hidden = np.sum(masks, axis=(0, 1))
    share, columns = inside.sum() / hidden.sum(), inside / hidden
    ours = f"{share:.1%}; by column {columns.min():.0%} to {columns.max():.0%}"
    return Row(f"{LEVEL:.0%} intervals on {name}", ours)
