"""Item neighbours: a sparse form of EASE (Steck, 2019).

With `X` the gains of users by items and `n` the length of a history, `G = X' diag(n^-1/2) X`. Each
item's column of `X` is ridge-regressed on those of its strongest neighbours by `G / sqrt(count)`,
which is one small system for each item. The coefficients link the neighbours to the item.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from penchant.data.events import Events
from penchant.kernels.arrays import Indices
from penchant.kernels.candidates import DISLIKES, LANES
from penchant.kernels.cooccurrence import Occurrences, largest_in_rows
from penchant.kernels.sparse import CSR
from penchant.scorers.base import Training
from penchant.scorers.links import LinkScorer, sampled_users, with_cells
from penchant.scorers.signals import Lane, Link

# The neighbours of an item, and the length of a row, which bounds the cost of a popular item in a
# history. The larger sizes gain about 1% with no times, and nothing beside transitions.
_SIZES, _SIZES_WITH_TIMES = (80, 200), (48, 128)
_PENALTY = 32  # in typical users' worth of evidence
_LONGEST = 200  # newest items of a history, since G costs the square of that length


class Neighbours(LinkScorer):
    """Items that the same users have."""

    name = "neighbours"

    @classmethod
    def fit(cls, training: Training) -> Self:
        log = training.log
        lanes = [Lane(1, 40, baseline="item neighbours")]
        if log.times is not None:
            lanes += [Lane(0.6, 20), Lane(0.93)]
        if log.kind == "ratings" or min(log.type_weights, default=0) < 0:
            lanes.append(Lane(1, event_type=DISLIKES))
        lanes += [Lane(1, event_type=kind) for kind in training.learned_types]
        if log.kind == "ratings" and not log.type_weights:
            lanes.append(Lane(1, event_type=0))  # what the user rated, however well
        reach = 512 if log.times is None else 256  # with times, the oldest events add nothing
        return cls.fitted(training, Link(None, tuple(lanes[:LANES]), reach))

    @property
    def is_essential(self) -> bool:
        return any(lane.event_type == DISLIKES for lane in self.links[0].lanes)

    def _matrices(self, training: Training, items: Indices) -> list[CSR]:
        log = _one_event_a_pair(training)
        size, row_length = _SIZES if log.times is None else _SIZES_WITH_TIMES
        recent = training.scale.sequences(log, sampled_users(training), _LONGEST)
        lengths = np.diff(recent.indptr)
        gains = np.maximum(recent.gains, 0) * np.repeat(lengths, lengths).astype("f") ** -0.25
        occurrences = Occurrences.of(CSR(recent.indptr, recent.items, gains, log.shape[1]))
        typical = (gains.astype(np.float64) ** 2 / np.repeat(lengths, lengths)).sum()
        penalty = _PENALTY * typical / max(1, np.count_nonzero(lengths))
        roots = np.sqrt(np.diff(occurrences.item_indptr) + 1e-9).astype(np.float32)
        nearest = occurrences.strongest(items, size, np.reciprocal(np.maximum(roots, 1)))
        nearest = nearest.with_values(nearest.data * roots[nearest.indices])
        weights = occurrences.regress(nearest, penalty)
        old, stale = self.links[0].matrix, np.zeros(log.shape[1], np.bool_)
        assert old is not None
        stale[items] = True
        cells = nearest.indices, items[nearest.row_indices()], weights
        return [largest_in_rows(with_cells(old, *cells, stale[old.indices]), row_length)]


def _one_event_a_pair(training: Training) -> Events:
    """Each pair's last event, with the weight that the pair has as a whole."""
    log = training.log
    if log.superseded is None:
        return log
    return replace(log.latest(), weights=log.pairs.weights, types=None, type_weights=())
