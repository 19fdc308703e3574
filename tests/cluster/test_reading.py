"""A cluster reads what one machine reads."""

import datetime

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import penchant
from penchant.cluster import Source, shards, sources, vocabulary
from penchant.cluster.problem import on_cluster
from penchant.errors import InputError


def check_same(client, data, local=None, **options):
    expected = penchant.read(data if local is None else local, **options)
    with on_cluster(Source(data, **options), client, None, None, True) as problem:
        cells = problem.history()
    assert problem.vocabularies == (expected.users, expected.items)
    assert (problem.kind, problem.report) == (expected.kind, expected.report)
    for name in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(cells, name), getattr(expected.pairs, name))
    np.testing.assert_array_equal(problem.counts[1], expected.pairs.column_counts())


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
    monkeypatch.setattr(sources, "_PART", 700)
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


def test_judges_the_kind_on_all_the_parts(client, table, write_parts, monkeypatch):
    monkeypatch.setattr(vocabulary, "_SAMPLED_VALUES", 100)
    last = pl.int_range(pl.len()) == len(table) - 1
    for value in 900, 2:
        values = pl.when(last).then(value).otherwise(1)
        check_same(client, write_parts(table.with_columns(rating=values)))
    check_same(client, write_parts(table.drop("rating")))


def test_takes_the_options_of_read(client, table, write_parts):
    folder = write_parts(table.select(c="rating", b="item", a="user"))
    check_same(client, folder, user="a", item=2, rating="c", blank=1, kind="counts")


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
