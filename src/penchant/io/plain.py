"""The fastest way through a block of text: straight to numbers, and to codes for text ids."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.ids import TextCodes
from penchant.io.values import narrowed
from penchant.kernels import csv


@dataclass(frozen=True, eq=False)
class PlainBlock:
    """A parsed block. Parsing may run on any thread, and `to_frame` then runs in order."""

    content: NDArray[np.uint8]
    separator: str
    forms: dict[str, Any]
    columns: dict[str, Any]

    @classmethod
    def parse(cls, text: str, separator: str, width: int, forms: dict[str, Any]) -> Self | None:
        """The columns in `forms`; None if one has no form, or if the text is not plain."""
        if (
            any(form is None for form in forms.values())
            or separator in "0123456789.-"
            or len(text) < 8
        ):
            return None
        content = np.frombuffer(text.encode(), np.uint8)
        types = [_type_of(forms.get(str(column))) for column in range(width)]
        starts = np.cumsum([0, *map(csv.PLANES.__getitem__, types)])
        out = np.empty((starts[-1], np.count_nonzero(content == ord("\n"))), np.int64)
        if not csv.parse_plain(content, ord(separator), np.array(types), out, out.view(np.float64)):
            return None
        columns: dict[str, Any] = {}
        for key, form in forms.items():
            planes = out[starts[int(key)] : starts[int(key) + 1]]
            if isinstance(form, TextCodes):
                columns[key] = planes.view(np.uint64)
            elif form == pl.Int32:
                if planes.max() > np.iinfo(np.int32).max:
                    return None
                columns[key] = planes[0].astype(np.int32)
            else:
                columns[key] = (
                    narrowed(planes[0].view(np.float64)) if form == pl.Float64 else planes[0].copy()
                )
        return cls(content, separator, forms, columns)

    def to_frame(self) -> pl.DataFrame:
        """The rows, with each text column as its codes."""
        return pl.DataFrame(
            {
                key: self._codes(form, *self.columns[key])
                if isinstance(form, TextCodes)
                else self.columns[key]
                for key, form in self.forms.items()
            }
        )

    def _codes(self, texts: TextCodes, keys: Any, checks: Any) -> Any:
        def cells(rows: Any) -> pl.Series:
            joined = np.empty_like(self.content)
            size = csv.copy_cells(self.content, ord(self.separator), checks[rows], joined)
            return pl.Series(joined[:size].tobytes().decode().split("\n")[:-1], dtype=pl.String)

        return texts.add_hashed(keys, checks, cells)


def _type_of(form: Any) -> int:
    if form is None:
        return csv.SKIP
    if isinstance(form, TextCodes):
        return csv.TEXT
    return csv.DECIMAL if form == pl.Float64 else csv.INTEGER
