"""An update holds what a fit on all the rows would, or refuses."""

import warnings
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import penchant
from penchant.errors import InputError, PenchantWarning
from penchant.model.attributes import state_of

COUNTS = penchant.ImplicitALS(2, 1, 5, 2, 1)
RATINGS = penchant.ALS(2, 1)
SAVED = Path(__file__).parent / "saved"
START = 1_700_000_000


def held(model):
    """Everything that must not depend on how the rows arrived, by id."""
    state = state_of(model)
    log, (users, items) = state.history, state.vocabularies
    columns = [users.labels(log.cells.row_indices()), items.labels(log.cells.indices)]
    columns += [it.tolist() for it in (log.cells.data, log.times, log.weights) if it is not None]
    columns += [] if log.types is None else [[log.type_names[at] for at in log.types]]
    counts = [
        {id: count for id, count in zip(ids.ids.tolist(), side.tolist(), strict=True) if count}
        for ids, side in zip(state.vocabularies, state.counts, strict=True)
    ]
    return sorted(zip(*columns, strict=True)), counts, model.bounds, model.kind, log.time_kind


def random_rows(rng, size, columns, step):
    """Each step brings a few more ids, which sort among the old ones."""
    rows = {
        "user": rng.integers(0, 12 + step, size) * 7 % 31,
        "item": [f"i{it}" for it in rng.integers(0, 14 + step, size)],
        "rating": rng.integers(1, 6, size),
        "quantity": rng.choice([1, 1, 2, 3], size),
        "timestamp": START + 1000 * rng.integers(0, 500, size) + step,
        "weight": rng.choice([0.5, 1, 2], size),
        "event": rng.choice(["view", "purchase", "cart"][: 2 + (step > 2)], size),
    }
    if "returns" in columns:
        rows["quantity"] *= rng.choice([1, 1, 1, -1], size)
    return pl.DataFrame({name: rows[name] for name in rows if name in f"user item {columns}"})


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "columns",
    [
        *("rating", "rating timestamp", "rating timestamp weight"),
        *("", "quantity", "timestamp", "quantity weight", "event", "event timestamp"),
        *("quantity returns", "quantity timestamp returns"),
    ],
)
def test_any_sequence_of_changes_holds_what_one_fit_would(columns, seed, tmp_path):
    rng, solver = np.random.default_rng(seed), RATINGS if "rating" in columns else COUNTS
    batches = [random_rows(rng, 120, columns, 0)]
    model, rows = penchant.fit(batches[0], solver), batches[0]
    for step in range(1, 9):
        action = rng.choice(["add", "add", "repeat", "overlap", "remove", "reload"])
        new = random_rows(rng, rng.choice([1, 3, 30]), columns, step)
        old = batches[rng.integers(len(batches))]
        if action == "reload":
            model.save(tmp_path / "model")
            model = penchant.load(tmp_path / "model")
        elif action == "remove":
            user, item = rng.choice(model.users), rng.choice(model.items)
            model = model.update(remove_users=[user], remove_items=[item])
            kept = (pl.col("user") != user) & (pl.col("item") != item)
            rows, batches = rows.filter(kept), [it.filter(kept) for it in batches]
            batches = [it for it in batches if len(it)]
            assert user not in model.users
            assert item not in model.items
        else:
            sent = {"add": [new], "repeat": [old], "overlap": [old, new]}[action]
            is_refusable = action != "add" and solver is COUNTS and "timestamp" not in columns
            try:
                model = model.update(pl.concat(sent))
            except InputError as error:
                assert is_refusable, error  # noqa: PT017
                continue
            assert not (is_refusable and old.n_unique(["user", "item"]) > 20)
            is_skipped = action != "add" and solver is COUNTS and "timestamp" in columns
            rows = pl.concat([rows, *sent[int(is_skipped) :]])
            batches.append(pl.concat(sent[int(is_skipped) :] or sent))
        refit = penchant.fit(rows, solver)
        assert held(model) == held(refit)
        assert {*refit.users.tolist()} <= {*model.users.tolist()}
        assert {*refit.items} <= {*model.items}
        assert np.isfinite(model.recommend_all(3)["score"].to_numpy()).all()


@pytest.fixture
def starred():
    return penchant.fit(random_rows(np.random.default_rng(0), 150, "rating timestamp", 0), RATINGS)


def one(**columns):
    return pl.DataFrame({"user": 7, "item": "i1"} | columns)


def value_of(model, user=7, item="i1"):
    return [row[2] for row in held(model)[0] if row[:2] == (user, item)]


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (one(), "no value column"),
        (one(plays=3), "holds counts.*--kind ratings"),
        (([7], ["i1"], [300]), "user 7, item 'i1'.*300.*1 to 5.*--blank=300.*--bounds"),
        (one(rating=0), "far off"),
        ((range(20), ["i1"] * 20, np.linspace(20, 100, 20)), "far off"),
        ((range(20), ["i1"] * 20, np.linspace(0.2, 1, 20)), "far off"),
        (one(rating=3, timestamp=12), "plain numbers.*--no-time"),
        (one(rating=3, date="01/02/2025"), "--day-first"),
        (one(rating=3, user="guest"), "'guest' is text.*--text-ids"),
    ],
)
def test_a_batch_that_would_damage_a_model_is_refused(starred, batch, message):
    with pytest.raises(InputError, match=message):
        starred.update(batch)


def test_each_refusal_names_an_option_that_settles_it(starred):
    assert value_of(starred.update(penchant.read(one(plays=3), kind="ratings"))) == [3]
    assert starred.update(one(rating=10), bounds=(1, 10)).bounds == (1, 10)
    assert "7" in starred.update(one(rating=3, user="guest"), text_ids=True).users
    by_plays = penchant.fit(one(user=range(9), plays=range(9)), RATINGS)
    assert value_of(by_plays.update(one(plays=3))) == [3]


def test_text_among_the_ids_of_attributes_is_refused(starred):
    with pytest.raises(InputError, match="--text-ids"):
        starred.update(user_attributes=pl.DataFrame({"user": ["7", "guest"], "age": [30, 40]}))


@pytest.mark.parametrize("value", [0, 9, 999])
def test_a_visitor_is_held_to_the_same_scale(starred, tmp_path, value):
    starred.save(tmp_path / "model")
    old = [penchant.load(SAVED / f"format-1-{it}.penchant") for it in ("als", "no-histories")]
    for model in starred, penchant.load(tmp_path / "model"), *old:
        with pytest.raises(InputError, match="far off the model's scale"):
            model.recommend(history={model.items[0]: 4, model.items[1]: value})


@pytest.mark.parametrize("has_times", [True, False])
def test_the_newest_rating_wins_in_whatever_order_it_comes(starred, has_times):
    model = starred if has_times else penchant.fit(one(user=range(9), rating=3), RATINGS)
    model = model.update(one(rating=5, date=date(2026, 1, 1)))
    assert value_of(model.update(one(rating=1, date=date(2017, 1, 1)))) == [5]
    assert value_of(model.update(one(rating=2))) == [2]


@pytest.mark.parametrize("columns", ["timestamp", ""])
def test_events_with_times_count_once_even_in_a_model_without_any(columns, tmp_path):
    rng = np.random.default_rng(0)
    model = penchant.fit(random_rows(rng, 100, columns, 0), COUNTS)
    first, second = (random_rows(rng, 40, "timestamp", step) for step in (1, 2))
    model.update(first).update(second).save(tmp_path / "model")
    with pytest.warns(PenchantWarning, match="Skipped 40 events of 40"):
        again = penchant.load(tmp_path / "model").update(first)
    with pytest.warns(PenchantWarning, match="Skipped 40 events of 80"):
        together = model.update(first).update(pl.concat([first, second]))
    assert held(again) == held(together) == held(penchant.load(tmp_path / "model"))
    assert held(again.update(first, allow_duplicates=True)) != held(again)


def test_a_large_batch_without_times_is_refused_in_any_later_form(tmp_path):
    model = penchant.load(SAVED / "format-1-counts.penchant")
    first, second = ((model.users[:15], model.items[at : at + 15], [2] * 15) for at in (0, 1))
    model.update(first).update(second).save(tmp_path / "model")
    model = penchant.load(tmp_path / "model")
    for batch in first, tuple(np.append(*pair)[::-1] for pair in zip(first, second, strict=True)):
        with pytest.raises(InputError, match=r"double.*--allow-duplicates"):
            model.update(batch)
    total = sum(row[2] for row in held(model)[0])
    assert sum(row[2] for row in held(model.update(first, allow_duplicates=True))[0]) == total + 30


def test_one_click_may_come_twice():
    model = penchant.fit(one(user=range(5), item="i2"), COUNTS)
    assert value_of(model.update(one()).update(one())) == [2]
    model = penchant.fit(one(user=range(5), item="i2", date=date(2024, 1, 1)), COUNTS)
    assert value_of(
        model.update(one(date=date(2024, 1, 2))).update(one(date=date(2024, 1, 3)))
    ) == [1, 1]


@pytest.mark.parametrize("positions", [[4, 5], [1, 2], None])
def test_an_order_may_go_on_or_restart(positions):
    model = penchant.fit(one(item=["a", "b", "c"], position=[1, 2, 3]), COUNTS)
    batch = one(item=["e", "d"], **({"position": positions} if positions else {}))
    steps = {row[1]: row[3] // 10**6 for row in held(model.update(batch))[0]}
    assert steps == {"a": 1, "b": 2, "c": 3, "e": 4, "d": 5 if positions else 4}


def test_weights_are_kept_whichever_side_lacks_them(starred):
    weighted = starred.update(one(rating=3, weight=4.0))
    assert {row[4] for row in held(weighted)[0]} == {1, 4}
    assert {row[4] for row in held(weighted.update(one(rating=3)))[0]} == {1}


def test_types_are_needed_on_both_sides_or_on_neither():
    typed = random_rows(np.random.default_rng(0), 50, "event", 0)
    with pytest.raises(InputError, match="--event"):
        penchant.fit(typed, COUNTS).update(one())
    with pytest.raises(InputError, match="--no-event"):
        penchant.fit(typed.drop("event"), COUNTS).update(typed.head(3))


def test_a_visitor_does_not_double_what_the_model_holds():
    rows = random_rows(np.random.default_rng(0), 100, "timestamp", 0)
    model = penchant.fit(rows, COUNTS)
    with warnings.catch_warnings(action="error"):
        again = model.recommend(7, history=rows.filter(user=7).drop("user"))
    assert again == model.recommend(7, history=[])
