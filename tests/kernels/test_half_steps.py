"""The two half-steps, against plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest

from penchant.kernels.arrays import align, aligned
from penchant.kernels.conjugate import ConjugateStep
from penchant.kernels.direct import DirectStep
from penchant.kernels.sparse import CSR

COUNTS = [0, 1, 2, 3, 7, 8, 9, 16, 17, 24, 25, 33, 64, 65, 150]


def random_rows(rng, counts, width=200):
    columns = np.concatenate([np.sort(rng.choice(width, n, replace=False)) for n in counts])
    values = rng.uniform(1, 5, len(columns)).astype(np.float32)
    return CSR(np.cumsum([0, *counts]), columns.astype(np.int32), values, width)


def direct_case(rng, size):
    design = align(rng.normal(size=(200, size)) / size**0.5)
    ridge = np.array([rng.uniform(0.5, 2, size), rng.uniform(0, 0.1, size)])
    return DirectStep.of(design, rng.normal(size=200), rng.uniform(0.5, 2, 200), 0.7, ridge, key=3)


def gaussian(step, row, mean, scale):
    """The mean and the precision of one row, and its weighted errors as a function."""
    design, (shifts, roots) = step.design[row.indices].astype(float), step.shifts[row.indices].T
    own = np.ones(len(roots)) if row.weights is None else row.weights
    roots = roots * own**0.5
    targets, weights = step.gain * row.data - shifts, (scale * roots) ** 2
    ridge = step.ridge[0] + np.minimum(own, 1).sum() * step.ridge[1]
    precision = (design.T * weights) @ design + np.diag(ridge)
    centre = np.linalg.solve(precision, design.T @ (weights * targets) + ridge * mean)
    return centre, precision, lambda x: np.sum((roots * (targets - design @ x)) ** 2)


@pytest.mark.parametrize("size", [1, 16, 20, 48, 64, 100])
@pytest.mark.parametrize("weighted", [False, True])
def test_direct_step_solves_the_normal_equations(size, weighted):
    rng = np.random.default_rng(size)
    rows, step = random_rows(rng, COUNTS), direct_case(rng, size)
    if weighted:
        rows = replace(rows, weights=rng.uniform(0, 2, len(rows.data)).astype(np.float32))
    means, scales = align(rng.normal(size=(len(rows), size))), rng.uniform(0.5, 2, len(rows))
    solution, errors = means.copy(), np.zeros(len(rows), np.float32)
    step(rows, 0, solution, errors, scales.astype(np.float32))
    for r in range(len(rows)):
        centre, _, squares = gaussian(step, rows[r : r + 1], means[r], scales[r])
        np.testing.assert_allclose(solution[r], centre, atol=2e-4)
        assert errors[r] == pytest.approx(squares(centre), rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("count", [0, 3, 40])
def test_direct_step_draws_from_the_rows_gaussian(count):
    rng, repeats = np.random.default_rng(count), 20_000
    row, step = random_rows(rng, [count]), direct_case(rng, 16)
    solution, draw = aligned(repeats, 16), aligned(repeats, 16)
    ones = np.ones(repeats, np.float32)
    step(row.take(np.zeros(repeats, np.int32)), 0, solution, ones.copy(), ones, draw)
    centre, precision, _ = gaussian(step, row, np.zeros(16), 1)
    white = (draw - centre) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose(white.mean(axis=0), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(white.T), np.eye(16), atol=0.04)


@pytest.mark.parametrize("count", [5, 60])
def test_direct_step_fits_a_singular_system_with_finite_numbers(count):
    rng = np.random.default_rng(0)
    design = align(rng.normal(size=(200, 2)) @ rng.normal(size=(2, 16)))
    rows = random_rows(rng, [count])
    rows.data[:] = design[rows.indices, 0]
    solution = aligned(1, 16)
    DirectStep.of(design, 0, 1, 1.0, np.array([[1e-6] * 16, [0] * 16]))(rows, 0, solution)
    np.testing.assert_allclose(design[rows.indices] @ solution[0], rows.data, atol=1e-2)


def conjugate_gradients(matrix, side, x, diagonal, steps):
    residual = side - matrix @ x
    direction = residual / diagonal
    for _ in range(steps):
        left = residual @ (residual / diagonal)
        if left < 1e-20:
            break
        length = left / (direction @ matrix @ direction)
        x, residual = x + length * direction, residual - length * matrix @ direction
        direction = residual / diagonal + residual @ (residual / diagonal) / left * direction
    return x


@pytest.mark.parametrize(("size", "steps"), [(16, 1), (48, 3), (64, 2), (64, 40)])
def test_conjugate_step_takes_preconditioned_steps(size, steps):
    rng = np.random.default_rng(size)
    rows, fixed = random_rows(rng, COUNTS), align(rng.normal(size=(200, size)) / size**0.5)
    diagonal, start = rng.uniform(1, 9, size).astype(np.float32), rng.normal(size=(len(rows), size))
    solution = align(start)
    ConjugateStep(fixed, diagonal, lambda c, _: (c - 1, c / 2), steps)(rows, 0, solution)
    for r in range(len(rows)):
        row = rows[r : r + 1]
        y = fixed[row.indices].astype(float)
        matrix = np.diag(diagonal) + (y.T * (row.data - 1)) @ y
        expected = conjugate_gradients(matrix, y.T @ row.data / 2, start[r], diagonal, steps)
        np.testing.assert_allclose(solution[r], expected, atol=1e-3)
