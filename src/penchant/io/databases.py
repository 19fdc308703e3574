"""The result of a query on SQLite, DuckDB or PostgreSQL. A read cannot change the database.

Files are opened read-only. On PostgreSQL the query runs in a read-only transaction, which is
rolled back. A caller's own connection is left as it was found.
"""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from penchant.errors import InputError, PenchantError, SettingError, needs_extra
from penchant.io import dtypes, frames, uris
from penchant.io.paths import first_bytes, local_path
from penchant.io.table import Table

_DRIVERS = {
    "sqlite3": "SQLite",
    "duckdb": "DuckDB",
    "psycopg": "PostgreSQL",
    "psycopg2": "PostgreSQL",
    "adbc_driver_manager": None,
    "sqlalchemy": None,
}
_TABLES = (
    "SELECT CAST(table_schema AS text), CAST(table_name AS text) FROM information_schema.tables "
    "WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2"
)
_SQLITE_TABLES = (
    "SELECT 'main', name FROM sqlite_master "
    "WHERE type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_' ORDER BY 2"
)
# Literals, quoted names and comments, in which a semicolon does not end the statement.
_QUOTED = re.compile(
    r"""\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(\$\w*\$).*?\1|(?P<comment>--[^\n]*|/\*.*?\*/)""",
    re.S,
)
_FETCHED_ROWS = 200_000


def is_database(data: Any) -> bool:
    """Whether data is a database's URI or file, or a connection to one."""
    if _driver(data) or uris.is_postgres(data) or uris.database_file(data) is not None:
        return True
    return (path := local_path(data)) is not None and _file_format(path) is not None


def name_of(data: Any) -> str:
    """A database, as a message names it."""
    return "the database" if _driver(data) else uris.redacted(str(data))


def read_query(data: Any, query: str | None) -> Table:
    """The rows of a query, or without one those of the database's only table."""
    source, secrets, notes = name_of(data), list[str](), []
    statement = None if query is None else _one_statement(query)
    if uris.is_postgres(data):
        data, secrets = uris.for_libpq(data)
    try:
        with ExitStack() as stack:
            connection = _connect(data, stack)
            if (system := _system(connection)) == "PostgreSQL":
                stack.enter_context(_read_only_transaction(connection))
            if statement is None:
                tables = _fetch(connection, _SQLITE_TABLES if system == "SQLite" else _TABLES)
                name = _only_table(tables, source)
                statement, notes = f"SELECT * FROM {name}", [f"Read the table {name}."]
            frame = _fetch(connection, statement)
    except (PenchantError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # each driver has its own types
        problem = " ".join(str(error).split())
    else:
        return replace(
            frames.from_lazy(dtypes.plain(frame.lazy()), source, frame.columns), notes=notes
        )
    # Raised out here, so that it does not carry the driver's error, which may quote the URI.
    for secret in secrets:
        problem = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", problem)
    raise InputError(f"Cannot read {source}: {uris.redacted(problem)[:500]}")


def _one_statement(query: str) -> str:
    """The query as a subquery, where no database allows a statement that writes."""
    if not isinstance(query, str):
        raise SettingError(f"query must be SQL text, not a {type(query).__name__}.")
    bare = _QUOTED.sub(lambda it: (" " if it["comment"] else "_") * len(it[0]), query)
    bare = bare.rstrip("; \t\r\n")
    if ";" in bare or not re.match(r"(?i)[\s(]*(select|with|values|table|from|(un)?pivot)\b", bare):
        raise SettingError(
            "query (--query) must be one SELECT statement, such as 'SELECT * FROM orders'. "
            "Reading never changes a database."
        )
    return f"SELECT * FROM (\n{query[: len(bare)]}\n) AS query"


def _only_table(tables: pl.DataFrame, source: str) -> str:
    names = [
        ".".join(map(_identifier, row[1:] if row[0] in ("main", "public") else row))
        for row in tables.rows()
    ]
    if not names:
        raise InputError(f"{source} has no tables.")
    if len(names) > 1:
        raise InputError(
            f"{source} has the tables {', '.join(names[:20])}{', ...' * (len(names) > 20)}. Say "
            f"what to read with query= (--query), such as 'SELECT * FROM {names[0]}'."
        )
    return names[0]


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _driver(data: Any) -> str | None:
    """The package that a connection is from. None for anything else."""
    for base in type(data).__mro__:
        package = base.__module__.partition(".")[0].lstrip("_")
        if package in _DRIVERS and re.search("(?i)connection$|^engine$", base.__name__):
            return package
    return None


def _file_format(path: Path) -> str | None:
    start = first_bytes(path)
    if start == b"SQLite format 3\0":
        return "sqlite"
    return "duckdb" if start[8:12] == b"DUCK" and start[14:] == bytes(2) else None


def _connect(data: Any, stack: ExitStack) -> Any:
    """A driver's connection, which the stack closes unless it is the caller's."""
    if _driver(data) == "sqlalchemy":
        wrapper = stack.enter_context(data.connect()) if hasattr(data, "connect") else data
        return wrapper.connection.driver_connection
    if _driver(data):
        return data
    path = None if uris.is_postgres(data) else local_path(data)
    with needs_extra("sql"):
        if path is None:
            from adbc_driver_postgresql import dbapi as postgres

            return stack.enter_context(postgres.connect(data, autocommit=True))
        if _file_format(path) == "sqlite":
            from adbc_driver_sqlite import dbapi as sqlite

            return stack.enter_context(sqlite.connect(f"{path.absolute().as_uri()}?mode=ro"))
        if _file_format(path) == "duckdb":
            import duckdb

            return stack.enter_context(duckdb.connect(str(path), read_only=True))
    raise InputError(f"There is no SQLite or DuckDB file {path}.")


def _system(connection: Any) -> str:
    """The kind of database at the other end of a connection."""
    system = _DRIVERS.get(driver := _driver(connection) or "")
    if driver == "adbc_driver_manager":
        # Asking PostgreSQL for its name would open a transaction.
        is_postgres = _adbc_transaction_status(connection) is not None
        system = "PostgreSQL" if is_postgres else connection.adbc_get_info()["vendor_name"]
    if system not in ("SQLite", "DuckDB", "PostgreSQL"):
        raise InputError(
            "Only SQLite, DuckDB and PostgreSQL can be queried. Read the rows into a dataframe, "
            "and give that."
        )
    return str(system)


def _adbc_transaction_status(connection: Any) -> str | None:
    with suppress(connection.Error):  # only PostgreSQL's driver has this option
        return str(connection.adbc_connection.get_option("adbc.postgresql.transaction_status"))
    return None


@contextmanager
def _read_only_transaction(connection: Any) -> Iterator[None]:
    """In PostgreSQL. Within a transaction of the caller's, a savepoint keeps its work."""
    if _driver(connection) == "adbc_driver_manager":
        idle = _adbc_transaction_status(connection) == "idle"
    else:
        idle = connection.info.transaction_status == 0
    with connection.cursor() as cursor:
        cursor.execute("BEGIN" if idle else "SAVEPOINT penchant")
        try:
            cursor.execute("SET TRANSACTION READ ONLY")
            yield
        finally:
            with suppress(Exception):  # a lost connection has rolled back already
                for statement in (
                    ["ROLLBACK"] if idle else ["ROLLBACK TO penchant", "RELEASE penchant"]
                ):
                    cursor.execute(statement)
            if idle:
                with suppress(Exception):  # which is an error where every statement commits
                    connection.rollback()


def _fetch(connection: Any, statement: str) -> pl.DataFrame:
    driver = _driver(connection)
    if driver == "duckdb":
        return pl.DataFrame(connection.sql(statement))
    with closing(connection.cursor()) as cursor:
        if driver != "adbc_driver_manager":
            cursor.execute(statement)
            return _from_cursor(cursor)
        with ThreadPoolExecutor(1) as pool:
            fetching = pool.submit(_fetch_arrow, cursor, statement, _system(connection))
            try:
                while not wait([fetching], 0.1).done:  # a signal is handled between two waits
                    pass
                return fetching.result()
            except (KeyboardInterrupt, SystemExit):
                with suppress(connection.Error):  # SQLite's driver cannot cancel
                    cursor.adbc_cancel()
                raise


def _fetch_arrow(cursor: Any, statement: str, system: str) -> pl.DataFrame:
    if system == "SQLite":
        # Any cell may have any type, and the driver takes a column's from the first batch.
        cursor.execute(f"SELECT count(*) + 1 FROM ({statement})")
        rows = cursor.fetch_polars().item()
        cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(rows)})
    cursor.execute(statement)
    frame: pl.DataFrame = cursor.fetch_polars()
    return frame


def _from_cursor(cursor: Any) -> pl.DataFrame:
    """The rows of a DB-API driver that has no Arrow interface."""
    names = [column[0] for column in cursor.description]
    batches = [pl.LazyFrame(schema=dict.fromkeys(names, pl.Null))]
    while rows := cursor.fetchmany(_FETCHED_ROWS):
        columns = zip(
            *(row.values() if isinstance(row, Mapping) else row for row in rows), strict=True
        )
        series = [frames.as_series(it).alias(name) for name, it in zip(names, columns, strict=True)]
        batches.append(dtypes.plain(pl.LazyFrame(series)))
    return dtypes.common(batches).collect()
