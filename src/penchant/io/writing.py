"""Tables of results to files and streams, a frame at a time."""

import codecs
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias

import polars as pl

from penchant import limits
from penchant.errors import OutputError
from penchant.forks import check_polars
from penchant.io import compression, formulas
from penchant.io.dialect import UNIT_SEPARATOR
from penchant.io.output import PathLike, atomic
from penchant.io.table import Dialect
from penchant.permissions import PUBLIC, Access

Format: TypeAlias = Literal["csv", "tsv", "json", "jsonl", "parquet", "feather", "xlsx"]

_FORMATS: dict[str, Format] = {
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".feather": "feather",
    ".arrow": "feather",
    ".xlsx": "xlsx",
}
_CELLS = 500_000  # written at a time
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767


def file_format(target: PathLike | IO[str]) -> Format:
    """The format that a path's extension asks for; CSV for any other, and for a stream."""
    name = Path(os.fspath(target).lower() if isinstance(target, str | os.PathLike) else "")
    return _FORMATS.get(
        Path(name.stem if name.suffix in compression.CODECS else name).suffix, "csv"
    )


def write_table(
    frames: pl.DataFrame | Iterable[pl.DataFrame],
    target: PathLike | IO[str],
    *,
    format: Format | None = None,
    escape: bool = True,
    header: list[str] | bool = True,
    dialect: Dialect | None = None,
    verbatim: bool = False,
    access: Access = PUBLIC,
) -> int:
    """Write frames of one schema to a path, all or nothing, or to a text stream ("-" for stdout).

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe, unless
    `escape` is off. Gives the number of such cells. `header` may hold other names, and `verbatim`
    says that text cells are as they stood in a file. `access` limits who may read a file.
    """
    check_polars()
    format, dialect = format or file_format(target), dialect or Dialect()
    slices = _slices([frames] if isinstance(frames, pl.DataFrame) else frames)
    first = next(slices, pl.DataFrame())
    names = header if isinstance(header, list) else first.columns if header else None
    slices = chain([first], slices)

    def write_text(write: Callable[[str], Any]) -> int:
        if format in ("json", "jsonl"):
            _write_json(_renamed(slices, names), write, as_lines=format == "jsonl")
            return 0
        return _write_csv(slices, names, write, format, dialect, escape, verbatim)

    target = sys.stdout if target == "-" else target
    if not isinstance(target, str | os.PathLike):
        if format in ("parquet", "feather", "xlsx"):
            raise OutputError(f"A table in {format} format must go to a file. Give a path.")
        if isinstance(target, io.TextIOWrapper) and "\r" in dialect.line_end:
            target.flush()  # on Windows the text layer would make CR LF into CR CR LF
            return write_text(
                codecs.getwriter(target.encoding)(target.buffer, target.errors or "strict").write
            )
        return write_text(target.write)
    with atomic(target, access) as draft:
        if format in ("parquet", "feather"):
            _write_columnar(_renamed(slices, names), draft, format)
        elif format == "xlsx":
            _write_workbook(slices, names, draft, verbatim)
        else:
            codec = compression.CODECS.get(Path(target).suffix.lower())
            is_csv = format in ("csv", "tsv")
            encoder = codecs.getincrementalencoder(dialect.encoding if is_csv else "utf-8")()
            with draft.open("wb") as raw, codec.writer(raw) if codec else raw as file:
                file.write(encoder.encode("\ufeff" * (is_csv and dialect.byte_order_mark)))
                return write_text(lambda text: file.write(encoder.encode(text)))
    return 0


def _slices(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    for frame in frames:
        yield from frame.iter_slices(_CELLS // frame.width + 1) if len(frame) else [frame]


def _renamed(frames: Iterator[pl.DataFrame], names: list[str] | None) -> Iterator[pl.DataFrame]:
    """For formats that need distinct column names: a second "Kim" becomes "Kim_"."""
    distinct: dict[str, None] = {}
    for name in names or []:
        while name in distinct:
            name += "_"
        distinct[name] = None
    return (frame.rename(dict(zip(frame.columns, distinct, strict=False))) for frame in frames)


def _write_csv(
    frames: Iterator[pl.DataFrame],
    names: list[str] | None,
    write: Callable[[str], Any],
    format: Format,
    dialect: Dialect,
    escape: bool,
    verbatim: bool,
) -> int:
    separator = "\t" if format == "tsv" else dialect.separator
    top = (
        [pl.DataFrame({str(at): [name or None] for at, name in enumerate(names)})] if names else []
    )
    escaped = 0
    for frame in chain(top, frames):
        frame = frame.cast({pl.Categorical: pl.String, pl.Enum: pl.String})
        if escape and pl.String in frame.dtypes:
            text = pl.col(pl.String)
            risky = formulas.needs_escape(text, verbatim=verbatim)
            if count := sum(frame.select(risky.sum()).row(0)):
                frame = frame.with_columns(
                    pl.when(risky).then("'" + text).otherwise(text).name.keep()
                )
                escaped += count
        lines = frame.write_csv(
            include_header=False,
            separator=UNIT_SEPARATOR if separator == "::" else separator,
            line_terminator=dialect.line_end,
        )
        write(lines.replace(UNIT_SEPARATOR, "::") if separator == "::" else lines)
    return escaped


def _write_json(
    frames: Iterator[pl.DataFrame], write: Callable[[str], Any], as_lines: bool
) -> None:
    opening = "[\n"
    for frame in filter(len, frames):
        lines = frame.write_ndjson()
        write(lines if as_lines else opening + lines[:-1].replace("\n", ",\n"))
        opening = ",\n"
    if not as_lines:
        write("\n]\n" if opening == ",\n" else "[]\n")


def _write_columnar(frames: Iterator[pl.DataFrame], draft: Path, format: Format) -> None:
    """Polars cannot append to such a file, so spool the frames to files and then join those."""
    with tempfile.TemporaryDirectory(prefix=draft.name, dir=draft.parent) as folder:
        parts: list[Path] = []
        try:
            for frame in frames:
                parts.append(Path(folder, str(len(parts))))
                frame.write_parquet(parts[-1], compression="lz4", statistics=False)
            rows = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
            rows.sink_parquet(draft) if format == "parquet" else rows.sink_ipc(draft)
        except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
            raise OSError(str(error)) from error


def _write_workbook(
    frames: Iterator[pl.DataFrame], names: list[str] | None, draft: Path, verbatim: bool
) -> None:
    import xlsxwriter

    with tempfile.TemporaryDirectory() as folder:
        options = {"constant_memory": True, "tmpdir": folder, "remove_timezone": True}
        options |= {"default_date_format": "yyyy-mm-dd", "nan_inf_to_errors": True}
        book = xlsxwriter.Workbook(draft, options)
        sheet = book.add_worksheet()
        rows = chain([names] if names else [], (row for frame in frames for row in frame.rows()))
        for number, row in enumerate(rows):
            limits.check_limit("The number of rows in a sheet", number + 1, _SHEET_ROWS)
            limits.check_limit("The number of columns in a sheet", len(row), _SHEET_COLUMNS)
            for column, cell in enumerate(row):
                cell = _retyped(cell) if verbatim and isinstance(cell, str) else cell
                if isinstance(cell, str) or (isinstance(cell, int) and abs(cell) >= 1e15):
                    limits.check_limit("The length of a cell", len(str(cell)), _CELL_LENGTH)
                    sheet.write_string(number, column, str(cell))  # never a formula, never rounded
                else:
                    sheet.write(number, column, cell)
        try:
            book.close()
        except xlsxwriter.exceptions.XlsxFileError as error:
            raise OSError(str(error)) from error


def _retyped(text: str) -> Any:
    """Restore the integer or date of a sheet's cell that was read as text."""
    for parse in (int, datetime.fromisoformat):
        with suppress(ValueError):
            if str(parse(text)) == text:
                return parse(text)
    return text
