import os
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

    def wait_for(self, **health):
        deadline = time.monotonic() + 120
        while not health.items() <= self.client.get("/health").json().items():
            assert time.monotonic() < deadline
            time.sleep(0.02)


@contextmanager
def running(model, folder, *options, **environment):
    """A real server process, on a free port of loopback."""
    path = folder / "m.penchant"
    model.save(path)
    command = [sys.executable, "-m", "penchant", "serve", path, "--port", "0", *options]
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
        assert "Traceback" not in process.stderr.read()


@pytest.fixture(scope="session")
def films():
    return penchant.fit(EXAMPLES / "ratings.csv", item_attributes=EXAMPLES / "films.csv")


@pytest.fixture(scope="module")
def client(films, tmp_path_factory):
    """Of a server of `films`, which its tests leave as it is."""
    with running(films, tmp_path_factory.mktemp("server")) as server:
        yield server.client


@pytest.fixture
def start(tmp_path):
    return lambda model, *options, **environment: running(model, tmp_path, *options, **environment)
