"""The option groups shared by the commands that fit: the solver's settings, seed and threads."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import penchant
from penchant.cli.input_files import File, Files
from penchant.errors import SettingError

if TYPE_CHECKING:
    from penchant.solvers.registry import Solver

SolverName = Literal["sgd", "coordinate", "als", "bayesian", "implicit"]
By = Literal["random", "user", "time", "latest"]

_CLASSES = {
    "sgd": "SGD",
    "coordinate": "CoordinateDescent",
    "als": "ALS",
    "bayesian": "Bayesian",
    "implicit": "ImplicitALS",
}
EventWeights = Annotated[tuple[str, ...], Parameter(metavar="TYPE=WEIGHT,...")]


@Parameter(name="*", group="Solver settings")
@dataclass(frozen=True, kw_only=True)
class SolverOptions:
    """The settings of every solver. One that is left out is derived from the data."""

    rank: int | None = None
    """The number of factors."""
    epochs: int | None = None
    """Passes over the data."""
    regularization: float | None = None
    """The penalty on the factors (all but bayesian)."""
    learning_rate: float | None = None
    """The rate in the first epoch (sgd)."""
    tolerance: float | None = None
    """Stop when the error changes by less than this share (sgd, coordinate, als)."""
    biases: Annotated[bool | None, Parameter(negative="--no-biases")] = None
    """Whether to fit a mean and biases (sgd, coordinate, als)."""
    nonnegative: bool | None = None
    """Keep the factors at or above zero (sgd, coordinate)."""
    confidence: float | None = None
    """The weight of an observed cell (implicit)."""
    compression: float | None = None
    """The power that counts are raised to (implicit)."""

    def solver(self, name: SolverName | None) -> "Solver | None":
        """The named solver with these settings, or None for the default."""
        given = {setting: value for setting, value in asdict(self).items() if value is not None}
        for setting, value in given.items():
            solvers = [other for other in _CLASSES if setting in _settings_of(other)]
            if name not in solvers:
                raise SettingError(
                    f"{_flag(setting, value)} does not apply to {name or 'the default fit'}. Leave "
                    f"it out, or choose a solver that takes it: --solver {' | '.join(solvers)}."
                )
        return None if name is None else getattr(penchant, _CLASSES[name])(**given)


@Parameter(name="*", group="Fitting")
@dataclass(frozen=True, kw_only=True)
class Running:
    """The options of any fit, whatever its solver."""

    bounds: Annotated[tuple[float, float] | None, Parameter(metavar="LOW HIGH")] = None
    """Clip predictions to this range; inf and -inf are open ends."""
    seed: int = 0
    """One seed gives one model, on any number of threads."""
    threads: int | None = None
    """How many to use; all the cores by default."""


@Parameter(name="*", group="Fitting")
@dataclass(frozen=True, kw_only=True)
class Fitting(Running):
    """The further options of a fit of ratings or events."""

    user_attributes: File = None
    """A table with a row for each user: numbers, dates, categories, tags and text."""
    item_attributes: File = None
    """The same for items. A title, name or description column gives titles."""
    event_weights: EventWeights = ()
    """Such as view=1,purchase=5,dislike=-1. Lists predict the heaviest. Usual names need none."""

    @property
    def paths(self) -> tuple[str | None, str | None]:
        """The files that these options name."""
        return self.user_attributes, self.item_attributes

    def keywords(self, files: Files) -> dict[str, Any]:
        """The arguments for `penchant.fit`, with the attribute tables read."""
        return asdict(self) | {
            "event_weights": read_event_weights(self.event_weights),
            "user_attributes": files.attributes(self.user_attributes, "user"),
            "item_attributes": files.attributes(self.item_attributes, "item"),
        }


def as_options(solver: Any) -> str:
    """The options that ask for a solver with exactly these settings."""
    name = next(name for name, kind in _CLASSES.items() if kind == type(solver).__name__)
    chosen = [
        _flag(field.name, value)
        for field in fields(solver)
        if (value := getattr(solver, field.name)) != field.default
    ]
    return " ".join([f"--solver {name}", *chosen])


def _settings_of(name: str) -> Sequence[str]:
    return [field.name for field in fields(getattr(penchant, _CLASSES[name]))]


def _flag(setting: str, value: float) -> str:
    name = setting.replace("_", "-")
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name} {value:.4g}" if isinstance(value, float) else f"--{name} {value}"


def read_event_weights(options: tuple[str, ...]) -> Any:
    """The weights that --event-weights gives, or None."""
    from penchant.io.rules import read_numbers

    return read_numbers("event-weights", [part for it in options for part in it.split(",")]) or None
