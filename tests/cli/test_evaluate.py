import json

import polars as pl
import pytest

import penchant


@pytest.fixture
def orders():
    """The example ratings as a log of purchases, in which the oldest are made again later."""
    rows = penchant.read("ratings.csv").to_frame().drop("rating").sort("time")
    again = rows.head(300).with_columns(time=rows["time"].tail(300))
    pl.concat([rows, again]).write_csv("orders.csv")
    return penchant.read("orders.csv")


RANKER = penchant.ImplicitALS(rank=8, regularization=5, confidence=3, compression=0)
OPTIONS = "--solver implicit --rank 8 --regularization 5 --confidence 3 --compression 0"


def test_a_log_is_split_by_time_and_takes_repeats_and_cutoffs(cli, orders):
    done = cli(f"evaluate orders.csv {OPTIONS} --repeats -n 5 -n 20")
    expected = penchant.compare(orders, RANKER, by="time", repeats=True, n=20)
    assert done.table["ndcg@20"].to_list() == expected.to_frame()["ndcg"].to_list()
    assert all(words in done.err for words in ("split by time", "repeats=True", "best baseline"))


def test_the_test_part_may_start_on_a_date(cli, orders):
    day = orders.to_frame()["time"].median().date()
    users = cli(f"evaluate orders.csv {OPTIONS} --test {day} --per-user").table
    assert users["ndcg"].mean() == pytest.approx(penchant.compare(orders, RANKER, test=day).ndcg)


def test_another_tools_lists_are_scored(cli, orders):
    train, test = penchant.split(orders, by="time")
    model = penchant.fit(train, RANKER)
    for name, part in {"train": train, "test": test}.items():
        part.to_frame(events=True).drop("rating").write_csv(f"{name}.csv")
    model.recommend_all().write_csv("lists.csv")
    rows = json.loads(cli("evaluate lists.csv test.csv --train train.csv --json").out)
    assert [row["map"] for row in rows] == [row.map for row in penchant.evaluate(model, test).rows]
    assert "--train" in cli("evaluate lists.csv test.csv").error
    assert "LISTS TEST" in cli("evaluate lists.csv --train train.csv").error


def test_solvers_are_compared_on_a_given_test_file(cli):
    train, test = penchant.split("ratings.csv")
    train.to_frame().write_csv("train.csv")
    test.to_frame().write_csv("test.csv")
    table = cli("evaluate train.csv --test test.csv --solver sgd --solver als").table
    alone = penchant.evaluate(penchant.fit("train.csv", penchant.ALS()), "test.csv")
    assert table["rmse"][1] == pytest.approx(alone.rmse)
    assert "--test test.csv" in cli("evaluate train.csv test.csv --solver sgd").error
    assert "input" in cli("evaluate train.csv --test test.csv --solver sgd -o test.csv").error


def test_the_plot_is_titled_with_the_files_name_alone(cli, folder):
    assert cli(f"evaluate {folder}/ratings.csv --solver sgd --plot report.svg").status == 0
    drawn = (folder / "report.svg").read_text()
    assert "ratings.csv" in drawn
    assert folder.name not in drawn
