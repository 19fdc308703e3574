"""The commands that give lists: recommend, similar and explain."""

from typing import Annotated

from cyclopts import Parameter

import penchant
from penchant.cli.input_files import Cluster, File, Files, Id, Ids, Length, Reading
from penchant.cli.query_options import Filters, Repeats, Visitor, repeats_of
from penchant.cli.results import Output
from penchant.cli.terminal import note
from penchant.errors import SettingError
from penchant.io.rules import read_numbers


def recommend(
    model: str,
    /,
    *,
    user: Ids = (),
    users: File = None,
    everyone: Annotated[bool, Parameter(name="--all")] = False,
    visitor: Visitor = Visitor(),
    n: Length = 10,
    repeats: Repeats = "false",
    filters: Filters = Filters(),
    boost: Annotated[tuple[str, ...], Parameter(metavar="ITEM=FACTOR")] = (),
    cap: Annotated[tuple[str, ...], Parameter(metavar="NAME=COUNT")] = (),
    diversity: float | None = None,
    cluster: Cluster = None,
    data: File = None,
    output: Output = Output(),
    reading: Reading = Reading(),
) -> None:
    """List the best items for someone, or for everyone.

    With no user and no history, it lists what is popular now.

    Args:
        model: A model file.
        user: A user. May be repeated.
        users: A file of users.
        everyone: Every user in the model.
        n: The length of each list.
        repeats: Alone, lets the user's own items compete; "only" lists just those, to buy again.
        boost: Multiply the odds of an item, by id or title. May be repeated.
        cap: At most so many items for each value of an attribute: brand=2. May be repeated.
        diversity: From 0 to 1: trade score for variety.
        cluster: With --all, a Dask scheduler whose workers write Parquet parts to -o FOLDER.
        data: On a cluster, the ratings of a model that was fitted with --no-histories.
    """
    from penchant.cli import frames

    has_history = visitor.is_given()
    if everyone and (user or users or has_history):
        raise SettingError("--all does not go with --user, --users or --history. Give one of them.")
    if has_history and (users or len(user) > 1):
        raise SettingError("A history is one person's. Give at most one --user with it.")
    if (cluster or data) and not (cluster and everyone and output.path and not output.json):
        raise SettingError("A cluster writes Parquet parts. Give --cluster, --all and -o FOLDER.")
    files = Files(reading, data, visitor.history, users, filters.only, filters.exclude)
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
    elif everyone or users or (user and not has_history):
        output.write(frames.lists(fitted, n, files.ids(users, "user", user), rules))
    else:
        history = visitor.read(files, fitted)
        best = fitted.recommend(user[0] if user else None, n, history=history, **rules)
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
    visitor: Visitor = Visitor(),
    n: Length = 10,
    output: Output = Output(),
    reading: Reading = Reading(),
) -> None:
    """List what adds most to an item's score for someone.

    Args:
        model: A model file.
        item: The id or title of the item to explain.
        user: A user.
        n: The length of the list.
    """
    from penchant.cli import frames

    if not visitor.is_given() and user is None:
        raise SettingError("Say whose list to explain, with --user or --history.")
    files = Files(reading, visitor.history)
    output = output.checked(model, *files.paths)
    fitted = penchant.load(model)
    reasons = fitted.explain(user, item, n, history=visitor.read(files, fitted))
    output.write(frames.reasons(fitted, reasons))
    if shares := [f"{kind} {share:.0%}" for kind, share in reasons.kinds.items()]:
        note(f"Each kind's share of the score: {', '.join(shares)}.")
