"""Database URIs: what they name, and how to show one without its password."""

import os
import re
from typing import Any
from urllib.parse import unquote

from penchant.errors import InputError

_FILE = re.compile(r"(?:sqlite|duckdb)\w*(?:\+\w+)?://([^?]*)(?:\?.*)?", re.I | re.S)
_POSTGRES = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.I)
# The user and password, the hosts, the database and the parameters, with no part in doubt.
_WELL_FORMED = re.compile(
    r"(?:[^@/:?]*(?::(?P<password>[^@/]*))?@)?[^@/?]*(?:/[^@?]*)?"
    r"(?:\?\w+=[^@&=]*(?:&\w+=[^@&=]*)*)?"
)
_CONNECT_SECONDS = 15


def redacted(text: str) -> str:
    """Text without whatever could be the password of a URI or a connection string in it."""
    text = re.sub(r"(\w\w://?[^\s:/]*:).*@", r"\1***@", text)
    return re.sub(r"(?i)((?:password|pwd)=)(?:'[^'\n]*'|\S+?(?=[:.,]?(?:\s|$)))", r"\1***", text)


def database_file(data: Any) -> str | None:
    """The path in a SQLite or DuckDB URI.

    After three slashes it is relative, as in SQLAlchemy, if there is such a file; else absolute.
    """
    if not isinstance(data, str) or not (match := _FILE.fullmatch(data)):
        return None
    path = unquote(match[1])
    relative = path.removeprefix("/")
    return relative if os.path.exists(relative) else path  # noqa: PTH110 (which takes any name)


def is_postgres(data: Any) -> bool:
    """Whether data is a PostgreSQL URI."""
    return isinstance(data, str) and bool(_POSTGRES.match(data))


def for_libpq(uri: str) -> tuple[str, list[str]]:
    """A PostgreSQL URI as libpq takes it, with a limit on the time to connect, and its passwords.

    A malformed URI is refused here, since libpq would quote pieces of its password.
    """
    rest = uri.split("://", 1)[1]
    match = _WELL_FORMED.fullmatch(rest)
    if not match or re.search(r"%(?![0-9A-Fa-f]{2})|%00|\0", rest):
        raise InputError(
            "This is not a valid PostgreSQL URI, such as postgresql://user:secret@host/database. "
            "In a password, write @ as %40, / as %2F, & as %26, = as %3D and % as %25."
        )
    passwords = [match["password"], *re.findall(r"[?&]\w*password=([^&]*)", rest)]
    if "connect_timeout=" not in rest and "PGCONNECT_TIMEOUT" not in os.environ:
        rest += (
            f"{'&' if '?' in rest.rpartition('@')[2] else '?'}connect_timeout={_CONNECT_SECONDS}"
        )
    return f"postgresql://{rest}", [form for it in passwords if it for form in (it, unquote(it))]
