"""Ten million rows from PostgreSQL, beside the bare driver. The tests share its server."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from adbc_driver_postgresql import dbapi

import penchant
from benchmarks.harness import Bench, Row, timed, within_row

PASSWORD = "s3cret-Pw"


def run(bench: Bench) -> Iterator[Row]:
    frame = pl.read_parquet(bench.data / "ml10m.parquet")
    with server() as uri:
        with dbapi.connect(uri, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("ratings", frame)
            cursor.execute("VACUUM ratings")
        query = "SELECT * FROM ratings"
        ours = timed(lambda: penchant.read(uri, query=query), 2)[0]
        bare = timed(lambda: _bare_read(uri, query), 2)[0]
    yield within_row("ml10m from PostgreSQL to `Ratings`, against ADBC to Arrow", ours, bare)


def _bare_read(uri: str, query: str) -> object:
    with dbapi.connect(uri) as connection, connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetch_arrow_table()


def programs() -> Path | None:
    """The folder of the server's programs, which Debian keeps off the path."""
    found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return next((Path(program).resolve().parent for program in found if program), None)


@contextmanager
def server() -> Iterator[str]:
    """Start a server that asks for a password, and give its URI."""
    with tempfile.TemporaryDirectory() as folder, socket.socket() as free:
        Path(folder, "password").write_text(PASSWORD)
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)

        def call(program: str, *arguments: str) -> None:
            command = [programs() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "-U", "shop", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N")
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        call("pg_ctl", "start", "-l", "log", "-o", options)
        try:
            yield f"postgresql://shop:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")
