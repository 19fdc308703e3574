import functools

import numpy as np
import pytest

import penchant

RATING_SOLVERS = {
    "sgd": penchant.SGD(),
    "coordinate": penchant.CoordinateDescent(),
    "als": penchant.ALS(),
    "bayesian": penchant.Bayesian(epochs=60),
}
SOLVERS = RATING_SOLVERS | {"implicit": penchant.ImplicitALS(), "default": None}


def make_stars(seed=0, users=300, items=120):
    """Stars from 1 to 5, with text items. People choose what they like, and what is popular."""
    rng = np.random.default_rng(seed)
    liking = rng.normal(size=(users, 3)) @ rng.normal(size=(3, items)) / 3**0.5
    appeal = 1.5 * liking + rng.normal(size=items) + rng.normal(0, 0.5, (users, 1)) - 2
    user, item = np.nonzero(rng.random((users, items)) < 1 / (1 + np.exp(-appeal)))
    value = 3 + 0.8 * liking[user, item] + rng.normal(0, 0.4, users)[user]
    value += rng.normal(0, 0.4, items)[item] + rng.normal(0, 0.45, len(user))
    return user, np.array([f"film {i:03}" for i in item]), np.clip(value.round(), 1, 5)


@functools.cache
def star_split():
    return penchant.split(make_stars(), 0.15)


@functools.cache
def fitted(name):
    return penchant.fit(star_split()[0], SOLVERS[name])


@pytest.fixture
def stars():
    """(users, items, values)."""
    return make_stars()


@pytest.fixture
def train():
    return star_split()[0]


@pytest.fixture
def held_out():
    """The (users, items, values) that `train` lacks."""
    return tuple(column.to_numpy() for column in star_split()[1].to_frame())


@pytest.fixture(params=RATING_SOLVERS)
def rating_solver(request):
    return RATING_SOLVERS[request.param]


@pytest.fixture(params=SOLVERS)
def solver(request):
    return SOLVERS[request.param]


@pytest.fixture(params=SOLVERS)
def model(request):
    """A model of `train` by each solver, and by the default."""
    return fitted(request.param)


@pytest.fixture(params=[*RATING_SOLVERS, "default"])
def rating_model(request):
    return fitted(request.param)


@pytest.fixture
def default_model():
    return fitted("default")


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold the time of day, and every worker must collect the same ids."""
    return argname if isinstance(val, bytes) else None
