"""The server under wrk, beside a bare FastAPI app; and under model swaps and heavy requests."""

import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx

import penchant
from benchmarks.harness import Bench, Row

SECONDS, ROUNDS, SWAPS = 3, 3, 10

BARE = """
import sys, fastapi, uvicorn
app = fastapi.FastAPI()

@app.get("/recommend")
async def constant() -> dict[str, int]:
    return {"constant": 1}

uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[-1]), access_log=False, log_level="error")
"""

# Each request is for another user. They are made ahead, since wrk shares the server's cores.
SCRIPT = """
local users, requests, at = {%s}, {}, 0
init = function()
  for i, user in ipairs(users) do requests[i] = wrk.format(nil, "/recommend?n=10&user=" .. user) end
end
request = function() at = at %% #requests + 1; return requests[at] end
done = function(summary, latency)
  local e = summary.errors
  print(1e6 * summary.requests / summary.duration, latency:percentile(99) / 1000,
    e.connect + e.read + e.write + e.status + e.timeout)
end
"""


class Load(NamedTuple):
    rate: float
    p99: float
    failed: float

    def __str__(self) -> str:
        return f"{self.rate:,.0f} a second, p99 {self.p99:.1f} ms, {self.failed:.0f} failed"


def run(bench: Bench) -> Iterator[Row]:
    train, test = bench.frames("ml-1m")
    model = penchant.fit(train)
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "model"), Path(folder, "users.lua")
        model.save(path)
        script.write_text(SCRIPT % ",".join(map(json.dumps, model.users.tolist())))
        with (
            started("-m", "penchant", "serve", str(path), "--port") as (server, url),
            started("-c", BARE) as (_, bare_url),
        ):
            rounds = [[result(wrk(to, script)) for to in (url, bare_url)] for _ in range(ROUNDS)]
            ours, bare = (sorted(loads)[ROUNDS // 2] for loads in zip(*rounds, strict=True))
            yield Row("Top 10, ml-1m, 16 connections", str(ours))
            share = ours.rate / bare.rate
            yield Row("Beside a bare FastAPI app", f"{share:.0%}", str(bare))
            yield beside_heavy(url, script, model)
            yield from swaps(url, script, server.pid, path, (model.update(test), model))


def beside_heavy(url: str, script: Path, model: penchant.Model) -> Row:
    items = model.items.tolist()
    question = {"history": dict.fromkeys(items, 4), "item": (3 * items)[:10_000], "level": 0.9}
    body, load = json.dumps(question), wrk(url, script)
    with httpx.Client(trust_env=False) as client:
        while load.poll() is None:
            client.post(f"{url}/predict", content=body).raise_for_status()
    return Row("Top 10, while a client asks for 10,000 intervals at a time", str(result(load)))


def swaps(
    url: str, script: Path, pid: int, path: Path, models: tuple[penchant.Model, ...]
) -> Iterator[Row]:
    load, sizes = wrk(url, script, 600), []
    with httpx.Client(trust_env=False) as client:
        for swap in range(SWAPS):
            models[swap % 2].save(path)
            while client.get(f"{url}/health").json()["version"] < swap + 2:
                time.sleep(0.2)
            time.sleep(0.2)
            status = Path(f"/proc/{pid}/status").read_text()
            sizes.append(int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1e3)
    load.send_signal(2)  # wrk reports on Ctrl-C
    during = result(load)
    yield Row(f"Top 10 across {SWAPS} model swaps", str(during))
    shown = ", ".join(f"{size:.0f}" for size in sizes)
    yield Row("Memory after each swap", f"{shown} MB")


@contextmanager
def started(*arguments: str) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """A Python process that takes a port as its last argument, once it answers there."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([sys.executable, *arguments, str(port)]) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    httpx.get(f"{url}/recommend", trust_env=False).raise_for_status()
                    break
                time.sleep(0.2)
            yield process, url
        finally:
            process.terminate()


def wrk(url: str, script: Path, seconds: int = SECONDS) -> subprocess.Popen[bytes]:
    command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-s", str(script), url]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def result(load: subprocess.Popen[bytes]) -> Load:
    return Load(*map(float, load.communicate()[0].splitlines()[-1].split()))
