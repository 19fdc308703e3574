"""The commands that take pairs of users and items: predict and score."""

from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from cyclopts import Parameter

import penchant
from penchant.cli.input_files import Files, Id, Ids, Reading
from penchant.cli.query_options import Visitor
from penchant.cli.results import Output
from penchant.errors import SettingError

if TYPE_CHECKING:
    from penchant import Model


class _Asked(NamedTuple):
    """A model, and what to ask it about."""

    model: "Model"
    users: Any
    items: Any
    history: Any
    times: Any


def predict(
    model: str,
    pairs: str | None = None,
    /,
    *,
    user: Id = None,
    item: Ids = (),
    visitor: Visitor = Visitor(),
    interval: Annotated[float | None, Parameter(metavar="LEVEL")] = None,
    probabilities: bool = False,
    at: Annotated[str | None, Parameter(metavar="TIME")] = None,
    output: Output = Output(),
    reading: Reading = Reading(),
) -> None:
    """Predict ratings.

    Args:
        model: A model file.
        pairs: A table of users and items; with --user or --history, a list of items.
        user: Predict for this user alone.
        item: An item's id or title, in place of a file. May be repeated.
        interval: Add the low and high between which this share of ratings fall, such as 0.9.
        probabilities: Add the chance of each value of the scale, as the columns p_1, p_2 and so on.
        at: A date or a number to predict for. By default, each row's time in the table, or now.
    """
    from penchant.cli import frames

    asked = _pairs(model, pairs, user, item, visitor, output, reading, timed=at is None)
    asked = asked._replace(times=at or asked.times)
    frame = frames.predictions(*asked, interval, probabilities)
    output.write(frames.with_percentages(frame) if output.is_table else frame)


def score(
    model: str,
    pairs: str | None = None,
    /,
    *,
    user: Id = None,
    item: Ids = (),
    visitor: Visitor = Visitor(),
    output: Output = Output(),
    reading: Reading = Reading(),
) -> None:
    """Give the score that lists give each pair, whether seen or not.

    Args:
        model: A model file.
        pairs: A table of users and items; with --user or --history, a list of items.
        user: Score for this user alone. With no user and no history, --item is for a new visitor.
        item: An item's id or title, in place of a file. May be repeated.
    """
    from penchant.cli import frames

    asked = _pairs(model, pairs, user, item, visitor, output, reading, anyone=True)
    output.write(frames.scores(asked.model, asked.users, asked.items, asked.history))


def _pairs(
    model: str,
    pairs: str | None,
    user: str | None,
    item: tuple[str, ...],
    visitor: Visitor,
    output: Output,
    reading: Reading,
    timed: bool = False,
    anyone: bool = False,
) -> _Asked:
    """`timed` also reads the pairs' times. With `anyone`, --item needs no user or history."""
    from penchant.model.attributes import state_of

    one_person = visitor.is_given() or user is not None
    if not (pairs or item) or (item and not (one_person or anyone)) or (item and pairs):
        raise SettingError(
            "Give a file of pairs, or one person (--user, --history) with either --item or a file "
            "of items. The columns of a file are named by --user-column and --item-column."
        )
    files = Files(reading, pairs, visitor.history)
    output = output.checked(model, *files.paths)
    fitted = penchant.load(model)
    if pairs and not one_person:
        rating = state_of(fitted).ranker.rating_model
        read = files.pairs(pairs, timed and rating is not None and rating.drift is not None)
        users, items, times = read.users, read.items, read.times
    else:
        users, items, times = user, files.ids(pairs, "item", _items(fitted, item)), None
    return _Asked(fitted, users, items, visitor.read(files, fitted), times)


def _items(model: "Model", names: tuple[str, ...]) -> tuple[Any, ...]:
    """The id of each item, to print. A name that matches none stays, and is marked as unknown."""
    from penchant.model.attributes import state_of
    from penchant.model.lookup import find_items

    state = state_of(model)
    found = zip(names, find_items(state, names).tolist(), strict=True)
    return tuple(
        name if index < 0 else state.vocabularies[1].ids.item(index) for name, index in found
    )
