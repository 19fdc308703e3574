"""What the solvers' settings share: one word for one thing, each with one range."""

from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from penchant import limits
from penchant.errors import SettingError

_WHOLE = {"rank": (1, limits.RANK), "epochs": (1, 1_000_000)}
_REAL = {
    "tolerance": (0.0, 1.0),
    "regularization": (0.0, 1e9),
    "learning_rate": (1e-12, 1e9),
    "confidence": (1e-12, 1e6),
    "compression": (0.0, 1.0),
}


def whole(name: str, value: Any, low: int, high: int) -> int:
    """A whole number within its range, or an error that gives the range."""
    if type(value) is int and low <= value <= high:
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise SettingError(
            f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}."
        )
    return int(value)


def real(name: str, value: Any, low: float, high: float) -> float:
    """A number within its range, or an error that gives the range."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise SettingError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


@dataclass(frozen=True)
class Settings:
    """Settings that are checked when made. One left at None is derived from the data."""

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if isinstance(field.default, bool):
                if not isinstance(value, bool | np.bool_):
                    raise SettingError(f"{name} must be True or False, not {value!r}.")
                value = bool(value)
            elif value is not None and name in _WHOLE:
                value = whole(name, value, *_WHOLE[name])
            elif value is not None:
                value = real(name, value, *_REAL[name])
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        chosen = [
            field.name for field in fields(self) if getattr(self, field.name) != field.default
        ]
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in chosen)})"
