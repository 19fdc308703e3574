"""A progress bar on standard error, for fits long enough to need one."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from penchant.solvers.training import Progress

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
_BLANK = {"text/plain": ""}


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
        self._bar: Any = None
        self._cell_output: Any = None
        self._tasks: dict[str, Any] = {}

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self._bar is None:
            if time.monotonic() < self._due:
                return
            self._start()
        if stage not in self._tasks:
            self._tasks[stage] = self._bar.add_task(stage)
        self._bar.update(self._tasks[stage], completed=done, total=total)
        if self._cell_output is not None and time.monotonic() >= self._due:
            self._cell_output.update(self._bar.make_tasks_table(self._bar.tasks))
            self._due = time.monotonic() + _REDRAW_SECONDS

    def _start(self) -> None:
        from rich import console, progress

        stream = console.Console(stderr=True)
        self._bar = progress.Progress(
            console=stream, transient=stream.is_terminal, redirect_stdout=False
        )
        if stream.is_jupyter:  # Rich's live display needs ipywidgets there, so redraw an output
            display = import_module("IPython.display").display
            self._cell_output = display(_BLANK, raw=True, display_id=True)
            self._stack.callback(self._cell_output.update, _BLANK, raw=True)
        else:
            self._stack.enter_context(self._bar)
