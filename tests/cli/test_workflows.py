import json
import logging
from pathlib import Path

import polars as pl
import pytest
from distributed import LocalCluster

import penchant


def test_evaluate_compares_solvers(cli):
    done = cli("evaluate ratings.csv --solver sgd --solver als --rank 8 --by latest --test 2")
    solvers = [penchant.SGD(rank=8), penchant.ALS(rank=8)]
    expected = penchant.compare("ratings.csv", solvers, by="latest", test=2).to_frame()
    assert done.table.select("name", "rmse").rows() == expected.select("name", "rmse").rows()
    assert "test rows" in done.err


def test_evaluate_cross_validates_and_plots(terminal):
    done = terminal("evaluate ratings.csv --solver sgd --folds 2 --plot out.svg")
    assert all(word in done.out for word in ("RMSE", "SGD", "most popular", "±"))
    assert "in 2 folds" in done.err
    assert "<svg" in Path("out.svg").read_text()


def test_evaluate_scores_a_saved_model(cli):
    train, test = penchant.split("ratings.csv")
    model = penchant.fit(train, penchant.SGD())
    model.save("part.penchant")
    test.to_frame().write_csv("test.csv")
    rows = json.loads(cli("evaluate part.penchant test.csv -n 5 --json").out)
    expected = penchant.evaluate(model, test, n=5)
    assert (rows[0]["rmse"], rows[0]["ndcg"]) == (expected.rmse, expected.ndcg)


def test_tune_gives_the_settings_of_its_model(cli):
    found = cli("tune ratings.csv --solver sgd --rank 8 --trials 3 -o new.penchant").table
    (settings,) = penchant.load("new.penchant").settings
    assert found.select("rank", "learning_rate").row(0) == (8, settings.learning_rate)
    assert found["rmse"].item() <= found["untuned_rmse"].item()


def test_complete_gives_one_table_in_every_form(cli, terminal):
    assert cli("complete survey.csv -o filled.csv --interval 0.8").status == 0
    filled, low, high = (pl.read_csv(f"filled{end}.csv") for end in ("", "-low", "-high"))
    assert filled.null_count().sum_horizontal().item() == 0
    last = filled.columns[-1]
    assert ((low[last] <= filled[last]) & (filled[last] <= high[last])).all()
    assert cli("complete survey.csv").out == Path("filled.csv").read_text()
    rows = json.loads(cli("complete survey.csv --json").out)
    assert [row[last] for row in rows] == pytest.approx(filled[last].to_list(), rel=1e-2)
    assert terminal("complete survey.csv").out.split()[: filled.width] == filled.columns


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("evaluate m.penchant", "penchant evaluate MODEL TEST"),
        ("evaluate m.penchant ratings.csv --solver sgd", "--solver does not apply"),
        ("evaluate ratings.csv --solver sgd --solver als --learning-rate 1", "not apply to als"),
        ("evaluate ratings.csv --folds 3 --test 0.1", "does not go with"),
        ("evaluate ratings.csv --plot out.gif", ".png"),
        ("evaluate m.penchant ratings.csv --kind counts", "holds ratings"),
        ("tune ratings.csv", "--solver"),
        ("complete survey.csv --interval 0.9", "files of their own"),
        ("complete survey.csv -o out.csv --low survey.csv", "also an input"),
        ("recommend m.penchant --all --data ratings.csv", "Give --cluster"),
    ],
)
def test_a_mistake_gets_one_message(cli, line, cause):
    assert cause in cli(line).error


def test_fit_and_recommend_on_a_cluster(cli):
    pl.read_csv("ratings.csv").rename({"rating": "x"}).write_parquet("all.parquet")
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        shared = f"--cluster {cluster.scheduler_address} --rating x"
        line = f"fit all.parquet -o new.penchant --solver als --no-histories {shared}"
        assert "skip option does not apply" in cli(f"{line} --skip 1").error
        assert cli(line).status == 0
        assert "without its users' histories" in cli("recommend new.penchant --all").error
        line = f"recommend new.penchant --all -n 3 -o lists --data all.parquet {shared}"
        assert cli(line).status == 0
    expected = penchant.fit("ratings.csv", penchant.ALS()).recommend_all(3)
    assert pl.read_parquet("lists")["score"].to_numpy() == pytest.approx(expected["score"], 1e-3)
