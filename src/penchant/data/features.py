"""Feature tables: the numbers, dates, tags and words that describe users or items.

A table holds the attributes as they were read, with a row for each id of some vocabulary. Rules
filter on them, and `penchant.data.encoding` turns them into matrices.
"""

import json
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from penchant.data.encoding import tfidf
from penchant.kernels.arrays import Doubles, Indices, Mask
from penchant.kernels.sparse import CSR

Arrays: TypeAlias = dict[str, NDArray[Any]]
TagKind: TypeAlias = Literal["tags", "text", "title"]


def match_key(text: str) -> str:
    """The form in which tags and column names are compared: without case or extra spaces."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


@dataclass(frozen=True, eq=False)
class NumberColumn:
    """A number or a date for each row."""

    name: str
    kind: Literal["number", "date"]
    values: Doubles
    """NaN for a blank. Dates are microseconds since 1970."""

    def take(self, rows: Indices) -> Self:
        """The given rows, where -1 is a blank row."""
        return replace(self, values=np.append(self.values, np.nan)[rows])

    def stacked(self, other: Self) -> Self:
        """This column's rows, then the other's."""
        return replace(self, values=np.concatenate([self.values, other.values]))


@dataclass(frozen=True, eq=False)
class TagColumn:
    """Any number of tags for each row, or the words of a text or a title."""

    name: str
    kind: TagKind
    labels: NDArray[np.object_]
    """One spelling of each tag that some row has, in the order of `match_key`."""
    cells: CSR
    """How often each row has each label."""
    separator: str = "|"
    """What separated the tags in a cell. Later tables are split in the same way."""

    @classmethod
    def from_pairs(
        cls,
        name: str,
        kind: TagKind,
        spellings: Sequence[str],
        rows: Indices,
        codes: Indices,
        size: int,
    ) -> Self:
        """A column of `size` rows, in which row `rows[k]` has the tag `spellings[codes[k]]`."""
        labels, places = _distinct(spellings)
        width = max(1, len(labels))
        cells, counts = np.unique(rows.astype(np.int64) * width + places[codes], return_counts=True)
        indptr = np.searchsorted(cells, np.arange(size + 1) * width)
        values = (np.ones_like(counts) if kind == "tags" else counts).astype(np.float32)
        matrix = CSR(indptr, (cells % width).astype(np.int32), values, len(labels))
        return cls(name, kind, labels, matrix)

    @cached_property
    def places(self) -> dict[str, int]:
        """The index of each label, by its `match_key`."""
        return {match_key(label): place for place, label in enumerate(self.labels)}

    def take(self, rows: Indices) -> Self:
        """The given rows, where -1 is a blank row. Labels that none of them has are dropped."""
        padded = replace(self.cells, indptr=np.append(self.cells.indptr, len(self.cells.data)))
        cells = padded.take(np.where(rows < 0, len(self.cells), rows))
        used = cells.column_counts() > 0
        indices = (np.cumsum(used, dtype=np.int32) - 1)[cells.indices]
        cells = CSR(cells.indptr, indices, cells.data, int(used.sum()))
        return replace(self, labels=self.labels[used], cells=cells)

    def stacked(self, other: Self) -> Self:
        """This column's rows, then the other's."""
        labels, places = _distinct([*self.labels, *other.labels])
        top, bottom = self.cells, other.cells
        cells = CSR(
            np.append(top.indptr, top.indptr[-1] + bottom.indptr[1:]),
            places[np.append(top.indices, bottom.indices + len(self.labels))],
            np.append(top.data, bottom.data),
            len(labels),
        )
        return replace(self, labels=labels, cells=cells)


FeatureColumn: TypeAlias = NumberColumn | TagColumn


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Columns of attributes, with a row for each id of a vocabulary."""

    size: int
    columns: tuple[FeatureColumn, ...] = ()

    def column(self, name: str) -> FeatureColumn | None:
        """The column of this name, whatever its case."""
        return self._by_name.get(match_key(name))

    @property
    def title_name(self) -> str | None:
        """The name of the column that holds the words of the titles."""
        return next((column.name for column in self.columns if column.kind == "title"), None)

    @cached_property
    def _by_name(self) -> dict[str, FeatureColumn]:
        return {match_key(column.name): column for column in self.columns}

    @cached_property
    def described(self) -> Mask:
        """The rows that are not wholly blank."""
        marks = np.zeros(self.size, np.bool_)
        for it in self.columns:
            marks |= np.isfinite(it.values) if isinstance(it, NumberColumn) else it.cells.counts > 0
        return marks

    @cached_property
    def tfidf(self) -> CSR:
        """TF-IDF weights of all tags, words and binned numbers. Rows have length 1 or are empty."""
        return tfidf(self)

    def take(self, rows: Indices) -> Self:
        """The given rows, where -1 is a blank row."""
        if np.array_equal(rows, np.arange(self.size)):
            return self
        return type(self)(len(rows), tuple(column.take(rows) for column in self.columns))

    def updated(self, rows: Indices, changes: Self) -> Self:
        """This table with `changes` written to the given rows. Columns that it lacks are kept."""
        sources = np.full(self.size, -1, np.int32)
        sources[rows] = np.arange(changes.size)
        either = np.where(sources < 0, np.arange(self.size, dtype=np.int32), self.size + sources)
        columns = dict(self._by_name)
        for key, new in changes._by_name.items():
            old: Any = columns.get(key)
            is_replaced = old is None or old.kind != new.kind
            columns[key] = new.take(sources) if is_replaced else old.stacked(new).take(either)
        return type(self)(self.size, tuple(columns.values()))

    def to_arrays(self) -> Arrays:
        """Plain arrays for a file."""
        arrays: Arrays = {}
        described = []
        for at, column in enumerate(self.columns):
            entry: dict[str, Any] = {"name": column.name, "kind": column.kind}
            if isinstance(column, NumberColumn):
                arrays[f"{at}.values"] = column.values
            else:
                entry |= {"separator": column.separator, "labels": column.labels.tolist()}
                arrays |= {f"{at}.{key}": getattr(column.cells, key) for key in _CSR_TYPES}
            described.append(entry)
        return arrays | {"columns": np.frombuffer(json.dumps(described).encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], size: int) -> Self:
        """The reverse of `to_arrays`. Raises a plain error for arrays that do not agree."""
        columns: list[FeatureColumn] = []
        for at, entry in enumerate(json.loads(arrays["columns"].tobytes())):
            name, kind = str(entry["name"]), entry["kind"]
            if kind in ("number", "date"):
                values = arrays[f"{at}.values"]
                is_sound = values.dtype == np.float64 and values.shape == (size,)
                columns.append(NumberColumn(name, kind, values))
            else:
                labels = np.array([str(label) for label in entry["labels"]], object)
                indptr, indices, data = (np.array(arrays[f"{at}.{key}"]) for key in _CSR_TYPES)
                cells = CSR(indptr, indices, data, len(labels))
                is_sound = kind in get_args(TagKind) and _is_sound(cells, size)
                columns.append(TagColumn(name, kind, labels, cells, str(entry["separator"])))
            if not is_sound:
                raise ValueError(f"the attribute {name!r} has the wrong type, shape or range")
        return cls(size, tuple(columns))


_CSR_TYPES = {"indptr": np.int64, "indices": np.int32, "data": np.float32}


def _is_sound(cells: CSR, size: int) -> bool:
    return bool(
        all(getattr(cells, key).dtype == kind for key, kind in _CSR_TYPES.items())
        and cells.indptr.shape == (size + 1,)
        and cells.indptr[0] == 0
        and cells.indices.shape == cells.data.shape == (cells.indptr[-1],)
        and np.all(cells.counts >= 0)
        and np.all((cells.indices >= 0) & (cells.indices < cells.n_columns))
        and np.all((cells.data >= 1) & np.isfinite(cells.data))
    )


def _distinct(spellings: Sequence[str]) -> tuple[NDArray[np.object_], Indices]:
    """One label for all spellings with the same `match_key`, and each spelling's label."""
    keys = list(map(match_key, spellings))
    chosen = dict(sorted(zip(keys, spellings, strict=True), reverse=True))
    places = {key: place for place, key in enumerate(reversed(chosen))}
    labels = np.array([*reversed(chosen.values())], object)
    return labels, np.array([places[key] for key in keys], np.int32)
