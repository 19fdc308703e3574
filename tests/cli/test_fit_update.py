import dataclasses
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import penchant
from penchant.cli.fit_options import SolverOptions
from penchant.cli.input_files import RatingsReading
from penchant.io.options import FileOptions
from penchant.solvers.registry import SOLVERS


def test_fit_equals_the_library_and_says_what_it_did(cli):
    done = cli("fit ratings.csv -o new.penchant --solver sgd --rank 8 --no-biases --seed 3")
    expected = penchant.fit("ratings.csv", penchant.SGD(rank=8, biases=False), seed=3)
    assert np.array_equal(penchant.load("new.penchant").user_factors, expected.user_factors)
    assert (done.status, done.out) == (0, "")
    assert penchant.read("ratings.csv").report[0] in done.err
    assert "--solver sgd --rank 8 --epochs 20 --learning-rate" in done.err


def test_counts_need_no_option(cli):
    assert cli("fit plays.csv -o new.penchant").status == 0
    assert json.loads(cli("info new.penchant --json").out)[0]["kind"] == "counts"


def test_every_setting_and_reader_option_has_a_flag():
    settings = {field.name for solver in SOLVERS.values() for field in dataclasses.fields(solver)}
    assert {field.name for field in dataclasses.fields(SolverOptions)} == settings
    flags = {field.name.removesuffix("_column") for field in dataclasses.fields(RatingsReading)}
    assert flags >= {*FileOptions.__annotations__, *penchant.read.__kwdefaults__}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--rank 8", "--rank 8 does not apply to the default fit"),
        ("--solver bayesian --learning-rate 0.1", "takes it: --solver sgd."),
        ("--solver als --nonnegative", "--nonnegative does not apply to als"),
        ("--solver implicit --biases", "--biases does not apply"),
        ("--solver sgd --rank 0", "rank must be a whole number"),
        ("--solver sgd --kind counts", "read as counts"),
        ("--solver svd", "svd"),
        ("--rating stars", "no column 'stars'"),
        ("--rating 3 --no-rating", "one option for the rating column"),
        ("--for other.csv skip=1", "names none of the files"),
        ("--item-attributes films.csv --for films.csv layout=wide", "does not apply to films.csv"),
        ("--item-attributes films.csv --for films.csv colour=red", "colour"),
        ("--item-attributes ''", "argument is empty"),
    ],
)
def test_a_wrong_option_is_an_error_and_leaves_no_model(cli, options, cause):
    assert cause in cli(f"fit ratings.csv -o new.penchant {options}").error
    assert not Path("new.penchant").exists()


def test_each_file_has_its_own_options(cli):
    Path("odd.csv").write_text("a,b,c,d\n1,x,ann,4\n2,x,bob,2\n1,y,bob,-1\n2,y,ann,5\n")
    Path("titles.csv").write_text("item,title\n1,Été\n2,Noël\n", "latin-1")
    line = "fit odd.csv -o new.penchant --solver sgd --item-attributes titles.csv --user c --item 1"
    line += " --rating d --blank -1"
    assert "--for titles.csv NAME=VALUE" in cli(line).error
    assert cli(f"{line} --for titles.csv encoding=latin-1").status == 0
    model = penchant.load("new.penchant")
    assert (list(model.users), list(model.titles)) == (["ann", "bob"], ["Été", "Noël"])
    assert model.observations == 3


def test_validation_start_and_bounds_reach_the_fit(cli):
    line = "fit ratings.csv -o new.penchant --solver als --validation ratings.csv"
    assert "validation RMSE" in cli(f"{line} --start m.penchant --bounds -inf 4").err
    model = penchant.load("new.penchant")
    assert model.bounds == (-np.inf, 4)
    assert model.settings[0].rank == penchant.load("m.penchant").item_factors.shape[1]


def test_update_is_in_place_unless_given_an_output(cli, films):
    Path("new.csv").write_text("user,item,rating\nzoe 2,1,5\nzoe 2,2,1\n")
    assert cli("update m.penchant new.csv -o other.penchant").status == 0
    assert "zoe 2" not in penchant.load("m.penchant").users
    assert cli("update m.penchant new.csv").status == 0
    expected = films.update("new.csv").recommend("zoe 2")
    assert penchant.load("m.penchant").recommend("zoe 2") == expected
    assert penchant.load("other.penchant").recommend("zoe 2") == expected


@pytest.mark.parametrize(
    ("rows", "option"),
    [
        ("user,item,rating\nann,1,10", "--bounds 1 10"),
        ("user,item,plays\nann,1,3", "--kind ratings"),
        ("user,item,rating\nann,sequel,3", "--text-ids"),
        ("user,item,rating,event\nann,1,3,view", "--no-event"),
    ],
)
def test_a_refused_update_changes_nothing_and_names_its_option(cli, rows, option):
    Path("new.csv").write_text(rows)
    before = Path("m.penchant").read_bytes()
    assert option.split()[0] in cli("update m.penchant new.csv").error
    assert Path("m.penchant").read_bytes() == before
    assert cli(f"update m.penchant new.csv {option}").status == 0


def test_update_reports_skipped_events_and_takes_new_types(cli):
    header = "user,item,event,date\n"
    Path("log.csv").write_text(f"{header}ann,1,view,2024-01-01\nben,2,purchase,2024-01-02\n")
    Path("new.csv").write_text(f"{header}ann,2,poke,2024-01-03\n")
    cli("fit log.csv -o e.penchant --solver implicit")
    assert "Skipped 2 events" in cli("update e.penchant log.csv").err
    assert "Skipped" not in cli("update e.penchant log.csv --allow-duplicates").err
    assert "--event-weights" in cli("update e.penchant new.csv").error
    assert "Fit again" in cli("update e.penchant new.csv --event-weights poke=9").error
    assert cli("update e.penchant new.csv --event-weights poke=2").status == 0


def test_update_removes(cli, films):
    Path("gone.txt").write_text("1\n2\n")
    assert "nothing to update" in cli("update m.penchant").error
    cli("update m.penchant --remove-user ann --remove-items gone.txt --remove-item 3")
    model = penchant.load("m.penchant")
    assert set(films.users) - set(model.users) == {"ann"}
    assert set(films.items) - set(model.items) == {1, 2, 3}


def test_updates_at_once_all_count(spawn):
    names = "newcomer a", "newcomer b", "newcomer c"
    for name in names:
        Path(f"{name}.csv").write_text(f"user,item,rating\n{name},1,5\n")
    updates = [spawn(f"update m.penchant '{name}.csv'") for name in names]
    assert [update.wait() for update in updates] == [0, 0, 0]
    assert penchant.load("m.penchant").knows_users(names).all()


def test_fit_takes_by_and_event_weights_and_reports_its_choice(cli):
    log = pl.read_csv("ratings.csv").with_columns(
        event=pl.when(pl.col("rating") > 3).then(pl.lit("keen")).otherwise(pl.lit("meh"))
    )
    log.drop("rating").write_csv("log.csv")
    assert "--event-weights" in cli("fit log.csv -o e.penchant").error
    assert "view=1,purchase=5" in cli("fit log.csv -o e.penchant --event-weights keen").error
    done = cli("fit log.csv -o e.penchant --by latest --event-weights keen=4,meh=0.5")
    expected = penchant.fit("log.csv", by="latest", event_weights={"keen": 4, "meh": 0.5})
    assert penchant.load("e.penchant").recommend("ann") == expected.recommend("ann")
    assert str(expected.report) in done.err
    assert cli("info e.penchant").table["report"].item() == " ".join(expected.report)
    line = "evaluate log.csv --solver implicit --event-weights keen=4 --event-weights meh=1"
    assert cli(line).status == 0


def test_one_database_holds_both_the_ratings_and_the_attributes(cli):
    with closing(sqlite3.connect("site.db")) as connection:
        for name in "ratings", "films":
            pd.read_csv(f"{name}.csv").to_sql(name, connection, index=False)
    attributes = "--item-attributes site.db --for site.db 'query=SELECT * FROM films'"
    done = cli(
        f"fit site.db --query 'SELECT * FROM ratings' {attributes} --solver als -o s.penchant"
    )
    assert done.status == 0, done.err
    assert penchant.load("s.penchant").titles_of([21]) == ["Midnight Alibi (1989)"]


def test_fit_says_what_the_event_types_weigh(cli):
    assert "purchase 5, cart 3, view 1, dislike -5" in cli("fit events.csv -o e.penchant").err
