"""Dividing ratings into a part to train on and a part to test on."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from penchant.data.ratings import By, Ratings
from penchant.errors import InputError, SettingError
from penchant.io.reading import read
from penchant.kernels.arrays import Mask, Offsets
from penchant.limits import check_choice


def split(
    data: Any, test: float = 0.2, *, by: By = "random", seed: int = 0
) -> tuple[Ratings, Ratings]:
    """Give (train, test), with no pair on both sides.

    Args:
        data: Anything that `read` takes.
        test: A share below 1, or a whole number of ratings: in all, or of each user.
        by: "random" holds out any ratings, and "time" the newest. "user" holds out some of each
            user's at random, and "latest" each user's newest; both leave every user at least one.
        seed: Also decides between ratings of one time.
    """
    is_count = isinstance(test, Integral) and not isinstance(test, bool)
    if not (test >= 1 if is_count else isinstance(test, Real) and 0 < test < 1):
        raise SettingError(
            f"test must be a share between 0 and 1, or a whole number; got {test!r}."
        )
    ratings = read(data)
    ranks, sizes = _ranks(ratings, by, _generator(seed))
    held = (
        np.full_like(sizes, min(test, len(ratings))) if is_count else np.floor(sizes * test + 0.5)
    )
    is_test = ranks >= sizes - (np.minimum(held, sizes - 1) if by in ("user", "latest") else held)
    return _parts(ratings, ~is_test, is_test)


def folds(
    data: Any, k: int = 5, *, by: By = "random", seed: int = 0
) -> Iterator[tuple[Ratings, Ratings]]:
    """Give `k` pairs of (train, test) for cross-validation.

    By "random" or "user", every rating is tested once. By "time" or "latest", the ratings are cut
    into `k + 1` periods, and each but the first is tested after training on those before it.
    """
    if not isinstance(k, Integral) or k < 2:
        raise SettingError(f"The number of folds must be a whole number, 2 or more; got {k!r}.")
    ratings, generator = read(data), _generator(seed)
    if k > len(ratings):
        raise InputError(f"{ratings.summary()} are too few for {k:,} folds.")
    ranks, sizes = _ranks(ratings, by, generator)
    if by in ("time", "latest"):
        # Spread from the first period to the last, so that a user's oldest rating always trains.
        periods = np.where(ranks == 0, 0, ((ranks + 1) * (k + 1) - 1) // sizes)
        return (_parts(ratings, periods < fold, periods == fold) for fold in range(1, k + 1))
    if by == "user":  # each user starts where the last left off, which keeps the folds level
        ranks = ranks + ratings.pairs.indptr[ratings.pairs.row_indices()]
    return (_parts(ratings, ranks % k != fold, ranks % k == fold) for fold in range(k))


def _generator(seed: int) -> np.random.Generator:
    if not isinstance(seed, Integral) or seed < 0:
        raise SettingError(f"seed must be a whole number, 0 or more; got {seed!r}.")
    return np.random.default_rng(seed)


def _ranks(ratings: Ratings, by: By, generator: np.random.Generator) -> tuple[Offsets, Offsets]:
    """Each cell's rank in its group, and the group's size. A group is a user's cells, or all."""
    check_choice("by", by, ["random", "user", "time", "latest"])
    ranks = generator.permutation(len(ratings))
    if by in ("time", "latest"):
        times = replace(ratings, events=ratings.events.latest()).required_times()
        ranks = _inverse(ranks[np.argsort(times[ranks], kind="stable")])
    if by not in ("user", "latest"):
        return ranks, np.array([len(ratings)])
    cells = ratings.pairs
    users = cells.row_indices()
    ranks = _inverse(np.argsort(users.astype(np.int64) * len(ranks) + ranks))
    return ranks - cells.indptr[users], cells.counts[users]


def _inverse(order: Offsets) -> Offsets:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks


def _parts(ratings: Ratings, train: Mask, test: Mask) -> tuple[Ratings, Ratings]:
    if not (train.any() and test.any()):
        empty = "test" if train.any() else "train"
        raise InputError(
            f"This split of {ratings.summary()} leaves nothing to {empty} "
            "on. Hold out another share, or split another way."
        )
    sizes = ratings.events.sum_by_pair(np.ones(len(ratings.events))).astype(np.int64)
    train, test = np.repeat(train, sizes), np.repeat(test, sizes)
    return ratings.where(train), ratings.where(test)
