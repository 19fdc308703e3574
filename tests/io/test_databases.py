import signal
import socket
import sqlite3
import subprocess
import sys
import time
import traceback
from contextlib import closing
from datetime import datetime
from pathlib import Path

import duckdb
import psycopg
import pytest
import sqlalchemy
from adbc_driver_postgresql import dbapi
from psycopg.rows import dict_row

import penchant
from benchmarks import postgres
from penchant import read
from penchant.cli import run
from penchant.errors import InputError, PenchantError, SettingError
from penchant.io import uris

SETUP = """
CREATE TABLE ratings (user_id text, item_id integer, rating numeric(2, 1));
INSERT INTO ratings VALUES ('007', 1, 4), ('7', 1, 2.5), ('7', 2, 3), ('a;b', 2, NULL);
"""
ROWS = [("007", 1, 4.0), ("7", 1, 2.5), ("7", 2, 3.0)]
QUERY = "-- the best; first\nSELECT * FROM ratings WHERE user_id != 'a;b' AND rating > 2.5; -- end"


def rows(data, **options):
    return read(data, **options).to_frame().rows()


@pytest.fixture(scope="module")
def server():
    if postgres.programs() is None:
        pytest.skip("needs PostgreSQL's initdb")
    with postgres.server() as uri:
        yield uri


@pytest.fixture
def uri(server):
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {SETUP}")
    return server


@pytest.fixture
def sqlite_file(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop #1.db")) as connection:
        connection.executescript(SETUP)
    return path


@pytest.fixture
def duckdb_file(tmp_path):
    with duckdb.connect(path := tmp_path / "shop.duckdb") as connection:
        connection.execute(SETUP)
    return path


WAYS_IN = {
    "SQLite file": ("sqlite_file", str),
    "SQLite URI": ("sqlite_file", "sqlite:///{}".format),
    "sqlite3": ("sqlite_file", sqlite3.connect),
    "DuckDB file": ("duckdb_file", Path),
    "DuckDB URI": ("duckdb_file", "duckdb://{}".format),
    "duckdb": ("duckdb_file", duckdb.connect),
    "PostgreSQL URI": ("uri", str),
    "ADBC": ("uri", dbapi.connect),
    "psycopg": ("uri", lambda uri: psycopg.connect(uri, row_factory=dict_row)),
    "psycopg, autocommit": ("uri", lambda uri: psycopg.connect(uri, autocommit=True)),
    "SQLAlchemy": ("uri", lambda uri: sqlalchemy.create_engine(uri.replace(":", "+psycopg:", 1))),
}


@pytest.fixture(params=WAYS_IN)
def database(request):
    fixture, convert = WAYS_IN[request.param]
    yield (data := convert(request.getfixturevalue(fixture)))
    getattr(data, "close", getattr(data, "dispose", int))()


def test_a_query_or_the_only_table_is_read(database):
    assert rows(database, query=QUERY) == [ROWS[0], ROWS[2]]
    assert rows(database) == ROWS


def test_a_bad_query_is_an_error_that_leaves_the_connection_usable(database):
    with pytest.raises(InputError, match="absent"):
        read(database, query="SELECT * FROM absent")
    with pytest.raises(InputError, match="no rows"):
        read(database, query="SELECT * FROM ratings WHERE 1 = 0")
    assert rows(database) == ROWS


def test_a_read_cannot_change_the_database(database):
    for query in (
        "DELETE FROM ratings RETURNING *",
        "SELECT * FROM ratings; COMMIT; DROP TABLE ratings",
        "WITH gone AS (DELETE FROM ratings RETURNING *) SELECT * FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM ratings RETURNING *",
        "SELECT * INTO copy FROM ratings",
    ):
        with pytest.raises(PenchantError):
            read(database, query=query)
    assert rows(database) == ROWS


def test_a_function_cannot_write_and_the_callers_transaction_goes_on(uri):
    with psycopg.connect(uri) as connection:
        connection.execute("CREATE SEQUENCE tickets")
        connection.commit()
        connection.execute("DELETE FROM ratings WHERE user_id = '7'")
        for data in uri, connection:
            with pytest.raises(InputError, match="read-only"):
                read(data, query="SELECT user_id, item_id, nextval('tickets') FROM ratings")
        assert rows(connection) == ROWS[:1]
        connection.execute("DELETE FROM ratings")
        connection.rollback()
    assert rows(uri) == ROWS


def test_postgres_types(uri):
    ratings = read(
        uri,
        query="""SELECT md5(user_id)::uuid AS user_id, item_id::numeric AS item_id, rating,
        timestamptz '1970-01-02 01:00+01' AS time, interval '1 month' AS term, '{}'::jsonb AS more,
        ARRAY[1] AS list, inet '127.0.0.1' AS address FROM ratings WHERE user_id = '7'""",
    )
    assert ratings.to_frame().row(0) == (
        "8f14e45f-ceea-167a-5a36-dedd4bea2543",
        1,
        2.5,
        datetime(1970, 1, 2),
    )


def test_a_sqlite_column_may_change_type_far_down(sqlite_file):
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)"
    query = (
        f"{numbers} SELECT iif(i < 5000, i, 'x') user, 1 item, iif(i < 5000, 4, 2.5) rating FROM n"
    )
    assert rows(sqlite_file, query=query)[-1] == ("x", 1, 2.5)


def test_what_is_missing_is_named(sqlite_file, saved, tmp_path):
    with closing(sqlite3.connect(sqlite_file)) as connection:
        connection.execute("CREATE TABLE films (title)")
    with pytest.raises(InputError, match=r'"films", "ratings"\. .* query= \(--query\)'):
        read(sqlite_file)
    with pytest.raises(SettingError, match="needs a SQLite"):
        read(saved("a,1,2"), query=QUERY)
    with pytest.raises(InputError, match="no SQLite or DuckDB file"):
        read(f"sqlite:///{tmp_path}/absent.db", query=QUERY)
    assert not (tmp_path / "absent.db").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_a_running_query(number, server, tmp_path):
    command = ["fit", server, "--query", "SELECT pg_sleep(20)", "-o", tmp_path / "m"]
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with (
        subprocess.Popen([sys.executable, "-m", "penchant", *command]) as process,
        psycopg.connect(server, autocommit=True) as watcher,
    ):
        while process.poll() is None and not watcher.execute(sleeping).fetchone():
            time.sleep(0.05)
        process.send_signal(number)
        assert process.wait(15) == 128 + number
        assert not watcher.execute(sleeping).fetchone()


def test_a_silent_server_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(uris, "_CONNECT_SECONDS", 1)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(InputError, match="timeout"),
    ):
        read(f"postgresql://shop@127.0.0.1:{silent.getsockname()[1]}/shop")


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://shop:hunter2@{}/postgres",
        "postgresql://shop@{}/postgres?password=hunter2",
        "postgresql://shop:x@hunter2@{}/postgres",
        "postgresql://shop:1/hunter2@{}/postgres",
        "postgresql://shop:%hunter2@{}/postgres",
        "postgresql://shop:x hunter2@{}/postgres",
        "postgresql://shop@{}/postgres?password=x&hunter2",
        "mysql://shop:hunter2@{}/shop",
        "host={} password=hunter2",
    ],
)
def test_no_error_holds_the_password(form, server, tmp_path, capsys):
    address = form.format(server.partition("@")[2].partition("/")[0])
    with pytest.raises(InputError) as caught:
        read(address, query=QUERY)
    assert caught.value.__context__ is None
    assert run(["fit", address, "--query", QUERY, "-o", str(tmp_path / "m")]) == 1
    assert run(["info", address]) == 1
    assert "hunter2" not in "".join(
        [*traceback.format_exception(caught.value), *capsys.readouterr()]
    )


def test_the_commands_read_a_query_and_keep_the_password_out(uri, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    many = "SELECT u AS user, i AS item, 1 + (u * i) % 5 AS rating FROM generate_series(1, 20) u, "
    many += "generate_series(1, 12) i"
    Path("test.csv").write_text("user,item,rating\n1,1,2\n")
    for line in (
        ["fit", uri, "--query", many, "-o", "m", "--solver", "als", "--validation", "test.csv"],
        ["update", "m", uri, "--query", "SELECT 21 AS user, 1 AS item, 4 AS rating"],
        ["evaluate", uri, "--query", many, "--solver", "als", "--plot", "plot.svg"],
    ):
        assert run(line) == 0
    assert len(penchant.load("m").users) == 21
    written = [path.read_bytes().decode("latin-1") for path in tmp_path.iterdir()]
    assert postgres.PASSWORD not in "".join([*written, *capsys.readouterr(), *read(uri).report])
