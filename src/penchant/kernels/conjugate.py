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
from penchant.kernels.compiler import helper, kernel
from penchant.kernels.rowwise import add_scaled, dot, fetch, set_product, set_scaled
from penchant.kernels.simd import load, store, total, zeros
from penchant.kernels.sparse import Rows

_DIAGONAL, _INVERSE, _RESIDUAL, _DIRECTION, _IMAGE, _SCALED = range(6)
_AHEAD = 8
_ONE = np.float32(1)
_SOLVED = np.float32(1e-10)  # the share of its first squared residual at which a row is done


@dataclass(frozen=True)
class ConjugateStep:
    """What a half-step needs of the other side."""

    fixed: Floats
    diagonal: Floats
    """The eigenvalues of the fixed side's Gram matrix, plus the penalty."""
    weigh: Callable[[Floats], tuple[Floats, Floats]]
    """Turns the values of cells into their confidences and preferences."""
    steps: int

    @property
    def costs(self) -> tuple[float, float]:
        """The work for one cell and for one row."""
        width = self.fixed.shape[1]
        return 4 * (self.steps + 1) * (width + 32), 20 * (self.steps + 1) * width

    def __call__(self, rows: Rows, first: int, solution: Floats) -> None:
        """Improve `solution`, one aligned row for each of `rows`, in place."""
        vectors = aligned(6, self.fixed.shape[1])
        vectors[_DIAGONAL], vectors[_INVERSE] = self.diagonal, 1 / self.diagonal
        cells = rows.starts, rows.columns, *self.weigh(rows.values)
        _improve(*cells, self.fixed, self.steps, solution, vectors)


@kernel
def _improve(
    starts: Offsets,
    columns: Indices,
    confidence: Floats,
    preference: Floats,
    fixed: Floats,
    steps: int,
    solution: Floats,
    v: Floats,
) -> None:
    width = fixed.shape[1]
    for row in range(len(starts) - 1):
        cells = columns, confidence, preference, starts[row], starts[row + 1]
        set_scaled(v, _DIRECTION, _ONE, solution, row, width)
        _apply(*cells, _ONE, fixed, v)
        set_scaled(v, _RESIDUAL, -_ONE, v, _IMAGE, width)
        set_product(v, _DIRECTION, v, _INVERSE, v, _RESIDUAL, width)
        left = dot(v, _RESIDUAL, v, _DIRECTION, width)
        enough = max(_SOLVED * left, np.float32(1e-24))
        for _ in range(steps):
            if not left > enough:
                break
            _apply(*cells, np.float32(0), fixed, v)
            length = left / dot(v, _DIRECTION, v, _IMAGE, width)
            add_scaled(solution, row, length, v, _DIRECTION, width)
            add_scaled(v, _RESIDUAL, -length, v, _IMAGE, width)
            set_product(v, _SCALED, v, _INVERSE, v, _RESIDUAL, width)
            before, left = left, dot(v, _RESIDUAL, v, _SCALED, width)
            set_scaled(v, _DIRECTION, left / before, v, _DIRECTION, width)
            add_scaled(v, _DIRECTION, _ONE, v, _SCALED, width)


@helper
def _apply(
    columns: Indices,
    confidence: Floats,
    preference: Floats,
    start: int,
    stop: int,
    pull: np.float32,
    y: Floats,
    v: Floats,
) -> None:
    """image = matrix @ direction - pull * right-hand side.

    Four cells share each load of the direction and each store of the image.
    """
    width = y.shape[1]
    set_product(v, _IMAGE, v, _DIAGONAL, v, _DIRECTION, width)
    whole = stop - (stop - start) % 4
    for cell in range(start, whole, 4):
        if pull != 0 and cell + _AHEAD + 4 <= len(columns):  # later passes find them in the cache
            for ahead in range(_AHEAD, _AHEAD + 4):
                fetch(y, columns[np.uint64(cell + ahead)], width)
        j0, j1, j2, j3 = (
            np.uint64(cell),
            np.uint64(cell + 1),
            np.uint64(cell + 2),
            np.uint64(cell + 3),
        )
        a, b, c, d = columns[j0], columns[j1], columns[j2], columns[j3]
        sum_a = sum_b = sum_c = sum_d = zeros(LINE)
        for k in range(0, width, LINE):
            direction = load(v, (_DIRECTION, k), LINE)
            sum_a = sum_a + direction * load(y, (a, k), LINE)
            sum_b = sum_b + direction * load(y, (b, k), LINE)
            sum_c = sum_c + direction * load(y, (c, k), LINE)
            sum_d = sum_d + direction * load(y, (d, k), LINE)
        by_a = (confidence[j0] - _ONE) * total(sum_a) - pull * confidence[j0] * preference[j0]
        by_b = (confidence[j1] - _ONE) * total(sum_b) - pull * confidence[j1] * preference[j1]
        by_c = (confidence[j2] - _ONE) * total(sum_c) - pull * confidence[j2] * preference[j2]
        by_d = (confidence[j3] - _ONE) * total(sum_d) - pull * confidence[j3] * preference[j3]
        for k in range(0, width, LINE):
            one = by_a * load(y, (a, k), LINE) + by_b * load(y, (b, k), LINE)
            two = by_c * load(y, (c, k), LINE) + by_d * load(y, (d, k), LINE)
            store(v, (_IMAGE, k), load(v, (_IMAGE, k), LINE) + (one + two))
    for j in range(np.uint64(whole), np.uint64(stop)):
        along = dot(v, _DIRECTION, y, columns[j], width)
        by = (confidence[j] - _ONE) * along - pull * confidence[j] * preference[j]
        add_scaled(v, _IMAGE, by, y, columns[j], width)
