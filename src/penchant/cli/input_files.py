"""The options that say how to read a file, and the reading of each kind of file with them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from cyclopts import App, Parameter

from penchant.cli.terminal import note
from penchant.errors import InputError, SettingError

if TYPE_CHECKING:
    from penchant import Model
    from penchant.data.events import Kind
    from penchant.data.ratings import Ratings

Result = TypeVar("Result")
Column = Annotated[str | None, Parameter(metavar="COLUMN")]
File = Annotated[str | None, Parameter(metavar="FILE")]
Id = Annotated[str | None, Parameter(metavar="ID", allow_leading_hyphen=True)]
Ids = Annotated[tuple[str, ...], Parameter(metavar="ID", consume_multiple=False)]
Cluster = Annotated[str | None, Parameter(metavar="ADDRESS")]
Length = Annotated[int, Parameter(name="-n", show_default=True)]

_GROUP = "Reading files"


@Parameter(name="*", group=_GROUP)
@dataclass(frozen=True, kw_only=True)
class Format:
    """How a file is written. Whatever is left out is worked out from the file."""

    encoding: str | None = None
    """Of a text file, if it is not UTF-8."""
    separator: str | None = None
    """One character, "::", "tab" or "space"."""
    decimal: Annotated[str | None, Parameter(metavar="MARK")] = None
    """The decimal mark: "." or ","."""
    skip: int | None = None
    """The number of lines above the table."""
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the first row names the columns."""
    sheet: str | None = None
    """A workbook's sheet, by name or by number from 1."""
    query: Annotated[str | None, Parameter(metavar="SQL", allow_leading_hyphen=True)] = None
    """The SELECT to run, if the file is a SQLite or DuckDB database or a PostgreSQL URI."""
    blank: Annotated[tuple[str, ...], Parameter(metavar="VALUE")] = ()
    """A number or word that stands for no value. May be repeated."""

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as the library's readers name them."""
        given = {}
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if value == field.default or name == "for_file":
                continue
            keyword = name.removeprefix("no_").removesuffix("_column")
            if keyword in given:
                raise SettingError(f"Give one option for the {keyword} column, not two.")
            given[keyword] = False if name.startswith("no_") else value
        return given


@Parameter(name="*", group=_GROUP)
@dataclass(frozen=True, kw_only=True)
class Reading(Format):
    """`Format`, and the columns to take. They describe the command's main file."""

    user_column: Column = None
    """The column of users, by name or by number from 1."""
    item_column: Column = None
    """The column of items."""
    rating_column: Annotated[Column, Parameter(alias="--rating")] = None
    """The column of ratings or counts."""
    time_column: Annotated[Column, Parameter(alias="--time")] = None
    """The column of times, or of each user's order."""
    event_column: Annotated[Column, Parameter(alias="--event")] = None
    """The column of event types, such as view and purchase."""
    weight_column: Annotated[Column, Parameter(alias="--weight")] = None
    """The column of weights."""
    no_rating: bool = False
    """Take no values: every row counts once."""
    no_time: bool = False
    """Take no times."""
    no_event: bool = False
    """Take no event types."""
    no_weight: bool = False
    """Take no weights."""
    day_first: Annotated[bool | None, Parameter(negative="--no-day-first")] = None
    """Whether 01/02/2025 is in February."""
    for_file: Annotated[
        tuple[tuple[str, str], ...], Parameter(name="--for", metavar="FILE NAME=VALUE")
    ] = ()
    """One of these options for another of the command's files: --for films.csv skip=2."""


@Parameter(name="*", group=_GROUP)
@dataclass(frozen=True, kw_only=True)
class RatingsReading(Reading):
    """For commands that name no user or item, where --user and --item are free to mean columns."""

    user_column: Annotated[Column, Parameter(alias="--user")] = None
    item_column: Annotated[Column, Parameter(alias="--item")] = None
    kind: Literal["ratings", "counts"] | None = None
    """What the values are."""
    layout: Literal["long", "wide"] | None = None
    """A row for each observation, or a row for each user."""


class Files:
    """The files of one command. The first that was given is its main file."""

    def __init__(self, options: Reading, *paths: str | None) -> None:
        self.paths = [path for path in paths if path is not None]
        self._options = options
        if self.paths.count("-") > 1:
            raise SettingError("Only one of the files can be standard input (-).")
        if options.keywords() and not self.paths:
            raise SettingError("An option says how to read a file, and this command names none.")
        for path, _ in options.for_file:
            if path not in self.paths:
                raise SettingError(f"--for {path} names none of the files that this command reads.")

    def ratings(self, path: str, kind: "Kind | None" = None) -> "Ratings":
        """Read ratings, as `kind` unless the options name one. They share the main file's form."""
        from penchant import read

        return reported(path, self._call(read, path, self._given(path, True), kind=kind))

    def ratings_for(self, model: "Model", path: str) -> "Ratings":
        """Read more values of the kind that a model holds."""
        if self._given(path).get("kind", model.kind) != model.kind:
            raise SettingError(f"The model holds {model.kind}. Leave --kind out.")
        return replace(self.ratings(path, model.kind), kind_given="kind" in self._given(path))

    def source(self, path: str) -> Any:
        """Ratings for a cluster's workers to read."""
        from penchant.cluster import Source

        return self._call(Source, path, self._given(path, True))

    def attributes(
        self, path: str | None, side: Literal["user", "item"], model: "Model | None" = None
    ) -> Any:
        """Read a table of attributes, if one was named, for a new model or to update `model`."""
        from penchant.io.attributes import read_attributes
        from penchant.model.attributes import state_of

        like = model and state_of(model).features[side == "item"]
        return path and reported(path, self._keyed(read_attributes, path, side, like=like))

    def ids(self, path: str | None, side: Literal["user", "item"], named: tuple[str, ...]) -> Any:
        """The ids in a file together with those named on the command line; None for neither."""
        from penchant.io.id_lists import read_ids

        if path is None:
            return list(named) or None
        listed = self._keyed(read_ids, path, side)
        return [*named, *listed] if named else listed

    def pairs(self, path: str, timed: bool = False) -> Any:
        """Read pairs of a user and an item, with their times if those matter."""
        from penchant.io.id_lists import read_pairs

        return reported(
            path, self._call(read_pairs, path, self._given(path), time=None if timed else False)
        )

    def lists(self, path: str) -> Any:
        """Read another tool's lists."""
        from penchant.io.ranked_lists import read_lists

        return reported(path, self._call(read_lists, path, self._given(path)))

    def history(self, path: str, model: "Model", scale: tuple[float, float] | None) -> Any:
        """Match one person's file against a model's items."""
        from penchant.io.history import read_history

        given = self._given(path)
        return reported(
            path, self._call(model.read_history, path, given, read_history, scale=scale)
        )

    def _keyed(self, reader: Callable[..., Result], path: str, side: str, **fixed: Any) -> Result:
        """Call a reader of one side's ids, which takes that side's column as `column`."""
        options = self._own(path) if self._is_read_twice(path) else self._given(path)
        given = {"column" if name == side else name: value for name, value in options.items()}
        return self._call(reader, path, given, side=side, **fixed)

    def _given(self, path: str, like_main: bool = False) -> dict[str, Any]:
        """A file's options: its own from --for, over the main file's if it is that or like it."""
        shared = self._options.keywords() if like_main or path == self.paths[0] else {}
        if "query" in shared and path != self.paths[0]:
            from penchant.io.databases import is_database

            shared = {
                name: it for name, it in shared.items() if name != "query" or is_database(path)
            }
        return shared if self._is_read_twice(path) else shared | self._own(path)

    def _own(self, path: str) -> dict[str, Any]:
        own = [f"--{option.lstrip('-')}" for to, option in self._options.for_file if to == path]
        return _parsed(own).keywords() if own else {}

    def _is_read_twice(self, path: str) -> bool:
        """Whether the main file, such as a database, also holds a table that --for describes."""
        return path == self.paths[0] and path in self.paths[1:] and bool(self._own(path))

    def _call(
        self,
        reader: Callable[..., Result],
        path: str,
        given: dict[str, Any],
        forwards_to: Callable[..., Any] | None = None,
        **fixed: Any,
    ) -> Result:
        """Call a reader, and refuse options that it, or the one it forwards them to, lacks."""
        from penchant.io.options import FileOptions

        taken = set(inspect.signature(forwards_to or reader).parameters)
        taken |= FileOptions.__annotations__.keys() if "options" in taken else set()
        for name in given.keys() - taken:
            raise SettingError(f"The {name} option does not apply to {path}. Leave it out.")
        try:
            return reader(path, **fixed | given)
        except InputError as error:
            if path != self.paths[0] and "(--" in str(error):
                error.add_note(f"For this file, write an option as: --for {path} NAME=VALUE")
            raise


def _parsed(tokens: list[str]) -> RatingsReading:
    def options(*, given: RatingsReading = RatingsReading()) -> RatingsReading:
        return given

    parser = App(default_command=options, help_flags=(), version_flags=())
    return options(**parser.parse_args(tokens, print_error=False, exit_on_error=False)[1].kwargs)


def reported(path: str, result: Result) -> Result:
    """Print what was read from a path, and pass it on."""
    first, *rest = result.report  # type: ignore[attr-defined]
    note(f"{'Standard input' if path == '-' else path}: {first}", *(f"  {line}" for line in rest))
    return result
