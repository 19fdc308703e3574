"""Item transitions: the sequential rules of Ludewig and Jannach (2018), in both directions.

`T[a, b]` adds `1 / distance` when `b` is within a window of events after `a`, or in its basket.
It is scaled by `(count_a + 3)^-0.7 (count_b + 3)^-0.3`, and each row keeps its largest entries.
"""

from typing import Self

import numpy as np

from penchant.kernels.arrays import Indices
from penchant.kernels.cooccurrence import Occurrences
from penchant.kernels.sparse import CSR
from penchant.scorers.base import Training
from penchant.scorers.links import LinkScorer, sampled_users, with_cells
from penchant.scorers.signals import Lane, Link

# Each window, in events and negative for those before, with the lanes that its matrix is read in.
_LINKS = {
    1: Link(None, (Lane(0, 15), Lane(0.5)), 32),
    20: Link(None, (Lane(0), Lane(0.6, 40), Lane(0.9, 25)), 64),
    -20: Link(None, (Lane(0), Lane(0.6, 20)), 32),
}
_ROW_LENGTH = 128  # more would lengthen every list's time, and add little


class Transitions(LinkScorer):
    """Items that follow, or come before, those that the user has just had."""

    name = "transitions"

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        if training.log.times is None:
            return None
        return cls.fitted(training, *_LINKS.values())

    def _matrices(self, training: Training, items: Indices) -> list[CSR]:
        log = training.log
        recent = training.scale.sequences(log, sampled_users(training), len(log))
        gains = np.maximum(recent.gains, 0)
        cells = CSR(recent.indptr, recent.items, gains, log.shape[1])
        occurrences, stale = Occurrences.of(cells, recent.steps), np.zeros(log.shape[1], np.bool_)
        counts = np.diff(occurrences.item_indptr).astype(np.float32) + 3
        stale[items], matrices = True, []
        for link, window in zip(self.links, _LINKS, strict=False):
            assert link.matrix is not None
            found = occurrences.strongest(items, _ROW_LENGTH, counts**-0.3, window)
            rows, drop = items[found.row_indices()], np.repeat(stale, link.matrix.counts)
            values = found.data * (counts**-0.7)[rows]
            matrices.append(with_cells(link.matrix, rows, found.indices, values, drop))
        return matrices
