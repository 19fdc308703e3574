"""Every metric of lists against ranx and RecTools, on random lists and test rows.

RecTools needs NumPy 1, so it runs in the Python that --rectools names.
"""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import ranx

import penchant
from benchmarks.harness import Bench, Row

CASES, USERS, ITEMS = 10, 60, 40
CUTOFFS = 2, 5, 20

_RECTOOLS = """
import json, sys
import numpy as np, pandas as pd
from rectools import metrics as m
names = {"user": "user_id", "item": "item_id"}
train, test, lists = (pd.read_csv(path).rename(columns=names) for path in sys.argv[2:])
unit = pd.crosstab(train.item_id, train.user_id).apply(lambda it: it / np.linalg.norm(it), axis=1)

class Cosine(m.PairwiseDistanceCalculator):
    def _get_distances_for_item_pairs(self, left, right):
        return 1 - np.sum(unit.loc[left].values * unit.loc[right].values, axis=1)

def at(k):
    return {
        "ndcg": m.NDCG(k, divide_by_achievable=True), "recall": m.Recall(k), "map": m.MAP(k),
        "precision": m.Precision(k), "mrr": m.MRR(k), "hit_rate": m.HitRate(k),
        "catalogue_coverage": m.CatalogCoverage(k, normalize=True),
        "novelty": m.MeanInvUserFreq(k), "variety": m.IntraListDiversity(k, Cosine()),
    }

wanted = {f"{name}@{k}": it for k in json.loads(sys.argv[1]) for name, it in at(k).items()}
print(json.dumps(m.calc_metrics(wanted, lists, test, train, unit.index)))
"""


def run(bench: Bench) -> Iterator[Row]:
    peers: dict[str, Callable[..., dict[str, float]]] = {"ranx": _ranx}
    if bench.rectools:
        peers["RecTools"] = partial(_rectools, bench.rectools)
    for peer, measure in peers.items():
        gaps: dict[str, float] = {}
        for seed in range(CASES):
            train, test, lists = _case(np.random.default_rng(seed))
            ours = penchant.evaluate(lists, test, train=train, n=CUTOFFS, repeats=True).to_dict()
            for metric, value in measure(train, test, lists).items():
                name = metric.partition("@")[0]
                gaps[name] = max(gaps.get(name, 0), abs(ours[metric] - value))
        what = f"Largest difference in {', '.join(sorted(gaps))}, on {CASES} random cases"
        yield Row(what, f"{max(gaps.values()):.1e}", peer)


def _case(rng: np.random.Generator) -> tuple[pl.DataFrame, ...]:
    """Training rows, test rows with items that training lacks, and lists of uneven lengths."""

    def draw(items: np.ndarray, fewest: int, most: int) -> pl.DataFrame:
        chosen = [rng.permutation(items)[: rng.integers(fewest, most)] for _ in range(USERS)]
        users = np.repeat(np.arange(USERS), list(map(len, chosen)))
        return pl.DataFrame({"user": users, "item": np.concatenate(chosen)})

    train, test = draw(np.arange(ITEMS), 1, 8), draw(np.arange(ITEMS + 5), 1, 12)
    lists = draw(np.unique(train["item"]), 2, 25)
    return train, test, lists.with_columns(rank=pl.int_range(1, pl.len() + 1).over("user"))


def _ranx(train: pl.DataFrame, test: pl.DataFrame, lists: pl.DataFrame) -> dict[str, float]:
    def nested(frame: pl.DataFrame, value: pl.Expr) -> dict[str, dict[str, float]]:
        rows = frame.group_by("user").agg(pl.col("item").cast(str), value).rows()
        return {str(user): dict(zip(items, values, strict=True)) for user, items, values in rows}

    qrels = ranx.Qrels(nested(test.with_columns(gain=1), pl.col("gain")))
    names = "ndcg", "recall", "precision", "map", "mrr", "hit_rate"
    wanted = [f"{name}@{n}" for name in names for n in CUTOFFS]
    return ranx.evaluate(qrels, ranx.Run(nested(lists, 1 / pl.col("rank"))), wanted)


def _rectools(python: Path, *frames: pl.DataFrame) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{at}.csv") for at in range(len(frames))]
        for frame, path in zip(frames, paths, strict=True):
            frame.write_csv(path)
        command = [python, "-c", _RECTOOLS, json.dumps(CUTOFFS), *paths]
        return json.loads(subprocess.check_output(command))
