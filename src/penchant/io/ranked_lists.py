"""Lists that another tool made: a table of user and item, and perhaps each entry's rank."""

import warnings
from collections.abc import Mapping
from typing import Any, Unpack

import polars as pl

from penchant.data.report import Report, counted
from penchant.errors import PenchantWarning
from penchant.io.columns import ColumnOptions
from penchant.io.dialect import Hints
from penchant.io.id_lists import IdPairs, read_id_columns
from penchant.io.long import columns_of
from penchant.io.names import role_of, simplified
from penchant.io.options import Column, FileOptions
from penchant.io.sources import open_table

_RANK_NAMES = "rank", "position"
_SCORE_NAMES = "score", "prediction", "relevance"


def read_lists(
    data: Any,
    *,
    user: Column | None = None,
    item: Column | None = None,
    **options: Unpack[FileOptions],
) -> IdPairs:
    """The entries, each user's best first: by a rank or position column, or else as given.

    `data` is a table, or `{user: [item, ...]}`.
    """
    if isinstance(data, IdPairs):
        return data
    wanted = ColumnOptions(user, item, rating=False, time=False)
    if isinstance(data, tuple):
        data = dict(zip(("user", "item"), data, strict=False))
    elif isinstance(data, Mapping) and not _is_table(data, wanted):
        data = {
            "user": [owner for owner, items in data.items() for _ in items],
            "item": [it for items in data.values() for it in items],
        }
    with open_table(data, options, Hints(wanted.names())) as table:
        chosen, names = columns_of(table, wanted), list(map(simplified, table.names))
        roles = {"user": chosen.user, "item": chosen.item}
        ranks = [names.index(name) for name in _RANK_NAMES if name in names]
        if ranks and ranks[0] not in roles.values():
            roles["rank"] = ranks[0]
        scored = [names.index(name) for name in _SCORE_NAMES if name in names]
        scored = [] if "rank" in roles else [at for at in scored if at not in roles.values()][:1]
        columns = read_id_columns(table, roles, *scored)
        entries = pl.DataFrame(columns[: len(roles)])
        if scored and not _are_sorted(entries["user"], columns[-1]):
            warnings.warn(
                f"The lists are not in the order of {table.label(scored[0])}, and are scored in "
                "the order of their rows. Sort them best first, or add a column 'rank'.",
                PenchantWarning,
                stacklevel=3,
            )
        if "rank" in roles:
            numbers = entries["rank"].cast(pl.Float64, strict=False)
            if numbers.has_nulls():
                text = entries["rank"].filter(numbers.is_null())[0]
                raise table.error(
                    f"the rank {text!r} is not a number. Correct it, or drop the column."
                )
            entries = entries.sort(numbers, maintain_order=True)
        report = Report(
            [counted(len(entries), "listed item"), *table.notes, table.columns_used(roles)]
        )
        return IdPairs(entries["user"], entries["item"], report)


def _is_table(data: Mapping[Any, Any], wanted: ColumnOptions) -> bool:
    """Whether the keys name columns, and not users."""
    return bool(wanted.names()) or any(role_of(str(key)) in ("user", "item") for key in data)


def _are_sorted(users: pl.Series, scores: pl.Series) -> bool:
    """Whether no user's scores rise from one row to the next."""
    rows = pl.DataFrame({"user": users, "score": scores.cast(pl.Float64, strict=False)})
    return not rows.select((pl.col("score").diff().over("user") > 0).any()).item()
