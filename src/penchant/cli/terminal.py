"""Terminal output: notes on standard error, and tables. Both escape control characters."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from penchant.io.uris import redacted

# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """The text with its control characters replaced by JSON escapes."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def note(*lines: str) -> None:
    """Write lines to standard error, without any password that an argument held."""
    for line in lines:
        print(plain(redacted(line)), file=sys.stderr)


def show_table(
    names: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: int | None = None
) -> None:
    """Print a table, without its blank columns. Those after `text_columns` align as numbers."""
    from rich import box, console, table, text

    rows = list(rows)
    shown = table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(names)
    )
    filled = [at for at in range(len(names)) if not rows or any(r[at] is not None for r in rows)]
    for at in filled:
        numeric = not any(isinstance(row[at], str) for row in rows)
        numeric |= text_columns is not None and at >= text_columns
        heading = text.Text(plain(names[at]))
        shown.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        shown.add_row(*(text.Text(_cell(row[at])) for at in filled))
    console.Console().print(shown)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.4g}"
    return "" if value is None else plain(str(value))
