import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import penchant

HOSTILE = ["=1+1", "[red]x[/red]", "[/b]", "\x1b[2Jx", "\x9b2Jx", ":smile:"]


@pytest.fixture
def hostile():
    users, items = ["a"] * 6 + ["b"], [*HOSTILE, "é"]
    penchant.fit((users, items, range(7)), penchant.SGD()).save("h.penchant")


@pytest.mark.usefixtures("hostile")
def test_text_stays_text_on_a_terminal(terminal):
    shown = terminal("recommend h.penchant --user b").out
    for text in ("=1+1", "[red]x[/red]", "[/b]", r"\u001b[2Jx", r"\u009b2Jx", ":smile:"):
        assert text in shown
    shown = terminal("recommend h.penchant --user b --json").out
    assert {row["item"] for row in json.loads(shown)} == set(HOSTILE)
    assert "\x9b" not in shown
    assert "\x1b" not in terminal("info '\x1b[2J[/b]'").error


@pytest.mark.usefixtures("hostile")
def test_a_formula_is_guarded_in_csv_alone(cli):
    done = cli("recommend h.penchant --user b")
    assert "'=1+1" in done.table["item"]
    assert "before 1 cell" in done.err
    assert "=1+1" in cli("recommend h.penchant --user b --no-escape").table["item"]
    cli("recommend h.penchant --user b -o out.parquet")
    assert set(pl.read_parquet("out.parquet")["item"]) == set(HOSTILE)


def test_a_terminal_gets_the_start_of_a_long_table(terminal):
    done = terminal("recommend m.penchant --all -n 20")
    assert len(done.out.splitlines()) == 1002
    assert "first 1,000 rows" in done.err


WRITERS = [
    "fit ratings.csv",
    "predict m.penchant ratings.csv",
    "recommend m.penchant --users ratings.csv",
    "explain m.penchant --item 1 --history ratings.csv",
    "update m.penchant ratings.csv",
    "evaluate ratings.csv",
    "evaluate m.penchant ratings.csv",
    "tune ratings.csv --solver sgd",
    "complete ratings.csv",
]


@pytest.mark.parametrize("line", WRITERS)
def test_the_output_is_checked_before_any_work(cli, line):
    before = Path("ratings.csv").read_bytes()
    Path("link.csv").symlink_to("ratings.csv")
    for target, cause in ("link.csv", "also an input"), ("absent/out", "no folder"):
        done = cli(f"{line} -o {target}")
        assert done.err == done.error + "\n"
        assert cause in done.error
    assert Path("ratings.csv").read_bytes() == before


@pytest.mark.parametrize(
    "line", ["info", "recommend --all", "similar --item 1", "predict ratings.csv"]
)
def test_a_result_never_replaces_the_model(cli, line):
    command, *rest = line.split()
    assert "also an input" in cli(f"{command} m.penchant {' '.join(rest)} -o m.penchant").error


@pytest.mark.parametrize("line", ["recommend m.penchant --all -n 60", "info m.penchant", "--help"])
def test_a_closed_pipe_is_silent(spawn, line):
    reading, writing = os.pipe()
    os.close(reading)
    process = spawn(line, stdout=writing, env=os.environ | {"PYTHONUNBUFFERED": ""})
    os.close(writing)
    assert process.communicate()[1] == ""


@pytest.mark.usefixtures("hostile")
def test_a_pipe_gets_utf8_in_any_locale(spawn):
    process = spawn("recommend h.penchant --user a", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "é" in process.communicate()[0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_is_quiet_and_keeps_the_old_model(spawn, folder, number):
    before, names = Path("m.penchant").read_bytes(), set(folder.iterdir())
    process = spawn(
        "fit ratings.csv -o m.penchant --solver bayesian --epochs 1000000",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while "The values are" not in process.stderr.readline():
        assert process.poll() is None
    process.send_signal(number)
    assert "Traceback" not in process.stderr.read()
    assert process.wait() == 128 + number
    assert (Path("m.penchant").read_bytes(), set(folder.iterdir())) == (before, names)


def test_help_imports_nothing_heavy():
    script = """
import sys
from penchant.cli import app, run
for command in app.app:
    assert run([command, "--help"]) == 0
assert not {"numpy", "polars", "numba", "fastapi"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
