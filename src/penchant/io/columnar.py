"""Parquet and Arrow (Feather) files, read as the dataframe that was saved in them."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl

from penchant.errors import InputError
from penchant.io import dtypes, frames
from penchant.io.paths import Part
from penchant.io.table import Table, quoted

ARROW_FILE, ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"

_PATH = "__penchant_path__"
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class SavedFrame(NamedTuple):
    """The columns of a saved dataframe. A pandas index is treated as that of a frame in memory."""

    cells: pl.LazyFrame
    header: list[str]
    pivoted: bool
    row_labels: pl.LazyFrame | None

    def table(self, source: str) -> Table:
        """The table of these columns."""
        labels = None if self.row_labels is None else self.row_labels.collect().to_series()
        table = frames.from_lazy(self.cells, source, self.header)
        return replace(table, pivoted=self.pivoted, row_labels=labels)


def read_parquet(parts: Sequence[Part], source: str, verbatim: bool = False) -> Table:
    """The table in some Parquet files, with their partition keys as further columns."""
    table = scan_saved(parts, verbatim).table(source)
    keys = {name for part in parts for name in part.keys}
    keys -= set(_schema(parts[0].path, source) if keys else ())
    return replace(
        table, partition_keys=tuple(at for at, it in enumerate(table.names) if it in keys)
    )


def scan_saved(parts: Sequence[Part], verbatim: bool = False) -> SavedFrame:
    """Parquet files, not yet read. Columns get plain types, unless to be written back verbatim."""
    frame = _scan(parts, verbatim)
    return _as_saved(frame, pl.read_parquet_metadata(parts[0].path).get("pandas", ""))


def read_bytes(content: bytes, source: str, verbatim: bool) -> Table:
    """The table in the bytes of a Parquet or Arrow file."""
    if content.startswith(ARROW_STREAM) and not content.endswith(ARROW_STREAM + bytes(4)):
        raise EOFError("the Arrow stream has no end mark")
    if content.startswith((ARROW_FILE, ARROW_STREAM)):
        read: Any = pl.read_ipc if content.startswith(ARROW_FILE) else pl.read_ipc_stream
        # Polars does not show an Arrow file's metadata, which is plain text near its start.
        found = re.search(rb'\{"index_columns": [^\0]*', content[: 1 << 22])
        frame, pandas = read(content).lazy(), found[0].decode() if found else ""
    else:
        _schema(content, source)
        frame, pandas = (
            pl.scan_parquet(content),
            pl.read_parquet_metadata(content).get("pandas", ""),
        )
    return _as_saved(frame if verbatim else dtypes.plain(frame), pandas).table(source)


def _scan(parts: Sequence[Part], verbatim: bool) -> pl.LazyFrame:
    """The rows of Parquet files whose columns may differ. Partition keys are text."""
    scans = []
    for schema, group in groupby(parts, lambda part: _schema(part.path, str(part.path))):
        keys = {str(part.path): part.keys for part in group}
        names = dict.fromkeys(name for own in keys.values() for name in own if name not in schema)
        paths = _PATH if names else None
        scan = pl.scan_parquet(
            list(keys), glob=False, hive_partitioning=False, include_file_paths=paths
        )
        for name in names:
            values = {path: own.get(name) for path, own in keys.items()}
            scan = scan.with_columns(
                pl.col(_PATH).replace_strict(values, return_dtype=pl.String).alias(name)
            )
        scan = scan.drop(_PATH, strict=False)
        scans.append(scan if verbatim else dtypes.plain(scan))
    return scans[0] if len(scans) == 1 else dtypes.common(scans)


def _schema(file: Any, source: str) -> pl.Schema:
    try:
        return pl.scan_parquet(file, glob=False, hive_partitioning=False).collect_schema()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        if isinstance(error, pl.exceptions.PanicException) or "LogicalType" in str(error):
            raise InputError(
                f"{source} has a column of a type that Polars cannot load, such as VARIANT "
                f"({quoted(error)}). Save the file again without that column."
            ) from None
        raise InputError(
            f"Cannot read {source}: it is damaged or cut short ({quoted(error)})."
        ) from error


def _as_saved(frame: pl.LazyFrame, pandas: str) -> SavedFrame:
    schema = frame.collect_schema()
    levels, pivoted = _index_levels(pandas)
    levels = [level for level in levels if not isinstance(level, str) or level in schema]
    levels += [name for name in schema if _UNNAMED_INDEX.fullmatch(name) and name not in levels]
    index: list[tuple[str, pl.Expr]] = []
    for level in levels:
        if isinstance(level, str):
            name, column = level, pl.nth(schema.names().index(level))
        else:
            name, column = level[0], pl.int_range(pl.len()) * level[2] + level[1]
        index.append(("" if _UNNAMED_INDEX.fullmatch(name) else name, column))
    labels = None
    if len(index) == 1 and not index[0][0]:
        rows = frame.select(index[0][1])
        if rows.collect_schema().dtypes()[0].is_integer():
            labels, index = rows, []
    columns = index + [(name, pl.nth(at)) for at, name in enumerate(schema) if name not in levels]
    frame = frame.select(column.alias(str(at)) for at, (_, column) in enumerate(columns))
    return SavedFrame(frame, [name for name, _ in columns], pivoted, labels)


def _index_levels(pandas: str) -> tuple[list[str | tuple[str, int, int]], bool]:
    """Each level of the index, and whether the columns' names are those of a pivot.

    A level is a column's name, or the name, start and step of a range that was not stored.
    """
    try:
        saved = json.loads(pandas)
        levels: list[Any] = [
            it
            if isinstance(it, str)
            else (str(it["name"] or ""), int(it["start"]), int(it["step"]))
            for it in saved["index_columns"]
        ]
        pivoted = [level["name"] is not None for level in saved["column_indexes"]] == [True]
    except (ValueError, LookupError, TypeError):  # not written by pandas
        return [], False
    return levels, pivoted
