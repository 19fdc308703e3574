"""How a row's prior mean moves when the row gains ratings, whatever their values.

Which items a user chose says much about their taste, so an update learns from which pairs a batch
has as well as from its values. As in `pattern`, rows are regressed on who rated what: here only the
rows that the batch touches.
"""

import numpy as np

from penchant.kernels.arrays import Doubles, Offsets, align
from penchant.kernels.dense import cross, multiply
from penchant.kernels.sparse import CSR
from penchant.solvers.factors import RatingFactors

# These were chosen on hold-outs of five public sets.
_PENALTY = 1500  # in rows: a batch that touches far fewer teaches no regression
_GAIN = 3.0  # makes up for that penalty, and for the part of the pattern that factors do not hold
_GROWTH = 0.5  # the offset of a sampled row's anchor grows as the root of its count
_MOST_GROWTH = 0.25  # of a row's count: both shifts are linear approximations


def shifted_anchors(
    model: RatingFactors,
    side: int,
    rows: Offsets,
    pairs: tuple[CSR, CSR],
    column_counts: Offsets,
    anchors: Doubles,
) -> Doubles:
    """The anchors of rows whose ratings grow from `pairs[0]` to `pairs[1]`.

    Away from a minimum, as an average of samples is, an anchor is far from the prior's mean. That
    offset comes from the row's ratings, and so grows with them.
    """
    own, other, size = model.sides[side], model.sides[1 - side], model.rank + 1
    old, new = (np.maximum(it.counts, 1) for it in pairs)
    growth, is_old = new / old - 1, pairs[0].counts > 0
    if np.count_nonzero(is_old) < 2 or not growth.any():
        return anchors
    # As in SVD++, a row's features are the sum of its columns' vectors over the root of its count.
    columns = align(other.factors[:, : model.rank], size)
    columns[:, model.rank] = other.bias
    columns *= (np.maximum(column_counts, 1) ** -0.25).astype(np.float32)[:, None]
    before, after = (
        cells.sums(columns)[is_old] * (counts[is_old, None] ** -0.5).astype(np.float32)
        for cells, counts in zip(pairs, (old, new), strict=True)
    )
    change = after - before
    change -= change.mean(axis=0)  # a refit centres its features again
    before -= before.mean(axis=0)
    targets = np.column_stack([own.factors[rows[is_old], : model.rank], own.bias[rows[is_old]]])
    gram = cross(before, before)[:size, :size]
    gram += (_PENALTY * np.trace(gram) / before[:, :size].size + 1e-12) * np.eye(size)
    slopes = np.linalg.solve(gram, cross(before, targets - targets.mean(axis=0))[:size])
    shift = _GROWTH * (model.sweeps == 1) * growth[:, None] * (anchors - own.prior.mean)
    shift[is_old] += _GAIN * multiply(change, slopes)[:, :size]
    return np.asarray(anchors + shift * (_MOST_GROWTH / np.maximum(growth, _MOST_GROWTH))[:, None])
