"""Lists that another tool made: a table of user and item, and perhaps each entry's rank."""

from typing import Any, Unpack

import polars as pl

from penchant.data.report import Report, counted
from penchant.io.columns import ColumnOptions
from penchant.io.dialect import Hints
from penchant.io.id_lists import IdPairs, read_id_columns
from penchant.io.long import columns_of
from penchant.io.names import simplified
from penchant.io.options import Column, FileOptions
from penchant.io.sources import open_table

_RANK_NAMES = "rank", "position"


def read_lists(
    data: Any,
    *,
    user: Column | None = None,
    item: Column | None = None,
    **options: Unpack[FileOptions],
) -> IdPairs:
    """The entries, each user's best first: by a rank or position column, or else as given."""
    if isinstance(data, IdPairs):
        return data
    wanted = ColumnOptions(user, item, rating=False, time=False)
    if isinstance(data, tuple):
        data = dict(zip(("user", "item"), data, strict=False))
    with open_table(data, options, Hints(wanted.names())) as table:
        chosen, names = columns_of(table, wanted), list(map(simplified, table.names))
        roles = {"user": chosen.user, "item": chosen.item}
        ranks = [names.index(name) for name in _RANK_NAMES if name in names]
        if ranks and ranks[0] not in roles.values():
            roles["rank"] = ranks[0]
        entries = pl.DataFrame(read_id_columns(table, roles))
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
