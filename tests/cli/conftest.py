import io
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

import penchant
from penchant.cli import run

EXAMPLES = Path(__file__).parents[2] / "examples"


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pl.read_csv(io.StringIO(self.out))

    @property
    def error(self):
        """The one message of a run that failed."""
        assert self.status != 0
        assert not self.out
        (message,) = (line for line in self.err.splitlines() if line.startswith("Error: "))
        return message


@pytest.fixture(scope="session")
def films():
    solver = penchant.Bayesian(epochs=20)
    return penchant.fit(EXAMPLES / "ratings.csv", solver, item_attributes=EXAMPLES / "films.csv")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, films):
    """The working folder: the examples, and their model in m.penchant."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    films.save(tmp_path / "m.penchant")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process."""

    def call(line):
        return Run(run(shlex.split(line)), *capsys.readouterr())

    return call


@pytest.fixture
def terminal(capsys, monkeypatch):
    """Runs a command line as if standard output were a terminal."""

    def call(line):
        monkeypatch.setenv("COLUMNS", "200")
        monkeypatch.setenv("TERM", "dumb")
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        return Run(run(shlex.split(line)), *capsys.readouterr())

    return call


@pytest.fixture
def spawn():
    """Starts a command line as a process of its own."""
    started = []

    def call(line, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        command = [sys.executable, "-m", "penchant", *shlex.split(line)]
        started.append(subprocess.Popen(command, **pipes | options))
        return started[-1]

    yield call
    for process in started:
        with process:
            process.kill()
