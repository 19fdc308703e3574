"""Open any source of a table: files, standard input, a database or an object in memory."""

import io
import os
import sys
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from penchant.errors import InputError, PenchantError, SettingError
from penchant.forks import check_polars
from penchant.io import (
    columnar,
    compression,
    databases,
    decoding,
    delimited,
    frames,
    json_records,
    parts,
)
from penchant.io.dialect import Hints
from penchant.io.matrices import read_matrix
from penchant.io.options import FileOptions, check_options
from penchant.io.paths import PARQUET_MAGIC, find_parts, is_file, is_parquet, local_path
from penchant.io.table import Dialect, Table, quoted
from penchant.io.uris import redacted
from penchant.io.workbook import read_workbook

_READ_ERRORS = (
    *(OSError, NotImplementedError, UnicodeError, *compression.ERRORS),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
)
_PEEK = 2048  # bytes, from which the format is told
_LAYERS = 2  # of compression, such as a zipped .csv.gz; an archive can be made to hold itself


@contextmanager
def open_source(data: Any, options: FileOptions, hints: Hints) -> Iterator[Table | Any]:
    """A table, or the SciPy matrix of a file that holds one. Damage becomes an `InputError`."""
    check_polars()
    check_options(options)
    source = _name(data)
    try:
        with ExitStack() as stack:
            opened = _open(data, source, options, hints, stack)
            if isinstance(opened, Table) and (decimal := options.get("decimal")):
                opened = opened.with_decimal(decimal)
            yield opened
    except PenchantError:
        raise
    except _READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({quoted(error)})"
        raise InputError(f"Cannot read {source}: {reason}.") from error


@contextmanager
def open_table(data: Any, options: FileOptions, hints: Hints) -> Iterator[Table]:
    """As `open_source`, but a sparse matrix is an error."""
    with open_source(data, options, hints) as table:
        if not isinstance(table, Table):
            raise InputError(f"{_name(data)} holds a sparse matrix, and a table is needed here.")
        yield table


def _name(data: Any) -> str:
    if isinstance(data, str | os.PathLike):
        return "standard input" if data == "-" else redacted(str(data))
    return str(getattr(data, "name", "the file")) if is_file(data) else "the table"


def _open(data: Any, source: str, options: FileOptions, hints: Hints, stack: ExitStack) -> Any:
    if databases.is_database(data):
        return databases.read_query(data, options.get("query"))
    path = local_path(data)
    found = [] if path is None else parts.with_useful_keys(find_parts(path, source), hints)
    if options.get("query") is not None:
        raise SettingError(
            f"query (--query) needs a SQLite, DuckDB or PostgreSQL database, and {source} is none."
        )
    if not is_file(data):
        return frames.from_memory(data)
    if found and is_parquet(found[0].path):
        return columnar.read_parquet(found, source, hints.verbatim)
    if found and found[0].path != path:
        return parts.join(found, lambda file: open_table(file, options, hints), source)
    return _from_stream(_binary(path or data, options, stack), source, options, hints, stack)


def _binary(data: Any, options: FileOptions, stack: ExitStack) -> Any:
    if isinstance(data, Path):
        return stack.enter_context(data.open("rb"))
    file = getattr(sys.stdin, "buffer", sys.stdin) if isinstance(data, str) else data
    if isinstance(file.read(0), str):
        return io.BytesIO(file.read().encode(options.get("encoding") or "utf-8"))
    return file


class _PrefixedStream(io.RawIOBase):
    """Replays the bytes that were read to detect the format, since a pipe cannot seek."""

    def __init__(self, start: bytes, stream: Any) -> None:
        self._start, self._stream = io.BytesIO(start), stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._start.readinto(buffer):
            return size
        if isinstance(self._stream, io.BufferedReader):  # other streams may have only `read`
            return self._stream.readinto(memoryview(buffer)[: 1 << 20])
        piece = self._stream.read(min(len(buffer), 1 << 18))
        buffer[: len(piece)] = piece
        return len(piece)


def _from_stream(
    file: Any, source: str, options: FileOptions, hints: Hints, stack: ExitStack, layers: int = 0
) -> Table | Any:
    start = file.read(_PEEK)
    stream: Any = io.BufferedReader(_PrefixedStream(start, file), 1 << 20)
    if (codec := compression.codec_of(start)) and layers < _LAYERS:
        inner = stack.enter_context(codec.reader(stream))
        return _from_stream(inner, source, options, hints, stack, layers + 1)
    if start.startswith((*PARQUET_MAGIC, columnar.ARROW_FILE, columnar.ARROW_STREAM)):
        return columnar.read_bytes(compression.read_all(stream, source), source, hints.verbatim)
    if start.lower().startswith(b"%%matrixmarket"):
        return read_matrix(compression.read_all(stream, source), source)
    if not start.startswith(b"PK\x03\x04") or layers == _LAYERS:
        compression.refuse_other_formats(start, source)
        return _from_text(stream, source, options, hints)
    content = compression.read_all(stream, source)
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = compression.zip_members(archive, source)
    names = [member.filename for member in members]
    if len(members) == 1 and not names[0].endswith(".npy"):
        return _from_stream(archive.open(members[0]), source, options, hints, stack, layers + 1)
    compression.check_unpacked(source, sum(member.file_size for member in archive.infolist()))
    if "xl/workbook.xml" in names:
        return read_workbook(archive, source, options, hints)
    if "format.npy" in names:
        return read_matrix(content, source)
    listed = ", ".join(map(quoted, names[:5])) + ", ..." * (len(names) > 5)
    raise InputError(
        f"{source} is not an xlsx workbook, a SciPy matrix or one zipped table: it holds "
        f"{listed or 'no file'}. Unpack it, and give the file to read."
    )


def _from_text(stream: Any, source: str, options: FileOptions, hints: Hints) -> Table:
    encoding = options.get("encoding") or "utf-8"
    try:
        text = io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise SettingError(f"{encoding!r} is not an encoding, such as cp1252 or utf-16.") from None
    blocks = decoding.blocks(text, source)
    first = next(blocks, "")
    line_end = text.newlines if isinstance(text.newlines, str) else "\n"
    dialect = Dialect(encoding=encoding, byte_order_mark=first[:1] == "\ufeff", line_end=line_end)
    first = first.removeprefix("\ufeff")
    opening = "".join(first[:200].split())
    if opening.startswith('[{"'):
        return json_records.read_array(chain([first], blocks), source)
    if opening.startswith('{"'):
        return json_records.read_lines(first, blocks, source)
    return delimited.read_delimited(chain([first], blocks), source, dialect, options, hints)
