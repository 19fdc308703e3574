"""One pool of threads for the serial kernels.

Numba's `parallel=True` aborts the process under concurrent calls or after a fork; this does not.
Work is cut by its size alone, never by the number of threads, so results do not depend on it.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

from penchant import limits
from penchant.kernels.arrays import Offsets

Task = TypeVar("Task")
Result = TypeVar("Result")

# A chunk's cost is counted in multiply-adds, of which a core does about 1e11 a second. The smallest
# is worth waking a thread for, and the largest lets Ctrl-C through well within a tenth of a second.
_SMALLEST_CHUNK = 1.5e7
_LARGEST_CHUNK = 3e9

_wanted: ContextVar[int | None] = ContextVar("threads", default=None)


def count() -> int:
    """The number of threads that work started here runs on."""
    return _wanted.get() or _usable_cores()


@cache
def _usable_cores() -> int:
    """The cores that this process's affinity and its container's CPU quota allow."""
    import joblib  # takes 70 ms, which a single list need not wait for

    return int(joblib.cpu_count())


@contextmanager
def using(threads: int | None) -> Iterator[None]:
    """Run the block's kernels on this many threads; None leaves the number as it is."""
    token = _wanted.set(threads or _wanted.get())
    try:
        with _serial_blas():
            yield
    finally:
        _wanted.reset(token)


def each(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Apply a function to every task, on the pool and the calling thread. Results keep order."""
    if len(tasks) <= 1 or count() == 1:
        return [function(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting = deque(enumerate(tasks))

    def work() -> None:
        try:
            while True:
                try:
                    position, task = waiting.popleft()
                except IndexError:
                    return
                results[position] = function(task)
        finally:
            waiting.clear()  # an error or Ctrl-C in one thread stops the others

    helpers = [_pool().submit(work) for _ in range(min(count(), len(tasks)) - 1)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


def ranges(length: int, cost: float) -> list[slice]:
    """Cut `length` elements of equal cost into chunks."""
    step = max(1, -(-length // _chunks(length * cost)))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def row_ranges(indptr: Offsets, cell_cost: float, row_cost: float) -> list[slice]:
    """Cut the rows of a sparse matrix into chunks of about equal cost."""
    spent = (indptr - indptr[0]) * float(cell_cost) + np.arange(len(indptr)) * float(row_cost)
    marks = np.linspace(0, spent[-1], _chunks(spent[-1]) + 1)[1:-1]
    cuts = np.unique([0, *np.searchsorted(spent, marks), len(indptr) - 1])
    return [slice(start, stop) for start, stop in pairwise(cuts.tolist())]


def _chunks(cost: float) -> int:
    """An even count, growing as the cost's square root: that balances overhead and idle tails."""
    if cost < 2 * _SMALLEST_CHUNK:
        return 1
    return 2 * int(max((cost / _SMALLEST_CHUNK) ** 0.5, cost / _LARGEST_CHUNK / 2))


@cache
def _pool() -> ThreadPoolExecutor:
    # MKL, and any BLAS built on OpenMP, must be limited in each thread.
    limit = _serial_blas().libraries.select(internal_api="mkl", threading_layer="openmp").limit
    return ThreadPoolExecutor(limits.THREADS, "penchant", initializer=lambda: limit(limits=1))


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside.

    Its idle threads would spin on our cores, and its sums depend on their number.
    """

    def __init__(self) -> None:
        self.libraries = ThreadpoolController().select(user_api="blas")
        self._lock = threading.Lock()
        self._callers = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._callers == 0:
                with _any_thread():
                    self._limit = self.libraries.limit(limits=1)
            self._callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                with _any_thread():
                    self._limit.restore_original_limits()


@contextmanager
def _any_thread() -> Iterator[None]:
    """threadpoolctl silently ignores every thread but the first that set OpenBLAS's limit."""
    OpenBLASController.clear_controlling_thread(force=True)
    yield
    OpenBLASController.clear_controlling_thread(force=True)


_serial_blas = cache(_SerialBlas)

if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    for _cached in _pool, _serial_blas, _usable_cores:
        os.register_at_fork(after_in_child=_cached.cache_clear)
