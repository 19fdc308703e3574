"""A cluster reads what one machine reads."""

import datetime

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant
from penchant.cluster import Source, reading, shards, sources
from penchant.cluster.log import on_cluster
from penchant.cluster.problem import ClusterProblem
from penchant.errors import InputError


def check_same(client, data, local=None, **options):
    expected = penchant.read(data if local is None else local, **options)
    with on_cluster(Source(data, **options), client, None, None) as log:
        found, problem = log.gathered(True, 0), ClusterProblem(log, {})
    for name in "users", "items", "kind", "report", "counts_because":
        assert getattr(found, name) == getattr(expected, name)
    for name in "valued", "time_kind", "type_names":
        assert getattr(found.events, name) == getattr(expected.events, name)
    assert_frame_equal(found.to_frame(events=True), expected.to_frame(events=True))
    np.testing.assert_array_equal(found.titles, expected.titles)
    counts = expected.pairs.column_counts()
    np.testing.assert_array_equal(problem.counts[1], counts[counts > 0])
    return found


def test_reads_a_spark_folder_a_glob_and_a_relative_path(client, parts, monkeypatch):
    check_same(client, parts)
    check_same(client, f"{parts}/*.parquet")
    monkeypatch.chdir(parts)
    check_same(client, "part-00001.snappy.parquet")


def test_reads_ids_from_the_names_of_partition_folders(client, tmp_path):
    for number, item in enumerate(["007", "7", "heat"]):
        (folder := tmp_path / f"item={item}").mkdir()
        frame = pl.DataFrame({"user": [1, 2 + number], "rating": [3.0, 4.0]})
        frame.write_parquet(folder / "part-0.parquet")
    check_same(client, tmp_path)


def test_reads_partition_columns_that_the_files_also_hold(client, table, tmp_path):
    table.with_columns(day=pl.col("user") % 3).write_parquet(tmp_path / "t", partition_by="day")
    check_same(client, tmp_path / "t")


def test_cuts_a_large_file_and_holds_several_shards_a_worker(client, table, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_MOST_ROWS", 700)
    monkeypatch.setattr(shards, "SHARD_CELLS", 1500)
    table.write_parquet(tmp_path / "one.parquet")
    check_same(client, tmp_path / "one.parquet")


@pytest.mark.parametrize("seed", range(8))
def test_settles_blanks_repeats_and_spellings_across_parts(client, write_parts, seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(5, 300))
    spellings = ["1", "2", "10", " 2", "007", "é", "e\u0301", "ann"][: rng.integers(2, 9)]
    frame = pl.DataFrame(
        {
            "user": np.sort(rng.choice(spellings, size)),  # so some parts hold only integers
            "item": rng.integers(0, 12, size) * 10**12,
            "plays" if seed % 3 == 0 else "rating": rng.choice([1, 2, 3.5, 5, np.nan], size),
        }
    )
    start = datetime.datetime(2020, 1, 1)
    stamps = rng.integers(0, 9, size)
    times = [None, stamps, stamps / 2, [start + datetime.timedelta(int(n)) for n in stamps]]
    if seed % 4:
        frame = frame.with_columns(time=pl.Series(times[seed % 4]))
    check_same(client, write_parts(frame, parts=int(rng.integers(1, 7))))


def test_infers_the_kind_from_all_the_parts(client, table, write_parts, monkeypatch):
    monkeypatch.setattr(reading, "_SAMPLED_VALUES", 100)
    last = pl.int_range(pl.len()) == len(table) - 1
    for value in 900, 2:
        values = pl.when(last).then(value).otherwise(1)
        check_same(client, write_parts(table.with_columns(rating=values)))
    check_same(client, write_parts(table.drop("rating")))


@pytest.mark.parametrize("seed", range(6))
def test_reads_a_shops_export(client, write_parts, seed):
    rng, size = np.random.default_rng(seed), 300
    event = np.sort(rng.choice(["Purchase", "purchase", "view", "cart"], size))
    item = rng.integers(0, 40, size)
    frame = pl.DataFrame(
        {
            "customer": rng.choice([*map(str, range(30)), "NULL", ""], size),
            "product": item,
            "description": [f"thing {it}{'s' * (rng.random() < 0.1)}" for it in item],
            "event": event,
            "quantity": rng.choice([-2, -1, 0, 1, 1, 1, 3], size) * (event != "view"),
            "sample_weight": rng.choice([0, 0.5, 1, 1, 2], size),
            "date": [f"{1 + at // 11:02}/{rng.integers(1, 13):02}/2024" for at in range(size)],
        }
    )
    dropped = [[], ["event"], ["sample_weight"], ["date"], ["quantity"], ["event", "date"]][seed]
    found = check_same(client, write_parts(frame.drop(dropped), parts=seed + 2))
    assert not found.users.is_text
    assert found.titles is not None


def test_an_order_is_told_from_a_clock_by_all_the_parts(client, table, write_parts):
    steps = table.with_columns(time=pl.int_range(pl.len()).over("user")).sort("time")
    assert check_same(client, write_parts(steps)).events.time_kind == "order"
    days = steps.with_columns(time=pl.col("time") + pl.col("user") % 2)
    assert check_same(client, write_parts(days)).events.time_kind == "number"


def test_parts_that_would_be_read_in_two_ways_are_refused(client, table, write_parts):
    late = pl.int_range(pl.len()) >= len(table) * 4 // 5
    for column, early_cell, late_cell, message in [
        ("time", 1_600_000_000, 1_600_000_000_000, "different units"),
        ("rating", "1.500", "2,5", "decimal commas"),
    ]:
        cells = pl.when(late).then(pl.lit(late_cell)).otherwise(pl.lit(early_cell))
        with pytest.raises(InputError, match=message):
            penchant.fit(write_parts(table.with_columns(cells.alias(column))), client=client)


@pytest.mark.parametrize("sampled", [500, 10**6])
def test_a_rating_far_off_the_scale_is_refused(client, table, write_parts, monkeypatch, sampled):
    monkeypatch.setattr(reading, "_SAMPLED_VALUES", sampled)
    table[len(table) - 1, "rating"] = 99
    parts = write_parts(table)
    with pytest.raises(InputError, match=r"part-00005.*'rating': the value 99 is far off.*1 to 5"):
        penchant.fit(parts, penchant.ALS(epochs=1), client=client)
    assert (
        penchant.fit(parts, penchant.ALS(epochs=1), client=client, bounds=(1, 99)).bounds[1] == 99
    )


def test_refuses_what_one_machine_refuses(client, table, write_parts):
    total = pl.DataFrame({"user": "Total", "item": "all", "rating": table["rating"].sum()})
    for frame, options, message in [
        (pl.concat([table, total], how="vertical_relaxed"), {}, "sums up the others"),
        (table.with_columns(rating=pl.col("rating") - 2), {"kind": "counts"}, "-1 is negative"),
        (table.drop("rating"), {"kind": "ratings"}, "no value column"),
        (table.with_columns(rating=0), {"kind": "counts"}, "has no events"),
        (table.with_columns(weight=-1), {}, "not a weight of 0 or more"),
    ]:
        parts = write_parts(frame)
        with pytest.raises(InputError, match=message):
            penchant.fit(penchant.read(parts, **options))
        with pytest.raises(InputError, match=message):
            penchant.fit(Source(parts, **options), client=client)


def test_takes_the_options_of_read(client, table, write_parts):
    folder = write_parts(table.select(c="rating", b="item", a="user"))
    check_same(client, folder, user="a", item=2, rating="c", blank=1, kind="counts")
    folder = write_parts(table.with_columns(x=pl.col("user") % 3, y=pl.col("user") % 5))
    assert check_same(client, folder, event="x", weight="y").events.type_names == ("0", "1", "2")


def test_reads_one_rating(client, write_parts):
    check_same(client, write_parts(pl.DataFrame({"user": [1], "item": [2], "rating": [3]})))


def test_reads_a_dask_dataframe(client, table):
    frame = table.with_columns(review=pl.lit("fine")).to_pandas()
    check_same(client, dd.from_pandas(frame, npartitions=4), frame)
    spread = dd.from_pandas(frame.reset_index(), npartitions=12)
    late = spread[spread["index"] > len(frame) // 2].drop(columns="index")
    check_same(client, late, frame[len(frame) // 2 + 1 :])
    indexed = frame.set_index("user").sort_index()
    check_same(client, dd.from_pandas(indexed, npartitions=3), indexed)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("user", None, r"part-00005.*row \d+, column 'user': an id is missing"),
        ("item", " ", r"part-00005.*row \d+, column 'item': an id is missing"),
        ("rating", np.inf, r"part-00005.*row \d+, column 'rating': 'inf' is not a finite"),
        ("rating", 1e300, "is beyond"),
    ],
)
def test_a_bad_cell_is_our_error(client, table, write_parts, column, value, message):
    table[len(table) - 1, column] = value
    with pytest.raises(InputError, match=message):
        penchant.fit(write_parts(table), penchant.ALS(), client=client)


def test_a_bad_time_is_an_error_only_where_it_decides(client, write_parts):
    rows = {"user": [1, 1, 2], "rating": [1, 2, 3], "time": [5, None, 6]}
    check_same(client, write_parts(pl.DataFrame(rows | {"item": [1, 2, 1]})))
    with pytest.raises(InputError, match="latest must win"):
        penchant.fit(write_parts(pl.DataFrame(rows | {"item": [1, 1, 1]})), client=client)


def test_a_bad_source_is_our_error(client, table, write_parts, tmp_path):
    table.write_csv(tmp_path / "ratings.csv")
    damaged, uneven = write_parts(table, name="damaged"), write_parts(pl.concat([table] * 3))
    (damaged / "part-00009.parquet").write_bytes(b"PAR1\x15 cut short")
    table.drop("rating").write_parquet(uneven / "part-00009.parquet")
    wide = pl.DataFrame({"user": ["a", "b"], "q1": [1, 2], "q2": [None, 3], "q3": [2, 2]})
    blank = table.with_columns(rating=pl.lit(None, pl.Float32))
    for data, message in [
        (tmp_path / "missing", "There is no file"),
        (tmp_path / "ratings.csv", "is not Parquet"),
        (damaged, r"cannot read .*part-00009"),
        (uneven, r"part-00009.*no column 'rating'"),
        (write_parts(table.clear(), name="empty"), "has no rows"),
        (write_parts(blank, name="blank"), "no rows with a value"),
        (write_parts(wide, name="wide"), "wide table"),
        (table, "of type DataFrame"),
    ]:
        with pytest.raises(InputError, match=message):
            penchant.fit(data, client=client)
