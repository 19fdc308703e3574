"""One person's ratings, matched against the items that a model knows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from penchant.data.events import Kind
from penchant.data.report import Note, Report, counted
from penchant.data.titles import index_of
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io.columns import ColumnOptions
from penchant.io.options import Blank, Column, FileOptions, blank_marks
from penchant.io.values import LARGEST
from penchant.kernels.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class History:
    """The known items of one person's history."""

    indices: Indices
    """Ascending and distinct."""
    values: Floats | None
    """Aligned with `indices`; None for a plain list of items."""
    unmatched: tuple[str, ...] = ()
    ambiguous: tuple[str, ...] = ()
    """Titles that several items share."""
    notes: tuple[Note, ...] = ()

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def report(self) -> Report:
        """What was matched and what was left out."""
        lines = [f"Matched {counted(len(self), 'item')} of the history.", *self.notes]
        for names, why in ((self.unmatched, "not found"), (self.ambiguous, "with several matches")):
            shown = ", ".join(repr(name[:60]) for name in names[:5]) + ", ..." * (len(names) > 5)
            lines += [f"Left out {counted(len(names), 'item')} {why}: {shown}."] * bool(names)
        return Report(lines)


class _Entry(NamedTuple):
    id: Any
    value: Any = None
    title: str | None = None
    year: int | None = None


def read_history(
    data: Any,
    items: Vocabulary,
    titles: NDArray[Any] | None = None,
    *,
    kind: Kind = "ratings",
    item: Column | None = None,
    rating: Column | Literal[False] | None = None,
    time: Column | Literal[False] | None = None,
    blank: Blank = None,
    day_first: bool | None = None,
    **options: Unpack[FileOptions],
) -> History:
    """Match a history by id, or else by title and year.

    `data` is `{item: value}`, a list of items or of (item, value) pairs, or one person's table.
    `titles` has a title or None for each of `items`. An item with a blank value is skipped, unless
    all are blank. Of repeats the last rating wins, and counts are summed.
    """
    notes: list[Note] = []
    if isinstance(data, Mapping):
        entries = [_Entry(*pair) for pair in data.items()]
    elif isinstance(data, list | tuple | set | frozenset | range | np.ndarray) or hasattr(
        data, "dtype"
    ):
        entries = [_entry(element) for element in _elements(data)]
    else:
        from penchant.io.exports import read_export  # imports Polars

        wanted = ColumnOptions(item=item, rating=rating, time=time)
        rows, notes = read_export(data, wanted, kind, blank, day_first, options)
        entries = [_Entry(*row) for row in rows]
    marks = [] if blank is None else blank_marks(blank)[0]
    values = [_value(entry, kind, marks) for entry in entries]
    valued = values.count(None) < len(values)
    if valued and None in values:
        notes.append(f"Skipped {counted(values.count(None), 'item')} with no value.")
    titles = items.ids if titles is None and items.is_text else titles  # the ids may be titles
    found: dict[int, float] = {}
    unmatched: list[str] = []
    ambiguous: list[str] = []
    for entry, value in zip(entries, values, strict=True):
        if valued and value is None:
            continue
        matches = _match(entry, items, titles)
        if len(matches) == 1:
            earlier = found.get(matches[0], 0) if kind == "counts" else 0
            found[matches[0]] = min(LARGEST, earlier + (value or 0))
        else:
            name = str(entry.title or entry.id) + (f" ({entry.year})" if entry.year else "")
            (ambiguous if matches else unmatched).append(name)
    order = sorted(found)
    merged = np.array([found[index] for index in order], np.float32) if valued else None
    return History(
        np.array(order, np.int32), merged, tuple(unmatched), tuple(ambiguous), tuple(notes)
    )


def _elements(data: Any) -> Iterable[Any]:
    if hasattr(data, "items") and (
        data.index.name or data.index.dtype.kind == "O" or data.dtype.kind == "f"
    ):
        return list(data.items())  # a row of a pandas table: values, with items for an index
    return list(data)


def _entry(element: Any) -> _Entry:
    is_pair = isinstance(element, tuple | list | np.ndarray) and len(element) == 2
    return _Entry(*element) if is_pair else _Entry(element)


def _value(entry: _Entry, kind: Kind, marks: list[float]) -> float | None:
    try:
        value = math.nan if entry.value is None else float(entry.value)
    except (TypeError, ValueError, OverflowError):
        value = math.inf
    if math.isnan(value) or value in marks:
        return None
    if abs(value) > LARGEST or (kind == "counts" and value < 0):
        raise InputError(
            f"The history gives {entry.title or entry.id!r} the value {entry.value!r}. It must be "
            f"a finite number{', 0 or more' if kind == 'counts' else ''}."
        )
    return value


def _match(entry: _Entry, items: Vocabulary, titles: NDArray[Any] | None) -> list[int]:
    by_id = -1 if entry.id is None and entry.title else items.find_one(entry.id)
    if by_id >= 0 and entry.title is None and entry.year is None:
        return [by_id]
    title = entry.title or entry.id
    by_title = []
    if titles is not None and isinstance(title, str):
        # Codes such as "a-1" and "A1" are different ids, not two spellings of a title.
        loose = titles is not items.ids or entry.title or not any(map(str.isdigit, title))
        by_title = index_of(titles).find(title, entry.year) if loose or " " in title else []
    if by_id in by_title:
        return [by_id]
    # Another service's id may equal one of ours by chance, so a title that differs overrules it.
    has_title = titles is not None and titles is not items.ids and titles[by_id] is not None
    return by_title or ([by_id] if by_id >= 0 and not (entry.title and has_title) else [])
