"""Dates, timestamps and other numbers, to the ticks in which events keep their times."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.events import TICKS, TimeKind
from penchant.errors import InputError
from penchant.io.table import quoted
from penchant.kernels.arrays import Indices, Offsets

_CLOCKS = [
    "",
    " %H:%M:%S%.f",
    " %H:%M",
    " %H:%M:%S%.f%#z",
    " %H:%M%#z",
    " %H:%M:%S %z",
    " %I:%M:%S %p",
    " %I:%M %p",
]
_UNITS = 1, 10**3, 10**6, 10**9  # in a second
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by the number of digits
_DATES = ["%d.%m.%y", "%d-%b-%y", "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%b-%Y"]
_DATES += ["%d %B %Y", "%B %d, %Y", "%B %d %Y", "%d %b %Y", "%b %d, %Y"]
_DAY_FIRST = ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y"]
_MONTH_FIRST = ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"]
_DATE_LIKE = r"^\s*(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ]\p{L}{3,9}[- ]\d{2,4}"
_DATE_LIKE += r"|\p{L}{3,9} \d\d?,? \d{4}|\p{L}{3} \p{L}{3} +\d\d? \d\d)(\D|$)"


def is_dates(cells: pl.Series) -> bool:
    """Whether these cells are mostly dates."""
    if cells.dtype != pl.String:
        return cells.dtype.base_type() in (pl.Date, pl.Datetime)
    dated = cells.head(1000).drop_nulls().str.contains(_DATE_LIKE)
    return bool(2 * dated.sum() > len(dated))


def is_times(cells: pl.Series) -> bool:
    """Whether these cells are dates, or timestamps in any unit."""
    if is_dates(cells):
        return True
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        return False
    return are_timestamps(_floats(cells.head(1000)).drop_nulls().to_numpy())


def are_timestamps(values: NDArray[Any]) -> bool:
    """Whether nearly all these numbers count from 1970 to between 1979 and 2096, in one unit."""
    return len(values) > 0 and any(
        np.mean((3e8 * unit < values) & (values < 4e9 * unit)) > 0.9 for unit in _UNITS
    )


def restart(times: Offsets, users: Indices) -> bool:
    """Whether times start again for each user, so that those of two users cannot be compared."""
    if not len(times) or (first := times.min()) == times.max() or not 0 <= first <= TICKS:
        return False
    starters = np.count_nonzero(np.bincount(users[times == first]))
    return bool(starters > max(1, 0.8 * (int(users.max()) + 1)))


def compact(cells: pl.Series) -> pl.Series:
    """Whole numbers as such, which take less memory than their text."""
    whole = cells.cast(pl.Int64, strict=False) if cells.dtype == pl.String else cells
    return whole if whole.null_count() == cells.null_count() else cells


class Times(NamedTuple):
    """A column of times, as `Events` holds it."""

    times: Offsets
    time_kind: TimeKind


def read_times(
    cells: pl.Series,
    place: str,
    day_first: bool | None,
    remedy: str = "Correct it, or leave the column out with time=False (--no-time).",
) -> Times:
    """Dates and timestamps as microseconds since 1970, and other numbers in millionths."""
    kind: TimeKind = "date"
    if cells.dtype.base_type() in (pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
    if cells.dtype == pl.Duration:
        times, kind = cells.dt.total_microseconds(), "number"
    elif cells.dtype == pl.Time:
        times, kind = cells.cast(pl.Int64) // 1000, "number"
    elif cells.dtype.is_numeric() or (cells.dtype == pl.String and not is_dates(cells)):
        times, kind = _from_numbers(cells)
    else:
        times = read_dates(cells, place, day_first)
    if times.has_nulls():
        cell = cells.filter(times.is_null())[0]
        raise InputError(
            f"{place}: {'a blank' if cell is None else quoted(cell)} is not a time. {remedy}"
        )
    return Times(times.to_numpy(), kind)


def read_moments(time: Any, dates_allowed: bool) -> Offsets:
    """The `time` argument of a prediction: one date, datetime, text or number, or a sequence."""
    cells = time
    if not isinstance(time, pl.Series):
        array = np.ravel(time)
        array = array.astype("datetime64[us]") if array.dtype.kind == "M" else array
        cells = pl.Series(array.tolist() if array.dtype == object else array, strict=False)
    if not len(cells):
        return np.empty(0, np.int64)
    if is_dates(cells) and not dates_allowed:
        raise InputError(
            f"time is the date {cells[0]}, and this model's times are plain numbers. Give one."
        )
    return read_times(cells, "time", None, "Give a date, or a number as in the data.").times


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
    forms += ["%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y"] * ("%Y-%m-%d" in dates)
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


def _from_numbers(cells: pl.Series) -> tuple[pl.Series, TimeKind]:
    """The unit follows from a typical number's size alone, so all batches of a log share it."""
    numbers = compact(cells.str.strip_chars()) if cells.dtype == pl.String else cells
    numbers = numbers if numbers.dtype.is_integer() else _floats(numbers)
    sample = numbers.gather_every(len(numbers) // 1000 + 1).cast(pl.Float64).to_numpy()
    sample = np.sort(np.abs(sample[np.isfinite(sample)]))
    typical = sample[len(sample) // 2] if len(sample) else 0
    digits = str(int(typical))
    if len(digits) in _COMPACT and "1970" <= digits < "2100":
        text = numbers.cast(pl.Int64, strict=False).cast(pl.String)
        dates = text.str.to_datetime(_COMPACT[len(digits)], time_unit="us", strict=False)
        if dates.null_count() == numbers.null_count():
            return dates.dt.epoch("us"), "date"
    unit = next((unit for unit in _UNITS if 3e8 * unit < typical < 4e9 * unit), None)
    kind: TimeKind = "number" if unit is None else "date"
    if unit is None:  # other numbers are scaled down only if they would overflow
        unit = next((unit for unit in _UNITS if typical < 1e12 * unit), _UNITS[-1])
    if not numbers.dtype.is_integer():
        return (numbers * (TICKS / unit)).round().cast(pl.Int64, strict=False), kind
    if unit > TICKS:
        return (numbers // (unit // TICKS)).cast(pl.Int64), kind
    numbers, factor = numbers.cast(pl.Int64, strict=False), TICKS // unit
    low, high, limit = numbers.min() or 0, numbers.max() or 0, 2**63 // factor
    if not -limit < low <= high < limit:  # type: ignore[operator]
        numbers = numbers.set((numbers.abs() >= limit).fill_null(False), None)
    return numbers * factor, kind
