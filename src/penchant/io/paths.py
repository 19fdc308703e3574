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
    top, files = _expand(path)
    if not files:
        raise InputError(f"There is no file {'in ' * _is_dir(path)}{source}.")
    parquet = [file for file in files if file.suffix == ".parquet" or is_parquet(file)]
    others = [file for file in files if _TABLE_NAME.fullmatch(file.name)]
    if parquet and (mixed := sorted(set(others) - set(parquet))):
        raise InputError(
            f"{source} holds both Parquet files and others, such as {mixed[0].name}. Say which to "
            f"read with a glob, such as {top / '**' / '*.parquet'}."
        )
    _check_unversioned(parquet, source)
    chosen = parquet or (others if top == path and others else files)
    return [Part(file, _partition_keys(file.parent.relative_to(top))) for file in chosen]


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


def _expand(path: Path) -> tuple[Path, list[Path]]:
    """The folder that was given, or the one in which a glob starts, and the files below it."""
    if _is_dir(path):
        top, matches = path, [path]
    else:
        top = Path(*takewhile(lambda name: not re.search(r"[*?[]", name), path.parent.parts))
        matches = list(map(Path, glob(str(path), recursive=True)))  # noqa: PTH207
    found = {file for match in matches for file in (match, *match.rglob("*")) if file.is_file()}
    return top, sorted(
        file for file in found if not any(map(_is_hidden, file.relative_to(top).parts))
    )


def _is_hidden(name: str) -> bool:
    """Hadoop's rule. Spark leaves markers, checksums and unfinished parts under such names."""
    return name != ".." and name[0] in "._" and (name[0] == "." or "=" not in name)


def _partition_keys(folder: Path) -> dict[str, str | None]:
    pairs = (name.split("=", 1) for name in folder.parts if "=" in name[1:])
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def _check_unversioned(files: list[Path], source: str) -> None:
    folders = {file.parent.absolute() for file in files}
    for folder in folders.union(*(folder.parents for folder in folders)):
        for mark, (name, reader) in _VERSIONED.items():
            if "=" not in folder.name and glob(mark, root_dir=folder):  # noqa: PTH207
                raise InputError(
                    f"{source} is in {name} table, whose files also hold deleted and replaced "
                    f"rows. Read the live rows with {reader}, and give that dataframe, or save it "
                    "as plain Parquet."
                )
