"""One table in several files, such as a CSV file for each day."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from penchant.data.report import counted
from penchant.errors import InputError
from penchant.io import dtypes, times
from penchant.io.dialect import Hints
from penchant.io.names import role_of, simplified
from penchant.io.paths import Part
from penchant.io.table import LINE_NUMBER, Table, quoted
from penchant.io.values import NoRowsError

_HEAD_ROWS = 10_000
_UNUSED = None, "other", "year"


def with_useful_keys(parts: Sequence[Part], hints: Hints) -> list[Part]:
    """The parts without keys such as `day=3`, which are named like times and are none."""
    if hints.headed or hints.verbatim:
        return list(parts)
    examples = {name: value for part in parts for name, value in part.keys.items() if value}
    useless = {
        name
        for name, value in examples.items()
        if role_of(name) == "time"
        and name not in hints.names
        and not times.is_times(pl.Series([value]))
    }
    return [Part(path, {k: v for k, v in keys.items() if k not in useless}) for path, keys in parts]


@dataclass(frozen=True)
class _Joined(Table):
    """Lines are numbered on through all the files, and a message gives the file's own number."""

    starts: list[tuple[int, str]] = field(default_factory=list)

    def place(self, line: int, column: int) -> str:
        start, name = self.starts[bisect_right(self.starts, line - 1, key=lambda it: it[0]) - 1]
        return f"{name}, {self.unit} {line - start}, {self.label(column)}"


def join(
    parts: Sequence[Part], open_file: Callable[[Path], AbstractContextManager[Table]], source: str
) -> Table:
    """The rows of files that are opened one at a time. Columns are matched by name."""
    files = _Files(parts, open_file)
    stream, head = files.batches(), list[pl.DataFrame]()
    while sum(map(len, head)) < _HEAD_ROWS and (batch := next(stream, None)) is not None:
        head.append(batch)
    if (first := files.first) is None:
        raise NoRowsError(f"{source} has no rows.")

    def rest(forms: dict[str, Any]) -> Iterator[pl.DataFrame]:
        files.use(forms)
        return stream

    header = files.names if first.header or files.keys else None
    rows = dtypes.common([batch.lazy() for batch in head]).collect()
    keys = tuple(range(len(first.names), len(files.names)))
    notes = [f"Read {counted(len(parts), 'file')}.", *first.notes]
    return _Joined(
        source,
        header,
        rows,
        rest,
        first.unit,
        first.dialect,
        notes,
        partition_keys=keys,
        starts=files.starts,
    )


class _Files:
    """Batches with the columns of the first file that has rows, and then the partition keys."""

    def __init__(
        self, parts: Sequence[Part], open_file: Callable[[Path], AbstractContextManager[Table]]
    ) -> None:
        self._parts, self._open = parts, open_file
        self._forms: dict[str, Any] | None = None
        self._lacking: dict[str, str] = {}
        self.first: Table | None = None
        self.names: list[str] = []
        self.keys: list[str] = []
        self.starts: list[tuple[int, str]] = []

    def use(self, forms: dict[str, Any]) -> None:
        """From here on, read only these columns, which every file must have."""
        self._forms = forms
        for key in forms.keys() & self._lacking.keys():
            raise self._differs(self._lacking[key], f"no column {quoted(self.names[int(key)])}")

    def batches(self) -> Iterator[pl.DataFrame]:
        last = 0
        for part in self._parts:
            try:
                with self._open(part.path) as table:
                    self.starts.append((start := last, table.source))
                    for batch in self._of(table, part) if len(table.head) else ():
                        last = start + batch[LINE_NUMBER][-1] if len(batch) else last
                        yield batch.with_columns(pl.col(LINE_NUMBER).cast(pl.Int64) + start)
            except NoRowsError:
                continue

    def _of(self, table: Table, part: Part) -> Iterator[pl.DataFrame]:
        if self.first is None:
            keys = dict.fromkeys(name for part in self._parts for name in part.keys)
            self.first, self.keys = table, [name for name in keys if name not in table.names]
            self.names = [*table.names, *self.keys]
        places = self._places(self.first, table)
        columns = {
            str(at): pl.lit(None, pl.String) if own is None else pl.col(str(own))
            for at, own in enumerate(places)
        }
        for at, name in enumerate(self.keys, len(places)):
            columns[str(at)] = pl.lit(part.keys.get(name), pl.String)
        self._lacking |= {str(at): table.source for at, own in enumerate(places) if own is None}
        forms = dict.fromkeys(columns)
        if self._forms is not None:
            self.use(forms := self._forms)
        asked = {
            own: forms[str(at)]
            for at, own in enumerate(places)
            if own is not None and str(at) in forms
        }
        for batch in table.batches(asked):
            yield batch.select(LINE_NUMBER, **{key: columns[key] for key in forms})

    def _places(self, first: Table, table: Table) -> list[int | None]:
        """Where this file has each column of the first."""
        if table.names == first.names:
            return list(range(len(first.names)))
        if table.header is None or first.header is None:
            raise self._differs(table.source, "another header or number of columns")
        own, wanted = ([simplified(name) for name in it.names] for it in (table, first))
        roles = {role_of(name) for name in first.names}
        for name in table.names:
            if role_of(name) not in (*_UNUSED, "title", *roles):
                raise self._differs(table.source, f"an added column {quoted(name)}")
        return [own.index(name) if own.count(name) == 1 else None for name in wanted]

    def _differs(self, source: str, difference: str) -> InputError:
        return InputError(
            f"{source} has {difference}, unlike {self.first and self.first.source}. Give only "
            "files with the same columns."
        )
