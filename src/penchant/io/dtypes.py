"""Column types of databases and Arrow files, as the plain types that the readers know."""

import os
import re
from collections.abc import Mapping

import polars as pl

_UUID = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"
_INTERVAL = pl.Struct({"months": pl.Int32, "days": pl.Int32, "nanoseconds": pl.Duration("ns")})
_SAMPLE = 1000
_LARGEST_PRECISION = 38  # Polars cannot load a wider decimal

# Without these, Polars refuses a whole file or query for one unused column of such a type.
os.environ.setdefault("POLARS_IMPORT_INTERVAL_AS_STRUCT", "1")
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
pl.Config.reload_env_vars()


def plain(frame: pl.LazyFrame) -> pl.LazyFrame:
    """The frame with decimals as numbers or text, and UUIDs and other bytes as text."""
    columns = []
    for at, (name, dtype) in enumerate(frame.collect_schema().items()):
        if dtype == _INTERVAL:  # which Polars cannot load from Parquet, and no reader uses
            columns.append(pl.lit(None, pl.String).alias(name))
        if not isinstance(dtype, pl.Extension | pl.Decimal | pl.Binary):
            continue
        column = pl.nth(at)
        if isinstance(dtype, pl.Extension):
            column, dtype = column.ext.storage(), pl.Series(dtype=dtype).ext.storage().dtype
        if isinstance(dtype, pl.Decimal):
            column = _from_decimal(column, dtype)
        elif dtype == pl.Binary:
            sample = frame.select(column).drop_nulls().head(_SAMPLE).collect().to_series()
            column = _from_bytes(column, sample.to_list())
        columns.append(column.alias(name))
    return frame.with_columns(columns) if columns else frame


def common(frames: list[pl.LazyFrame]) -> pl.LazyFrame:
    """Frames one after another, matched by column name. A column that one lacks is blank there."""
    types: dict[str, set[pl.DataType]] = {}
    for frame in frames:
        for name, dtype in frame.collect_schema().items():
            types.setdefault(name, set()).update([dtype] * (dtype != pl.Null))
    mixed = {name: _common_type(found) for name, found in types.items() if len(found) > 1}
    return pl.concat([_cast(frame, mixed) for frame in frames], how="diagonal_relaxed")


def _from_decimal(column: pl.Expr, dtype: pl.Decimal) -> pl.Expr:
    digits = dtype.precision or _LARGEST_PRECISION
    if digits > _LARGEST_PRECISION:
        return pl.lit(None, pl.String)
    if dtype.scale == 0:
        return column.cast(pl.Int64 if digits <= 18 else pl.String)
    text = column.cast(pl.String).str.strip_chars_end("0").str.strip_suffix(".")
    return column.cast(pl.Float64) if digits <= 15 else text


def _from_bytes(column: pl.Expr, sample: list[bytes]) -> pl.Expr:
    """Some writers store text as bytes. Of other bytes, 16 are a UUID, and the rest go as hex."""
    digits = column.bin.encode("hex")
    if re.search("[\0-\x08\ufffd]", b" ".join(sample).decode(errors="replace")):
        return digits.str.replace(_UUID, "$1-$2-$3-$4-$5")
    return column.map_batches(_decoded, pl.String, is_elementwise=True)


def _decoded(cells: pl.Series) -> pl.Series:
    try:
        return cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        texts = [cell and cell.decode(errors="backslashreplace") for cell in cells]
        return pl.Series([text or None for text in texts], dtype=pl.String)


def _common_type(types: set[pl.DataType]) -> pl.DataType | None:
    """None leaves the choice to Polars, which would also take a number for a date."""
    if all(dtype.is_numeric() for dtype in types):
        return None
    if all(dtype.base_type() in (pl.Date, pl.Datetime) for dtype in types):
        return pl.Datetime("us")
    return pl.String()


def _cast(frame: pl.LazyFrame, types: Mapping[str, pl.DataType | None]) -> pl.LazyFrame:
    for at, (name, dtype) in enumerate(frame.collect_schema().items()):
        if (wanted := types.get(name)) is not None:
            column = pl.lit(None) if dtype.is_nested() else pl.nth(at)
            frame = frame.with_columns(column.cast(wanted, strict=False).alias(name))
    return frame
