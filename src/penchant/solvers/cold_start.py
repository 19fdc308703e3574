"""Factors for rows with no events, by ridge regression on their sparse features.

This is the attribute-to-feature mapping of Gantner et al. (2010). It minimizes
`sum(weight * |target - mean - (features - centre) @ B| ** 2) + penalty * |B| ** 2` by conjugate
gradients, so time and memory are proportional to the number of cells of the features.
"""

import numpy as np

from penchant.kernels.arrays import Floats, Offsets, align
from penchant.kernels.sparse import CSR

_PENALTIES = np.geomspace(0.125, 512, 7).astype(np.float32)  # for feature rows of length 1
_PROBES = 8  # random combinations of the targets on which the penalty is chosen
# The best penalty is a ratio of noise to signal, which more rows than these barely change.
_ROWS_FOR_PENALTY = 40_000
_BLOCK = 64  # targets solved at once, which bounds the memory
_MAX_STEPS = 40
_TOLERANCE = 1e-2


def cold_factors(features: CSR, factors: Floats, counts: Offsets) -> Floats:
    """Ranking factors for the rows whose count is 0, in order; zeros for one with no features.

    The length of a row mostly shows its popularity, so only the direction is regressed. All the
    results get one length: a typical row's, shortened as the ridge shortens directions on average.
    """
    lengths = np.linalg.norm(factors, axis=1, keepdims=True)
    predicted = regress(features, factors / lengths.clip(1e-20), (counts > 0).astype(np.float32))
    described = features.counts[counts == 0] > 0
    shrunk = np.linalg.norm(predicted, axis=1, keepdims=True)
    length = np.median(lengths[counts > 0]) * shrunk[described].sum() / max(1, described.sum())
    return np.asarray(predicted * (described[:, None] * length / shrunk.clip(1e-20)), np.float32)


def regress(features: CSR, targets: Floats, weights: Floats) -> Floats:
    """Predict the targets of the rows whose weight is 0, in order, from the other rows."""
    known, wanted = np.flatnonzero(weights > 0), features.take(np.flatnonzero(weights == 0))
    ridge = _Ridge(features.take(known), weights[known])
    mean = np.average(targets[known], axis=0, weights=weights[known]).astype(np.float32)
    centred = targets[known] - mean
    if len(known) > _ROWS_FOR_PENALTY:
        some = np.sort(np.random.default_rng(0).choice(len(known), _ROWS_FOR_PENALTY, False))
        sample = _Ridge(_without_empty_columns(features.take(known[some])), weights[known[some]])
        penalty = sample.best_penalty(centred[some])
    else:
        penalty = ridge.best_penalty(centred)
    blocks = [
        ridge.predict(wanted, ridge.solve(centred[:, start : start + _BLOCK], penalty))
        for start in range(0, targets.shape[1], _BLOCK)
    ]
    return np.asarray(np.hstack(blocks)[:, : targets.shape[1]] + mean)


def _without_empty_columns(features: CSR) -> CSR:
    used, indices = np.unique(features.indices, return_inverse=True)
    return CSR(features.indptr, indices.astype(np.int32), features.data, max(1, len(used)))


class _Ridge:
    """A weighted ridge regression on centred features, which are never made dense."""

    def __init__(self, features: CSR, weights: Floats) -> None:
        self.features, self.by_feature = features, features.transposed()
        self.weights = (weights / weights.mean())[:, None]
        totals = self.by_feature.sums(align(self.weights), weighted=True)[:, 0]
        self.centre = totals / np.float32(len(weights))

    def predict(self, features: CSR, coefficients: Floats) -> Floats:
        result = features.sums(coefficients, weighted=True)
        result -= self.centre @ coefficients
        return result

    def solve(self, targets: Floats, penalty: Floats) -> Floats:
        """Aligned coefficients for centred targets, with one penalty or one for each column."""
        residual = self.by_feature.sums(align(targets * self.weights), weighted=True)
        coefficients, direction = align(np.zeros_like(residual)), align(residual)
        size = _column_dots(residual, residual)
        enough = _TOLERANCE**2 * size
        for _ in range(_MAX_STEPS):
            fitted = self.predict(self.features, direction)
            fitted *= self.weights
            image = self.by_feature.sums(fitted, weighted=True)
            image += penalty * direction
            step = size / np.maximum(_column_dots(direction, image), 1e-30)
            coefficients += step * direction
            residual -= step * image
            size, previous = _column_dots(residual, residual), size
            if np.all(size <= enough):
                break
            direction *= size / np.maximum(previous, 1e-30)
            direction += residual
        return coefficients

    def best_penalty(self, targets: Floats) -> Floats:
        """By generalized cross-validation, with Hutchinson's estimate of the degrees of freedom."""
        rng, weights, rows = np.random.default_rng(0), self.weights, len(targets)
        mixed = targets @ rng.standard_normal((targets.shape[1], _PROBES), np.float32)
        noise = rng.choice(np.array([-1, 1], np.float32), (rows, _PROBES)) / np.sqrt(weights)
        noise -= np.average(noise, axis=0, weights=weights[:, 0])
        probes = np.hstack([mixed, noise])
        penalties = np.repeat(_PENALTIES, 2 * _PROBES)
        coefficients = self.solve(np.tile(probes, len(_PENALTIES)), penalties)
        fitted = self.predict(self.features, coefficients).reshape(rows, -1, 2, _PROBES)
        errors = np.einsum("r,rpk->p", weights[:, 0], (fitted[:, :, 0] - mixed[:, None]) ** 2)
        used = np.einsum("rpk,rk->p", fitted[:, :, 1], weights * noise) / _PROBES
        effective_rows = rows**2 / np.sum(weights**2)  # Kish's effective sample size
        scores = errors / np.maximum(effective_rows - 1 - used, 1e-9) ** 2
        return _PENALTIES[np.argmin(scores), None]


def _column_dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right))
