"""Any source of data to `Ratings`."""

from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from penchant.data.events import Kind
from penchant.data.ids import MISSING, BadIdError
from penchant.data.ratings import Ratings
from penchant.errors import InputError, SettingError
from penchant.io import arrays
from penchant.io.assembly import as_kind
from penchant.io.columns import ColumnOptions
from penchant.io.options import Blank, Column, FileOptions, Layout, check_options
from penchant.io.paths import access_of
from penchant.limits import check_choice


def read(
    data: Any,
    *,
    user: Column | None = None,
    item: Column | None = None,
    rating: Column | Literal[False] | None = None,
    time: Column | Literal[False] | None = None,
    event: Column | Literal[False] | None = None,
    weight: Column | Literal[False] | None = None,
    kind: Kind | None = None,
    layout: Layout | None = None,
    blank: Blank = None,
    day_first: bool | None = None,
    **options: Unpack[FileOptions],
) -> Ratings:
    """Read ratings or counts. The result's `report` says what was decided.

    Args:
        data: A path ("-" is standard input), an open file, a dataframe, a SciPy sparse matrix,
            a 2-D array with NaN for blanks, a list of rows, `Ratings`, or a tuple of columns:
            users, items, and optionally values and times.
        user: The column of users, by name or by number from 1. Likewise `item`.
        rating: The column of values, or False for none.
        time: The column of times or of each user's order, or False for none.
        event: The column of event types, such as view and purchase, or False for none.
        weight: The column of weights, 0 or more, or False for none.
        kind: "ratings" or "counts".
        layout: "long" has a row for each observation, and "wide" a row for each user.
        blank: Numbers or words that stand for no value, besides blanks, NaN and n/a.
        day_first: Whether 01/02/2025 is in February.
        options: `encoding`, `separator`, `decimal`, `skip`, `header` and `sheet`; and for a
            database's file, URI or connection, the SQL `query`.
    """
    check_choice("kind", kind, ["ratings", "counts"])
    check_choice("layout", layout, ["long", "wide"])
    check_options(options)
    wanted = ColumnOptions(user, item, rating, time, event, weight)
    if isinstance(data, Ratings):
        if wanted != ColumnOptions() or blank is not None:
            raise SettingError(
                "These Ratings are already read. Give the options to the first read."
            )
        return data if kind is None else replace(as_kind(data, kind), kind_given=True)
    ratings = _from_arrays(data, wanted, kind, layout, blank)
    if ratings is None:
        # These import Polars, which arrays do without.
        from penchant.io import long, sources, wide
        from penchant.io.dialect import Hints
        from penchant.io.table import Table

        if isinstance(data, tuple) and len(data) <= 4 and layout != "wide":
            data = dict(zip(("user", "item", "value", "time"), data, strict=False))
        with sources.open_source(data, options, Hints(wanted.names())) as table:
            if not isinstance(table, Table):
                matrix = read(table, kind=kind, layout=layout or "wide", blank=blank)
                return replace(matrix, _access=access_of(data))
            if table.head.is_empty():
                raise InputError(f"{table.source} has no rows.")
            if (layout or wide.choose_layout(table, wanted, blank)) == "wide":
                ratings = wide.read_wide(table, wanted, kind, blank)
            else:
                ratings = long.read_long(table, wanted, kind, blank, day_first)
    return replace(ratings, kind_given=kind is not None, _access=access_of(data))


def _from_arrays(
    data: Any, wanted: ColumnOptions, kind: Kind | None, layout: Layout | None, blank: Blank
) -> Ratings | None:
    """The ratings in a matrix or in plain columns; None if the data must be read as a table."""
    if hasattr(type(data), "tocoo"):
        return arrays.from_sparse(data, kind, blank)
    if isinstance(data, tuple) and len(data) <= 4 and layout != "wide":
        if len(data) < 2:
            raise InputError("A tuple must hold columns: users, items, and optionally values.")
        values = arrays.as_numbers(data[2]) if len(data) == 3 else None
        if wanted == ColumnOptions() and (
            len(data) == 2 or (values is not None and values.ndim == 1)
        ):
            try:
                return arrays.from_columns(data[:2], values, kind, blank)
            except BadIdError as error:
                if error.problem != MISSING:  # as a table, a log of events can skip such rows
                    raise
    elif (
        isinstance(data, np.ndarray | list | tuple)
        and layout != "long"
        and wanted == ColumnOptions()
    ):
        matrix = arrays.as_numbers(data)
        if matrix is not None and not _is_triples(data, layout):
            return _from_array(matrix, kind, layout, blank)
    return None


def _is_triples(data: Any, layout: Layout | None) -> bool:
    """A list of tuples is a list of records, where a list of lists may be a matrix."""
    first = data[0] if isinstance(data, list | tuple) and data else None
    return layout is None and isinstance(first, tuple) and len(first) <= 3


def _from_array(matrix: Any, kind: Kind | None, layout: Layout | None, blank: Blank) -> Ratings:
    if matrix.size == 0:
        raise InputError("The data has no rows.")
    if matrix.ndim != 2:
        raise InputError(f"An array must have two dimensions; this one has shape {matrix.shape}.")
    if layout is None and arrays.looks_long(matrix, blank):
        raise InputError(
            f"The rows of this {matrix.shape[0]:,} by {matrix.shape[1]} array could be (user, "
            "item, value) or one user each. Say which with layout='long' or layout='wide'."
        )
    return arrays.from_dense(matrix, kind, blank)
