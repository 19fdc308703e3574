"""The factors of `ImplicitALS` as a scorer: `user factors @ item factors`."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from penchant import limits
from penchant.kernels.arrays import Doubles, Floats, align, aligned
from penchant.kernels.sparse import CSR
from penchant.limits import real, whole
from penchant.scorers.base import InnerProduct, Queries, Scorer
from penchant.scorers.changes import Renumbering, Touched, Update
from penchant.scorers.history import DISLIKED, checked_range
from penchant.scorers.saved import LARGEST, SIDES, Arrays, Saved
from penchant.scorers.signals import Lane, Signals, checked_lanes
from penchant.solvers.factors import Confidence, ImplicitFactors
from penchant.solvers.fold_in import ImplicitFoldIn
from penchant.solvers.implicit import fitting_users
from penchant.solvers.incremental import ImplicitRows
from penchant.solvers.problem import ITEMS, USERS

_YOUNG_SWEEPS = 6
_AGAINST_AVERAGE = 8  # with less, one star for a hit leaves its sequel near the top


@dataclass(frozen=True)
class ImplicitScorer(Scorer):
    """A visitor is folded in, and also gets a share of the average user."""

    name = "factors"

    model: ImplicitFactors
    average_user: Floats
    shrinkage: float = 0.4
    """The number of liked items at which a visitor gets half of the average user."""
    lanes: tuple[Lane, ...] = (Lane(0.6),)
    disliked: float = DISLIKED
    """The preference below which a visitor's rating counts against the items like it."""

    @classmethod
    def of(cls, model: ImplicitFactors) -> Self:
        """The scorer of a solver's result."""
        return cls(model, model.factors[USERS].mean(axis=0, dtype=np.float64).astype(np.float32))

    def factors(self, side: int) -> Floats:
        return self.model.factors[side][:, : self.model.rank]

    def inner_product(self) -> InnerProduct:
        return InnerProduct(self.factors(ITEMS), self._user_vectors)

    def signals(self) -> Signals:
        return Signals(vectors=self.model.factors[ITEMS], vector_lanes=self.lanes)

    def _user_vectors(self, queries: Queries) -> Floats:
        if queries.known:
            vectors = self.model.factors[USERS].take(queries.rows, 0)
            if self._has_no_factors is not None:
                vectors += self._has_no_factors[queries.rows, None] * self.average_user
            return vectors
        pairs = queries.pairs()
        extra, targets = self.model.confidence(pairs.data, pairs.weights)
        liked = np.bincount(
            pairs.row_indices(), np.maximum(targets, 0) / np.maximum(extra + 1, 1e-12), len(pairs)
        )
        shares = (self.shrinkage / (self.shrinkage + liked)).astype(np.float32)
        solved = self._fold_in.solve(self._with_dislikes(pairs, shares))
        return np.asarray(solved + shares[:, None] * self.average_user)

    def _with_dislikes(self, pairs: CSR, shares: Floats) -> CSR:
        """Very low ratings as usual ones with a negative weight.

        That weight grows with a visitor's share of the average user, who likes every hit.
        """
        if (ends := self.model.confidence.preference_range) is None:
            return pairs
        low = (pairs.data.clip(ends[0]) - ends[0]) < self.disliked * (ends[1] - ends[0])
        if not low.any():
            return pairs
        weights = np.ones(len(low), np.float32) if pairs.weights is None else pairs.weights
        against = -np.abs(weights) * (1 + _AGAINST_AVERAGE * shares[pairs.row_indices()])
        data = np.where(low, np.float32(ends[1]), pairs.data)
        return replace(pairs, data=data, weights=np.where(low, against, weights))

    @cached_property
    def _fold_in(self) -> ImplicitFoldIn:
        return ImplicitFoldIn(self.model, USERS)

    @cached_property
    def _has_no_factors(self) -> Floats | None:
        """1 for each user who liked nothing, and so has factors near zero. None if nobody has."""
        users = self.model.factors[USERS]
        lengths = np.sqrt(np.einsum("ij,ij->i", users, users))
        blank = lengths <= 1e-3 * lengths.mean()
        return blank.astype(np.float32) if blank.any() else None

    def contributions(self, query: Queries, item: int) -> Doubles:
        return self._fold_in.contributions(query.pairs(), item)

    def renumbered(self, users: Renumbering, items: Renumbering) -> Self:
        sides = []
        for old, numbering in zip(self.model.factors, (users, items), strict=True):
            sides.append(numbering.move(old, aligned(numbering.size, self.model.rank)))
            if numbering.estimate:
                numbering.estimate(sides[-1], False)
        return replace(self, model=replace(self.model, factors=(sides[USERS], sides[ITEMS])))

    def updated(self, update: Update) -> Self:
        grown = self.renumbered(update.users, update.items)
        solver = ImplicitRows(grown.model, fitting_users(update.counts[USERS]))

        def sweep(sides: list[Touched]) -> None:
            for side, rows, columns, _, pairs, _ in sides:
                if len(pairs.indices):
                    solver.solve(side, rows, columns, pairs)

        sweep(update.touched)
        solver.seed_blank_items(update.touched[ITEMS].rows)
        sweep([it.where(it.unsettled) for it in update.touched])
        # Rows that are mostly new learn from each other, which takes as many sweeps as a fit.
        young = [it.where(it.after.counts > 2 * it.before.counts) for it in update.touched]
        if all(len(it.rows) for it in young):
            sweep(young * _YOUNG_SWEEPS)
            sweep([it.where(it.unsettled) for it in update.touched[:1]])
        return grown

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        settings = {"rank": self.model.rank, "regularization": self.model.regularization}
        arrays = {f"{SIDES[at]}.ranking.factors": it for at, it in enumerate(self.model.factors)}
        arrays["ranking.average_user"] = self.average_user[: self.model.rank]
        return settings | asdict(self.model.confidence) | {
            "shrinkage": self.shrinkage,
            "lanes": self.lanes,
            "disliked": self.disliked,
        }, arrays

    @classmethod
    def from_arrays(cls, settings: dict[str, Any], saved: Saved) -> Self:
        rank, ends = (
            whole("rank", settings["rank"], 1, limits.RANK),
            checked_range(settings["preference_range"]),
        )
        users, items = (
            saved.factors(f"{name}.ranking.factors", size, rank)
            for name, size in zip(SIDES, saved.shape, strict=True)
        )
        weight, shrinkage = (
            real(key, settings[key], 1e-12, LARGEST) for key in ("confidence", "shrinkage")
        )
        confidence = Confidence(weight, real("compression", settings["compression"], 0, 1), ends)
        penalty = real("regularization", settings["regularization"], 0, LARGEST)
        average = align(saved.array("ranking.average_user", np.float32, (rank,))[None])[0]
        return cls(
            ImplicitFactors((users, items), rank, penalty, confidence),
            average,
            shrinkage,
            checked_lanes(settings["lanes"]),
            real("disliked", settings.get("disliked", 0), 0, 1),
        )
