"""A sheet of an Excel workbook, as text cells."""

import io
import re
import zipfile
from xml.parsers import expat

import polars as pl

from penchant import limits
from penchant.errors import InputError
from penchant.io.delimited import is_blank
from penchant.io.dialect import SAMPLE, Hints, find_frame
from penchant.io.options import FileOptions
from penchant.io.table import LINE_NUMBER, Dialect, Table, quoted
from penchant.io.values import NoRowsError


def read_workbook(
    archive: zipfile.ZipFile, source: str, options: FileOptions, expected: Hints
) -> Table:
    """The table on the sheet named, or else on the first visible one that has a table."""
    import fastexcel

    try:
        book, text = fastexcel.read_excel(_with_errors_as_text(archive, source)), pl.DataFrame()
        for name in _candidates(book.sheet_names, source, options.get("sheet")):
            if (
                options.get("sheet") is None
                and book.load_sheet(name, n_rows=0).visible != "visible"
            ):
                continue
            chosen = name
            text, numbers = (
                book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
                for dtype in ("string", "float")
            )
            if text.width > 1 or (text.width == 1 and expected.listing):
                break
    except (fastexcel.FastExcelError, expat.ExpatError, LookupError) as error:
        raise InputError(f"{source} is not a whole xlsx workbook: {quoted(error)}.") from None
    if text.is_empty():
        raise NoRowsError(f"{source} has no rows.")
    cells = pl.DataFrame(
        {str(at): _exact(*pair) for at, pair in enumerate(zip(text, numbers, strict=True))}
    )
    rows = cells.with_row_index(LINE_NUMBER, 1).slice(options.get("skip") or 0)
    rows = rows.filter(~pl.all_horizontal(is_blank(pl.exclude(LINE_NUMBER))))
    sample = [
        (line - 1, [(cell or "").replace("\n", " ") for cell in row])
        for line, *row in rows[:SAMPLE].rows()
    ]
    frame = find_frame(sample, source, options, expected)
    rows = rows.filter(pl.col(LINE_NUMBER) > frame.start)
    notes = [f"Read the sheet {quoted(chosen)}."] * (len(book.sheet_names) > 1) + frame.notes
    header = frame.header and (frame.header + [""] * cells.width)[: cells.width]
    return Table(source, header, rows, lambda _: iter(()), "row", Dialect(), notes)


def _candidates(names: list[str], source: str, sheet: str | int | None) -> list[str]:
    chosen = [name for name in names if sheet is None or name == str(sheet)]
    chosen = chosen or [name for at, name in enumerate(names) if str(at + 1) == str(sheet)]
    if not chosen:
        raise InputError(f"{source} has no sheet {sheet!r}, only {', '.join(map(quoted, names))}.")
    return chosen


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel's text rounds a fraction to nine places, so take those from the number."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text)


def _with_errors_as_text(archive: zipfile.ZipFile, source: str) -> bytes:
    """The workbook, with cells such as #DIV/0! made text: fastexcel would take them for blanks."""
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as output:
        for name in dict.fromkeys(archive.namelist()):
            part = archive.read(name)
            if name.endswith((".xml", ".rels")):
                expat.ParserCreate().Parse(part, True)  # the checks below read it as text
            if "worksheets/" in name:
                _check_extent(part, source)
                part = re.sub(rb' t="e"(?=[^<>]{0,200}>)', b' t="str"', part)
            output.writestr(name, part)
    return copy.getvalue()


def _check_extent(sheet: bytes, source: str) -> None:
    """A sheet is loaded as a full rectangle, however few of its cells are filled."""
    places = pl.Series([sheet.decode(errors="replace")]).str.extract_all(
        r"""\sr\s*=\s*["'][A-Za-z]+[0-9]+["'][^>/]*>"""
    )[0]
    columns = places.str.extract("([A-Za-z]+)[0-9]").str.to_uppercase().unique().to_list()
    letters = max(columns, key=lambda letters: (len(letters), letters), default="")[:9]
    width = sum((ord(letter) - 64) * 26**at for at, letter in enumerate(reversed(letters)))
    height = places.str.extract(r"(\d+)").cast(pl.Float64).to_numpy().max(initial=0)
    limits.check_limit(f"The number of columns in {source}", width, limits.COLUMNS)
    remedy = "Delete the cells far from the table, or save it as CSV."
    limits.check_memory(f"A sheet of {source}", 100 * width * height, remedy)
