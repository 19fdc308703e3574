import pytest


def entries(response):
    assert response.status_code == 200, response.text
    return [(entry["item"], entry["score"]) for entry in response.json()["items"]]


def test_rules_equal_the_librarys(client, films):
    where = {"genres": ["Crime", "Sci-Fi"], "year": "1980.."}
    rules = {"where": where, "boost": {"3": 50.0}, "cap": {"genres": 2}, "diversity": 0.3}
    expected = films.recommend("ann", **rules)
    assert entries(client.post("/recommend", json={"user": "ann"} | rules)) == expected
    query = "where=genres=Crime&where=genres=Sci-Fi&where=year=1980..&boost=3=50&cap=genres=2"
    assert entries(client.get(f"/recommend?user=ann&{query}&diversity=0.3")) == expected
    assert client.get("/recommend?boost=999=2").json()["unknown_items"] == [999]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("recommend?where=genres=Western", "'Comedy'"),
        ("recommend?cap=genres", "ATTRIBUTE=2"),
        ("similar?user=ann&only=1", "go with item"),
        ("embeddings?item=999", "999"),
    ],
)
def test_refusals_give_their_cause(client, query, cause):
    response = client.get(f"/{query}")
    assert response.is_client_error
    assert cause in response.json()["detail"]


def test_similar_takes_the_filters(client, films):
    expected = films.similar_items(1, where={"genres": "Sci-Fi"}, exclude=[2])
    assert entries(client.get("/similar?item=1&where=genres=Sci-Fi&exclude=2")) == expected
    body = {"item": 1, "where": {"genres": "Sci-Fi"}, "exclude": [2]}
    assert entries(client.post("/similar", json=body)) == expected


def test_scores_and_embeddings_equal_the_librarys(client, films):
    rows = client.post("/score", json={"item": [4, 5], "history": [1]}).json()["scores"]
    assert [row["score"] for row in rows] == films.score(None, [4, 5], history=[1]).tolist()
    assert client.get("/score?user=ann&item=999").json()["scores"][0]["unknown"] == "item"
    expected = films.embeddings("users", "recommend").filter(user="ben").to_dicts()
    assert client.get("/embeddings?user=ben&use=recommend").json()["embeddings"] == expected
