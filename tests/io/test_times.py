"""Every way of writing a time gives the same ticks."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

from penchant.data.events import TICKS
from penchant.io.reading import read

MIDNIGHT = 1_740_787_200  # 1 March 2025


def events(times, name="time", users=None):
    columns = {"user": users or [1] * len(times), "item": range(len(times)), name: times}
    return read(pl.DataFrame(columns)).events


@pytest.mark.parametrize(
    "time",
    [
        *(MIDNIGHT * unit for unit in (1, 1.0, 10**3, 10**6, 10**9)),
        *(str(MIDNIGHT * unit) for unit in (1, 1.0, 10**3, 10**9)),
        20250301,
        "20250301000000",
        date(2025, 3, 1),
        datetime(2025, 3, 1, tzinfo=UTC),
        "2025-03-01",
        "2025-03-01 01:00:00 +0100",
        "Sat Mar 01 00:00:00 2025",
    ],
)
def test_dates_are_microseconds_since_1970(time):
    log = events([time])
    assert (log.time_kind, log.times.tolist()) == ("date", [MIDNIGHT * TICKS])


def test_ticks_are_exact_and_do_not_depend_on_the_other_rows():
    nanoseconds = MIDNIGHT * 10**9 + 123_456_789
    assert events([nanoseconds]).times.tolist() == [nanoseconds // 1000]
    assert events([0, MIDNIGHT, MIDNIGHT + 1]).times[1] == MIDNIGHT * TICKS
    assert events([3, 10**11 + 1]).times.tolist() == [3 * TICKS, (10**11 + 1) * TICKS]


@pytest.mark.parametrize(
    ("name", "times", "kind"),
    [
        ("position", [4, 5, 8, 9], "order"),
        ("Step", [1, 2, 1, 2], "order"),
        ("time", [0, 1, 0, 1], "order"),
        ("time", [0, 2, 1, 3], "number"),
        ("day", [1, 1, 1, 1], "number"),
    ],
)
def test_numbers_that_restart_for_each_user_are_an_order(name, times, kind):
    log = events(times, name, users=[1, 1, 2, 2])
    assert (log.time_kind, log.kind, log.valued) == (kind, "counts", False)
    assert log.times.tolist() == [time * TICKS for time in times]
