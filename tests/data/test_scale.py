"""Codes and typos are far off a scale; honest tails are not."""

import numpy as np
import pytest

from penchant.data.scale import Scale, find_outliers, outliers
from penchant.errors import InputError


def stars(size=3000):
    return np.random.default_rng(0).choice([1.0, 2, 3, 4, 5], size, p=[0.05, 0.1, 0.25, 0.35, 0.25])


HONEST = {
    "prices": lambda rng, size: np.round(rng.lognormal(3, 1.2, size), 2),
    "seconds": lambda rng, size: np.floor(rng.lognormal(3, 2, size)),
    "incomes": lambda rng, size: np.round(20_000 * (1 + rng.pareto(1.5, size)), -2),
    "normal": lambda rng, size: rng.normal(3, 1, size),
    "products": lambda rng, size: rng.normal(size=size) * rng.normal(size=size),
    "visits": lambda rng, size: rng.geometric(0.3, size).astype(float),
    "votes": lambda rng, size: rng.choice([-1.0, 0, 1], size),
    "agreement": lambda rng, size: rng.choice([-2.0, -1, 0, 1, 2], size),
    "mostly high marks": lambda rng, size: rng.choice([1.0, 8, 9, 10], size),
    "loved or hated": lambda rng, size: rng.choice([1.0, 2, 5], size),
    "three grades": lambda rng, size: rng.choice([0.1, 0.2, 0.7, 0.7], size),
    "two units": lambda rng, size: rng.choice([1, 1e4], size) * rng.uniform(1, 2, size),
}


@pytest.mark.parametrize("size", [50, 1000, 50_000])
@pytest.mark.parametrize("name", HONEST)
def test_honest_values_have_no_outliers(name, size):
    columns = [HONEST[name](np.random.default_rng(seed), size) for seed in range(20)]
    assert not any(outliers(values).any() for values in columns)


@pytest.mark.parametrize("size", [40, 90_000])
@pytest.mark.parametrize("codes", [[999], [-999], [55], [-1], [99] * 30, [-9, 98, 99]])
def test_codes_among_stars_are_outliers(codes, size):
    values = np.append(stars(size), [*codes, np.nan])
    assert values[outliers(values)].tolist() == codes


@pytest.mark.parametrize("name", ["prices", "incomes", "normal", "votes"])
def test_a_code_is_an_outlier_even_in_a_heavy_tail(name):
    values = np.append(HONEST[name](np.random.default_rng(0), 200), 999_999_999)
    assert np.flatnonzero(outliers(values)).tolist() == [200]


def test_a_few_percentages_among_stars_are_outliers():
    assert outliers(np.append(stars(), range(40, 100))).sum() == 60


def test_only_bounds_that_include_the_outliers_settle_them():
    found = find_outliers(np.append(stars(), 999), "row {}".format)
    found.check((1, 999))
    for bounds in None, (1, 5):
        with pytest.raises(InputError, match=r"row 3000: .* 999 .* 1 to 5.*blank=999.*bounds="):
            found.check(bounds)
    assert find_outliers(stars(), str) is None


def test_a_known_scale_may_grow_a_little():
    values = np.array([0.5, 3, 6, 0, -1, 7, 80, np.nan])
    assert values[Scale.of(stars()).outliers(values)].tolist() == [0, -1, 7, 80]
    with pytest.raises(InputError, match=r"3: the value 0 .* model's scale, 1 to 5"):
        Scale.of(stars()).check(values, str)


@pytest.mark.parametrize("name", HONEST)
def test_more_of_the_same_is_on_a_known_scale(name):
    old, new = (HONEST[name](np.random.default_rng(seed), 2000) for seed in (0, 1))
    assert not Scale.of(old).outliers(new).any()
