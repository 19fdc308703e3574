"""JSON files: an array of records, or a record on each line."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import polars as pl

from penchant.io import compression, delimited, frames
from penchant.io.table import LINE_NUMBER, Table


def read_array(blocks: Iterator[str], source: str) -> Table:
    """The table in blocks of text that together are one JSON array."""
    content = io.BytesIO()
    for block in blocks:
        content.write(block.encode())
        compression.check_unpacked(source, 4 * content.tell())
    frame = pl.read_json(content.getvalue(), infer_schema_length=None)
    return frames.from_lazy(frame.lazy(), source, frame.columns)


def read_lines(first: str, blocks: Iterator[str], source: str) -> Table:
    """The table in blocks of JSON Lines. The first block names the columns."""
    found = pl.scan_ndjson(first.encode(), infer_schema_length=None).collect_schema()
    # As text, a column may hold integers in one block and words or fractions in the next.
    schema = {
        name: dtype if dtype.base_type() in (pl.List, pl.Boolean) else pl.String
        for name, dtype in found.items()
    }

    numbers: dict[str, Any] = {}

    def parsed(block: bytes) -> pl.DataFrame:
        with suppress(pl.exceptions.ComputeError):
            return pl.read_ndjson(block, schema=schema | numbers)
        numbers.clear()
        return pl.read_ndjson(block, schema=schema)

    def batches() -> Iterator[pl.DataFrame]:
        row = 1
        texts = filter(str.strip, chain([first], blocks))
        for batch in delimited.look_ahead(parsed, map(str.encode, texts)):
            batch.columns = [str(at) for at in range(batch.width)]
            yield batch.with_row_index(LINE_NUMBER, row)
            row += len(batch)

    def rest(forms: dict[str, Any]) -> Iterator[pl.DataFrame]:
        for key, form in forms.items():
            if form is not None and found[name := list(schema)[int(key)]].is_numeric():
                numbers[name] = form
        return rows

    rows = batches()
    return Table(source, list(schema), next(rows), rest)
