"""How popular each item is, overall and lately. It is also the list for a stranger."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from penchant.kernels.arrays import Doubles, Floats
from penchant.kernels.sequences import add_by_age
from penchant.limits import real, whole
from penchant.scorers.base import InnerProduct, Scorer, Training
from penchant.scorers.changes import Renumbering
from penchant.scorers.history import AGES
from penchant.scorers.saved import Arrays, Saved, require
from penchant.scorers.signals import Shortlist, Signals
from penchant.solvers.problem import ITEMS

_HALF_AGES = 0.003, 0.02, 0.15  # shares of all the events, over which a count halves
_FEWEST_EVENTS = 100  # in a half age: counts of fewer would be chance
_DECAYS = 0.3, 0.8
_OVERALL = 3  # columns that every log has
_PROPOSALS = 30


@dataclass(frozen=True, eq=False)
class Trends(Scorer):
    """Counts are shares of their totals, so that they mean the same in a log of any size."""

    name = "trends"

    values: Floats
    """For each item: its share of the gains of all pairs, its share of all pairs, and the share of
    its events that are repeats. With a clock, then its share of the gains at each of `half_ages`,
    and the ages of its last and of its first event. With an order, its share of the gains at each
    of `decays` for a step back from a history's end, and the steps before and after it.
    Last come its shares of the events of each of `types`, which tell how often a view ends in a
    purchase."""
    half_ages: tuple[float, ...]
    decays: tuple[float, ...]
    types: tuple[int, ...]
    pending: float = 0
    """How many events have come or gone since all the values were computed."""

    @classmethod
    def fit(cls, training: Training) -> Self:
        least = min(1.0, _FEWEST_EVENTS / len(training.log))
        half_ages = tuple(max(it, least) for it in _HALF_AGES if training.log.has_clock)
        decays = _DECAYS if training.log.time_kind == "order" else ()
        blank = cls(np.empty((0, 0), np.float32), half_ages, decays, training.learned_types)
        return blank._computed(training)

    @property
    def knows_what_is_current(self) -> bool:
        return bool(self.half_ages)

    def signals(self) -> Signals:
        recent = range(_OVERALL, _OVERALL + len(self.half_ages))
        shortlists = [Shortlist(column, _PROPOSALS, "recently popular") for column in recent]
        overall = Shortlist(0, _PROPOSALS // (1 + bool(recent)), "most popular")
        return Signals(item_values=self.values, shortlists=(overall, *shortlists))

    def inner_product(self) -> InnerProduct:
        recent = self.values[:, _OVERALL : _OVERALL + len(self.half_ages)].sum(axis=1)
        # The overall share orders the items that have no recent events.
        shares = recent + np.float32(0.01) * (self.values[:, 0] + np.float32(1 / len(recent)))
        return InnerProduct(item_bias=np.log(shares))

    def refreshed(self, training: Training, changes: Floats) -> Self:
        """Until a pass over the whole log is due, only what changes fastest is computed."""
        if not changes.any():
            return self
        log, pending = training.log, self.pending + float(changes.sum(dtype=np.float64))
        if training.is_worth_a_pass(pending):
            return self._computed(training)
        values, counts = self.values.copy(), _shares(training.counts)
        mean_gains = np.divide(
            values[:, 0], values[:, 1], np.ones(len(values)), where=values[:, 1] > 0
        )
        values[:, 0], values[:, 1] = _shares(mean_gains * counts), counts
        if self.half_ages and log.times is not None:
            oldest = training.scale.moments[AGES[1:-1].searchsorted(10 * self.half_ages[0])]
            newest = training._replace(log=log.where(log.times >= oldest))
            values[:, _OVERALL] = _shares(_by_age(newest, self.half_ages[:1])["recent"][0])
        return replace(self, values=values, pending=pending)

    def of_shard(self, training: Training) -> dict[str, Any]:
        """Sums and extremes for each item, which can be found for some of the users at a time."""
        log, counts = training.log, training.counts
        gains = training.scale.gains(log)
        totals: dict[str, Any] = {
            "pairs": counts,
            "events": log.cells.column_counts(),
            "gains": np.bincount(log.cells.indices, gains, len(counts)),
        }
        if self.half_ages:
            totals |= _by_age(training, self.half_ages)
        if self.decays:
            totals |= _by_step(training, self.decays)
        if self.types:
            typed = (log.cells.indices[log.types == kind] for kind in self.types)
            totals["types"] = np.array([np.bincount(it, minlength=len(counts)) for it in typed])
        return totals

    def _computed(self, training: Training) -> Self:
        shards = training.log.each_shard(lambda log, _: self.of_shard(training._replace(log=log)))
        totals = reduce(_merged_totals, shards)
        return replace(self, values=_from_totals(totals | {"pairs": training.counts}), pending=0)

    def pooled(self, shards: Iterable[dict[str, Doubles]]) -> Self:
        return replace(self, values=_from_totals(reduce(_merged_totals, shards)))

    def renumbered(self, users: Renumbering, items: Renumbering) -> Self:
        blank = np.zeros((items.size, self.values.shape[1]), np.float32)
        return replace(self, values=items.move(self.values, blank))

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        settings = {
            "half_ages": self.half_ages,
            "decays": self.decays,
            "types": self.types,
            "pending": self.pending,
        }
        return settings, {"items.trends.values": self.values}

    @classmethod
    def from_arrays(cls, settings: dict[str, Any], saved: Saved) -> Self:
        half_ages = tuple(real("A half age", it, 1e-9, 1) for it in settings["half_ages"])
        decays = tuple(real("A decay", it, 0, 1) for it in settings["decays"])
        types = tuple(whole("An event type", it, 0, 255) for it in settings.get("types", ()))
        require(len(half_ages + decays + types) <= 32, "trends has too many columns")
        width = _OVERALL + len(types) + sum(len(it) + 2 for it in (half_ages, decays) if it)
        values = saved.array("items.trends.values", np.float32, (saved.shape[ITEMS], width), 0, 1)
        return cls(values, half_ages, decays, types, real("pending", settings["pending"], 0, 1e30))


def _merged_totals(some: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
    extremes = {"last age": np.minimum, "first age": np.maximum}
    return {name: extremes.get(name, np.add)(some[name], others[name]) for name in some}


def _from_totals(totals: dict[str, Any]) -> Floats:
    counts, events = totals["pairs"], totals["events"]
    # Repeats are averaged, so that one user's thousand plays do not make a hit.
    liked = totals["gains"] * counts / np.maximum(events, 1)
    columns = [_shares(liked), _shares(counts), (events - counts) / (events + 5)]
    if "recent" in totals:
        columns += map(_shares, totals["recent"])
        ages = totals["last age"], totals["first age"]
        columns += [AGES[column.astype(np.intp)] * (counts > 0) for column in ages]
    if "late" in totals:
        columns += map(_shares, totals["late"])
        for logs in totals["log steps"]:
            # A geometric mean, drawn towards that of all items, and scaled to below 1.
            usual = logs.sum() / totals["steps"].sum()
            columns.append(np.exp((logs + 2 * usual) / (totals["steps"] + 2)) / 2**31)
    columns += map(_shares, totals.get("types", ()))
    return np.column_stack(columns).astype(np.float32)


def _by_age(training: Training, half_ages: tuple[float, ...]) -> dict[str, Any]:
    """When each item's events were. A pair's events count as the root of their number."""
    log, sums = training.log, np.zeros((len(training.counts), len(half_ages) + 2))
    gains = training.scale.gains(log)
    if log.superseded is not None:
        sizes = np.diff(np.flatnonzero(~log.superseded), prepend=-1)
        gains /= np.repeat(np.sqrt(sizes, dtype=np.float32), sizes)
    sums[:, -2] = len(AGES) - 1
    weights = 0.5 ** (AGES[:, None] / np.array(half_ages, np.float32))
    add_by_age(log.cells.indices, gains, log.times, training.scale.moments, weights, sums)
    return {"recent": sums.T[:-2], "last age": sums[:, -2], "first age": sums[:, -1]}


def _by_step(training: Training, decays: tuple[float, ...]) -> dict[str, Any]:
    """Where in their histories users come to each item."""
    events, size = (
        training.scale.sequences(training.log, training.users, len(training.log)),
        len(training.counts),
    )
    lengths, gains = np.diff(events.indptr), np.maximum(events.gains, 0)
    before = (
        np.repeat(events.steps[events.indptr[1:][lengths > 0] - 1], lengths[lengths > 0])
        - events.steps
    )
    late = [
        np.bincount(events.items, gains * np.float32(it) ** events.steps, size) for it in decays
    ]
    logs = [
        np.bincount(events.items, np.log1p(it, dtype="f"), size) for it in (before, events.steps)
    ]
    steps = np.bincount(events.items, minlength=size)
    return {"late": np.array(late), "log steps": np.array(logs), "steps": steps}


def _shares(counts: np.ndarray) -> np.ndarray:
    return np.asarray(counts / max(float(counts.sum()), 1e-300))
