"""Open any source of a table: a path, standard input, an open file or an object in memory."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from glob import glob
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from penchant import limits
from penchant.errors import InputError, PenchantError, SettingError
from penchant.forks import check_polars
from penchant.io import delimited, frames
from penchant.io.dialect import Hints
from penchant.io.options import FileOptions, check_options
from penchant.io.table import LINE_NUMBER, Dialect, Table, quoted
from penchant.io.workbook import read_workbook

_CODECS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_READ_ERRORS = (
    *(OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError),
)


def is_file(data: Any) -> bool:
    """Whether data is a path or an open file."""
    return isinstance(data, str | os.PathLike | io.IOBase) or hasattr(type(data), "read")


@contextmanager
def open_source(data: Any, options: FileOptions, expected: Hints) -> Iterator[Table | Any]:
    """A table, or the SciPy matrix of a file that holds one. Damage becomes an `InputError`."""
    check_polars()
    check_options(options)
    source = _name(data)
    try:
        with ExitStack() as stack:
            if not is_file(data):
                opened = frames.from_memory(data)
            elif parts := parquet_parts(data):
                opened = _from_parquet([str(part) for part in parts], source)
            else:
                opened = _from_stream(
                    _binary(data, options, stack), source, options, expected, stack
                )
            if isinstance(opened, Table) and (decimal := options.get("decimal")):
                opened = replace(opened, dialect=replace(opened.dialect, decimal=decimal))
            yield opened
    except PenchantError:
        raise
    except _READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({quoted(error)})"
        raise InputError(f"Cannot read {source}: {reason}.") from error


@contextmanager
def open_table(data: Any, options: FileOptions, expected: Hints) -> Iterator[Table]:
    """As `open_source`, but a sparse matrix is an error."""
    with open_source(data, options, expected) as table:
        if not isinstance(table, Table):
            raise InputError(f"{_name(data)} holds a sparse matrix, and a table is needed here.")
        yield table


def parquet_parts(data: Any) -> list[Path]:
    """The files of a Parquet file, folder or glob; none if data is anything else."""
    if not isinstance(data, str | os.PathLike) or data == "-":
        return []
    if not os.fspath(data) or "\0" in str(data):
        raise InputError(f"{data!r} is not a file name.")
    path = Path(os.path.expanduser(data))  # noqa: PTH111 (which does not raise for a name like ~x)
    if path.exists() and not path.is_dir():
        return [path] if path.is_file() and _is_parquet(path) else []
    matches = [path] if path.is_dir() else list(map(Path, glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        raise InputError(f"There is no file {data}.")
    found = [(match.parent, match) for match in matches if match.is_file()]
    found += [(match, part) for match in matches for part in match.rglob("*") if part.is_file()]
    # Spark leaves markers, checksums and unfinished parts under such names.
    parts = {
        part
        for top, part in found
        if not any(name[0] in "._" for name in part.relative_to(top).parts)
    }
    parts = {part for part in parts if part.suffix == ".parquet" or _is_parquet(part)}
    if not parts:
        raise InputError(f"{data} has no Parquet files. Other forms are read one file at a time.")
    return sorted(parts)


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5) in (b"PAR1\x15", b"PAR1\x19")


def _name(data: Any) -> str:
    if isinstance(data, str | os.PathLike):
        return "standard input" if data == "-" else str(data)
    return str(getattr(data, "name", "the file")) if is_file(data) else "the table"


def _binary(data: Any, options: FileOptions, stack: ExitStack) -> Any:
    if isinstance(data, str | os.PathLike) and data != "-":
        return stack.enter_context(Path(os.path.expanduser(data)).open("rb"))  # noqa: PTH111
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
        piece = self._start.read(len(buffer)) or self._stream.read(min(len(buffer), 1 << 18))
        buffer[: len(piece)] = piece
        return len(piece)


def _from_stream(
    file: Any,
    source: str,
    options: FileOptions,
    expected: Hints,
    stack: ExitStack,
    nested: bool = False,
) -> Table | Any:
    start = file.read(16)
    stream: Any = io.BufferedReader(_PrefixedStream(start, file), 1 << 20)
    for magic, decompress in _CODECS.items():
        if start.startswith(magic) and not nested:
            return _from_stream(
                stack.enter_context(decompress(stream)), source, options, expected, stack, True
            )
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source} is an old or locked Excel file. Save it as xlsx or CSV.")
    if start.startswith((b"PAR1\x15", b"PAR1\x19")):
        return _from_parquet(_read_all(stream, source), source)
    if start.lower().startswith(b"%%matrixmarket"):
        return _read_matrix(_read_all(stream, source), source)
    if not start.startswith(b"PK\x03\x04") or nested:
        return _from_text(stream, source, options, expected)
    content = _read_all(stream, source)
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = [
        part
        for part in archive.infolist()
        if not (part.filename.endswith("/") or "__MACOSX" in part.filename)
    ]
    names = [part.filename for part in members]
    if any(part.header_offset < 0 for part in members):
        raise zipfile.BadZipFile("a part starts before the file does")
    if any(part.flag_bits & 1 for part in members):
        raise InputError(f"{source} is locked with a password. Unpack it first.")
    if len(members) == 1 and not names[0].endswith(".npy"):
        return _from_stream(archive.open(members[0]), source, options, expected, stack, True)
    _check_unpacked(source, sum(part.file_size for part in members))
    if "xl/workbook.xml" in names:
        return read_workbook(archive, source, options, expected)
    if "format.npy" in names:
        return _read_matrix(content, source)
    raise InputError(f"{source} is not a workbook, a SciPy matrix or one zipped table. Unpack it.")


def _read_all(stream: io.BufferedIOBase, source: str) -> bytes:
    content = io.BytesIO()
    while content.write(stream.read(1 << 24)):
        _check_unpacked(source, content.tell())
    return content.getvalue()


def _check_unpacked(source: str, size: int) -> None:
    limits.check_limit(f"The unpacked size of {source}", size, limits.UNPACKED_SIZE)
    limits.check_memory(f"Unpacking {source}", 4 * size, "Save it as a Parquet or CSV file.")


def _from_parquet(parts: list[str] | bytes, source: str) -> Table:
    partitioned = isinstance(parts, list) and len(parts) > 1
    frame = pl.scan_parquet(parts, glob=False, hive_partitioning=partitioned)
    return frames.from_lazy(frame, source, frame.collect_schema().names())


def _from_text(stream: Any, source: str, options: FileOptions, expected: Hints) -> Table:
    encoding = options.get("encoding") or "utf-8"
    try:
        text = io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise SettingError(f"{encoding!r} is not an encoding, such as cp1252 or utf-16.") from None
    blocks = delimited.blocks(text, source)
    first = next(blocks, "")
    line_end = text.newlines if isinstance(text.newlines, str) else "\n"
    dialect = Dialect(encoding=encoding, byte_order_mark=first[:1] == "\ufeff", line_end=line_end)
    first = first.removeprefix("\ufeff")
    opening = "".join(first[:200].split())
    if opening.startswith('[{"'):
        content = io.BytesIO()
        for block in chain([first], blocks):
            content.write(block.encode())
            _check_unpacked(source, 4 * content.tell())
        frame = pl.read_json(content.getvalue(), infer_schema_length=None)
        return frames.from_lazy(frame.lazy(), source, frame.columns)
    if opening.startswith('{"'):
        return _from_json_lines(first, blocks, source)
    return delimited.read_delimited(chain([first], blocks), source, dialect, options, expected)


def _from_json_lines(first: str, blocks: Iterator[str], source: str) -> Table:
    found = pl.scan_ndjson(first.encode(), infer_schema_length=None).collect_schema()
    # As text, a column may hold integers in one block and words or fractions in the next.
    schema = {
        name: dtype if dtype.base_type() in (pl.List, pl.Boolean) else pl.String
        for name, dtype in found.items()
    }

    numbers: dict[str, Any] = {}

    def parsed(block: bytes) -> pl.DataFrame:
        with suppress(pl.exceptions.ComputeError):
            return pl.read_ndjson(block, schema=schema | numbers)
        numbers.clear()
        return pl.read_ndjson(block, schema=schema)

    def batches() -> Iterator[pl.DataFrame]:
        row = 1
        texts = filter(str.strip, chain([first], blocks))
        for batch in delimited.look_ahead(parsed, map(str.encode, texts)):
            batch.columns = [str(at) for at in range(batch.width)]
            yield batch.with_row_index(LINE_NUMBER, row)
            row += len(batch)

    def rest(forms: dict[str, Any]) -> Iterator[pl.DataFrame]:
        for key, form in forms.items():
            if form is not None and found[name := list(schema)[int(key)]].is_numeric():
                numbers[name] = form
        return rows

    rows = batches()
    return Table(source, list(schema), next(rows), rest)


def _read_matrix(content: bytes, source: str) -> Any:
    from scipy import io as matrix_io
    from scipy import sparse

    try:
        if content.startswith(b"PK"):
            matrix: Any = sparse.load_npz(io.BytesIO(content))
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            return matrix
        if b"\0" in content:  # which would crash SciPy's parser
            raise InputError(f"{source} is damaged: a MatrixMarket file holds only text.")
        # SciPy allocates as many entries as the header declares.
        if matrix_io.mminfo(io.BytesIO(content))[2] > 2 * len(content):
            raise InputError(f"{source} is cut short: it has fewer entries than it says.")
        return matrix_io.mmread(io.BytesIO(content + b"\n"))
    except PenchantError:
        raise
    except Exception as error:  # SciPy's readers raise a dozen types
        raise InputError(f"Cannot read the matrix in {source}: {quoted(error)}.") from error
