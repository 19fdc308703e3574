"""The entry point of the command line: logging, errors, signals and the exit status."""

import gc
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from typing import NoReturn

from cyclopts import CycloptsError

from penchant.cli.app import app
from penchant.cli.query_options import with_repeats_value
from penchant.cli.terminal import note
from penchant.errors import PenchantError, PenchantWarning

_FAILED, _MISUSED = 1, 2
_SIGNALLED, _SIGPIPE = 128, 13
_UNWINDING_SECONDS = 1.0


def main() -> NoReturn:
    """Run the process's command line, and exit."""
    if isinstance(sys.stdout, TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"  # a pipe gets what a file would
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _stop)
    gc.set_threshold(50_000)  # collecting during the imports, and at exit, costs 0.2 s
    status = run(sys.argv[1:])
    gc.freeze()
    if status:  # discard buffered output, since flushing it to a closed pipe would fail at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and give its exit status."""
    if "" in arguments:
        return _fail("An argument is empty. Is a shell variable unset?", _MISUSED)
    try:
        with _notes():
            app(with_repeats_value(arguments))
        sys.stdout.flush()
    except CycloptsError as error:
        command = " ".join(["penchant", *(error.command_chain or ())])
        return _fail(f"{' '.join(str(error).split())} See `{command} --help`.", _MISUSED)
    except BrokenPipeError:
        return _SIGNALLED + _SIGPIPE
    except KeyboardInterrupt:
        return _SIGNALLED + signal.SIGINT
    except (PenchantError, OSError) as error:
        return _fail(" ".join([str(error), *getattr(error, "__notes__", ())]))
    except MemoryError:
        return _fail("This job ran out of memory. Try a smaller one, or a larger machine.")
    return 0


def _fail(message: str, status: int = _FAILED) -> int:
    with suppress(OSError):
        note(f"Error: {message}")
    return status


def _stop(number: int, frame: object) -> NoReturn:
    """Raise SystemExit so that partial files are removed; exit hard if a compilation delays it."""
    deadline = threading.Timer(_UNWINDING_SECONDS, os._exit, [_SIGNALLED + number])
    deadline.daemon = True
    deadline.start()
    sys.unraisablehook = lambda unraisable: None  # the exit may be raised in a callback of LLVM's
    raise SystemExit(_SIGNALLED + number)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def _notes() -> Iterator[None]:
    """Show the library's log and its warnings as plain notes."""
    logger, handler = logging.getLogger("penchant"), _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings(action="default", category=PenchantWarning):
            warnings.showwarning = lambda message, *place: note(f"Warning: {message}")
            yield
    finally:
        logger.removeHandler(handler)
