"""Which columns hold the user, the item, the value, the time, the event type and the weight.

A name that was given decides first, and then a usual name. Position decides only among two or three
columns, or three and a time. Anything else is an error that names the option to settle it.
"""

from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from typing import Literal

from penchant.data.events import Kind
from penchant.errors import InputError
from penchant.io import names as usual
from penchant.io.names import Role, best_named, is_unnamed, names_an_id, role_of, simplified
from penchant.io.options import Column
from penchant.io.values import BY_NAME, BY_TYPES, NO_VALUES


@dataclass(frozen=True)
class ColumnOptions:
    """The columns that the user named. False means that there is none."""

    user: Column | None = None
    item: Column | None = None
    rating: Column | Literal[False] | None = None
    time: Column | Literal[False] | None = None
    event: Column | Literal[False] | None = None
    weight: Column | Literal[False] | None = None

    def names(self) -> tuple[str, ...]:
        """Those given by name."""
        return tuple(name for name in astuple(self) if isinstance(name, str) and not name.isdigit())


@dataclass(frozen=True)
class Profile:
    """What the first rows show: the positions of the columns with each kind of content."""

    text: Collection[int] = ()
    """Mostly words, or empty."""
    times: Collection[int] = ()
    """Dates or timestamps."""
    categories: Collection[int] = ()
    """Few enough distinct values to be types of event."""
    feedback: Collection[int] = ()
    """Mostly words such as "view", "purchase" and "down"."""
    partition_keys: Collection[int] = ()


@dataclass(frozen=True)
class Columns:
    """Positions in a table, counted from 0."""

    user: int
    item: int
    value: int | None
    time: int | None
    event: int | None
    weight: int | None
    counts_because: str | None
    """The reason, if there is one, why the columns alone make the values counts."""
    title: int | None = None

    def roles(self) -> dict[str, int]:
        """The columns in use, by the report's word for each."""
        words = "user", "item", "value", "time", "event type", "weight", "title"
        columns = self.user, self.item, self.value, self.time, self.event, self.weight, self.title
        return {word: at for word, at in zip(words, columns, strict=True) if at is not None}


def choose_columns(
    names: Sequence[str], wanted: ColumnOptions, kind: Kind | None, profile: Profile, source: str
) -> Columns:
    """Assign a long table's columns to their roles."""
    picker = ColumnPicker(names, source)
    user, item, value, time, event, weight = (
        picker.given(option, column) for option, column in vars(wanted).items()
    )
    user = picker.named("user", "user") if user is None else user
    item = picker.named("item", "item") if item is None else item
    if item is None and _titles_are_items(picker, names):
        item = picker.named("item", "title")
    if wanted.rating is None:
        value = picker.value(kind)
    if wanted.time is None:
        time = _time_column(picker, names, profile)
    ignored = {*profile.partition_keys, *picker.index()} - {user, item, value}
    clock = {time} & {*profile.times, *best_named(list(names), "time")}
    is_small = len(names) - len(ignored | clock) <= 3
    if user is None or item is None:
        free = [at for at in picker.free() if at not in ignored]
        user, item = _by_position(picker, names, free, (user, item), is_small, wanted)
    if wanted.event is None:
        event = _event_column(picker, names, profile)
    if wanted.weight is None:
        weight = picker.named("weight", "weight")
        if weight is not None and usual.is_weight_or_count(names[weight]):
            if value is None and event is None and wanted.rating is None:
                value, weight = weight, None
            elif value is not None and role_of(names[value]) == "count" and picker.others():
                raise picker.error(
                    f"column {picker.listed([weight])} could weigh the rows or describe the item. "
                    "Say which with weight= (--weight) or weight=False (--no-weight)."
                )
    if value is None and event is None and wanted.rating is None:
        free = [at for at in picker.free() if at not in ignored]
        value = _unnamed_value(picker, names, free, profile, is_small, wanted)
    because: str | None
    if value is None or usual.names_a_count(names[value]):
        because = NO_VALUES if value is None else BY_NAME
    else:
        is_rating = wanted.rating is not None or role_of(names[value]) == "rating"
        is_rating &= simplified(names[value]) != "value"
        because = None if event is None or is_rating else BY_TYPES
    return Columns(user, item, value, time, event, weight, because)


def _titles_are_items(picker: "ColumnPicker", names: Sequence[str]) -> bool:
    """Whether there is a column of titles, and no column of ids that could be the items'."""
    titles = {simplified(names[at]) for at in picker.candidates("title")} - {"name"}
    ids = [at for at in picker.free() if names_an_id(names[at], strictly=True)]
    return bool(titles) and (
        not titles & {"title", "description"} or all(usual.names_a_record(names[at]) for at in ids)
    )


def _time_column(picker: "ColumnPicker", names: Sequence[str], profile: Profile) -> int | None:
    """A column named like a time, else one that holds times, else one named like an order."""
    named = sorted(picker.candidates("time"), key=lambda at: at not in profile.times)
    held = [at for at in picker.free() if at in profile.times and usual.may_be_time(names[at])]
    # Large numbers with no name may be ids in the first two columns, and values in the third.
    numbers = picker.free()[: max(0, 3 - len(picker.taken))]
    held = [
        at
        for at in held
        if at in profile.text or usual.names_a_date(names[at]) or at not in numbers
    ]
    return picker.take(named or held or picker.candidates("order"))


def _event_column(picker: "ColumnPicker", names: Sequence[str], profile: Profile) -> int | None:
    found = [at for at in picker.candidates("event") if at in profile.categories]
    # A bare "type" is as often the item's, so its cells must show that it is the event's.
    found = [at for at in found if at in profile.feedback or simplified(names[at]) != "type"]
    return picker.only("event", found)


def _by_position(
    picker: "ColumnPicker",
    names: Sequence[str],
    free: list[int],
    found: tuple[int | None, int | None],
    is_small: bool,
    wanted: ColumnOptions,
) -> tuple[int, int]:
    """The user and item columns, where a name did not tell both."""
    missing = [role for role, at in zip(("user", "item"), found, strict=True) if at is None]
    if found[0] is None and found[1] is not None:  # a title is the item's, and so is no user
        free = [at for at in free if role_of(names[at]) is None or simplified(names[at]) == "name"]
    if found[0] is not None:
        free = [at for at in free if not usual.names_a_record(names[at])]
        # in "user, event, rating" the events are the items
        free = sorted(free + [at for at in picker.candidates("event") if not free or at < free[0]])
    order = sorted([*free, *(at for at in found if at is not None)])
    in_order = all(at is None or order.index(at) == slot for slot, at in enumerate(found))
    ids = [at for at in free if names[at] and names_an_id(names[at])]
    if len(free) == len(missing):
        is_clear = is_small or in_order or ids == free
    else:
        is_clear = len(free) > len(missing) and in_order
        is_clear &= is_small or wanted != ColumnOptions() or ids == free[: len(missing)]
    if not is_clear:
        wide = ", or give layout='wide' (--layout wide) if each row is one user's" * (
            len(names) > 3
        )
        raise picker.error(
            f"no column identifies {'a user' if found[0] is None else 'an item'} among "
            f"{picker.listed(range(len(names)))}. Name the columns with user=, item= and rating= "
            f"(--user, --item, and --rating or --no-rating){wide}. One person's ratings go in as "
            "a history (--history)."
        )
    user, item = (free.pop(0) if at is None else at for at in found)
    picker.taken.update((user, item))
    return user, item


def _unnamed_value(
    picker: "ColumnPicker",
    names: Sequence[str],
    free: list[int],
    profile: Profile,
    is_small: bool,
    wanted: ColumnOptions,
) -> int | None:
    """The third of three columns, or None if no column could hold values."""
    free = [at for at in free if usual.may_be_value(names[at])]
    numbers = [at for at in free if at not in profile.text]
    words = [at for at in free if at in profile.feedback or usual.names_an_opinion(names[at])]
    words = [at for at in words if at in profile.categories and at not in numbers]
    if is_small and not numbers:
        words = [at for at in free if at in profile.categories]
    if words:
        raise picker.error(
            f"column {picker.listed(words[:1])} holds words that may tell likes from dislikes. If "
            "they are types of event, name it with event= (--event). If they stand for values, "
            "write them as numbers. To ignore them, give rating=False (--no-rating)."
        )
    if numbers and numbers[0] in profile.times:
        if wanted.time is False:
            return None
        raise picker.error(
            f"column {picker.listed(numbers[:1])} could hold values or times. Name it with "
            "rating= (--rating) or time= (--time)."
        )
    if numbers and not is_small:
        raise picker.error(
            f"no name tells whether {picker.listed(numbers)} holds ratings or counts. Name their "
            "column with rating= (--rating), or give rating=False (--no-rating) if each row is an "
            "event with no value."
        )
    return picker.take(numbers)


class ColumnPicker:
    """Assigns the columns of a table to roles, each at most once."""

    def __init__(self, names: Sequence[str], source: str) -> None:
        self._names, self._source = [name.strip() for name in names], source
        self.taken: set[int] = set()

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
        if found[0] in self.taken:
            raise self.error(f"the column {column!r} is named for two roles.")
        return self.only(option, found)

    def candidates(self, role: Role) -> list[int]:
        """The unassigned columns that have the best name for a role."""
        return best_named(
            ["" if at in self.taken else name for at, name in enumerate(self._names)], role
        )

    def named(self, option: str, role: Role) -> int | None:
        """The column with a usual name for a role."""
        return self.only(option, self.candidates(role))

    def value(self, kind: Kind | None) -> int | None:
        """The column named like a rating or a count."""
        ratings, counts = self.candidates("rating"), self.candidates("count")
        preferred = {"ratings": ratings, "counts": counts, None: []}[kind]
        found = preferred or sorted(ratings + counts)
        return self.only(
            "rating", [at for at in found if usual.is_strong(self._names[at])] or found
        )

    def index(self) -> list[int]:
        """The columns that hold a stored index."""
        names = self._names
        leading = [0] * (len(names) > 2 and is_unnamed(names[0]) and any(names))
        return leading + [at for at, name in enumerate(names) if at and usual.is_index(name)]

    def others(self) -> list[int]:
        """The unassigned columns, except an index."""
        return sorted(set(range(len(self._names))) - self.taken - set(self.index()))

    def free(self) -> list[int]:
        """The unassigned columns with no usual name, except an index."""
        return [at for at in self.others() if role_of(self._names[at]) in (None, "title")]

    def listed(self, columns: Sequence[int]) -> str:
        """Columns, as a message names them."""
        shown = [
            repr(self._names[at][:40]) if self._names[at] else str(at + 1) for at in columns[:12]
        ]
        return ", ".join(shown) + (", ..." if len(columns) > 12 else "")

    def only(self, option: str, found: list[int]) -> int | None:
        """Assign the one column found, if any. Several are an error."""
        if len(found) > 1:
            raise self.error(
                f"any of the columns {self.listed(found)} could hold the {option}. "
                f"Choose one with {option}= (--{option})."
            )
        return self.take(found)

    def take(self, found: list[int]) -> int | None:
        """Assign the first column found, if any."""
        self.taken.update(found[:1])
        return found[0] if found else None

    def error(self, problem: str) -> InputError:
        """An error about the table."""
        return InputError(f"{self._source}: {problem}")
