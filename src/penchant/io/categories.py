"""Columns of text or booleans as categories: the distinct labels, and each cell's index in them."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from penchant.io.options import Blank, blank_marks
from penchant.kernels.arrays import Doubles

_FEW = 10  # labels, which make a category however short the column is
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(\b|T)|\d{1,2}:\d\d(:\d\d)?$")


class Levels(NamedTuple):
    """The labels of one category. Spaces around a text do not count."""

    labels: tuple[Any, ...]
    """Sorted as text."""
    blank_words: Collection[str]

    def codes(self, cells: Sequence[Any]) -> Doubles:
        """Each cell's level: NaN for None or a blank word, and -1 for any other label."""
        levels = {_key(label): float(at) for at, label in enumerate(self.labels)}
        found = {cell: levels.get(_key(cell), -1) for cell in set(cells)}
        found |= {cell: np.nan for cell in found if _is_blank(cell, self.blank_words)}
        return np.fromiter(map(found.__getitem__, cells), np.float64, len(cells))


class CategoryColumn(NamedTuple):
    """A column's cells, with None for a null, and their levels."""

    cells: Sequence[Any]
    levels: Levels
    codes: Doubles

    @classmethod
    def of(
        cls, cells: Sequence[Any], blank: Blank, words: Collection[str] = (), declared: bool = False
    ) -> Self | None:
        """The column as a category; None for names, free text, dates and other objects.

        `words` are blanks, besides those of `blank`. A column is `declared` a category by its type.
        """
        kinds = set(map(type, cells)) - {type(None)}
        if not declared and not all(issubclass(kind, str | bool | np.bool_) for kind in kinds):
            return None
        numbers, given = blank_marks(blank)
        words = {"", *words, *given, *(f"{number:g}" for number in numbers)}
        distinct = [cell for cell in dict.fromkeys(cells) if not _is_blank(cell, words)]
        labels = {_key(cell): cell for cell in sorted(distinct, key=lambda it: -len(str(it)))}
        levels = Levels(tuple(labels[key] for key in sorted(labels)), words)
        codes = levels.codes(cells)
        values = np.count_nonzero(~np.isnan(codes))
        repeats = len(labels) < values and len(labels) <= max(_FEW, values / 2)
        if labels and (declared or (repeats and not all(map(_DATE_OR_TIME.match, labels)))):
            return cls(cells, levels, codes)
        return None

    def filled(self, fills: Doubles) -> list[Any]:
        """The cells, with each blank replaced by its level in `fills` unless that is NaN."""
        result = list(self.cells)
        for row in np.flatnonzero(np.isnan(self.codes) & ~np.isnan(fills)):
            result[row] = self.levels.labels[int(fills[row])]
        return result


def _key(cell: Any) -> str:
    return str(cell).strip()


def _is_blank(cell: Any, words: Collection[str]) -> bool:
    return cell is None or _key(cell).lower() in words
