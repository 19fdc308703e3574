import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest

import penchant

EXAMPLES = Path(__file__).parents[2] / "examples"


class Server(NamedTuple):
    process: subprocess.Popen
    client: httpx.Client
    path: Path

    def connect(self):
        return socket.create_connection((self.client.base_url.host, self.client.base_url.port), 60)

    def wait_for(self, **health):
        deadline = time.monotonic() + 120
        while not health.items() <= self.client.get("/health").json().items():
            assert time.monotonic() < deadline
            time.sleep(0.02)


@contextmanager
def running(model, folder, *options, prelude="", **environment):
    """A real server process, on a free port of loopback. It runs the code in `prelude` first."""
    path = folder / "m.penchant"
    model.save(path)
    script = f"{prelude}\nfrom penchant.cli import main\nmain()"
    command = [sys.executable, "-c", script, "serve", path, "--port", "0", *options]
    inherited = {name: value for name, value in os.environ.items() if name != "PENCHANT_TOKEN"}
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=inherited | environment
    ) as process:
        try:
            url = next(line for line in process.stderr if line.startswith("Serving")).split()[-1]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield Server(process, client, path)
        finally:
            process.terminate()
        assert process.stderr.closed or "Traceback" not in process.stderr.read()


@pytest.fixture(scope="session")
def films():
    return penchant.fit(EXAMPLES / "ratings.csv", item_attributes=EXAMPLES / "films.csv")


@pytest.fixture(scope="module")
def client(films, tmp_path_factory):
    """Of a server of `films`, which its tests leave as it is."""
    with running(films, tmp_path_factory.mktemp("server")) as server:
        yield server.client


@pytest.fixture(scope="module", params=["uvloop", "asyncio"])
def strained(request, films, tmp_path_factory):
    """A server with a short time-out and few file descriptors, on each event loop."""
    prelude = f"""
import resource, sys
{'sys.modules["uvloop"] = None' if request.param == "asyncio" else ""}
from penchant.server import parsing, protocol
protocol.TIMEOUT_SECONDS, parsing._BYTES_IN_FLIGHT = 2, 300_000
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
"""
    with running(films, tmp_path_factory.mktemp("server"), prelude=prelude) as server:
        server.client.headers["Connection"] = "close"  # or it might time out just as it is used
        yield server


@pytest.fixture
def start(tmp_path):
    return lambda model, *options, **environment: running(model, tmp_path, *options, **environment)
