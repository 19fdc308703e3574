"""Several workers behind one port."""

import http.client
import json
import time
from collections import Counter
from contextlib import ExitStack, closing

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def get(connection, path):
    connection.request("GET", path)
    return json.loads(connection.getresponse().read())


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return Counter({(s.name, *s.labels.values()): s.value for f in families for s in f.samples})


@pytest.fixture
def server(start, films):
    with start(films, "--workers", "3") as server:
        until(lambda: len(psutil.Process(server.process.pid).children()) == 3)
        yield server


def test_open_connections_and_the_metrics_outlive_a_swap(server, films):
    url, first = server.client.base_url, psutil.Process(server.process.pid).children()
    with ExitStack() as stack:
        opened = (http.client.HTTPConnection(url.host, url.port, timeout=60) for _ in range(20))
        connections = [stack.enter_context(closing(connection)) for connection in opened]
        best = [get(connection, "/recommend?user=ann")["items"][0] for connection in connections]
        sockets = [connection.sock for connection in connections]
        films.update(remove_items=[best[0]["item"]]).save(server.path)
        while any(worker.is_running() for worker in first):
            for connection in connections:
                get(connection, "/health")
        for connection in connections:
            assert get(connection, "/recommend?user=ann")["items"][0]["item"] != best[0]["item"]
        assert [connection.sock for connection in connections] == sockets
    server.client.get("/recommend?n=0")
    server.client.get("/no/such/path")
    found = samples(server.client)
    assert found["penchant_requests_total", "/recommend", "200"] == 40
    assert found["penchant_requests_total", "/recommend", "422"] == 1
    assert found["penchant_requests_total", "other", "404"] == 1
    assert found["penchant_request_duration_seconds_bucket", "/recommend", "+Inf"] == 41
    assert found["penchant_request_duration_seconds_sum", "/recommend"] > 0
    assert 0 < found["penchant_model_age_seconds",] <= time.time() - server.path.stat().st_mtime + 1
    assert found["penchant_model_version",] == 2


def test_a_dead_worker_is_replaced_and_none_outlives_the_supervisor(server):
    supervisor = psutil.Process(server.process.pid)
    first = supervisor.children()
    for worker in first:
        worker.kill()
    until(lambda: len(set(supervisor.children()) - set(first)) == 3)
    assert server.client.get("/recommend?users=ann").status_code == 200
    supervisor.kill()
    server.process.communicate(timeout=60)  # the workers hold its standard error until they end
