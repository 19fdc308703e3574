"""What the default fit costs, in time and memory, beside peers at their own defaults."""

from collections.abc import Iterator

import penchant
from benchmarks import peers
from benchmarks.harness import (
    Bench,
    Row,
    error_row,
    fitted,
    in_own_process,
    seconds,
    within_row,
)


def run(bench: Bench) -> Iterator[Row]:
    data = bench.cells("ml-1m")
    alone, model = fitted(data.train, penchant.Bayesian(), 2)
    what, ours = (
        "`Bayesian()`, ml-1m, against myFM's 100 sweeps",
        (alone, data.error(model.predict)),
    )
    yield error_row(what, ours, peers.myfm_gibbs(data, 32))
    thin = fitted(bench.cells("book-crossing").train, penchant.Bayesian(), 2)[0]
    yield within_row("`Bayesian()`, book-crossing, against ml-1m", thin, alone)
    whole = fitted(data.train, repeat=2)[0]
    yield within_row("Default fit, ml-1m, against `Bayesian()` alone", whole, alone)

    data = bench.cells("gowalla")
    peer = peers.implicit_als(peers.matrix(data.train, data.shape))[0]
    what = "Default fit with its tuning, gowalla, against one untuned fit of implicit"
    yield within_row(what, fitted(data.train)[0], peer)

    data = bench.cells("ml10m")
    time, model = fitted(data.train)
    what = "Default fit, ml10m, against Surprise's default SVD"
    yield error_row(what, (time, data.error(model.predict)), peers.surprise_svd(data))
    path = str(bench.data / "ml10m.parquet")
    code = f"import penchant; print(penchant.fit({path!r}, penchant.Bayesian()).curve[-1].seconds)"
    printed, peak = in_own_process(code)
    ours = f"{peak:.2f} GB; sweeps take {seconds(float(printed))}"
    yield Row("Peak memory of `Bayesian()`, ml10m from Parquet", ours)
