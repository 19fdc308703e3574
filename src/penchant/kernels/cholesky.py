"""A blocked Cholesky solver for one small symmetric system, for use inside kernels.

Only the upper triangle of a matrix counts. Loops start at the cache line that holds the diagonal,
so the lanes just left of it hold finite garbage.
"""

import math

import numpy as np

from penchant.kernels.arrays import LINE, Floats
from penchant.kernels.compiler import helper, inline
from penchant.kernels.simd import (
    TILE_HEIGHT,
    TILE_WIDTH,
    Tile,
    add_outer,
    load,
    store,
    total,
    zero_tile,
    zeros,
)

# The rows of a system's `vectors`: two right-hand sides, and each after forward substitution.
# Substitution is bound by latency, so the second one costs almost nothing.
FIRST, SECOND = 0, 1
FIRST_HALFWAY, SECOND_HALFWAY = 2, 3
_DIAGONAL, _INVERSE = 4, 5
VECTORS = 6

_BACK = 4  # rows substituted between two vector passes
_SINGULAR = np.float32(2e-6)  # a pivot below this fraction of its diagonal is rounding error


@inline
def _add_tile(
    out: Floats, row: int, column: int, sign: np.float32, rows: Floats, depth: int, tile: Tile
) -> None:
    for k in range(depth):
        tile = add_outer(rows, (k, row), 1, load(rows, (k, column), tile[0]), tile)
    for h in range(len(tile)):
        store(out, (row + h, column), load(out, (row + h, column), tile[0]) + sign * tile[h])


@helper
def add_gram_strip(
    out: Floats, row: int, width: int, sign: np.float32, rows: Floats, depth: int
) -> None:
    """Add `sign * rows[:depth].T @ rows[:depth]` to one tile's height of `out`, from `row` on."""
    column = row & -LINE
    while column + TILE_WIDTH <= width:
        _add_tile(out, row, column, sign, rows, depth, zero_tile(TILE_HEIGHT, TILE_WIDTH))
        column += TILE_WIDTH
    if column < width:
        _add_tile(out, row, column, sign, rows, depth, zero_tile(TILE_HEIGHT, LINE))


@helper
def factor_in_place(a: Floats, size: int, vectors: Floats) -> None:
    """Replace `a` by `u`, with `u.T @ u == a`, and forward-substitute both right-hand sides.

    A direction that the system does not determine gets zero.
    """
    width = (size + LINE - 1) & -LINE
    for row in range(size):
        vectors[_DIAGONAL, row] = a[row, row]
    for top in range(0, size, TILE_HEIGHT):
        if top > 0:
            add_gram_strip(a, top, width, np.float32(-1), a, top)
        bottom = min(top + TILE_HEIGHT, size)
        for row in range(np.uint64(top), np.uint64(bottom)):
            pivot = a[row, row]
            known = pivot > _SINGULAR * vectors[_DIAGONAL, row]
            inverse = np.float32(1) / np.float32(math.sqrt(pivot)) if known else np.float32(0)
            first, second = vectors[FIRST, row] * inverse, vectors[SECOND, row] * inverse
            vectors[_INVERSE, row] = inverse
            vectors[FIRST_HALFWAY, row], vectors[SECOND_HALFWAY, row] = first, second
            home = top & -LINE
            for k in range(home, width, LINE):
                line = inverse * load(a, (row, k), LINE)
                store(a, (row, k), line)
                store(vectors, (FIRST, k), load(vectors, (FIRST, k), LINE) - first * line)
                store(vectors, (SECOND, k), load(vectors, (SECOND, k), LINE) - second * line)
                for below in range(row + np.uint64(1), np.uint64(bottom)):
                    store(a, (below, k), load(a, (below, k), LINE) - a[row, below] * line)


@helper
def substitute_back(u: Floats, size: int, vectors: Floats) -> None:
    """Back-substitute both right-hand sides, leaving the solutions in `FIRST` and `SECOND`."""
    width = (size + LINE - 1) & -LINE
    for k in range(0, width, LINE):
        store(vectors, (FIRST, k), zeros(LINE))
        store(vectors, (SECOND, k), zeros(LINE))
    for top in range((size - 1) & -_BACK, -1, -_BACK):
        bottom = min(top + _BACK, size)
        for row in range(np.uint64(top), np.uint64(bottom)):  # independent, so they overlap
            first = second = zeros(LINE)
            for k in range(bottom & -LINE, width, LINE):
                line = load(u, (row, k), LINE)
                first = first + line * load(vectors, (FIRST, k), LINE)
                second = second + line * load(vectors, (SECOND, k), LINE)
            vectors[FIRST_HALFWAY, row] -= total(first)
            vectors[SECOND_HALFWAY, row] -= total(second)
        for done in range(bottom - top):
            last = np.uint64(bottom - 1 - done)
            x = vectors[FIRST, last] = vectors[FIRST_HALFWAY, last] * vectors[_INVERSE, last]
            y = vectors[SECOND, last] = vectors[SECOND_HALFWAY, last] * vectors[_INVERSE, last]
            for above in range(np.uint64(top), last):
                vectors[FIRST_HALFWAY, above] -= u[above, last] * x
                vectors[SECOND_HALFWAY, above] -= u[above, last] * y
