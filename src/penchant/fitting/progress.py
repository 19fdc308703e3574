"""A progress bar on standard error, for fits long enough to need one."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from penchant.solvers.training import Progress

_QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(wanted: bool | Progress | None) -> Iterator[Progress | None]:
    """True shows a bar, and None one on a terminal after a second. A function is passed through."""
    if callable(wanted):
        yield wanted
    elif wanted or (wanted is None and _is_interactive()):
        with ExitStack() as stack:
            yield _Bar(stack, time.monotonic() + (0 if wanted else _QUIET_SECONDS))
    else:
        yield None


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _Bar:
    def __init__(self, stack: ExitStack, due: float) -> None:
        self._stack, self._due = stack, due
        self._display: Any = None
        self._tasks: dict[str, Any] = {}

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self._display is None:
            if time.monotonic() < self._due:
                return
            from rich import console, progress

            stream = console.Console(stderr=True)
            bar = progress.Progress(
                console=stream, transient=stream.is_terminal, redirect_stdout=False
            )
            self._display = self._stack.enter_context(bar)
        if stage not in self._tasks:
            self._tasks[stage] = self._display.add_task(stage)
        self._display.update(self._tasks[stage], completed=done, total=total)
