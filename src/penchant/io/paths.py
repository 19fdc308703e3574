"""The files that a path stands for: one file, or the parts of a table in a folder or a glob."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from glob import glob
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from penchant.errors import InputError
from penchant.io import uris
from penchant.permissions import PUBLIC, Access

PARQUET_MAGIC = b"PAR1\x15", b"PAR1\x19"

_TABLE_NAME = re.compile(r".*\.(csv|tsv|jsonl|ndjson|feather|arrow)(\.(gz|bz2|xz|zst))?", re.I)
# Hadoop's rule. Spark leaves markers, checksums and unfinished parts under such names.
_HIDDEN = re.compile(r"(^|/)(\.(?!\./)|_[^/=]*(/|$))")
# Table formats that keep deleted rows in their Parquet files: the mark of each, and its reader.
_VERSIONED = {
    "_delta_log": ("a Delta Lake", "polars.read_delta"),
    "metadata/*.metadata.json": ("an Iceberg", "polars.scan_iceberg"),
    ".hoodie": ("a Hudi", "Hudi"),
}


class Part(NamedTuple):
    """One file of a table."""

    path: Path
    keys: dict[str, str | None]
    """Hive partition keys: the columns that folders such as `month=3` stand for."""


def is_file(data: Any) -> bool:
    """Whether data is a path or an open file."""
    return isinstance(data, str | os.PathLike | io.IOBase) or hasattr(type(data), "read")


def local_path(data: Any) -> Path | None:
    """The path that data names, which may be a glob. None for anything else."""
    if not isinstance(data, str | os.PathLike) or data == "-" or uris.is_postgres(data):
        return None
    if not os.fspath(data) or "\0" in str(data):
        raise InputError(f"{uris.redacted(str(data))!r} is not a file name.")
    # Path.expanduser raises for a name like ~x.
    return Path(os.path.expanduser(uris.database_file(data) or data))  # noqa: PTH111


def first_bytes(path: Path) -> bytes:
    """The 16 bytes that tell a file's format. A pipe is not looked into."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(16)
    return b""


def is_parquet(path: Path) -> bool:
    """Whether this is a Parquet file."""
    return first_bytes(path).startswith(PARQUET_MAGIC)


def find_parts(path: Path, source: str) -> list[Part]:
    """The file at a path, or the tables in a folder or glob, sorted by name."""
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 (which takes any name)
        return [Part(path, {})]
    top, names = _expand(path)
    if not names:
        raise InputError(f"There is no file {'in ' * _is_dir(path)}{source}.")
    parquet = [name for name in names if name.endswith(".parquet") or is_parquet(top / name)]
    others = [name for name in names if _TABLE_NAME.fullmatch(name)]
    if parquet and (mixed := sorted(set(others) - set(parquet))):
        raise InputError(
            f"{source} holds both Parquet files and others, such as {mixed[0]}. Say which to "
            f"read with a glob, such as {top / '**' / '*.parquet'}."
        )
    if parquet:
        _check_unversioned(top, parquet, source)
    chosen = parquet or (others if top == path and others else names)
    return [Part(top / name, _partition_keys(name)) for name in chosen]


def files_of(data: Any) -> list[Path]:
    """The files that reading data would open; empty if reading it would fail."""
    with suppress(InputError, OSError):
        if (path := local_path(data)) is not None:
            return [part.path for part in find_parts(path, "")]
    return []


def access_of(*sources: Any) -> Access:
    """Who may read all of these: paths, open files, and objects that keep their own `_access`."""
    access = PUBLIC
    for source in sources:
        if isinstance(own := getattr(source, "_access", None), Access):
            access &= own
        elif is_file(source):
            with suppress(OSError, AttributeError, ValueError):
                for status in _statuses(source):
                    access &= Access.of(status)
    return access


def _statuses(source: Any) -> Iterator[os.stat_result]:
    path = local_path(source)
    if path is None:
        yield os.fstat((sys.stdin if source == "-" else source).fileno())
    else:
        yield from (file.stat() for file in [path] * _is_dir(path) + files_of(source))


def _is_dir(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (which takes any name)


def _expand(path: Path) -> tuple[Path, list[str]]:
    """The folder that was given, or in which a glob starts, and the files' names below it."""
    top, pattern = path, "*"
    if not _is_dir(path):
        top = Path(*takewhile(lambda name: not re.search(r"[*?[]", name), path.parent.parts))
        pattern = str(path.relative_to(top))
    files: set[str] = set()
    for match in glob(pattern, root_dir=top, recursive=True):  # noqa: PTH207
        place = os.path.join(top, match)  # noqa: PTH118 (pathlib is slow for thousands of files)
        if os.path.isfile(place):  # noqa: PTH113
            files.add(match)
        for folder, _, names in os.walk(place):
            files.update(f"{match}{folder[len(place) :]}/{name}" for name in names)
    files = {os.path.normpath(name).replace(os.sep, "/") for name in files}
    files = {name for name in files if not _HIDDEN.search(name)}
    return top, sorted(files, key=lambda name: name.split("/"))


def _partition_keys(name: str) -> dict[str, str | None]:
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in re.findall(r"([^/=]+)=([^/]*)/", name)
    }


def _check_unversioned(top: Path, names: list[str], source: str) -> None:
    above_keys = {re.sub(r"[^/]*(=.*)?$", "", name, count=1) for name in names}
    folders = {(top / name).absolute() for name in above_keys}
    for folder in folders.union(*(folder.parents for folder in folders)):
        for mark, (name, reader) in _VERSIONED.items():
            if glob(mark, root_dir=folder):  # noqa: PTH207
                raise InputError(
                    f"{source} is in {name} table, whose files also hold deleted and replaced "
                    f"rows. Read the live rows with {reader}, and give that dataframe, or save it "
                    "as plain Parquet."
                )
