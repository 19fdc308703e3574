"""Reading a table on the workers, a chunk at a time."""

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

from penchant.cluster.chunks import Chunk, no_more_batches
from penchant.cluster.workers import Workers, run
from penchant.data.events import Kind
from penchant.data.report import ColumnsUsed
from penchant.errors import InputError
from penchant.io import columnar, frames, long, wide
from penchant.io.columns import ColumnOptions, Columns
from penchant.io.dialect import Hints
from penchant.io.options import Blank, Column, check_options
from penchant.io.parts import with_useful_keys
from penchant.io.paths import Part, access_of, find_parts, is_parquet, local_path
from penchant.io.table import LINE_NUMBER, Table, quoted
from penchant.io.uris import redacted
from penchant.limits import check_choice
from penchant.permissions import Access

_HEAD = 100_000  # rows on which the columns are chosen, as on one machine
_FEWEST_ROWS = 10_000  # that are worth a task of their own
_MOST_ROWS = 8_000_000  # the most rows that one task reads from a file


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
    event: Column | Literal[False] | None = None
    weight: Column | Literal[False] | None = None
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

    @property
    def _wanted(self) -> ColumnOptions:
        return ColumnOptions(self.user, self.item, self.rating, self.time, self.event, self.weight)


class Plan(NamedTuple):
    """What was decided from the first rows, for every chunk to follow."""

    name: str
    names: list[str]
    chosen: Columns
    """Positions in `names`."""
    columns_used: ColumnsUsed
    options: Source

    @property
    def used(self) -> set[str]:
        """The names of the columns that have a role."""
        return {self.names[at] for at in self.chosen.roles().values()}

    @property
    def time_place(self) -> str:
        """The column of times, as a message names it."""
        return f"{self.name}, {dict(self.columns_used.columns)['time']}"


def read_chunks(workers: Workers, source: Source) -> tuple[Plan, list[Future[Chunk]]]:
    """Start reading. The chunks are in the order of the table."""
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
    used = frame[[name for name in frame.columns if str(name).strip() in plan.used]]
    read = delayed(run, traverse=False)
    reads = [
        read(_read_partition, rows, number, plan) for number, rows in enumerate(used.to_delayed())
    ]
    return plan, workers.tracked(workers.client.compute(reads))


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
    plan = workers.result(workers.submit(_plan_files, files, source))
    most = min(_MOST_ROWS, max(_FEWEST_ROWS, -(-sum(heights) // len(addresses))))
    spans = [
        (file, start, stop)
        for file, height in zip(files, heights, strict=True)
        for start, stop in pairwise(np.linspace(0, height, -(-height // most) + 1, dtype=int))
    ]
    # Consecutive chunks go to one worker, which partitions them in one task.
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
    return with_useful_keys(files, Hints(source._wanted.names()))


def _plan_files(files: list[Part], source: Source) -> Plan:
    with _explained(name := str(source.data)):
        return _plan(columnar.read_parquet(files, name), source)


def _plan(table: Table, source: Source) -> Plan:
    if table.head.is_empty():
        raise InputError(f"{table.source} has no rows.")
    table = table.with_decimal(source.decimal)
    wanted = source._wanted
    if wide.choose_layout(table, wanted, source.blank) == "wide":
        raise table.error(
            "this is a wide table, and a cluster reads a row for each rating. Unpivot it, or name "
            "its columns with user= and item= (--user, --item)."
        )
    chosen = long.columns_of(table, wanted, source.kind, source.blank)
    return Plan(table.source, table.names, chosen, table.columns_used(chosen.roles()), source)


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
        used = [at for at, it in enumerate(header) if it.strip() in plan.used]
        rows = scan.select(pl.nth(used)).slice(start, stop - start).collect()
    return _read(frames.from_lazy(rows.lazy(), name, [header[at] for at in used]), start, plan)


def _read_partition(frame: Any, number: int, plan: Plan) -> Chunk:
    return _read(replace(frames.from_memory(frame), source=f"Partition {number}"), 0, plan)


def _read(table: Table, start: int, plan: Plan) -> Chunk:
    """`start` is the number of rows in the file before these."""
    if missing := sorted(plan.used - set(table.names)):
        raise table.error(f"there is no column {quoted(missing[0])}, which the first part has.")
    positions: dict[str, Any] = {
        role: table.names.index(plan.names[at])
        for role, at in vars(plan.chosen).items()
        if isinstance(at, int)
    }
    rows = table.whole().with_columns(pl.col(LINE_NUMBER) + int(start))
    table = replace(table.with_decimal(plan.options.decimal), head=rows, rest=no_more_batches)
    return Chunk.read(table, replace(plan.chosen, **positions), plan.options.blank)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(
            f"A worker cannot read {name} ({quoted(error)}). Check that every part is whole and "
            "has the same columns, and that every worker sees it at this path."
        ) from error
