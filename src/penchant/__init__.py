"""Factorize a sparse table of ratings, to predict them, recommend items and fill in tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from penchant import forks as forks  # it must see every fork
from penchant.errors import PenchantError, PenchantWarning

if TYPE_CHECKING:
    from penchant.completion.tables import complete
    from penchant.data.ratings import Ratings
    from penchant.evaluation.splits import split
    from penchant.evaluation.tuning import tune
    from penchant.evaluation.workflows import compare, cross_validate, evaluate
    from penchant.fitting.fit import fit
    from penchant.io.output import lock
    from penchant.io.reading import read
    from penchant.model.model import Model, load
    from penchant.notebook import MF
    from penchant.solvers.als import ALS
    from penchant.solvers.bayesian import Bayesian
    from penchant.solvers.coordinate import CoordinateDescent
    from penchant.solvers.implicit import ImplicitALS
    from penchant.solvers.sgd import SGD

__version__ = "0.1.0"
__all__ = [
    "ALS",
    "MF",
    "SGD",
    "Bayesian",
    "CoordinateDescent",
    "ImplicitALS",
    "Model",
    "PenchantError",
    "PenchantWarning",
    "Ratings",
    "compare",
    "complete",
    "cross_validate",
    "evaluate",
    "fit",
    "load",
    "lock",
    "read",
    "split",
    "tune",
]

# Names load on first use, so that `penchant --help` waits for neither Numba nor Polars.
_HOMES = {
    "ALS": "solvers.als",
    "Bayesian": "solvers.bayesian",
    "CoordinateDescent": "solvers.coordinate",
    "ImplicitALS": "solvers.implicit",
    "MF": "notebook",
    "Model": "model.model",
    "Ratings": "data.ratings",
    "SGD": "solvers.sgd",
    "compare": "evaluation.workflows",
    "complete": "completion.tables",
    "cross_validate": "evaluation.workflows",
    "evaluate": "evaluation.workflows",
    "fit": "fitting.fit",
    "load": "model.model",
    "lock": "io.output",
    "read": "io.reading",
    "split": "evaluation.splits",
    "tune": "evaluation.tuning",
}
_SUBMODULES = "cluster", "datasets", "plots", "sklearn"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return import_module(f"penchant.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'penchant' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"penchant.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
