"""Whole commands on the small example, from an empty cache of compiled kernels onwards."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Bench, Row, seconds, timed

RATINGS = Path(__file__).parent.parent / "examples" / "ratings.csv"
FIT = "fit ratings.csv -o model"


def run(bench: Bench) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(RATINGS, folder)
        # An installed package has its bytecode, so let Python keep it.
        settings = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}

        def row(what: str, line: str, cache: str, repeat: int) -> Row:
            command = [sys.executable, "-m", "penchant", *line.split()]
            environment = settings | {"NUMBA_CACHE_DIR": str(Path(folder, cache))}
            once = partial(subprocess.run, cwd=folder, capture_output=True, check=True)
            took = timed(lambda: once(command, env=environment), repeat)[0]
            return Row(what, seconds(took))

        for line in ("--help", "fit --help", "recommend --help", "evaluate --help"):
            yield row(f"`{line}`", line, "none", 8)
        yield row("First-ever `fit --solver sgd`", f"{FIT} --solver sgd", "sgd", 1)
        yield row("`fit --solver sgd`, compiled", f"{FIT} --solver sgd", "sgd", 3)
        yield row("First-ever default `fit`", FIT, "default", 1)
        yield row("Default `fit`, compiled", FIT, "default", 3)
        yield row("`recommend`, compiled", "recommend model --user ann", "default", 4)
