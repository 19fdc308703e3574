"""The last step for every source: from columns of indices and values to `Ratings`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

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
    events = Events.from_columns(
        columns.pop("users"),
        columns.pop("items"),
        columns.pop("values"),
        (len(rows.users), len(rows.items)),
        kind,
        valued=rows.counts_because != NO_VALUES,
        time_kind=rows.time_kind,
        type_names=rows.type_names,
        **columns,
    )
    notes = list(rows.notes)
    if events.weights is not None and not events.weights.all():
        notes.append(Skipped(int(np.count_nonzero(events.weights == 0)), "with a weight of 0"))
        events = events.where(events.weights > 0)
    ratings = Ratings(
        rows.users,
        rows.items,
        events,
        time_problem=rows.time_problem,
        titles=rows.titles,
        outliers=outliers,
    )
    return _settled(ratings, events, notes, chosen, rows.source)


def as_kind(ratings: Ratings, kind: Kind) -> Ratings:
    """The same data, as if it had been read with this kind."""
    if kind == ratings.kind:
        return ratings
    notes = ratings.report.notes[1:]
    end = next((at for at, note in enumerate(notes) if isinstance(note, KindChosen)), len(notes))
    events = replace(ratings.events if ratings.as_read is None else ratings.as_read, kind=kind)
    chosen = KindChosen(kind, "as asked", ratings.counts_because)
    return _settled(ratings, events, list(notes[:end]), chosen, "The data")


def _settled(
    ratings: Ratings, read: Events, notes: list[Note], chosen: KindChosen, source: str
) -> Ratings:
    """Apply what depends on the kind: among counts, a zero is no event and a return cancels one."""
    events, returns, notes = read, None, [*notes, chosen]
    if read.kind == "ratings" and not read.valued:
        raise InputError(
            f"{source} has no value column, so there are no values to predict or to rate by. Name "
            "one with rating= (--rating), or fit these events as counts, with no solver named."
        )
    if read.kind == "counts" and (low := read.cells.data.min(initial=1)) <= 0:
        values = read.cells.data
        notes.append(Skipped(int(np.count_nonzero(values == 0)), "with a count of 0"))
        if low == 0:
            events = read.where(values > 0)
        elif chosen.counts_because in (BY_NAME, BY_TYPES) or has_purchase(read).mean() > 0.5:
            events, returns = cancel_returns(read)
            notes.append(Returned(int(np.count_nonzero(values < 0)), len(returns)))
        else:
            raise InputError(
                f"{source}: the values are taken as counts, {chosen.reason}, and {low:g} is "
                "negative. Remove such rows, or read the values with kind='ratings' "
                "(--kind ratings)."
            )
    report = Ratings.of(ratings.users, ratings.items, events, notes, ratings.time_problem).report
    return replace(
        ratings,
        events=events,
        report=report,
        counts_because=chosen.counts_because,
        returns=returns if returns else None,
        as_read=None if events is read else read,
    )
