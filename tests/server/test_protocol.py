"""Clients that stall, stay silent or offer another protocol."""

import asyncio
import http.client
import json
import socket
import time
from contextlib import ExitStack, closing

import pytest
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from penchant.server.protocol import Connections, Protocol

POST = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\n"


def response(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply.status, json.loads(reply.read())


def test_uvicorn_still_has_the_methods_that_are_overridden():
    ours = {"waits_for_client", "drop", "head_without_upgrade"}
    overridden = {name for name in vars(Protocol) if not name.startswith("_")} - ours
    assert overridden - set(vars(HttpToolsProtocol)) == set()


@pytest.mark.parametrize(
    "rest",
    [
        b'Content-Length: 8\r\n\r\n{"n": 3}',
        b'Transfer-Encoding: chunked\r\n\r\n8\r\n{"n": 3}\r\n0\r\n\r\n',
    ],
)
def test_an_offer_of_http2_keeps_the_body_and_the_connection(strained, rest):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    with strained.connect() as connection:
        for cut in len(rest), rest.index(b"\r\n\r\n") + 4:
            connection.sendall(POST + offer + rest[:cut])
            strained.client.get("/health")
            connection.sendall(rest[cut:])
            status, answer = response(connection)
            assert (status, len(answer["items"])) == (200, 3)


def test_silent_and_stalled_clients_are_dropped(strained):
    with strained.connect() as silent, strained.connect() as head, strained.connect() as body:
        head.sendall(POST)
        body.sendall(POST + b"Content-Length: 100\r\n\r\n{")
        assert silent.recv(1) == b""
        for connection in head, body:
            assert response(connection) == (408, {"detail": "The request arrived too slowly."})


def test_a_trickle_does_not_put_off_the_time_out(strained):
    with strained.connect() as connection:
        connection.sendall(POST + b"Content-Length: 1000\r\n\r\n")

        def trickle():
            for _ in range(999):
                connection.sendall(b" ")
                time.sleep(0.1)

        with pytest.raises(ConnectionError):
            trickle()


def test_silent_connections_past_the_limit_make_room_for_a_request(strained):
    with ExitStack() as stack:
        for _ in range(10):
            for _ in range(20):
                stack.enter_context(strained.connect())
            with strained.connect() as connection:
                connection.sendall(POST + b"Content-Length: 2\r\n\r\n{}")
                assert response(connection)[0] == 200


def test_large_bodies_in_flight_are_bounded_and_small_ones_pass(strained):
    with strained.connect() as first, strained.connect() as second:
        for connection in first, second:
            connection.sendall(POST + b"Content-Length: 300000\r\n\r\n" + b" " * 200_000)
        assert strained.client.post("/recommend", json={"n": 1}).status_code == 200
        assert sorted(response(connection)[0] for connection in (first, second)) == [408, 503]
    assert strained.client.post("/recommend", content=b"{}" + b" " * 250_000).status_code == 200


def test_responses_are_sent_without_delay():
    async def option():
        config, state = uvicorn.Config(lambda *_: None, ws="none"), uvicorn.server.ServerState()
        protocol = Protocol(Connections(9), config=config, server_state=state, app_state={})
        with socket.create_server(("127.0.0.1", 0)) as listener:
            client = socket.create_connection(listener.getsockname())
            accepted = listener.accept()[0]
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_accepted_socket(lambda: protocol, accepted)
        with client, closing(transport):
            return accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)

    assert asyncio.run(option())
