"""Which columns hold the user, the item, the value and the time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from penchant.data.events import Kind
from penchant.errors import InputError
from penchant.io.names import Role, best_named, is_unnamed, role_of, simplified
from penchant.io.options import Column


@dataclass(frozen=True)
class ColumnOptions:
    """The columns that the user named. False means that there is none."""

    user: Column | None = None
    item: Column | None = None
    rating: Column | Literal[False] | None = None
    time: Column | Literal[False] | None = None

    def names(self) -> tuple[str, ...]:
        """Those given by name."""
        given = (self.user, self.item, self.rating, self.time)
        return tuple(name for name in given if isinstance(name, str) and not name.isdigit())


@dataclass(frozen=True)
class Columns:
    """Positions in a table, counted from 0."""

    user: int
    item: int
    value: int | None
    time: int | None
    counts: bool
    """Whether the columns alone say that the values are counts."""


def choose_columns(
    names: Sequence[str],
    wanted: ColumnOptions,
    kind: Kind | None = None,
    *,
    text: Collection[int] = (),
    dated: Collection[int] = (),
    source: str = "the table",
) -> Columns:
    """Choose by the names given, then by the usual names, then by position.

    `text` has the positions of columns that do not hold numbers, and `dated` of those with times.
    """
    choice = ColumnPicker(names, source)
    user, item = choice.given("user", wanted.user), choice.given("item", wanted.item)
    value, time = choice.given("rating", wanted.rating), choice.given("time", wanted.time)
    if wanted.user is None:
        user = choice.named("user", "user")
    if wanted.item is None:
        item = choice.named("item", "item")
    if wanted.rating is None:
        value = choice.value(kind)
    if wanted.time is None:
        time = next(iter(choice.candidates("time")), None)
    titles = [at for at in choice.candidates("title") if simplified(names[at]) != "name"]
    if item is None and titles:
        item = choice.named("item", "title")

    anonymous = user is None and item is None and value is None
    free = choice.free()
    slots = [user, item, value]
    order = sorted([*free, *(at for at in slots if at is not None)])
    in_order = all(at is None or order.index(at) == slot for slot, at in enumerate(slots))
    missing = [role for role, at in (("user", user), ("item", item)) if at is None]
    if missing and (len(free) < len(missing) or (len(free) > len(missing) and not in_order)):
        raise InputError(
            f"{source}: no column identifies {'a user' if user is None else 'an item'} among "
            f"{choice.listed(range(len(names)))}. Name it with {missing[0]}= (--{missing[0]}). "
            "One person's ratings go in as a history (--history)."
        )
    user = free.pop(0) if user is None else user
    item = free.pop(0) if item is None else item
    if value is None and wanted.rating is None:
        value = choice.unnamed_value(free, anonymous, text, dated)
    if time is None and wanted.time is None:
        time = next((at for at in free if at in dated and at != value), None)
    return Columns(user, item, value, time, value is None or role_of(names[value]) == "count")


class ColumnPicker:
    """Assigns the columns of a table to roles, each at most once."""

    def __init__(self, names: Sequence[str], source: str) -> None:
        self._names, self._source = [name.strip() for name in names], source
        self._taken: set[int] = set()

    def given(self, option: str, column: Column | Literal[False] | None) -> int | None:
        """The column that an option names: exactly, else loosely, else by its number."""
        if column is None or column is False:
            return None
        wanted, places = str(column).strip(), range(len(self._names))
        found = (
            [at for at in places if self._names[at] == wanted]
            or [at for at in places if simplified(self._names[at]) == simplified(wanted) != ""]
            or [at for at in places if str(at + 1) == wanted]
        )
        if not found:
            raise InputError(
                f"{self._source} has no column {column!r} for {option}= (--{option}). Give one of "
                f"{self.listed(places)}, or a number from 1 to {len(places)}."
            )
        if found[0] in self._taken:
            raise InputError(f"{self._source}: the column {column!r} is named for two roles.")
        return self._only(option, found)

    def candidates(self, role: Role) -> list[int]:
        """The columns still free that have the best name for a role."""
        return best_named(
            ["" if at in self._taken else name for at, name in enumerate(self._names)], role
        )

    def named(self, option: str, role: Role) -> int | None:
        """The column with a usual name for a role."""
        return self._only(option, self.candidates(role))

    def value(self, kind: Kind | None) -> int | None:
        """The column named like a rating or a count."""
        ratings, counts = self.candidates("rating"), self.candidates("count")
        preferred = {"ratings": ratings, "counts": counts, None: []}[kind]
        return self._only("rating", preferred or sorted(ratings + counts))

    def free(self) -> list[int]:
        """The unassigned columns with no usual name, except a leading index."""
        has_index = len(self._names) > 2 and is_unnamed(self._names[0]) and any(self._names)
        return [
            at
            for at, name in enumerate(self._names)
            if at not in self._taken
            and role_of(name) in (None, "title")
            and not (at == 0 and has_index)
        ]

    def unnamed_value(
        self, free: list[int], anonymous: bool, text: Collection[int], dated: Collection[int]
    ) -> int | None:
        """The value among columns with no usual name: the third, or else the only numeric one."""
        numeric = [at for at in free if at not in text and at not in dated]
        if free and free[0] in dated and free[0] not in text and not numeric:
            raise InputError(
                f"{self._source}: column {self.listed(free[:1])} could hold values or times. Name "
                "it with rating= (--rating) or time= (--time)."
            )
        if anonymous and free and free[0] not in dated and (free[0] not in text or not numeric):
            return free[0]
        return self._only("rating", numeric)

    def listed(self, columns: Sequence[int]) -> str:
        """Columns, as a message names them."""
        shown = [
            repr(self._names[at][:40]) if self._names[at] else str(at + 1) for at in columns[:12]
        ]
        return ", ".join(shown) + (", ..." if len(columns) > 12 else "")

    def _only(self, option: str, found: list[int]) -> int | None:
        if len(found) > 1:
            raise InputError(
                f"{self._source}: any of the columns {self.listed(found)} could hold the {option}. "
                f"Choose one with {option}= (--{option})."
            )
        self._taken.update(found)
        return found[0] if found else None
