"""The commands that query a model: predict, recommend, score, similar and explain."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import penchant
from penchant.cli.input_files import Cluster, File, Files, HistoryReading, Id, Ids, Length, Reading
from penchant.cli.results import Output
from penchant.cli.terminal import note
from penchant.errors import SettingError
from penchant.io.rules import read_numbers, read_where

if TYPE_CHECKING:
    from penchant import Model

# A list, so that the option also stands alone.
Repeats = Annotated[
    list[Literal["false", "true", "only"]] | None, Parameter(consume_multiple=(0, 1))
]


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


def predict(
    model: str,
    pairs: str | None = None,
    /,
    *,
    user: Id = None,
    item: Ids = (),
    history: File = None,
    interval: Annotated[float | None, Parameter(metavar="LEVEL")] = None,
    probabilities: bool = False,
    at: Annotated[str | None, Parameter(metavar="TIME")] = None,
    output: Output = Output(),
    reading: HistoryReading = HistoryReading(),
) -> None:
    """Predict ratings.

    Args:
        model: A model file.
        pairs: A table of users and items; with --user or --history, a list of items.
        user: Predict for this user alone.
        item: An item's id or title, in place of a file. May be repeated.
        history: One person's ratings: a visitor's, or more of those of --user.
        interval: Add the low and high between which this share of ratings fall, such as 0.9.
        probabilities: Add the chance of each value of the scale, as the columns p_1, p_2 and so on.
        at: A date or a number to predict for. By default, each row's time in the table, or now.
    """
    from penchant.cli import frames

    asked = _pairs(model, pairs, user, item, history, output, reading, timed=at is None)
    output.write(frames.predictions(*asked[:4], at or asked[4], interval, probabilities))


def score(
    model: str,
    pairs: str | None = None,
    /,
    *,
    user: Id = None,
    item: Ids = (),
    history: File = None,
    output: Output = Output(),
    reading: HistoryReading = HistoryReading(),
) -> None:
    """Give the score that lists give each pair, whether seen or not.

    Args:
        model: A model file.
        pairs: A table of users and items; with --user or --history, a list of items.
        user: Score for this user alone.
        item: An item's id or title, in place of a file. May be repeated.
        history: One person's items or ratings: a visitor's, or more of those of --user.
    """
    from penchant.cli import frames

    output.write(frames.scores(*_pairs(model, pairs, user, item, history, output, reading)[:4]))


def _pairs(
    model: str,
    pairs: str | None,
    user: str | None,
    item: tuple[str, ...],
    history: str | None,
    output: Output,
    reading: Reading,
    timed: bool = False,
) -> tuple["Model", Any, Any, Any, Any]:
    """The model, and the users, the items, the history and the times to ask it about."""
    from penchant.model.attributes import state_of

    one_person = user is not None or history is not None
    if not (pairs or item) or (item and not one_person) or (item and pairs):
        raise SettingError(
            "Give a file of pairs, or one person (--user, --history) with either --item or a file "
            "of items. The columns of a file are named by --user-column and --item-column."
        )
    files = Files(reading, pairs, history)
    output = output.checked(model, *files.paths)
    fitted = penchant.load(model)
    if pairs and not one_person:
        rating = state_of(fitted).ranker.rating_model
        read = files.pairs(pairs, timed and rating is not None and rating.drift is not None)
        users, items, times = read.users, read.items, read.times
    else:
        users, items, times = user, files.ids(pairs, "item", _items(fitted, item)), None
    return fitted, users, items, files.history(history, fitted), times


def recommend(
    model: str,
    /,
    *,
    user: Ids = (),
    users: File = None,
    everyone: Annotated[bool, Parameter(name="--all")] = False,
    history: File = None,
    history_item: Ids = (),
    n: Length = 10,
    repeats: Repeats = None,
    filters: Filters = Filters(),
    boost: Annotated[tuple[str, ...], Parameter(metavar="ITEM=FACTOR")] = (),
    cap: Annotated[tuple[str, ...], Parameter(metavar="NAME=COUNT")] = (),
    diversity: float | None = None,
    cluster: Cluster = None,
    data: File = None,
    output: Output = Output(),
    reading: HistoryReading = HistoryReading(),
) -> None:
    """List the best items for someone, or for everyone.

    With no user and no history, it lists what is popular now.

    Args:
        model: A model file.
        user: A user. May be repeated.
        users: A file of users.
        everyone: Every user in the model.
        history: One person's ratings, by id or title: a visitor's, or more of those of --user.
        history_item: An id or title in a session or basket, oldest first. May be repeated.
        n: The length of each list.
        repeats: Let the user's own items compete; "only" lists just those, to buy again.
        boost: Multiply the odds of an item, by id or title. May be repeated.
        cap: At most so many items for each value of an attribute: brand=2. May be repeated.
        diversity: From 0 to 1: trade score for variety.
        cluster: With --all, a Dask scheduler whose workers write Parquet parts to -o FOLDER.
        data: On a cluster, the ratings of a model that was fitted with --no-histories.
    """
    from penchant.cli import frames

    visitor = _has_history(history, history_item)
    if everyone and (user or users or visitor):
        raise SettingError("--all does not go with --user, --users or --history. Give one of them.")
    if visitor and (users or len(user) > 1):
        raise SettingError("A history is one person's. Give at most one --user with it.")
    if (cluster or data) and not (cluster and everyone and output.path and not output.json):
        raise SettingError("A cluster writes Parquet parts. Give --cluster, --all and -o FOLDER.")
    files = Files(reading, data, history, users, filters.only, filters.exclude)
    if not cluster:
        output = output.checked(model, *files.paths)
    fitted = penchant.load(model)
    rules = filters.keywords(files)
    rules |= {"boost": read_numbers("boost", boost), "cap": read_numbers("cap", cap)}
    rules |= {"diversity": diversity, "repeats": repeats_of(repeats)}
    if cluster and output.path:
        from penchant.cluster import recommend_all

        source = data and files.source(data)
        parts = recommend_all(fitted, output.path, n, client=cluster, data=source, **rules)
        note(f"Wrote the lists to {output.path}. Parts: {len(parts):,}.")
    elif everyone or users or (user and not visitor):
        output.write(frames.lists(fitted, n, files.ids(users, "user", user), rules))
    else:
        seen = list(history_item) or files.history(history, fitted)
        best = fitted.recommend(user[0] if user else None, n, history=seen, **rules)
        output.write(frames.ranked(fitted, best))


def similar(
    model: str,
    /,
    *,
    item: Id = None,
    user: Id = None,
    n: Length = 10,
    filters: Filters = Filters(),
    output: Output = Output(),
    reading: Reading = Reading(),
) -> None:
    """List the items like an item, or the users like a user.

    Args:
        model: A model file.
        item: An item's id or title.
        user: A user.
        n: The length of the list.
    """
    from penchant.cli import frames

    if (item is None) == (user is None):
        raise SettingError("Give either --item or --user.")
    if item is None and filters != Filters():
        raise SettingError("Filters choose among items. Leave them out, or give --item.")
    files = Files(reading, filters.only, filters.exclude)
    output = output.checked(model, *files.paths)
    fitted = penchant.load(model)
    if item is None:
        output.write(frames.ranked(fitted, fitted.similar_users(user, n), "user"))
    else:
        found = fitted.similar_items(item, n, **filters.keywords(files))
        output.write(frames.ranked(fitted, found))


def explain(
    model: str,
    /,
    *,
    item: Annotated[str, Parameter(metavar="ID")],
    user: Id = None,
    history: File = None,
    history_item: Ids = (),
    n: Length = 10,
    output: Output = Output(),
    reading: HistoryReading = HistoryReading(),
) -> None:
    """List what adds most to an item's score for someone.

    Args:
        model: A model file.
        item: The id or title of the item to explain.
        user: A user.
        history: One person's ratings: a visitor's, or more of those of --user.
        history_item: An id or title in a session or basket, oldest first. May be repeated.
        n: The length of the list.
    """
    from penchant.cli import frames

    if not _has_history(history, history_item) and user is None:
        raise SettingError("Say whose list to explain, with --user or --history.")
    files = Files(reading, history)
    output = output.checked(model, *files.paths)
    fitted = penchant.load(model)
    seen = list(history_item) or files.history(history, fitted)
    reasons = fitted.explain(user, item, n, history=seen)
    output.write(frames.reasons(fitted, reasons))
    if shares := [f"{kind} {share:.0%}" for kind, share in reasons.kinds.items()]:
        note(f"Each kind's share of the score: {', '.join(shares)}.")


def _has_history(file: str | None, items: tuple[str, ...]) -> bool:
    if file and items:
        raise SettingError("--history does not go with --history-item. Give one of them.")
    return bool(file or items)


def _items(model: "Model", names: tuple[str, ...]) -> tuple[Any, ...]:
    """The id of each item, to print. A name that matches none stays, and is marked as unknown."""
    from penchant.model.attributes import state_of
    from penchant.model.lookup import find_items

    state = state_of(model)
    found = zip(names, find_items(state, names).tolist(), strict=True)
    return tuple(
        name if index < 0 else state.vocabularies[1].ids.item(index) for name, index in found
    )


def repeats_of(option: Repeats) -> bool | Literal["only"]:
    """--repeats as the library takes it."""
    return "only" if option == ["only"] else option not in (None, ["false"])
