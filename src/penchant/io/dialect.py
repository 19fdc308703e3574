"""Sniffing a text file's separator, title rows and header from its first lines."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

from penchant import limits
from penchant.data.report import counted
from penchant.errors import InputError, SettingError
from penchant.io.names import is_unnamed, role_of, simplified
from penchant.io.numbers import BLANK_WORDS
from penchant.io.options import FileOptions
from penchant.io.table import NO_HEADER
from penchant.io.values import NoRowsError

Lines: TypeAlias = list[tuple[int, list[str]]]
"""Rows that are not blank, each with the number of lines above it."""

SAMPLE = 200
UNIT_SEPARATOR = "\x1f"  # replaces "::", since parsers take one character
_SEPARATORS = ["\t", "::", ";", ",", "|", " "]  # in order of preference
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_NUMBER = re.compile(r"[+\-\u2212]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Hints:
    """What the caller knows about the table."""

    names: tuple[str, ...] = ()
    """Column names that the user gave."""
    listing: bool = False
    """It may be one id or title a line, with commas and spaces in them."""
    headed: bool = False
    """It nearly always has a header, so a first row with no numbers is one."""
    verbatim: bool = False
    """Cells are to be written back, so apostrophes and rows of bare separators stay."""

    def knows(self, cell: str) -> bool:
        """Whether a cell is a usual column name, or one that was given."""
        return role_of(cell) is not None or simplified(cell) in map(simplified, self.names)


@dataclass(frozen=True)
class Extent:
    """Where the table lies in its file."""

    start: int
    """The number of lines above its first row of data."""
    header: list[str] | None
    width: int
    notes: list[str]
    titles: int
    """The number of rows above the table that are not blank."""


def choose_separator(text: str, given: str | None, expected: Hints) -> str:
    """The separator that reveals the most names and numbers; `UNIT_SEPARATOR` for a plain list."""
    declared = re.match(r'"?sep=(.)', text, re.IGNORECASE)
    if given is not None or declared:
        separator = declared[1] if declared and given is None else str(given)
        separator = _SPELLED.get(separator, separator)
        if separator != "::" and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise SettingError(
                f"separator must be one ASCII character, '::', 'tab' or 'space'; got {given!r}."
            )
        return separator
    scores: dict[str, tuple[int, ...]] = {}
    for separator in _SEPARATORS[: -1 if expected.listing else None]:
        rows = [cells for _, cells in sample_lines(text, separator)]
        split = [cells for cells in rows if len(cells) > 1]
        if not split or (2 * len(split) < len(rows) and len(rows[-1]) == 1):
            continue
        named = max(sum(map(expected.knows, cells[:50])) for cells in split[:20])
        numbers = [sum(map(is_number, cells[:50])) for cells in split]
        if expected.listing and not named and 2 * sum(map(bool, numbers)) <= len(rows):
            continue
        if separator == " " and scores and not _is_regular(rows):
            continue
        named *= separator != " " or not any(score[0] for score in scores.values())
        scores[separator] = (
            named > 1,
            sum(numbers),
            separator != " ",
            len(split),
        )
    return max(scores, key=scores.__getitem__, default=UNIT_SEPARATOR)


def sample_lines(text: str, separator: str) -> Lines:
    """The first rows of a text, cut into cells."""
    lines = text[: limits.LINE_LENGTH if len(text.partition("\n")[0]) > 10_000 else 1 << 20]
    pieces = lines.split("\n", 10 * SAMPLE)
    if len(pieces) > 1:
        pieces.pop()  # it is cut short, or empty
    if separator == "::":
        pieces, separator = [line.replace("::", UNIT_SEPARATOR) for line in pieces], UNIT_SEPARATOR
    elif separator == " ":
        pieces = [line.replace("\t", " ").strip() for line in pieces]
    reader = csv.reader(
        (f"{line}\n" for line in pieces), delimiter=separator, skipinitialspace=True
    )
    rows: Lines = []
    above = 0
    with suppress(csv.Error):  # a huge cell: the rows before it will do
        for cells in reader:
            if any(map(str.strip, cells)):
                rows.append((above, cells))
            above = reader.line_num
            if len(rows) == SAMPLE:
                break
    return rows


def find_frame(rows: Lines, source: str, options: FileOptions, expected: Hints) -> Extent:
    """Skip title rows, and tell a header from a first row of data."""
    skip = options.get("skip")
    top = _count_titles(rows, expected) if skip is None else 0
    if top >= len(rows):
        raise NoRowsError(f"{source} has no rows.")
    (line, first), below = rows[top], [cells for _, cells in rows[top + 1 :]]
    notes = [f"Skipped the {'line' if line == 1 else f'{line} lines'} above the table."] * (top > 0)
    has_header = options.get("header")
    if has_header is None:
        has_header = _is_header(first, below, source, expected)
    if not has_header:
        width = max(_filled_width(first), _usual_width([first, *below]))
        return Extent(line, None, width, [*notes, NO_HEADER], top)
    header = first[: max(map(_filled_width, [first, *below]))]
    numbered = [[str(row + 1), len(first) + 1] for row in range(len(below))]
    if len(below) > 3 and [[cells[0], _filled_width(cells)] for cells in below] == numbered:
        header = ["", *first]  # R numbers its rows, and gives that column no place in the header
    return Extent(line + 1 + "".join(first).count("\n"), header, len(header), notes, top)


def check_shape(rows: Lines, extent: Extent, source: str) -> None:
    """Refuse text that is not a table at all. `rows` are numbered by their lines in the file."""
    remedy = "Write a line for each observation: a user, an item, and any value."
    for line, cells in rows:
        if len(cells) == 1 < extent.width and re.fullmatch(r"\d+:", cells[0].strip()):
            raise InputError(
                f"{source}, line {line}: {cells[0]!r} starts a block of rows, and a table has "
                f"every id in a column. {remedy}"
            )
    if extent.header is not None:
        return
    pairs = [row for row in rows if re.search(r"(^| )\d+:[\d.]+ \d+:[\d.]", " ".join(row[1]))]
    if 2 * len(pairs) > len(rows):
        raise InputError(
            f"{source}, line {pairs[0][0]}: its cells are index:value pairs, as in libFM's and "
            f"LIBSVM's files, and not the columns of a table. {remedy}"
        )
    widths = {len(cells): line for line, cells in reversed(rows[extent.titles :])}
    usual = max(Counter(len(cells) for _, cells in rows[extent.titles :]).values())
    if (
        max(widths) > 3
        and max(widths) - min(widths) > 1
        and usual < 0.8 * len(rows[extent.titles :])
    ):
        raise InputError(
            f"{source}: line {widths[min(widths)]} has {counted(min(widths), 'cell')} and line "
            f"{widths[max(widths)]} has {max(widths)}, like a list of items for each user. The "
            f"rows of a table have one length. {remedy}"
        )


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell.strip()))


def _is_regular(rows: list[list[str]]) -> bool:
    width, count = Counter(map(len, rows)).most_common(1)[0]
    return width > 2 and count >= 0.75 * len(rows)


def _filled_width(cells: list[str]) -> int:
    return next(at + 1 for at in reversed(range(len(cells))) if cells[at].strip())


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells, less any that are empty in every row."""
    widths = Counter(map(len, rows))
    return min(max(widths, key=lambda width: (widths[width], width)), max(map(_filled_width, rows)))


def _count_titles(rows: Lines, expected: Hints) -> int:
    width = _usual_width([cells for _, cells in rows[len(rows) // 2 :]]) if rows else 0
    titles = next((at for at, (_, cells) in enumerate(rows) if not _is_title(cells, width)), 0)
    if width == 1:  # in a list, only a blank line and a usual name show where a title ends
        named = (
            at
            for at, (line, cells) in enumerate(rows[:4])
            if line > at and expected.knows(cells[0])
        )
        return next(named, titles)
    # A row of usual names is the header even under a few lines that do not look like titles.
    for at, (_, cells) in islice(enumerate(rows), titles + 6):
        if any(map(is_number, cells)):
            if _filled_width(cells) >= width:
                break
        elif len(cells) >= width and len({*filter(expected.knows, cells[:100])}) > 1:
            return at
    return titles


def _is_title(cells: list[str], width: int) -> bool:
    if _filled_width(cells) == 1 < width and (len(cells) == 1 or not is_number(cells[0])):
        return True
    remark = cells[0].startswith(("# ", "% ")) or (
        cells[0].endswith(":") and _filled_width(cells) < width
    )
    return remark or cells[0].lower().startswith("sep=")


def _is_header(first: list[str], below: list[list[str]], source: str, expected: Hints) -> bool:
    first = [cell.strip() for cell in first[:100]]
    columns = [[row[at].strip() for row in below if at < len(row)] for at in range(len(first))]
    columns = [[cell for cell in cells if cell.lower() not in BLANK_WORDS] for cells in columns]
    if len(first) > 2 and below and first == [str(at) for at in range(len(first))]:
        if any(cells and not any(map(str.isdigit, cells)) for cells in columns):
            return True
        raise InputError(
            f"{source}: the first row, {', '.join(first[:3])}, could number the columns or be "
            "data. Say which with header=True (--header) or header=False (--no-header)."
        )
    known = [cell for cell in first if not is_number(cell) and expected.knows(cell)]
    if len(known) > 1 or (len(first) > 3 and first[0] in known):
        return True
    if len(first) > 3 and is_unnamed(first[0]) and all(first[1:]) and len(columns[0]) == len(below):
        return True  # the corner of a wide table, whose items may be numbers
    if is_unnamed(first[0]) and len(first) > 1 and columns[0] == list(map(str, range(len(below)))):
        return bool(below)  # above the index that pandas writes
    if expected.listing and len(first) == 1:
        return bool(known)
    votes = [_vote(cell, cells) for cell, cells in zip(first, columns, strict=True)]
    return sum(votes) + len(known) + expected.headed > 0


def _vote(cell: str, below: list[str]) -> int:
    """Above 0 if a cell stands out from its column as a name does, below 0 if it fits in."""
    if cell.lower() in BLANK_WORDS or re.fullmatch(
        r"#.*[!?]|[+-]?inf(inity)?", cell, re.IGNORECASE
    ):
        return 0
    if is_number(cell):
        return -2
    if cell in below or (_shape(cell) != cell and _shape(cell) in map(_shape, below)):
        return -2
    if 2 * sum(map(is_number, below)) > len(below):
        return 2
    return int(
        _shape(cell) == cell and len(below) > 1 and all(_shape(other) != other for other in below)
    )


def _shape(cell: str) -> str:
    """What "u1" and "u27" have in common."""
    return re.sub(r"\d+", "#", cell)
