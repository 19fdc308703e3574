"""Fold-in: solving rows of one side against the other side as it stands, with no refit."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, Offsets, align, aligned
from penchant.kernels.conjugate import ConjugateStep
from penchant.kernels.dense import cross, multiply
from penchant.kernels.direct import DirectStep
from penchant.kernels.pairs import score_pairs
from penchant.kernels.sparse import CSR
from penchant.kernels.weights import effective_counts
from penchant.solvers.factors import ImplicitFactors, RatingFactors, SideFactors
from penchant.solvers.implicit import eigenbasis
from penchant.solvers.problem import map_rows

_LEAST_RIDGE = np.array([[1e-3], [0]])  # with less, an anchor would be too far away for float32
_ROTATED_BYTES = 50_000_000  # above this, each call rotates its own columns, and no copy is kept
_PROJECTIONS, _REWEIGHTINGS = 40, 8
_STEPS = 24  # of conjugate gradients, which are exact for a row with fewer cells


class RatingFoldIn:
    """Solves rows `x = (factors, bias)` of one side of a rating model."""

    @threads.using(None)
    def __init__(self, model: RatingFactors, side: int) -> None:
        self.model, self.side = model, side
        prior, other = model.sides[side].prior, model.sides[1 - side]
        self.prior = prior._replace(ridge=np.maximum(prior.ridge, _LEAST_RIDGE))
        self.design = multiply(other.factors, self.prior.axes[:-1])
        """The other side's rows `(factors, 1)`, along the prior's axes."""
        if model.biases:
            self.design[:, : model.rank + 1] += self.prior.axes[-1].astype(np.float32)
        shifts = other.bias + np.float32(model.offset / model.scale)
        columns = self.design, shifts, other.weight, 1 / model.scale
        self.step = DirectStep.of(*columns, self.prior.ridge, unit_weight=model.unit_weight)

    def counts(self, rows: CSR) -> NDArray[Any]:
        """The number of ratings in each row, where a light one counts as a fraction."""
        return effective_counts(rows, self.model.unit_weight)

    def penalties(self, counts: NDArray[Any]) -> Doubles:
        """The penalty along each axis, for rows with these numbers of ratings."""
        return np.asarray(self.prior.ridge[0] + counts[:, None] * self.prior.ridge[1])

    def anchors(self, rows: Offsets, cells: CSR, counts: NDArray[Any]) -> Doubles:
        """The prior means for which these rows, as they are, best fit their ratings in `cells`.

        As the rows grow to `counts` ratings, the penalty that this adds still pulls towards the
        prior's own mean.
        """
        deviation, gradient = self.model.balance(cells, self.side, rows)
        shift = (self.penalties(self.counts(cells)) * deviation - gradient) / self.penalties(counts)
        return np.asarray(self.prior.mean + shift @ self.prior.axes.T)

    def solve(
        self, rows: CSR, means: Doubles | None = None, weight: Floats | None = None
    ) -> SideFactors:
        """The best rows for these ratings. `means` take the place of the prior's mean."""
        rank, axes = self.model.rank, self.prior.axes
        if means is None:
            means = np.broadcast_to(self.prior.mean, (len(rows), rank + 1))
        if weight is None:
            weight = np.ones(len(rows), np.float32)
        if self.model.nonnegative:
            solution = self._solve_nonnegative(rows, means @ axes, weight)
        elif self.model.link is not None:
            solution = self._solve_logistic(rows, means @ axes, weight)[0] @ axes.T
        else:
            solution = self._solve(self.step, rows, means @ axes, weight) @ axes.T
        return SideFactors(
            align(solution[:, :rank]), solution[:, rank].astype(np.float32), weight, self.prior
        )

    def _solve(self, step: DirectStep, rows: CSR, means: Doubles, weight: Floats) -> Floats:
        solution, errors = align(means), np.empty(len(rows), np.float32)
        map_rows(step, rows, solution, errors, np.sqrt(weight))
        return solution[:, : self.model.rank + 1]

    def _solve_logistic(self, rows: CSR, means: Doubles, weight: Floats) -> tuple[Floats, CSR]:
        """Iteratively reweighted least squares. Also gives the last targets and their weights."""
        model, step, own = self.model, self.step, rows.row_indices()
        assert model.link is not None
        biases = np.zeros(len(rows), np.float32), step.shifts[:, 0].copy()
        given = np.float32(model.unit_weight) if rows.weights is None else rows.weights
        no_draw, counts = aligned(len(rows), 0), self.counts(rows).astype(np.float32)
        solution = align(np.broadcast_to(self.prior.mean @ self.prior.axes, means.shape))
        for _ in range(_REWEIGHTINGS):
            logits = model.scale * score_pairs(solution, self.design, *biases, own, rows.indices)
            changes, weights = model.link.linearized(rows.data, logits)
            working = replace(rows, data=logits + changes, weights=given * weights)
            solution, errors = align(means), np.empty(len(rows), np.float32)
            map_rows(step, working, solution, errors, np.sqrt(weight), no_draw, counts)
        return solution[:, : model.rank + 1], working

    def _solve_nonnegative(self, rows: CSR, means: Doubles, weight: Floats) -> Doubles:
        """ADMM: an added penalty pulls the solution towards its own projection."""
        axes, size = self.prior.axes, self.model.rank + 1
        rho = np.zeros((2, size))
        rho[1] = np.mean(self.design[:, :size] ** 2) + 1e-6
        ridge = self.step.ridge.copy()
        ridge[:, :size] += rho
        step, own = replace(self.step, ridge=ridge), self.penalties(self.counts(rows))
        added = self.counts(rows)[:, None] * rho[1]
        floor = np.append(np.zeros(size - 1), -np.inf)
        allowed, dual = np.maximum(means @ axes.T, floor), np.zeros(means.shape)
        for _ in range(_PROJECTIONS):
            centre = (own * means + added * ((allowed - dual) @ axes)) / (own + added)
            dual += self._solve(step, rows, centre, weight) @ axes.T
            allowed = np.maximum(dual, floor)
            dual -= allowed
        return np.asarray(allowed)

    def contributions(self, row: CSR, weight: float, column: int) -> Doubles:
        """What each rating of one row adds to its factors' product with a column's."""
        size, axes = self.model.rank + 1, self.prior.axes
        design, counts = self.design[row.indices, :size].astype(np.float64), self.counts(row)
        if self.model.link is not None:
            row = self._solve_logistic(row, self.prior.mean[None] @ axes, np.full(1, weight, "f"))[
                1
            ]
        shifts = self.step.shifts[row.indices, 0]
        weights = weight * self.model.precisions(row, self.side)
        residuals = row.data / self.model.scale - shifts - design @ (self.prior.mean @ axes)
        system = (design.T * weights) @ design + np.diag(self.penalties(counts)[0])
        target = self.design[column, :size] - self.model.biases * axes[-1]
        return np.asarray(design @ np.linalg.lstsq(system, target)[0] * weights * residuals)


class ImplicitFoldIn:
    """Solves rows of one side of the implicit factors."""

    @threads.using(None)
    def __init__(self, model: ImplicitFactors, side: int, gram: Doubles | None = None) -> None:
        """`gram` is that of the whole other side, if the model holds only a part of it."""
        fixed, self.model = model.factors[1 - side], model
        gram = cross(fixed, fixed) if gram is None else gram
        self._diagonal, basis = eigenbasis(gram, model.rank, model.regularization)
        self._fixed, self.basis = fixed, align(basis)
        self._rotated = multiply(fixed, basis) if fixed.nbytes <= _ROTATED_BYTES else None

    def solve(self, rows: CSR, start: Floats | None = None, steps: int = _STEPS) -> Floats:
        """The best rows for these observations, aligned."""
        rank = self.model.rank
        solution = aligned(len(rows), rank) if start is None else multiply(start, self.basis)
        fixed = self._rotated
        if fixed is None:
            columns, places = np.unique(rows.indices, return_inverse=True)
            fixed = multiply(self._fixed[columns], self.basis)
            rows = replace(rows, indices=places.astype(np.int32), n_columns=len(columns))
        map_rows(ConjugateStep(fixed, self._diagonal, self.model.confidence, steps), rows, solution)
        return align(solution @ self.basis.T)

    def contributions(self, row: CSR, column: int) -> Doubles:
        """What each observation of one row adds to its score for a column."""
        rotated = multiply(self._fixed[np.append(row.indices, column)], self.basis)
        fixed = rotated[:-1].astype(np.float64)
        extra, targets = self.model.confidence(row.data, row.weights)
        system = (fixed.T * extra) @ fixed + np.diag(self._diagonal)
        influence = np.linalg.solve(system, rotated[-1])
        return np.asarray(fixed @ influence * targets)
