"""Compressed streams and zip archives, and the binary files that are no table at all."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from penchant import limits
from penchant.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ERRORS = EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile
"""What damaged data raises, besides `OSError`."""


class Codec(NamedTuple):
    """A compression format. Both functions wrap a binary stream, and leave it open."""

    magic: bytes
    """A regular expression for its first bytes."""
    reader: Callable[[Any], Any]
    writer: Callable[[Any], Any]


CODECS = {
    # By default, gzip would record the draft's name and the time.
    ".gz": Codec(rb"\x1f\x8b", gzip.open, lambda file: gzip.GzipFile("", "wb", 6, file, 0)),
    ".bz2": Codec(rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open, partial(bz2.open, mode="wb")),
    ".xz": Codec(rb"\xfd7zXZ", lzma.open, partial(lzma.open, mode="wb")),
    ".zst": Codec(rb"\(\xb5/\xfd|[P-_]\*M\x18", zstd.open, partial(zstd.open, mode="wb")),
}

_UNPACK, _EXPORT = "Unpack it first.", "Save the table as CSV or Parquet."
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": ("an old or locked Excel file", "Save it as xlsx or CSV."),
    rb"\x04\x22M\x18": ("compressed with LZ4", _UNPACK),
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ][\0 0]": ("a 7z, RAR or tar archive", _UNPACK),
    rb"SQLite format 3\0|.{8}DUCK..\0": ("a database", "Give the path of its own file."),
    rb"\x93NUMPY": ("a NumPy array", "Load it with numpy.load, and give the array."),
    rb"\x80[\x02-\x05]": ("a Python pickle", _EXPORT),
    rb"%PDF-\d": ("a PDF document", _EXPORT),
    rb'.{4}\0{4}\{"__metadata__":\{"penchant"': ("a model", "Are the arguments swapped?"),
}
_JUNK = re.compile(r"\..*|__MACOSX|Thumbs\.db|desktop\.ini", re.I)


def codec_of(start: bytes) -> Codec | None:
    """The format of a stream that starts with these bytes, if it is compressed."""
    return next((codec for codec in CODECS.values() if re.match(codec.magic, start)), None)


def zip_members(archive: zipfile.ZipFile, source: str) -> list[zipfile.ZipInfo]:
    """The files in an archive, without those that macOS and Windows add."""
    members = [
        member
        for member in archive.infolist()
        if not member.filename.endswith("/")
        and not any(map(_JUNK.fullmatch, PurePosixPath(member.filename).parts))
    ]
    if any(member.header_offset < 0 for member in archive.infolist()):
        raise zipfile.BadZipFile("a part starts before the file does")
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise InputError(f"{source} is locked with a password. {_UNPACK}")
    return members


def read_all(stream: io.BufferedIOBase, source: str) -> bytes:
    """The rest of a stream, unless it is too large."""
    content = io.BytesIO()
    while content.write(stream.read(1 << 24)):
        check_unpacked(source, content.tell())
    return content.getvalue()


def check_unpacked(source: str, size: int) -> None:
    """Refuse content of so many bytes that it cannot be held and parsed."""
    limits.check_limit(f"The unpacked size of {source}", size, limits.UNPACKED_SIZE)
    limits.check_memory(f"Unpacking {source}", 4 * size, "Save it as a Parquet or CSV file.")


def refuse_other_formats(start: bytes, source: str) -> None:
    """Raise if a stream starts as a known format that is not read as a table."""
    for magic, (name, remedy) in _OTHER_FORMATS.items():
        if re.match(magic, start, re.S):
            raise InputError(f"{source} is a binary file, not a table: it is {name}. {remedy}")
