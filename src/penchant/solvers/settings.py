"""The base class of the solvers' settings, and the allowed range of each."""

from dataclasses import dataclass, fields

import numpy as np

from penchant.errors import SettingError
from penchant.limits import RANK, real, whole

_WHOLE = {"rank": (1, RANK), "epochs": (1, 1_000_000)}
_REAL = {
    "tolerance": (0.0, 1.0),
    "regularization": (0.0, 1e9),
    "learning_rate": (1e-12, 1e9),
    "confidence": (1e-12, 1e6),
    "compression": (0.0, 1.0),
}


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
