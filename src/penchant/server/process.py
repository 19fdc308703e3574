"""The server's process: its socket, its settings for latency, and its signals."""

import gc
import logging
import os
import signal
import socket
import sys
from typing import Any

import uvicorn
from threadpoolctl import threadpool_limits
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from penchant.errors import SettingError
from penchant.io.output import PathLike
from penchant.limits import whole
from penchant.server.access import checked_address
from penchant.server.app import make_app
from penchant.server.reloader import Reloader

_HEAD_BYTES = 64_000
_TOO_LONG = f"The URL and headers are over {_HEAD_BYTES:,} bytes."
_DRAINING_SECONDS = 30
# The event loop waits this long for the GIL, several times a request, while a heavy query or a
# loading model holds it. Python's default is 5 ms.
_SWITCH_SECONDS = 2e-4


def serve(
    path: PathLike, host: str = "127.0.0.1", port: int = 8000, token: str | None = None
) -> None:
    """Serve a model file until SIGTERM or Ctrl-C. It takes over the process that calls it."""
    address, port = checked_address(host, token), whole("port", port, 0, 65535)
    with threadpool_limits(1, "blas"):  # its idle threads would spin on our cores
        reloader = Reloader(path)
        config = uvicorn.Config(
            make_app(reloader, token),
            http=_Protocol,
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_DRAINING_SECONDS,
        )
        server = uvicorn.Server(config)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)  # so that a clean stop has the status 0
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()  # a full collection of Numba's objects would stall every request
        with _listener(str(address), port) as listener, reloader.polling():
            name = f"[{address}]" if address.version == 6 else address
            url = f"http://{name}:{listener.getsockname()[1]}"
            logging.getLogger("penchant").info("Serving %s at %s", path, url)
            server.run([listener])


def _listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise SettingError(
            f"Cannot listen on port {port} of {host}: {os.strerror(error.errno or 0)}. Give "
            "another with --port or --host."
        ) from None


class _Protocol(HttpToolsProtocol):
    """Uvicorn's fast parser sets no limit of its own on a request's line and headers."""

    _head: int | None = None
    """The bytes read so far of a head that has not ended."""

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head = -1  # its first read may also hold the end of the request before

    def on_headers_complete(self) -> None:
        self._head = None
        super().on_headers_complete()

    def data_received(self, data: Any) -> None:
        super().data_received(data)
        if self._head is not None:
            self._head += len(data) if self._head >= 0 else 1
            if self._head > _HEAD_BYTES:
                self.send_400_response(_TOO_LONG)

    def send_400_response(self, msg: str) -> None:
        super().send_400_response(_TOO_LONG if len(getattr(self, "url", "")) > _HEAD_BYTES else msg)
