import io
import json
from pathlib import Path

import polars as pl
import pytest

import penchant


def entries(table, side="item", value="score"):
    return [(id, pytest.approx(score)) for id, score in table.select(side, value).rows()]


def test_predict_keeps_the_order_and_marks_unknown_ids(cli, films):
    Path("pairs.csv").write_text("item;user\n3;ann\n999;ann\n3;nobody\n999;nobody\n3;ann\n")
    done = cli("predict m.penchant pairs.csv --interval 0.8")
    table = done.table
    assert table.columns == ["user", "item", "title", "prediction", "low", "high", "unknown"]
    assert table["unknown"].to_list() == [None, "item", "user", "both", None]
    assert table["title"].to_list() == films.titles_of([3, 999, 3, 999, 3])
    pairs = table["user"], table["item"]
    low, high = films.interval(*pairs, 0.8, unknown="ignore")
    assert table["prediction"].to_numpy() == pytest.approx(films.predict(*pairs, unknown="ignore"))
    assert table["low"].to_numpy() == pytest.approx(low)
    assert table["high"].to_numpy() == pytest.approx(high)
    assert done.err.count("Warning: ") == 1


def test_predict_passes_the_times_of_its_rows_and_adds_probabilities(cli):
    log = pl.DataFrame({"user": range(40)}).join(pl.DataFrame({"item": range(30)}), how="cross")
    day = (pl.col("item") * 7 + pl.col("user")) % 30
    log = log.with_columns(
        rating=1 + day // 8 + pl.col("user") % 2, time=1_600_000_000 + day * 86_400
    )
    model = penchant.fit(log, penchant.Bayesian(1, 10))
    model.save("timed.penchant")
    Path("pairs.csv").write_text("user,item,date\n1,2,2020-09-14\n1,2,2020-10-11\n")
    table, days = (
        cli("predict timed.penchant pairs.csv --probabilities").table,
        ["2020-09-14", "2020-10-11"],
    )
    early, late = model.predict(1, 2, time=days)
    assert early < late - 0.5
    assert table["prediction"].to_list() == pytest.approx([early, late])
    assert table["p_3"].to_numpy() == pytest.approx(model.probabilities(1, 2, time=days)[:, 2])
    table = cli("predict timed.penchant pairs.csv --at 2020-09-14").table
    assert table["prediction"].to_list() == pytest.approx([early, early])
    table = cli("predict timed.penchant pairs.csv --no-time").table
    assert table["prediction"][0] == pytest.approx(model.predict(1, 2))


def test_predict_for_one_person(cli, films):
    Path("mine.csv").write_text("item,rating\n1,5\n2,1\n")
    Path("items.txt").write_text("7\n3\n")
    table = cli("predict m.penchant items.txt --history mine.csv").table
    expected = films.predict(None, [7, 3], history={1: 5, 2: 1})
    assert table["prediction"].to_numpy() == pytest.approx(expected)
    table = cli(f'predict m.penchant --user ann --item 7 --item "{films.titles_of([3])[0]}"').table
    assert table["prediction"].to_numpy() == pytest.approx(films.predict("ann", [7, 3]))


def test_pairs_come_from_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"user,item\nann,3\n")))
    assert cli("predict m.penchant -").table.select("user", "item").rows() == [("ann", 3)]


def test_recommend_equals_the_library(cli, films):
    table = cli("recommend m.penchant --user ann -n 5").table
    assert entries(table) == films.recommend("ann", 5)
    assert table["title"].to_list() == films.titles_of(table["item"])
    assert entries(cli("recommend m.penchant").table) == films.recommend()


@pytest.mark.parametrize(
    ("option", "repeats"), [("", True), ("true", True), ("false", False), ("only", "only")]
)
def test_repeats_equal_the_library(cli, films, option, repeats):
    table = cli(f"recommend m.penchant --repeats {option} --user ann -n 60").table
    assert entries(table) == films.recommend("ann", 60, repeats=repeats)


def test_a_session_is_given_item_by_item(cli, films):
    (title,) = films.titles_of([3])
    table = cli(f'recommend m.penchant --history-item 9 --history-item "{title}"').table
    assert entries(table) == films.recommend(history=[9, 3])


def test_explain_gives_the_kind_of_each_reason(cli, films):
    done = cli("explain m.penchant --item 3 --history-item 1 --history-item 2 --history-item 9")
    reasons = films.explain(None, 3, history=[1, 2, 9])
    assert done.table.select("item", "kind").rows() == [(it.item, it.kind) for it in reasons]
    assert reasons.kinds
    assert all(f"{kind} {share:.0%}" in done.err for kind, share in reasons.kinds.items())


def test_recommend_filters(cli, films):
    Path("stock.txt").write_text("\n".join(map(str, range(1, 30))))
    Path("gone.csv").write_text("item,why\n4,sold\n5,sold\n")
    line = "recommend m.penchant --user ann -n 60 --only stock.txt --only-item 40"
    table = cli(f"{line} --exclude gone.csv --exclude-item 6").table
    assert entries(table) == films.recommend("ann", 60, only=[*range(1, 30), 40], exclude=[4, 5, 6])
    Path("stock.txt").write_text("")
    assert cli("recommend m.penchant --user ann --only stock.txt").table.is_empty()


@pytest.mark.parametrize(
    ("name", "reader"),
    [("top.csv", pl.read_csv), ("top.parquet", pl.read_parquet), ("top.json", pl.read_json)],
)
def test_recommend_for_all(cli, films, name, reader):
    assert cli(f"recommend m.penchant --all -n 3 -o {name}") == (0, "", "")
    columns = "user", "position", "item"
    assert reader(name).select(columns).rows() == films.recommend_all(3).select(columns).rows()


def test_an_unknown_user_is_marked(cli):
    Path("users.txt").write_text("user\nnobody\nann\n")
    rows = json.loads(cli("recommend m.penchant --users users.txt -n 1 --json").out)
    assert [(row["user"], row["unknown"]) for row in rows] == [("nobody", "user"), ("ann", None)]


def test_a_history_is_matched_by_title(cli, films):
    first, second = films.titles_of([1, 2])
    Path("mine.csv").write_text(f'Name,Rating\n"{first}",5\n"{second}",1\nNo Such Film,4\n')
    done = cli("recommend m.penchant --history mine.csv")
    assert entries(done.table) == films.recommend(history={1: 5, 2: 1})
    assert "No Such Film" in done.err


def test_similar_and_explain(cli, films):
    assert entries(cli("similar m.penchant --item 3 -n 4").table) == films.similar_items(3, 4)
    assert entries(cli("similar m.penchant --user ann").table, "user") == films.similar_users("ann")
    table = cli("explain m.penchant --user ann --item 3").table
    assert entries(table, value="share") == films.explain("ann", 3)


def test_info(cli, terminal, films):
    assert cli("info m.penchant").table["observations"].item() == films.observations
    assert f"users {len(films.users)}" in " ".join(terminal("info m.penchant").out.split())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict m.penchant", "Give a file of pairs"),
        ("predict m.penchant ratings.csv --user user --item item", "--user-column"),
        ("predict m.penchant ratings.csv --interval 90", "level must be"),
        ("predict m.penchant ratings.csv --rating 3", "does not apply to ratings.csv"),
        ("predict m.penchant absent.csv", "absent.csv"),
        ("recommend m.penchant --all --user ann", "does not go with"),
        ("recommend m.penchant --user ann -n 0", "n must be"),
        ("recommend m.penchant --user ann -n ten", "ten"),
        ("recommend m.penchant --user ann --encoding latin-1", "names none"),
        ("recommend m.penchant --users - --only -", "Only one"),
        ("recommend m.penchant --all --json -o top.csv", "--json"),
        ("recommend ratings.csv --all", "not a penchant model"),
        ("similar m.penchant", "either"),
        ("similar m.penchant --item 999", "not in the model"),
        ("explain m.penchant --item 3", "--user or --history"),
        ("info absent.penchant", "Cannot read"),
        ("recomend m.penchant", "recommend"),
    ],
)
def test_a_mistake_gets_one_message(cli, line, cause):
    assert cause in cli(line).error


def test_an_item_of_a_history_may_have_a_rating(cli, films):
    given = '--history-item "Red Orbit=1" --history-item 9=5'
    history = [("Red Orbit", 1), (9, 5)]
    assert entries(cli(f"recommend m.penchant {given}").table) == films.recommend(history=history)
    predicted = cli(f"predict m.penchant --item 3 {given}").table["prediction"].item()
    assert predicted == pytest.approx(films.predict(None, 3, history=history))
    scaled = cli(
        "recommend m.penchant --history-item 1=0 --history-item 9=100 --history-scale 0 100"
    )
    assert entries(scaled.table) == films.recommend(history=history)
    assert "every" in cli("recommend m.penchant --history-item 1 --history-item 9=5").error


def test_an_item_of_a_history_may_have_an_event_type(cli):
    log = {"user": [1, 1, 2, 2], "item": ["a", "b=c"] * 2, "event": ["view", "buy", "buy", "view"]}
    penchant.fit(log, penchant.ImplicitALS(rank=2)).save("shop.penchant")

    def listed(item):
        return set(cli(f"recommend shop.penchant --history-item {item}").table["item"])

    assert listed("a=view") == listed("b=c=view") == {"a", "b=c"}
    assert listed("a=buy") == {"b=c"}
    assert listed("b=c") == {"a"}
    assert "event types: buy, view" in cli("recommend shop.penchant --history-item a=poke").error


def test_a_bare_repeats_does_not_take_the_next_file_for_its_value(cli, films):
    table = cli("recommend --repeats m.penchant --user ann").table
    assert entries(table) == films.recommend("ann", repeats=True)


def test_a_terminal_shows_probabilities_as_percentages(terminal, films):
    shown = terminal("predict m.penchant --user ann --item 7 --probabilities").out
    cells = [cell for cell in shown.split() if cell.endswith("%")]
    assert cells == [f"{chance:.0%}" for chance in films.probabilities("ann", 7)]


def test_score_needs_no_user(cli, films):
    scores = cli("score m.penchant --item 7 --item 9").table["score"].to_list()
    assert scores == pytest.approx(films.score(None, [7, 9]).tolist())
