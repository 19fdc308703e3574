import gc
import json
import os
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from penchant.cli import run
from penchant.errors import SettingError
from penchant.server.access import checked_address
from penchant.server.app import App
from penchant.server.reloader import Reloader

TOKEN = "a-token-of-sixteen-or-more"


@pytest.mark.parametrize("workers", ["1", "2"])
def test_swaps_drop_no_request_and_damage_keeps_the_old_model(start, films, workers):
    models = films, films.update(remove_items=[films.recommend("ann")[0].item])
    lists = [[item for item, _ in model.recommend("ann")] for model in models]
    done = threading.Event()
    with start(films, "--workers", workers) as server, ThreadPoolExecutor() as pool:

        def ask():
            return [row["item"] for row in server.client.get("/recommend?user=ann").json()["items"]]

        def keep_asking():
            while not done.is_set():
                assert ask() in lists

        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            for swap in (1, 2, 3):
                models[swap % 2].save(server.path)
                server.wait_for(version=swap + 1)
                assert ask() == lists[swap % 2]
            server.path.write_bytes(server.path.read_bytes()[:-1])
            server.wait_for(version=4, stale=True)
            server.path.unlink()
            assert ask() == lists[1]
            films.save(server.path)
            server.wait_for(version=5, stale=False)
            assert ask() == lists[0]
            models[1].save(other := server.path.with_name("other"))
            with server.path.open("wb", buffering=0) as copy:  # in place, as cp does
                copy.write(other.read_bytes()[:1000])
                server.wait_for(version=5, stale=True)
                assert ask() == lists[0]
                copy.write(other.read_bytes()[1000:])
            server.wait_for(version=6, stale=False)
            assert ask() == lists[1]
        finally:
            done.set()
        for asker in askers:
            asker.result()


def test_a_swap_frees_the_old_model(films, tmp_path, request):
    films.save(tmp_path / "m")
    reloader = Reloader(tmp_path / "m")
    gc.freeze()  # as a worker does, so that a reference cycle would keep the model
    request.addfinalizer(gc.unfreeze)
    old = weakref.ref(reloader.handlers._model)
    films.save(tmp_path / "m")
    reloader.refresh()
    assert (old(), reloader.version) == (None, 2)


def test_nothing_is_left_to_compile_once_ready(model, tmp_path):
    model.save(tmp_path / "m")
    script = """
import contextlib, gc, sys, numba, penchant
from penchant.server import handlers, schemas

def compiled():
    kernels = (each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher)
    return {(str(kernel), signature) for kernel in kernels for signature in kernel.signatures}

model = penchant.load(sys.argv[1])
ready, before, modules = handlers.Handlers(model), compiled(), set(sys.modules)
for size in (0, 1, 7, 40, 3000):
    items = (model.items.tolist() * 30)[:size]
    for user in (None, 5, "5", "nobody"):
        for history in (None, items, dict.fromkeys(items, 4.0)):
            who = {"user": user, "history": history}
            with contextlib.suppress(ValueError, LookupError):
                ready.recommend(schemas.RecommendBody(**who, n=size + 1, exclude=items))
                for rule in {"repeats": True}, {"repeats": "only"}, {"diversity": 0.2}:
                    ready.recommend(schemas.RecommendBody(**who, **rule))
                ready.recommend(schemas.RecommendBody(users=[user or 6] * (size // 10)))
                ready.explain(schemas.ExplainBody(**who, item=model.items[9]))
            with contextlib.suppress(penchant.PenchantError):
                ready.predict(schemas.PredictBody(**who, item=items, level=0.5))
assert "polars" not in sys.modules  # it could hang in the forked workers
assert compiled() == before, compiled() - before
assert set(sys.modules) == modules, set(sys.modules) - modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "m"], check=True)


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_finishes_a_request_in_flight(start, films, workers):
    body = b'{"user": "ann"}'
    head = f"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    with start(films, "--workers", workers) as (process, client, _):
        address = client.base_url.host, client.base_url.port
        with socket.create_connection(address, 60) as busy, busy.makefile("rb") as reply:
            with socket.create_connection(address, 60) as idle:
                busy.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
                assert b"100" in reply.readline()
                client.get("/health")
                process.terminate()
                assert idle.recv(1) == b""  # so the shutdown has begun
            busy.sendall(body)
            answer = json.loads(reply.read().rpartition(b"\r\n")[2])
        assert len(answer["items"]) == 10
        assert process.wait() == 0


def test_heavy_requests_do_not_hold_up_others(films, tmp_path, monkeypatch):
    films.save(tmp_path / "m")
    reloader, began, release = Reloader(tmp_path / "m"), threading.Event(), threading.Event()

    def stuck(*arguments, **options):
        began.set()
        release.wait(60)
        return []

    monkeypatch.setattr(type(films), "similar_items", stuck)
    with (
        TestClient(App(reloader), "http://localhost") as client,
        ThreadPoolExecutor(8) as pool,
    ):
        heavy = [pool.submit(client.get, "/similar?item=1&n=5000") for _ in range(8)]
        began.wait(60)
        try:
            assert client.get("/recommend?user=ann").status_code == 200
            assert client.post("/recommend", json={"history": [1]}).status_code == 200
            assert not any(request.done() for request in heavy)
        finally:
            release.set()


def test_with_no_token_only_local_names_are_answered(client):
    def status(host):
        return client.get("/recommend", headers={"Host": host}).status_code

    assert {status(host) for host in ("localhost:1", "LOCALHOST", "127.0.0.1", "[::1]:80")} == {200}
    others = "site.example", "localhost.example", "127.0.0.1.example:80", "localhost:1@a.example"
    assert {status(host) for host in others} == {403}


@pytest.mark.parametrize("source", ["file", "environment"])
def test_a_token_guards_all_but_health(start, films, tmp_path, source):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    if source == "file":
        starting = start(films, "--token-file", tmp_path / "token")
    else:
        starting = start(films, PENCHANT_TOKEN=TOKEN)
    with starting as (_, client, _):
        assert client.get("/health").status_code == 200
        for path in ("/recommend", "/similar?user=ann", "/openapi.json"):
            for given in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
                assert client.get(path, headers={"Authorization": given}).status_code == 401
            headers = {"Authorization": f"Bearer {TOKEN}", "Host": "site.example"}
            assert client.get(path, headers=headers).status_code == 200
        assert client.get("/openapi.json", headers=headers).json()["security"] == [{"token": []}]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_any_address_but_loopback_needs_a_token(host):
    with pytest.raises(SettingError, match="PENCHANT_TOKEN"):
        checked_address(host, None)
    for weak in ("", "short"):
        with pytest.raises(SettingError, match="16 or more"):
            checked_address(host, weak)
    assert str(checked_address(host, TOKEN)) == host


def test_a_busy_port_is_one_message(films, tmp_path):
    films.save(tmp_path / "m")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [sys.executable, "-m", "penchant", "serve", tmp_path / "m", "--port", port]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"Error: Cannot listen on port {port}")


def test_a_damaged_model_does_not_start(tmp_path, capsys):
    (tmp_path / "m").write_bytes(b"")
    assert run(["serve", os.fspath(tmp_path / "m"), "--port", "0"]) == 1
    assert "not a penchant model" in capsys.readouterr().err
