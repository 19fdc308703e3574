"""Counter-based random numbers: a pure function of a key, a row and a position, on any thread."""

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Floats, Indices, aligned
from penchant.kernels.compiler import inline, kernel

_QUARTERS = np.uint64(0x0000FFFF0000FFFF)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_TO_UNIT_VARIANCE = np.float32(3**0.5 / 65536)


def draw_key(rng: np.random.Generator) -> int:
    """A key for one family of streams."""
    return int(rng.integers(1, 2**63))


@inline
def mix(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64, a bijection."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@inline
def fill_normal(out: Floats, row: int, count: int, key: int, stream: int, scale: float) -> None:
    """Fill `out[row, :count]` from one stream with near-normal numbers of deviation `scale`.

    Each is a sum of four uniforms. Its mean and variance are exact, which is what Gaussian
    conditionals depend on, and unlike a logarithm it takes a cycle or two.
    """
    start = mix(np.uint64(key) + np.uint64(stream))
    unit = np.float32(scale) * _TO_UNIT_VARIANCE
    for position in range(count):
        bits = mix(start + np.uint64(position) * _GOLDEN)
        pairs = (bits & _QUARTERS) + ((bits >> np.uint64(16)) & _QUARTERS)
        centred = np.int32(pairs + (pairs >> np.uint64(32))) - np.int32(2 * 65535)
        out[row, position] = np.float32(np.int32(centred)) * unit


@kernel
def _fill_rows(out: Floats, first: int, count: int, key: int, scale: float) -> None:
    for row in range(len(out)):
        fill_normal(out, row, count, key, first + row, scale)


def normal_rows(rows: int, rank: int, scale: float, rng: np.random.Generator) -> Floats:
    """An aligned matrix with `rank` random columns; the padding is zero."""
    out, key = aligned(rows, rank), draw_key(rng)
    chunks = threads.ranges(rows, 40 * rank)
    threads.each(lambda part: _fill_rows(out[part], part.start, rank, key, float(scale)), chunks)
    return out


@kernel
def shuffle(cells: Indices, values: Floats, key: int) -> None:
    """Shuffle pairs of indices and their values together (Fisher-Yates)."""
    start, half = mix(np.uint64(key)), np.uint64(32)
    for last in range(np.uint64(1), np.uint64(len(values))):
        other = (mix(start + last * _GOLDEN) >> half) * np.uint64(last + np.uint64(1)) >> half
        values[last], values[other] = values[other], values[last]
        for side in range(2):
            cells[last, side], cells[other, side] = cells[other, side], cells[last, side]
