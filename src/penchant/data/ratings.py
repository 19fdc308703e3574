"""The one type that every source of data becomes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

import numpy as np

from penchant import limits
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.kernels.arrays import Floats, Indices, Mask, Offsets
from penchant.kernels.sparse import Rows, group

if TYPE_CHECKING:
    import polars as pl

Kind: TypeAlias = Literal["ratings", "counts"]


class Report(tuple[str, ...]):
    """What a reader decided, in plain lines."""

    def __str__(self) -> str:
        return "\n".join(self)


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """Observations of users on items: at most one for each pair, and all finite."""

    users: Vocabulary
    items: Vocabulary
    by_user: Rows
    """A row for each user and a column for each item."""
    kind: Kind
    times: Offsets | None = None
    """The time of each cell of `by_user`: the number given, or microseconds since 1970."""
    report: Report = Report()  # noqa: RUF009 (immutable)
    time_problem: str | None = None
    """Why the data's time column gave no `times`. It is an error only where order matters."""
    kind_given: bool = False
    """Whether the caller said the kind. If not, a named solver overrules it."""

    @classmethod
    def from_cells(
        cls,
        users: Vocabulary,
        items: Vocabulary,
        rows: Indices,
        columns: Indices,
        values: Floats,
        kind: Kind,
        times: Offsets | None = None,
        *,
        notes: Iterable[str] = (),
        time_problem: str | None = None,
    ) -> Self:
        """Sort finite values at indices in range, and settle pairs that occur more than once.

        Counts are summed. Of ratings the latest wins: by time, or else by position.
        """
        limits.check_limit("The number of rows", len(values), limits.ROWS)
        moved = values if times is None else np.arange(len(values), dtype=np.int32).view(np.float32)
        by_item = Rows(*group(columns, len(items), rows, moved), len(users))
        del rows, columns, moved  # frees them before the second pass, if the caller kept none
        if times is None:
            del values
            cells = by_item.transposed()
        else:
            cells = by_item.transposed()
            order = cells.values.view(np.int32)
            cells, times = cells.with_values(values[order]), times[order]
        del by_item
        ratings = cls(users, items, cells, kind, times, Report(notes), time_problem)._settled()
        return replace(ratings, report=Report([ratings.summary(), *ratings.report]))

    def __len__(self) -> int:
        return len(self.by_user.columns)

    def __repr__(self) -> str:
        return f"<Ratings: {self.summary()}>"

    def summary(self) -> str:
        """Such as "9 ratings from 4 users on 5 items"."""
        users, items = counted(len(self.users), "user"), counted(len(self.items), "item")
        return f"{counted(len(self), self.kind[:-1])} from {users} on {items}"

    def ordered_times(self) -> Offsets:
        """The times, for a job that cannot do without them."""
        if self.times is None:
            raise InputError(
                self.time_problem or "The data has no time column. Name one with time= (--time)."
            )
        return self.times

    def where(self, keep: Mask) -> Self:
        """The cells marked in `keep`, with only the users and items that occur in them."""
        cells = self.by_user.where(keep)
        users, used = np.flatnonzero(cells.counts), cells.column_counts() > 0
        renumbered = np.cumsum(used, dtype=np.int32) - 1
        starts = np.append(cells.starts[users], len(cells.columns))
        return replace(
            self,
            users=self.users.take(users),
            items=self.items.take(np.flatnonzero(used)),
            by_user=Rows(starts, renumbered[cells.columns], cells.values, int(used.sum())),
            times=None if self.times is None else self.times[keep],
            report=Report(),
        )

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame of user, item, rating and, where there is one, time."""
        import polars as pl

        columns = {
            "user": self.users.series(self.by_user.row_of_cells()),
            "item": self.items.series(self.by_user.columns),
            "rating": self.by_user.values.copy(),
        }
        return pl.DataFrame(columns | ({} if self.times is None else {"time": self.times.copy()}))

    def _settled(self) -> Self:
        """Merge each run of cells for one pair into the first of them."""
        cells = self.by_user
        repeat = np.zeros(len(self) + 1, np.bool_)
        np.equal(cells.columns[1:], cells.columns[:-1], out=repeat[1:-1])
        repeat[cells.starts] = False
        if not repeat.any():
            return self
        involved = np.flatnonzero(repeat[:-1] | repeat[1:])
        firsts = np.flatnonzero(~repeat[involved])
        lasts = np.append(firsts[1:], len(involved)) - 1
        heads, values, times = involved[firsts], cells.values, self.times
        if times is not None:
            involved = involved[np.lexsort((times[involved], np.cumsum(~repeat[involved])))]
            times[heads] = times[involved[lasts]]
        if self.kind == "counts":
            sums = np.add.reduceat(values[involved], firsts, dtype=np.float64)
            if sums.max() > np.finfo(np.float32).max:
                raise InputError(f"Counts add up to {sums.max():g}, too large. Scale them down.")
            values[heads], rule = sums, "counts were summed"
        else:
            changed = repeat[involved[1:]] & (np.diff(values[involved]) != 0)
            if self.time_problem and changed.any():
                raise InputError(f"Some pairs repeat, and the latest must win. {self.time_problem}")
            values[heads] = values[involved[lasts]]
            rule = "the last one won" if times is None else "the latest by time won"
        keep = ~repeat[:-1]
        note = f"Merged {counted(len(involved) - len(heads), 'repeat')} of a pair: {rule}."
        return replace(
            self,
            by_user=cells.where(keep),
            times=None if times is None else times[keep],
            report=Report([*self.report, note]),
        )
