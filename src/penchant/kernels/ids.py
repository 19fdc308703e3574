"""Ids to dense indices: by a lookup table where they lie close together, else by hashing."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from penchant.kernels import threads
from penchant.kernels.arrays import Indices, Mask, Offsets
from penchant.kernels.compiler import inline, kernel
from penchant.kernels.simd import prefetch

Integers: TypeAlias = NDArray[np.int32] | NDArray[np.int64]
Hashes: TypeAlias = NDArray[np.uint64]

FEW = 20_000  # below this NumPy is quick enough, and nothing has to be compiled
_ID_COST = 15
_AHEAD = 24
_NUMBER = np.uint64(0xFFFFFFFF)
_QUOTE, _PLUS, _MINUS, _DOT, _ZERO, _NINE = np.frombuffer(b'"+-.09', np.uint8)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def encode(column: Integers) -> tuple[Offsets, Indices]:
    """The sorted distinct ids, and each element's place among them (maybe `column` itself)."""
    if len(column) < FEW:
        ids = np.unique(column).astype(np.int64)
        return ids, positions(ids, column)
    fixed, chunks = _read_only(column), threads.ranges(len(column), _ID_COST)
    extents = threads.each(lambda part: _extent(fixed[part]), chunks)
    low, high = min(extent[0] for extent in extents), max(extent[1] for extent in extents)
    if _is_compact(low, high, len(column)):
        seen = np.zeros(high - low + 1, np.bool_)
        threads.each(lambda part: _mark(fixed[part], low, seen), chunks)
        ids = np.flatnonzero(seen) + low
    else:
        ordered = np.sort(column)
        ids = ordered[np.append(True, ordered[1:] != ordered[:-1])].astype(np.int64)
    if low == 0 and high == len(ids) - 1 and column.dtype == np.int32 and column.flags.carray:
        return ids, column.view(np.int32)
    return ids, positions(ids, column)


def positions(ids: Offsets, column: Integers) -> Indices:
    """Each element's place among sorted distinct ids, or -1."""
    if len(ids) == 0:
        return np.full(len(column), -1, np.int32)
    if len(column) < max(FEW, len(ids) // 16):
        near = ids.searchsorted(column).astype(np.int32)
        near[ids.take(near, mode="clip") != column] = -1
        return near
    ids, fixed, found = _read_only(ids), _read_only(column), np.empty(len(column), np.int32)
    chunks, low, high = threads.ranges(len(column), _ID_COST), int(ids[0]), int(ids[-1])
    if _is_compact(low, high, len(column)):
        table = np.full(high - low + 1, -1, np.int32)
        table[ids - low] = np.arange(len(ids), dtype=np.int32)
        threads.each(lambda part: _look_up(fixed[part], low, table, found[part]), chunks)
    else:
        slots = np.full(4 << len(ids).bit_length(), -1, np.int32)
        _fill_slots(ids, slots)
        threads.each(lambda part: _probe(fixed[part], ids, slots, found[part]), chunks)
    return found


def translated(table: Indices, codes: Indices, out: Indices | None = None) -> Indices:
    """`table[codes]`, for codes in range."""
    if len(codes) < FEW:
        return table.take(codes, out=out)
    fixed, found = _read_only(codes), np.empty(len(codes), np.int32) if out is None else out
    chunks = threads.ranges(len(codes), _ID_COST)
    threads.each(lambda part: _look_up(fixed[part], 0, table, found[part]), chunks)
    return found


class HashEncoder:
    """Dictionary encoding by 96-bit hash, in order of first appearance, with open addressing."""

    def __init__(self) -> None:
        self._table, self._size = np.zeros((8192, 2), np.uint64), 0

    def add(self, keys: Hashes, checks: Hashes) -> tuple[Indices, Indices]:
        """The number of each element, and the positions of those that were new."""
        codes, firsts = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
        given, before, done = (_read_only(keys), _read_only(checks)), self._size, 0
        while True:
            done, self._size = _number(*given, done, self._table, before, self._size, codes, firsts)
            if done == len(keys):
                return codes, firsts[: self._size - before]
            held = self._table[self._table[:, 1] > 0]
            self._table, self._size = np.zeros((4 * len(self._table), 2), np.uint64), 0
            ordered = np.empty_like(held.T, order="C")
            ordered[:, (held[:, 1] & _NUMBER) - 1] = held.T
            self.add(*ordered)


def _is_compact(low: int, high: int, length: int) -> bool:
    return high - low < 2 * length + (1 << 16)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Numba compiles anew for each mix of flags, so give it just one."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@kernel
def _extent(column: Integers) -> tuple[int, int]:
    low = high = column[0]
    for cell in range(len(column)):
        low, high = min(low, column[cell]), max(high, column[cell])
    return low, high


@kernel
def _mark(column: Integers, low: int, seen: Mask) -> None:
    for cell in range(len(column)):
        place = np.uint64(column[cell] - low)
        if not seen[place]:  # threads that only read do not fight over cache lines
            seen[place] = True


@kernel
def _look_up(column: Integers, low: int, table: Indices, found: Indices) -> None:
    for cell in range(len(column)):
        place = np.uint64(np.int64(column[cell])) - np.uint64(low)
        found[cell] = table[place] if place < np.uint64(len(table)) else -1


@inline
def _slot(key: np.int64, ids: Offsets, slots: Indices) -> np.int64:
    """The slot that holds this id's place, or the free one where it would go."""
    mixed = np.uint64(key) * _GOLDEN
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _GOLDEN
    slot = np.int64(mixed >> np.uint64(32)) & (len(slots) - 1)
    while slots[slot] >= 0 and ids[slots[slot]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def _fill_slots(ids: Offsets, slots: Indices) -> None:
    for place in range(len(ids)):
        slots[_slot(ids[place], ids, slots)] = place


@kernel
def _probe(column: Integers, ids: Offsets, slots: Indices, found: Indices) -> None:
    for cell in range(len(column)):
        found[cell] = slots[_slot(np.int64(column[cell]), ids, slots)]


@kernel
def _number(
    keys: Hashes,
    checks: Hashes,
    start: int,
    table: Hashes,
    before: int,
    size: int,
    codes: Indices,
    firsts: Indices,
) -> tuple[int, int]:
    """Encode from `start` until the table is half full. Gives the next position and the size.

    A row of the table is a key, and the top half of its check above its number plus 1; or zeros.
    """
    last, one = np.uint64(len(table) - 1), np.uint64(1)
    for cell in range(start, len(keys)):
        prefetch(table, (keys[min(cell + _AHEAD, len(keys) - 1)] & last, 0))
        key, check = keys[cell], checks[cell] & ~_NUMBER
        slot = key & last
        while table[slot, 0] != key or (table[slot, 1] ^ check) - one >= _NUMBER:
            if table[slot, 1] != 0:
                slot = (slot + one) & last
            elif 2 * size == len(table):
                return cell, size
            else:
                firsts[size - before] = cell
                size += 1
                table[slot, 0], table[slot, 1] = key, check | np.uint64(size)
        codes[cell] = (table[slot, 1] & _NUMBER) - one
    return len(keys), size


@kernel
def has_noncanonical_integer(text: NDArray[np.uint8], separator: int) -> bool:
    """Whether a cell starts as 007, +7 or -0 does: as an integer, it would not read back the same.

    The text's first cell is not looked at, and its last byte is a line feed.
    """
    found = False
    for at in range(len(text) - 3):
        before, first, second = text[at], text[at + 1], text[at + 2]
        starts = (before <= _QUOTE) | (before == np.uint8(separator))
        padded = (first == _ZERO) & (second >= _ZERO) & (second <= _NINE)
        negated = (first == _MINUS) & (second == _ZERO) & (text[at + 3] != _DOT)
        found |= starts & ((first == _PLUS) | padded | negated)
    return found
