"""Arithmetic on whole rows of aligned matrices, for use inside kernels.

`width` is a multiple of 16. Where it is a constant of the caller, these loops unroll.
"""

from typing import TypeAlias

import numpy as np

from penchant.kernels.arrays import LINE, Floats
from penchant.kernels.compiler import inline
from penchant.kernels.simd import load, prefetch, store, total, zeros

Lines: TypeAlias = tuple[int, ...]


def lines_of(rows: Floats, unrolled: tuple[int, ...]) -> Lines:
    """An argument whose type, a tuple's length, makes the width a constant of the compiled code.

    Each of the `unrolled` widths compiles anew, so they are few; one general kernel has the rest.
    """
    return (0,) * (rows.shape[1] // LINE if rows.shape[1] in unrolled else 0)


@inline
def width_of(rows: Floats, lines: Lines) -> int:
    """The width of the rows: a constant, if `lines_of` made it one."""
    return len(lines) * LINE if len(lines) else int(rows.shape[1])


@inline
def dot(left: Floats, i: int, right: Floats, j: int, width: int) -> np.float32:
    """`left[i] @ right[j]`."""
    sums = zeros(LINE)
    for k in range(0, width, LINE):
        sums = sums + load(left, (i, k), LINE) * load(right, (j, k), LINE)
    return np.float32(total(sums))


@inline
def add_scaled(out: Floats, i: int, scale: np.float32, rows: Floats, j: int, width: int) -> None:
    """`out[i] += scale * rows[j]`."""
    for k in range(0, width, LINE):
        store(out, (i, k), load(out, (i, k), LINE) + scale * load(rows, (j, k), LINE))


@inline
def set_scaled(out: Floats, i: int, scale: np.float32, rows: Floats, j: int, width: int) -> None:
    """`out[i] = scale * rows[j]`."""
    for k in range(0, width, LINE):
        store(out, (i, k), scale * load(rows, (j, k), LINE))


@inline
def set_product(
    out: Floats, i: int, left: Floats, j: int, right: Floats, m: int, width: int
) -> None:
    """`out[i] = left[j] * right[m]`."""
    for k in range(0, width, LINE):
        store(out, (i, k), load(left, (j, k), LINE) * load(right, (m, k), LINE))


@inline
def clear(out: Floats, i: int, width: int) -> None:
    """`out[i] = 0`."""
    for k in range(0, width, LINE):
        store(out, (i, k), zeros(LINE))


@inline
def fetch(rows: Floats, i: int, width: int) -> None:
    """Start bringing `rows[i]` into the cache."""
    for k in range(0, width, LINE):
        prefetch(rows, (i, k))
