"""The commands that write a model: fit and update."""

import time
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import penchant
from penchant.cli.fit_options import (
    By,
    EventWeights,
    Fitting,
    SolverName,
    SolverOptions,
    as_options,
    read_event_weights,
)
from penchant.cli.input_files import Cluster, File, Files, Ids, RatingsReading
from penchant.cli.terminal import note
from penchant.drafts import WAIT
from penchant.errors import SettingError

if TYPE_CHECKING:
    from penchant import Model

ModelOutput = Parameter(name=("--output", "-o"), metavar="MODEL")
Wait = Annotated[float, Parameter(metavar="SECONDS", show_default=True)]


def fit(
    ratings: str,
    /,
    *,
    output: Annotated[str, ModelOutput],
    solver: SolverName | None = None,
    by: By | None = None,
    validation: File = None,
    start: Annotated[str | None, Parameter(metavar="MODEL")] = None,
    cluster: Cluster = None,
    no_histories: bool = False,
    wait: Wait = WAIT,
    settings: SolverOptions = SolverOptions(),
    fitting: Fitting = Fitting(),
    reading: RatingsReading = RatingsReading(),
) -> None:
    """Fit a model to ratings or counts.

    Args:
        ratings: A table of user, item and value, or a wide table. "-" is standard input.
        output: The model file to write.
        solver: The one solver to run. By default, bayesian predicts, and lists are a learned mix.
        by: What those lists learn to predict, as in evaluate. By default, "time" if the data has
            a clock, "latest" if it has an order, and else "random".
        validation: Held-out ratings: stop when their error no longer falls.
        start: An earlier model to start from.
        cluster: A Dask scheduler, whose workers read RATINGS: a Parquet folder or glob.
        no_histories: Leave the ratings out of the model. Lists then need --history.
        wait: The most seconds to wait for another writer of the model.
    """
    from penchant.fitting.fit import kind_for

    chosen, files = settings.solver(solver), Files(reading, ratings, validation, *fitting.paths)
    check_model_output(output, *files.paths, start)
    first = start and penchant.load(start)
    data = files.source(ratings) if cluster else files.ratings(ratings, kind_for(chosen))
    held_out = validation and files.ratings(validation, "ratings")
    keywords = fitting.keywords(files)
    keywords.update(by=by, client=cluster, histories=not no_histories)
    began = time.monotonic()
    model = penchant.fit(data, chosen, validation=held_out, start=first, **keywords)
    note(f"Fitted in {time.monotonic() - began:.1f} s with:")
    note(*(f"  {as_options(used)}" for used in model.settings))
    if chosen is None:
        note(*model.report)
    if errors := [epoch.validation_rmse for epoch in model.curve if epoch.validation_rmse]:
        note(f"The lowest validation RMSE was {min(errors):.4g}.")
    save(model, output, wait)


def update(
    model: str,
    ratings: str | None = None,
    /,
    *,
    output: Annotated[str | None, ModelOutput] = None,
    user_attributes: File = None,
    item_attributes: File = None,
    remove_user: Ids = (),
    remove_item: Ids = (),
    remove_users: File = None,
    remove_items: File = None,
    bounds: Annotated[tuple[float, float] | None, Parameter(metavar="LOW HIGH")] = None,
    event_weights: EventWeights = (),
    allow_duplicates: bool = False,
    text_ids: bool = False,
    wait: Wait = WAIT,
    reading: RatingsReading = RatingsReading(),
) -> None:
    """Add rows to a model, or remove users and items, with no refit.

    Args:
        model: A model file.
        ratings: Only the new rows. Ratings replace old ones, and counts add to them.
        output: Write the new model here, and leave MODEL as it is.
        user_attributes: New or changed rows of the users' attributes.
        item_attributes: The same for items: new products, prices or stock.
        remove_user: A user to forget. May be repeated.
        remove_item: An item to forget. May be repeated.
        remove_users: A file of users to forget.
        remove_items: A file of items to forget.
        bounds: A new range for the ratings and the predictions.
        event_weights: The weights of new types of event, such as share=2.
        allow_duplicates: Add every count, even those that the model seems to hold already.
        text_ids: Let an id that is text turn the model's integer ids into text.
        wait: The most seconds to wait for another writer of the model.
    """
    files = Files(reading, ratings, item_attributes, user_attributes, remove_users, remove_items)
    output = output or model
    check_model_output(output, *files.paths)
    with penchant.lock(output, wait):
        old = penchant.load(model)
        new = old.update(
            ratings and files.ratings_for(old, ratings),
            user_attributes=files.attributes(user_attributes, "user", old),
            item_attributes=files.attributes(item_attributes, "item", old),
            remove_users=files.ids(remove_users, "user", remove_user),
            remove_items=files.ids(remove_items, "item", remove_item),
            bounds=bounds,
            event_weights=read_event_weights(event_weights),
            allow_duplicates=allow_duplicates,
            text_ids=text_ids,
        )
        note(f"It held {_summary(old)}.")
        save(new, output)


def check_model_output(path: str, *inputs: str | None) -> None:
    """Refuse, before any work is done, a place where a model cannot go."""
    from penchant.io.output import check_output

    if path == "-":
        raise SettingError("A model must go to a file. Give -o a name.")
    check_output(path, inputs)


def save(model: "Model", path: str, wait: float = WAIT) -> None:
    """Write a model, and say so."""
    model.save(path, wait=wait)
    note(f"Wrote {path}: {_summary(model)}.")


def _summary(model: "Model") -> str:
    from penchant.data.report import counted

    users, items = counted(len(model.users), "user"), counted(len(model.items), "item")
    return f"{counted(model.observations, model.kind[:-1])}, {users} and {items}"
