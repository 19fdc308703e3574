"""What makes two ids the same.

An id is a 64-bit integer or text. 1, 1.0 and "1" are one id; "007" and "1e5" are text. Spaces
around text and its Unicode composition do not count.
"""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from penchant.errors import InputError
from penchant.forks import polars_hangs
from penchant.kernels.arrays import Indices
from penchant.kernels.ids import FEW, HashEncoder, Hashes, Integers, encode

Id: TypeAlias = int | str

MISSING = "an id is missing. Fill it in, or remove the row."

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_PRINTED_FLOAT = re.compile(r"-?((0|[1-9][0-9]*)\.0+|[0-9](\.[0-9]+)?[eE]\+[0-9][0-9])")
_SHORT_LIST = 2000  # up to here a loop is quicker than an array
# Printable ASCII with no space at either end, and not an integer: its own canonical form.
_PLAIN = r"^(?:[!-,./:-~]|[!-~][ -~]*[!-/:-~]|[!-,./:-~][ -~]*[!-~]|0[ -~]*[!-~])$"


class BadIdError(InputError):
    """An id that is missing or damaged. A reader that knows the row's line rewords it."""

    def __init__(self, problem: str, row: int | None = None) -> None:
        super().__init__(problem if row is None else f"At position {row}: {problem}")
        self.problem, self.row = problem, row


def canonical(value: Any) -> Id:
    """The one spelling of an id."""
    if type(value) is str and value.isascii() and value[:1].isalpha() and value[-1] > " ":
        return value
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value) if -(2**63) <= int(value) < 2**63 else str(value)
    if isinstance(value, float | np.floating) and np.isfinite(value):
        if abs(float(value)) >= _exact_below(np.asarray(value).dtype):
            raise BadIdError(
                f"the id {value} is a floating-point number too large to hold all its digits. "
                "Store ids as integers or text."
            )
        return int(value) if value.is_integer() else str(value)
    text = _text(value).strip()
    if not text:
        raise BadIdError(MISSING)
    if not text.isascii():
        if re.search("[\ud800-\udfff]", text):
            raise BadIdError(f"the id {text!a} is not valid Unicode. Check its encoding.")
        return unicodedata.normalize("NFC", text)
    return canonical(int(text)) if _INTEGER.fullmatch(text) else text


def respelled(key: Id) -> Id:
    """1 for "1.0" and the reverse: how an id reads after a trip through a column of floats."""
    return f"{key}.0" if isinstance(key, int) else _as_whole(key)


def without_zero_fractions(keys: list[Id]) -> list[Id]:
    """A column's ids with 1 for "1.0" or "1.0e+00", if 1 is there too or all are then integers."""
    integers = {key for key in keys if type(key) is int}
    if len(integers) == len(keys) or not (integers or type(_as_whole(keys[0])) is int):
        return keys
    whole = list(map(_as_whole, keys))
    if all(type(key) is int for key in whole):
        return whole
    return [new if new in integers else key for key, new in zip(keys, whole, strict=True)]


def _as_whole(key: Id) -> Id:
    """The integer that a program printed as a float, unless it was rounded, as 1.23E+15 was."""
    if type(key) is int or not _PRINTED_FLOAT.fullmatch(str(key)):
        return key
    number = Decimal(key)
    is_exact = int(number.as_tuple().exponent) <= 0 and number == int(number)
    return int(number) if is_exact and abs(number) < 2**53 else key


def factorize(column: Any) -> Integers | tuple[list[Id], Indices]:
    """A column of ids as an array of integers, or else as ids and each row's index among them."""
    if is_polars_series(column):
        if str(column.dtype) in _NUMPY_TYPES and not column.has_nulls():
            return factorize(column.to_numpy())
        return (
            _factorize_series(column)
            if len(column) >= FEW and not polars_hangs()
            else _factorize_objects(column.to_list())
        )
    if np.ma.isMaskedArray(column):
        column = column.tolist()
    if hasattr(column, "__array__"):
        # With a blank among them, pandas would turn exact integers into floats.
        exact = not isinstance(column, np.ndarray) and getattr(column, "hasnans", False)
        array = np.asarray(column, object if exact else None)
        if array.ndim != 1:
            raise InputError(f"Ids must be a flat sequence; these have shape {array.shape}.")
        integers = _as_integers(array)
        if integers is not None:
            return integers
        return _factorize_objects(array if array.dtype.kind in "fM" else array.tolist())
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        raise InputError(f"Ids must be a sequence, such as a list; got {column!r}.")
    values = list(column)
    if len(values) > _SHORT_LIST and set(map(type, values)) == {int}:
        integers = _as_integers(np.array(values))
        if integers is not None:
            return integers
    return _factorize_objects(values)


class TextCodes:
    """Codes for the text of Polars series, by hash, which is faster than a categorical.

    At the limit of distinct ids, the chance that any two are confused is about 1e-12.
    """

    def __init__(self) -> None:
        self._encoder, self._distinct = HashEncoder(), list[Any]()

    def add(self, texts: Any) -> Indices:
        """The code of each text, which is not null."""
        keys, checks = (texts.hash(seed).to_numpy() for seed in (1, 2))
        # Adding "" makes a copy, which lets the other rows be freed.
        return self.add_hashed(keys, checks, lambda rows: texts.gather(rows) + "")

    def add_hashed(self, keys: Hashes, checks: Hashes, texts: Callable[[Indices], Any]) -> Indices:
        """As `add`, given two hashes of each row, and a function from rows to a series of texts.

        A text that is hashed by two different functions gets two codes, with the same id.
        """
        codes, firsts = self._encoder.add(keys, checks)
        self._distinct.append(texts(firsts))
        return codes

    def ids(self, codes: list[Indices]) -> list[Id]:
        """The id of each code. The batches of `codes` give the row of a bad id, for the error."""
        import polars as pl

        return _canonical_texts(pl.concat(self._distinct), codes)


def is_polars_series(value: Any) -> bool:
    """Checked without importing Polars, which is slow to load and hangs in a forked process."""
    return "polars" in sys.modules and isinstance(value, sys.modules["polars"].Series)


_NUMPY_TYPES = {f"{kind}{bits}" for kind in ("Int", "UInt", "Float") for bits in (8, 16, 32, 64)}


def _exact_below(dtype: np.dtype[Any]) -> int:
    return int(2 ** min(63, np.finfo(dtype).nmant + 1))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, list | tuple | set | dict | np.ndarray):
        raise BadIdError(f"an id must be an integer or text, not a {type(value).__name__}.")
    absent = value is None or isinstance(value, float | np.floating)
    return "" if absent or str(value) in ("<NA>", "NaT") else str(value)


def _as_integers(array: np.ndarray[Any, Any]) -> Integers | None:
    if array.dtype in (np.int32, np.int64):
        return array
    if array.dtype.kind in "iu":
        return array.astype(np.int64) if array.max(initial=0) < 2**63 else None
    if array.dtype.kind == "f" and np.abs(array).max(initial=0) < _exact_below(array.dtype):
        integers = array.astype(np.int64)
        return integers if np.array_equal(integers, array) else None
    return None


def _factorize_objects(values: Iterable[Any]) -> tuple[list[Id], Indices]:
    places: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(places.__getitem__, values), np.int32)
    except TypeError as error:
        raise InputError(f"An id must be an integer or text ({error}).") from None
    return _canonical_all(list(places), [codes], range(len(places))), codes


def _factorize_series(series: Any) -> tuple[list[Id], Indices]:
    import polars as pl

    if series.dtype.base_type() not in (pl.String, pl.Categorical, pl.Enum) or series.has_nulls():
        return _factorize_objects(series.to_list())
    if series.dtype == pl.String:
        texts = TextCodes()
        codes = texts.add(series)
        return texts.ids([codes]), codes
    numbers, codes = encode(series.to_physical().cast(pl.Int32).to_numpy())
    distinct = pl.Series(numbers).cast(series.to_physical().dtype).cat.to(series.dtype)
    return _canonical_texts(distinct.cast(pl.String), [codes]), codes


def _canonical_texts(distinct: Any, codes: list[Indices]) -> list[Id]:
    return _canonical_all(distinct.to_list(), codes, (~distinct.str.contains(_PLAIN)).arg_true())


def _canonical_all(ids: list[Any], codes: list[Indices], unchecked: Iterable[int]) -> list[Id]:
    """Put the distinct values at the `unchecked` positions in canonical form, in place."""
    try:
        for code in unchecked:
            ids[code] = canonical(ids[code])
    except BadIdError as error:
        raise BadIdError(error.problem, int(np.argmax(np.concatenate(codes) == code))) from None
    return ids
