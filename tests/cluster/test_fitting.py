import logging
import os
import signal
import time

import dask
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant
from penchant import limits
from penchant.cluster import log, shards
from penchant.cluster.problem import ClusterProblem
from penchant.cluster.workers import ClusterError
from penchant.errors import InputError, LimitError, SettingError
from penchant.model.attributes import state_of
from penchant.solvers.problem import LocalProblem

ALS = penchant.ALS(rank=8, epochs=4)
IMPLICIT = penchant.ImplicitALS(rank=8, epochs=3, regularization=5, confidence=3, compression=1)


def check_same(model, local):
    assert model.settings == local.settings
    assert model.bounds == local.bounds
    for name in "user_factors", "item_factors", "user_bias", "item_bias":
        np.testing.assert_allclose(getattr(model, name), getattr(local, name), atol=1e-4)
    assert_frame_equal(model.recommend_all(5), local.recommend_all(5), abs_tol=1e-4)


def killing(client, after, before=lambda: None):
    """A progress function that kills one of the cluster's workers after some sweeps."""

    def progress(stage, done, total):
        if done == after:
            before()
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

    return progress


@pytest.mark.parametrize("solver", [ALS, IMPLICIT, penchant.Bayesian(rank=7, epochs=4)], ids=repr)
@pytest.mark.parametrize("cells", [1500, 10**8])
def test_gives_the_local_model(client, parts, solver, cells, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_CELLS", cells)
    model = penchant.fit(parts, solver, seed=3, client=client)
    check_same(model, penchant.fit(parts, solver, seed=3))


def test_takes_an_address_and_the_other_options_of_fit(client, parts, table):
    titles = pl.DataFrame({"item": ["film 001", "new"], "title": ["One", "New"]})
    options = {
        "validation": table.head(200),
        "start": penchant.fit(parts, ALS),
        "bounds": (2, 4),
        "item_attributes": titles,
    }
    model = penchant.fit(parts, ALS, client=client.scheduler.address, **options)
    check_same(model, penchant.fit(parts, ALS, **options))
    assert "new" in model.items
    assert model.curve[0].validation_rmse > 0


def test_the_default_on_a_log_of_events_is_the_local_one(client, shop, write_parts, caplog):
    parts, options = write_parts(shop), {"event_weights": {"view": 1, "purchase": 3, "dislike": -1}}
    with caplog.at_level(logging.INFO, "penchant"):
        model = penchant.fit(parts, client=client, **options)
    assert str(penchant.read(parts).summary()) in caplog.text
    assert state_of(model).ranker.network is not None
    check_same(model, penchant.fit(parts, **options))


def test_the_default_on_weighted_ratings_with_times_is_the_local_one(client, dated, write_parts):
    parts = write_parts(dated)
    settings = penchant.Bayesian(epochs=12), IMPLICIT
    model, local = penchant.fit(parts, settings, client=client), penchant.fit(parts, settings)
    assert state_of(model).rating_model().drift is not None
    pairs = dated["user"], dated["item"]
    np.testing.assert_allclose(model.predict(*pairs), local.predict(*pairs), atol=0.01)


def test_two_values_get_the_logistic_likelihood(client, table, write_parts):
    parts, solver = write_parts(table.with_columns(pl.col("rating") > 3)), penchant.Bayesian(7, 30)
    found, expected = (
        penchant.fit(parts, solver, client=it).predict(table["user"], table["item"])
        for it in (client, None)
    )
    assert np.abs(found - expected).mean() < 0.05


def test_returns_and_users_without_events_are_as_on_one_machine(client, write_parts):
    rows = [
        (user, item, 0 if user < 12 else 2) for user in range(20) for item in range(user % 5 + 1)
    ]
    rows += [(13, 0, -2), (14, 1, -1), (15, 7, -1), (16, 8, 0)]
    parts = write_parts(pl.DataFrame(rows, ["user", "item", "quantity"], orient="row"))
    model, local = penchant.fit(parts, IMPLICIT, client=client), penchant.fit(parts, IMPLICIT)
    check_same(model, local)
    ours, theirs = (state_of(it).journal["returned"].cells for it in (model, local))
    for name in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


def test_the_sample_and_the_moments_are_the_local_ones(client, dated, write_parts):
    parts = write_parts(dated)
    local = LocalProblem(penchant.read(parts).pairs)
    with log.on_cluster(parts, client, None, None) as sharded:
        problem = ClusterProblem(sharded, {})
        found, expected = (it.sample(0.2, np.random.default_rng(1)) for it in (problem, local))
    assert problem.moments == pytest.approx(local.moments)
    for name in "indptr", "indices", "data", "weights":
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


def test_time_effects_cover_the_users_outside_the_sample(client, dated, write_parts, monkeypatch):
    monkeypatch.setattr(log, "SAMPLE", len(dated) // 2)
    parts, solver = write_parts(dated), penchant.Bayesian(epochs=12)
    found, expected = (
        state_of(penchant.fit(parts, solver, client=it, histories=False)).rating_model().drift
        for it in (client, None)
    )
    assert found.now == expected.now
    for ours, theirs in zip(found.sides, expected.sides, strict=True):
        np.testing.assert_allclose(ours.sums[..., -1], theirs.sums[..., -1], atol=0.05)
    assert np.corrcoef(found.levels_now[0], expected.levels_now[0])[0, 1] > 0.9


def test_scorers_cover_the_items_outside_the_sample(client, shop, write_parts, monkeypatch):
    monkeypatch.setattr(log, "SAMPLE", len(shop) // 2)
    monkeypatch.setattr("penchant.fitting.ranker._WORTH_KEEPING", -1)
    # Each of these items has one user, so a sample of the users lacks many of them.
    rare = shop.unique("user", keep="last").with_columns(
        item=1000 + pl.col("user"), event=pl.lit("purchase")
    )
    parts = write_parts(pl.concat([shop, rare]))
    options = {
        "item_attributes": pl.DataFrame({"item": [-1, 5], "title": "new"}),
        "histories": False,
    }
    found, expected = (
        {it.name: it for it in state_of(penchant.fit(parts, client=at, **options)).ranker.scorers}
        for at in (client, None)
    )
    np.testing.assert_allclose(
        found["trends"].values[:, :3], expected["trends"].values[:, :3], 1e-4
    )
    for name in "neighbours", "transitions":
        ours, theirs = (it[name].links[0].matrix for it in (found, expected))
        assert np.mean((ours.counts > 0) == (theirs.counts > 0)) > 0.97
        places, shared = ours.search(theirs.row_indices(), theirs.indices)
        assert np.corrcoef(ours.data[places[shared]], theirs.data[shared])[0, 1] > 0.8


def test_histories_that_would_not_fit_are_refused_before_a_sweep(client, parts, monkeypatch):
    sweeps = []
    for name, value in ("memory_size", lambda: 1000), ("ROWS", 1000):
        with monkeypatch.context() as patch:
            patch.setattr(limits, name, value)
            with pytest.raises(LimitError, match=r"histories=False \(--no-histories\)"):
                penchant.fit(parts, ALS, client=client, progress=lambda *step: sweeps.append(step))
    assert not sweeps


def test_factors_that_a_worker_could_not_hold_are_refused(client, parts, monkeypatch):
    small = {"workers": {"a": {"memory_limit": 1000}, "b": {"memory_limit": 0}}}
    monkeypatch.setattr(client, "scheduler_info", lambda n_workers: small)
    with pytest.raises(LimitError, match="Every worker needs"):
        penchant.fit(parts, ALS, client=client)


def test_a_model_without_histories_asks_for_one(client, parts, tmp_path):
    penchant.fit(parts, ALS, client=client, histories=False).save(tmp_path / "m.penchant")
    model, local = penchant.load(tmp_path / "m.penchant"), penchant.fit(parts, ALS)
    assert model.predict(1, "film 001") == pytest.approx(local.predict(1, "film 001"))
    with pytest.raises(SettingError, match="history="):
        model.recommend(1)
    assert len(model.recommend(1, history={"film 001": 5})) == 10


@pytest.mark.parametrize("solver", [penchant.SGD, penchant.CoordinateDescent])
def test_other_solvers_are_refused_before_anything_is_read(solver):
    with pytest.raises(SettingError, match=f"{solver.__name__} cannot run on a cluster"):
        penchant.fit("missing", solver(), client=object())


def test_a_bad_client_is_our_error(parts):
    with pytest.raises(SettingError, match="Dask Client"):
        penchant.fit(parts, client=8786)
    with pytest.raises(ClusterError, match="Cannot reach"):
        penchant.fit(parts, client="nonsense://127.0.0.1")


def test_another_version_on_the_workers_is_refused(client, parts, monkeypatch):
    monkeypatch.setattr("penchant.cluster.workers.__version__", "0.0.0")
    with pytest.raises(ClusterError, match=r"Install version 0\.0\.0"):
        penchant.fit(parts, ALS, client=client)


def test_the_workers_hold_nothing_after_a_fit_even_one_that_failed(client, parts):
    def interrupt(*step):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as traceback:
        penchant.fit(parts, ALS, client=client, progress=interrupt)
    deadline = time.monotonic() + 20
    while any(client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(client.has_what().values()), traceback


def test_a_killed_worker_costs_time_and_not_the_result(doomed, parts):
    before = set(doomed.nthreads())
    model = penchant.fit(parts, ALS, client=doomed, progress=killing(doomed, after=2))
    assert before - set(doomed.nthreads())
    check_same(model, penchant.fit(parts, ALS))


def test_a_fit_goes_on_when_every_worker_dies_and_restarts(doomed, parts):
    def kill_all(stage, done, total):
        if done == 2:
            for worker in doomed.run(os.getpid).values():
                os.kill(worker, signal.SIGKILL)

    before = set(doomed.nthreads())
    model = penchant.fit(parts, ALS, client=doomed, progress=kill_all)
    assert not before & set(doomed.nthreads())
    check_same(model, penchant.fit(parts, ALS))


def test_an_adaptive_cluster_grows_from_no_workers(empty, parts):
    empty.cluster.adapt(minimum=0, maximum=1, interval="100ms")
    check_same(penchant.fit(parts, ALS, client=empty), penchant.fit(parts, ALS))


def test_waiting_for_workers_ends_at_the_start_and_in_the_middle(empty, parts):
    impatient = {"distributed.scheduler.no-workers-timeout": "0.5s"}
    with dask.config.set(impatient), pytest.raises(ClusterError, match=r"no workers for 0\.5 s"):
        penchant.fit(parts, ALS, client=empty)

    def retire(*step):
        empty.cluster.scale(0)
        empty.sync(lambda: empty.cluster)  # waits until it has scaled

    empty.cluster.scale(1)
    empty.wait_for_workers(1, timeout=60)
    with dask.config.set(impatient), pytest.raises(ClusterError, match="no workers for"):
        penchant.fit(parts, ALS, client=empty, progress=retire)


@pytest.mark.parametrize("change", [pl.col("rating") + 1, pl.int_range(pl.len()).alias("user")])
def test_data_that_changed_before_it_was_read_again_is_an_error(doomed, table, write_parts, change):
    progress = killing(doomed, 1, lambda: write_parts(table.with_columns(change)))
    with pytest.raises(InputError, match="had changed"):
        penchant.fit(write_parts(table), ALS, client=doomed, progress=progress)
