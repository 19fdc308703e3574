"""Files to `Ratings`, beside pandas reading and factorizing them with no checks."""

import gzip
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import penchant
from benchmarks.harness import Bench, Row, in_own_process, speed_row, timed, within_row

FORMS: dict[str, Callable[[pl.DataFrame], str]] = {
    "tabs": lambda frame: frame.write_csv(separator="\t"),
    "semicolons, decimal commas": lambda frame: frame.write_csv(separator=";", decimal_comma=True),
    "`::`, no header": lambda frame: frame.write_csv(include_header=False).replace(",", "::"),
    "runs of spaces": lambda frame: frame.write_csv().replace(",", "   "),
    "spaces around cells": lambda frame: frame.write_csv().replace(",", " , "),
    "every cell in quotes": lambda frame: frame.write_csv(quote_style="always"),
    "CRLF": lambda frame: frame.write_csv(line_terminator="\r\n"),
    "CR": lambda frame: frame.write_csv(line_terminator="\r"),
    "a trailing separator": lambda frame: frame.write_csv(line_terminator=",\n"),
    "JSON Lines": lambda frame: frame.write_ndjson(),
}


def run(bench: Bench) -> Iterator[Row]:
    frame = pl.read_parquet(bench.data / "ml10m.parquet")
    texts = frame.with_columns(user=pl.format("u{}", "user"), item=pl.format("film-{}", "item"))
    with tempfile.TemporaryDirectory() as folder:
        path, tenth = Path(folder, "ratings.csv"), Path(folder, "tenth.csv")
        for ids, table in (("text", texts), ("integer", frame)):
            table.write_csv(path)
            clean, peer = _read(path), timed(lambda: _pandas(path), 7)[0]
            yield speed_row(f"ml10m as CSV with {ids} ids, against pandas", clean, peer)
        if bench.earlier:
            yield from _against_earlier(frame, Path(folder, "timed.csv"), bench.earlier)
        frame[: len(frame) // 10].write_csv(tenth)
        yield within_row("Ten times the rows", clean, _read(tenth))
        start = "import penchant, polars; penchant.read"
        large, small = (in_own_process(f"{start}({str(file)!r})")[1] for file in (path, tenth))
        ours = f"**{large / small:.1f}x** the memory: {large:.2f} GB"
        yield Row("Ten times the rows, whole process", ours, f"{small:.2f} GB")
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
        yield within_row("gzip, against the clean file", _read(path, 2), clean)
        for form, write in FORMS.items():
            path.write_bytes(write(frame).encode())
            yield within_row(f"{form[0].upper()}{form[1:]}", _read(path, 2), clean)


def _against_earlier(frame: pl.DataFrame, path: Path, earlier: Path) -> Iterator[Row]:
    seconds = np.random.default_rng(0).integers(900_000_000, 1_300_000_000, len(frame))
    code = (
        "import penchant, timeit\nprint(min(timeit.repeat(lambda: penchant.read({!r}), number=1)))"
    )
    for what, table in (("", frame), (" with timestamps", frame.with_columns(timestamp=seconds))):
        table.write_csv(path)
        ours, before = (in_own_process(code.format(str(path)), it)[0] for it in (None, earlier))
        yield speed_row(f"ml10m as CSV{what}, against the last release", float(ours), float(before))


def _read(path: Path, repeat: int = 7) -> float:
    return timed(lambda: penchant.read(path), repeat)[0]


def _pandas(path: Path) -> object:
    frame = pd.read_csv(path)
    return pd.factorize(frame["user"]), pd.factorize(frame["item"]), frame["rating"].to_numpy()
