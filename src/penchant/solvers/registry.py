"""Every solver, by the name of its class."""

from collections.abc import Callable
from typing import TypeAlias

from penchant.solvers.als import ALS, ALSTrainer
from penchant.solvers.bayesian import Bayesian, BayesianTrainer
from penchant.solvers.coordinate import CoordinateDescent, CoordinateTrainer
from penchant.solvers.factors import RatingFactors
from penchant.solvers.implicit import ImplicitALS
from penchant.solvers.sgd import SGD, SGDTrainer
from penchant.solvers.training import Trainer

Solver: TypeAlias = SGD | CoordinateDescent | ALS | Bayesian | ImplicitALS

SOLVERS: dict[str, type[Solver]] = {
    solver.__name__: solver for solver in (SGD, CoordinateDescent, ALS, Bayesian, ImplicitALS)
}

TRAINERS: dict[type[Solver], Callable[..., Trainer[RatingFactors]]] = {
    SGD: SGDTrainer,
    CoordinateDescent: CoordinateTrainer,
    ALS: ALSTrainer,
    Bayesian: BayesianTrainer,
}
"""The trainer of each solver that predicts ratings."""
