"""The sorted distinct ids of one side, and the mapping between ids and dense indices."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from penchant import limits
from penchant.data.ids import Id, canonical, factorize, respelled, without_zero_fractions
from penchant.errors import InputError
from penchant.kernels import ids as integer_ids
from penchant.kernels.arrays import Indices

if TYPE_CHECKING:
    import polars as pl

# Text ids are found by bisection unless they are this few, or a call asks for this share of them:
# a dictionary of a million takes half a second to build.
_FEW_TEXTS, _SHARE_WORTH_A_DICTIONARY = 50_000, 0.02


@dataclass(frozen=True, eq=False, repr=False)
class Vocabulary:
    """Sorted distinct ids: all integers, or else all text."""

    ids: NDArray[Any]
    """Read-only: 64-bit integers, or Python strings."""

    def __post_init__(self) -> None:
        limits.check_limit("The number of distinct ids", len(self.ids), limits.IDS)
        self.ids.flags.writeable = False

    @classmethod
    def encode(cls, column: Any) -> tuple[Self, Indices]:
        """The ids of a column, and each row's index, which may share the column's memory."""
        factorized = factorize(column)
        if isinstance(factorized, np.ndarray):
            ids, indices = integer_ids.encode(factorized)
            return cls(ids), indices
        return cls.from_codes(without_zero_fractions(factorized[0]), factorized[1])

    @classmethod
    def from_codes(cls, keys: list[Id], codes: Indices) -> tuple[Self, Indices]:
        """As `encode`, for the column `keys[codes]`. Keys are canonical, and may repeat."""
        if all(isinstance(key, int) for key in keys):
            ids, indices = integer_ids.encode(np.array(keys, np.int64))
        else:
            texts = list(map(str, keys))
            order = np.array(sorted(range(len(texts)), key=texts.__getitem__))
            ordered, indices = np.array(texts, object)[order], np.empty(len(texts), np.int32)
            new = np.append(True, ordered[1:] != ordered[:-1])
            ids, indices[order] = ordered[new], np.cumsum(new) - 1
        return cls(ids), integer_ids.translated(indices, codes)

    @classmethod
    def range(cls, count: int) -> Self:
        """The ids 0 up to `count`: the rows or columns of a matrix."""
        limits.check_limit("The number of distinct ids", count, limits.IDS)
        return cls(np.arange(count, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and np.array_equal(self.ids, other.ids)

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self.ids[:3].tolist())) + (", ..." if len(self) > 3 else "")
        return f"Vocabulary({len(self):,} ids: {shown})"

    @property
    def is_text(self) -> bool:
        """Whether the ids are text."""
        return bool(self.ids.dtype == object)

    def find(self, ids: Any) -> Indices:
        """The index of each id, or -1 where it is unknown."""
        factorized = factorize(ids)
        if not isinstance(factorized, np.ndarray):
            keys, codes = factorized
        elif self.is_text:
            distinct, codes = integer_ids.encode(factorized)
            keys = distinct.tolist()
        else:
            return integer_ids.positions(self.ids, factorized)
        return integer_ids.translated(self._places(keys), codes)

    def find_one(self, id: Any) -> int:
        """The index of one id, or -1 if it is unknown."""
        if type(id) is str and self.is_text and (place := self._find_exact(id)) >= 0:
            return place
        return self._find(canonical(id))

    def labels(self, indices: ArrayLike) -> list[Id]:
        """The ids at these indices, as Python values."""
        labels: list[Id] = self.ids.take(np.asarray(indices, np.intp)).tolist()
        return labels

    def series(self, indices: ArrayLike) -> "pl.Series":
        """The ids at these indices, as a Polars series."""
        return self._series.gather(np.asarray(indices, np.int32))

    def take(self, indices: ArrayLike) -> Self:
        """The vocabulary of the ids at these ascending indices."""
        return type(self)(self.ids.take(np.asarray(indices, np.intp)))

    def union(self, other: Self) -> tuple[Self, Indices, Indices]:
        """The ids of both, and the new index of each of ours and each of the other's.

        Integers that join text sort as text, so the new indices need not ascend.
        """
        theirs = other.ids
        if self == other:
            return self, np.arange(len(self), dtype="i"), np.arange(len(self), dtype="i")
        if self.is_text or other.is_text:
            places = self._places(theirs.tolist())
            taken = np.bincount(places + 1)[places + 1]
            same = (places >= 0) & (taken == 1)  # where they have both "1" and "1.0", keep both
            theirs = theirs.astype(object)
            theirs[same] = self.ids[places[same]]
            if other.is_text and self._stays_text and np.all(same | (places < 0)):
                return self._with_texts(theirs[~same], places)
        both = np.concatenate([self.ids, theirs])
        keys = factorize(both)  # not `encode`, which could merge two ids that were distinct
        merged, indices = self.from_codes(*keys) if isinstance(keys, tuple) else self.encode(both)
        return merged, indices[: len(self)], indices[len(self) :]

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Plain arrays for a file: `ids`, or UTF-8 `text` and the `offsets` that cut it."""
        if not self.is_text:
            return {"ids": self.ids}
        texts = self.ids.tolist()
        whole = "".join(texts)
        sizes = map(len, texts if whole.isascii() else map(str.encode, texts))
        offsets = np.append(0, np.fromiter(sizes, np.int64, len(texts)).cumsum())
        return {"text": np.frombuffer(whole.encode(), np.uint8), "offsets": offsets}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """The reverse of `to_arrays`. Validates the arrays, which come from a file."""
        forms = {name: (str(array.dtype), array.ndim) for name, array in arrays.items()}
        if forms == {"ids": ("int64", 1)}:
            ids = arrays["ids"].copy()
        elif forms == {"text": ("uint8", 1), "offsets": ("int64", 1)}:
            ids = _decode(arrays["text"], arrays["offsets"])
        else:
            raise InputError("The arrays of ids have the wrong names, types or shapes.")
        if not np.all(ids[1:] > ids[:-1]):
            raise InputError("The ids are out of order or repeated.")
        return cls(ids)

    @property
    def _stays_text(self) -> bool:
        """Whether the last id is no integer, so that these and any further ids are text."""
        return self.is_text and len(self) > 0 and isinstance(canonical(self.ids[-1]), str)

    def _with_texts(self, added: NDArray[Any], places: Indices) -> tuple[Self, Indices, Indices]:
        """`union` with no sort. `added` ascend, and are those of the other's whose place is -1."""
        gaps, ours = self.ids.searchsorted(added), np.arange(len(self), dtype=np.int32)
        ours += np.bincount(gaps, minlength=len(self) + 1).cumsum(dtype=np.int32)[:-1]
        theirs = ours[places]
        theirs[places < 0] = gaps + np.arange(len(gaps))
        return type(self)(np.insert(self.ids, gaps, added)) if len(added) else self, ours, theirs

    def _places(self, keys: list[Any]) -> Indices:
        """The index of each canonical id, or of its text, or -1."""
        many = len(keys) > _SHARE_WORTH_A_DICTIONARY * len(self)
        texts = self._index_of if self.is_text and (many or self._has_dictionary) else {}
        return np.array([texts[it] if it in texts else self.find_one(it) for it in keys], np.int32)

    @property
    def _has_dictionary(self) -> bool:
        return len(self.ids) <= _FEW_TEXTS or "_index_of" in vars(self)

    def _find(self, key: Id) -> int:
        place = self._find_exact(key)
        return place if place >= 0 else self._find_exact(respelled(key))

    def _find_exact(self, key: Id) -> int:
        if self.is_text:
            if self._has_dictionary:
                return self._index_of.get(str(key), -1)
            place = bisect_left(self.ids, key := str(key))
        elif isinstance(key, str):
            return -1
        else:
            place = int(self.ids.searchsorted(key))
        return place if place < len(self.ids) and self.ids.item(place) == key else -1

    @cached_property
    def _index_of(self) -> dict[str, int]:
        return dict(zip(self.ids.tolist(), count()))

    @cached_property
    def _series(self) -> "pl.Series":
        import polars as pl

        return (
            pl.Series(self.ids.tolist(), dtype=pl.String) if self.is_text else pl.Series(self.ids)
        )


def _decode(text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> NDArray[np.object_]:
    if (
        offsets[:1].tolist() != [0]
        or offsets[-1] != len(text)
        or np.any(offsets[1:] <= offsets[:-1])
    ):
        raise InputError("The offsets of the ids do not match their text.")
    data, cuts = text.tobytes(), pairwise(offsets.tolist())
    try:
        ids = np.array([data[start:stop].decode() for start, stop in cuts], object)
    except UnicodeDecodeError:
        raise InputError("The ids are not valid UTF-8.") from None
    # ASCII with no space at either end is its own canonical form.
    doubtful = np.minimum(text[offsets[:-1]], text[offsets[1:] - 1]) <= ord(" ")
    doubtful[offsets.searchsorted(np.flatnonzero(text > 127), "right") - 1] = True
    if any(str(canonical(id)) != id for id in ids[doubtful]):
        raise InputError("An id has spaces around it, or is not in composed Unicode.")
    return ids
