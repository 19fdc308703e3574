"""HTTP connections: time-outs, limits on heads and connections, and handing one to another worker.

Uvicorn's httptools protocol has none of these. The subclass here relies on its parser callbacks,
which tests/server/test_protocol.py checks.
"""

import asyncio
import socket
from contextlib import suppress
from time import monotonic
from typing import Any

import httptools
from pydantic_core import to_json
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEAD_BYTES = 64_000
TIMEOUT_SECONDS = 10.0  # of silence
_SLOWEST_RATE = 10_000  # bytes a second, so that a trickle does not outlast the time-out
_TOO_LONG = f"The URL and headers are over {HEAD_BYTES:,} bytes."
_CLOSING_HEAD = b"connection: close\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


class Connections:
    """The open connections of one worker."""

    def __init__(self, limit: int) -> None:
        self.open: set[Protocol] = set()
        self.successor: socket.socket | None = None
        """Once the worker is being replaced, the Unix socket that takes its connections."""
        self._limit = limit

    def add(self, connection: "Protocol") -> None:
        """At the limit, the connection that is nearest to timing out makes room."""
        self.open.add(connection)
        if len(self.open) > self._limit:
            waiting = (other for other in self.open if other.waits_for_client)
            min(waiting, key=lambda other: other.expires).drop()

    async def expire(self) -> None:
        """Drop each connection whose client has kept it waiting too long. Runs until cancelled."""
        while True:
            await asyncio.sleep(TIMEOUT_SECONDS / 10)
            now = monotonic()
            for connection in list(self.open):
                if connection.expires < now and connection.waits_for_client:
                    connection.drop()


class Protocol(HttpToolsProtocol):
    """One connection."""

    def __init__(self, peers: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.parser = _Parser(self)
        self.expires = monotonic() + TIMEOUT_SECONDS
        self._peers = peers
        self._reading = False
        """Whether a request has begun, and has not all arrived."""
        self._unanswered = 0
        self._head: int | None = None
        """The bytes read so far of a head that has not ended."""

    @property
    def waits_for_client(self) -> bool:
        """False only while the server is working out a response."""
        return self._reading or not self._unanswered or self.transport.get_write_buffer_size() > 0

    def drop(self) -> None:
        """Close at once, with a 408 if a request is half read."""
        self._peers.open.discard(self)
        if self.transport.get_write_buffer_size() or self.transport.is_closing():
            self.transport.abort()
        elif self._reading and (self._head is not None or self._unanswered):
            self._refuse(b"408 Request Timeout", "The request arrived too slowly.")
        else:
            self.transport.close()

    def _refuse(self, status: bytes, detail: str) -> None:
        if not self.transport.is_closing():
            body = to_json({"detail": detail})
            self.transport.write(b"HTTP/1.1 %b\r\n%b%b" % (status, _CLOSING_HEAD % len(body), body))
            self.transport.close()

    def shutdown(self) -> None:
        """Uvicorn closes the connection after its last response, unless a successor takes it."""
        if self._peers.successor is None:
            super().shutdown()
        else:
            self._hand_over()

    def _hand_over(self) -> None:
        """Pass the socket on between two requests, so that the client sees no break."""
        successor, transport = self._peers.successor, self.transport
        if successor is None or self._reading or self._unanswered or transport.is_closing():
            return
        transport.pause_reading()
        if transport.get_write_buffer_size():
            self.loop.call_later(0.001, self._hand_over)
            return
        with suppress(OSError):  # the client then reconnects, as after any idle close
            socket.send_fds(successor, [b"."], [transport.get_extra_info("socket").fileno()])
        transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Asyncio's own loop leaves Nagle's algorithm on, which delays each response by 40 ms.
        with suppress(OSError):  # the client has already gone
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peers.add(self)
        if self._peers.successor is not None:
            self.loop.call_soon(self._hand_over)

    def connection_lost(self, exc: Exception | None) -> None:
        self._peers.open.discard(self)
        super().connection_lost(exc)

    def data_received(self, data: Any) -> None:
        self.expires = min(monotonic() + TIMEOUT_SECONDS, self.expires + len(data) / _SLOWEST_RATE)
        super().data_received(data)
        if self._head is not None:
            self._head += len(data) if self._head >= 0 else 1
            if self._head > HEAD_BYTES:
                self.send_400_response(_TOO_LONG)

    def send_400_response(self, msg: str) -> None:
        too_long = len(getattr(self, "url", "")) > HEAD_BYTES
        self._refuse(b"400 Bad Request", _TOO_LONG if too_long else msg)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._reading = True
        self._head = -1  # its first read may also hold the end of the request before

    def on_headers_complete(self) -> None:
        self._head = None
        if len(self.url) > HEAD_BYTES:
            raise httptools.HttpParserError
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            self._unanswered += 1

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()
            self._reading = False

    def on_response_complete(self) -> None:
        self._unanswered -= 1
        unsent = self.transport.get_write_buffer_size()
        self.expires = monotonic() + TIMEOUT_SECONDS + unsent / _SLOWEST_RATE
        super().on_response_complete()
        if self._peers.successor is not None:
            self._hand_over()

    def head_without_upgrade(self) -> bytes:
        """The head just read, as if the client had not offered another protocol."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            raise httptools.HttpParserError
        lines = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(lines))


class _Parser(httptools.HttpRequestParser):
    """Declines `Upgrade: h2c`, which Java and `curl --http2` send with ordinary requests.

    httptools stops at such a head, and would lose the body. A new parser reads the request again.
    """

    def __init__(self, protocol: Protocol) -> None:
        super().__init__(protocol)
        self._protocol = protocol

    def feed_data(self, data: Any) -> None:
        parser, protocol = self, self._protocol
        while True:
            try:
                return httptools.HttpRequestParser.feed_data(parser, data)
            except httptools.HttpParserUpgrade as upgrade:
                data = protocol.head_without_upgrade() + data[upgrade.args[0] :]
                parser = protocol.parser = _Parser(protocol)
