"""Any source of data to `Ratings`."""

from dataclasses import replace
from typing import Any

import numpy as np

from penchant.data.ratings import Kind, Ratings
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError


def read(data: Any, *, kind: Kind | None = None, layout: Any = None, blank: Any = None) -> Ratings:
    """Read ratings or counts."""
    if isinstance(data, Ratings):
        return replace(data, kind=kind or data.kind)
    if hasattr(data, "columns"):
        data = tuple(data[name] for name in list(data.columns)[:3])
    if isinstance(data, tuple):
        (users, rows), (items, columns) = map(Vocabulary.encode, data[:2])
        values = data[2]
    else:
        if hasattr(data, "tocoo"):
            cells = data.tocoo()
            rows, columns, values = cells.row, cells.col, cells.data
        else:
            data = np.asarray(data, float)
            rows, columns = np.nonzero(~np.isnan(data) & (data != blank))  # type: ignore[assignment]
            values = data[rows, columns]
        users, items = map(Vocabulary.range, data.shape)
        rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    values = np.require(values, np.float32, ["C", "W"])
    if not len(values) or not np.isfinite(values).all():
        raise InputError("The data has no rows, or values that are not finite.")
    return Ratings.from_cells(users, items, rows, columns, values, kind or "ratings")
