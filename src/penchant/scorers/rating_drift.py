"""The life of a rating model's time effects: fitting, renumbering, updates and the file."""

from dataclasses import replace
from typing import Any

import numpy as np

from penchant.data.events import EachShard, Events
from penchant.kernels.arrays import Doubles, Floats, Offsets
from penchant.limits import real, whole
from penchant.scorers.changes import Renumbering, Update
from penchant.scorers.saved import SIDES, Arrays, Saved, require
from penchant.solvers.drift import SHRINKAGES, Drift, Trend, fit_drift
from penchant.solvers.factors import RatingFactors, SideFactors
from penchant.solvers.problem import ITEMS, USERS, chosen_users

_SAMPLE = 300_000  # ratings that the mix of time scales is learned from
_LATEST = 2**63 - 1


def with_time_effects(
    model: RatingFactors,
    log: Events,
    noise: float,
    rng: np.random.Generator,
    each_shard: EachShard | None = None,
) -> RatingFactors:
    """A model of a log with a clock and no repeats. `noise` is the sampler's standard deviation.

    With `each_shard`, `log` may hold the ratings of only a sample of the users.
    """
    each_shard, users = each_shard or log.each_shard, np.flatnonzero(log.cells.counts)
    if len(log) > _SAMPLE:
        users = users[chosen_users(users, _SAMPLE / len(log), rng)]
    sample = log.take(users)
    assert sample.times is not None
    residuals = model.working_residuals(sample.pairs, USERS, users)
    fitted = np.average(residuals.data**2, weights=residuals.weights) + 1e-12
    gain = 1.0 if model.link else float(np.clip((noise / model.scale) ** 2 / fitted, 1, 1.5))
    drift = fit_drift(residuals, sample.times, log.time_kind == "date", gain)
    counts, newest = map(np.concatenate, zip(*each_shard(_counts_and_newest), strict=True))
    if drift is not None:
        drift = replace(drift, now=int(newest.max()))
        of_users, of_items = [], np.float32(0)
        for user_sums, item_sums in each_shard(_sums, model, drift):
            of_users.append(user_sums)
            of_items = of_items + item_sums
        sums = np.concatenate(of_users), np.asarray(of_items)
        sides = [trend._replace(sums=own) for trend, own in zip(drift.sides, sums, strict=True)]
        drift = replace(drift, sides=(sides[USERS], sides[ITEMS]))
    return replace(model.with_side(USERS, _expecting_arrivals(model, counts)), drift=drift)


def _counts_and_newest(log: Events, first: int) -> tuple[Offsets, Offsets]:
    """Each user's number of ratings, and the newest time of all."""
    assert log.times is not None
    return log.cells.counts, log.times.max(keepdims=True, initial=-(2**62))


def _sums(log: Events, first: int, model: RatingFactors, drift: Drift) -> list[Floats]:
    """What a shard's ratings add to the sums of its users, and of all the items."""
    assert log.times is not None
    residuals = model.working_residuals(log.pairs, USERS, first + np.arange(log.shape[USERS]))
    empty = [Renumbering(np.empty(0, np.int32), size) for size in log.shape]
    return [it.sums for it in renumbered(drift, *empty).with_ratings(residuals, log.times).sides]


def _expecting_arrivals(model: RatingFactors, counts: Offsets) -> SideFactors:
    """The users, with a prior mean for those who will arrive from now on.

    Those who go on to rate much are met more often. The root of the count keeps a few very active
    users from setting the mean; favouring recent arrivals did worse on hold-outs by time.
    """
    users, weights = model.sides[USERS], np.sqrt(counts)
    return replace(users, prior=users.prior._replace(mean=mean_row(users, model.rank, weights)))


def mean_row(side: SideFactors, rank: int, weights: Doubles | Offsets) -> Doubles:
    """The weighted mean of a side's rows `(factors, bias)`."""
    shares = (weights / weights.sum()).astype(np.float32)
    return np.append((shares @ side.factors)[:rank], shares @ side.bias).astype(np.float64)


def renumbered(drift: Drift, users: Renumbering, items: Renumbering) -> Drift:
    """The effects under a new numbering, in which added rows have none."""
    of_users, of_items = (
        trend._replace(sums=to.move(trend.sums, np.zeros((to.size, *trend.sums.shape[1:]), "f")))
        for trend, to in zip(drift.sides, (users, items), strict=True)
    )
    return replace(drift, sides=(of_users, of_items))


def updated(old: RatingFactors, new: RatingFactors, update: Update) -> RatingFactors:
    """The new model, whose effects are renumbered and its own, with the batch added to them."""
    batch, rank = update.batch, new.rank
    if new.drift is None or batch.times is None:
        return new
    for side, numbering in ((USERS, update.users), (ITEMS, update.items)):
        # The residuals that a row has summed so far fall by as much as its scores have risen.
        sources = numbering.sources()
        rows = np.flatnonzero((batch.cells.column_counts() if side else batch.cells.counts) > 0)
        rows = rows[sources[rows] >= 0]
        before, after = old.sides[side], new.sides[side]
        column = mean_row(new.sides[1 - side], rank, update.counts[1 - side])[:rank]
        rise = (after.factors[rows, :rank] - before.factors[sources[rows], :rank]) @ column
        rise += after.bias[rows] - before.bias[sources[rows]]
        sums = new.drift.sides[side].sums
        sums[rows, 0] -= rise[:, None] * sums[rows, 1]
    residuals = new.working_residuals(replace(batch.cells, weights=batch.weights))
    return replace(new, drift=new.drift.with_ratings(residuals, batch.times))


def to_arrays(drift: Drift) -> tuple[dict[str, Any], Arrays]:
    """The settings and the arrays that a model file holds."""
    arrays = {
        f"{name}.drift.{key}": array
        for name, trend in zip(SIDES, drift.sides, strict=True)
        for key, array in trend._asdict().items()
    }
    return {"now": drift.now, "dated": drift.dated, "explained": drift.explained}, arrays


def from_arrays(settings: dict[str, Any], saved: Saved) -> Drift:
    """The inverse of `to_arrays`, with every value checked."""
    sides = []
    for name, size in zip(SIDES, saved.shape, strict=True):
        count = len(saved.arrays[f"{name}.drift.scales"])
        scales = saved.array(f"{name}.drift.scales", np.float64, (count,), 1e-9, 1e20)
        mix = saved.array(f"{name}.drift.coefficients", np.float64, (len(SHRINKAGES), count))
        sums = saved.array(f"{name}.drift.sums", np.float32, (size, 2, count + 1), -1e12, 1e12)
        require(sums[:, 1].min(initial=0) >= 0, f"{name}.drift.sums is out of range")
        sides.append(Trend(scales, mix, sums))
    now = whole("now", settings["now"], -_LATEST, _LATEST)
    explained = real("explained", settings["explained"], 0, 1)
    return Drift(now, bool(settings["dated"]), (sides[USERS], sides[ITEMS]), explained)
