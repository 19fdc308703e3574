import os
import re
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

import penchant
from penchant.server import schemas

HISTORY = {1: 5, 2: 1, 9: 4}


def entries(response, side="item"):
    assert response.status_code == 200, response.text
    return [(entry[side], entry["score"]) for entry in response.json()[f"{side}s"]]


def test_recommend_equals_the_library(client, films):
    response = client.get("/recommend?user=ann&n=5")
    assert entries(response) == films.recommend("ann", 5)
    first = response.json()["items"][0]
    assert [first["title"]] == films.titles_of([first["item"]])
    assert entries(client.get("/recommend")) == films.recommend()
    filters = {"only": list(range(1, 30)), "exclude": [4]}
    expected = films.recommend("ann", 2000, **filters)
    query = {"user": "ann", "n": 2000, **filters}
    assert entries(client.get("/recommend", params=query)) == expected
    assert entries(client.post("/recommend", json=query)) == expected
    assert entries(client.post("/recommend", json={"only": []})) == []


@pytest.mark.parametrize("user", [None, "ann"])
def test_a_posted_history_equals_the_library(client, films, user):
    def post(route, **query):
        return client.post(route, json={"user": user, "history": HISTORY} | query)

    assert entries(post("/recommend")) == films.recommend(user, history=HISTORY)
    titles = films.titles_of([1, 2])
    assert entries(post("/recommend", history=titles)) == films.recommend(user, history=[1, 2])
    assert entries(post("/explain", item=3)) == films.explain(user, 3, history=HISTORY)
    percent = post("/recommend", history={"1": 100, "2": 0}, history_scale=[0, 100])
    assert entries(percent) == films.recommend(user, history={1: 5, 2: 1})
    assert post("/recommend", history={"1": 100}).status_code == 422
    (row,) = post("/predict", item=3, level=0.5).json()["predictions"]
    assert row["prediction"] == films.predict(user, 3, history=HISTORY)
    assert (row["low"], row["high"]) == films.interval(user, 3, 0.5, history=HISTORY)


@pytest.mark.parametrize(("text", "value"), [("false", False), ("true", True), ("only", "only")])
def test_repeats_equal_the_library(client, films, text, value):
    expected = films.recommend("ann", repeats=value)
    assert entries(client.get(f"/recommend?user=ann&repeats={text}")) == expected
    assert entries(client.post("/recommend", json={"user": "ann", "repeats": value})) == expected


def test_many_users_get_their_lists_in_the_order_asked(client, films):
    users = ["ben", "nobody", "ann", 7, "ben"]
    seen = films.explain("ann", 3)[0].item
    for options in {}, {"only": [seen]}, {"only": []}, {"repeats": "only"}, {"exclude": [1, 999]}:
        answer = client.post("/recommend", json={"users": users, "n": 4, **options}).json()
        assert [entry["user"] for entry in answer["lists"]] == list(map(str, users))
        assert [entry["unknown_user"] for entry in answer["lists"]] == [0, 1, 0, 1, 0]
        for user, entry in zip(users, answer["lists"], strict=True):
            expected = films.recommend(user, 4, unknown="ignore", **options)
            assert [row["item"] for row in entry["items"]] == [item for item, _ in expected]
    assert answer["unknown_items"] == [999]
    assert len(client.get("/recommend?users=ann").json()["lists"]) == 1
    assert client.post("/recommend", json={"users": []}).json()["lists"] == []


def test_predict_marks_unknown_ids(client, films):
    users, items = ["ann", "ann", "nobody", "nobody"], [3, 999, 3, 999]
    rows = client.post("/predict", json={"user": users, "item": items}).json()["predictions"]
    assert [row["prediction"] for row in rows] == [*films.predict(users, items, unknown="ignore")]
    assert [row["unknown"] for row in rows] == [None, "item", "user", "both"]
    rows = client.get("/predict?user=ann&item=3&item=4&level=0.9").json()["predictions"]
    assert [row["item"] for row in rows] == [3, 4]
    assert [row["low"] for row in rows] == [*films.interval("ann", [3, 4])[0]]


def test_predict_takes_times_and_gives_probabilities(client, films):
    times = ["2025-03-01", "2025-06-01"]
    asked = {"user": "ann", "item": [3, 4], "time": times, "probabilities": True}
    answer = client.post("/predict", json=asked).json()
    assert answer["levels"] == films.levels.tolist()
    rows = [row["probabilities"] for row in answer["predictions"]]
    assert rows == films.probabilities("ann", [3, 4], time=times).tolist()
    (row,) = client.get("/predict?user=ann&item=3&time=1740000000").json()["predictions"]
    assert row["prediction"] == films.predict("ann", 3, time=1_740_000_000)
    assert "is not a time" in client.get("/predict?user=ann&item=3&time=soon").json()["detail"]


def test_lists_mark_unknown_ids(client, films):
    query = {"user": "nobody", "history": {"1": 5, "Nothing": 4}, "exclude": [2, 999]}
    response = client.post("/recommend", json=query)
    assert entries(response) == films.recommend(history={1: 5}, exclude=[2])
    assert response.json()["unknown_user"]
    assert response.json()["unknown_items"] == ["Nothing", 999]


def test_similar_and_explain_equal_the_library(client, films):
    assert entries(client.get("/similar?item=3&n=4")) == films.similar_items(3, 4)
    assert entries(client.get("/similar?user=ann"), "user") == films.similar_users("ann")
    response, reasons = client.get("/explain?user=ann&item=3"), films.explain("ann", 3)
    assert entries(response) == reasons
    assert [row["kind"] for row in response.json()["items"]] == [it.kind for it in reasons]
    assert response.json()["kinds"] == reasons.kinds


def test_ids_of_any_form_come_back_exact(start):
    users, big = ["a/b", "../c?d=#&", "Дарья 李", "007", "7", "a+b"], 2**53
    rows = [(user, big + at + step, 2) for at, user in enumerate(users) for step in (0, 1)]
    model = penchant.fit(penchant.read(rows, kind="counts"))
    with start(model) as (_, client, _):
        for user in users:
            expected = [(str(item), score) for item, score in model.recommend(user)]
            assert entries(client.get("/recommend", params={"user": user})) == expected
        for item in (big + 3, str(big + 3)):
            response = client.post("/recommend", json={"user": "a/b", "only": [item]})
            assert [item for item, _ in entries(response)] == [str(big + 3)]
        assert "only ranks" in client.get("/predict?user=7&item=1").json()["detail"]


@pytest.mark.parametrize(
    ("url", "body", "status", "cause"),
    [
        ("/recommend?n=0", None, 422, "n: Input should be greater"),
        ("/recommend?n=10001", None, 422, "10000"),
        ("/recommend?usr=ann", None, 422, "usr"),
        ("/recommend?user=ann&user=bob", None, 422, "user: Input should be"),
        ("/recommend?user=", None, 422, "missing"),
        ("/recommend?user=%ff", None, 400, "UTF-8"),
        pytest.param("/recommend?" + "only=1&" * 5000, None, 414, "Use POST", id="long query"),
        ("/recommend", "{", 422, "Invalid JSON"),
        pytest.param("/recommend", "[" * 10_000, 422, "Invalid JSON", id="deep"),
        ("/recommend?n=3", "{}", 422, "body only"),
        ("/recommend", '{"user": true}', 422, "user"),
        ("/recommend", '{"user": "\\ud800"}', 422, "Invalid JSON"),
        ("/recommend", '{"history": {"1": NaN}}', 422, "finite"),
        ("/recommend", '{"history": {"1": 1e30}}', 422, "scale"),
        pytest.param("/recommend", f'{{"history": {[1] * 10_001}}}', 422, "10000", id="history"),
        pytest.param("/recommend", " " * (schemas.BODY_BYTES + 1), 413, "4,000,000", id="body"),
        ("/recommend?user=ann&users=bob", None, 422, "does not go with"),
        pytest.param(
            "/recommend", f'{{"users": {[1] * 9999}, "n": 11}}', 422, "100,000", id="lists"
        ),
        pytest.param("/predict", f'{{"user": "{"x" * 2001}", "item": 1}}', 422, "2000", id="id"),
        ("/predict?item=3", None, 422, "Give a user"),
        ("/predict?user=ann&item=3&level=90", None, 422, "level"),
        ("/predict", '{"user": ["ann", "bob"], "item": [1, 2, 3]}', 422, "2 users and 3 items"),
        ("/similar", None, 422, "either"),
        ("/similar?item=999", None, 404, "not in the model"),
        ("/explain?item=3", None, 422, "give a user"),
        ("/explain?item=3&user=nobody", None, 404, "nobody"),
    ],
)
def test_a_bad_request_gets_its_cause(client, url, body, status, cause):
    response = client.request("GET" if body is None else "POST", url, content=body)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_a_body_of_unstated_length_has_the_same_limit(client):
    chunks = (b" " * 100_000 for _ in range(schemas.BODY_BYTES // 100_000 + 1))
    assert client.post("/recommend", content=chunks).status_code == 413


@pytest.mark.parametrize("head", [b"/ HTTP/1.1\r\nCookie: %b", b"/?%.70000b HTTP/1.1\r\n\r\n"])
def test_the_head_has_a_limit(client, head):
    with socket.create_connection((client.base_url.host, client.base_url.port), 60) as connection:
        with suppress(ConnectionError):
            connection.sendall(b"GET " + head % (b"x" * 1_000_000))
        assert re.match(rb"(?s)HTTP/1.1 400.*json.*are over 64,000 bytes", connection.recv(1000))


def test_the_page_lists_the_routes_and_loads_nothing(client):
    page = client.get("/docs").text
    assert all(path in page for path in client.get("/openapi.json").json()["paths"])
    assert not re.search("//|<script|<link|src=", page)


def test_schemathesis_finds_nothing(client, tmp_path):
    # No schema can say that two lists are of one length, or that a rating is on the model's scale.
    (tmp_path / "schemathesis.toml").write_text(
        '[checks.positive_data_acceptance]\nexpected-statuses = ["200", "404", "422"]\n'
        '[checks.negative_data_rejection]\nexpected-statuses = ["4xx"]\n'
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{client.base_url}/openapi.json"]
    done = subprocess.run(
        [*command, "--max-examples=20", "--seed=0", "--phases=coverage,fuzzing"],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "*"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, re.sub(r"(.{300}).+", r"\1", done.stdout + done.stderr)


def test_a_history_may_be_pairs_and_have_event_types(start):
    log = {"user": [1, 1, 2, 2], "item": ["a", "b"] * 2, "event": ["view", "buy", "buy", "view"]}
    model = penchant.fit(log, penchant.ImplicitALS(rank=2))
    with start(model) as (_, client, _):
        for history in ({"a": "view"}, [("a", "view"), ("b", "buy")], [("a", 2)]):
            response = client.post("/recommend", json={"history": history})
            assert entries(response) == model.recommend(history=history)
        assert "buy, view" in client.post("/recommend", json={"history": {"a": "poke"}}).text
        assert "POST" in client.get("/recommend?history=a").text
