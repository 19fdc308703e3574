"""Arithmetic on whole rows of aligned matrices, for use inside kernels.

`width` is a multiple of 16. Where it is a constant of the caller, these loops unroll.
"""

import numpy as np

from penchant.kernels.arrays import LINE, Floats
from penchant.kernels.compiler import inline
from penchant.kernels.simd import load, prefetch, store, total, zeros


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
