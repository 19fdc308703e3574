"""The best few of many dot products, without ever holding them all.

Vectors are packed in panels of one tile's width, longest vectors first. Each tile of scores is
compared in registers with its queries' running thresholds, and a query stops at the first panel
whose vectors are too short to beat its threshold.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Floats, Indices, Mask, Offsets, aligned
from penchant.kernels.compiler import inline, kernel
from penchant.kernels.heap import replace_worst, sort_heap, worse
from penchant.kernels.quantized import Quantized
from penchant.kernels.rowwise import dot
from penchant.kernels.simd import (
    TILE_HEIGHT,
    TILE_WIDTH,
    Tile,
    add_outer,
    load,
    lowest_bit,
    reaching,
    store,
    zero_tile,
)

_BLOCK = 64  # queries that share a panel while it is in the first-level cache
_ROUNDING = 1.001  # keeps the bound by lengths safe from rounding
# A single query is limited by the speed of memory once the panels outgrow the cache, and is then
# screened on a copy of a quarter of their size. The upper end bounds what that copy may take.
_SCREENED_BYTES = range(1 << 24, 1 << 28)
_LENGTH, _FLOOR, _SLOT, _VECTOR = 0, 1, 2, 3  # columns of a query's row of work


@dataclass(frozen=True)
class InnerProductIndex:
    """Vectors, packed for scoring."""

    panels: Floats
    """(panels * depth, TILE_WIDTH): each panel is its vectors transposed."""
    longest: Floats
    """The greatest length in each panel."""
    order: Indices
    """Which vector has each place."""
    places: Indices
    """Which place each vector has."""
    padding: np.ndarray
    """For each panel, a bit for every place that holds no vector."""
    _last_bits: list[Any] = field(default_factory=lambda: [(None, None)])
    """The last read-only mask that `excluding` was given, with its result."""

    @classmethod
    def pack(cls, vectors: Floats) -> Self:
        """Pack a (candidates, depth) matrix."""
        size, depth = vectors.shape
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        order = np.argsort(-lengths, kind="stable").astype(np.int32)
        places = np.empty(size, np.int32)
        places[order] = np.arange(size)
        count = -(-size // TILE_WIDTH)
        panels = aligned(count * depth, TILE_WIDTH)
        threads.each(
            lambda part: _pack(vectors, order, part.start, part.stop, panels),
            threads.ranges(size, 40 * depth),
        )
        longest = lengths[order[::TILE_WIDTH]] * np.float32(_ROUNDING)
        return cls(panels, longest, order, places, _bits(np.zeros(size, bool)))

    def vectors(self, rows: Indices) -> Floats:
        """A copy of some of the vectors."""
        panel, lane = np.divmod(self.places[rows], TILE_WIDTH)
        return self.panels.reshape(len(self.longest), -1, TILE_WIDTH)[panel, :, lane]

    def excluding(self, excluded: Mask | None) -> np.ndarray:
        """The form in which `best` takes the candidates that no list may hold."""
        if excluded is None:
            return self.padding
        if excluded.flags.writeable:
            return _bits(excluded.take(self.order))
        mask, bits = self._last_bits[0]
        if mask is not excluded:
            bits = _bits(excluded.take(self.order))
            self._last_bits[0] = excluded, bits
        return np.asarray(bits)

    def best(
        self, queries: Floats, indptr: Offsets, seen: Indices, excluded: np.ndarray, n: int
    ) -> tuple[Indices, Floats]:
        """The `n` best candidates of each padded query, and their scores. Ties go to the first.

        Query `r` never gets `seen[indptr[r]:indptr[r + 1]]`. Places left over hold -1.
        """
        found, scores = (
            np.empty((len(queries), n), np.int32),
            np.empty((len(queries), n), np.float32),
        )

        if len(queries) == 1 and self.panels.nbytes in _SCREENED_BYTES and n <= len(self.longest):
            own = self.places[seen[indptr[0] : indptr[1]]]
            excluded = self._quantized.screened(queries[0], self.longest, excluded, own, n)

        def select(part: slice) -> None:
            block = min(_BLOCK, part.stop - part.start)
            _select(
                *(self.panels, self.longest, self.order, self.places, excluded),
                *(queries, indptr, seen, part.start, part.stop, found, scores),
                np.zeros((len(excluded), block), np.uint32),
                np.empty((block + 1, _VECTOR + max(queries.shape[1], TILE_WIDTH)), np.float32),
            )

        if len(queries) <= _BLOCK:
            select(slice(0, len(queries)))
        else:
            blocks = threads.ranges(-(-len(queries) // _BLOCK), _BLOCK * self.panels.size)
            bounds = [
                (part.start * _BLOCK, min(part.stop * _BLOCK, len(queries))) for part in blocks
            ]
            threads.each(select, [slice(*pair) for pair in bounds])
        return found, scores

    @cached_property
    def _quantized(self) -> Quantized:
        return Quantized.of(self.panels.reshape(len(self.longest), -1, TILE_WIDTH))


def _bits(excluded: Mask) -> np.ndarray:
    whole = np.concatenate([excluded, np.ones(-len(excluded) % TILE_WIDTH, bool)])
    packed = np.packbits(whole, bitorder="little")
    return packed.view(f"<u{TILE_WIDTH // 8}").astype(np.uint32)


@kernel
def _pack(vectors: Floats, order: Indices, first: int, stop: int, panels: Floats) -> None:
    depth = vectors.shape[1]
    for place in range(first, stop):
        top, lane, vector = place // TILE_WIDTH * depth, place % TILE_WIDTH, order[place]
        for k in range(depth):
            panels[top + k, lane] = vectors[vector, k]


@kernel
def _select(
    panels: Floats,
    longest: Floats,
    order: Indices,
    places: Indices,
    excluded: np.ndarray,
    queries: Floats,
    indptr: Offsets,
    seen: Indices,
    first: int,
    stop: int,
    found: Indices,
    scores: Floats,
    hidden: np.ndarray,
    work: Floats,
) -> None:
    """`hidden` is (panels, block) zeros: a bit for each candidate that a query has seen.

    `work` has a row for each query of a block, the unfinished first, and a last row for scores.
    """
    depth, everything = len(panels) // max(1, len(longest)), (1 << TILE_WIDTH) - 1
    for base in range(first, stop, _BLOCK):
        size = min(_BLOCK, stop - base)
        for slot in range(size):
            query = base + slot
            for cell in range(indptr[query], indptr[query + 1]):
                place = np.uint32(places[seen[cell]])
                hidden[place // TILE_WIDTH, slot] |= 1 << (place % TILE_WIDTH)
            for position in range(found.shape[1]):
                found[query, position], scores[query, position] = -1, -np.inf
            work[slot, _LENGTH] = np.sqrt(dot(queries, query, queries, query, queries.shape[1]))
            work[slot, _FLOOR], work[slot, _SLOT] = -np.inf, slot
            for k in range(depth):
                work[slot, _VECTOR + k] = queries[query, k]
        live = size
        for panel in range(len(longest)):
            if excluded[panel] == everything:
                continue
            live = _retire(work, live, longest[panel])
            if live == 0:
                break
            row, where = 0, (panels, panel, depth, order, excluded[panel], hidden, work, base)
            while row < live:
                if row + 1 < live and row + TILE_HEIGHT <= size:  # retired rows may fill a tile
                    _score_panel(*where, row, found, scores, zero_tile(TILE_HEIGHT, TILE_WIDTH))
                    row += TILE_HEIGHT
                else:
                    _score_panel(*where, row, found, scores, zero_tile(1, TILE_WIDTH))
                    row += 1
        for slot in range(size):
            query = base + slot
            for cell in range(indptr[query], indptr[query + 1]):
                hidden[np.uint32(places[seen[cell]]) // TILE_WIDTH, slot] = 0
            sort_heap(found, scores, query)


@inline
def _retire(work: Floats, live: int, longest: np.float32) -> int:
    """Move the queries that no vector this short can help behind the others, and count those."""
    for row in range(live - 1, -1, -1):
        if not work[np.uint64(row), _LENGTH] * longest >= work[np.uint64(row), _FLOOR]:
            live -= 1
            for k in range(work.shape[1] if row < live else 0):
                work[row, k], work[live, k] = work[live, k], work[row, k]
    return live


@inline
def _score_panel(
    panels: Floats,
    panel: int,
    depth: int,
    order: Indices,
    excluded: int,
    hidden: np.ndarray,
    work: Floats,
    base: int,
    row: int,
    found: Indices,
    scores: Floats,
    tile: Tile,
) -> None:
    """Score one panel for a tile's height of queries, and keep what beats their worst."""
    for k in range(depth):
        lanes = load(panels, (panel * depth + k, 0), TILE_WIDTH)
        tile = add_outer(work, (row, _VECTOR + k), 0, lanes, tile)
    for h in range(len(tile)):
        own, last = np.uint64(row + h), np.uint64(len(work) - 1)
        slot = np.uint64(np.int64(work[own, _SLOT]))
        hits = reaching(tile[h], work[own, _FLOOR]) & ~np.int64(excluded | hidden[panel, slot])
        if hits:
            store(work, (last, 0), tile[h])
            query = base + np.int64(slot)
            while hits:
                lane = lowest_bit(hits)
                hits &= hits - 1
                item, score = order[panel * TILE_WIDTH + lane], work[last, lane]
                if worse(scores[query, 0], found[query, 0], score, item):
                    replace_worst(found, scores, query, found.shape[1], item, score)
            work[own, _FLOOR] = scores[query, 0]
