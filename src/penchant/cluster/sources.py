"""Reading a table on the workers, a part at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from dask.dataframe.dispatch import make_meta
from dask.delayed import delayed
from distributed import Future

from penchant.cluster.workers import Workers, run
from penchant.data.events import Kind
from penchant.data.report import ColumnsUsed
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io import columnar, frames, long, times, wide
from penchant.io.columns import ColumnOptions
from penchant.io.dialect import Hints
from penchant.io.id_column import IdColumn
from penchant.io.numbers import Numbers
from penchant.io.options import Blank, Column, check_options
from penchant.io.parts import with_useful_keys
from penchant.io.paths import Part, access_of, find_parts, is_parquet, local_path
from penchant.io.table import LINE_NUMBER, Table, quoted
from penchant.io.uris import redacted
from penchant.kernels.arrays import Indices
from penchant.limits import check_choice
from penchant.permissions import Access

_HEAD = 10_000  # rows on which the columns are chosen
_PART = 8_000_000  # the most rows that one task reads from a file


@dataclass(frozen=True, eq=False)
class Source:
    """A table for the workers to read. The options are those of `penchant.read`."""

    data: Any
    """A Parquet file, folder or glob that every worker sees, or a Dask dataframe."""
    _: KW_ONLY
    user: Column | None = None
    item: Column | None = None
    rating: Column | Literal[False] | None = None
    time: Column | Literal[False] | None = None
    kind: Kind | None = None
    blank: Blank = None
    day_first: bool | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ["ratings", "counts"])
        check_options({"decimal": self.decimal})
        if not isinstance(self.data, str | os.PathLike) and not hasattr(self.data, "to_delayed"):
            raise InputError(
                "A cluster reads a Parquet file, folder or glob, or a Dask dataframe, and this is "
                f"of type {type(self.data).__name__}. Save it as Parquet, or leave out client=."
            )

    @property
    def _access(self) -> Access:
        return access_of(self.data)


class Plan(NamedTuple):
    """What was decided from the first rows, for every part to follow."""

    name: str
    columns: dict[str, str]
    """The name of the column in each role that has one: user, item, value and time."""
    counts_because: str | None
    """The reason, if there is one, why the columns alone make the values counts."""
    took: ColumnsUsed
    options: Source


@dataclass(frozen=True, repr=False)
class Chunk:
    """Some rows of the table, in their order, with vocabularies of their own."""

    ids: tuple[pl.Series, pl.Series]
    indices: tuple[Indices, Indices]
    values: np.ndarray
    times: pl.Series | None
    blanks: int

    def __sizeof__(self) -> int:
        series = sum(it.estimated_size() for it in (*self.ids, self.times) if it is not None)
        return int(series) + sum(array.nbytes for array in (*self.indices, self.values))


def id_series(vocabulary: Vocabulary) -> pl.Series:
    """All the ids, in a form that travels and joins far faster than Python's strings do."""
    return vocabulary.series(np.arange(len(vocabulary))).alias("id")


def read_parts(workers: Workers, source: Source) -> tuple[Plan, list[Future[Any]]]:
    """Start reading. The parts are in the order of the table."""
    if isinstance(source.data, str | os.PathLike):
        return _read_files(workers, source)
    frame, options = source.data, replace(source, data="")
    empty = make_meta(frame)  # type: ignore[no-untyped-call]
    looked, head = 0, empty
    while len(head) < _HEAD and looked < frame.npartitions:
        looked = 8 * looked + 1
        heads = frame.partitions[:looked].map_partitions(_first_rows, meta=empty)
        head = workers.result(workers.client.compute(heads))
    plan = _plan(frames.from_memory(head), options)
    used = frame[[name for name in frame.columns if str(name).strip() in plan.columns.values()]]
    read = delayed(run, traverse=False)
    reads = [
        read(_read_partition, rows, number, plan) for number, rows in enumerate(used.to_delayed())
    ]
    return plan, workers.client.compute(reads)


def _read_files(workers: Workers, source: Source) -> tuple[Plan, list[Future[Any]]]:
    name = str(source.data)
    if "://" in name:
        raise InputError(f"{redacted(name)} is not a path. Give a Dask dataframe that reads it.")
    # The workers have working folders of their own.
    path = str(Path(os.path.expanduser(name)).absolute()) if name else name  # noqa: PTH111
    files = workers.result(workers.submit(_files, path, source))
    addresses = workers.addresses()
    shares = np.array_split(np.array([str(file.path) for file in files], object), len(addresses))
    counted = workers.gather([workers.submit(_heights, share.tolist()) for share in shares])
    heights = [height for share in counted for height in share]
    plan = workers.result(workers.submit(_survey, files, source))
    most = min(_PART, max(_HEAD, -(-sum(heights) // len(addresses))))
    spans = [
        (file, start, stop)
        for file, height in zip(files, heights, strict=True)
        for start, stop in pairwise(np.linspace(0, height, -(-height // most) + 1, dtype=int))
    ]
    # Neighbours go to one worker, which shuffles them together.
    homes = (addresses[number * len(addresses) // len(spans)] for number in range(len(spans)))
    return plan, [
        workers.submit(_read_span, *span, plan, on=home)
        for span, home in zip(spans, homes, strict=True)
    ]


def _files(path: str, source: Source) -> list[Part]:
    name = str(source.data)
    with _explained(name):
        files = find_parts(local_path(path) or Path(path), name)
    if not is_parquet(files[0].path):
        raise InputError(
            f"{name} is not Parquet, which is what a cluster reads. Convert it, or give a Dask "
            "dataframe, such as dask.dataframe.read_csv gives."
        )
    wanted = ColumnOptions(source.user, source.item, source.rating, source.time)
    return with_useful_keys(files, Hints(wanted.names()))


def _survey(files: list[Part], source: Source) -> Plan:
    with _explained(name := str(source.data)):
        return _plan(columnar.read_parquet(files, name), source)


def _plan(table: Table, source: Source) -> Plan:
    if table.head.is_empty():
        raise InputError(f"{table.source} has no rows.")
    table = table.with_decimal(source.decimal)
    wanted = ColumnOptions(source.user, source.item, source.rating, source.time)
    if wide.choose_layout(table, wanted, source.blank) == "wide":
        raise table.error(
            "this is a wide table, and a cluster reads a row for each rating. Unpivot it, or name "
            "its columns with user= and item= (--user, --item)."
        )
    chosen = long.columns_of(table, wanted, source.kind, source.blank)
    roles = {"user": chosen.user, "item": chosen.item, "value": chosen.value, "time": chosen.time}
    names = {role: table.names[at] for role, at in roles.items() if at is not None}
    return Plan(table.source, names, chosen.counts_because, table.columns_used(roles), source)


def _first_rows(frame: Any) -> Any:
    return frame.head(_HEAD)


def _heights(files: list[str]) -> list[int]:
    heights = []
    for file in files:
        with _explained(file):
            scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
            heights.append(scan.select(pl.len()).collect().item())
    return heights


def _read_span(file: Part, start: int, stop: int, plan: Plan) -> Chunk:
    with _explained(name := str(file.path)):
        scan, header = columnar.scan_saved([file])[:2]
        used = [at for at, it in enumerate(header) if it.strip() in plan.columns.values()]
        rows = scan.select(pl.nth(used)).slice(start, stop - start).collect()
    return _read(frames.from_lazy(rows.lazy(), name, [header[at] for at in used]), start, plan)


def _read_partition(frame: Any, number: int, plan: Plan) -> Chunk:
    return _read(replace(frames.from_memory(frame), source=f"Partition {number}"), 0, plan)


def _read(table: Table, start: int, plan: Plan) -> Chunk:
    if missing := sorted(set(plan.columns.values()) - set(table.names)):
        raise table.error(f"there is no column {quoted(missing[0])}, which the first part has.")
    at = {role: table.names.index(name) for role, name in plan.columns.items()}
    table = table.with_decimal(plan.options.decimal)
    rows = table.whole(list(at.values())).with_columns(pl.col(LINE_NUMBER) + int(start))
    ids = IdColumn(table, at["user"]), IdColumn(table, at["item"])
    for column in ids:
        column.check(rows)
    values: np.ndarray = np.ones(len(rows), np.float32)
    if "value" in at:
        values = Numbers(table, plan.options.blank).read(rows, at["value"])
    if (absent := np.isnan(values)).any():
        rows, values = rows.filter(~absent), values[~absent]
    for column in ids:
        column.add(rows)
    (users, user_of), (items, item_of) = (column.encode() for column in ids)
    stamps = times.compact(rows[str(at["time"])]) if "time" in at else None
    distinct = id_series(users), id_series(items)
    return Chunk(distinct, (user_of, item_of), values, stamps, int(absent.sum()))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(
            f"A worker cannot read {name} ({quoted(error)}). Check that every part is whole and "
            "has the same columns, and that every worker sees it at this path."
        ) from error
