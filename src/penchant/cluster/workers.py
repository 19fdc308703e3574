"""The connection to a Dask cluster, and which worker does what."""

import asyncio
import math
import pkgutil
import secrets
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from weakref import WeakSet

import dask.config
import numpy as np
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, SchedulerPlugin, get_worker
from distributed.comm.core import CommClosedError
from distributed.scheduler import NoWorkerError

from penchant import __version__
from penchant.cluster.buffers import Buffer, pack
from penchant.errors import LimitError, PenchantError, SettingError
from penchant.kernels import threads

_WAIT_FOR_WORKERS = 60  # seconds, unless this setting of Dask's is made:
_WAIT_SETTING = "distributed.scheduler.no-workers-timeout"
_ASK_VERSION = pkgutil.resolve_name, "penchant:__version__"  # runs where penchant is missing, too


class ClusterError(PenchantError, ConnectionError):
    """A cluster that cannot be reached, or that cannot run penchant."""


class Workers:
    """Runs tasks on a cluster.

    Every input of a task is in the task or is another task's result, and none is scattered. The
    scheduler can therefore recompute whatever a dead worker held, so no code here retries.
    """

    def __init__(self, client: Any) -> None:
        self.client = client
        self._homes: list[str] = []
        self._kept: list[Future[Any]] = []
        self._submitted = WeakSet[Future[Any]]()
        _check_versions({"the scheduler": _scheduler_version(client)})
        client.register_plugin(_Unpin())
        # An adaptive cluster starts a worker only for a task, and keeps it while it holds a result.
        self.result(self.keep(client.submit(secrets.token_hex, pure=False)))
        _check_versions(client.run(*_ASK_VERSION, on_error="return"))
        known = client.scheduler_info(n_workers=-1)["workers"].values()
        self._memory = min((it["memory_limit"] or math.inf for it in known), default=math.inf)

    def addresses(self) -> list[str]:
        """The addresses of the live workers. With none alive it is [""], meaning any worker."""
        return sorted(self.client.nthreads()) or [""]

    def submit(self, function: Callable[..., Any], *arguments: Any, on: str = "") -> Future[Any]:
        """Start a task, on the given worker for as long as that lives."""
        key = f"penchant-{function.__name__.strip('_')}-{secrets.token_hex(16)}"
        place = {"workers": [on], "allow_other_workers": True} if on else {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future: Future[Any] = self.client.submit(run, function, *arguments, key=key, **place)
        return self.tracked([future])[0]

    def tracked(self, futures: list[Future[Any]]) -> list[Future[Any]]:
        """The same futures, whose results the workers will drop at `release` at the latest."""
        self._submitted.update(futures)
        return futures

    def share(self, value: Any) -> list[Future[Buffer]]:
        """Send a large value once, a piece to each worker, so that no one link has to serve all."""
        addresses = self.addresses()
        pieces = pack(value, len(addresses))
        needed = 2 * sum(map(sys.getsizeof, pieces))  # the buffers, and the value made from them
        if needed > self._memory:
            raise LimitError(
                f"Every worker needs {needed / 1e9:,.1f} GB for the factors, and one has "
                f"{self._memory / 1e9:,.1f} GB. Use fewer and larger workers, or lower the rank."
            )
        return [self.submit(hold, it, on=home) for it, home in zip(pieces, addresses, strict=False)]

    def gather(self, futures: Sequence[Future[Any]]) -> list[Any]:
        """The results, or the error that a task raised. It ends if the workers stay away."""
        return list(self.client.sync(_gather, self.client, list(futures)))

    def map(
        self, function: Callable[..., Any], futures: Sequence[Future[Any]], *arguments: Any
    ) -> list[Any]:
        """The results of a function of each future's value, run where that value is."""
        return self.gather([self.submit(function, future, *arguments) for future in futures])

    def result(self, future: Future[Any]) -> Any:
        """As `gather`, for one task."""
        return self.gather([future])[0]

    def keep(self, future: Future[Any]) -> Future[Any]:
        """Have the workers hold a result until `release`."""
        self._kept.append(future)
        return future

    def release(self) -> None:
        """Let the workers drop every result, even if a traceback still refers to it."""
        self._kept += self._submitted
        while self._kept:
            self._kept.pop().release()  # type: ignore[no-untyped-call]

    def divide(self, size: int, most: int) -> int:
        """Choose the number of shards: equally many for each worker, of up to `most` in size."""
        alive = len(self.addresses())
        self._homes = [""] * alive * max(1, -(-size // (alive * most)))
        return len(self._homes)

    def homes(self) -> list[str]:
        """Each shard's worker. Shards move only to rebalance after workers join or leave."""
        alive, homes = self.addresses(), list(self._homes)
        room, load = -(-len(homes) // len(alive)), Counter[str]()
        moving = []
        for shard, home in enumerate(homes):
            if home in alive and load[home] < room:
                load[home] += 1
            else:
                moving.append(shard)
        for shard in moving:
            homes[shard] = min(alive, key=load.__getitem__)
            load[homes[shard]] += 1
        self._homes = homes
        return homes


class _Unpin(SchedulerPlugin):
    """Frees a task from its worker's address when there is no worker to run it.

    The scheduler offers a waiting task only to a worker at that address, even if others are
    allowed, and a worker that restarts has a new one.
    """

    name = "penchant-unpin"
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        self.scheduler = scheduler

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if finish == "no-worker" and str(key).startswith("penchant-"):
            self.scheduler.set_restrictions({key: []})


async def _gather(client: Any, futures: list[Future[Any]]) -> Any:
    errors = []

    async def watch() -> None:
        errors.append(await _until_no_workers(client))
        await client.cancel(futures, asynchronous=True)

    watching = asyncio.ensure_future(watch())
    try:
        return await client.gather(futures, asynchronous=True)
    except CancelledError:
        if errors:
            raise errors[0] from None
        raise
    finally:
        watching.cancel()


async def _until_no_workers(client: Any) -> ClusterError:
    """Return once the cluster has been without workers, or out of reach, for too long."""
    patience = parse_timedelta(dask.config.get(_WAIT_SETTING, None) or _WAIT_FOR_WORKERS)
    last_seen = time.monotonic()
    while time.monotonic() - last_seen < patience:
        await asyncio.sleep(min(1, patience / 4))
        with suppress(OSError):
            if await asyncio.wait_for(client.nthreads(asynchronous=True), patience):
                last_seen = time.monotonic()
    return _no_workers(client, patience)


def _no_workers(client: Any, seconds: float) -> ClusterError:
    return ClusterError(
        f"The scheduler has had no workers for {seconds:g} seconds. Start some with `dask worker "
        f"{client.scheduler.address}`, or wait longer with the Dask setting {_WAIT_SETTING}."
    )


def run(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function with as many threads as its worker was given."""
    with threads.using(get_worker().state.nthreads), np.errstate(all="ignore"):
        return function(*arguments)


def hold(value: Any) -> Any:
    """A task whose result is its argument, for other tasks to share."""
    return value


@contextmanager
def connected(client: Any) -> Iterator[Workers]:
    """The workers of a Dask client, which stays open, or of the scheduler at an address."""
    with ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(_connect(client))
        if not isinstance(client, Client) or client.asynchronous or client.status != "running":
            raise SettingError(
                "client must be an open, blocking Dask Client, or a scheduler's address such as "
                f"'tcp://10.0.0.1:8786', not {client!r}."
            )
        try:
            workers = Workers(client)
            stack.callback(workers.release)
            yield workers
        except KilledWorker as error:
            raise LimitError(
                f"{error.allowed_failures + 1} workers died while running one task, most likely "
                "for lack of memory. Give each worker more, add workers, or lower the rank."
            ) from error
        except NoWorkerError as error:
            raise _no_workers(client, error.timeout) from None
        except (CancelledError, CommClosedError) as error:
            raise ClusterError(
                "The scheduler was stopped or restarted, and the work on it was lost. Run it again."
            ) from error


def _connect(address: str) -> Any:
    try:
        return Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"Cannot reach a Dask scheduler at {address!r}: {error}. Give the address that "
            "`dask scheduler` printed, such as tcp://10.0.0.1:8786."
        ) from error


def _scheduler_version(client: Any) -> Any:
    try:
        return client.run_on_scheduler(*_ASK_VERSION)
    except ImportError as error:
        return error


def _check_versions(versions: dict[str, Any]) -> None:
    for machine, version in versions.items():
        if isinstance(version, str | ImportError) and version != __version__:
            found = f"penchant {version}" if isinstance(version, str) else "no penchant"
            raise ClusterError(
                f"There is {found} on {machine}. Install version {__version__}, as here, on the "
                "scheduler and on every worker."
            )
