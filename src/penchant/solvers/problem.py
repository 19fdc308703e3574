"""The ratings as solvers see them, and the executor that maps a half-step over their rows."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from penchant.kernels import threads
from penchant.kernels.arrays import Floats, Offsets, aligned
from penchant.kernels.sparse import CSR
from penchant.kernels.weights import effective_counts
from penchant.solvers.moments import Moments

USERS, ITEMS = 0, 1


class HalfStep(Protocol):
    """A pure function of a range of rows that writes its results into arrays for those rows."""

    @property
    def costs(self) -> tuple[float, float]:
        """The work for one cell and for one row."""

    def __call__(self, rows: CSR, first: int, solution: Floats) -> None:
        """Solve `rows`, the first of which is row number `first` of its side."""


def map_rows(step: HalfStep, rows: CSR, *blocks: Floats, first: int = 0) -> None:
    """Run a half-step over all the rows, on threads. Each block has one entry a row."""
    threads.each(
        lambda part: step(rows[part], first + part.start, *(block[part] for block in blocks)),
        threads.row_ranges(rows.indptr, *step.costs),
    )


class _EffectiveCounts(NamedTuple):
    unit_weight: float
    costs: tuple[float, float] = 100, 100

    def __call__(self, rows: CSR, first: int, solution: Floats) -> None:
        solution[:] = effective_counts(rows, self.unit_weight)


class _Sums(NamedTuple):
    dense: Floats

    @property
    def costs(self) -> tuple[float, float]:
        return 8 * self.dense.shape[1], 8 * self.dense.shape[1]

    def __call__(self, rows: CSR, first: int, solution: Floats) -> None:
        with threads.using(1):
            solution[:] = rows.sums(self.dense)


class Problem(ABC):
    """Ratings wherever they are held. Every row and column has at least one."""

    counts: tuple[Offsets, Offsets]
    """The number of ratings of each user, and of each item."""
    moments: Moments
    attributes: tuple[Floats | None, Floats | None] = (None, None)
    """Any features of the users, and of the items."""

    @abstractmethod
    def solve(self, side: int, step: HalfStep, *blocks: Floats) -> None:
        """Run a half-step over one side, writing into the blocks."""

    @abstractmethod
    def sample(self, share: float, rng: np.random.Generator) -> CSR:
        """All the ratings of the users that `chosen_users` draws."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return len(self.counts[USERS]), len(self.counts[ITEMS])

    def sums(self, side: int, dense: Floats) -> Floats:
        """For each row of a side, the sum of an aligned matrix's rows at its columns."""
        totals = aligned(self.shape[side], dense.shape[1])
        self.solve(side, _Sums(dense), totals)
        return totals

    @cached_property
    def effective_counts(self) -> tuple[NDArray[Any], ...]:
        """`counts`, where a light rating is a fraction of one. None of them is quite zero."""
        if self.moments.effective_size == self.moments.size:
            return self.counts
        totals = tuple(np.zeros(size, np.float32) for size in self.shape)
        for side, block in enumerate(totals):
            self.solve(side, _EffectiveCounts(self.moments.unit_weight), block)
        return tuple(np.maximum(block, 1e-3, dtype=np.float64) for block in totals)

    @property
    def sparsity(self) -> float:
        """How much of a pattern pure noise shows, from about 0.1 on large sets to 1 on thin ones.

        It is the largest singular value of unit noise on these cells, with each row and column
        divided by the root of its count: the level that a count-scaled penalty has to suppress.
        """
        return float(np.sqrt(self.shape).sum() / np.sqrt(max(self.moments.effective_size, 1)))


class LocalProblem(Problem):
    """Ratings in this process's memory."""

    def __init__(
        self, by_user: CSR, attributes: tuple[Floats | None, Floats | None] = (None, None)
    ) -> None:
        self.by_user = by_user
        self.attributes = attributes
        self.counts = by_user.counts, by_user.column_counts()
        self.moments = Moments.of(by_user.data, by_user.weights)

    @cached_property
    def by_item(self) -> CSR:
        """The ratings, item by item."""
        return self.by_user.transposed()

    def rows(self, side: int) -> CSR:
        """The ratings, with a row for each member of one side."""
        return self.by_item if side == ITEMS else self.by_user

    def solve(self, side: int, step: HalfStep, *blocks: Floats) -> None:
        map_rows(step, self.rows(side), *blocks)

    def sample(self, share: float, rng: np.random.Generator) -> CSR:
        if share >= 1:
            return self.by_user
        return self.by_user.take(chosen_users(self.counts[USERS], share, rng))


def chosen_users(counts: Offsets, share: float, rng: np.random.Generator) -> Offsets:
    """The ascending indices of a random share of the users."""
    size = min(len(counts), max(1, round(share * len(counts))))
    return np.sort(rng.choice(len(counts), size, replace=False))
