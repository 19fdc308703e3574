"""Blocks of delimited text to batches of cells, by the fastest parser that each block allows."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any, TypeVar

import numpy as np
import polars as pl

from penchant import limits
from penchant.data.report import Note, Skipped, counted
from penchant.errors import InputError
from penchant.io import decoding, formulas
from penchant.io.dialect import (
    UNIT_SEPARATOR,
    Hints,
    check_shape,
    choose_separator,
    find_frame,
    sample_lines,
)
from penchant.io.options import FileOptions
from penchant.io.plain import PlainBlock
from penchant.io.table import LINE_NUMBER, Dialect, Table, quoted
from penchant.kernels.ids import has_noncanonical_integer

Result = TypeVar("Result")

_THREADS = 2  # Polars alone leaves cores idle on one block
_NARROW = 20  # columns; a cell takes 16 bytes even where a short row leaves it out
_VERY_WIDE = 10_000  # columns, for each of which Polars would set kilobytes aside in every block
_SEPARATOR_NAMES = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons"}


def read_delimited(
    texts: Iterator[str], source: str, dialect: Dialect, options: FileOptions, expected: Hints
) -> Table:
    """The table in blocks of delimited text."""
    skip = options.get("skip") or 0
    text = _after_lines(texts, skip)
    separator = choose_separator(text, options.get("separator"), expected)
    sample = sample_lines(text, separator)
    frame = find_frame(sample, source, options, expected)
    if not (expected.listing or expected.headed or expected.verbatim):
        check_shape([(skip + line + 1, cells) for line, cells in sample], frame, source)
    limits.check_limit(f"The number of columns in {source}", frame.width, limits.COLUMNS)
    dialect, header = replace(dialect, separator=separator), frame.header
    if header and not expected.verbatim:
        header = formulas.unescape(pl.Series(header)).to_list()
    separated = f"Cells are separated by {_SEPARATOR_NAMES.get(separator, repr(separator))}."
    notes: list[Note] = [*[separated] * (separator != UNIT_SEPARATOR), *frame.notes]
    parser = _Parser(source, separator, frame.width, skip + frame.start + 1, expected.verbatim)
    batches = parser.batches(chain([text.split("\n", frame.start)[-1]], texts), notes)

    def rest(forms: dict[str, Any]) -> Iterator[pl.DataFrame]:
        parser.plain_forms = forms
        parser.forms = {key: it for key, it in forms.items() if isinstance(it, type)}
        return batches

    return Table(source, header, next(batches), rest, "line", dialect, notes, gives_codes=True)


def _after_lines(texts: Iterator[str], count: int) -> str:
    """Skip `count` lines, and give the rest of the block in which they end."""
    for text in texts:
        *dropped, rest = text.split("\n", min(count, len(text)))
        count -= len(dropped)
        if rest:
            return rest
    return ""


def look_ahead(function: Callable[[Any], Result], items: Iterator[Any]) -> Iterator[Result]:
    """`map`, computed ahead on threads. The first item is done alone, before any other starts."""
    yield from map(function, islice(items, 1))
    with ThreadPoolExecutor(_THREADS) as pool:
        pending = deque(pool.submit(function, item) for item in islice(items, _THREADS))
        while pending:
            pending.extend(pool.submit(function, item) for item in islice(items, 1))
            yield pending.popleft().result()


def is_blank(columns: pl.Expr) -> pl.Expr:
    """Whether text cells are empty, or only spaces."""
    return columns.str.strip_chars().fill_null("") == ""


def _split_cells(text: str, separator: str, keys: list[str]) -> pl.DataFrame:
    """A block's cells as slices of one series."""
    rows = list(csv.reader(io.StringIO(text), delimiter=separator))
    columns = islice(zip_longest(keys, *rows), len(keys))
    cells = pl.Series([cell or None for column in columns for cell in column[1:]], dtype=pl.String)
    return pl.DataFrame(
        {key: cells.slice(at * len(rows), len(rows)) for at, key in enumerate(keys)}
    )


class _Parser:
    """Turns successive blocks into batches of text cells."""

    def __init__(self, source: str, separator: str, width: int, line: int, verbatim: bool) -> None:
        self._source, self._separator, self._width = source, separator, width
        self._line, self._verbatim = line, verbatim
        self._mark = UNIT_SEPARATOR if separator == "::" else separator
        self._keys = [str(column) for column in range(width)]
        mark, enclosed = f"\\x{ord(self._mark):02x}", '"(?:[^"]|"")*"'
        cell = f'(?:{enclosed}|[^"\\n{mark}]*)'
        self._plain_rows = f"^(?:{cell}(?:{mark}{cell})*\\n)*"
        self.forms: dict[str, Any] = {}
        """The columns to parse as numbers, until a block shows that they cannot be."""
        self.plain_forms: dict[str, Any] = {}
        """Every column that is asked for, until a block is not plain."""

    def batches(self, texts: Iterator[str], notes: list[Note]) -> Iterator[pl.DataFrame]:
        unfinished, skipped = "", 0
        for block, parsed in look_ahead(lambda text: (text, self._parse_quickly(text)), texts):
            is_plain = isinstance(parsed, PlainBlock)
            if parsed is not None and (self.forms or is_plain) and not unfinished:
                batch = parsed.to_frame() if isinstance(parsed, PlainBlock) else parsed
                lines = pl.Series(LINE_NUMBER, np.arange(self._line, self._line + len(batch)))
                batch = batch.hstack([lines])
                self._line += len(batch)
            else:
                self.forms = {}  # later blocks are likely to need the slow path too
                text, unfinished = self._with_plain_quotes(
                    self._with_one_separator(unfinished + block)
                )
                rows = self._parse(text)
                batch = self._without_blank_rows(rows, text)
                skipped += len(rows) - len(batch)
            if len(unfinished) > limits.LINE_LENGTH or (
                unfinished and len(block) < decoding.BLOCK // 4
            ):
                break
            yield batch
        if unfinished:
            raise self._unclosed(self._line, unfinished)
        notes.append(Skipped(skipped, "", "empty row"))

    def _with_one_separator(self, text: str) -> str:
        """The text with one character between cells."""
        if self._separator == "::":
            return text.replace("::", UNIT_SEPARATOR)
        if self._separator != " ":
            return text
        codes = np.frombuffer(f"\n{text}".encode(), np.uint8).copy()
        gaps = (codes == ord(" ")) | (codes == ord("\t"))
        if '"' in text:
            gaps &= ~np.logical_xor.accumulate(codes == ord('"'))
        codes[gaps] = ord(" ")
        needless = gaps[1:] & (gaps[:-1] | (codes[:-1] == ord("\n")))
        return str(codes[1:][~needless].tobytes(), "utf-8")

    def _with_plain_quotes(self, text: str) -> tuple[str, str]:
        """The text with quotes as Polars needs them, and any last row that is still in quotes.

        People leave spaces around quoted cells, and inch marks and nicknames in unquoted ones.
        """
        if '"' not in text:
            return text, ""
        mark = f"\\x{ord(self._mark):02x}"
        plain = pl.Series([text]).str.extract(self._plain_rows, 0)[0]
        spaces = "" if self._mark == " " else " *+"
        odd_cell = re.compile(
            f'(?<![^\\n{mark}])(?:{spaces}("(?:[^"]++|"")*+(?:"|\\Z)){spaces}(?![^\\n{mark}])'
            f'|[^"\\n{mark}]*+"[^\\n{mark}]*+)'
        )
        pieces, done, row = [plain], len(plain), (1, len(plain), len(plain))
        for match in odd_cell.finditer(text, done):
            if (end := text.rfind("\n", done, match.start())) >= 0:
                row = (len(pieces), done, end + 1)
            if match.end() == len(text):
                return "".join([*pieces[: row[0]], text[row[1] : row[2]]]), text[row[2] :]
            if not match[1] and match[0].lstrip().startswith('"') and match[0].count('"') % 2:
                raise self._unclosed(self._line + text.count("\n", 0, match.start()), match[0])
            pieces += [
                text[done : match.start()],
                match[1] or '"' + match[0].replace('"', '""') + '"',
            ]
            done = match.end()
        return "".join([*pieces, text[done:]]), ""

    def _parse_quickly(self, block: str) -> PlainBlock | pl.DataFrame | None:
        if forms := self.plain_forms:
            text = self._with_one_separator(block)
            if (plain := PlainBlock.parse(text, self._mark, self._width, forms)) is not None:
                return plain
            self.plain_forms = {}
        return self._parse_numbers(block)

    def _parse_numbers(self, block: str) -> pl.DataFrame | None:
        """A block parsed by Polars straight to `forms`, or None if it needs `_parse`."""
        forms, quotes = self.forms, '"' in block
        if not forms or self._width > _NARROW or ("'" in block and formulas.any_escaped(block)):
            return None
        if quotes and self._separator == "::":
            return None
        text = self._with_one_separator(block)
        if quotes and not pl.Series([text]).str.contains(f"{self._plain_rows}$")[0]:
            return None
        content = self._encoded(text, self._keys)
        floats = {key: form for key, form in forms.items() if form.is_float()}
        if floats != forms and has_noncanonical_integer(
            np.frombuffer(content, np.uint8), ord(self._mark)
        ):
            forms = floats
        with suppress(pl.exceptions.ComputeError):
            rows = self._read(content, dict.fromkeys(self._keys, pl.String) | forms)
            one_line_each = not quotes or text.count("\n") == len(rows)
            if forms and one_line_each and not any(rows[key].has_nulls() for key in forms):
                return rows
        return None

    def _parse(self, text: str) -> pl.DataFrame:
        if self._width > _NARROW:
            cells = text.count("\n") * self._width
            limits.check_memory(f"Reading {self._source}", 32 * cells, "Save it as a long table.")
        spare = text[: text.find("\n")].count(self._mark) >= self._width
        try:
            rows = self._read_text(text, spare)
        except pl.exceptions.ComputeError:
            rows = self._read_text(text, spare=True)
        lines = pl.int_range(self._line, self._line + pl.len())
        height = text.count("\n") if '"' in text else len(rows)
        if height > len(rows):
            breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
            lines += breaks.cum_sum() - breaks
        self._line += height
        rows = rows.with_columns(lines.alias(LINE_NUMBER))
        if "spare" in rows.columns and len(long := rows.filter(~is_blank(pl.col("spare")))):
            raise InputError(
                f"{self._source}, line {long[LINE_NUMBER][0]}: {quoted(long['spare'][0])} lies "
                f"beyond the table's {counted(self._width, 'column')}. Put quotes around cells "
                "that hold the separator, or set separator= (--separator) or skip= (--skip)."
            )
        cells_as_read = pl.col(self._keys)
        if self._separator == "::" and '"' in text:
            cells_as_read = cells_as_read.str.replace_all(UNIT_SEPARATOR, "::", literal=True)
        if not self._verbatim and "'" in text and formulas.any_escaped(text):
            cells_as_read = formulas.unescape(cells_as_read)
        return rows.select(LINE_NUMBER, cells_as_read)

    def _read_text(self, text: str, spare: bool) -> pl.DataFrame:
        if self._width > _VERY_WIDE:
            with suppress(csv.Error):  # a huge cell
                return _split_cells(text, self._mark, [*self._keys, "spare"])
        keys = self._keys + ["spare"] * spare
        return self._read(self._encoded(text, keys), dict.fromkeys(keys, pl.String))

    def _encoded(self, text: str, keys: list[str]) -> bytes:
        """A dummy first row sets the width, and stops Polars taking text for compressed data."""
        return (self._mark.join(['"0"'] * len(keys)) + "\n" + text).encode()

    def _read(self, content: bytes, schema: dict[str, Any]) -> pl.DataFrame:
        return pl.read_csv(
            content,
            has_header=False,
            separator=self._mark,
            schema=schema,
            truncate_ragged_lines="spare" in schema,
        )[1:]

    def _without_blank_rows(self, rows: pl.DataFrame, text: str) -> pl.DataFrame:
        maybe = rows["0"].has_nulls() or " " in text or '"' in text or "\t" in text
        if not (maybe and rows.select(is_blank(pl.col("0")).any()).item()):
            return rows
        keep = ~pl.all_horizontal(is_blank(pl.col(self._keys)))
        if self._verbatim:
            marked = pl.Series([self._mark in line for line in text.split("\n")])
            keep |= marked.gather(rows[LINE_NUMBER] - rows[LINE_NUMBER][0])
        return rows.filter(keep)

    def _unclosed(self, line: int, text: str) -> InputError:
        return InputError(
            f"{self._source}, line {line}: a quote in {quoted(text)} is never closed. Close it, "
            "and double any quote inside a quoted cell."
        )
