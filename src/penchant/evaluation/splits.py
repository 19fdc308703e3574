"""Dividing data into a part to train on and a part to test on."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from numbers import Integral, Number, Real
from typing import Any, get_args

import numpy as np

from penchant.data.ratings import By, Ratings
from penchant.data.splits import fold_masks, holdout
from penchant.errors import InputError, SettingError
from penchant.io.reading import read
from penchant.kernels.arrays import Mask
from penchant.limits import check_choice, whole

_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def split(
    data: Any, test: float | date | str = 0.2, *, by: By | None = None, seed: int = 0
) -> tuple[Ratings, Ratings]:
    """Give (train, test). Events are split before repeats are merged, and no basket is cut in time.

    Args:
        data: Anything that `read` takes.
        test: A share below 1; a whole number of rows, in all or of each user; or a date or
            datetime, the first moment of the test part. One with no time zone is in UTC.
        by: "random" (the default, unless `test` is a date) holds out any pairs, and "time" the
            newest events. "user" holds out some of each user's pairs at random, and "latest" each
            user's newest steps, where events of one time are one step. Both leave every user
            something to train on.
        seed: For the random splits.
    """
    moment, rng = first_moment(test), _generator(seed)
    if moment is not None and by not in (None, "time"):
        raise SettingError(f"A date as test goes with by='time', not {by!r}. Leave by out.")
    by = by or ("random" if moment is None else "time")
    ratings = _read_for(data, by)
    if moment is None:
        assert not isinstance(test, date | str)
        if by in ("random", "time") and test > len(ratings.events):
            raise SettingError(
                f"test asks for {test:,} rows, and the data has {len(ratings.events):,}. Give a "
                "share such as 0.2, or a date such as 2025-01-31."
            )
        is_test = holdout(ratings.events, test, by, rng)
    else:
        is_test = _from_moment(ratings, moment)
    return _parts(ratings, ~is_test, is_test, by)


def folds(
    data: Any, k: int = 5, *, by: By = "random", seed: int = 0
) -> Iterator[tuple[Ratings, Ratings]]:
    """Give `k` pairs of (train, test) for cross-validation.

    By "random" or "user", every pair is tested once. By "time" or "latest", the events are cut
    into `k + 1` periods, and each but the first is tested after training on those before it.
    """
    if not isinstance(k, Integral) or k < 2:
        raise SettingError(f"The number of folds must be a whole number, 2 or more; got {k!r}.")
    rng, ratings = _generator(seed), _read_for(data, by)
    if k > len(ratings.events):
        raise InputError(f"{ratings.summary()} are too few for {k:,} folds.")
    return (_parts(ratings, *masks, by) for masks in fold_masks(ratings.events, k, by, rng))


def is_data(test: Any) -> bool:
    """Whether `test` is the held-out data itself, and not a share, a number of rows or a date."""
    if isinstance(test, str):
        return os.path.exists(test)  # noqa: PTH110 (which takes any name)
    return not isinstance(test, Number | date | np.datetime64 | None)


def first_moment(test: Any) -> datetime | None:
    """`test` as a moment, or None if it is a share or a number of rows."""
    moment = test.astype("datetime64[us]").item() if isinstance(test, np.datetime64) else test
    if isinstance(test, str):
        with suppress(ValueError):
            moment = datetime.fromisoformat(test)
    if isinstance(moment, date) and moment == moment:  # pandas's NaT is a datetime
        moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    is_count = isinstance(test, Integral) and not isinstance(test, bool)
    if not (test >= 1 if is_count else isinstance(test, Real) and 0 < float(test) < 1):
        raise SettingError(
            "test must be a share between 0 and 1, a whole number, or a date such as 2025-01-31; "
            f"got {test!r}."
        )
    return None


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole("seed", seed, 0, 2**63 - 1))


def _read_for(data: Any, by: By) -> Ratings:
    check_choice("by", by, get_args(By))
    ratings = read(data)
    if by in ("time", "latest"):
        ratings.required_times()
    if by == "time" and not ratings.events.has_clock:
        raise InputError(
            "The data has an order within each user, but no clock that users share, so it cannot "
            "be cut at one time. Use by='latest' (--by latest)."
        )
    return ratings


def _from_moment(ratings: Ratings, moment: datetime) -> Mask:
    times = ratings.required_times()
    if ratings.events.time_kind != "date":
        raise InputError(
            f"The data's times are plain numbers, so it cannot be cut at {moment:%Y-%m-%d}. Give "
            "test as a share, or give the times as dates."
        )
    is_test: Mask = times >= (moment - _EPOCH) // _TICK
    if is_test.all() or not is_test.any():
        first, last = (
            np.datetime64(int(end), "us").astype("M8[s]") for end in (times.min(), times.max())
        )
        raise InputError(
            f"A cut at {moment:%Y-%m-%dT%H:%M:%S} leaves nothing to "
            f"{'train' if is_test.any() else 'test'} on. Choose a date between {first} and {last}."
        )
    return is_test


def _parts(ratings: Ratings, train: Mask, test: Mask, by: By) -> tuple[Ratings, Ratings]:
    if not (train.any() and test.any()):
        ties = " Events of one time stay together." * (by in ("time", "latest"))
        raise InputError(
            f"Splitting {ratings.summary()} by {by!r} leaves nothing to "
            f"{'test' if train.any() else 'train'} on.{ties} Hold out another share, or split "
            "another way with by= (--by)."
        )
    return replace(ratings.where(train), by=by), replace(ratings.where(test), by=None)
