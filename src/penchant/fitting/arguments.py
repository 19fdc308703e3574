"""Checking the starting factors that a fit is given."""

import warnings
from typing import Any

import numpy as np

from penchant.data.vocabulary import Vocabulary
from penchant.errors import PenchantWarning, SettingError
from penchant.model.model import Model
from penchant.solvers.factors import Start
from penchant.solvers.registry import Solver


def checked_start(
    start: Any,
    solver: Solver,
    everyone: tuple[Vocabulary, Vocabulary],
    rated: tuple[Vocabulary, Vocabulary],
) -> Start | None:
    """The starting values of the rated rows. Rows that an earlier model lacks start at zero."""
    if start is None:
        return None
    if isinstance(start, Model):
        known = Vocabulary(start.users), Vocabulary(start.items)
        factors: list[Any] = [start.user_factors, start.item_factors]
        biases: list[Any] = [start.user_bias, start.item_bias]
    else:
        known, factors = everyone, _matrices(start, everyone)
        biases = [np.zeros(len(ids)) for ids in everyone]
    rank = factors[0].shape[1]
    if solver.rank not in (None, rank):
        raise SettingError(
            f"The start has rank {rank}, and the solver {solver.rank}. Leave it unset."
        )
    if getattr(solver, "nonnegative", False) and min(side.min() for side in factors) < 0:
        raise SettingError("The start has negative factors, and the solver has nonnegative=True.")
    if rank > 1 and all(np.all(side == side[:, :1]) for side in factors):
        warnings.warn(
            "All the starting factors' columns are equal, and gradient steps keep them so: the fit "
            "may stay at rank 1. Give random factors, or no start.",
            PenchantWarning,
            stacklevel=3,
        )
    rows = [ids.find(wanted.ids) for ids, wanted in zip(known, rated, strict=True)]
    if min(side.max() for side in rows) < 0:
        raise SettingError("The starting model shares no user, or no item, with the data.")
    p, q = (side[at] * (at >= 0)[:, None] for side, at in zip(factors, rows, strict=True))
    user_bias, item_bias = (side[at] * (at >= 0) for side, at in zip(biases, rows, strict=True))
    return Start((p, q), (user_bias, item_bias))


def _matrices(start: Any, everyone: tuple[Vocabulary, Vocabulary]) -> list[Any]:
    wanted = f"({len(everyone[0])}, rank) and ({len(everyone[1])}, rank)"
    try:
        p, q = (np.asarray(side, np.float64) for side in start)
    except (TypeError, ValueError):
        raise SettingError(f"start must be a Model, or two arrays of shapes {wanted}.") from None
    if (
        p.ndim != 2
        or not p.size
        or [p.shape, q.shape] != [(len(ids), p.shape[1]) for ids in everyone]
    ):
        raise SettingError(
            f"The starting factors must have shapes {wanted}, not {p.shape} and {q.shape}."
        )
    if not (np.isfinite(p).all() and np.isfinite(q).all()):
        raise SettingError("The starting factors hold NaN or infinity. Give finite numbers.")
    return [p, q]
