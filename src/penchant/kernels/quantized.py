"""Screening one query's candidates on an 8-bit copy of their vectors.

The rounding errors bound each score from both sides, by the Cauchy-Schwarz inequality. A candidate
whose upper bound is below the `n`-th best lower bound cannot be in the list, so scoring only the
others in floats gives exactly the list that scoring all of them would.
"""

from typing import NamedTuple, Self

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Floats, Indices, padded
from penchant.kernels.compiler import inline, kernel
from penchant.kernels.heap import replace_worst
from penchant.kernels.simd import TILE_WIDTH

_LEVELS = 127
_ROUNDING = np.float32(0.001)  # of the lengths' product: covers the rounding of sums of floats


class Quantized(NamedTuple):
    """The vector in place `p` is about `steps[p] * codes[p]`."""

    codes: np.ndarray
    steps: Floats
    errors: Floats
    """The length of what each vector lost."""

    @classmethod
    def of(cls, panels: Floats) -> Self:
        """From panels in the shape (panels, depth, TILE_WIDTH)."""
        size, depth = len(panels) * TILE_WIDTH, panels.shape[1]
        copy = cls(
            np.zeros((size, padded(depth, 32)), np.int8), np.zeros(size, "f"), np.zeros(size, "f")
        )
        threads.each(
            lambda part: _encode(panels, part.start, part.stop, *copy),
            threads.ranges(len(panels), 100 * depth * TILE_WIDTH),
        )
        return copy

    def screened(
        self, query: Floats, longest: Floats, excluded: np.ndarray, seen: Indices, n: int
    ) -> np.ndarray:
        """`excluded`, with a bit also for each `seen` place and each that cannot be in the top `n`.

        `longest` has the greatest length in each panel, and descends.
        """
        bits, whole = excluded.copy(), np.zeros(self.codes.shape[1], np.int16)
        heap = np.zeros((1, n), np.int32), np.full((1, n), -np.inf, np.float32)
        _screen(*self, longest, query, seen, bits, whole, *heap, np.empty(len(self.steps), "f"))
        return bits


@kernel
def _encode(
    panels: Floats, first: int, stop: int, codes: np.ndarray, steps: Floats, errors: Floats
) -> None:
    for place in range(first * TILE_WIDTH, stop * TILE_WIDTH):
        vector = panels[place // TILE_WIDTH, :, place % TILE_WIDTH]
        steps[place], errors[place] = _round(vector, _LEVELS, codes[place])


@inline
def _round(vector: Floats, levels: int, out: np.ndarray) -> tuple[float, float]:
    """Write the vector as whole numbers up to `levels`. Gives their unit and the error's length."""
    largest, squares, size = 1e-30, 0.0, np.uint64(min(len(vector), len(out)))
    for k in range(size):
        largest = max(largest, abs(vector[k]))
    step = largest / levels
    for k in range(size):
        whole = np.floor(vector[k] / step + 0.5)
        out[k] = whole
        squares += (vector[k] - whole * step) ** 2
    return step, np.sqrt(squares)


@kernel
def _screen(
    codes: np.ndarray,
    steps: Floats,
    errors: Floats,
    longest: Floats,
    query: Floats,
    seen: Indices,
    bits: np.ndarray,
    whole: np.ndarray,
    heap: Indices,
    lowers: Floats,
    uppers: Floats,
) -> None:
    for place in seen:
        bits[place // TILE_WIDTH] |= 1 << (place % TILE_WIDTH)
    # The query gets as many levels as keep a sum of products within 32 bits.
    step, error = _round(query, min(32767, (2**31 - 1) // (_LEVELS * len(whole))), whole)
    squares = 0.0
    for value in query:
        squares += np.float64(value) ** 2
    length, reached = np.sqrt(squares), 0
    while reached < len(longest) and not length * longest[reached] < lowers[0, 0]:
        shared = (2 * error + _ROUNDING * length) * longest[reached]
        for place in range(reached * TILE_WIDTH, (reached + 1) * TILE_WIDTH):
            uppers[place] = -np.inf
            if not (bits[reached] >> (place % TILE_WIDTH)) & 1:
                total = np.int32(0)
                for k in range(np.uint64(len(whole))):
                    total = np.int32(total + np.int32(codes[np.uint64(place), k] * whole[k]))
                score, slack = total * step * steps[place], length * errors[place] + shared
                uppers[place] = score + slack
                if score - slack > lowers[0, 0]:
                    replace_worst(heap, lowers, 0, heap.shape[1], 0, np.float32(score - slack))
        reached += 1
    for place in range(reached * TILE_WIDTH):
        bits[place // TILE_WIDTH] |= np.int64(uppers[place] < lowers[0, 0]) << (place % TILE_WIDTH)
    for panel in range(reached, len(longest)):
        bits[panel] = (1 << TILE_WIDTH) - 1
