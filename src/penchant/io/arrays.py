"""Ratings from NumPy arrays and SciPy matrices. Nothing here imports Polars or SciPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant import limits
from penchant.data.events import Kind
from penchant.data.ratings import Ratings
from penchant.data.report import Note, Skipped, counted
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io.assembly import Observations, assemble
from penchant.io.options import Blank, blank_marks
from penchant.io.values import NO_VALUES
from penchant.kernels.arrays import Indices, Mask


def as_numbers(data: Any) -> NDArray[Any] | None:
    """An array of real numbers with NaN for blanks, or None if data holds anything else."""
    if np.ma.isMaskedArray(data) and data.dtype.kind in "biuf":
        return np.where(np.ma.getmaskarray(data), np.nan, np.asarray(data))
    try:
        array = np.asarray(data)
    except ValueError:  # rows of several lengths
        return None
    if array.dtype == object and all(
        cell is None or isinstance(cell, int | float) for cell in array.flat
    ):
        return array.astype(np.float64)
    return array if array.dtype.kind in "biuf" else None


def from_columns(
    ids: Sequence[Any], values: NDArray[Any] | None, kind: Kind | None, blank: Blank
) -> Ratings:
    """Ratings from a column of users, one of items, and one of numbers."""
    (users, rows), (items, columns) = map(Vocabulary.encode, ids)
    because = NO_VALUES if values is None else None
    values = np.ones(len(rows), np.float32) if values is None else values
    if not len(rows) == len(columns) == len(values):
        raise InputError(
            f"The columns differ in length: {len(rows):,} users, {len(columns):,} items and "
            f"{len(values):,} values."
        )
    given, keep = len(values), _observed(values, blank)
    if keep is not None:
        (users, rows), (items, columns) = in_use(users, rows[keep]), in_use(items, columns[keep])
        values = values[keep]

    def place(row: int) -> str:
        return f"At position {row if keep is None else np.flatnonzero(keep)[row]}"

    cells, notes = (
        {"users": rows, "items": columns, "values": values},
        [skipped(given - len(values))],
    )
    return assemble(Observations("The data", users, items, cells, place, notes, because), kind)


def from_sparse(matrix: Any, kind: Kind | None, blank: Blank) -> Ratings:
    """Ratings from the stored cells of a SciPy matrix, zeros included."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(f"A matrix must be 2-D and real; got {matrix.ndim}-D, of {matrix.dtype}.")
    limits.check_memory("A matrix of this shape", 40 * sum(matrix.shape), "Give its cells as rows.")
    users, items = map(Vocabulary.range, matrix.shape)
    cells = matrix.tocoo()
    rows, columns = (np.require(side, np.int32, ["C", "W"]) for side in (cells.row, cells.col))
    values = cells.data
    if matrix.format == "bsr":  # its blocks are padded with zeros
        rows, columns, values = (array[values != 0] for array in (rows, columns, values))
    given, keep = len(values), _observed(values, blank, (rows, columns))
    if keep is not None:
        rows, columns, values = rows[keep], columns[keep], values[keep]
    notes = [skipped(given - len(values))]
    return _from_cells("The matrix", (users, items), (rows, columns), values, notes, kind)


def from_dense(
    matrix: NDArray[Any],
    kind: Kind | None,
    blank: Blank,
    labels: tuple[tuple[Vocabulary, NDArray[np.int32]], ...] = (),
    source: str = "The table",
    notes: Sequence[Note] = (),
) -> Ratings:
    """Ratings from a row for each user and a column for each item."""
    present = ~np.isnan(matrix)
    if blank is None and present.all() and not matrix.all():
        raise InputError(
            f"{source} has zeros and no blank cell, so a zero could be a value or a blank. Say "
            "which: blank=0 (--blank 0), or blank=float('nan') (--blank nan) if zeros are values."
        )
    present &= ~_marked(matrix, blank)
    rows, columns = (side.astype(np.int32) for side in np.nonzero(present))
    values = matrix[present]
    _observed(values, None, (rows, columns))
    if labels:
        (users, row_ids), (items, column_ids) = labels
        rows, columns = row_ids[rows], column_ids[columns]
    else:
        users, items = map(Vocabulary.range, matrix.shape)
    layout = f"A wide table, with {counted(present.size - len(values), 'blank cell')}."
    return _from_cells(source, (users, items), (rows, columns), values, [*notes, layout], kind)


def _from_cells(
    source: str,
    ids: tuple[Vocabulary, Vocabulary],
    indices: tuple[Indices, Indices],
    values: NDArray[Any],
    notes: Sequence[Note],
    kind: Kind | None,
) -> Ratings:
    def place(cell: int) -> str:
        row, column = (side.labels([at[cell]])[0] for side, at in zip(ids, indices, strict=True))
        return f"{source}, row {row!r}, column {column!r}"

    cells = {"users": indices[0], "items": indices[1], "values": values}
    return assemble(Observations(source, *ids, cells, place, notes), kind)


def looks_long(matrix: NDArray[Any], blank: Blank) -> bool:
    """Whether the rows of an array could as well be (user, item, value), perhaps with a time."""
    timed = matrix.shape[1] == 4 and np.all(matrix[:, 3] > 3e8) and np.all(matrix[:, 2] < 1e6)
    if matrix.shape[1] != 3 and not timed:
        return False
    ids = matrix[:, :2]
    if not np.all((ids >= 0) & (ids == np.floor(ids))):
        return False
    return not _marked(ids, blank).any() or bool(ids.max() > 2 * np.nanmax(matrix[:, 2], initial=0))


def in_use(ids: Vocabulary, indices: NDArray[np.int32]) -> tuple[Vocabulary, NDArray[np.int32]]:
    """A vocabulary without the ids that no row has, and the rows' indices in it."""
    used, indices = Vocabulary.encode(indices)
    return (ids if len(used) == len(ids) else ids.take(used.ids)), indices


def skipped(count: int) -> Skipped:
    """The report's note on rows that had no value."""
    return Skipped(count, "with no value")


def _marked(values: NDArray[Any], blank: Blank) -> Mask:
    marks = np.array(blank_marks(blank)[0])
    return np.isin(values, marks.astype(values.dtype) if values.dtype.kind == "f" else marks)


def _observed(
    values: NDArray[Any], blank: Blank, cells: Sequence[NDArray[Any]] = ()
) -> Mask | None:
    """Which values are not blank; None if all. Infinity is an error."""
    if blank is None and np.isfinite(values).all():
        return None
    keep: Mask = ~(np.isnan(values) | _marked(values, blank))
    if (infinite := np.isinf(values) & keep).any():
        at = int(infinite.argmax())
        place = f"row {cells[0][at]}, column {cells[1][at]}" if cells else f"position {at}"
        raise InputError(
            f"The value at {place} is {values[at]}. Use a finite number, or NaN for none."
        )
    return keep
