"""Tables whose cells already have types: dataframes, Python rows and Parquet."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from penchant import limits
from penchant.errors import InputError
from penchant.io import dtypes
from penchant.io.table import LINE_NUMBER, Table
from penchant.io.values import NoRowsError

_HEAD_ROWS = 100_000
_BATCH_ROWS = 4_000_000


def from_lazy(frame: pl.LazyFrame, source: str, header: list[str] | None) -> Table:
    """The table of a lazy frame, which is collected a slice at a time."""
    old = frame.collect_schema().names()
    limits.check_limit(f"The number of columns in {source}", len(old), limits.COLUMNS)
    if not old:
        raise NoRowsError(f"{source} has no rows.")
    cells = frame.rename({name: str(at) for at, name in enumerate(old)})
    height = cells.select(pl.len()).collect().item()
    limits.check_limit(f"The number of rows in {source}", height, limits.ROWS)

    def batch(columns: pl.LazyFrame, start: int, size: int) -> pl.DataFrame:
        return columns.slice(start, size).collect().with_row_index(LINE_NUMBER, start + 1)

    def rest(forms: dict[str, Any]) -> Iterator[pl.DataFrame]:
        for start in range(_HEAD_ROWS, height, _BATCH_ROWS):
            yield batch(cells.select(*forms), start, _BATCH_ROWS)

    return Table(source, header, batch(cells, 0, _HEAD_ROWS), rest)


def from_memory(data: Any) -> Table:
    """The table of any dataframe, a mapping of columns, or a sequence of rows."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        frame = data.lazy().collect()
        return from_lazy(dtypes.plain(frame.lazy()), "the table", frame.columns)
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        return _from_pandas(data)
    if isinstance(data, Mapping):
        return _from_columns(list(data.values()), list(map(str, data)))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return from_memory({name: data[name] for name in data.dtype.names})
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return _from_columns(list(data.T), None)
    if isinstance(data, list | tuple):
        return _from_rows(data)
    import narwhals as nw

    other = nw.from_native(data, pass_through=True)
    if not isinstance(other, nw.DataFrame | nw.LazyFrame):
        raise InputError(
            f"Cannot read a table from a value of type {type(data).__name__}. Give a path, a "
            "dataframe, an array, or a tuple of columns."
        )
    return from_memory((other.collect() if isinstance(other, nw.LazyFrame) else other).to_polars())


def _from_rows(rows: Sequence[Any]) -> Table:
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return from_memory({name: [row.get(name) for row in rows] for name in names})
    flat = not all(isinstance(row, list | tuple | np.ndarray) for row in rows)
    if flat or len(set(map(len, rows))) > 1:
        raise InputError("The rows must be sequences of one length, such as (user, item, rating).")
    return _from_columns(list(zip(*rows, strict=True)), None)


def _from_pandas(frame: Any) -> Table:
    index = frame.index
    names, columns = list(frame.columns), [column for _, column in frame.items()]
    plain = index.names == [None] and index.dtype.kind in "iu"
    if not plain:
        names = [name or "" for name in index.names] + names
        columns = [index.get_level_values(level) for level in range(index.nlevels)] + columns
    table = _from_columns(columns, list(map(str, names)))
    labels = as_series(index) if plain else None
    return replace(table, pivoted=frame.columns.name is not None, row_labels=labels)


def _from_columns(columns: Sequence[Any], header: list[str] | None) -> Table:
    series = {str(at): as_series(column) for at, column in enumerate(columns)}
    if len(lengths := sorted(set(map(len, series.values())))) > 1:
        raise InputError(f"The columns differ in length, from {lengths[0]:,} to {lengths[-1]:,}.")
    return from_lazy(dtypes.plain(pl.LazyFrame(series)), "the table", header)


def as_series(column: Any) -> pl.Series:
    """Any column as a Polars series, without needing PyArrow."""
    if isinstance(column, pl.Series):
        return column
    if isinstance(column, str | bytes | Mapping) or not hasattr(column, "__len__"):
        raise InputError(f"A column must be a sequence of cells, not a {type(column).__name__}.")
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biufM" and not np.ma.isMaskedArray(column):
        if np.ndim(column) != 1:
            raise InputError(f"A column must be flat; this one has shape {np.shape(column)}.")
        unit = "M8[us]" if dtype.kind == "M" else dtype.newbyteorder("=")
        return pl.Series(np.asarray(column).astype(unit, copy=False))
    if hasattr(column, "factorize"):
        with suppress(TypeError):  # lists of tags cannot be hashed
            codes, distinct = column.factorize()
            return as_series([*distinct.tolist(), None]).gather(codes)
    values = column.tolist() if hasattr(column, "tolist") else list(column)
    types = set(map(type, values)) - {type(None)}
    if len(types) <= 1:
        with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            series = pl.Series(values)
            if series.dtype != pl.Object:
                return series
    return pl.Series(list(map(_as_text, values)), dtype=pl.String)


def _as_text(value: Any) -> str | None:
    """A cell of a column of mixed types."""
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return None
        return str(int(value)) if value.is_integer() and abs(float(value)) < 2**53 else str(value)
    if isinstance(value, list | tuple | set | np.ndarray):
        return "|".join(map(str, value))
    return None if value is None or str(value) in ("<NA>", "NaT") else str(value)
