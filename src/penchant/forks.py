"""The guard against Polars' deadlock in a forked process.

A child inherits Polars' thread pools without their threads, so any parallel operation in it waits
for ever. All tables come in through `open_source` and go out through `write_table`, which both
call `check_polars`. Other code calls it too, or uses only operations that need no pool.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from penchant.errors import ForkError

_POOL_THREAD = re.compile(r"polars-\d|async-executor|tokio")

_forking_with_pools = _inherited_pools = False


def polars_hangs() -> bool:
    """Whether a parallel operation of Polars would hang in this process."""
    return _inherited_pools


def check_polars() -> None:
    """Refuse to go on in a process where Polars would hang."""
    if _inherited_pools:
        raise ForkError(
            "This call needs Polars, which would hang here: this process was forked after Polars "
            "had started its threads. Start workers with the 'spawn' method, as in "
            "multiprocessing.get_context('spawn'), or fork before reading any data. Fitting on "
            "arrays, and a model's predictions and lists, work in a forked process."
        )


def _has_pools() -> bool:
    """Polars starts its pools on first use. Only Linux can tell whether it has done so."""
    if "polars" not in sys.modules or sys.platform != "linux":
        return "polars" in sys.modules
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has just ended
            if _POOL_THREAD.match(name.read_text(errors="replace")):
                return True
    return False


def _before_fork() -> None:
    global _forking_with_pools
    _forking_with_pools = _inherited_pools or _has_pools()


def _in_child() -> None:
    global _inherited_pools
    _inherited_pools = _forking_with_pools


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
