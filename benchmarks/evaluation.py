"""The speed of ranking evaluation against implicit's, and what tuning reaches."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from implicit.evaluation import ranking_metrics_at_k

import penchant
from benchmarks import peers
from benchmarks.harness import THREADS, Bench, Row, speed_row, timed
from penchant.evaluation.metrics import LIST_METRICS
from penchant.kernels import threads

RANKER = penchant.ImplicitALS(rank=128, regularization=60, confidence=30, compression=0)
LENGTH = 20
TUNING_SECONDS = 30


def run(bench: Bench) -> Iterator[Row]:
    yield from _ranking(bench)
    train, test = bench.frames("ml-100k")
    tuned = penchant.tune(train, penchant.SGD(), seconds=TUNING_SECONDS, threads=THREADS)
    error = penchant.evaluate(tuned.model, test).rmse
    untuned = penchant.evaluate(penchant.fit(train, penchant.SGD()), test).rmse
    yield Row(
        f"Test RMSE after {TUNING_SECONDS} s of tuning `SGD`, ml-100k",
        f"{error:.4f} in {len(tuned.trials)} trials; untuned {untuned:.4f}",
    )


def _ranking(bench: Bench) -> Iterator[Row]:
    """Both score the same factors, so they must agree. implicit has no baselines."""
    train, test, shape = bench.cells("gowalla")
    model = penchant.fit(tuple(train), RANKER, threads=THREADS)
    evaluate = partial(penchant.evaluate, model, tuple(test), n=LENGTH)
    with threads.using(THREADS):
        ours, result = timed(
            lambda: dict(zip(LIST_METRICS, attrgetter(*LIST_METRICS)(evaluate()), strict=True)), 3
        )
        whole_table, _ = timed(lambda: evaluate().to_dict(), 3)
    seen, held_out = (peers.matrix(cells, shape) for cells in (train, test))

    def evaluate_peer() -> dict[str, float]:
        peer = AlternatingLeastSquares(RANKER.rank, num_threads=THREADS)
        peer.user_factors, peer.item_factors = map(
            np.array, (model.user_factors, model.item_factors)
        )
        return ranking_metrics_at_k(peer, seen, held_out, LENGTH, False, THREADS)

    theirs, metrics = peers.serial_blas(evaluate_peer, 2)
    notes = f"NDCG@{LENGTH} {result['ndcg']:.4f}", f"implicit, {metrics['ndcg']:.4f}"
    yield speed_row("Every metric of a model's lists, gowalla, rank 128", ours, theirs, notes)
    yield speed_row("The same with every baseline, against implicit with none", whole_table, theirs)
