"""What a reader found and decided, kept as data and worded only when printed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from penchant.data.events import Kind
from penchant.data.html import html_table


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True)
class Size:
    """The numbers of distinct pairs, users and items."""

    kind: str
    pairs: int
    users: int
    items: int

    def __str__(self) -> str:
        users, items = counted(self.users, "user"), counted(self.items, "item")
        return f"{counted(self.pairs, self.kind[:-1])} from {users} on {items}"


@dataclass(frozen=True)
class ColumnsUsed:
    """Each role, such as "user", with the label of the column that fills it."""

    columns: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return f"Took {', '.join(f'the {role} from {label}' for role, label in self.columns)}."


@dataclass(frozen=True)
class Skipped:
    """Rows that were left out, and why."""

    rows: int
    reason: str
    noun: str = "row"

    def __str__(self) -> str:
        return f"Skipped {counted(self.rows, self.noun)} {self.reason}".rstrip() + "."


@dataclass(frozen=True)
class KindChosen:
    """Whether the values are ratings or counts, and why."""

    kind: Kind
    reason: str
    counts_because: str | None = None
    """Why the data itself suggests counts, whatever kind was asked for."""

    def __str__(self) -> str:
        return f"The values are {self.kind}, {self.reason}."


@dataclass(frozen=True)
class Merged:
    """How many events repeat a pair, and the rule that gives the pair its value."""

    repeats: int
    rule: str

    def __str__(self) -> str:
        return f"Merged {counted(self.repeats, 'repeat')} of a pair: {self.rule}."


@dataclass(frozen=True)
class Returned:
    """How many negative counts there were, and how many of them found too little to cancel."""

    rows: int
    unmatched: int

    def __str__(self) -> str:
        rest = f"; for {self.unmatched:,} the data has no earlier purchase" * (self.unmatched > 0)
        return f"Cancelled purchases with {counted(self.rows, 'return')}{rest}."


Note: TypeAlias = str | Size | ColumnsUsed | Skipped | KindChosen | Merged | Returned


class Report(Sequence[str]):
    """A sequence of printable lines. `notes` has the same findings as data."""

    def __init__(self, notes: Iterable[Note] = ()) -> None:
        self.notes = tuple(note for note in notes if not isinstance(note, Skipped) or note.rows)

    def __len__(self) -> int:
        return len(self.notes)

    def __getitem__(self, index: Any) -> Any:
        return Report(self.notes[index]) if isinstance(index, slice) else str(self.notes[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Report | tuple) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return "\n".join(self)

    def _repr_html_(self) -> str:
        return html_table([line] for line in self)
