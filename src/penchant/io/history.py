"""One person's ratings or events, matched against the items that a model knows."""

import math
import os
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np

from penchant.data.events import TICKS, Kind, TimeKind
from penchant.data.history import SHOWN, History
from penchant.data.report import Note, Skipped
from penchant.data.titles import Catalogue
from penchant.errors import InputError
from penchant.io.columns import ColumnOptions
from penchant.io.options import Blank, Column, FileOptions, blank_marks
from penchant.io.values import LARGEST


class Entry(NamedTuple):
    """One event, as it was given."""

    id: Any
    value: Any = None
    time: int | None = None
    type: str | None = None
    weight: float | None = None
    title: str | None = None
    year: int | None = None

    @property
    def name(self) -> str:
        """The item, as a report names it."""
        return str(self.title or self.id) + (f" ({self.year})" if self.year else "")


class Entries(NamedTuple):
    """A history before it is matched, oldest first."""

    entries: Sequence[Entry]
    time_kind: TimeKind | None = None
    notes: Sequence[Note] = ()


def read_history(
    data: Any,
    catalogue: Catalogue,
    kind: Kind = "ratings",
    type_names: Sequence[str] = (),
    /,
    *,
    item: Column | None = None,
    rating: Column | Literal[False] | None = None,
    time: Column | Literal[False] | None = None,
    event: Column | Literal[False] | None = None,
    weight: Column | Literal[False] | None = None,
    blank: Blank = None,
    day_first: bool | None = None,
    **options: Unpack[FileOptions],
) -> History:
    """Match a history by id, or else by title and year.

    `data` is `{item: value}`, a set of items, one person's table, or a list, oldest first, of
    items, (item, value) pairs and baskets. A value may also be one of the model's `type_names`.
    """
    given = _in_memory(data, type_names)
    if given is None:
        if isinstance(data, int | str) and _is_an_item(data, catalogue):
            raise InputError(
                f"The history {data!r} is one item, and no file. Give it in a list: [{data!r}] "
                "(--history-item)."
            )
        from penchant.io.exports import read_export  # imports Polars

        wanted = ColumnOptions(item=item, rating=rating, time=time, event=event, weight=weight)
        given = read_export(data, wanted, kind, type_names, blank, day_first, options)
    valued, skipped = _with_values(given.entries, kind, blank, type_names)
    kept: list[Entry] = []
    indices: list[int] = []
    unmatched: dict[str, None] = {}
    ambiguous: dict[str, None] = {}
    for entry in valued:
        if len(matches := _match(entry, catalogue)) == 1:
            kept.append(entry)
            indices += matches
        else:
            (ambiguous if matches else unmatched)[entry.name] = None
    _, values, times, types, weights, *_ = zip(*kept, strict=True) if kept else [(None,)] * 5
    if None in types and any(types):
        raise InputError("Some events of the history have a type and some do not. Give each one.")
    return History(
        catalogue.items.ids.take(indices),
        None if values[0] is None else np.array(values, np.float32),
        None if times[0] is None else np.array(times, np.int64),
        None if times[0] is None else given.time_kind,
        None if weights[0] is None else np.array(weights, np.float32),
        None if types[0] is None else types,
        tuple(unmatched),
        tuple(ambiguous),
        tuple(map(catalogue.suggestion, list(unmatched)[:SHOWN])),
        (*given.notes, Skipped(skipped, "with no value", "item")) if skipped else (*given.notes,),
    )


def _in_memory(data: Any, type_names: Sequence[str]) -> Entries | None:
    """The entries of anything but a table."""
    if isinstance(data, Mapping) or _is_labelled_series(data):
        return Entries([_pair(item, value, None, type_names) for item, value in data.items()])
    if isinstance(data, Set):
        return Entries([it for element in data for it in _step(element, None, type_names)])
    if not (isinstance(data, list | tuple | range) or hasattr(data, "dtype")):
        return None
    elements = list(data)
    if elements and isinstance(elements[0], Mapping):
        return None
    # Beside a list that can only be a basket, [1, 2] is a basket too.
    baskets = any(isinstance(it, list) and not _is_pair(it, type_names) for it in elements)
    entries = [
        entry
        for at, element in enumerate(elements)
        for member in (element if baskets and isinstance(element, list) else [element])
        for entry in _step(member, at * TICKS, type_names)
    ]
    return Entries(entries, "order")


def _is_an_item(name: int | str, catalogue: Catalogue) -> bool:
    """Whether this is an item's id or title, where a file's name was expected."""
    is_file = name == "-" or os.path.exists(str(name))  # noqa: PTH110 (which takes any name)
    return not is_file and bool(_match(Entry(name), catalogue))


def _is_labelled_series(data: Any) -> bool:
    """Whether this is a row of a pandas table: values, with items for an index."""
    return (
        hasattr(data, "dtype")
        and hasattr(data, "items")
        and bool(data.index.name or data.index.dtype.kind == "O" or data.dtype.kind == "f")
    )


def _step(element: Any, time: int | None, type_names: Sequence[str]) -> list[Entry]:
    """The events of one element of a list."""
    if isinstance(element, int | str):
        return [Entry(element, None, time)]
    if isinstance(element, Set):
        return [entry for member in element for entry in _step(member, time, type_names)]
    if not isinstance(element, tuple | list | np.ndarray):
        return [Entry(element, None, time)]
    if len(element) != 2:
        raise InputError(
            f"The history holds {str(element)[:60]}, which is no (item, value) pair. Give a basket "
            "of items as a set, and events with times as a table."
        )
    return [_pair(element[0], element[1], time, type_names)]


def _is_pair(element: list[Any], type_names: Sequence[str]) -> bool:
    if len(element) == 2:
        with suppress(TypeError, ValueError, OverflowError):
            float(_pair(element[0], element[1], None, type_names).value or 0)
            return True
    return False


def _pair(item: Any, value: Any, time: int | None, type_names: Sequence[str]) -> Entry:
    if isinstance(value, str) and value.casefold() in type_names:
        return Entry(item, None, time, value)
    return Entry(item, math.nan if value is None else value, time)


def _with_values(
    entries: Sequence[Entry], kind: Kind, blank: Blank, type_names: Sequence[str]
) -> tuple[list[Entry], int]:
    """The entries with their values as floats, and how many were skipped for having none.

    If none has a value, they are a plain list of items. A count of zero is no event.
    """
    if all(entry.value is None for entry in entries):
        return list(entries), 0
    if kind == "ratings" and (bare := [entry for entry in entries if entry.value is None]):
        raise InputError(
            f"The history gives a rating with some items, and none with {bare[0].name!r}. Give one "
            "with every item, or with none."
        )
    marks = [] if blank is None else blank_marks(blank)[0]
    values = [_value(entry, kind, marks, type_names) for entry in entries]
    if blank is None and all(map(math.isnan, values)):
        return [entry._replace(value=None) for entry in entries], 0
    kept = [
        Entry(entry.id, value, *entry[2:])
        for entry, value in zip(entries, values, strict=True)
        if not math.isnan(value) and (value or kind == "ratings")
    ]
    return kept, len(entries) - len(kept)


def _value(entry: Entry, kind: Kind, marks: list[float], type_names: Sequence[str]) -> float:
    """NaN for a blank."""
    if entry.value is None:
        return 1.0
    try:
        value = float(entry.value)
    except (TypeError, ValueError, OverflowError):
        value = math.inf
    if value in marks:
        return math.nan
    if abs(value) > LARGEST or (kind == "counts" and value < 0):
        types = f", or one of the model's event types: {', '.join(type_names)}" * bool(type_names)
        raise InputError(
            f"The history gives {entry.title or entry.id!r} the value {entry.value!r}. It must be "
            f"a finite number{', 0 or more' if kind == 'counts' else ''}{types}."
        )
    return value


def _match(entry: Entry, catalogue: Catalogue) -> list[int]:
    """The index of every item that an entry could mean."""
    by_id = -1 if entry.id is None and entry.title else catalogue.items.find_one(entry.id)
    if by_id >= 0 and entry.title is None and entry.year is None:
        return [by_id]
    title, titles, by_title = entry.title or entry.id, catalogue.titles, []
    if isinstance(title, str):
        # Codes such as "a-1" and "A1" are different ids, not two spellings of a title.
        is_code = not entry.title and " " not in title and any(map(str.isdigit, title))
        by_title = [] if is_code and titles is None else catalogue.by_title(title, entry.year)
    if by_id in by_title:
        return [by_id]
    # Another service's id may equal one of ours by chance, so a title that differs overrules it.
    contradicted = entry.title and titles is not None and titles[by_id] is not None
    return by_title or ([by_id] if by_id >= 0 and not contradicted else [])
