"""Times, as far as they put rows in order."""

from typing import NamedTuple

import numpy as np
import polars as pl

from penchant.data.events import TICKS, TimeKind
from penchant.errors import InputError
from penchant.io.table import quoted
from penchant.kernels.arrays import Offsets

_CLOCKS = [
    "",
    " %H:%M:%S%.f",
    " %H:%M",
    " %H:%M:%S%.f%#z",
    " %H:%M%#z",
    " %I:%M:%S %p",
    " %I:%M %p",
]
_DATES = ["%d.%m.%y", "%d-%b-%y", "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%b-%Y"]
_DATES += ["%d %B %Y", "%B %d, %Y", "%B %d %Y", "%d %b %Y", "%b %d, %Y"]
_DAY_FIRST = ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y"]
_MONTH_FIRST = ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"]
_DATE_LIKE = r"^\s*(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ]\p{L}{3,9}[- ]\d{2,4}"
_DATE_LIKE += r"|\p{L}{3,9} \d\d?,? \d{4})(\D|$)"


def is_dates(cells: pl.Series) -> bool:
    """Whether these cells are mostly dates."""
    if cells.dtype != pl.String:
        return cells.dtype.base_type() in (pl.Date, pl.Datetime)
    dated = cells.head(1000).drop_nulls().str.contains(_DATE_LIKE)
    return bool(2 * dated.sum() > len(dated))


def is_times(cells: pl.Series) -> bool:
    """Whether these cells are dates, or seconds or milliseconds since 1970."""
    if is_dates(cells):
        return True
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        return False
    return are_timestamps(_floats(cells.head(1000)).drop_nulls().to_numpy())


def are_timestamps(values: np.ndarray[tuple[int], np.dtype[np.floating]]) -> bool:
    """Whether numbers are seconds or milliseconds between 1979 and 2096."""
    return len(values) > 0 and any(
        3e8 * unit < values.min() and values.max() < 4e9 * unit for unit in (1, 1000)
    )


def compact(cells: pl.Series) -> pl.Series:
    """Whole numbers as such, which take less memory than their text."""
    whole = cells.cast(pl.Int64, strict=False) if cells.dtype == pl.String else cells
    return whole if whole.null_count() == cells.null_count() else cells


class Times(NamedTuple):
    """A column of times, as `Events` holds it."""

    times: Offsets
    time_kind: TimeKind


def read_times(cells: pl.Series, place: str, day_first: bool | None) -> Times:
    """Dates and timestamps as microseconds since 1970, and other numbers in millionths."""
    kind: TimeKind = "date" if is_times(cells) else "number"
    if cells.dtype.base_type() in (pl.String, pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
        times = read_dates(cells, place, day_first) if is_dates(cells) else _numbers(_floats(cells))
    elif cells.dtype.is_numeric():
        times = _numbers(_floats(cells))
    elif cells.dtype.base_type() in (pl.Duration, pl.Time):
        times = cells.cast(pl.Int64, strict=False)
    else:
        times = read_dates(cells, place, day_first)
    if times.has_nulls():
        cell = cells.filter(times.is_null())[0]
        raise InputError(
            f"{place}: {'a blank' if cell is None else quoted(cell)} is not a time. Correct it, "
            "or leave the column out with time=False (--no-time)."
        )
    return Times(times.to_numpy(), kind)


def read_dates(cells: pl.Series, place: str, day_first: bool | None) -> pl.Series:
    """Microseconds since 1970, or null where a cell is not a date."""
    if cells.dtype.base_type() in (pl.Date, pl.Datetime):
        return cells.dt.epoch("us")
    if cells.dtype != pl.String:
        return pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    text = cells.str.strip_chars()
    sure = _parse(text, _DATES)
    if sure.null_count() == text.null_count():
        return sure
    by_day, by_month = (sure.fill_null(_parse(text, forms)) for forms in (_DAY_FIRST, _MONTH_FIRST))
    if day_first is None:
        differ = (by_day != by_month).fill_null(False)
        if by_day.null_count() == by_month.null_count() and differ.any():
            raise InputError(
                f"{place}: {quoted(text.filter(differ)[0])} could have the day or the month "
                "first. Say which with day_first=True (--day-first) or False (--no-day-first)."
            )
        day_first = by_day.null_count() < by_month.null_count()
    return by_day if day_first else by_month


def _parse(text: pl.Series, dates: list[str]) -> pl.Series:
    """Try the forms on a sample, and run only those that fit it over the whole column."""
    forms = [date + clock for date in dates for clock in _CLOCKS]
    forms += [form.replace(" ", "T") for form in forms if form.startswith("%Y-%m-%d ")]
    forms += ["%Y-%m-%d %H:%M:%S%.f UTC"] * ("%Y-%m-%d" in dates)
    times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    while len(left := text.filter(times.is_null()).drop_nulls()):
        sample = left.gather_every(len(left) // 100 + 1).to_frame("text")
        counts = sample.select(_as_time(form).count().alias(form) for form in forms).row(0)
        if not any(counts):
            break
        parsed = text.to_frame("text").lazy().select(_as_time(forms[int(np.argmax(counts))]))
        times = times.fill_null(parsed.collect().to_series())
    return times


def _as_time(form: str) -> pl.Expr:
    time = pl.col("text").str.to_datetime(form, time_unit="us", strict=False).dt.epoch("us")
    return pl.when(time > -3e16).then(time)  # %Y would take 1/2/24 for a day of the year 1 or 24


def _floats(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _numbers(values: pl.Series) -> pl.Series:
    """Numbers too large to be seconds are milliseconds, microseconds or nanoseconds."""
    largest, ticks = float(values.abs().to_numpy().max(initial=0)), float(TICKS)
    while largest * ticks > 3e17:
        ticks /= 1000
    return (values * ticks).round().cast(pl.Int64, strict=False)
