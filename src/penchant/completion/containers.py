"""Arrays and dataframes as a matrix of numbers and category codes, and back in their own type."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant.errors import InputError
from penchant.io.arrays import as_numbers
from penchant.io.categories import CategoryColumn
from penchant.io.names import names_an_id
from penchant.io.options import Blank, blank_marks
from penchant.kernels.arrays import Doubles


class Extracted(NamedTuple):
    """A table's numeric columns, followed by its categories."""

    values: Doubles
    """With NaN for blanks. A category's cell holds the index of its level."""
    names: Sequence[Any]
    rebuild: Callable[[Doubles], Any]
    """Gives the table with its blanks taken from a matrix like `values`."""
    levels: Sequence[int] = ()
    """How many each category has."""


def extract(table: Any, blank: Blank) -> Extracted:
    """Take apart an array, a list of rows, or any dataframe."""
    if hasattr(type(table), "tocoo"):
        raise InputError(
            "A sparse matrix would be filled to a dense one. Give an array with NaN for blanks, "
            "or fit a model and predict the cells that you need."
        )
    if isinstance(table, np.ndarray | list | tuple):
        return _of_array(table, blank)
    if "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame):
        return _of_pandas(table, blank)
    return _of_frame(table, blank)


def _of_array(table: Any, blank: Blank) -> Extracted:
    matrix = as_numbers(table)
    if matrix is None or matrix.ndim != 2:
        raise InputError(
            "An array to fill must have two dimensions, and hold only numbers, with NaN for "
            "blanks. For a table with text in it, give a dataframe."
        )
    values = _without_marks(matrix, blank)

    def rebuild(filled: Doubles) -> Any:
        result = filled.astype(matrix.dtype if matrix.dtype.kind == "f" else np.float64)
        if np.ma.isMaskedArray(table):
            return np.ma.masked_invalid(result)
        return result if isinstance(table, np.ndarray) else result.tolist()

    return Extracted(values, range(values.shape[1]), rebuild)


def _of_pandas(frame: Any, blank: Blank) -> Extracted:
    """By position, since labels may repeat."""
    numbers, categories, pandas = {}, {}, sys.modules["pandas"]
    for at, (name, column) in enumerate(frame.items()):
        if (found := _pandas_numbers(column, blank)) is not None:
            if not _is_id(name, strictly=at > 0):
                numbers[at] = _without_marks(found, blank)
        elif column.dtype.kind in "bOU" and not _is_id(name):
            cells = column.to_numpy(object, na_value=None).tolist()
            declared = isinstance(column.dtype, pandas.CategoricalDtype)
            if category := CategoryColumn.of(cells, blank, declared=declared):
                categories[at] = category

    def rebuild(filled: Doubles) -> Any:
        result, dtypes = frame.copy(), list(frame.dtypes)
        for at, fills in zip([*numbers, *categories], filled.T, strict=True):
            if at in numbers and _changes(fills, numbers[at]):
                nullable = hasattr(dtypes[at], "numpy_dtype")
                dtype = dtypes[at] if dtypes[at].kind == "f" else "Float64" if nullable else float
                result.isetitem(at, pandas.array(fills, dtype).astype(dtype))
            elif at in categories and _changes(fills, categories[at].codes):
                cells = pandas.Series(categories[at].filled(fills), frame.index, dtypes[at])
                result.isetitem(at, cells)
        return result

    names = [frame.columns[at] for at in (*numbers, *categories)]
    return _extracted(numbers, categories, names, rebuild)


def _pandas_numbers(column: Any, blank: Blank) -> NDArray[Any] | None:
    if column.dtype.kind in "iuf":
        narrow = str(column.dtype).lower() == "float32"
        return np.asarray(column.to_numpy(np.float32 if narrow else np.float64, na_value=np.nan))
    if column.dtype != object:
        return None
    cells, words = column.to_numpy(object, na_value=None), blank_marks(blank)[1]
    if any(isinstance(cell, bool | np.bool_) for cell in cells):
        return None
    cells = [None if isinstance(cell, str) and cell.lower() in words else cell for cell in cells]
    return as_numbers(np.fromiter(cells, object, len(cells)))


def _of_frame(table: Any, blank: Blank) -> Extracted:
    import narwhals as nw

    given = nw.from_native(table, pass_through=True)
    if not isinstance(given, nw.DataFrame | nw.LazyFrame):
        raise InputError(
            f"Cannot fill a value of type {type(table).__name__}. Give an array, a dataframe or "
            "a path."
        )
    frame: Any = given.collect() if isinstance(given, nw.LazyFrame) else given
    numbers, categories, dtypes = {}, {}, dict(frame.schema)
    for at, (name, dtype) in enumerate(frame.schema.items()):
        if dtype.is_numeric() or _is_void(frame[name]):
            if not _is_id(name, strictly=at > 0):
                dtypes[name] = dtype if dtype.is_float() else nw.Float64
                numbers[name] = _without_marks(frame[name].cast(dtypes[name]).to_numpy(), blank)
        elif dtype in (nw.String, nw.Boolean, nw.Categorical, nw.Enum) and not _is_id(name):
            cells = frame[name].to_list()
            if category := CategoryColumn.of(cells, blank, declared=dtype != nw.String):
                categories[name] = category

    def rebuild(filled: Doubles) -> Any:
        columns, series = [], partial(nw.new_series, backend=frame.implementation)
        for name, fills in zip([*numbers, *categories], filled.T, strict=True):
            if name in numbers and _changes(fills, numbers[name]):
                columns.append(series(name, fills).cast(dtypes[name]).fill_nan(None))
            elif name in categories and _changes(fills, categories[name].codes):
                columns.append(series(name, categories[name].filled(fills)).cast(dtypes[name]))
        result = frame.with_columns(columns)
        return (result.lazy() if isinstance(given, nw.LazyFrame) else result).to_native()

    return _extracted(numbers, categories, [*numbers, *categories], rebuild)


def _is_void(column: Any) -> bool:
    """Whether this is a column of nothing but nulls, which has no type."""
    import narwhals as nw

    return bool(column.dtype == nw.Unknown and column.null_count() == len(column))


def _is_id(name: Any, strictly: bool = True) -> bool:
    return isinstance(name, str) and names_an_id(name, strictly)


def _changes(fills: Doubles, given: Doubles) -> bool:
    return not np.isnan(fills[np.isnan(given)]).all()


def _extracted(
    numbers: dict[Any, Doubles],
    categories: dict[Any, CategoryColumn],
    names: list[Any],
    rebuild: Callable[[Doubles], Any],
) -> Extracted:
    if not names:
        raise InputError("No column of the table holds numbers or categories to fill.")
    values = np.column_stack([*numbers.values(), *(it.codes for it in categories.values())])
    return Extracted(values, names, rebuild, [len(it.levels.labels) for it in categories.values()])


def _without_marks(numbers: NDArray[Any], blank: Blank) -> Doubles:
    """Compared in the numbers' own precision, in which a 32-bit -9.9 is -9.9."""
    marks = np.array(blank_marks(blank)[0], numbers.dtype if numbers.dtype.kind == "f" else None)
    return np.where(np.isin(numbers, marks), np.nan, numbers.astype(np.float64))
