"""The one type that every source of data becomes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from penchant.data.events import TICKS, Events, Kind
from penchant.data.html import html_table
from penchant.data.report import Merged, Note, Report, Size
from penchant.data.scale import Bounds, Outliers
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.kernels.arrays import Mask, Offsets
from penchant.kernels.sparse import CSR
from penchant.permissions import PUBLIC, Access

if TYPE_CHECKING:
    import polars as pl

By: TypeAlias = Literal["random", "user", "time", "latest"]

_SHOWN_EVENTS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """A log of users' ratings of items, or of events such as plays. `len` counts distinct pairs."""

    users: Vocabulary
    items: Vocabulary
    events: Events
    report: Report = Report()  # noqa: RUF009 (immutable)
    time_problem: str | None = None
    """Why the data's time column gave no times. It is an error only where order matters."""
    kind_given: bool = False
    """Whether the caller said the kind. If not, a named solver overrules it."""
    by: By | None = None
    """How `split` cut this training part from its test part, if it did."""
    _access: Access = PUBLIC
    """Who may read the files that these came from."""
    titles: NDArray[np.object_] | None = None
    """A string or None for each item, if the data had a column of titles."""
    counts_because: str | None = None
    """Why the data itself suggests counts, whatever kind was asked for."""
    outliers: Outliers | None = None
    """Values far off the scale of the others. They are an error only when fitted as ratings."""
    returns: Events | None = None
    """Negative counts that found no purchase to cancel here. They may find one in a model."""
    as_read: Events | None = None
    """The events before zeros and returns were taken out, in case they are wanted as ratings."""

    @classmethod
    def of(
        cls,
        users: Vocabulary,
        items: Vocabulary,
        events: Events,
        notes: Iterable[Note] = (),
        time_problem: str | None = None,
    ) -> Self:
        """Newly read events, with a report that starts with their size."""
        ratings, notes = cls(users, items, events, time_problem=time_problem), list(notes)
        if merged := merged_note(events, time_problem):
            notes.append(merged)
        return replace(ratings, report=Report([ratings.summary(), *notes]))

    def __len__(self) -> int:
        return self.events.pair_count

    def __repr__(self) -> str:
        return f"<Ratings: {self.summary()}>"

    @property
    def kind(self) -> Kind:
        """Whether the values are "ratings" or "counts"."""
        return self.events.kind

    @property
    def pairs(self) -> CSR:
        """The matrix of merged pairs, with a row for each user and a column for each item."""
        return self.events.pairs

    def summary(self) -> Size:
        """Such as "9 ratings from 4 users on 5 items"."""
        return Size(self.kind, len(self), len(self.users), len(self.items))

    def check_fittable(self, bounds: Bounds) -> None:
        """Refuse data with no events, and ratings far off their scale and not within `bounds`."""
        if not len(self.events):
            raise InputError("The data has no events: every count or weight is 0, or returned.")
        if self.outliers and self.kind == "ratings":
            self.outliers.check(bounds)

    def required_times(self) -> Offsets:
        """The time of each event, for a job that cannot do without them."""
        if self.events.times is None:
            raise InputError(
                self.time_problem or "The data has no time column. Name one with time= (--time)."
            )
        return self.events.times

    def where(self, keep: Mask) -> Self:
        """The events marked in `keep`, with only the users and items that occur in them."""
        events = self.events.where(keep)
        used = events.cells.counts > 0, events.cells.column_counts() > 0
        users, items = (np.where(side, np.cumsum(side) - 1, -1).astype(np.int32) for side in used)
        shape = int(used[0].sum()), int(used[1].sum())
        return replace(
            self,
            users=self.users.take(np.flatnonzero(used[0])),
            items=self.items.take(np.flatnonzero(used[1])),
            events=events.renumbered(users, items, shape),
            report=Report(),
            titles=None if self.titles is None else self.titles[used[1]],
            returns=None,
            as_read=None,
        )

    def to_frame(self, *, events: bool = False) -> "pl.DataFrame":
        """A Polars frame of user, item, rating and, where there is one, time.

        It has a row for each pair, with the time of its last event. With `events=True` it has a
        row for each event, and any event type and weight too. Dates and timestamps are in UTC.
        """
        import polars as pl

        log, cells = (
            (self.events, self.events.cells) if events else (self.events.latest(), self.pairs)
        )
        columns: dict[str, Any] = {
            "user": self.users.series(cells.row_indices()),
            "item": self.items.series(cells.indices),
            "rating": cells.data.copy(),
        }
        if log.times is not None and log.time_kind == "date":
            columns["time"] = log.times.astype("datetime64[us]")
        elif log.times is not None:
            columns["time"] = log.times / TICKS if np.any(log.times % TICKS) else log.times // TICKS
        if events and log.types is not None:
            columns["event"] = pl.Series(log.type_names).gather(log.types)
        if events and log.weights is not None:
            columns["weight"] = log.weights.copy()
        return pl.DataFrame(columns)

    def _repr_html_(self) -> str:
        first = self.where(np.arange(len(self.events)) < _SHOWN_EVENTS).to_frame(events=True)
        return html_table(first.rows(), first.columns, self.report or [str(self.summary())])


def merged_note(events: Events, time_problem: str | None) -> Merged | None:
    """The note on repeated pairs, or an error if they need times that were unreadable."""
    if (superseded := events.superseded) is None:
        return None
    rule = "the last one won" if events.times is None else "the latest by time won"
    if events.kind == "counts":
        rule = "counts were summed"
    elif time_problem and np.diff(events.cells.data)[superseded[:-1]].any():
        raise InputError(f"Some pairs repeat, and the latest must win. {time_problem}")
    return Merged(len(events) - events.pair_count, rule)
