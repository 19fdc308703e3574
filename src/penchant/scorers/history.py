"""How scorers read a log: newest events first, each with a gain and an age.

An event's gain is 1 for a count, and for a rating the preference that `ImplicitALS` gives it. Its
type and its weight multiply that, and a dislike's or a very low rating's is negative. Its age is
the share of the training events that are newer, which means the same on any clock and is not moved
by one wrong date.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from penchant.data.events import Events, TimeKind
from penchant.kernels import threads
from penchant.kernels.arrays import Floats, Indices, Offsets
from penchant.kernels.candidates import LONGEST
from penchant.kernels.sequences import DIGITS, Scale, Sequences, fill_sequences
from penchant.kernels.weights import unit_weight
from penchant.limits import check_choice, real
from penchant.scorers.saved import Arrays, Saved
from penchant.solvers.factors import HIGHEST_PREFERENCE, Confidence
from penchant.solvers.moments import Moments

AGES = np.append(0, np.geomspace(1e-4, 1, 127)).astype(np.float32)
DISLIKED = 0.3  # the preference below which a rating is a dislike: one star of five, but not two
_SAMPLED_TIMES = 2_000_000
_NO_TIMES, _NO_WEIGHTS, _NO_TYPES = np.empty(0, np.int64), np.empty(0, "f"), np.empty(0, np.uint8)


@dataclass(frozen=True, eq=False)
class EventScale:
    """What a model's events are measured against."""

    preference_range: tuple[float, float] | None
    unit_weight: float
    time_kind: TimeKind | None
    moments: Offsets
    """With a clock, the time at each of `AGES` but the first."""

    @classmethod
    def of(cls, log: Events) -> Self:
        """The scale of a training log."""
        ends = None
        if log.kind == "ratings":
            ends = Confidence.preference_range_of(Moments.of(log.cells.data))
        return cls(ends, unit_weight(log.weights), log.time_kind, _NO_TIMES).at_end_of(log)

    def at_end_of(self, log: Events) -> Self:
        """The scale on which this log's newest events have the age 0."""
        if log.times is None or not log.has_clock or not len(log):
            return self
        newest_first = np.sort(log.times[:: 1 + len(log) // _SAMPLED_TIMES])[::-1]
        return replace(self, moments=newest_first[(AGES[1:] * (len(newest_first) - 1)).astype(int)])

    def gains(self, log: Events) -> Floats:
        """The gain of every event of a log, or 0 where that is negative."""
        scale = self._for_kernel(log)
        gains = np.clip(scale.line[0] + scale.line[1] * log.cells.data, 0, scale.line[2])
        gains *= gains >= scale.line[3]
        gains *= scale.type_gains.clip(0)[0 if log.types is None else log.types]
        return np.asarray(gains if log.weights is None else gains * log.weights)

    def sequences(self, log: Events, rows: Indices, longest: int = LONGEST) -> Sequences:
        """The newest events of some rows of a log."""
        cells, sizes = log.cells, log.cells.counts.take(rows)
        indptr = np.zeros(len(rows) + 1, np.int64)
        np.add.accumulate(np.minimum(sizes, longest), out=indptr[1:])
        whole, parts = np.empty((3, indptr[-1]), np.int32), np.empty((2, indptr[-1]), np.float32)
        out = Sequences(indptr, whole[0], whole[1], whole[2], parts[0], parts[1])
        source = (
            *(cells.indptr, cells.indices, cells.data),
            _NO_TIMES if log.times is None else log.times,
            _NO_WEIGHTS if log.weights is None else log.weights,
            _NO_TYPES if log.types is None else log.types,
        )
        scale = self._for_kernel(log)

        def fill(part: slice) -> None:
            order = np.empty((3, max([DIGITS, *sizes[part].tolist()])), np.int64)
            fill_sequences(*source, rows, part.start, part.stop, scale, out, order)

        if len(rows) <= 256:
            fill(slice(0, len(rows)))
        else:
            threads.each(fill, threads.row_ranges(indptr, 2000, 0))
        return out

    def _for_kernel(self, log: Events) -> Scale:
        key = log.type_weights, log.weights is None, log.time_kind
        if (scale := self._known.get(key)) is None:
            gains = np.array(log.type_weights or [1], np.float32)
            gains /= 1 if log.weights is None else self.unit_weight
            line = [1.0, 0.0, 1.0, 0.0]
            if self.preference_range is not None:
                low, high = self.preference_range
                line = [-low / (high - low), 1 / (high - low), HIGHEST_PREFERENCE, DISLIKED]
            moments = self.moments if log.time_kind == self.time_kind else _NO_TIMES
            scale = self._known[key] = Scale(gains, np.array(line, np.float32), moments, AGES)
        return scale

    @cached_property
    def _known(self) -> dict[Any, Scale]:
        return {}

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        """As a scorer's."""
        keys = "preference_range", "unit_weight", "time_kind"
        return {key: getattr(self, key) for key in keys}, {"scale.moments": self.moments}

    @classmethod
    def from_arrays(cls, settings: dict[str, Any], saved: Saved) -> Self:
        """As a scorer's."""
        kind = settings["time_kind"]
        check_choice("time_kind", kind, ["date", "number", "order"])
        size = len(AGES) - 1 if kind in ("date", "number") else 0
        moments = saved.array("scale.moments", np.int64, (size,), -(2**62), 2**62)
        unit = real("unit_weight", settings["unit_weight"], 1e-38, 1e39)
        return cls(checked_range(settings["preference_range"]), unit, kind, moments)


def checked_range(ends: Any) -> tuple[float, float] | None:
    """A saved range of preferences."""
    if ends is None:
        return None
    low = real("preference_range", ends[0], -1e39, 1e39)
    return low, real("preference_range", ends[1], float(np.nextafter(low, np.inf)), 1e39)
