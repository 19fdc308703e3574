"""The last step for every source: from columns of indices and values to `Ratings`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from penchant.data.events import Events, Kind, TimeKind
from penchant.data.ratings import Ratings
from penchant.data.report import KindChosen, Note, Returned, Skipped
from penchant.data.returns import cancel_returns, has_purchase
from penchant.data.scale import find_outliers
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io.values import BY_NAME, BY_TYPES, NO_VALUES, infer_kind


@dataclass(frozen=True, eq=False)
class Observations:
    """The usable rows of a source, in its order."""

    source: str
    users: Vocabulary
    items: Vocabulary
    columns: dict[str, NDArray[Any]]
    """Aligned arrays: "users", "items", "values", and any of "times", "weights" and "types"."""
    place: Callable[[int], str]
    """Names a row's value in a message."""
    notes: Sequence[Note] = ()
    counts_because: str | None = None
    """The reason, if there is one, why the columns alone make the values counts."""
    named_rating: bool = False
    time_kind: TimeKind | None = None
    time_problem: str | None = None
    type_names: tuple[str, ...] = ()
    titles: NDArray[np.object_] | None = None
    missing_id: str | None = None
    """The error for the first row with no user or item. Only a log of events may skip such rows."""


def assemble(rows: Observations, kind: Kind | None) -> Ratings:
    """Decide the kind and sort the events. It empties `rows.columns`, to free each once sorted."""
    columns = rows.columns
    if rows.missing_id and not len(columns["values"]):
        raise InputError(rows.missing_id)
    columns["values"], kind, chosen = infer_kind(
        columns["values"], rows.source, kind, rows.counts_because, rows.named_rating
    )
    if rows.missing_id and kind == "ratings":
        raise InputError(rows.missing_id)
    outliers = find_outliers(columns["values"], rows.place)
    events, weightless = sorted_events(rows, kind, (len(rows.users), len(rows.items)))
    ratings = Ratings(
        rows.users,
        rows.items,
        events,
        time_problem=rows.time_problem,
        titles=rows.titles,
        outliers=outliers,
    )
    notes = [*rows.notes, weightless_note(weightless)]
    return _settled(ratings, events, notes, chosen, rows.source)


def sorted_events(rows: Observations, kind: Kind, shape: tuple[int, int]) -> tuple[Events, int]:
    """The events, and how many more had a weight of 0. It empties `rows.columns`."""
    columns = rows.columns
    events = Events.from_columns(
        columns.pop("users"),
        columns.pop("items"),
        columns.pop("values"),
        shape,
        kind,
        valued=rows.counts_because != NO_VALUES,
        time_kind=rows.time_kind,
        type_names=rows.type_names,
        **columns,
    )
    if events.weights is None or events.weights.all():
        return events, 0
    return events.where(events.weights > 0), int(np.count_nonzero(events.weights == 0))


def weightless_note(count: int) -> Skipped:
    """The report's note on rows with a weight of 0."""
    return Skipped(count, "with a weight of 0")


class Tally(NamedTuple):
    """The zeros and the negative numbers among counts. A cluster pools those of its shards."""

    zeros: int = 0
    negatives: int = 0
    with_purchase: int = 0
    """The negative counts whose pair also has a positive one."""
    unmatched: int = 0
    """The returns that found too little to cancel, once `applied` has tried."""
    lowest: float = 1.0

    @classmethod
    def of(cls, read: Events) -> Self:
        """The tally of events as they were read. Ratings have none of these."""
        values = read.cells.data
        if read.kind == "ratings" or (low := float(values.min(initial=1))) > 0:
            return cls()
        purchases = has_purchase(read) if low < 0 else np.empty(0, np.bool_)
        return cls(int(np.count_nonzero(values == 0)), len(purchases), int(purchases.sum()), 0, low)

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        """The tally of all the parts together."""
        *counts, lowest = zip(*parts, strict=True)
        return cls._make([*map(sum, counts), min(lowest)])

    def check(self, chosen: KindChosen, source: str) -> None:
        """Refuse negative counts that do not look like returns."""
        named = chosen.counts_because in (BY_NAME, BY_TYPES)
        if self.negatives and not named and 2 * self.with_purchase <= self.negatives:
            raise InputError(
                f"{source}: the values are taken as counts, {chosen.reason}, and {self.lowest:g} "
                "is negative. Remove such rows, or read the values with kind='ratings' "
                "(--kind ratings)."
            )

    def applied(self, read: Events) -> tuple[Events, Events | None, Self]:
        """The events without zeros and returned purchases, any unmatched returns, and the tally."""
        if not self.negatives:
            return (read.where(read.cells.data > 0) if self.zeros else read), None, self
        events, returns = cancel_returns(read)
        return events, returns, self._replace(unmatched=len(returns))

    def notes(self) -> list[Note]:
        """The report's notes."""
        returned = [Returned(self.negatives, self.unmatched)] * (self.negatives > 0)
        return [Skipped(self.zeros, "with a count of 0"), *returned]


def as_kind(ratings: Ratings, kind: Kind) -> Ratings:
    """The same data, as if it had been read with this kind."""
    if kind == ratings.kind:
        return ratings
    notes = ratings.report.notes[1:]
    end = next((at for at, note in enumerate(notes) if isinstance(note, KindChosen)), len(notes))
    events = replace(ratings.events if ratings.as_read is None else ratings.as_read, kind=kind)
    chosen = KindChosen(kind, "as asked", ratings.counts_because)
    return _settled(ratings, events, list(notes[:end]), chosen, "The data")


def check_valued(kind: Kind, valued: bool, source: str) -> None:
    """Refuse to take events with no values as ratings."""
    if kind == "ratings" and not valued:
        raise InputError(
            f"{source} has no value column, so there are no values to predict or to rate by. Name "
            "one with rating= (--rating), or fit these events as counts, with no solver named."
        )


def _settled(
    ratings: Ratings, read: Events, notes: list[Note], chosen: KindChosen, source: str
) -> Ratings:
    """Apply what depends on the kind: among counts, a zero is no event and a return cancels one."""
    check_valued(read.kind, read.valued, source)
    (tally := Tally.of(read)).check(chosen, source)
    events, returns, tally = tally.applied(read)
    notes = [*notes, chosen, *tally.notes()]
    report = Ratings.of(ratings.users, ratings.items, events, notes, ratings.time_problem).report
    return replace(
        ratings,
        events=events,
        report=report,
        counts_because=chosen.counts_because,
        returns=returns if returns else None,
        as_read=None if events is read else read,
    )
