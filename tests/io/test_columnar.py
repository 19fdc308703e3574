"""Parquet and Feather files, as pandas, Spark and databases write them."""

import uuid
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from penchant import read
from penchant.errors import InputError

FRAME = pd.DataFrame({"user": ["007", "7", "7"], "item": [1, 1, 2], "rating": [4.0, 2.5, 3.0]})
ROWS = list(FRAME.itertuples(index=False, name=None))


def rows(data, **options):
    return read(data, **options).to_frame().rows()


def put(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
@pytest.mark.parametrize(
    "frame",
    [
        FRAME[["user", "item"]].set_axis([9, 2, 5]),
        FRAME.set_axis(["a", "b", "c"], axis=1).set_axis([9, 2, 5]),
        FRAME.set_index(["user", "item"]),
        FRAME.pivot(index="user", columns="item", values="rating"),
        FRAME.pivot(index="item", columns="user", values="rating").set_axis(
            pd.RangeIndex(1, 3, name="who")
        ),
        FRAME.pivot(index="user", columns="item", values="rating").set_axis([30, 10]),
    ],
)
def test_a_file_from_pandas_reads_as_the_frame(frame, write, tmp_path):
    write(frame, tmp_path / "saved")
    assert rows(tmp_path / "saved") == rows(frame)


def test_partition_keys_are_text_from_below_the_folder_and_never_the_value(tmp_path, monkeypatch):
    top = tmp_path / "rating=5"
    put(top / "month=3/day=9/user=007/0.parquet", item=[1])
    put(top / "month=4/day=1/user=7/0.parquet", item=[1, 2])
    expected = [("007", 1, 1), ("7", 1, 1), ("7", 2, 1)]
    assert rows(top) == rows(top / "**" / "*.parquet") == expected
    monkeypatch.chdir(top)
    assert rows(".") == rows("month=*") == rows("../rating=5/**") == expected
    assert rows(top / "month=3", user="user") == [("007", 1, 1)]


def test_unfinished_parts_are_left_out(tmp_path):
    put(tmp_path / "0.parquet", **FRAME)
    put(tmp_path / "_temporary/0/1.parquet", user=["x"], item=[9], rating=[1.0])
    assert rows(tmp_path) == rows(tmp_path / "**" / "*.parquet") == ROWS


@pytest.mark.parametrize("name", ["", "month=3", "**/*.parquet"])
def test_a_delta_table_is_refused_with_the_way_to_read_it(name, tmp_path):
    put(tmp_path / "month=3/0.parquet", **FRAME)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match=r"Delta Lake .* deleted .* polars\.read_delta"):
        read(tmp_path / name)


def test_uuid_decimal_and_binary_ids(tmp_path):
    ids = [uuid.UUID(int=1), uuid.UUID(int=2**127)]
    for column, expected in [
        (pa.array([id.bytes for id in ids], pa.uuid()), list(map(str, ids))),
        (pa.array([Decimal(7), Decimal(2**62 + 1)], pa.decimal128(38, 0)), [7, 2**62 + 1]),
        (pa.array([Decimal(7), Decimal(100)], pa.decimal128(20, 2)), [7, 100]),
        (pa.array([b"ann", b"bob"]), ["ann", "bob"]),
    ]:
        path = put(tmp_path / "a.parquet", user=column, item=[1, 2], rating=[Decimal("4.5")] * 2)
        assert (
            rows(path)
            == rows(pl.read_parquet(path))
            == [(expected[0], 1, 4.5), (expected[1], 2, 4.5)]
        )


def test_later_parts_may_add_reorder_and_retype_columns(tmp_path):
    put(tmp_path / "0.parquet", user=["007"], item=pa.array([1], "int32"), rating=[4], extra=[1])
    put(
        tmp_path / "1.parquet",
        rating=[2.5, 3],
        item=[1, 2],
        user=[7, 7],
        extra=[[1], []],
        new=["a", "b"],
    )
    assert rows(tmp_path) == ROWS


@pytest.mark.parametrize(
    "odd",
    [
        pa.array([Decimal(1)] * 3, pa.decimal256(60, 0)),
        pa.array([[("a", 1)]] * 3, pa.map_(pa.string(), pa.int32())),
        pa.array([1] * 3, pa.timestamp("s", "+05:30")),
        pa.array(pd.interval_range(0, 3)),
        pa.array([b"\xff", None, b""]),
        pa.array([{"a": 1}] * 3),
        pa.nulls(3),
    ],
    ids=lambda odd: str(odd.type),
)
def test_an_unused_column_may_have_any_type(odd, tmp_path):
    assert rows(put(tmp_path / "a.parquet", **FRAME, birth=odd)) == ROWS


def test_types_that_only_databases_write(tmp_path):
    path, table = tmp_path / "a.parquet", duckdb.from_arrow(pa.table(dict(FRAME)))
    table.select("*, INTERVAL 3 MONTH AS term").write_parquet(str(path))
    assert rows(path) == ROWS


def test_a_damaged_part_is_named(tmp_path):
    whole = put(tmp_path / "0.parquet", **FRAME).read_bytes()
    (tmp_path / "1.parquet").write_bytes(whole[:-9])
    with pytest.raises(InputError, match=r"1\.parquet: it is damaged"):
        read(tmp_path)
