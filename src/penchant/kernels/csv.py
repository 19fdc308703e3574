"""A one-pass parser for the plainest delimited text. It gives up on anything else.

Ids are scanned eight bytes at a time, in the lanes of one integer (SWAR), so that their varying
lengths cost no mispredicted branches.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from penchant.kernels.arrays import Doubles, Offsets
from penchant.kernels.compiler import inline, kernel, primitive
from penchant.kernels.simd import lowest_bit
from penchant.kernels.streams import mix

SKIP, INTEGER, DECIMAL, TEXT = range(4)
PLANES = {SKIP: 0, INTEGER: 1, DECIMAL: 1, TEXT: 2}
"""The rows of output for each type of column. Text has a hash, and half a hash above its start."""

_LINE_FEED, _SPACE, _QUOTE, _APOSTROPHE = np.frombuffer(b"\n \"'", np.uint8)
_MINUS, _DOT, _ZERO, _NINE = np.frombuffer(b"-.09", np.uint8)
_POWERS = 10.0 ** np.arange(16)
_ONE, _TEN, _BYTE = np.uint64(1), np.uint64(10), np.uint64(8)
_LANES, _TOPS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_LOW_HALF = np.uint64(0xFFFFFFFF)
_DIGITS = 18  # which cannot overflow
_EXACT_DIGITS = 15  # such an integer over a power of ten is correctly rounded (Clinger, 1990)


@primitive
def _load_word(typing: Any, text: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(text)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(text, at), generate


@inline
def _word(text: NDArray[np.uint8], at: np.uint64) -> Any:
    """The eight bytes from `at` on, the first lowest, with zeros past the end of the text."""
    if at + _BYTE <= np.uint64(len(text)):
        return _load_word(text, at)
    start = np.uint64(len(text) - 8)
    return _load_word(text, start) >> (_BYTE * (at - start))


@inline
def _equal(word: np.uint64, byte: np.uint8) -> Any:
    """The top bit of each lane that holds this byte. Only the lowest of them is sure."""
    zeroed = word ^ (_LANES * np.uint64(byte))
    return (zeroed - _LANES) & ~zeroed & _TOPS


@inline
def _integer(text: NDArray[np.uint8], at: np.uint64) -> Any:
    """As `_digits`, from zero."""
    word = _word(text, at) ^ (_LANES * np.uint64(_ZERO))
    others = ((word + _LANES * np.uint64(0x76)) | word) & _TOPS
    if not others or others & np.uint64(0x80):
        return _digits(text, at, np.uint64(0))
    length = lowest_bit(others) // _BYTE
    word <<= np.uint64(64) - _BYTE * length
    word = (word * np.uint64(10 << 8 | 1) >> _BYTE) & np.uint64(0x00FF00FF00FF00FF)
    word = (word * np.uint64(100 << 16 | 1) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    return at + length, word * np.uint64(10_000 << 32 | 1) >> np.uint64(32)


@inline
def _hashed(text: NDArray[np.uint8], at: np.uint64, separator: np.uint8) -> Any:
    """The position of the next separator, line feed or quote, and two hashes of what precedes."""
    key, check, length = np.uint64(0), np.uint64(0), _BYTE
    while length == _BYTE:
        word = _word(text, at)
        ends = _equal(word, separator) | _equal(word, _LINE_FEED) | _equal(word, _QUOTE)
        if ends:
            length = lowest_bit(ends) // _BYTE
            word &= (_ONE << (_BYTE * length)) - _ONE
        key, check, at = mix(key ^ word), mix(check - word), at + length
    return at, key, check


@inline
def _digits(
    text: NDArray[np.uint8], at: np.uint64, value: np.uint64
) -> tuple[np.uint64, np.uint64]:
    """Append a run of digits to a number. Gives the position after them, and the number."""
    while _ZERO <= text[at] <= _NINE:
        value, at = value * _TEN + np.uint64(text[at] & np.uint8(15)), at + _ONE
    return at, value


@kernel
def parse_plain(
    text: NDArray[np.uint8], separator: int, kinds: Offsets, out: Offsets, decimals: Doubles
) -> bool:
    """Parse a line into each column of `out`, of which `decimals` is a view. False if it cannot.

    The text has at least eight bytes and no NUL, and ends in a line feed. This gives up at a quote,
    an empty or padded cell, a row of another length, and an integer such as 007.
    """
    at, mark, last = np.uint64(0), np.uint8(separator), len(kinds) - 1
    for row in range(out.shape[1]):
        plane = 0
        for column in range(len(kinds)):
            start, kind = at, kinds[column]
            if kind == INTEGER:
                at, value = _integer(text, at)
                if at == start or at - start > _DIGITS or (text[start] == _ZERO and at - start > 1):
                    return False
                out[plane, row] = value
                plane += 1
            elif kind == DECIMAL:
                negative = text[at] == _MINUS
                start += np.uint64(negative)
                at, value = _digits(text, start, np.uint64(0))
                point, places = at, np.uint64(0)
                if text[at] == _DOT:
                    at, value = _digits(text, at + _ONE, value)
                    places = at - point - _ONE
                if point == start or point - start + places > _EXACT_DIGITS:
                    return False
                size = np.int64(value) / _POWERS[places]
                decimals[plane, row] = -size if negative else size
                plane += 1
            elif kind == TEXT:
                at, key, check = _hashed(text, at, mark)
                if at == start or text[start] <= _SPACE or text[start] == _APOSTROPHE:
                    return False
                out[plane, row], out[plane + 1, row] = key, (check & ~_LOW_HALF) | start
                plane += 2
            else:
                at = _hashed(text, at, mark)[0]
            if text[at] != (mark if column < last else _LINE_FEED):
                return False
            at += _ONE
    return True


@kernel
def copy_cells(
    text: NDArray[np.uint8], separator: int, starts: NDArray[np.uint64], out: NDArray[np.uint8]
) -> int:
    """Copy the text cells that begin at `starts`, each followed by a line feed. Gives the size."""
    size = 0
    for start in starts:
        at = start & _LOW_HALF
        while text[at] != separator and text[at] != _LINE_FEED:
            out[size], size, at = text[at], size + 1, at + _ONE
        out[size], size = _LINE_FEED, size + 1
    return size
