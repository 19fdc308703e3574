import json

import numpy as np
import polars as pl
import pytest

import penchant


def test_rules_equal_the_librarys(cli, films):
    line = "recommend m.penchant --where genres=Crime --where genres=Sci-Fi --where year=1980.."
    line += " --boost 'Red Orbit=1e6' --cap genres=2 --diversity 0.3 --repeats true"
    where = {"genres": ["Crime", "Sci-Fi"], "year": (1980, None)}
    best = films.recommend(
        "ann", where=where, boost={1: 1e6}, cap={"genres": 2}, diversity=0.3, repeats=True
    )
    assert (best[0].item, len(best)) == (1, 4)
    assert cli(f"{line} --user ann").table["item"].to_list() == [it.item for it in best]
    assert cli(f"{line} --all").table.filter(user="ann")["item"].to_list() == [it[0] for it in best]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--where genres", "NAME=VALUE"),
        ("--where 'year>=1990'", "LOW..HIGH"),
        ("--where genres=Western", "'Comedy'"),
        ("--boost 3", "ITEM=2"),
        ("--cap genres=many", "ATTRIBUTE=2"),
    ],
)
def test_a_bad_rule_is_an_error(cli, options, message):
    assert message in cli(f"recommend m.penchant {options}").error


def test_similar_takes_the_filters(cli, films):
    found = cli("similar m.penchant --item 1 --where year=..2010 --exclude-item 2").table
    expected = films.similar_items(1, where={"year": (None, 2010)}, exclude=[2])
    assert found["item"].to_list() == [it.item for it in expected]
    assert "Filters" in cli("similar m.penchant --user ann --only-item 2").error


def test_score(cli, films):
    found = cli("score m.penchant ratings.csv").table
    np.testing.assert_allclose(found["score"], films.score(found["user"], found["item"]), 1e-6)


def test_export_writes_the_embeddings(cli, films):
    assert cli("export m.penchant users --use recommend -o users.parquet").status == 0
    assert pl.read_parquet("users.parquet").equals(films.embeddings("users", "recommend"))
    vectors = films.embeddings("items")["vector"].to_numpy()
    np.testing.assert_allclose(cli("export m.penchant").table.drop("item"), vectors, 1e-6)
    records = json.loads(cli("export m.penchant --json").out)
    np.testing.assert_allclose([it["vector"] for it in records], vectors, 1e-6)


def test_update_takes_attributes(cli, folder):
    (folder / "new.csv").write_text("item,title,genres\n61,Red Moon (2026),Sci-Fi\n")
    assert cli("update m.penchant --item-attributes new.csv").status == 0
    assert penchant.load("m.penchant").titles_of([61]) == ["Red Moon (2026)"]
    assert cli("similar m.penchant --item 'Red Moon'").table["item"].max() <= 12
