"""Arrays and dataframes as a matrix of numbers, and back again in their own type."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from penchant.errors import InputError
from penchant.io.arrays import as_numbers
from penchant.io.names import names_an_id
from penchant.io.options import Blank, blank_marks
from penchant.kernels.arrays import Doubles, Mask


class Extracted(NamedTuple):
    """The numeric columns of a table."""

    values: Doubles
    """With NaN for blanks."""
    names: Sequence[Any]
    rebuild: Callable[[Doubles], Any]
    """Gives the table with its blanks taken from a matrix like `values`."""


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
    columns = {}
    for at, (name, column) in enumerate(frame.items()):
        if not _is_label(name, at) and (numbers := _pandas_numbers(column, blank)) is not None:
            columns[at] = numbers
    names = [frame.columns[at] for at in columns]
    values = _stacked([_without_marks(column, blank) for column in columns.values()])

    def rebuild(filled: Doubles) -> Any:
        result, dtypes = frame.copy(), list(frame.dtypes)
        for at, fills, blanks in zip(columns, filled.T, np.isnan(values).T, strict=True):
            if _changes(fills, blanks):
                nullable = hasattr(dtypes[at], "numpy_dtype")
                dtype = dtypes[at] if dtypes[at].kind == "f" else "Float64" if nullable else float
                result.isetitem(at, sys.modules["pandas"].array(fills, dtype).astype(dtype))
        return result

    return Extracted(values, names, rebuild)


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
    dtypes = {
        name: dtype if dtype.is_float() else nw.Float64
        for at, (name, dtype) in enumerate(frame.schema.items())
        if (dtype.is_numeric() or _is_void(frame[name])) and not _is_label(name, at)
    }
    columns = [frame[name].cast(dtype).to_numpy() for name, dtype in dtypes.items()]
    values = _stacked([_without_marks(column, blank) for column in columns])

    def rebuild(filled: Doubles) -> Any:
        result = frame.with_columns(
            nw.new_series(name, fills, backend=frame.implementation).cast(dtype).fill_nan(None)
            for (name, dtype), fills, blanks in zip(
                dtypes.items(), filled.T, np.isnan(values).T, strict=True
            )
            if _changes(fills, blanks)
        )
        return (result.lazy() if isinstance(given, nw.LazyFrame) else result).to_native()

    return Extracted(values, list(dtypes), rebuild)


def _is_void(column: Any) -> bool:
    """Whether this is a column of nothing but nulls, which has no type."""
    import narwhals as nw

    return bool(column.dtype == nw.Unknown and column.null_count() == len(column))


def _is_label(name: Any, position: int) -> bool:
    return isinstance(name, str) and names_an_id(name, strictly=position > 0)


def _changes(fills: Doubles, blanks: Mask) -> bool:
    return not np.isnan(fills[blanks]).all()


def _stacked(columns: list[Doubles]) -> Doubles:
    if not columns:
        raise InputError("No column of the table holds numbers, so there is nothing to fill.")
    return np.column_stack(columns)


def _without_marks(numbers: NDArray[Any], blank: Blank) -> Doubles:
    """Compared in the numbers' own precision, in which a 32-bit -9.9 is -9.9."""
    marks = np.array(blank_marks(blank)[0], numbers.dtype if numbers.dtype.kind == "f" else None)
    return np.where(np.isin(numbers, marks), np.nan, numbers.astype(np.float64))
