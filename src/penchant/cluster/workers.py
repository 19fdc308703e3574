"""The connection to a Dask cluster, and which worker does what."""

import math
import pkgutil
import secrets
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from distributed import Client, Future, KilledWorker, get_worker
from distributed.comm.core import CommClosedError

from penchant import __version__
from penchant.cluster.buffers import Buffer, pack
from penchant.errors import LimitError, PenchantError, SettingError
from penchant.kernels import threads

_WAIT_FOR_WORKERS = 60  # seconds


class ClusterError(PenchantError, ConnectionError):
    """A cluster that cannot be reached, or that cannot run penchant."""


class Workers:
    """Runs tasks on a cluster.

    All that a task needs is in the task or comes from other tasks, and nothing is scattered. So
    the scheduler can remake whatever a dead worker held, and no code here has to try again.
    """

    def __init__(self, client: Any) -> None:
        self.client = client
        self._homes: list[str] = []
        self._kept: list[Future[Any]] = []
        known = client.scheduler_info(n_workers=-1)["workers"].values()
        self._memory = min((it["memory_limit"] or math.inf for it in known), default=math.inf)

    def addresses(self) -> list[str]:
        """The workers that are alive, or "" for whichever comes next if none is."""
        return sorted(self.client.nthreads()) or [""]

    def submit(self, function: Callable[..., Any], *arguments: Any, on: str = "") -> Future[Any]:
        """Start a task, on the given worker for as long as that lives."""
        key = f"penchant-{function.__name__.strip('_')}-{secrets.token_hex(16)}"
        place = {"workers": [on], "allow_other_workers": True} if on else {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future: Future[Any] = self.client.submit(run, function, *arguments, key=key, **place)
        return future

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
        """The results, or the error that a task raised."""
        return list(self.client.gather(list(futures)))

    def keep(self, future: Future[Any]) -> Future[Any]:
        """Have the workers hold a result until `release`."""
        self._kept.append(future)
        return future

    def release(self) -> None:
        """Let the workers drop what they kept, even if a traceback still refers to it."""
        while self._kept:
            self._kept.pop().release()  # type: ignore[no-untyped-call]

    def divide(self, size: int, most: int) -> int:
        """Choose the number of shards: equally many for each worker, of up to `most` in size."""
        alive = len(self.addresses())
        self._homes = [""] * alive * max(1, -(-size // (alive * most)))
        return len(self._homes)

    def homes(self) -> list[str]:
        """The worker of each shard. A shard moves only to even out a cluster that has changed."""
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
            _check_ready(client)
            workers = Workers(client)
            stack.callback(workers.release)
            yield workers
        except KilledWorker as error:
            raise LimitError(
                f"{error.allowed_failures + 1} workers died while running one task, most likely "
                "for lack of memory. Give each worker more, add workers, or lower the rank."
            ) from error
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


def _check_ready(client: Any) -> None:
    try:
        client.wait_for_workers(1, _WAIT_FOR_WORKERS)
    except TimeoutError:
        raise ClusterError(
            f"The scheduler has had no workers for {_WAIT_FOR_WORKERS} seconds. Start some with "
            f"`dask worker {client.scheduler.address}`."
        ) from None
    ask = pkgutil.resolve_name, "penchant:__version__"  # runs where penchant is missing, too
    versions = client.run(*ask, on_error="return")
    try:
        versions["the scheduler"] = client.run_on_scheduler(*ask)
    except ImportError as error:
        versions["the scheduler"] = error
    for machine, version in versions.items():
        if isinstance(version, str | ImportError) and version != __version__:
            found = f"penchant {version}" if isinstance(version, str) else "no penchant"
            raise ClusterError(
                f"There is {found} on {machine}. Install version {__version__}, as here, on the "
                "scheduler and on every worker."
            )
