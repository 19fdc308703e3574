"""How a row's prior mean moves when the row gains ratings, whatever their values.

Which items a user chose says much about their taste, so an update learns from which pairs a batch
has as well as from its values. As in `pattern`, rows are regressed on who rated what: here only the
rows that the batch touches. The other side's factors stand in for the pattern's singular vectors
where the batch is too thin to pay for those.
"""

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, Offsets, align
from penchant.kernels.dense import cross, multiply
from penchant.kernels.sparse import CSR
from penchant.solvers.factors import RatingFactors
from penchant.solvers.pattern import singular_vectors, vector_count
from penchant.solvers.problem import ITEMS, LocalProblem

# These were chosen on hold-outs of five public sets.
_PENALTY = 1500  # in rows: a batch that touches far fewer teaches no regression
_GAIN = 1.8  # makes up for that penalty, and for a prior that is wider than the sampler's
_FACTORS_GAIN = 3.0  # and for the part of the pattern that the other side's factors do not hold
_GROWTH = 0.7  # the offset of a sampled row's anchor grows as this power of its count
_MOST_GROWTH = 0.25  # of a row's count: both shifts are linear approximations

# An SVD of the touched rows is worth its time if they are this many, and grow by this factor.
_FEWEST_ROWS, _BROAD = 200, 1.03
_PASSES = 2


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
    if new[is_old].sum() > _BROAD * old[is_old].sum() and np.count_nonzero(is_old) > _FEWEST_ROWS:
        columns, gain = _pattern_vectors(pairs[0], model.rank), _GAIN
    else:
        columns, gain = align(other.factors[:, : model.rank], size), _FACTORS_GAIN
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
    gram = cross(before, before)
    usual = np.trace(gram) / len(before) / max(np.count_nonzero(np.diag(gram)), 1)
    gram += (_PENALTY * usual + 1e-12) * np.eye(len(gram))
    slopes = np.linalg.solve(gram, cross(before, targets - targets.mean(axis=0)))
    shift = _GROWTH * (model.sweeps == 1) * growth[:, None] * (anchors - own.prior.mean)
    shift[is_old] += gain * multiply(change, slopes)[:, :size]
    return np.asarray(anchors + shift * (_MOST_GROWTH / np.maximum(growth, _MOST_GROWTH))[:, None])


def _pattern_vectors(cells: CSR, rank: int) -> Floats:
    """For each column, what it adds to the pattern features of a row."""
    problem, rng = LocalProblem(cells), np.random.default_rng(0)
    vectors = singular_vectors(problem, vector_count(rank), _PASSES, rng)[ITEMS]
    roots = np.sqrt(problem.counts[ITEMS], dtype=np.float32)
    return align(vectors / np.sqrt(roots @ vectors**2 + 1e-30))
