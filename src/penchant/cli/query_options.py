"""The groups of options that the commands which query a model share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from cyclopts import Parameter

from penchant.cli.input_files import File, Files, Ids, reported
from penchant.errors import SettingError
from penchant.io.rules import read_where

if TYPE_CHECKING:
    from penchant import Model

Repeats = Literal["false", "true", "only"]


@Parameter(name="*", group="Filters")
@dataclass(frozen=True, kw_only=True)
class Filters:
    """Which items a list may hold."""

    only: File = None
    """A file of the items to choose from."""
    exclude: File = None
    """A file of items to leave out."""
    only_item: Ids = ()
    """An id or title to choose from. May be repeated."""
    exclude_item: Ids = ()
    """An id or title to leave out. May be repeated."""
    where: Annotated[tuple[str, ...], Parameter(metavar="NAME=VALUE")] = ()
    """Keep items by an attribute: genres=Comedy, price=5..20. Repeat a name for any of several."""

    def keywords(self, files: Files) -> dict[str, Any]:
        """The filters as the library takes them."""
        return {
            "only": files.ids(self.only, "item", self.only_item),
            "exclude": files.ids(self.exclude, "item", self.exclude_item),
            "where": read_where(self.where) or None,
        }


@Parameter(name="*", group="History")
@dataclass(frozen=True, kw_only=True)
class Visitor:
    """One person's history: a visitor's, or more of that of --user."""

    history: File = None
    """One person's ratings or events, by id or title: a visitor's, or more of those of --user."""
    history_item: Annotated[Ids, Parameter(metavar="ID[=VALUE]")] = ()
    """An id or title in a session or basket, oldest first, perhaps with a rating or an event type:
    Alien=5, 248=view. May be repeated."""
    history_scale: Annotated[tuple[float, float] | None, Parameter(metavar="LOW HIGH")] = None
    """The scale of the history's ratings, if it is not the model's."""

    def is_given(self) -> bool:
        """Whether there is a history."""
        if self.history and self.history_item:
            raise SettingError("--history does not go with --history-item. Give one of them.")
        if self.history_scale and not (self.history or self.history_item):
            raise SettingError("--history-scale needs --history.")
        return bool(self.history or self.history_item)

    def read(self, files: Files, model: "Model") -> Any:
        """The history as the library takes it, or None."""
        if self.history:
            return files.history(self.history, model, self.history_scale)
        events = [
            tuple(text.rsplit("=", 1)) if "=" in text and not model.knows_items([text])[0] else text
            for text in self.history_item
        ]
        if self.history_scale:
            return reported("--history-item", model.read_history(events, scale=self.history_scale))
        return events or None


def repeats_of(option: Repeats) -> bool | Literal["only"]:
    """--repeats as the library takes it."""
    return "only" if option == "only" else option == "true"


def with_repeats_value(arguments: Sequence[str]) -> list[str]:
    """The arguments with a value for a bare --repeats, which would take a file's name for one."""
    return [
        "--repeats=true" if token == "--repeats" and following not in get_args(Repeats) else token
        for token, following in zip_longest(arguments, arguments[1:])
    ]
