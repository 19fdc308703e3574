"""Files that hold a sparse matrix: MatrixMarket and SciPy's npz."""

import io
import re
from typing import Any

import polars as pl

from penchant.errors import InputError, PenchantError
from penchant.io.table import quoted

_NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:nan|inf|infinity))"
_VALUES = {"pattern": 0, "complex": 2}


def read_matrix(content: bytes, source: str) -> Any:
    """The SciPy matrix or NumPy array in a file's bytes."""
    try:
        return _npz(content) if content.startswith(b"PK") else _matrix_market(content, source)
    except PenchantError:
        raise
    except Exception as error:  # SciPy's readers raise a dozen types
        raise InputError(f"Cannot read the matrix in {source}: {quoted(error)}.") from error


def _npz(content: bytes) -> Any:
    from scipy import sparse

    matrix: Any = sparse.load_npz(io.BytesIO(content))
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def _matrix_market(content: bytes, source: str) -> Any:
    from scipy.io import mminfo, mmread

    if b"\0" in content:  # which would crash SciPy's parser
        raise InputError(f"{source} is damaged: a MatrixMarket file holds only text.")
    _, _, entries, layout, field, _ = mminfo(io.BytesIO(content))
    if entries > 2 * len(content):  # SciPy allocates as many entries as the header declares
        raise InputError(f"{source} is cut short: it has fewer entries than it says.")
    cells = ["[0-9]+"] * 2 * (layout == "coordinate") + [_NUMBER] * _VALUES.get(field, 1)
    _check_entries(content.decode("latin-1") + "\n", cells, f"{layout} {field}", source)
    # Under "integer", SciPy would cut 4.5 to 4.
    content = re.sub(rb"(?i)\A(\S+\s+\S+\s+\S+\s+)\S*integer", rb"\1real", content)
    return mmread(io.BytesIO(content + b"\n"))


def _check_entries(text: str, cells: list[str], declared: str, source: str) -> None:
    """SciPy reads as much of a line as it can, and silently drops the rest."""
    header, entry = r"(?:[ \t\r]*(?:%.*)?\n)*.*\n", r"[ \t]+".join(cells)
    valid, column = rf"\A{header}(?:[ \t]*(?:{entry})?[ \t\r]*\n)*", pl.Series([text])
    if not column.str.contains(rf"{valid}\z")[0]:
        before = column.str.extract(valid, 0)[0]
        line, number = text[len(before) : text.index("\n", len(before))], before.count("\n") + 1
        raise InputError(
            f"{source}, line {number}: {quoted(line.strip())} is not an entry of a {declared} "
            f"matrix, which is {len(cells)} plain numbers. Correct the line, or the first one."
        )
