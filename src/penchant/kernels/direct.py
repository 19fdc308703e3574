"""The direct half-step: solve each row of one side exactly, given the other side.

For a row with cells `j`, design rows `d_j`, targets `t_j` and weights `w_j`, it minimizes

    sum_j w_j (t_j - x @ d_j)^2 + sum_k ridge_k (x_k - m_k)^2

and can also draw from the Gaussian with that mode. ALS, Gibbs sampling and fold-in all use it.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from penchant.kernels.arrays import LINE, Doubles, Floats, Indices, Offsets, aligned
from penchant.kernels.cholesky import (
    FIRST,
    FIRST_HALFWAY,
    SECOND,
    SECOND_HALFWAY,
    VECTORS,
    add_gram_strip,
    factor_in_place,
    substitute_back,
)
from penchant.kernels.compiler import helper, kernel
from penchant.kernels.rowwise import add_scaled, clear, dot, fetch, set_product, set_scaled
from penchant.kernels.simd import TILE_HEIGHT, prefetch
from penchant.kernels.sparse import CSR
from penchant.kernels.streams import fill_normal
from penchant.kernels.weights import effective_counts, relative_weights

_BLOCK = 64  # design rows per block; with the Gram matrix they stay in the first-level cache
_AHEAD = 12
_RELIABLE = 0.02  # a smaller fraction of the squared targets would be lost to cancellation
_SHORT = 0.5  # a row with fewer cells than this fraction of the width uses the Woodbury identity

# Rows of `vectors` past those of the solver.
_RIDGE, _STD, _NOISE, _CELL_NOISE = range(VECTORS, VECTORS + 4)
_ONE = np.float32(1)


@dataclass(frozen=True)
class DirectStep:
    """What a half-step needs of the other side, and of the prior."""

    design: Floats
    """One aligned row for each column."""
    shifts: Floats
    """(columns, 2): a cell's target is `gain * value` less the first; the second scales its row."""
    gain: float
    ridge: Floats
    """(2, width): a row with an effective count of `n` pays `ridge[0] + n * ridge[1]`."""
    key: int
    """The key of the random streams that draws come from."""
    unit_weight: float = 1.0
    relaxation: float = 0.0
    """How far a draw is reflected from the last one, which `draw` then holds on entry."""

    @classmethod
    def of(
        cls,
        design: Floats,
        shifts: ArrayLike,
        weights: ArrayLike,
        gain: float,
        ridge: Doubles,
        key: int = 0,
        unit_weight: float = 1.0,
    ) -> Self:
        """Pack a shift and a weight for each column, and a ridge without its padding."""
        packed = np.empty((len(design), 2), np.float32)
        packed[:, 0], packed[:, 1] = shifts, np.sqrt(weights)
        full = np.ones((2, design.shape[1]), np.float32)
        full[:, : ridge.shape[1]] = ridge
        return cls(design, packed, gain, full, key, unit_weight)

    @property
    def costs(self) -> tuple[float, float]:
        """The work for one cell and for one row."""
        width = self.design.shape[1]
        return width * (width + 48) / 2, width * (width + 48) * 8

    def __call__(
        self,
        rows: CSR,
        first: int,
        solution: Floats,
        errors: Floats | None = None,
        row_scale: Floats | None = None,
        draw: Floats | None = None,
        counts: ArrayLike | None = None,
    ) -> None:
        """Solve `rows`, the first of which is row number `first` of its side.

        `solution` holds the prior means on entry. `errors` gets each row's weighted squared error:
        that of the draw if one is asked for. `row_scale` is the root of each row's weight.
        `counts` take the place of the rows' effective counts in the penalty.
        """
        width, weights = self.design.shape[1], relative_weights(rows.weights, self.unit_weight)
        none = np.empty(0, np.float32)
        if counts is None and weights is not None:
            counts = effective_counts(rows, self.unit_weight)
        _solve(
            *(rows.indptr, rows.indices, rows.data),
            none if weights is None else np.sqrt(weights),
            none if counts is None else np.asarray(counts, np.float32),
            *(self.design, self.shifts, np.float32(self.gain), self.ridge, self.key, first),
            *(np.float32(self.relaxation), solution),
            none if errors is None else errors,
            solution[:0] if draw is None or not draw.size else draw,
            none if row_scale is None else row_scale,
            aligned(max(_BLOCK, width), width),
            aligned(width, width),
            aligned(VECTORS + 4, width),
        )


@kernel
def _solve(
    indptr: Offsets,
    columns: Indices,
    values: Floats,
    roots: Floats,
    counts: Floats,
    design: Floats,
    shifts: Floats,
    gain: np.float32,
    ridge: Floats,
    key: int,
    first: int,
    relaxation: np.float32,
    solution: Floats,
    errors: Floats,
    draw: Floats,
    row_scale: Floats,
    tile: Floats,
    gram: Floats,
    vectors: Floats,
) -> None:
    width, drawing = design.shape[1], len(draw) > 0
    fresh = np.float32(math.sqrt(1 - relaxation * relaxation))
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        count, short = stop - start, stop - start <= _SHORT * width
        scale = row_scale[row] if len(row_scale) else _ONE
        effective_count = counts[row] if len(counts) else np.float32(count)
        for k in range(width):
            penalty = ridge[0, k] + effective_count * ridge[1, k]
            vectors[_RIDGE, k], vectors[_STD, k] = penalty, _ONE / np.float32(math.sqrt(penalty))
        if drawing:
            fill_normal(vectors, _NOISE, width, key, 2 * (first + row), 1.0)
            if short:
                fill_normal(vectors, _CELL_NOISE, count, key, 2 * (first + row) + 1, 1.0)
        cells = columns, values, roots, start, stop, design, shifts, gain, scale
        squares = 0.0
        if short:
            _solve_dual(*cells, solution, row, tile, gram, vectors)
        else:
            squares = _solve_primal(*cells, solution, row, tile, gram, vectors)
        if drawing:
            set_scaled(draw, row, -relaxation, draw, row, width)
            add_scaled(draw, row, fresh, vectors, SECOND, width)
            add_scaled(draw, row, _ONE + relaxation - fresh, solution, row, width)
        if len(errors) and squares == 0:
            for cell in range(np.uint64(start), np.uint64(stop)):
                column = np.uint32(columns[cell])
                target = gain * values[cell] - shifts[column, 0]
                error = (target - dot(vectors, SECOND, design, column, width)) * shifts[column, 1]
                error *= roots[cell] if len(roots) else _ONE
                squares += error * error
        if len(errors):
            errors[row] = squares


@helper
def _solve_primal(
    columns: Indices,
    values: Floats,
    roots: Floats,
    start: int,
    stop: int,
    design: Floats,
    shifts: Floats,
    gain: np.float32,
    scale: np.float32,
    solution: Floats,
    row: int,
    tile: Floats,
    gram: Floats,
    vectors: Floats,
) -> float:
    """Solve the normal equations. The draw is left in `vectors[SECOND]`.

    Gives its squared error, which follows from the solution with no second pass over the cells; or
    zero, where that difference would be mostly rounding.
    """
    width, last = design.shape[1], np.uint64(len(columns) - 1)
    for k in range(width):
        clear(gram, k, width)
        gram[k, k] = vectors[_RIDGE, k]
    set_product(vectors, FIRST, vectors, _RIDGE, solution, row, width)
    energy = np.float64(dot(vectors, FIRST, solution, row, width))
    for base in range(start, stop, _BLOCK):
        depth, squares = min(_BLOCK, stop - base), np.float32(0)
        for slot in range(depth):
            cell = np.uint64(base + slot)
            column = np.uint32(columns[cell])
            root = scale * shifts[column, 1] * (roots[cell] if len(roots) else _ONE)
            target = gain * values[cell] - shifts[column, 0]
            squares += root * root * target * target
            set_scaled(tile, slot, root, design, column, width)
            add_scaled(vectors, FIRST, root * root * target, design, column, width)
        energy += squares
        per_strip = -(-_BLOCK * TILE_HEIGHT // width)
        for top in range(0, width, TILE_HEIGHT):  # the next rows arrive while these are multiplied
            coming = base + depth + top // TILE_HEIGHT * per_strip
            for ahead in range(coming, coming + per_strip):
                soon = columns[min(np.uint64(ahead), last)]
                fetch(design, soon, width)
                prefetch(shifts, (soon, 0))
            add_gram_strip(gram, top, width, _ONE, tile, depth)
    clear(vectors, SECOND, width)
    factor_in_place(gram, width, vectors)
    add_scaled(vectors, SECOND_HALFWAY, _ONE, vectors, FIRST_HALFWAY, width)
    add_scaled(vectors, SECOND_HALFWAY, _ONE, vectors, _NOISE, width)
    loss = energy - dot(vectors, FIRST_HALFWAY, vectors, FIRST_HALFWAY, width)
    loss += dot(vectors, _NOISE, vectors, _NOISE, width)
    substitute_back(gram, width, vectors)
    for k in range(width):
        loss -= vectors[_RIDGE, k] * (vectors[SECOND, k] - solution[row, k]) ** 2
    set_scaled(solution, row, _ONE, vectors, FIRST, width)
    return loss / (scale * scale) if loss > _RELIABLE * energy else 0.0


@helper
def _solve_dual(
    columns: Indices,
    values: Floats,
    roots: Floats,
    start: int,
    stop: int,
    design: Floats,
    shifts: Floats,
    gain: np.float32,
    scale: np.float32,
    solution: Floats,
    row: int,
    tile: Floats,
    gram: Floats,
    vectors: Floats,
) -> None:
    """Solve the dual system, by the Woodbury identity. The draw is left in `vectors[SECOND]`.

    With the design whitened by the prior, the row moves by `D.T @ inv(D @ D.T + I) @ residuals`.
    A draw is that move from a prior sample to noisy targets (Bhattacharya et al., 2016).
    """
    width, count, last = design.shape[1], stop - start, np.uint64(len(columns) - 1)
    lines = (count + LINE - 1) & -LINE
    clear(vectors, FIRST, lines)
    clear(vectors, SECOND, lines)
    for slot in range(count):
        cell = np.uint64(start + slot)
        soon = columns[min(cell + np.uint64(_AHEAD), last)]
        fetch(design, soon, width)
        prefetch(shifts, (soon, 0))
        column = np.uint32(columns[cell])
        root = scale * shifts[column, 1] * (roots[cell] if len(roots) else _ONE)
        target = gain * values[cell] - shifts[column, 0]
        residual = root * (target - dot(solution, row, design, column, width))
        set_product(tile, slot, vectors, _STD, design, column, width)
        set_scaled(tile, slot, root, tile, slot, width)
        vectors[FIRST, slot] = residual
        vectors[SECOND, slot] = (
            residual - dot(tile, slot, vectors, _NOISE, width) - vectors[_CELL_NOISE, slot]
        )
    for slot in range(count):
        clear(gram, slot, lines)
        for other in range(slot, count):
            gram[slot, other] = dot(tile, slot, tile, other, width)
        gram[slot, slot] += _ONE
    factor_in_place(gram, count, vectors)
    substitute_back(gram, count, vectors)
    clear(vectors, FIRST_HALFWAY, width)
    set_scaled(vectors, SECOND_HALFWAY, _ONE, vectors, _NOISE, width)
    for slot in range(count):
        add_scaled(vectors, FIRST_HALFWAY, vectors[FIRST, slot], tile, slot, width)
        add_scaled(vectors, SECOND_HALFWAY, vectors[SECOND, slot], tile, slot, width)
    set_product(vectors, FIRST, vectors, _STD, vectors, FIRST_HALFWAY, width)
    set_product(vectors, SECOND, vectors, _STD, vectors, SECOND_HALFWAY, width)
    add_scaled(vectors, SECOND, _ONE, solution, row, width)
    add_scaled(solution, row, _ONE, vectors, FIRST, width)
