"""Moving rows of factors after new events, at a cost that does not grow with the whole history."""

from dataclasses import replace

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, Indices, Mask, Offsets, align
from penchant.kernels.dense import cross, multiply
from penchant.kernels.pairs import score_pairs
from penchant.kernels.sparse import CSR
from penchant.kernels.streams import normal_rows
from penchant.solvers.factors import ImplicitFactors, RatingFactors, SideFactors
from penchant.solvers.fold_in import ImplicitFoldIn, RatingFoldIn
from penchant.solvers.problem import ITEMS, USERS

_STEPS = 4  # of conjugate gradients
_CURVATURE_ROWS = 4096


def among(model: RatingFactors, side: int, rows: Indices) -> RatingFactors:
    """The model with only these rows on one side."""
    old = model.sides[side]
    kept = {name: getattr(old, name)[rows] for name in ("factors", "bias", "weight")}
    return model.with_side(side, replace(old, **kept))


class DampedMoves:
    """Solves some rows of a rating model in place, against the other side's moves so far.

    An average of samples is no minimum, so moves that answer each other in full would grow without
    end. Until `finish`, such a model holds only half of each move, and less for a row that grows
    much. A new row moves in full.
    """

    def __init__(
        self, model: RatingFactors, old_counts: tuple[Offsets, ...], counts: tuple[Offsets, ...]
    ) -> None:
        self._model, self._counts = model, (old_counts, counts)
        self._starts: dict[int, tuple[Offsets, Floats, Floats]] = {}
        self._solved: list[tuple[SideFactors, Offsets, SideFactors]] = []

    def solve(self, side: int, rows: Offsets, columns: Indices, pairs: CSR, means: Doubles) -> None:
        """Solve rows around their `means`. A side's first call has all its rows, ascending."""
        model, own = self._model, self._model.sides[side]
        fold_in = RatingFoldIn(among(model, 1 - side, columns), side)
        solved = fold_in.solve(pairs, means, own.weight[rows])
        if model.sweeps > 1:
            own.factors[rows], own.bias[rows] = solved.factors, solved.bias
            return
        if side not in self._starts:
            self._starts[side] = rows, own.factors[rows], own.bias[rows]
        touched, factors, bias = self._starts[side]
        places = np.searchsorted(touched, rows)
        old, new = (counts[side][rows] for counts in self._counts)
        withheld = np.where(old > 0, 1 - old / np.maximum(2 * new, 1), 0).astype(np.float32)
        own.factors[rows] = solved.factors + withheld[:, None] * (factors[places] - solved.factors)
        own.bias[rows] = solved.bias + withheld * (bias[places] - solved.bias)
        self._solved.append((own, rows, solved))

    def finish(self) -> None:
        """Give each row the whole of its last move."""
        for own, rows, solved in self._solved:
            own.factors[rows], own.bias[rows] = solved.factors, solved.bias


def newton_step(
    model: RatingFactors,
    side: int,
    rows: Offsets,
    pairs: tuple[CSR, CSR],
    counts: tuple[Offsets, Offsets],
) -> None:
    """Move rows, in place, for a few of their ratings that changed from `pairs[0]` to `pairs[1]`.

    Their other ratings are not read. The curvature of those is taken to be their number times that
    of an average rating, and the step is shortened by the exact curvature of the new ones.
    """
    own, rank, (before, after) = model.sides[side], model.rank, pairs
    others = counts[1 - side]
    marks = (np.arange(_CURVATURE_ROWS) + 0.5) * others.sum() / _CURVATURE_ROWS
    typical = among(model, 1 - side, np.searchsorted(np.cumsum(others), marks).astype(np.int32))
    fold_in = RatingFoldIn(typical, side)
    design, (fixed, per_rating) = fold_in.design, fold_in.prior.ridge
    gram = cross(design, design, typical.sides[1 - side].weight)[: rank + 1, : rank + 1]
    curvature = gram / _CURVATURE_ROWS + np.diag(per_rating)
    slopes, basis = np.linalg.eigh(curvature / np.sqrt(np.outer(fixed, fixed)))
    basis /= np.sqrt(fixed)[:, None]  # the fixed penalty becomes the identity

    deviation, gradient = model.balance(after, side, rows)
    gradient -= model.balance(before, side, rows)[1]
    gradient -= (fold_in.counts(after) - fold_in.counts(before))[:, None] * per_rating * deviation
    whitened = multiply(align(gradient), basis)[:, : rank + 1]
    sizes = ((counts[side][rows] - after.counts) * own.weight[rows]).astype(np.float32)
    step = whitened / (1 + sizes[:, None] * np.maximum(slopes, 0).astype(np.float32))
    gain = np.einsum("ij,ij->i", whitened, step)
    step = multiply(align(step), basis.T @ own.prior.axes.T)
    moved = SideFactors(align(step[:, :rank]), step[:, rank] * model.biases, own.weight, own.prior)
    other = model.sides[1 - side]
    unbiased = moved.factors, other.factors, moved.bias, np.zeros_like(other.bias)
    changes = score_pairs(*unbiased, after.row_indices(), after.indices)
    added = after.row_totals(model.precisions(after, side) * changes**2) * own.weight[rows]
    lengths = (gain / np.maximum(gain + added, 1e-30)).astype(np.float32)
    factors = own.factors[rows] + lengths[:, None] * moved.factors
    own.factors[rows] = np.maximum(factors, 0) if model.nonnegative else factors
    own.bias[rows] += lengths * moved.bias


class ImplicitRows:
    """Solves some rows of implicit factors in place, and keeps each side's Gram matrix current."""

    def __init__(self, model: ImplicitFactors, users: Mask) -> None:
        """The items are solved with only the marked users."""
        self._model = model
        self._weights = [None if users.all() else users.astype(np.float32), None]
        self._grams = [self._gram(side, slice(None)) for side in (USERS, ITEMS)]

    def solve(self, side: int, rows: Offsets, columns: Indices, pairs: CSR) -> None:
        """Improve these rows, whose `pairs` are numbered by place in `columns`."""
        model, weights = self._model, self._weights[1 - side]
        fixed = model.factors[1 - side][columns]
        if weights is not None:
            fixed *= weights[columns, None]
        fold_in = ImplicitFoldIn(
            replace(model, factors=(fixed, fixed)), side, self._grams[1 - side]
        )
        self._set(side, rows, fold_in.solve(pairs, model.factors[side][rows], _STEPS))

    def seed_blank_items(self, rows: Offsets) -> None:
        """Give noise to items that are still zero, since zero on both sides is a saddle point."""
        items, rank = self._model.factors[ITEMS], self._model.rank
        usual = np.trace(self._grams[ITEMS]) / len(items)
        blank = rows[np.einsum("ij,ij->i", items[rows], items[rows]) <= 1e-6 * usual]
        if len(blank):
            spread = (max(usual, 1e-6) / rank) ** 0.5
            self._set(ITEMS, blank, normal_rows(len(blank), rank, spread, np.random.default_rng(0)))

    def _set(self, side: int, rows: Offsets, factors: Floats) -> None:
        self._grams[side] -= self._gram(side, rows)
        self._model.factors[side][rows] = factors
        self._grams[side] += self._gram(side, rows)

    def _gram(self, side: int, rows: Offsets | slice) -> Doubles:
        factors, weights = self._model.factors[side][rows], self._weights[side]
        return cross(factors, factors, None if weights is None else weights[rows])
