"""Guard against CSV injection: a leading apostrophe keeps a spreadsheet from running a cell."""

from typing import TypeVar

import polars as pl

Text = TypeVar("Text", pl.Series, pl.Expr)

_STARTS = r"[=+\-@\t\r]"
_PLAIN_NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"


def needs_escape(text: Text, *, verbatim: bool = False) -> Text:
    """Marks the formulas. Escaped text is escaped again so that it reads back, unless verbatim."""
    apostrophes = "" if verbatim else "'*"
    return text.str.contains(f"^{apostrophes}{_STARTS}") & ~text.str.contains(_PLAIN_NUMBER)


def any_escaped(text: str) -> bool:
    """Whether `unescape` could change any cell of this text."""
    return bool(pl.Series([text]).str.contains(f"'{_STARTS}")[0])


def unescape(text: Text) -> Text:
    """Text without the apostrophe that guarded it."""
    return text.str.replace(f"^'('*{_STARTS})", "$1")
