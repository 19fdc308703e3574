"""What `workers` assumes of parts of Dask that are not its documented interface."""

import asyncio

import dask
import pytest
from distributed import KilledWorker, get_worker
from distributed.scheduler import NoWorkerError

from penchant.cluster import workers


def test_a_task_can_ask_for_its_workers_number_of_threads(client):
    assert client.submit(lambda: get_worker().state.nthreads).result() == 1


def test_the_client_runs_a_coroutine_on_its_own_loop(client):
    async def loop():
        return asyncio.get_running_loop()

    assert client.sync(loop) is client.loop.asyncio_loop


def test_the_scheduler_tells_every_workers_memory_limit(client):
    known = client.scheduler_info(n_workers=-1)["workers"]
    assert [it["memory_limit"] > 0 for it in known.values()] == [True, True]


def test_a_task_pinned_to_an_absent_worker_is_freed_by_the_plugin(empty):
    empty.register_plugin(workers._Unpin())
    future = empty.submit(int, key="penchant-test", workers=["gone"], allow_other_workers=True)

    async def restrictions(dask_scheduler):
        for _ in range(2000):
            task = dask_scheduler.tasks.get("penchant-test")
            if task is not None and task.state == "no-worker":
                return task.worker_restrictions
            await asyncio.sleep(0.01)
        return "Dask no longer has the task state 'no-worker'"

    assert not empty.run_on_scheduler(restrictions), future


def test_the_errors_that_are_reworded_have_their_fields():
    assert KilledWorker("task", None, 3).allowed_failures == 3
    assert NoWorkerError("task", 5.0).timeout == 5


def test_the_warning_that_is_silenced_has_its_wording(client):
    small = {"distributed.admin.large-graph-warning-threshold": 1}
    with dask.config.set(small), pytest.warns(UserWarning, match="^Sending large graph"):
        client.submit(len, b"large").result()
