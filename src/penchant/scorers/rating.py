"""The predicted rating as a scorer: `user factors @ item factors + bias_weight * item bias`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from penchant import limits
from penchant.kernels.arrays import Doubles, Floats
from penchant.limits import real, whole
from penchant.scorers import rating_drift
from penchant.scorers.base import InnerProduct, Queries, Scorer
from penchant.scorers.changes import Renumbering, Update
from penchant.scorers.saved import FLOAT32_MAX, SIDES, Arrays, Saved, require
from penchant.scorers.signals import Signals
from penchant.solvers.factors import Prior, RatingFactors, SideFactors
from penchant.solvers.fold_in import RatingFoldIn
from penchant.solvers.incremental import DampedMoves, among, newton_step
from penchant.solvers.logistic import Logistic
from penchant.solvers.prior_shift import shifted_anchors
from penchant.solvers.problem import ITEMS, USERS


@dataclass(frozen=True)
class RatingScorer(Scorer):
    """Its score is in standard deviations of the ratings, without the user's own bias."""

    name = "rating"

    model: RatingFactors
    bias_weight: float = 1.0

    @property
    def rating_model(self) -> RatingFactors:
        return self.model

    def factors(self, side: int) -> Floats:
        return self.model.sides[side].factors[:, : self.model.rank]

    def inner_product(self) -> InnerProduct:
        bias = np.float32(self.bias_weight) * self.model.sides[ITEMS].bias
        return InnerProduct(self.factors(ITEMS), self._user_vectors, bias)

    def signals(self) -> Signals:
        items = self.model.sides[ITEMS]
        return Signals(vectors=items.factors, item_values=items.bias[:, None])

    def _user_vectors(self, queries: Queries) -> Floats:
        if queries.known:
            return self.model.sides[USERS].factors.take(queries.rows, 0)
        return self._fold_in.solve(queries.pairs()).factors

    @cached_property
    def _fold_in(self) -> RatingFoldIn:
        return RatingFoldIn(self.model, USERS)

    def contributions(self, query: Queries, item: int) -> Doubles:
        weight = self.model.sides[USERS].weight[query.rows[0]] if query.known else 1.0
        return self._fold_in.contributions(query.pairs(), weight, item)

    def renumbered(self, users: Renumbering, items: Renumbering) -> Self:
        sides = self._renumbered_side(USERS, users), self._renumbered_side(ITEMS, items)
        drift = self.model.drift and rating_drift.renumbered(self.model.drift, users, items)
        return replace(self, model=replace(self.model, sides=sides, drift=drift))

    def _renumbered_side(self, side: int, numbering: Renumbering) -> SideFactors:
        old, new = self.model.sides[side], self.model.newcomers(side, numbering.size)
        numbering.move(old.factors, new.factors)
        numbering.move(old.bias, new.bias)
        numbering.move(old.weight, new.weight)
        if numbering.estimate:
            numbering.estimate(new.factors, True)
            numbering.estimate(new.bias[:, None], True)
            if self.model.nonnegative:
                np.maximum(new.factors, 0, out=new.factors)
        return new

    def updated(self, update: Update) -> Self:
        """Solving a row again from its ratings alone would discard what the solver knew.

        So each row's prior mean is first moved to where the old row is the exact solution for the
        old ratings. Only the new ratings then move the row.
        """
        grown = self.renumbered(update.users, update.items)
        model, first, again, newcomers = grown.model, [], [], []
        if model.link and not np.isin(update.batch.cells.data, np.array(model.link, "f")).all():
            model = model.without_link()
        for touched in update.touched:
            if not len(touched.rows):
                continue
            side, rows, columns, before, after, _ = touched
            fold_in = RatingFoldIn(among(model, 1 - side, columns), side)
            means = fold_in.anchors(rows, before, fold_in.counts(after))
            counts = update.counts[1 - side][columns]
            means = shifted_anchors(fold_in.model, side, rows, (before, after), counts, means)
            first.append((touched, means))
            if model.sweeps > 1 or side == USERS:
                again.append((touched.where(touched.unsettled), means[touched.unsettled]))
            # New rows are solved once more, now that new users and new items can meet.
            is_new = touched.before.counts == 0
            newcomers.append((touched.where(is_new), means[is_new]))
        moves = DampedMoves(model, update.counts_before, update.counts)
        for touched, means in first + again * max(model.sweeps - 1, 1) + newcomers:
            if len(touched.rows):
                moves.solve(touched.side, touched.rows, touched.columns, touched.after, means)
        moves.finish()
        for side, rows, before, after in update.small_changes:
            newton_step(model, side, rows, (before, after), update.counts)
        return replace(grown, model=rating_drift.updated(self.model, model, update))

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        arrays: Arrays = {}
        for side, name in enumerate(SIDES):
            rows = self.model.sides[side]
            arrays[f"{name}.rating.factors"] = rows.factors
            arrays[f"{name}.rating.bias"], arrays[f"{name}.rating.weight"] = rows.bias, rows.weight
            arrays |= {f"{name}.prior.{key}": array for key, array in rows.prior._asdict().items()}
        keys = "rank", "offset", "scale", "biases", "nonnegative", "sweeps", "unit_weight"
        settings = {key: getattr(self.model, key) for key in keys}
        if self.model.drift is not None:
            settings["drift"], of_drift = rating_drift.to_arrays(self.model.drift)
            arrays |= of_drift
        return settings | {"link": self.model.link, "bias_weight": self.bias_weight}, arrays

    @classmethod
    def from_arrays(cls, settings: dict[str, Any], saved: Saved) -> Self:
        rank = whole("rank", settings["rank"], 1, limits.RANK)
        model = RatingFactors(
            (_saved_side(saved, USERS, rank), _saved_side(saved, ITEMS, rank)),
            rank,
            real("offset", settings["offset"], -FLOAT32_MAX, FLOAT32_MAX),
            real("scale", settings["scale"], 1 / FLOAT32_MAX, FLOAT32_MAX),
            bool(settings["biases"]),
            bool(settings["nonnegative"]),
            whole("sweeps", settings["sweeps"], 1, 100),
            real("unit_weight", settings["unit_weight"], 1e-45, FLOAT32_MAX),
            _saved_link(settings.get("link")),
            rating_drift.from_arrays(settings["drift"], saved) if "drift" in settings else None,
        )
        return cls(model, real("bias_weight", settings["bias_weight"], 0, 1))


def _saved_link(values: list[float] | None) -> Logistic | None:
    if values is None:
        return None
    low, high = (real("link", value, -FLOAT32_MAX, FLOAT32_MAX) for value in values)
    require(low < high, "its two values are reversed")
    return Logistic(low, high)


def _saved_side(saved: Saved, side: int, rank: int) -> SideFactors:
    name, size = SIDES[side], saved.shape[side]
    prior = Prior(
        saved.array(f"{name}.prior.mean", np.float64, (rank + 1,)),
        saved.array(f"{name}.prior.axes", np.float64, (rank + 1, rank + 1), -1.001, 1.001),
        saved.array(f"{name}.prior.ridge", np.float64, (2, rank + 1), 0, 1e12),
    )
    require(prior.ridge[0].min() >= 1e-12, f"{name}.prior.ridge is out of range")
    return SideFactors(
        saved.factors(f"{name}.rating.factors", size, rank),
        saved.array(f"{name}.rating.bias", np.float32, (size,)),
        saved.array(f"{name}.rating.weight", np.float32, (size,), 0),
        prior,
    )
