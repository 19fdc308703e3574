"""Several workers that share one model.

The supervisor loads and warms up the model, and then forks the workers. They share its memory,
including whatever the model builds on first use. For a new model it forks new workers, and the old
ones pass their open connections on to them.
"""

import logging
import multiprocessing
import signal
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from penchant.server.app import App
from penchant.server.reloader import POLL_SECONDS, Reloader
from penchant.server.worker import DRAINING_SECONDS, RETIRE, Channels, Worker

GENERATIONS = 3  # of workers alive at once, each with its model: one serves, the others drain

_log = logging.getLogger("penchant")


@dataclass
class _Child:
    process: BaseProcess
    control: Connection
    slot: int | None
    """Its place among the serving workers, or None once it is retired."""


class Supervisor:
    """Keeps `count` workers serving the newest model, until SIGTERM or Ctrl-C."""

    def __init__(self, app: App, reloader: Reloader, count: int) -> None:
        self._app, self._reloader = app, reloader
        self._socket_pairs = [socket.socketpair() for _ in range(count)]
        for inbox, outbox in self._socket_pairs:
            inbox.setblocking(False)
            outbox.settimeout(5)
        self._children: dict[int, _Child] = {}
        """By their row of the metrics."""
        self._stopping = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))

    def run(self, listener: socket.socket) -> None:
        """Serve, and at the end let the workers finish their requests."""
        try:
            while not self._stopping:
                self._reap()
                has_room = len(self._children) <= (GENERATIONS - 1) * len(self._socket_pairs)
                if has_room and self._reloader.refresh():
                    self._retire()
                self._fork_missing(listener)
                time.sleep(POLL_SECONDS)
        finally:
            listener.close()
            for child in self._children.values():
                child.control.close()
            deadline = time.monotonic() + DRAINING_SECONDS + 5
            for child in self._children.values():
                child.process.join(max(0, deadline - time.monotonic()))
                child.process.kill()

    def _reap(self) -> None:
        for row, child in list(self._children.items()):
            if (status := child.process.exitcode) is not None:
                if child.slot is not None:
                    _log.warning("A worker ended with status %d. Starting another.", status)
                child.control.close()
                del self._children[row]

    def _retire(self) -> None:
        for child in self._children.values():
            if child.slot is not None:
                child.slot = None
                with suppress(BrokenPipeError):  # it has just died
                    child.control.send_bytes(RETIRE)

    def _fork_missing(self, listener: socket.socket) -> None:
        filled = {child.slot for child in self._children.values()}
        for slot, pair in enumerate(self._socket_pairs):
            if slot not in filled:
                row = min(set(range(len(self._children) + 1)) - self._children.keys())
                theirs, ours = multiprocessing.Pipe(duplex=False)
                process = multiprocessing.get_context("fork").Process(
                    target=self._work, args=(listener, Channels(theirs, *pair), row)
                )
                self._children[row] = _Child(process, ours, slot)
                with theirs:
                    try:
                        process.start()
                    except OSError as error:  # no memory or processes to spare
                        _log.warning("Cannot start a worker yet: %s.", error.strerror)
                        self._children.pop(row).control.close()

    def _work(self, listener: socket.socket, channels: Channels, row: int) -> None:
        for child in self._children.values():
            child.control.close()  # so that a worker sees its pipe close when the supervisor ends
        self._app.metrics.use_row(row)
        Worker(self._app, channels).run([listener])
