"""The `unknown` column of a result, which says which of a row's ids the model has not seen."""

from typing import Any, Literal

from penchant.model.model import Model

LABELS: tuple[Literal["user", "item", "both"] | None, ...] = None, "user", "item", "both"


def codes(model: Model, users: Any = None, items: Any = None) -> Any:
    """Each row's index into `LABELS`. A side that is None counts as known."""
    user_codes = 0 if users is None else ~model.knows_users(users)
    return user_codes + (0 if items is None else 2 * ~model.knows_items(items))
