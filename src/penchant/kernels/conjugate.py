"""The conjugate-gradient half-step of implicit ALS.

Both sides are given in the eigenbasis of the fixed side's Gram matrix, so the term for all the
unobserved cells is diagonal. For a row with cells `j`, fixed rows `y_j`, confidences `c_j` and
preferences `t_j`, it takes a few steps towards the solution of

    (diag(diagonal) + sum_j (c_j - 1) y_j y_j') x = sum_j c_j t_j y_j
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from penchant.kernels.arrays import LINE, Floats, Indices, Offsets, aligned
from penchant.kernels.compiler import inline, kernel
from penchant.kernels.rowwise import (
    Lines,
    add_scaled,
    dot,
    fetch,
    lines_of,
    set_product,
    set_scaled,
    width_of,
)
from penchant.kernels.simd import lane, load, store, total, totals, zeros
from penchant.kernels.sparse import CSR

_DIAGONAL, _INVERSE, _RESIDUAL, _DIRECTION, _IMAGE, _SCALED = range(6)
_FIRST, _MIDDLE, _LAST = range(3)
_UNROLLED = (64, 128)
_AHEAD = 8
_CACHED = 100_000  # floats of a row's fixed rows that its later stages still find in the cache
_ONE = np.float32(1)
_SOLVED = np.float32(1e-10)  # the share of its first squared residual at which a row is done


@dataclass(frozen=True)
class ConjugateStep:
    """What a half-step needs of the other side."""

    fixed: Floats
    diagonal: Floats
    """The eigenvalues of the fixed side's Gram matrix, plus the penalty."""
    confidence: Callable[[Floats, Floats | None], tuple[Floats, Floats]]
    """Turns the values and weights of cells into `c - 1` and `c * t`."""
    steps: int

    @property
    def costs(self) -> tuple[float, float]:
        """The work for one cell and for one row."""
        width = self.fixed.shape[1]
        return 4 * (self.steps + 1) * (width + 32), 20 * (self.steps + 1) * width

    def __call__(self, rows: CSR, first: int, solution: Floats) -> None:
        """Improve `solution`, one aligned row for each of `rows`, in place."""
        vectors = aligned(6, self.fixed.shape[1])
        vectors[_DIAGONAL], vectors[_INVERSE] = self.diagonal, 1 / self.diagonal
        cells = rows.indptr, rows.indices, *self.confidence(rows.data, rows.weights)
        _improve(*cells, self.fixed, self.steps, solution, vectors, lines_of(self.fixed, _UNROLLED))


@kernel
def _improve(
    indptr: Offsets,
    columns: Indices,
    extra: Floats,
    targets: Floats,
    fixed: Floats,
    steps: int,
    solution: Floats,
    v: Floats,
    lines: Lines,
) -> None:
    width = width_of(fixed, lines)
    for row in range(len(indptr) - 1):
        cells = columns, extra, targets, indptr[row], indptr[row + 1]
        set_scaled(v, _DIRECTION, _ONE, solution, row, width)
        _apply(*cells, _FIRST, fixed, v, width)
        set_scaled(v, _RESIDUAL, -_ONE, v, _IMAGE, width)
        set_product(v, _DIRECTION, v, _INVERSE, v, _RESIDUAL, width)
        left = dot(v, _RESIDUAL, v, _DIRECTION, width)
        enough = max(_SOLVED * left, np.float32(1e-24))
        for step in range(steps):
            if not left > enough:
                break
            stage = _LAST if step == steps - 1 else _MIDDLE
            length = left / _apply(*cells, stage, fixed, v, width)
            add_scaled(solution, row, length, v, _DIRECTION, width)
            if stage == _LAST:
                break
            add_scaled(v, _RESIDUAL, -length, v, _IMAGE, width)
            set_product(v, _SCALED, v, _INVERSE, v, _RESIDUAL, width)
            before, left = left, dot(v, _RESIDUAL, v, _SCALED, width)
            set_scaled(v, _DIRECTION, left / before, v, _DIRECTION, width)
            add_scaled(v, _DIRECTION, _ONE, v, _SCALED, width)


@inline
def _apply(
    columns: Indices,
    extra: Floats,
    targets: Floats,
    start: int,
    stop: int,
    stage: int,
    y: Floats,
    v: Floats,
    width: int,
) -> np.float32:
    """Set the image to `matrix @ direction`, and give its product with the direction.

    The first stage also subtracts the right-hand side, and the last needs only the product. Four
    cells share each load of the direction and each store of the image.
    """
    set_product(v, _IMAGE, v, _DIAGONAL, v, _DIRECTION, width)
    curvature, curvatures = dot(v, _DIRECTION, v, _IMAGE, width), zeros(4)
    whole, end = stop - (stop - start) % 4, np.uint64(len(columns) - 1)
    for cell in range(start, whole, 4):
        j = np.uint64(cell)
        if stage == _FIRST or (stop - start) * width > _CACHED:
            for ahead in range(_AHEAD, _AHEAD + 4):
                fetch(y, columns[min(np.uint64(cell + ahead), end)], width)
        a, b = columns[j], columns[np.uint64(cell + 1)]
        c, d = columns[np.uint64(cell + 2)], columns[np.uint64(cell + 3)]
        sum_a = sum_b = sum_c = sum_d = zeros(LINE)
        for k in range(0, width, LINE):
            direction = load(v, (_DIRECTION, k), LINE)
            sum_a = sum_a + direction * load(y, (a, k), LINE)
            sum_b = sum_b + direction * load(y, (b, k), LINE)
            sum_c = sum_c + direction * load(y, (c, k), LINE)
            sum_d = sum_d + direction * load(y, (d, k), LINE)
        products = totals(sum_a, sum_b, sum_c, sum_d)
        by = load(extra, (j,), 4) * products
        curvatures = curvatures + by * products
        if stage == _FIRST:
            by = by - load(targets, (j,), 4)
        if stage != _LAST:
            for k in range(0, width, LINE):
                image = load(v, (_IMAGE, k), LINE) + lane(by, 0) * load(y, (a, k), LINE)
                image = image + lane(by, 1) * load(y, (b, k), LINE)
                rest = lane(by, 2) * load(y, (c, k), LINE) + lane(by, 3) * load(y, (d, k), LINE)
                store(v, (_IMAGE, k), image + rest)
    for cell in range(whole, stop):
        j = np.uint64(cell)
        product = dot(v, _DIRECTION, y, columns[j], width)
        curvature += extra[j] * product * product
        target = targets[j] if stage == _FIRST else np.float32(0)
        add_scaled(v, _IMAGE, extra[j] * product - target, y, columns[j], width)
    return np.float32(curvature + total(curvatures))
