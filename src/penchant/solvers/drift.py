"""Time effects: how a user's level, and an item's, moves away from its long-run bias.

A row's residuals are smoothed with exponential kernels (Nadaraya-Watson) at several time scales,
from the shortest usual gap to a quarter of the log. Its level at a moment is a learned mix of those
means. They play the part of the time bins in timeSVD++ (Koren, 2009), and need only running sums.

Residuals come as a `CSR` with weights. `sums[..., 0, k]` adds up weighted residuals at scale `k`,
and `sums[..., 1, k]` their weights. The last scale is infinite, and gives the row's mean.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, Indices, Offsets
from penchant.kernels.decay import neighbour_sums
from penchant.kernels.sparse import CSR

SHRINKAGES = 2, 12
"""Each mean is taken with this many zeros added. Mixing the two learns how fast to trust it."""

_USER_SCALES = 7
_ITEM_SCALES = np.array([0.01, 0.05, 0.25])  # as fractions of the log's span
_EVENT_COST = 15_000


class Trend(NamedTuple):
    """The time effects of one side."""

    scales: Doubles
    """In the units of the times, without the infinite one."""
    coefficients: Doubles
    """(shrinkages, scales)."""
    sums: Floats
    """(rows, 2, scales + 1), at the time of the newest rating."""

    def levels(self, sums: Floats) -> Floats:
        """The standardized level that each entry of some sums gives."""
        # BLAS would round a row by its position, so that removing one user moved the others.
        return np.asarray((_features(sums) * self.coefficients.ravel().astype(np.float32)).sum(1))

    def later(self, rows: Indices | slice, delays: Offsets) -> Floats:
        """These rows' sums, so long after the newest rating."""
        fading = np.exp(-delays[:, None] / np.append(self.scales, np.inf)).astype(np.float32)
        return np.asarray(self.sums[rows] * fading[:, None, :])

    def levels_among(self, residuals: CSR, times: Offsets, rows: Indices, at: Offsets) -> Floats:
        """The levels of some rows of `residuals`, each at its own moment."""
        order, levels = np.argsort(rows, kind="stable"), np.empty(len(rows), np.float32)
        asked = np.append(0, np.cumsum(np.bincount(rows, minlength=len(residuals))))

        def smooth(part: slice) -> None:
            cells, chosen = residuals[part], order[asked[part.start] : asked[part.stop]]
            owners = np.append(cells.row_indices(), rows[chosen] - np.int32(part.start))
            moments = times[residuals.indptr[part.start] : residuals.indptr[part.stop]]
            terms = np.pad(_terms(cells), ((0, len(chosen)), (0, 0)))
            scales = np.append(self.scales, np.inf)
            sums = neighbour_sums(owners, np.append(moments, at[chosen]), terms, scales)
            levels[chosen] = self.levels(sums[len(moments) :])

        threads.each(smooth, threads.row_ranges(residuals.indptr + asked, _EVENT_COST, 0))
        return levels


@dataclass(frozen=True)
class Drift:
    """The time effects of the users and of the items."""

    now: int
    """The time of the newest rating."""
    dated: bool
    """Whether times are dates, and not plain numbers."""
    sides: tuple[Trend, Trend]
    explained: float
    """The fraction of the residuals' variance that neighbours in time explain."""

    @cached_property
    def levels_now(self) -> list[Floats]:
        """For each side, every row's level now, and a last zero for an unknown row."""
        return [np.append(trend.levels(trend.sums), np.float32(0)) for trend in self.sides]

    def with_ratings(self, residuals: CSR, times: Offsets) -> Self:
        """These effects after more ratings, whose `residuals` have a row for every user."""
        now, terms = int(times.max(initial=self.now)), _terms(residuals)
        ages, sides = (now - times).astype(np.float64), []
        for trend, rows in zip(
            self.sides, (residuals.row_indices(), residuals.indices), strict=True
        ):
            sums = trend.later(slice(None), np.array([now - self.now]))
            for k, scale in enumerate([*trend.scales, np.inf]):
                recent = np.flatnonzero(ages < 15 * scale)
                faded = terms[recent] * np.exp(-ages[recent, None] / scale)
                for column in range(2):
                    sums[:, column, k] += np.bincount(rows[recent], faded[:, column], len(sums))
            sides.append(trend._replace(sums=sums))
        return replace(self, now=now, sides=(sides[0], sides[1]))


def fit_drift(residuals: CSR, times: Offsets, dated: bool, gain: float) -> Drift | None:
    """Regress each residual on the smoothed others. None if they predict it no better than chance.

    `gain` undoes the shrinkage of residuals that were fitted. The result has no rows yet.
    """
    users, terms = residuals.row_indices(), _terms(residuals)
    span = float(np.ptp(np.quantile(times, [0.01, 0.99])))
    if span == 0:
        return None
    gaps = np.diff(times[np.lexsort((times, users))])
    shortest = min(float(np.quantile(np.append(gaps[gaps > 0], span), 0.1)) / 2, span / 100)
    scales = np.geomspace(shortest, span / 4, _USER_SCALES), span * _ITEM_SCALES
    sums = threads.each(
        lambda side: neighbour_sums(side[0], times, terms, np.append(side[1], np.inf)),
        [(users, scales[0]), (residuals.indices, scales[1])],
    )
    roots = np.sqrt(terms[:, 1])
    design = np.hstack([_features(side) for side in sums]) * roots[:, None]
    # A row's residuals sum to about zero, so the mean of the others gives each one away.
    targets = (residuals.data - _means(sums[0]) - _means(sums[1])) * roots
    gram, products = (design.T @ design).astype(np.float64), design.T @ targets
    ridge = np.diag(1e-3 * np.diag(gram) + targets.var() + 1e-12)
    coefficients = np.linalg.solve(gram + ridge, products)
    explained = float(coefficients @ products) / max(float(targets @ targets), 1e-30)
    # James-Stein shrinkage, against twice what so many coefficients explain of pure noise.
    trust = 1 - 2 * len(coefficients) / max(explained * terms[:, 1].sum(), 1e-9)
    if trust <= 0:
        return None
    parts = np.split(trust * gain * coefficients, [len(SHRINKAGES) * _USER_SCALES])
    of_users, of_items = (
        Trend(own, part.reshape(len(SHRINKAGES), -1), np.zeros((0, 2, len(own) + 1), np.float32))
        for own, part in zip(scales, parts, strict=True)
    )
    return Drift(int(times.min()), dated, (of_users, of_items), min(float(trust * explained), 0.95))


def _terms(residuals: CSR) -> Floats:
    weights = np.ones_like(residuals.data) if residuals.weights is None else residuals.weights
    return np.column_stack([weights * residuals.data, weights])


def _means(sums: Floats) -> Floats:
    return np.asarray(sums[:, 0, -1] / np.maximum(sums[:, 1, -1], 1e-6))


def _features(sums: Floats) -> Floats:
    """The shrunk means of the residuals at each scale, less the row's overall mean."""
    weights = sums[:, 1, :-1]
    centred = sums[:, 0, :-1] - weights * _means(sums)[:, None]
    return np.hstack([centred / (weights + shrinkage) for shrinkage in SHRINKAGES])
