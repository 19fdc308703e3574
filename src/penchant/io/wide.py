"""Tables with a row for each user and a column for each item, and how to tell them from long."""

import numpy as np
import polars as pl

from penchant import limits
from penchant.data.events import Kind
from penchant.data.ids import BadIdError
from penchant.data.ratings import Ratings
from penchant.data.vocabulary import Vocabulary
from penchant.io import arrays, times
from penchant.io.columns import ColumnOptions, ColumnPicker
from penchant.io.names import is_unnamed, names_an_id, names_totals, role_of
from penchant.io.numbers import Numbers
from penchant.io.options import Blank, Layout
from penchant.io.table import Table, quoted
from penchant.kernels.arrays import Doubles, Indices

_SAMPLED = 30  # columns


def choose_layout(table: Table, wanted: ColumnOptions, blank: Blank) -> Layout:
    """Long or wide, or an error where the table is both."""
    names, numbers = table.names, Numbers(table, blank)
    if table.pivoted and wanted == ColumnOptions(user=wanted.user):
        return "wide"
    named = any(role_of(name) in ("item", "rating", "count") for name in names[1:])
    if named or wanted != ColumnOptions(user=wanted.user) or len(names) < 3:
        return "long"
    samples = [table.sample(at).head(10_000) for at in range(min(len(names), _SAMPLED))]
    if not all(map(numbers.is_numeric, samples[1:3])) or any(map(times.is_times, samples[2:5])):
        return "long"
    values = np.column_stack([numbers.coerce(cells) for cells in samples])
    text_labels = not numbers.is_numeric(samples[0])
    if len(names) == 3:
        numbered = all(map(str.isdigit, names[1:])) and names != ["0", "1", "2"]
        cornered = table.header and is_unnamed(names[0]) and text_labels
        return "wide" if numbered or cornered else "long"
    distinct = table.sample(0).n_unique() / len(table.head)
    gaps = np.isnan(values[:, 1]).any() or np.any(values[:, 1] % 1 > 0)  # so these are not ids
    labelled = text_labels or bool(table.header and names_an_id(names[0]))
    if not labelled and (np.isnan(values[:, 0]).any() or np.any(values[:, 0] % 1 > 0)):
        return "wide"
    indexed = bool(table.header) and is_unnamed(names[0]) and not text_labels
    if distinct == 1:
        if gaps or (
            table.header and not (indexed and len(names) < 6 and not _same_scale(values[:, 1:]))
        ):
            return "wide"
        reason = "no label occurs twice in its first column"
    elif labelled and (gaps or distinct >= 0.75 or (len(names) > 5 and _same_scale(values[:, 1:]))):
        repeated = table.sample(0).filter(table.sample(0).is_duplicated())[0]
        if _same_scale(values[:, 1:]) or gaps:
            reason = f"the label {quoted(repeated)} occurs twice, which a wide table's must not"
        else:
            return "long"
    elif not labelled and (gaps or _same_scale(values)):
        reason = "all its columns hold numbers on one scale"
    else:
        return "long"
    raise table.error(
        f"this could be a long table (user, item, value) or a wide one (a row for each user): "
        f"{reason}. Say which with layout='long' or layout='wide' (--layout)."
    )


def read_wide(table: Table, wanted: ColumnOptions, kind: Kind | None, blank: Blank) -> Ratings:
    """The ratings in a wide table."""
    numbers, rows = Numbers(table, blank), table.whole()
    choice = ColumnPicker(table.names, table.source)
    label = choice.given("user", wanted.user)
    if label is None and not names_an_id(table.names[0]) and numbers.is_numeric(rows["0"]):
        label = next((at for at in choice.candidates("user") if _is_text(rows, at, numbers)), None)
    label = 0 if label is None and _has_labels(table, rows, numbers) else label
    columns = [at for at in range(len(table.names)) if at != label]
    if table.header is None and label is not None:
        table, rows = table.promote_header(rows)
        numbers = Numbers(table, blank)
    notes = list(table.notes)
    if remarks := [at for at in columns if _is_text(rows, at, numbers)]:
        columns = [at for at in columns if at not in remarks]
        notes.append(f"Left out, as text: {', '.join(map(table.label, remarks[:8]))}.")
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
    size = 24 * len(rows) * len(columns)
    limits.check_memory(f"Reading {table.source}", size, "Save it as a long table.")
    text = [cells for at in columns if (cells := rows[str(at)]).dtype == pl.String]
    if text:  # the decimal mark may show in one column only
        numbers.count(pl.concat([cells.head(1000) for cells in text]))
    matrix = np.empty((len(rows), len(columns)))
    for place, at in enumerate(columns):
        matrix[:, place] = numbers.read(rows, at)
    return matrix


def ends_in_totals(rows: pl.DataFrame, label: int) -> bool:
    """Whether the last row's label says that it sums up the others."""
    return len(rows) > 1 and names_totals(rows[str(label)][-1])


def _is_text(rows: pl.DataFrame, column: int, numbers: Numbers) -> bool:
    """Whether a column has words and no number at all. A single word may be a typo."""
    found, invalid = numbers.count(rows[str(column)])
    return found == 0 and invalid > 1


def _same_scale(values: Doubles) -> bool:
    """Whether columns seem to be on one scale, as a wide table's are and a long one's are not."""
    peaks = np.fmax.reduce(np.abs(values), axis=0)
    peaks = peaks[peaks > 0]
    return len(peaks) < 2 or bool(
        peaks[:2].max() <= 2 * np.median(peaks[1:]) and peaks[0] >= np.median(peaks) / 3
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
