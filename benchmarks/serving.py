"""The server under wrk, beside a bare FastAPI app; under swaps and heavy requests; its memory."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil

import penchant
from benchmarks.harness import Bench, Row, in_own_process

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
    with tempfile.TemporaryDirectory() as folder:
        yield from under_load(bench, Path(folder))
        yield shared_memory(Path(folder, "large"))


def under_load(bench: Bench, folder: Path) -> Iterator[Row]:
    train, test = bench.frames("ml-1m")
    model, path, script = penchant.fit(train), folder / "model", folder / "users.lua"
    model.save(path)
    script.write_text(SCRIPT % ",".join(map(json.dumps, model.users.tolist())))
    with ExitStack() as stack:
        url = stack.enter_context(serving(path))[1]
        peers = {"a bare FastAPI app": stack.enter_context(started("-c", BARE))[1]}
        if bench.earlier:
            rows, old = folder / "train.parquet", folder / "earlier"
            train.write_parquet(rows)
            code = f"import penchant; penchant.fit({str(rows)!r}).save({str(old)!r})"
            in_own_process(code, bench.earlier)
            peers["the earlier version"] = stack.enter_context(serving(old, source=bench.earlier))[
                1
            ]
        rounds = [[result(wrk(to, script)) for to in (url, *peers.values())] for _ in range(ROUNDS)]
        ours, *others = (sorted(loads)[ROUNDS // 2] for loads in zip(*rounds, strict=True))
        yield Row("Top 10, ml-1m, 16 connections", str(ours))
        for name, other in zip(peers, others, strict=True):
            yield Row(f"Beside {name}", f"{ours.rate / other.rate:.0%}", str(other))
        yield beside_heavy(url, script, model)
    models = model.update(test), model
    for workers in 1, 4:
        with serving(path, workers) as (server, url):
            yield from swaps(url, script, server.pid, path, models, f"`--workers {workers}`")


def shared_memory(path: Path, users: int = 1_500_000, items: int = 300_000) -> Row:
    """Four workers on a model of 1 GB, after each has answered every kind of request."""
    rng = np.random.default_rng(0)
    events = np.arange(3 * users) % users, rng.integers(items, size=3 * users)
    penchant.fit(events, penchant.ImplicitALS(rank=128, epochs=1)).save(path)
    with serving(path, 4) as (server, url):
        with httpx.Client(base_url=url, headers={"Connection": "close"}, trust_env=False) as client:
            for user, item in zip(*(ids[:: users // 10].tolist() for ids in events), strict=True):
                queries = f"recommend?user={user}&diversity=0.3", f"explain?user={user}&item={item}"
                for query in *queries, f"similar?user={user}", f"similar?item={item}":
                    client.get(query, timeout=60).raise_for_status()
        size, used = path.stat().st_size / 1e9, memory(server.pid) / 1e9
        return Row(f"Memory of all processes, 4 workers, a {size:.2f} GB model", f"{used:.2f} GB")


def memory(pid: int) -> int:
    """The proportional set size of a process and its children, which counts shared pages once."""
    parent, total = psutil.Process(pid), 0
    for process in parent, *parent.children():
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def beside_heavy(url: str, script: Path, model: penchant.Model) -> Row:
    items = model.items.tolist()
    question = {"history": dict.fromkeys(items, 4), "item": (3 * items)[:10_000], "level": 0.9}
    body, load = json.dumps(question), wrk(url, script)
    with httpx.Client(trust_env=False) as client:
        while load.poll() is None:
            client.post(f"{url}/predict", content=body).raise_for_status()
    return Row("Top 10, while a client asks for 10,000 intervals at a time", str(result(load)))


def swaps(
    url: str, script: Path, pid: int, path: Path, models: tuple[penchant.Model, ...], how: str
) -> Iterator[Row]:
    load, sizes = wrk(url, script, 600), []
    with httpx.Client(trust_env=False) as client:
        for swap in range(SWAPS):
            models[swap % 2].save(path)
            while client.get(f"{url}/health").json()["version"] < swap + 2:
                time.sleep(0.2)
            time.sleep(0.6)  # the old workers end
            sizes.append(memory(pid) / 1e6)
    load.send_signal(2)  # wrk reports on Ctrl-C
    during = result(load)
    yield Row(f"Top 10 across {SWAPS} model swaps, {how}", str(during))
    shown = ", ".join(f"{size:.0f}" for size in sizes)
    yield Row(f"Memory after each swap, {how}", f"{shown} MB")


def serving(path: Path, workers: int = 1, source: Path | None = None) -> Any:
    options = ["--workers", str(workers)] if workers > 1 else []
    return started("-m", "penchant", "serve", str(path), *options, "--port", source=source)


@contextmanager
def started(
    *arguments: str, source: Path | None = None
) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """A Python process that takes a port as its last argument, once it answers there."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    with subprocess.Popen([sys.executable, *arguments, str(port)], env=environment) as process:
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
