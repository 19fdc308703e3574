from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import penchant


@pytest.fixture(scope="session")
def ranker():
    return penchant.ImplicitALS(rank=8, epochs=4, regularization=5, confidence=3, compression=0)


@pytest.fixture(scope="session")
def orders():
    """A shop's log with baskets and repeats, whose best sellers change, and late customers."""
    rng, rows = np.random.default_rng(0), []
    for user in range(150):
        first_day, favourite = rng.integers(0, 95), rng.integers(70)
        for day in np.unique(rng.integers(first_day, 100, 6)).tolist():
            basket = {favourite, *((day // 10 * 7 + rng.geometric(0.3, 3)) % 70)}
            when = datetime(2024, 1, 1) + timedelta(days=day)
            rows += [(user, f"item {item:02}", when) for item in basket]
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row")


@pytest.fixture(scope="session")
def shop(orders, ranker):
    """A model of the orders before a date, and the orders before and from it."""
    before, after = (
        orders.filter((pl.col("time") < datetime(2024, 3, 26)) == it) for it in (True, False)
    )
    return penchant.fit(before, ranker), before, after
