"""The options that override what a reader would detect about a file."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, TypedDict

import numpy as np

from penchant.errors import SettingError
from penchant.limits import check_choice

Column: TypeAlias = str | int
"""A column's name, or its number counted from 1."""
Layout: TypeAlias = Literal["long", "wide"]
Blank: TypeAlias = float | str | Sequence[float | str] | None


class FileOptions(TypedDict, total=False):
    """Every reader takes these. None is the same as leaving one out."""

    encoding: str | None
    """Of a text file; UTF-8 by default."""
    separator: str | None
    """One character, "::", "tab", or "space" for runs of spaces."""
    decimal: str | None
    """The decimal mark: "." or ","."""
    skip: int | None
    """The number of lines above the table."""
    header: bool | None
    """Whether the table's first row names its columns."""
    sheet: str | int | None
    """A workbook's sheet, by name or by number from 1."""
    query: str | None
    """The SELECT statement to run, if the data is a database."""


def check_options(options: FileOptions) -> None:
    """Refuse an unknown option, or a value out of range."""
    for name in options:
        check_choice("An option's name", name, list(FileOptions.__annotations__))
    check_choice("decimal", options.get("decimal"), [".", ","])
    check_choice("header", options.get("header"), [True, False])
    skip = options.get("skip")
    if skip is not None and not (isinstance(skip, int) and skip >= 0):
        raise SettingError(f"skip must be a number of lines, 0 or more; got {skip!r}.")


def blank_marks(blank: Blank) -> tuple[list[float], list[str]]:
    """The numbers and the words that `blank` names."""
    numbers, words = [], []
    for mark in [] if blank is None else np.ravel(np.array(blank, object)):
        try:
            numbers.append(float(mark))
        except (TypeError, ValueError):
            words.append(str(mark).strip().lower())
    return numbers, words
