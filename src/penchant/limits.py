"""The stated limits, and the checks that refuse a job past them before it starts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from penchant.errors import LimitError, SettingError

ROWS = 2_000_000_000  # positions and dense indices are 32-bit
IDS = 500_000_000
RANK = 2048
LIST_LENGTH = 1_000_000
THREADS = 1024
COLUMNS = 100_000
LINE_LENGTH = 16_000_000  # characters
UNPACKED_SIZE = 200_000_000_000  # bytes of text: the most rows, at a hundred bytes each


def whole(name: str, value: Any, low: int, high: int) -> int:
    """A whole number within its range, or an error that gives the range."""
    if type(value) is int and low <= value <= high:
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise SettingError(
            f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}."
        )
    return int(value)


def real(name: str, value: Any, low: float, high: float) -> float:
    """A number within its range, or an error that gives the range."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise SettingError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


def confidence_level(level: Any) -> float:
    """The level of an interval, or an error that gives its range."""
    return real("level", level, 1e-6, 1 - 1e-6)


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a value that is neither None nor one of the choices."""
    if value is not None and value not in choices:
        raise SettingError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_limit(what: str, actual: int, limit: int) -> None:
    """Refuse a size past its limit."""
    if actual > limit:
        raise LimitError(f"{what} is {actual:,}; the limit is {limit:,}.")


def check_memory(what: str, needed: float, remedy: str) -> None:
    """Refuse a job that needs more bytes than this machine or container has."""
    available = memory_size()
    if needed > available:
        raise LimitError(
            f"{what} needs about {needed / 1e9:,.1f} GB, and this machine has "
            f"{available / 1e9:,.1f} GB. {remedy}"
        )


@cache
def memory_size() -> float:
    """The bytes that this process may use: the machine's, or less in a container."""
    import psutil

    return float(min([psutil.virtual_memory().total, *_cgroup_limits(Path("/"))]))


def _cgroup_limits(root: Path) -> Iterator[int]:
    """The memory limits of this process's control group and its ancestors, which psutil omits."""
    with suppress(OSError):  # only Linux has them
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers == "" or "memory" in controllers.split(","):
                name = "memory.limit_in_bytes" if controllers else "memory.max"  # v1 or v2
                inner = Path(group.lstrip("/"))
                for folder in inner, *inner.parents:
                    with suppress(OSError, ValueError):  # not mounted here, or "max"
                        yield int(
                            (root / "sys/fs/cgroup" / controllers / folder / name).read_text()
                        )
