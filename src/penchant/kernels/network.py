"""A small network that scores candidates from their features, and its training.

It has one hidden layer. `weights` has a row for each feature, and a last row that sums the hidden
units. A unit is clipped from below at its `floors`: at 0 for a ReLU, and not at all if linear.

Training minimizes the cross-entropy of a softmax over each labelled candidate and its query's
unlabelled ones, with Adam (Kingma and Ba, 2015) and decoupled weight decay. A query's labels are
left out of each other's softmax, so that its scores are log-odds however many it has.
"""

import math
from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import LINE, Floats, Offsets
from penchant.kernels.compiler import helper, inline, kernel
from penchant.kernels.rowwise import add_scaled, clear, dot
from penchant.kernels.simd import (
    TILE_HEIGHT,
    TILE_WIDTH,
    above,
    add_outer,
    at_least,
    load,
    store,
    zero_tile,
)

UNITS = 32  # a layer's width is a multiple of this
SPARE_ROWS = 8  # tiles read this far past the last candidate, and write as far in the scratch
GROUPS = 2
_ONE_BITS = np.int32(127 << 23)


class Examples(NamedTuple):
    """Queries with their candidates. Query `q` is the rows from `indptr[q]` to `indptr[q + 1]`."""

    indptr: Offsets
    features: Floats
    labels: Floats
    """How much each candidate's log-probability counts in the loss."""
    groups: np.ndarray
    """A bit for each of the `GROUPS` softmaxes that a candidate is in."""


@kernel
def compress(features: Floats, first: int, stop: int, scales: Floats) -> None:
    """Replace `x` by `sign(x) * log2(1 + |x| * scale)`, linear between powers of two.

    That logarithm is the bits of the float, so it is exact on any processor and nearly free.
    `scales` has a second row, which is the most that `|x| * scale` counts as.
    """
    for row in range(np.uint64(first), np.uint64(stop)):
        for k in range(np.uint64(features.shape[1])):
            x = features[row, k]
            size = np.float32(np.float32(1) + min(abs(x) * scales[0, k], scales[1, k]))
            log = np.float32(np.int32(size.view(np.int32) - _ONE_BITS)) * np.float32(2.0**-23)
            features[row, k] = -log if x < 0 else log


@inline
def _hidden_tile(
    features: Floats, row: int, weights: Floats, floors: Floats, hidden: Floats, at: int
) -> None:
    for unit in range(0, weights.shape[1], TILE_WIDTH):
        tile = zero_tile(TILE_HEIGHT, TILE_WIDTH)
        for k in range(len(weights) - 1):
            tile = add_outer(features, (row, k), 0, load(weights, (k, unit), TILE_WIDTH), tile)
        for h in range(len(tile)):
            store(hidden, (at + h, unit), at_least(tile[h], load(floors, (unit,), TILE_WIDTH)))


@kernel
def forward(
    features: Floats,
    first: int,
    stop: int,
    weights: Floats,
    floors: Floats,
    hidden: Floats,
    scores: Floats,
) -> None:
    """Write the score of each row from `first` to `stop`. `hidden` has `SPARE_ROWS` rows."""
    for row in range(first, stop, TILE_HEIGHT):
        _hidden_tile(features, row, weights, floors, hidden, 0)
        for h in range(min(TILE_HEIGHT, stop - row)):
            scores[row + h] = dot(hidden, h, weights, len(weights) - 1, weights.shape[1])


@helper
def _score_gradients(examples: Examples, start: int, size: int, scratch: Floats) -> None:
    """From the scores in `scratch[0]`, write the loss's derivatives by them to `scratch[1]`."""
    highest = -np.float32(np.inf)
    for k in range(size):
        highest = max(highest, scratch[0, k])
    for k in range(size):
        scratch[0, k], scratch[1, k] = math.exp(max(scratch[0, k] - highest, np.float32(-60))), 0
    labels, groups = examples.labels[start:], examples.groups[start:]
    for group in range(GROUPS):
        others, pressure = np.float32(0), np.float32(0)
        for k in range(np.uint64(size)):
            others += np.float32((groups[k] >> group) & (labels[k] == 0)) * scratch[0, k]
        for k in range(np.uint64(size if others > 0 else 0)):
            if labels[k] > 0 and (groups[k] >> group) & 1:
                share = labels[k] / (scratch[0, k] + others)
                scratch[1, k], pressure = scratch[1, k] - share * others, pressure + share
        for k in range(np.uint64(size if pressure > 0 else 0)):
            is_other = np.float32((groups[k] >> group) & (labels[k] == 0))
            scratch[1, k] += is_other * pressure * scratch[0, k]


@helper
def add_gradient(
    examples: Examples,
    query: int,
    weights: Floats,
    floors: Floats,
    hidden: Floats,
    scratch: Floats,
    gradient: Floats,
) -> None:
    """Add the gradient of one query's loss."""
    features, start, last = examples.features, examples.indptr[query], len(weights) - 1
    size, units = examples.indptr[query + 1] - start, weights.shape[1]
    for k in range(0, size, TILE_HEIGHT):
        _hidden_tile(features, start + k, weights, floors, hidden, k)
    for k in range(size):
        scratch[0, k] = dot(hidden, k, weights, last, units)
    _score_gradients(examples, start, size, scratch)
    for k in range(np.uint64(size)):
        slope = scratch[1, k]
        add_scaled(gradient, last, slope, hidden, k, units)
        for unit in range(0, units, LINE):
            active = above(load(hidden, (k, unit), LINE), load(floors, (unit,), LINE))
            store(hidden, (k, unit), slope * active * load(weights, (last, unit), LINE))
    for top in range(0, last, TILE_HEIGHT):
        for unit in range(0, units, TILE_WIDTH):
            tile = zero_tile(TILE_HEIGHT, TILE_WIDTH)
            for k in range(size):
                tile = add_outer(
                    features, (start + k, top), 1, load(hidden, (k, unit), TILE_WIDTH), tile
                )
            for h in range(min(len(tile), last - top)):
                store(
                    gradient, (top + h, unit), load(gradient, (top + h, unit), TILE_WIDTH) + tile[h]
                )


@kernel
def descend(
    examples: Examples,
    queries: Offsets,
    rates: Floats,
    done: int,
    decay: float,
    weights: Floats,
    floors: Floats,
    moments: Floats,
    gradient: Floats,
    hidden: Floats,
    scratch: Floats,
) -> None:
    """Take a step of Adam for each of `rates`, on the next queries. `done` steps came before."""
    size = len(queries) // len(rates)
    for step in range(len(rates)):
        for k in range(len(gradient)):
            clear(gradient, k, gradient.shape[1])
        for k in range(step * size, (step + 1) * size):
            add_gradient(examples, queries[k], weights, floors, hidden, scratch, gradient)
        count = done + step + 1
        rate = np.float32(rates[step] * math.sqrt(1 - 0.99**count) / (1 - 0.9**count))
        keep = np.float32(1 - rates[step] * decay)
        for k in range(np.uint64(len(weights))):
            for unit in range(np.uint64(weights.shape[1])):
                slope = gradient[k, unit]
                mean = np.float32(0.9) * moments[0, k, unit] + np.float32(0.1) * slope
                square = np.float32(0.99) * moments[1, k, unit] + np.float32(0.01) * slope * slope
                moments[0, k, unit], moments[1, k, unit] = mean, square
                move = rate * mean / (np.sqrt(square) + np.float32(1e-4))
                weights[k, unit] = keep * weights[k, unit] - move
