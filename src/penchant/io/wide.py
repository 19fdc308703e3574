"""Tables with a row for each user and a column for each item, and how to tell them from long."""

from collections import Counter

import numpy as np
import polars as pl

from penchant import limits
from penchant.data.events import Kind
from penchant.data.ids import BadIdError
from penchant.data.ratings import Ratings
from penchant.data.vocabulary import Vocabulary
from penchant.io import arrays, times
from penchant.io.columns import ColumnOptions, ColumnPicker
from penchant.io.names import is_index, is_unnamed, names_an_id, names_totals, role_of, simplified
from penchant.io.numbers import Numbers
from penchant.io.options import Blank, Layout
from penchant.io.table import Table, quoted
from penchant.kernels.arrays import Doubles, Indices

_SAMPLED = 30  # columns


def choose_layout(table: Table, wanted: ColumnOptions, blank: Blank) -> Layout:
    """Wide if rows have distinct labels, and the other columns hold numbers under unusual names."""
    names, numbers = table.names, Numbers(table, blank)
    if wanted != ColumnOptions(user=wanted.user):
        return "long"
    if table.pivoted:
        return "wide"
    if len(names) < 3 or _has_long_names(names):
        return "long"
    rows = table.head.head(10_000)
    sampled = [at for at in range(min(len(names), _SAMPLED)) if at not in table.partition_keys]
    untimed = [at for at in sampled if not times.is_times(rows[str(at)])]
    items = [at for at in untimed if _is_item(table, rows, at, numbers)]
    labels = [at for at in untimed if at not in items]
    label = _label_column(table, labels or [at for at in sampled[:1] if at not in items])
    # Text beside the label, under a name that tells nothing, may be a long table's items.
    unknown = [at for at in labels if at != label and not (table.header and role_of(names[at]))]
    unknown = [at for at in unknown if at < min(items, default=0) and not _is_id(table, at)]
    if len(items) < (3 if unknown else 2):
        return "long"
    values = np.column_stack([numbers.coerce(rows[str(at)]) for at in items])
    if label is None:
        if len(items) < 4:
            numbered = all(map(str.isdigit, names[1:])) and names != ["0", "1", "2"]
            return "wide" if numbered else "long"
        if _has_gaps(values[:, 0]):
            return "wide"
        label, values = items[0], values[:, 1:]
    cells, gaps, same_scale = rows[str(label)], _has_gaps(values[:, 0]), _same_scale(values)
    distinct = cells.n_unique() / len(cells)
    counts_rows = is_unnamed(names[label]) and numbers.is_numeric(cells)
    if distinct < 1:
        if label in items or len(items) < 3 or not (gaps or (distinct >= 0.75 and same_scale)):
            return "long"
        repeated = quoted(cells.filter(cells.is_duplicated())[0])
        reason = f"the label {repeated} occurs twice, which a wide table's must not"
    elif values.shape[1] == 2:
        numbered = all(names[at].isdigit() for at in items) and names != ["0", "1", "2"]
        if table.header and (numbered or (is_unnamed(names[label]) and not counts_rows)):
            return "wide"
        if not table.header or counts_rows or not (gaps or (same_scale and len(cells) > 3)):
            return "long"
        reason = "no label occurs twice, and both columns of numbers could hold values"
    elif gaps or (table.header and (same_scale or (len(items) > 4 and not unknown))):
        return "wide"
    elif counts_rows and values.shape[1] == 3 and table.header:
        return "long"
    else:
        reason = "no label occurs twice in its first column"
    raise table.error(
        f"this could be a long table (user, item, value) or a wide one (a row for each user): "
        f"{reason}. Say which with layout='long' or layout='wide' (--layout)."
    )


def read_wide(table: Table, wanted: ColumnOptions, kind: Kind | None, blank: Blank) -> Ratings:
    """The ratings in a wide table."""
    numbers, rows = Numbers(table, blank), table.whole()
    label = ColumnPicker(table.names, table.source).given("user", wanted.user)
    plain = numbers.plain(rows.head(100), range(len(table.names)))
    numeric = {at for at, values in plain.items() if not np.isnan(values).all()}
    others = [
        at
        for at in range(len(table.names))
        if _is_label(table, rows, at) or (at not in numeric and _is_words(rows[str(at)], numbers))
    ]
    if label is None:
        label = _label_column(table, [at for at in others if names_an_id(table.names[at])])
    label = 0 if label is None and _has_labels(table, rows, numbers) else label
    if table.header is None and label is not None:
        table, rows = table.promote_header(rows)
        numbers = Numbers(table, blank)
    notes, others = list(table.notes), [at for at in others if at != label]
    if others:
        notes.append(f"Left out, as text or labels: {', '.join(map(table.label, others[:8]))}.")
    columns = sorted(set(range(len(table.names))) - {label, *others})
    if label is not None and ends_in_totals(rows, label):
        notes.append(f"Left out the last row, {quoted(rows[str(label)][-1])}.")
        rows = rows[:-1]
    if label is not None:
        users = table.encode(rows, label)
    else:
        users = Vocabulary.encode(
            np.arange(len(rows)) if table.row_labels is None else table.row_labels
        )
    try:
        items = Vocabulary.encode([table.header[at] for at in columns] if table.header else columns)
    except BadIdError as error:
        raise table.error(f"column {columns[error.row or 0] + 1} has no name. Name it.") from None
    _check_distinct(table, "row", *users)
    _check_distinct(table, "column", *items)
    matrix = read_matrix(table, rows, columns, numbers)
    return arrays.from_dense(matrix, kind, blank, (users, items), table.source, notes)


def read_matrix(table: Table, rows: pl.DataFrame, columns: list[int], numbers: Numbers) -> Doubles:
    """The numbers in these columns, with NaN for blanks."""
    size = 40 * len(rows) * len(columns)
    limits.check_memory(f"Reading {table.source}", size, "Save it as a long table.")
    text = [cells for at in columns if (cells := rows[str(at)]).dtype == pl.String]
    if text:  # the decimal mark may show in one column only
        numbers.count(pl.concat([cells.head(1000) for cells in text] if len(rows) > 1000 else text))
    matrix, plain = np.empty((len(rows), len(columns))), numbers.plain(rows, columns)
    for place, at in enumerate(columns):
        matrix[:, place] = plain[at] if at in plain else numbers.read(rows, at)
    return matrix


def ends_in_totals(rows: pl.DataFrame, label: int) -> bool:
    """Whether the last row's label says that it sums up the others."""
    return len(rows) > 1 and names_totals(rows[str(label)][-1])


def _has_long_names(names: list[str]) -> bool:
    """Whether a column is named like an item or a value. "Rating [Alien]" and its like are not."""
    roles = "item", "rating", "count"
    named = [simplified(name) for name in set(names[1:]) if role_of(name) in roles]
    typed = any(role_of(name) == "user" for name in names) and role_of(names[0]) == "item"
    return typed or any(count == 1 for count in Counter(named).values())


def _is_id(table: Table, column: int) -> bool:
    """Whether a column's name says that it describes the rows, even if it holds numbers."""
    name = table.names[column]
    if not table.header or table.pivoted:
        return False
    describes_row = simplified(name) in ("user", "customer", "age", "zip") or names_totals(name)
    return describes_row or names_an_id(name, strictly=column > 0) or is_index(name)


def _is_item(table: Table, rows: pl.DataFrame, column: int, numbers: Numbers) -> bool:
    return not _is_id(table, column) and numbers.is_numeric(rows[str(column)])


def _is_label(table: Table, rows: pl.DataFrame, column: int) -> bool:
    """Whether a column holds ids or times."""
    if _is_id(table, column) or column in table.partition_keys:
        return True
    return role_of(table.names[column]) == "time" and times.is_times(rows[str(column)])


def _is_words(cells: pl.Series, numbers: Numbers) -> bool:
    """Whether a column has words and no number at all. A single word may be a typo."""
    found, invalid = numbers.count(cells)
    return found == 0 and invalid > 1


def _label_column(table: Table, columns: list[int]) -> int | None:
    """Of columns that are not items, one named like a user, else the first with a name."""
    names = table.names
    return min(
        columns, key=lambda at: (role_of(names[at]) != "user", is_unnamed(names[at])), default=None
    )


def _has_gaps(values: Doubles) -> bool:
    """Whether a column has blanks or fractions, and so does not hold ids."""
    return bool(np.any(values % 1 != 0))


def _same_scale(values: Doubles) -> bool:
    """Whether columns seem to be on one scale, as a wide table's are and a long one's are not."""
    peaks = np.fmax.reduce(np.abs(values), axis=0)
    peaks = peaks[peaks > 0]
    return len(peaks) < 2 or bool(
        peaks[:2].max() <= 2 * np.quantile(peaks[1:], 0.5, method="lower")
        and peaks[0] >= np.median(peaks) / 3
    )


def _has_labels(table: Table, rows: pl.DataFrame, numbers: Numbers) -> bool:
    first = rows["0"]
    if table.pivoted and table.row_labels is None:
        return True
    if not numbers.is_numeric(first) or (table.header and names_an_id(table.names[0])):
        return True
    values = numbers.coerce(first)
    if table.pivoted and table.row_labels is not None:
        return False
    if table.header is None or not np.all(values % 1 == 0) or first.n_unique() < len(first):
        return False
    others = [numbers.coerce(rows[str(at)]) for at in range(1, min(len(table.names), _SAMPLED))]
    if not _same_scale(np.column_stack([values, *others])) or np.all(np.diff(values) == 1):
        return True
    raise table.error(
        f"{table.label(0)} could label the rows or be an item. If it labels them, name it with "
        "user= (--user); if not, add a column of labels."
    )


def _check_distinct(table: Table, what: str, ids: Vocabulary, indices: Indices) -> None:
    if len(ids) < len(indices):
        label = ids.ids[np.bincount(indices).argmax()]
        raise table.error(
            f"the {what} label {quoted(label)} occurs more than once, and a wide table needs "
            "each label once. Rename or remove the repeat."
        )
