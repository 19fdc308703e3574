"""Rules that name attributes: the items that `where` keeps, and the groups that `cap` counts."""

import difflib
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant.data.features import FeatureColumn, FeatureTable, NumberColumn, TagColumn, match_key
from penchant.errors import SettingError
from penchant.kernels.arrays import Doubles, Mask
from penchant.kernels.rerank import Caps
from penchant.kernels.sparse import CSR
from penchant.model.lookup import is_one_id

_SHOWN = 30
_FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}


class Range(NamedTuple):
    """From `low` to `high`, both included. None is an open end."""

    low: Any
    high: Any


Conditions = tuple[tuple[str, tuple[Any, ...]], ...]
"""For each attribute, the values and ranges of which an item must have one."""


def conditions_of(where: Any) -> Conditions:
    """The `where` argument in a form that can be a cache's key."""
    if not isinstance(where, Mapping):
        raise SettingError(f"where must be like {{'genres': 'Comedy'}}, not {where!r:.60}.")
    return tuple([(str(name), _alternatives(value)) for name, value in where.items()])


def _alternatives(value: Any) -> tuple[Any, ...]:
    if isinstance(value, tuple) and len(value) == 2 and all(map(is_one_id, value)):
        return (Range(*value),)
    if is_one_id(value):
        return (value.item() if isinstance(value, np.ndarray) else value,)
    if isinstance(value, Mapping):
        raise SettingError(f"where takes a value, a list or (low, high), not {value!r:.60}.")
    return tuple(one for each in value for one in _alternatives(each))


def matching(table: FeatureTable, conditions: Conditions) -> Mask:
    """The rows that meet every condition."""
    kept = np.ones(table.size, np.bool_)
    for name, values in conditions:
        column = _column(table, name)
        if isinstance(column, TagColumn):
            kept &= _with_tags(column, values)
        else:
            kept &= _with_numbers(column, values)
    return kept


def caps_of(table: FeatureTable, caps: Iterable[tuple[str, int]]) -> Caps:
    """A group for each value of each capped attribute. An item with no value is in none."""
    rows, groups, limits = [np.empty(0, "i")], [np.empty(0, "i")], np.empty(0, "i")
    owners: NDArray[Any]
    codes: NDArray[Any]
    labels: NDArray[Any]
    for name, limit in caps:
        column = _column(table, name)
        if isinstance(column, NumberColumn):
            owners = np.flatnonzero(np.isfinite(column.values))
            labels, codes = np.unique(column.values[owners], return_inverse=True)
        elif column.kind != "tags":
            raise SettingError(f"{column.name!r} holds text. Cap an attribute with categories.")
        else:
            owners, codes, labels = column.cells.row_indices(), column.cells.indices, column.labels
        rows.append(owners.astype(np.int32))
        groups.append((codes + len(limits)).astype(np.int32))
        limits = np.append(limits, np.full(len(labels), limit, np.int32))
    cells = np.concatenate(rows), np.concatenate(groups)
    members = CSR.from_cells(*cells, np.ones(len(cells[0]), "f"), (table.size, len(limits) + 1))
    return Caps(members.indptr, members.indices, limits)


def _column(table: FeatureTable, name: str) -> FeatureColumn:
    if (column := table.column(name)) is not None:
        return column
    if not table.columns:
        raise SettingError(
            f"The model has no item attributes, so none is called {name!r:.60}. Give "
            "item_attributes (--item-attributes) to fit or to update."
        )
    known = _listed(name, [column.name for column in table.columns])
    raise SettingError(f"No item attribute is called {name!r:.60}. The attributes are {known}.")


def _listed(wanted: Any, known: list[Any]) -> str:
    """Known names or values for a message, with those nearest to the wanted one first."""
    close = difflib.get_close_matches(str(wanted)[:60], list(map(str, known[:20_000])))
    shown = sorted(known, key=lambda value: str(value) not in close)[:_SHOWN]
    more = f" and {len(known) - _SHOWN:,} more" * (len(known) > _SHOWN)
    return (", ".join(f"{value!r:.60}" for value in shown) or "none") + more


def _unknown_value(name: str, value: Any, known: list[Any]) -> SettingError:
    listed = _listed(value, known)
    return SettingError(f"No item has {value!r:.60} in {name!r}. Its values are {listed}.")


def _as_range(value: Any) -> Range | None:
    """A range, also as the command line and query strings write one: "1990..1999"."""
    if isinstance(value, str) and ".." in value:
        return Range(*(end.strip() or None for end in value.split("..", 1)))
    return value if isinstance(value, Range) else None


def _with_tags(column: TagColumn, values: tuple[Any, ...]) -> Mask:
    def rows_with(labels: list[int]) -> Mask:
        wanted = np.zeros(len(column.labels), np.bool_)
        wanted[labels] = True
        return column.cells.where(wanted[column.cells.indices]).counts > 0

    if column.kind == "tags":
        return rows_with([label for value in values for label in _labels(column, value)])
    kept = np.zeros(len(column.cells), np.bool_)
    for phrase in values:  # a text must have all the words of one of the phrases
        words = re.findall(r"\w\w+", str(phrase)) or [phrase]
        kept |= np.all([rows_with(_labels(column, word)) for word in words], axis=0)
    return kept


def _labels(column: TagColumn, value: Any) -> list[int]:
    """The labels that a value stands for. A range covers the labels that are numbers."""
    if isinstance(value, Range) and all(isinstance(end, str) for end in value):
        return [label for end in value for label in _labels(column, end)]
    key = match_key(str(int(value) if isinstance(value, float) and value.is_integer() else value))
    spellings = [key, *(word for word, flag in _FLAGS.items() if flag == _FLAGS.get(key, value))]
    if found := [column.places[word] for word in spellings if word in column.places]:
        return found[:1]
    if key in _FLAGS and column.places.keys() <= _FLAGS.keys():  # such as nothing in stock
        return []
    if (span := _as_range(value)) is not None:
        numbers = np.array([_number(label) for label in column.labels])
        if np.isfinite(numbers).any():
            marked = _between(NumberColumn(column.name, "number", numbers), span)
            return np.flatnonzero(marked).tolist()
    common = np.argsort(-column.cells.column_counts(), kind="stable")
    raise _unknown_value(column.name, value, column.labels[common].tolist())


def _with_numbers(column: NumberColumn, values: tuple[Any, ...]) -> Mask:
    kept = np.zeros(len(column.values), np.bool_)
    for value in values:
        span = _as_range(value)
        kept |= (found := _between(column, span or Range(value, value)))
        if span is None and (value is None or not found.any()):
            error = _unknown_value(column.name, value, _shown(column.kind, column.values))
            raise SettingError(f"{error} A range is written (low, high) or LOW..HIGH.")
    return kept


def _shown(kind: str, values: Doubles) -> list[Any]:
    distinct = np.unique(values[np.isfinite(values)])
    if kind == "date":
        return list(map(str, np.unique(distinct.astype("M8[us]").astype("M8[D]"))))
    return [int(value) if value.is_integer() else value for value in distinct.tolist()]


def _between(column: NumberColumn, span: Range) -> Mask:
    low = -np.inf if span.low is None else _extent(column, span.low)[0]
    high = np.inf if span.high is None else _extent(column, span.high)[1]
    if low > high:
        raise SettingError(
            f"The range of {column.name!r} runs from {span.low!r} down to {span.high!r}. "
            "Give the low end first."
        )
    return (column.values >= low) & (column.values <= high)


def _extent(column: NumberColumn, value: Any) -> tuple[float, float]:
    """The first and the last stored value that a value stands for: a date covers its whole day."""
    if column.kind == "number":
        if np.isnan(number := _number(_FLAGS.get(str(value).lower(), value))):
            raise SettingError(f"{column.name!r} holds numbers, and {value!r:.60} is not one.")
        return number, number
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    try:
        moment = np.datetime64(value if isinstance(value, date) else str(value))
    except ValueError:
        moment = np.datetime64("NaT", "D")
    if np.isnat(moment):
        raise SettingError(
            f"{column.name!r} holds dates, and {value!r:.60} is not one. Write it as 2025-12-31."
        )
    first, following = np.array([moment, moment + 1]).astype("M8[us]").astype(np.int64).tolist()
    return first, max(first, following - 1)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan
