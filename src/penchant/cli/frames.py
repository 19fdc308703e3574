"""A model's results as frames, with a `title` column and one that flags unknown ids."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from penchant.io.id_lists import read_ids
from penchant.model import unknown
from penchant.model.explanation import Explanation
from penchant.model.model import Model

_UNKNOWN = pl.Series("unknown", unknown.LABELS)


def predictions(
    model: Model,
    users: Any,
    items: Any,
    history: Any,
    time: Any,
    level: float | None,
    probabilities: bool,
) -> pl.DataFrame:
    """`users` is a series with a user for each item, or one user, or None for a visitor."""
    items = items if isinstance(items, pl.Series) else read_ids(items, "item")
    numbers = {"prediction": model.predict(users, items, history=history, time=time)}
    if level is not None:
        ends = model.interval(users, items, level, history=history, time=time, unknown="ignore")
        numbers["low"], numbers["high"] = ends
    if probabilities:
        rows = model.probabilities(users, items, history=history, time=time, unknown="ignore")
        levels = () if model.levels is None else model.levels
        numbers |= {f"p_{value:.7g}": row for value, row in zip(levels, rows.T, strict=True)}
    return _pairs(model, users, items, numbers)


def with_percentages(frame: pl.DataFrame) -> pl.DataFrame:
    """Predictions with their probabilities as whole percentages, which fit a terminal."""
    return frame.with_columns((pl.col("^p_.*$") * 100).round().cast(pl.Int8).cast(pl.String) + "%")


def scores(model: Model, users: Any, items: Any, history: Any) -> pl.DataFrame:
    """List scores, for pairs given as to `predictions`."""
    items = items if isinstance(items, pl.Series) else read_ids(items, "item")
    return _pairs(model, users, items, {"score": model.score(users, items, history=history)})


def _pairs(model: Model, users: Any, items: pl.Series, numbers: dict[str, Any]) -> pl.DataFrame:
    frame = items.to_frame()
    if users is not None:
        users = users if isinstance(users, pl.Series) else read_ids([users] * len(items), "user")
        frame = frame.insert_column(0, users)
    # The factors are 32-bit, so more digits would only be noise.
    columns = [pl.Series(name, values, pl.Float32) for name, values in numbers.items()]
    columns.append(_UNKNOWN.gather(unknown.codes(model, users, items)))
    return _with_titles(model, frame.with_columns(columns))


def lists(model: Model, n: int, users: Any, filters: dict[str, Any]) -> Iterator[pl.DataFrame]:
    """The lists of these users, or of all if `users` is None."""
    for frame in model.recommend_batches(n, users=users, **filters):
        if users is not None:
            frame = frame.with_columns(_UNKNOWN.gather(unknown.codes(model, frame["user"])))
        yield _with_titles(model, frame)


def ranked(model: Model, entries: Sequence[tuple[Any, float]], side: str = "item") -> pl.DataFrame:
    """One list of items or users."""
    ids = model.items if side == "item" else model.users
    schema = {side: pl.String if ids.dtype == object else pl.Int64, "score": pl.Float32}
    frame = pl.DataFrame(list(map(tuple, entries)), schema, orient="row")
    return _with_titles(model, frame.with_row_index("position", 1))


def reasons(model: Model, explanation: Explanation) -> pl.DataFrame:
    """The items of an explanation, each with its share and its kind."""
    kinds = pl.Series("kind", [reason.kind for reason in explanation], pl.String)
    return ranked(model, explanation).rename({"score": "share"}).with_columns(kinds)


def _with_titles(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    if model.titles is None or "item" not in frame:
        return frame
    items = frame["item"].unique()
    titles = pl.Series(model.titles_of(items), dtype=pl.String)
    column = pl.col("item").replace_strict(items, titles, return_dtype=pl.String).alias("title")
    return frame.insert_column(frame.columns.index("item") + 1, column)
