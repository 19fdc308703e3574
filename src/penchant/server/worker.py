"""One serving process: a Uvicorn server that can pass its connections to a successor."""

import asyncio
import gc
import signal
import socket
import sys
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, cast

import uvicorn
from starlette.types import ASGIApp

from penchant.server.protocol import Connections, Protocol

DRAINING_SECONDS = 30
RETIRE = b"retire"

_CONNECTIONS, _OTHER_FILES = 4000, 64
# The event loop waits this long for the GIL, several times a request, while a heavy query or a
# loading model holds it. Python's default is 5 ms.
_SWITCH_SECONDS = 2e-4


class Channels(NamedTuple):
    """A supervised worker's pipes to other processes."""

    control: Connection
    """Brings `RETIRE`, or closes when the supervisor stops."""
    inbox: socket.socket
    """Brings the open connections of the worker that this one replaces."""
    outbox: socket.socket
    """The other end of `inbox`, which the worker's own successor will read."""


class Worker(uvicorn.Server):
    """Answers on a listening socket until it gets SIGTERM, Ctrl-C or word from its supervisor."""

    def __init__(self, app: ASGIApp, channels: Channels | None = None) -> None:
        self._channels, self._connections = channels, Connections(_connection_limit())
        self._tasks: set[asyncio.Task[Any]] = set()  # the event loop holds tasks weakly
        config = uvicorn.Config(
            app,
            http=cast(Any, partial(Protocol, self._connections)),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=DRAINING_SECONDS,
        )
        super().__init__(config)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)  # so that a clean stop has the status 0
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()  # a full collection would stall every request, and unshare a parent's pages

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start accepting connections, and also those of a predecessor."""
        await super().startup(sockets)
        self._start(self._connections.expire())
        if channels := self._channels:
            loop = asyncio.get_running_loop()
            loop.add_reader(channels.inbox.fileno(), self._adopt, channels.inbox)
            loop.add_reader(channels.control.fileno(), self._on_control, channels)

    def _start(self, work: Any) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _adopt(self, inbox: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        given = {"config": self.config, "server_state": self.server_state, "app_state": {}}
        protocol = partial(Protocol, self._connections, **given)
        with suppress(BlockingIOError):  # a predecessor that has yet to retire took it
            for descriptor in socket.recv_fds(inbox, 1, 1)[1]:
                adopted = socket.socket(fileno=descriptor)
                self._start(loop.connect_accepted_socket(protocol, adopted))

    def _on_control(self, channels: Channels) -> None:
        for source in channels.control, channels.inbox:
            asyncio.get_running_loop().remove_reader(source.fileno())
        self.should_exit = True
        with suppress(EOFError):
            if channels.control.recv_bytes() == RETIRE:
                # Uvicorn would go on answering from the old model until its next tick.
                self._connections.successor = channels.outbox
                for server in self.servers:
                    server.close()
                for connection in list(self._connections.open):
                    connection.shutdown()


def _connection_limit() -> int:
    """Raise the limit on open files if allowed, and keep the connections below it."""
    if sys.platform == "win32":
        return 500  # its `select` takes 512 sockets
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = _CONNECTIONS + _OTHER_FILES
    files = files if hard == resource.RLIM_INFINITY else min(files, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, files), hard))
    return max(1, files - _OTHER_FILES)
